"""Trying the cuts of a few features, and naming the best."""

from typing import NamedTuple, Self

import numpy as np

from dendrum._arrays import Ints
from dendrum._jit import inline, onward, span, trailing_zeros, widen
from dendrum.engine.grow.cut_wise.gains import (
    Rules,
    cut_gains,
    move_gaps_left,
)
from dendrum.engine.grow.cut_wise.runs import Runs
from dendrum.engine.grow.cut_wise.sums import GROUP, RUN_STEP, Sums, sum_group
from dendrum.engine.grow.cut_wise.table import TOP, CodeReader, Codes, CodeTable
from dendrum.simd import lanes
from dendrum.simd.lanes import WIDE, Lanes

# A cut's key is the bits of its gain, so that one maximum finds the best. The last eight say which
# cut it is: four for its lane, these two flags, and two for its feature's slot in the group.
HAS_GAPS, MISSING_RIGHT = 1 << 4, 1 << 5
_SLOT_SHIFT, _GAIN_SHIFT = 6, 8


class Search(NamedTuple):
    """A table, and one thread's arrays.

    The features that a node has tried are ``listed``, and ``cuts`` has 16 for each of them.
    ``places`` is for `choose_rows`.
    """

    table: CodeTable
    listed: Ints
    cuts: Codes
    places: Ints
    sums: Sums

    @classmethod
    def allocate(cls, table: CodeTable, n_classes: int) -> Self:
        """One thread's arrays."""
        length = len(table.n_codes) + 1
        cuts, places = lanes.aligned(length * WIDE, np.int16), np.zeros(WIDE, np.int32)
        return cls(table, np.zeros(length, np.int32), cuts, places, Sums.allocate(n_classes))


class Best(NamedTuple):
    """The best cut so far, of the feature ``listed[place]``.

    ``key`` is negative if there is none. On its right lies ``right_weight``, of which the first run
    has ``first_right``.
    """

    key: int
    place: int
    code: int
    right_weight: int
    first_right: int


@inline
def read_key(key: int) -> tuple[float, bool, bool]:
    """A cut's proxy gain, whether its feature has missing values, and whether those go left."""
    gain = np.int32((key >> _GAIN_SHIFT) << _GAIN_SHIFT).view(np.float32)
    return np.float64(gain), (key & HAS_GAPS) != 0, (key & MISSING_RIGHT) == 0


@inline
def no_cut() -> Best:
    """A cut that any other beats."""
    return Best(-1, 0, 0, 0, 0)


@inline
def better_of(best: Best, later: Best) -> Best:
    """The cut that gains more, or the earlier if they are equal."""
    return later if (later.key >> _GAIN_SHIFT) > (best.key >> _GAIN_SHIFT) else best


@inline
def try_cuts(
    search: Search, runs: Runs, reader: CodeReader, rules: Rules, start: int, n_features: int
) -> Best:
    """The best cut of a group of the listed features. Of equal ones, the first drawn wins."""
    sums, n_runs = search.sums, len(runs.ends)
    group, cuts = span(search.listed, start, start + n_features), onward(search.cuts, start * WIDE)
    sum_group(sums, runs, reader, group, cuts, rules.min_rows > 1)
    totals, all_right = span(sums.totals, 0, n_runs), onward(sums.right, (n_runs - 1) * RUN_STEP)
    keys = lanes.full_wide(-1, np.int32)
    for slot in range(n_features):
        right, top_lane, gap_weight = onward(sums.right, slot * WIDE), -1, 0
        if search.table.has_gaps[group[slot]]:
            top_lane = _top_lane(cuts, slot)
            gap_weight = all_right[slot * WIDE + top_lane] if top_lane < WIDE else 0
        flags = ((GROUP - 1 - slot) << _SLOT_SHIFT) | (HAS_GAPS * (gap_weight > 0))
        gains = cut_gains(right, totals, rules, 0)
        keys = lanes.maximum(keys, _keys(gains, flags | MISSING_RIGHT))
        if gap_weight:
            move_gaps_left(right, n_runs + 1, top_lane, sums.moved)
            gains = cut_gains(sums.moved, totals, rules, gap_weight)
            keys = lanes.maximum(keys, _keys(gains, flags))

    key = lanes.highest(keys)
    slot = GROUP - 1 - ((key >> _SLOT_SHIFT) & (GROUP - 1))
    at = slot * WIDE + (key & (WIDE - 1))
    right_weight, first_right = widen(all_right[at]), widen(sums.right[at])
    if (key & MISSING_RIGHT) == 0:
        gaps_at = slot * WIDE + _top_lane(cuts, slot)
        right_weight -= all_right[gaps_at]
        first_right -= sums.right[gaps_at]
    return Best(key, start + slot, widen(cuts[at]), right_weight, first_right)


@inline
def _top_lane(cuts: Codes, slot: int) -> int:
    """The first of a feature's lanes that sums its missing values, or 16 if none does."""
    return trailing_zeros(lanes.bits(lanes.load_wide(cuts, slot * WIDE) == TOP) | (1 << WIDE))


@inline
def _keys(gains: Lanes, flags: int) -> Lanes:
    gain_bits = lanes.bitcast(gains, np.int32) & -(1 << _GAIN_SHIFT)
    return gain_bits | (lanes.numbers_wide() + flags)
