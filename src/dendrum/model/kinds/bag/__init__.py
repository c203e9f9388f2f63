"""A fitted bag: how its members vote, and the table that each of them gets."""
