"""A fitted isolation forest: its paths, what it knows of each column, and its samples."""
