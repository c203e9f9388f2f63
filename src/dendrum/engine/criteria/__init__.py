"""What a split maximises and what a leaf stores. `table.CRITERIA` pairs the two."""
