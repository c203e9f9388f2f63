"""Harrell's concordance index, C, in O(n log n)."""

import numpy as np

from dendrum._arrays import Bools, Floats, Longs
from dendrum._jit import inline, kernel
from dendrum.estimators.survival.outcomes import Outcomes
from dendrum.schema.targets import relative_weights


def concordance(outcomes: Outcomes, risk: Floats, weights: Floats | None = None) -> float:
    """The share of comparable pairs in which the row with the earlier event has the higher risk.

    A pair is comparable if one row had the event while the other was still without it, which a
    row censored at that very time was. Equal risks count half, and a pair weighs the product of
    its rows' weights. With no comparable pair, C is NaN.
    """
    if len(risk) == 0:
        return np.nan
    order = np.lexsort((outcomes.event, -outcomes.time))
    levels, ranks = np.unique(risk[order], return_inverse=True)
    weights = relative_weights(weights, len(order))[order]
    event, time = outcomes.event[order], outcomes.time[order]
    right, pairs = _count(event, time, ranks.astype(np.int64), weights, np.zeros(len(levels) + 1))
    return right / pairs if pairs else np.nan


@kernel
def _count(
    event: Bools, time: Floats, ranks: Longs, weights: Floats, sums: Floats
) -> tuple[float, float]:
    """Go back in time. ``sums`` is a Fenwick tree of the rows that lasted longer, by their risk."""
    right, pairs, n_added, added = 0.0, 0.0, 0, 0.0
    for row in range(len(time)):
        if not event[row]:
            continue
        while time[n_added] > time[row] or not event[n_added]:
            place = ranks[n_added] + 1
            while place < len(sums):
                sums[place] += weights[n_added]
                place += place & -place
            added += weights[n_added]
            n_added += 1
        right += weights[row] * (_below(sums, ranks[row]) + _below(sums, ranks[row] + 1)) / 2
        pairs += weights[row] * added
    return right, pairs


@inline
def _below(sums: Floats, rank: int) -> float:
    total = 0.0
    while rank:
        total += sums[rank]
        rank &= rank - 1
    return total
