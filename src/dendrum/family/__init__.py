"""Other uses of a forest: survival, outliers, filling gaps and choosing features."""
