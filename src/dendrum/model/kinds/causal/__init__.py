"""A fitted causal forest: each row's effect, and what the fit found about its rows as a whole."""
