"""A table, a model fitted to it, and how well that model does on rows it has not seen."""
