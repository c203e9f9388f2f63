"""Tables as people save them: delimited text, workbooks and Parquet."""

from dendrum.readers.reading import read_table

__all__ = ["read_table"]
