"""Tables as people save them: delimited text, workbooks and Parquet."""

from dendrum.tables.reading import read_table

__all__ = ["read_table"]
