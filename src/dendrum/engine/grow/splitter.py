"""Choosing a node's split among a random draw of the features."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Ints
from dendrum._jit import inline, widen
from dendrum.engine.binning.codes import BinEdges
from dendrum.engine.criteria.interface import Summary
from dendrum.engine.grow.bins import (
    FEW_BUCKETS,
    HISTOGRAM,
    MANY_BUCKETS,
    RANDOM,
    Buckets,
    clamp_codes,
    even_buckets,
    highest_present,
    last_code_in,
    random_buckets,
)
from dendrum.engine.grow.columns import NO_CODE, Table, enter, gather
from dendrum.engine.grow.cuts import (
    Cut,
    Limits,
    Sums,
    histogram_cut,
    no_cut,
    sort_into_buckets,
    suits_histogram,
    sweep_cut,
)
from dendrum.engine.model.forest import LEAF
from dendrum.engine.randomness import Stream, random_below

_EVERY_CODE = 2**31


class Rules(NamedTuple):
    """`TreeParams` as kernels take them, with weights and gains in fixed point."""

    search: int
    fine_depth: int
    max_features: int
    max_depth: int
    min_rows_split: int
    min_rows_leaf: int
    min_weight_leaf: float
    min_gain: float
    max_leaves: int


class Splitter(NamedTuple):
    """What one thread needs to search a node.

    ``features`` is a shuffled list that starts with those known to be constant in the node.
    Searching a node leaves that start alone, so its sibling can rely on it later.
    """

    table: Table
    ladder: BinEdges
    directions: NDArray[np.int8]
    features: Ints
    codes: Ints
    sums: Sums
    stream: Stream


class Split(NamedTuple):
    """Codes up to ``code`` go left. ``feature`` is `LEAF` if no cut was allowed.

    The cuts that were tried lay ``step`` codes apart.
    """

    feature: int
    code: int
    step: int
    has_missing: bool
    threshold: float
    cut: Cut


class _Query(NamedTuple):
    """How to search a feature. Codes below ``low`` or above ``high`` count as those."""

    feature: int
    low: int
    high: int
    n_buckets: int
    is_random: bool


@inline
def find_split(
    splitter: Splitter, criterion: Any, rules: Rules, rows: Ints, summary: Summary, node: Any
) -> Split:
    """Search the loaded rows of a draft node, and note the features found constant in it.

    As in scikit-learn, constant features count towards ``max_features``, but the draw goes on
    until it has met one that varies.
    """
    features, stream = splitter.features, splitter.stream
    enter(splitter.table, rows)
    best = Split(LEAF, 0, 1, False, np.nan, no_cut())
    n_constant = n_done = n_known_left = widen(node.n_constant)
    n_to_draw, reach = rules.max_features, _EVERY_CODE
    # Going by depth and not by rows lets whole weights act exactly as repeated rows do.
    n_buckets = MANY_BUCKETS if node.depth < rules.fine_depth else FEW_BUCKETS
    n_buckets = n_buckets if rules.search == HISTOGRAM else _EVERY_CODE
    while best.cut.score < summary.perfect:
        if n_done < len(features) and (n_to_draw > 0 or n_done == n_constant):
            n_known_left = n_known_left if n_to_draw > 0 else 0
            n_to_draw -= 1
            drawn = n_done + random_below(stream, len(features) - n_done + n_known_left)
            if drawn >= len(features):
                n_known_left -= 1
                continue
            feature = widen(features[drawn])
            features[drawn], features[n_done] = features[n_done], feature
            n_done += 1
        elif summary.width > 2 and 1 < best.step < reach:
            # A cut that just misses the edge of a class leaves a sliver of it on the wrong side.
            # With many classes those add up, so look closer at the two buckets beside the winner.
            feature, reach = best.feature, best.step
        else:
            break

        low, high = best.code - reach, best.code + reach + 1
        query = _Query(feature, low, high, n_buckets, rules.search == RANDOM)
        limits = _limits(rules, len(rows), widen(splitter.directions[feature]), node)
        buckets, cut = _search(splitter, criterion, query, rows, summary, limits)
        if buckets.last == 0:
            features[n_done - 1], features[n_constant] = features[n_constant], feature
            n_constant += 1
        elif cut.score > best.cut.score:
            code, step = last_code_in(buckets, cut.bucket), 1 << buckets.shift
            if buckets.has_missing and cut.bucket == buckets.last - 1:
                code, step = _EVERY_CODE, 1
            best = Split(feature, code, step, buckets.has_missing, buckets.threshold, cut)
    node.n_constant = n_constant
    return best


@inline
def _limits(rules: Rules, n_rows: int, direction: int, node: Any) -> Limits:
    min_rows, min_weight = rules.min_rows_leaf, rules.min_weight_leaf
    active = direction != 0 or min_rows > 1 or min_weight > 0
    return Limits(active, n_rows, min_rows, min_weight, direction, node.lower, node.upper)


@inline
def _search(
    splitter: Splitter, criterion: Any, query: _Query, rows: Ints, summary: Summary, limits: Limits
) -> tuple[Buckets, Cut]:
    """One feature's best cut. A constant feature has a single bucket."""
    table, ladder, sums = splitter.table, splitter.ladder, splitter.sums
    feature, n_buckets = query.feature, query.n_buckets
    missing = ladder.starts[feature + 1] - ladder.starts[feature]
    while True:
        n_listed, zero, low, high = gather(table, feature, rows, splitter.codes)
        codes = splitter.codes[:n_listed]
        if low == high:
            return Buckets(low, 0, 0, False, zero, np.nan), no_cut()
        has_missing = high == missing
        if has_missing:
            high = highest_present(codes, zero, missing)
        narrowed = low < query.low or query.high < high
        if narrowed:
            low, high = max(low, query.low), min(high, query.high)
            zero = zero if zero == NO_CODE else min(max(zero, low), high)
        buckets = even_buckets(low, high, has_missing, zero, n_buckets)
        if query.is_random:
            values = ladder.lows[ladder.starts[feature] :]
            buckets = random_buckets(codes, buckets, values, splitter.stream)
        if narrowed or has_missing or query.is_random:
            top = last_code_in(buckets, buckets.last - has_missing)
            clamp_codes(codes, buckets.low, top, missing, top + 1)

        if suits_histogram(buckets, summary, len(rows)):
            cut = histogram_cut(criterion, sums, codes, buckets, summary, limits)
        else:
            entries = sums.entries[: sort_into_buckets(table, sums, codes, buckets)]
            cut = sweep_cut(criterion, sums, entries, buckets, summary, limits)
        if cut.score > -np.inf or buckets.shift == 0:
            return buckets, cut
        # An outlier can crowd the other rows into one bucket, which hides the cuts allowed.
        n_buckets = _EVERY_CODE
