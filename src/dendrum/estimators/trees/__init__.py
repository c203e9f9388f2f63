"""The public tree and forest classes: their parameters, methods and attributes."""
