"""A fitted AutoForest: its added columns, and the blend of its forests."""
