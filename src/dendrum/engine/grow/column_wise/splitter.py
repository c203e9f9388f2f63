"""Searching a node's features one after the other."""

from typing import NamedTuple, Self

import numpy as np

from dendrum._arrays import Ints
from dendrum._jit import inline, widen
from dendrum.engine.criteria.objective import NodeStats, Objective, init_node
from dendrum.engine.grow.column_wise.bins import (
    FEW_BINS,
    MANY_BINS,
    Bins,
    even_bins,
    highest_present,
    last_code_in,
    random_bins,
)
from dendrum.engine.grow.column_wise.cuts import Cut, SearchBuffers, SplitConstraints, no_cut
from dendrum.engine.grow.column_wise.features import draw_feature, mark_constant, start_draw
from dendrum.engine.grow.column_wise.histogram import histogram_cut, suits_histogram
from dendrum.engine.grow.column_wise.sweep import sort_into_bins, sweep_cut
from dendrum.engine.grow.gathering import (
    NO_CODE,
    Gathered,
    clamp_codes,
    enter_node,
    gather,
    gather_all,
    list_nonzero,
)
from dendrum.engine.grow.partition import list_sides
from dendrum.engine.grow.splits import (
    EVERY_CODE,
    Limits,
    Sides,
    Split,
    Workspace,
    apply_split,
    find_split,
    no_split,
    open_node,
)
from dendrum.engine.grow.tree_buffer import Node, TreeBuffer
from dendrum.engine.params import HISTOGRAM, RANDOM
from dendrum.model.trees.forest import LEAF
from dendrum.simd import lanes


class ColumnWise(NamedTuple):
    """An objective and its buffers. Nodes above ``fine_depth`` get histograms of more bins."""

    objective: Objective
    buffers: SearchBuffers
    nonzero: Ints
    fine_depth: int

    @classmethod
    def allocate(cls, objective: Objective, n_features: int, n_columns: int) -> Self:
        """One thread's arrays, for trees that predict ``n_columns`` values."""
        buffers = SearchBuffers.allocate(objective.targets.shape[1], objective.max_sums)
        # The more sums each bin holds, the fewer levels can afford many bins.
        fine_depth = max(1, 7 - (max(n_columns, 2) - 1).bit_length())
        return cls(objective, buffers, np.empty(n_features + 1, np.int32), fine_depth)


class _Query(NamedTuple):
    """How to search a feature. Codes below ``low`` or above ``high`` count as those."""

    feature: int
    low: int
    high: int
    n_bins: int
    is_random: bool


@open_node.register(ColumnWise)
def _open_node(splitter: ColumnWise, tree: TreeBuffer, node: Node) -> tuple[NodeStats, None]:
    rows = tree.rows[node.start : node.stop]
    return init_node(splitter.objective, rows, tree.weights, splitter.buffers.totals), None


@apply_split.register(ColumnWise)
def _apply_split(
    splitter: ColumnWise, work: Workspace, tree: TreeBuffer, node: Node, split: Split
) -> Sides:
    # Both sides stay in order, which keeps later reads of a column moving forwards in memory.
    rows = tree.rows[node.start : node.stop]
    next_rows = lanes.load(rows, len(rows))
    sides = list_sides(split, work.codes[: len(rows)], rows, False, rows, tree.spare)
    for start in range(0, len(rows) - sides.n_left, lanes.LANES):
        lanes.store(rows, sides.n_left + start, lanes.load(tree.spare, start))
    # The last lanes have spilt over the next node's rows.
    lanes.store(rows, len(rows), next_rows)
    return sides


