"""Finding the best cut of some random features, and then looking closer at it."""

from typing import NamedTuple, Self

import numpy as np

from dendrum._arrays import Ints
from dendrum._jit import inline, onward, span, trailing_zeros, widen
from dendrum.engine.grow.cut_wise.cuts import (
    choose_rows,
    cuts_around,
    first_cuts,
    has_few_codes,
    neighbours,
    with_top,
)
from dendrum.engine.grow.cut_wise.gains import (
    Rules,
    cut_gains,
    is_nearly_clean,
    move_gaps_left,
    spare_on_sides,
)
from dendrum.engine.grow.cut_wise.runs import Runs, weight_at
from dendrum.engine.grow.cut_wise.sums import GROUP, RUN_STEP, Sums, sum_group
from dendrum.engine.grow.cut_wise.table import LOWEST, MISSING, TOP, CodeReader, Codes, CodeTable
from dendrum.engine.grow.splits import Workspace
from dendrum.model.sampling.randomness import random_word
from dendrum.simd import lanes
from dendrum.simd.lanes import LANES, WIDE, Lanes

# One random word draws four features.
_LOT_BITS = 16
MAX_FEATURES = 2**_LOT_BITS
# A cut's key is the bits of its gain, so that one maximum finds the best. The last eight say which
# cut it is: four for its lane, these two flags, and two for its feature's slot in the group.
_HAS_GAPS, _MISSING_RIGHT = 1 << 4, 1 << 5
_SLOT_SHIFT, _GAIN_SHIFT = 6, 8
_MUCH_BETTER = 1.04
# Among this many rows, one closer look has already tried about every cut.
_FINE_ROWS = 128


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
    return np.float64(gain), (key & _HAS_GAPS) != 0, (key & _MISSING_RIGHT) == 0


@inline
def part_two_rows(search: Search, work: Workspace, runs: Runs, reader: CodeReader) -> Best:
    """Two rows need no search, since any feature in which they differ is best."""
    first, second = runs.rows[0] * reader.row_step, runs.rows[1] * reader.row_step
    for index in range(len(work.features)):
        feature = _draw_feature(work.features, index, widen(random_word(work.stream)))
        column = onward(reader.codes, feature * reader.feature_step)
        one, other = widen(column[first]), widen(column[second])
        if one != other:
            search.listed[0] = feature
            key = _MISSING_RIGHT | (_HAS_GAPS * (max(one, other) == MISSING))
            return Best(key, 0, min(one, other), weight_at(runs, widen(one < other)), 0)
    return Best(-1, 0, 0, 0, 0)


@inline
def _draw_feature(features: Ints, index: int, lot: int) -> int:
    """Swap a random one of the features from ``index`` on to that place."""
    other = index + (((lot & (MAX_FEATURES - 1)) * (len(features) - index)) >> _LOT_BITS)
    feature = widen(features[other])
    features[other], features[index] = features[index], feature
    return feature


@inline
def search_features(
    search: Search, work: Workspace, runs: Runs, reader: CodeReader, rules: Rules, wanted: int
) -> Best:
    """The best of the first cuts of ``wanted`` random features."""
    n_rows, n_features = len(runs.rows), len(work.features)
    choose_rows(runs.rows, reader.row_step, work.stream, search.places)
    best, n_drawn, n_listed, lot = Best(-1, 0, 0, 0, 0), 0, 0, 0
    while n_drawn < wanted:
        start = n_listed
        while n_drawn < wanted and n_listed < start + GROUP:
            lot = (lot >> _LOT_BITS) if n_drawn & 3 else widen(random_word(work.stream))
            feature = _draw_feature(work.features, n_drawn, lot)
            column = onward(reader.codes, feature * reader.feature_step)
            cuts, varies = first_cuts(search.table, feature, column, search.places, n_rows, lot)
            search.listed[n_listed] = feature
            lanes.store(search.cuts, n_listed * WIDE, cuts)
            n_drawn, n_listed = n_drawn + 1, n_listed + varies
        if n_listed > start:
            found = _try_cuts(search, runs, reader, rules, start, n_listed - start)
            best = found if (found.key >> _GAIN_SHIFT) > (best.key >> _GAIN_SHIFT) else best
            if n_drawn < wanted and _is_perfect(search, runs, best):
                break
        # As in scikit-learn, constant features count, but the draw goes on until one varies.
        if best.key < 0 and n_drawn == wanted < n_features:
            wanted += 1
    if best.key < 0 and n_rows > WIDE and max(rules.min_rows, rules.min_weight) > 1:
        for index in range(n_listed):
            best = _find_middle(search, runs, reader, rules, index)
            if best.key >= 0:
                break
    return best


