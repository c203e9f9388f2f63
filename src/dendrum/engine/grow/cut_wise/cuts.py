"""Choosing the 16 cuts of a feature. Rows go left if their code is at most the cut."""

import numpy as np

from dendrum._arrays import Ints
from dendrum._jit import inline
from dendrum.engine.grow.cut_wise.table import LOWEST, MISSING, TOP, Codes, CodeTable
from dendrum.model.sampling.randomness import Stream, random_fraction
from dendrum.simd import lanes
from dendrum.simd.lanes import LANES, WIDE, Lanes

# The bits of the share of a column's codes at which a spread-out cut lies.
_SHARE_BITS = 15


@inline
def choose_rows(rows: Ints, row_step: int, stream: Stream, places: Ints) -> None:
    """Put in ``places`` where the 16 rows lie whose codes are the cuts.

    A small node has all its rows among them. A larger one's are evenly spaced from a random start,
    so that the cuts follow the data and each class has its share.
    """
    if len(rows) <= WIDE:
        lanes.store(places, 0, lanes.load_wide(rows, 0) * row_step)
        return
    steps = lanes.convert(lanes.numbers_wide(), np.float32) + random_fraction(stream)
    spaced = lanes.convert(steps * (len(rows) / WIDE), np.int32)
    lanes.store(places, 0, lanes.minimum(spaced, len(rows) - 1))
    lanes.store(places, 0, lanes.pick_wide(rows, places, 0, 1) * row_step)


@inline
def first_cuts(
    table: CodeTable, feature: int, column: Codes, places: Ints, n_rows: int, lot: int
) -> tuple[Lanes, bool]:
    """The cuts to try first, and whether the feature may vary in the node at all.

    ``places`` is from `choose_rows`, and ``lot`` is a random number.
    """
    if n_rows <= WIDE:
        if n_rows <= LANES:
            codes = lanes.doubled(lanes.pick(column, places, 0, 1))
        else:
            codes = lanes.pick_wide(column, places, 0, 1)
        others = lanes.bits(codes != codes[0]) & ((1 << n_rows) - 1)
        return lanes.minimum(codes, TOP), others != 0
    if has_few_codes(table, feature):
        cuts = lanes.convert(lanes.numbers_wide() + LOWEST, np.int16)
    else:
        cuts = _spread_repeats(lanes.pick_wide(column, places, 0, 1), table.n_codes[feature], lot)
    return with_top(cuts, table.has_gaps[feature]), True


@inline
def has_few_codes(table: CodeTable, feature: int) -> bool:
    """Whether the lanes hold every cut that a feature has."""
    return table.n_codes[feature] + table.has_gaps[feature] <= WIDE + 1


@inline
def _spread_repeats(codes: Lanes, n_codes: int, lot: int) -> Lanes:
    """Lanes that repeat a code try spread-out codes instead, which find a column's rare values.

    The first lane keeps its code, and the second may try the one below. So a feature that varies in
    the node at all has some cut that parts its rows.
    """
    step = 2**_SHARE_BITS // WIDE
    shares = lanes.numbers_wide() * step + (lot & (step - 1))
    spread = lanes.convert(((shares * n_codes) >> _SHARE_BITS) + LOWEST, np.int16)
    lane = lanes.convert(lanes.numbers_wide(), np.int16)
    spread = lanes.where(lane == 0, codes, lanes.where(lane == 1, codes - 1, spread))
    return lanes.minimum(lanes.where(lanes.previous(codes) == codes, spread, codes), TOP)


@inline
def with_top(cuts: Lanes, has_gaps: bool) -> Lanes:
    """If a feature has gaps, its last lane must sum them."""
    last = WIDE - 1 if has_gaps else WIDE
    return lanes.where(lanes.convert(lanes.numbers_wide(), np.int16) == last, TOP, cuts)


@inline
def neighbours(cuts: Lanes, cut: int, n_codes: int) -> tuple[int, int]:
    """The nearest of some cuts on either side of one, or else the ends of the column."""
    highest = LOWEST + n_codes - 1
    low = lanes.highest(lanes.where(lanes.full_wide(cut, np.int16) > cuts, cuts, LOWEST))
    return low, min(lanes.lowest(lanes.where(cuts > cut, cuts, MISSING)), highest)


@inline
def cuts_around(low: int, cut: int, high: int) -> Lanes:
    """A cut, with eight more that are spaced evenly from ``low``, and seven towards ``high``."""
    steps = lanes.numbers_wide() - LANES
    reach = lanes.where(steps > 0, lanes.full_wide(high - cut, np.int32), cut - low)
    return lanes.convert(cut + ((steps * reach) >> 3), np.int16)
