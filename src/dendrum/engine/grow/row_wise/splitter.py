"""Searching a node's features in blocks of 16."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Longs
from dendrum._jit import inline, widen
from dendrum.engine.criteria.objective import NodeStats
from dendrum.engine.grow.gathering import NO_CODE, last_at_most
from dendrum.engine.grow.partition import list_sides
from dendrum.engine.grow.row_wise.blocks import BUFFER_ROWS, Block, Ranges, find_ranges
from dendrum.engine.grow.row_wise.copies import (
    Codes,
    RowCopies,
    RowTable,
    column_start,
    copy_column,
    load_codes,
    load_targets,
    load_weights,
    swap_copies,
)
from dendrum.engine.grow.row_wise.random_cuts import RANKS, value_of
from dendrum.engine.grow.row_wise.search import BlockSearch, LaneCut, RandomSearch, search_block
from dendrum.engine.grow.row_wise.targets import Channels, NodeSums, Targets, load_rows
from dendrum.engine.grow.splits import (
    Limits,
    Sides,
    Split,
    Workspace,
    apply_split,
    find_split,
    no_split,
    open_node,
    start_tree,
    weigh_if_pure,
)
from dendrum.engine.grow.tree_buffer import Node, TreeBuffer
from dendrum.model.sampling.randomness import random_below
from dendrum.simd import lanes
from dendrum.simd.lanes import WIDE

# If all the features drawn are constant, this many more are drawn at a time.
_MORE_FEATURES = 4


class RowWise(NamedTuple):
    """The shared ``table`` and ``all_targets``, and a thread's own arrays for each stage."""

    table: RowTable
    all_targets: NDArray[Any]
    copies: RowCopies
    targets: Targets
    buffer: Codes
    search: BlockSearch

    @classmethod
    def allocate(
        cls, table: RowTable, all_targets: NDArray[Any], targets: Targets, ordered_features: Longs
    ) -> Self:
        """One thread's arrays. Each tree has its own order of the ``ordered_features``' levels."""
        copies = RowCopies.allocate(table, all_targets, ordered_features)
        dtype, n_rows = table.codes.dtype.type, all_targets.shape[1]
        buffer = lanes.aligned(lanes.padded(min(n_rows, BUFFER_ROWS)) * WIDE, dtype)
        kind = BlockSearch if table.floats is RANKS else RandomSearch
        search = kind.allocate(len(targets.rows.totals) // 2)
        return cls(table, all_targets, copies, targets, buffer, search)


@start_tree.register(RowWise)
def _start_tree(splitter: RowWise, work: Workspace, tree: TreeBuffer, n_rows: int) -> int:
    rows = tree.rows[:n_rows]
    load_codes(splitter.copies, splitter.table, work.columns, rows, work.codes)
    load_weights(splitter.copies, widen(0), rows, tree.weights)
    load_targets(splitter.copies, rows, splitter.all_targets)
    return 0


@weigh_if_pure.register(RowWise)
def _weigh_if_pure(splitter: RowWise, tree: TreeBuffer, node: Node) -> bool:
    if len(tree.fractions):
        node.weight = tree.fractions[tree.rows[node.start]]
    else:
        node.weight = splitter.copies.weights[node.start]
    return node.stop - node.start == 1


@open_node.register(RowWise)
def _open_node(splitter: RowWise, tree: TreeBuffer, node: Node) -> tuple[NodeStats, Channels]:
    start, rows = widen(node.start), tree.rows[node.start : node.stop]
    if len(tree.fractions):
        load_weights(splitter.copies, start, rows, tree.weights)
    return load_rows(splitter.targets, splitter.copies, start, len(rows))


@find_split.register(RowWise)
def _find_split(
    splitter: RowWise,
    work: Workspace,
    limits: Limits,
    tree: TreeBuffer,
    opened: tuple[NodeStats, Channels],
    node: Node,
) -> Split:
    table, (stats, layout), n_rows = splitter.table, opened, node.stop - node.start
    copies = splitter.copies.codes[node.start * WIDE :]
    if n_rows == 2 and splitter.targets.is_plain:
        column, cut, has_missing = _part_two_rows(table, copies, work)
    else:
        least = max(1, math.ceil(limits.min_weight)), limits.min_rows
        sums = NodeSums(splitter.targets.rows, layout, stats.weight, n_rows, least[0], least[1])
        column, cut, has_missing = _search(splitter, copies, work, sums, limits.max_features)
    if cut.key < 0:
        return no_split()
    copy_column(copies[column_start(table, column) :], n_rows, work.codes)
    feature, left = widen(table.features[column]), cut.missing_left
    return Split(feature, cut.code, table.missing, has_missing, left, np.nan, cut.gain, 0.0, 0.0)


@inline
def _part_two_rows(table: RowTable, copies: Codes, work: Workspace) -> tuple[int, LaneCut, bool]:
    """A third of a regression's nodes have two rows. Any feature in which they differ is best."""
    for index in range(len(table.features)):
        _shuffle(work, index, index + 1)
        column = widen(work.features[index])
        at = column_start(table, column)
        low, high = min(copies[at], copies[at + WIDE]), max(copies[at], copies[at + WIDE])
        if low < high:
            return column, LaneCut(0, 0, widen(low), False, 0.0), high == table.missing
    return 0, LaneCut(-1, 0, 0, False, 0.0), False


@inline
def _search(
    splitter: RowWise, copies: Codes, work: Workspace, sums: NodeSums, wanted: int
) -> tuple[int, LaneCut, bool]:
    """The best cut of ``wanted`` random features, its column, and whether that has gaps."""
    table, n_features = splitter.table, len(splitter.table.features)
    picks = n_features > max(wanted, WIDE)
    column, best, has_missing = 0, LaneCut(-1, 0, 0, False, 0.0), False
    # As in scikit-learn, constant features count, but the draw goes on until one varies.
    start, any_varied = 0, False
    while start < n_features and (start < wanted or not any_varied):
        stop = min(start + WIDE, wanted if picks else n_features)
        if picks:
            stop = stop if start < wanted else min(start + _MORE_FEATURES, n_features)
            _shuffle(work, start, stop)
        picked = work.features[start : stop if picks else start]
        codes = copies[0 if picks else column_start(table, start) :]
        block = Block(codes, table, sums.n_rows, picked, splitter.buffer)
        active, gaps, low, high, missing = find_ranges(block, stop - start)
        if start >= wanted:
            active &= -active
        elif wanted < stop:
            active = _draw_lanes(work, wanted, active)
        if active:
            ranges, any_varied = Ranges(active, gaps, low, high, missing), True
            cut = search_block(splitter.search, block, ranges, sums, work.stream)
            if cut.key > best.key:
                best, has_missing = cut, ((gaps >> cut.lane) & 1) == 1
                column = widen(picked[cut.lane]) if picks else start + cut.lane
        start = stop
    return column, best, has_missing


@inline
def _shuffle(work: Workspace, start: int, stop: int) -> None:
    """Draw the entries from ``start`` up to ``stop`` of the list of features."""
    features = work.features
    for index in range(start, stop):
        other = index + random_below(work.stream, len(features) - index)
        features[index], features[other] = features[other], features[index]


@inline
def _draw_lanes(work: Workspace, wanted: int, varying: int) -> int:
    """Those of ``wanted`` random lanes that vary, or else any one lane that does."""
    index = drawn = 0
    while varying and (index < wanted or not (drawn & varying)):
        _shuffle(work, index, index + 1)
        drawn |= 1 << work.features[index]
        index += 1
    return drawn & varying


@apply_split.register(RowWise)
def _apply_split(
    splitter: RowWise, work: Workspace, tree: TreeBuffer, node: Node, split: Split
) -> Sides:
    start, rows = widen(node.start), tree.rows[node.start : node.stop]
    lefts, rights = splitter.targets.rows.starts, tree.spare
    sides = list_sides(split, work.codes[: len(rows)], rows, True, lefts, rights)
    # The first rows that go right, and the last that go left, are those on the wrong side.
    for index in range(len(rows) - sides.n_left):
        if rights[index] >= sides.n_left:
            break
        a, b = start + rights[index], start + lefts[sides.n_left - 1 - index]
        swap_copies(splitter.copies, splitter.table.block_size, tree.rows, a, b)
    return _in_ranks(splitter.table, split, sides)


@inline
def _in_ranks(table: RowTable, split: Split, sides: Sides) -> Sides:
    """The sides of a cut as the grower takes them, which knows nothing of `FloatCodes`."""
    codes, slack = table.floats
    if len(codes) == 0 or sides.above == split.missing:
        return sides
    # One step more keeps the rows on the right for tools that round them to float32.
    if sides.above - split.code > slack[split.feature] + 1:
        return Sides(sides.n_left, NO_CODE, NO_CODE, value_of(split.code))
    first, stop = table.starts[split.feature], table.starts[split.feature + 1]
    below = last_at_most(codes, first, stop, split.code) - first
    return Sides(sides.n_left, below, below + 1, np.nan)
