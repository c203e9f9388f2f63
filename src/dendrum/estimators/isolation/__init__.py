"""Isolation forests, which find the rows that random cuts set apart soonest."""
