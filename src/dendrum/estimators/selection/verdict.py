"""From the importances of the rounds so far to a verdict on each feature.

In Boruta (Kursa and Rudnicki, 2010), a feature scores a hit in each round in which it beats the
best shadow, and is confirmed if it does so in more than half of them. But the luckiest of the real
features that are noise stays lucky in every round, and it beats a typical round's best shadow in
about half of all tables. So here a hit has to clear a higher *bar*: the importance that the best
shadow exceeds only with the chance ``alpha``.
"""

import numpy as np
from scipy.special import bdtr, stdtrit

from dendrum._arrays import Bools, Floats
from dendrum.estimators.selection.rounds import Rounds
from dendrum.model.kinds.selector import FittedSelector
from dendrum.schema.notices import warn

# The rounds that it takes to know the best shadow's spread.
_FEWEST_ROUNDS = 8
_FEWEST_ROWS = 5
# A feature right at the bar would never be decided. So after this many rounds, one is given up if
# it clears the bar in significantly less than this share of them.
_PATIENCE, _CLEAR_SHARE = 20, 0.75


def select(
    rounds: Rounds, alpha: float, max_iter: int, random: np.random.Generator
) -> FittedSelector:
    """Run rounds until every feature is decided."""
    schema, n_rows = rounds.data.schema, len(rounds.data.targets)
    if n_rows < _FEWEST_ROWS:
        raise ValueError(f"X has {n_rows} sample(s), which is too few to shuffle.")
    width = len(schema.columns)
    importances, shadows = np.empty((0, width)), np.empty(0)
    confirmed, undecided = np.zeros(width, bool), np.ones(width, bool)
    while undecided.any() and len(shadows) < max_iter:
        real, shadow = rounds.run(random)
        importances, shadows = np.vstack([importances, real]), np.append(shadows, shadow.max())
        if len(shadows) >= min(_FEWEST_ROUNDS, max_iter):
            above, below = count_hits(importances, find_bar(shadows, alpha), alpha)
            confirmed |= undecided & above
            undecided &= ~(above | below)
    if 0.5**max_iter > alpha:
        warn(f"At alpha={alpha:g}, {max_iter} rounds can't confirm a feature. Raise max_iter.")
    return FittedSelector(schema, importances, shadows, find_bar(shadows, alpha), confirmed)


def find_bar(shadows: Floats, alpha: float) -> float:
    """The upper end of a one-sided prediction interval for the next round's best shadow."""
    n = len(shadows)
    if n < 2:
        return float(shadows[0])
    margin = stdtrit(n - 1, 1 - alpha) * np.sqrt(1 + 1 / n) * shadows.std(ddof=1)
    return float(shadows.mean() + margin)


def count_hits(importances: Floats, bar: float, alpha: float) -> tuple[Bools, Bools]:
    """Which features clear the bar in significantly more than half of the rounds, and too few."""
    n, hits = len(importances), np.count_nonzero(importances > max(bar, 0), axis=0)
    needed = 0.5 if n < _PATIENCE else _CLEAR_SHARE
    return bdtr(n - hits, n, 0.5) <= alpha, bdtr(hits, n, needed) <= alpha
