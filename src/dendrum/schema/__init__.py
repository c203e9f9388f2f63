"""From any array or data frame to the checked numbers that the learners read.

Start at `schema`. A fit learns a `Schema` (`learning`), by the rules in `kinds` and `conventions`,
which files go by too. Its `encoder` then reads every new table in these steps:

1. `sources` and `named_rows` hide the library that holds the table, and give each column's vector.
2. `columns` turns a vector into numbers: codes for a category (`levels`), seconds for dates.
3. Text among numbers or dates goes through `parsing`, by the column's `CellFormat`.

`row_encoder` is a shortcut through those steps for a few rows. `targets` reads y, the weights and
the groups, `checks` looks for likely mistakes, and `notices` tells the user. Nothing here imports
pandas, SciPy, PyArrow or Narwhals until the input calls for it.
"""
