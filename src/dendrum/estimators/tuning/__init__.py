"""Choosing the parameters of a forest by its out-of-bag score."""
