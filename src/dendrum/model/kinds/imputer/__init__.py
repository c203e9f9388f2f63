"""A fitted imputer: filling an encoded table, and writing the fills into the user's own."""
