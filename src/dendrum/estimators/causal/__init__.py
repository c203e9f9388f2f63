"""Causal forests, for how much a treatment changes each row's outcome."""
