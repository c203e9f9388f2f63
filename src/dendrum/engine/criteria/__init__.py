"""How good a cut is, and what a leaf predicts, for each criterion."""
