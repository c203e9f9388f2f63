"""From any array or data frame to the checked numbers that the learners read.

Start at `schema`. A fit learns a `Schema`, which then encodes every new table in these steps:

1. `sources` and `records` hide the library that holds the table, and give a vector for each column.
2. `columns` turns a vector into numbers: codes for a category (`levels`), seconds for dates.
3. Text among numbers or dates goes through `text` and `parsing`, by the column's `spelling`.

`rows` is a shortcut through those steps for a few rows. `targets` reads y, the weights and the
groups, and `checks` warns of likely mistakes.
"""
