"""Learning what is usual in each column, for the chances that `unusual.py` describes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.sparse import issparse

from dendrum._arrays import Floats, Longs
from dendrum.model.kinds.isolation.unusual import ByLevel, Ranges, level_places

_LARGEST = np.finfo(np.float64).max
# The core of a sample lacks one value in so many at each end, and at least one of so many.
_TRIMMED, _FEWEST_TO_TRIM = 100, 10
# The range of a few hundred normal values, in standard deviations.
_NORMAL_RANGE = 6
# Levels are as common as each other if their counts are within this factor.
_ALIKE = 2
# A level's chance is a half if this share of the rows have a level that is as rare.
_RARE = 0.002


def measure_level_chances(n_levels: Longs, matrix: Any, counts: Floats) -> ByLevel:
    """Each level's chance, which is high if few rows have a level that is as rare.

    So it is 0 among levels that are all about as common, however many there are. ``counts`` says
    how many observations each row stands for.
    """
    chances = {}
    for feature in np.flatnonzero(n_levels).tolist():
        size = n_levels[feature]
        sizes = np.bincount(level_places(matrix[:, feature], size), counts, size + 1)
        ordered = np.sort(sizes)
        # Half a row stands for the levels that training never met.
        totals = np.r_[0, ordered.cumsum()] + 0.5
        as_rare = totals[ordered.searchsorted(_ALIKE * np.maximum(sizes, 0.5), "right")]
        share = as_rare / totals[-1]
        chances[feature] = (1 - share) / (1 + share / _RARE)
    return chances


def measure_ranges(
    n_levels: Longs, matrix: Any, counts: Floats, samples: Iterable[Longs]
) -> Ranges:
    """The median ends of some samples of the rows. A category or an empty column has no limits."""
    ends = np.sort([_ends(matrix[rows]) for rows in samples], axis=0)
    # NaN is sorted last.
    middle = np.count_nonzero(~np.isnan(ends), axis=0, keepdims=True) // 2
    lows, highs = np.where(n_levels, np.nan, np.take_along_axis(ends, middle, axis=0)[0])
    lows, highs = np.nan_to_num(lows, nan=-_LARGEST), np.nan_to_num(highs, nan=_LARGEST)
    spreads, flat = np.zeros(len(lows)), np.flatnonzero(lows == highs)
    spreads[flat] = _measure_spreads(matrix[:, flat], counts, lows[flat])
    return Ranges(lows, highs, spreads)


@np.errstate(over="ignore", invalid="ignore")
def _ends(sample: Any) -> Floats:
    """Each column's least and greatest value, but for any that lies far from the core.

    On a small table a gross error is in every sample, and would stretch the range to cover itself.
    """
    ends, columns = np.zeros((2, sample.shape[1])), np.arange(sample.shape[1])
    if issparse(sample):
        n_stored = np.bincount(sample.indices, minlength=len(columns))
        columns = np.flatnonzero(n_stored > _count_trimmed(sample.shape[0]))
        sample = sample[:, columns].toarray()
    values = np.sort(sample, axis=0).astype(np.float64)
    n_known = np.count_nonzero(~np.isnan(values), axis=0)
    trimmed, last = _count_trimmed(n_known), n_known - 1
    low, core_low, core_high, high = np.take_along_axis(
        values, np.array([0 * last, trimmed, last - trimmed, last]), axis=0
    )
    ends[0, columns] = np.where(core_low - low > core_high - core_low, core_low, low)
    ends[1, columns] = np.where(high - core_high > core_high - core_low, core_high, high)
    return ends


def _count_trimmed(n_values: Longs | int) -> Longs:
    return np.maximum(n_values // _TRIMMED, n_values >= _FEWEST_TO_TRIM)


def _measure_spreads(matrix: Any, counts: Floats, usual: Floats) -> Floats:
    """For columns that nearly always hold one ``usual`` value, what counts as far from it.

    That follows from a column's standard deviation without its furthest value, which may be the
    error. The more such columns there are, the less it means that a row departs from one of them.
    """
    rows, features, gaps = Ranges(usual, usual, usual).overshoots(matrix)
    order = np.lexsort((gaps, features))
    order = order[counts[rows[order]] > 0]
    features, shares = features[order], counts[rows[order]] / counts.sum()
    squares = shares * np.minimum(2 * gaps[order], 1e100) ** 2
    is_furthest = np.diff(features, append=-1) != 0
    own = np.bincount(features, squares * ~is_furthest, len(usual)) * is_furthest.sum()
    # A column with one exception at most has no scale of its own, and takes that of them all.
    pooled = _NORMAL_RANGE * np.sqrt(np.sort(squares)[:-1].sum())
    return np.where(own > 0, _NORMAL_RANGE * np.sqrt(own), np.maximum(pooled, np.abs(usual)))
