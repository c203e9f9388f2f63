"""Tables as people save them: delimited text, workbooks and Parquet.

`training` reads a whole file, and `streaming` reads new data in batches, in these steps:

1. `opening` opens the file, as `delimited` text, a workbook or Parquet.
2. `header` and `body` find the table among its rows, and `blocks` gathers its cells.
3. `file_column` and `values` read the cells, by the same `dendrum.schema` rules as a frame's.
4. `totals` and `ambiguities` look for rows and readings that may not be what they seem.
"""

from dendrum.tables.reading import read_table

__all__ = ["read_table"]