@find_split.register(ColumnWise)
def _find_split(
    splitter: ColumnWise,
    work: Workspace,
    limits: Limits,
    tree: TreeBuffer,
    opened: tuple[NodeStats, None],
    node: Node,
) -> Split:
    rows = tree.rows[node.start : node.stop]
    enter_node(work.columns, rows)
    best, stats = no_split(), opened[0]
    n_zero = list_nonzero(work.columns, rows, limits.max_features, splitter.nonzero)
    features = splitter.nonzero[: len(work.features) - n_zero] if n_zero else work.features
    draw = start_draw(0 if n_zero else widen(node.n_constant), n_zero, limits.max_features)
    # Going by depth and not by rows lets whole weights act exactly as repeated rows do.
    n_bins = MANY_BINS if node.depth < splitter.fine_depth else FEW_BINS
    n_bins = n_bins if limits.search == HISTOGRAM else EVERY_CODE
    bin_width, reach = 1, EVERY_CODE
    while best.gain < stats.perfect:
        index, draw = draw.n_drawn, draw_feature(features, work.stream, draw)
        if index < draw.n_drawn:
            feature = widen(features[index])
        elif stats.n_sums > 2 and 1 < bin_width < reach:
            # A cut that just misses the edge of a class leaves a sliver of it on the wrong side.
            # With many classes those add up, so look closer at the two bins beside the winner.
            feature, reach = best.feature, bin_width
        else:
            break
        low, high = best.code - reach, best.code + reach + 1
        query = _Query(feature, low, high, n_bins, limits.search == RANDOM)
        constraints = _constraints(limits, len(rows), widen(work.directions[feature]))
        bins, cut = _search_feature(splitter, work, query, rows, stats, constraints)
        if bins.last == 0:
            draw = mark_constant(features, draw, index)
        elif cut.gain > best.gain:
            best = _split_at(work, feature, bins, cut)
            bin_width = 1 if best.code == EVERY_CODE else 1 << bins.shift
    if n_zero == 0:
        node.n_constant = draw.n_constant
    if best.feature != LEAF:
        gather_all(work.columns, best.feature, rows, work.codes)
    return best


@inline
def _constraints(limits: Limits, n_rows: int, direction: int) -> SplitConstraints:
    _, _, min_rows, min_weight, lower, upper, _ = limits
    active = direction != 0 or min_rows > 1 or min_weight > 0
    return SplitConstraints(active, n_rows, min_rows, min_weight, direction, lower, upper)


@inline
def _split_at(work: Workspace, feature: int, bins: Bins, cut: Cut) -> Split:
    only_missing = bins.has_missing and cut.last_bin == bins.last - 1
    code = EVERY_CODE if only_missing else last_code_in(bins, cut.last_bin)
    missing = work.edges.starts[feature + 1] - work.edges.starts[feature]
    return Split(
        feature,
        code,
        missing,
        bins.has_missing,
        cut.missing_left,
        bins.threshold,
        cut.gain,
        cut.middle,
        0.0,
    )


@inline
def _search_feature(
    splitter: ColumnWise,
    work: Workspace,
    query: _Query,
    rows: Ints,
    stats: NodeStats,
    constraints: SplitConstraints,
) -> tuple[Bins, Cut]:
    """One feature's bins and its best cut between them. A constant feature has a single bin."""
    objective, buffers, n_bins = splitter.objective, splitter.buffers, query.n_bins
    while True:
        gathered = gather(work.columns, query.feature, rows, work.codes)
        if gathered.low == gathered.high:
            return Bins(gathered.low, 0, 0, False, gathered.zero, np.nan), no_cut()
        codes = work.codes[: gathered.length]
        bins = _fit_bins(work, query, n_bins, codes, gathered)
        if suits_histogram(bins, stats, len(rows)):
            cut = histogram_cut(objective, buffers, codes, bins, stats, constraints)
        else:
            entries = buffers.entries[: sort_into_bins(work.columns, buffers, codes, bins)]
            cut = sweep_cut(objective, buffers, entries, bins, stats, constraints)
        if cut.gain > -np.inf or bins.shift == 0:
            return bins, cut
        # An outlier can crowd the other rows into one bin, which hides the cuts that are allowed.
        n_bins = EVERY_CODE


@inline
def _fit_bins(work: Workspace, query: _Query, n_bins: int, codes: Ints, gathered: Gathered) -> Bins:
    """Choose the bins for a feature's codes, and move any code outside them into them."""
    _, zero, low, high = gathered
    first = work.edges.starts[query.feature]
    missing = work.edges.starts[query.feature + 1] - first
    has_missing = high == missing
    if has_missing:
        high = highest_present(codes, zero, missing)
    narrowed = low < query.low or query.high < high
    if narrowed:
        low, high = max(low, query.low), min(high, query.high)
        zero = zero if zero == NO_CODE else min(max(zero, low), high)
    bins = even_bins(low, high, has_missing, zero, n_bins)
    if query.is_random:
        bins = random_bins(codes, bins, work.edges.lows[first:], work.stream)
    if narrowed or has_missing or query.is_random:
        top = last_code_in(bins, bins.last - has_missing)
        clamp_codes(codes, bins.low, top, missing, top + 1)
    return bins
