"""What the histogram and the sweep share: a cut, the constraints on it, and their buffers.

Both consider the same cuts and break ties alike, in favour of missing values to the right and then
of the lowest cut. So the choice between them changes the time, and never the tree.
"""

from typing import NamedTuple, Self

import numpy as np

from dendrum._arrays import Longs
from dendrum._jit import inline
from dendrum.engine.criteria.objective import (
    COPIES,
    NodeStats,
    Objective,
    side_values,
    weight_of,
)
from dendrum.engine.grow.column_wise.bins import MANY_BINS
from dendrum.engine.sorting import SPARE_ROOM

# With more sums in each bin, the histogram would not stay in the cache.
MAX_HISTOGRAM_SUMS = 128


class SearchBuffers(NamedTuple):
    """The node's sums, one side's, and room to find them.

    ``histogram`` and ``bin_rows``, which counts the rows in each bin, are zero between uses.
    """

    totals: Longs
    side: Longs
    histogram: Longs
    bin_rows: Longs
    entries: Longs
    spare: Longs

    @classmethod
    def allocate(cls, n_rows: int, max_sums: int) -> Self:
        """One thread's arrays."""
        return cls(
            totals=np.empty(max_sums, np.int64),
            side=np.empty(max_sums, np.int64),
            histogram=np.zeros(COPIES * MANY_BINS * min(max_sums, MAX_HISTOGRAM_SUMS), np.int64),
            bin_rows=np.zeros(MANY_BINS, np.int64),
            entries=np.empty(n_rows, np.int64),
            spare=np.empty(n_rows + SPARE_ROOM, np.int64),
        )


class SplitConstraints(NamedTuple):
    """What each side of a cut must meet. Unless ``active``, any cut does."""

    active: bool
    n_rows: int
    min_rows: int
    min_weight: float
    direction: int
    lower: float
    upper: float


class Cut(NamedTuple):
    """Bins up to ``last_bin`` go left, for a proxy gain of ``gain``.

    For a monotonic feature, ``middle`` lies between the values of the two sides.
    """

    gain: float
    last_bin: int
    missing_left: bool
    middle: float


@inline
def no_cut() -> Cut:
    """A cut that any other beats."""
    return Cut(-np.inf, -1, False, 0.0)


@inline
def constrain(
    objective: Objective,
    buffers: SearchBuffers,
    stats: NodeStats,
    constraints: SplitConstraints,
    cut: Cut,
    n_side: int,
    sign: int,
) -> Cut:
    """The cut, if it is allowed. ``sign`` is 1 if ``buffers.side`` is the left side, or -1."""
    if constraints.min_rows > 1 and min(n_side, constraints.n_rows - n_side) < constraints.min_rows:
        return no_cut()
    if constraints.min_weight > 0:
        weight = weight_of(objective, buffers.side, stats.n_sums) // len(objective.targets)
        if min(weight, stats.weight - weight) < constraints.min_weight:
            return no_cut()
    if constraints.direction == 0:
        return cut
    here, there = side_values(objective, buffers.side, buffers.totals, stats)
    in_bounds = constraints.lower <= min(here, there) and max(here, there) <= constraints.upper
    if not in_bounds or (there - here) * sign * constraints.direction < 0:
        return no_cut()
    return Cut(cut.gain, cut.last_bin, cut.missing_left, (here + there) / 2)
