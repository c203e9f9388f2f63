"""The split search that takes one feature at a time, for any criterion, table and search."""
