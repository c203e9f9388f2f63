"""Filling the gaps of a table with a forest for each column."""