@inline
def _is_perfect(search: Search, runs: Runs, best: Best) -> bool:
    """Whether a cut parts two classes cleanly, so that no other feature could beat it."""
    first = search.sums.totals[0]
    first_alone = (best.first_right == first) & (best.right_weight == first)
    second_alone = (best.first_right == 0) & (best.right_weight == runs.weight - first)
    return (len(runs.ends) == 2) & (best.key >= 0) & (first_alone | second_alone)


@inline
def _find_middle(search: Search, runs: Runs, reader: CodeReader, rules: Rules, index: int) -> Best:
    """Close in on the few cuts that leave enough on both sides, which the first ones missed."""
    feature, best = widen(search.listed[index]), Best(-1, 0, 0, 0, 0)
    low, high = LOWEST, LOWEST + search.table.n_codes[feature] - 1
    is_done = has_few_codes(search.table, feature)
    while not is_done:
        cuts = with_top(cuts_around(low, (low + high) >> 1, high), search.table.has_gaps[feature])
        lanes.store(search.cuts, index * WIDE, cuts)
        best = _try_cuts(search, runs, reader, rules, index, 1)
        totals = span(search.sums.totals, 0, len(runs.ends))
        left_spare, right_spare = spare_on_sides(search.sums.right, totals, rules, 0)
        codes = lanes.convert(cuts, np.int32)
        low = lanes.highest(lanes.where(left_spare > -1, low, codes + 1))
        high = min(high, lanes.lowest(lanes.where(right_spare > -1, high, codes - 1)))
        is_done = best.key >= 0 or low > high
    return best


@inline
def look_closer(search: Search, runs: Runs, reader: CodeReader, rules: Rules, best: Best) -> Best:
    """Try finer cuts beside the best, and at a sharp border finer ones still.

    A cut that just misses such a border would leave a sliver of a class on the wrong side.
    """
    feature, at = widen(search.listed[best.place]), best.place * WIDE
    while True:
        is_exact = has_few_codes(search.table, feature) or best.code == TOP
        if not is_exact:
            tried = lanes.load_wide(search.cuts, at)
            low, high = neighbours(tried, best.code, search.table.n_codes[feature])
            cuts = with_top(cuts_around(low, best.code, high), search.table.has_gaps[feature])
            lanes.store(search.cuts, at, cuts)
            is_exact = max(best.code - low, high - best.code) < LANES
        best = _try_cuts(search, runs, reader, rules, best.place, 1)
        if is_exact or len(runs.rows) <= _FINE_ROWS or best.key < 0:
            return best
        right = search.sums.moved if read_key(best.key)[2] else search.sums.right
        totals = span(search.sums.totals, 0, len(runs.ends))
        gains, lane = cut_gains(right, totals, rules, 0), best.key & (WIDE - 1)
        # The middle lane holds the cut that was best before.
        if gains[lane] <= _MUCH_BETTER * gains[LANES] and not is_nearly_clean(
            onward(right, lane), totals
        ):
            return best


@inline
def _try_cuts(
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
        flags = ((GROUP - 1 - slot) << _SLOT_SHIFT) | (_HAS_GAPS * (gap_weight > 0))
        gains = cut_gains(right, totals, rules, 0)
        keys = lanes.maximum(keys, _keys(gains, flags | _MISSING_RIGHT))
        if gap_weight:
            move_gaps_left(right, n_runs + 1, top_lane, sums.moved)
            gains = cut_gains(sums.moved, totals, rules, gap_weight)
            keys = lanes.maximum(keys, _keys(gains, flags))

    key = lanes.highest(keys)
    slot = GROUP - 1 - ((key >> _SLOT_SHIFT) & (GROUP - 1))
    at = slot * WIDE + (key & (WIDE - 1))
    right_weight, first_right = widen(all_right[at]), widen(sums.right[at])
    if (key & _MISSING_RIGHT) == 0:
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
