"""Made-up studies whose true effects are known, for `benchmarks.causal`."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

# Table 1 of Athey, Tibshirani and Wager (2019). The recipe was chosen on these, among others.
PUBLISHED = ("varying", "confounded", "both")
# Setups A to D of Nie and Wager (2021), and two of our own. None had a part in that choice.
HELD_OUT = ("hard outcome", "trial", "easy propensity", "unrelated arms", "price", "schools")
CONSTANT = ("confounded", "easy propensity")


class Study(NamedTuple):
    """Rows, and the true ``effect`` of each."""

    X: np.ndarray
    y: np.ndarray
    treatment: np.ndarray
    effect: np.ndarray
    groups: np.ndarray | None = None


def make_study(design: str, n_rows: int, seed: int, n_features: int = 10) -> Study:
    """Draw the rows of a design."""
    random = np.random.default_rng(seed)
    is_uniform = design in (*PUBLISHED, "hard outcome")
    X = (random.random if is_uniform else random.standard_normal)((n_rows, n_features))
    a, b, c, d, e = X[:, :5].T
    noise, groups = random.standard_normal(n_rows), None
    chance, base, effect = np.full(n_rows, 0.5), np.zeros(n_rows), np.zeros(n_rows)
    if design in ("varying", "both"):
        effect = (1 + expit(20 * (a - 1 / 3))) * (1 + expit(20 * (b - 1 / 3)))
    if design in ("confounded", "both"):
        chance, base = (1 + 20 * a * (1 - a) ** 3) / 4, 2 * a - 1
    if design == "hard outcome":
        chance, effect = np.clip(np.sin(np.pi * a * b), 0.1, 0.9), (a + b) / 2
        base = np.sin(np.pi * a * b) + 2 * (c - 0.5) ** 2 + d + e / 2
    if design == "trial":
        base = np.maximum(np.maximum(a + b, c), 0) + np.maximum(d + e, 0)
        effect = a + np.logaddexp(0, b)
    if design == "easy propensity":
        chance, base, effect = expit(-b - c), 2 * np.logaddexp(0, a + b + c), effect + 1
    if design == "unrelated arms":
        first, second = np.maximum(a + b + c, 0), np.maximum(d + e, 0)
        chance = 1 / (1 + np.exp(-a) + np.exp(-b))
        base, effect = (first + second) / 2, first - second
    treatment = (random.random(n_rows) < chance).astype(float)
    if design == "price":
        treatment = c + (1 + (d > 0)) * random.standard_normal(n_rows) / 2
        base, effect = 2 * c + np.sin(2 * d), -1 + np.tanh(a) / 2
    if design == "schools":
        groups = np.arange(n_rows) // 20
        treatment = (random.random(n_rows) < 0.5)[groups].astype(float)
        base, effect = b + random.standard_normal(n_rows)[groups] / 2, 1.0 * (a > 0)
    return Study(X, base + (treatment - 0.5) * effect + noise, treatment, effect, groups)
