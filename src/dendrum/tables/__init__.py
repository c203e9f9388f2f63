"""Tables as people save them: delimited text, workbooks and Parquet.

`training` reads a whole file, and `streaming` reads new data in batches, in these steps:

1. `sources` opens the file. `layout` and `rows` find the table in it.
2. `spellings` decides how each column writes its values, and `kinds` what the column is.
3. `columns` reads the cells, with the code in `dendrum.schema` that reads data frames too.
4. `doubts` and `summaries` write the notices.
"""

from dendrum.tables.reading import read_table

__all__ = ["read_table"]
