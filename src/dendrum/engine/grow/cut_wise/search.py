"""Finding the best cut of some random features, and then looking closer at it."""

import numpy as np

from dendrum._arrays import Ints
from dendrum._jit import inline, onward, span, widen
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
    spare_on_sides,
)
from dendrum.engine.grow.cut_wise.runs import Runs, weight_at
from dendrum.engine.grow.cut_wise.sums import GROUP
from dendrum.engine.grow.cut_wise.table import LOWEST, MISSING, TOP, CodeReader
from dendrum.engine.grow.cut_wise.trying import (
    HAS_GAPS,
    MISSING_RIGHT,
    Best,
    Search,
    better_of,
    no_cut,
    read_key,
    try_cuts,
)
from dendrum.engine.grow.splits import Workspace
from dendrum.model.sampling.randomness import random_word
from dendrum.simd import lanes
from dendrum.simd.lanes import LANES, WIDE

# One random word draws four features.
_LOT_BITS = 16
MAX_FEATURES = 2**_LOT_BITS
# Near a smooth peak, a finer cut gains less than this over a coarse one.
_MUCH_BETTER = 1.04
# Among this many rows, one closer look has already tried about every cut.
_FINE_ROWS = 128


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
            key = MISSING_RIGHT | (HAS_GAPS * (max(one, other) == MISSING))
            return Best(key, 0, min(one, other), weight_at(runs, widen(one < other)), 0)
    return no_cut()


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
    best, n_drawn, n_listed, lot = no_cut(), 0, 0, 0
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
            best = better_of(best, try_cuts(search, runs, reader, rules, start, n_listed - start))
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
    feature, best = widen(search.listed[index]), no_cut()
    low, high = LOWEST, LOWEST + search.table.n_codes[feature] - 1
    is_done = has_few_codes(search.table, feature)
    while not is_done:
        cuts = with_top(cuts_around(low, (low + high) >> 1, high), search.table.has_gaps[feature])
        lanes.store(search.cuts, index * WIDE, cuts)
        best = try_cuts(search, runs, reader, rules, index, 1)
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
        best = try_cuts(search, runs, reader, rules, best.place, 1)
        if is_exact or len(runs.rows) <= _FINE_ROWS or best.key < 0:
            return best
        right = search.sums.moved if read_key(best.key)[2] else search.sums.right
        totals = span(search.sums.totals, 0, len(runs.ends))
        gains, lane = cut_gains(right, totals, rules, 0), best.key & (WIDE - 1)
        # The middle lane holds the cut that was best before.
        is_much_better = gains[lane] > _MUCH_BETTER * gains[LANES]
        if not (is_much_better or is_nearly_clean(onward(right, lane), totals)):
            return best
