"""Taking a tile of many rows down each tree in turn.

Rows that stand at the same node form a group, which one comparison splits eight rows at a time.
Groups go down level by level, so a tree is read in the order in which it is stored. Once a group is
too small for that to pay, its rows walk on alone, in turn and with no branches.
"""

from typing import Any, NamedTuple

import numpy as np

from dendrum._arrays import Floats, Ints, Longs
from dendrum._jit import inline, kernel, span, widen
from dendrum.model.predict.predict_row import OneTree, Results, Trees, arrive, position, step
from dendrum.simd import lanes

_SMALLEST_GROUP = 2 * lanes.LANES + 1
# Memory is several times quicker to read in order than to pick from. So a tree is first read into
# the cache, up to this many nodes for each row.
_NODES_TO_FETCH = 16
_CACHE_LINE = 64
# Far more than a sum of shares can be off by.
_ROUNDING = 0.01


class Level(NamedTuple):
    """Group ``c`` stands at ``nodes[c]``, and has ``rows[starts[c] : stops[c]]``."""

    nodes: Ints
    starts: Ints
    stops: Ints
    rows: Ints


class Scratch(NamedTuple):
    """Two levels of groups, the rows that a tree takes, and those now alone.

    Row ``alone[w]`` stands at node ``reached[w]``.
    """

    level: Level
    next_level: Level
    taken: Ints
    alone: Ints
    reached: Ints


def allocate_scratch(n_rows: int) -> Scratch:
    """Room for a tile. A gather reads past a group's end, so every entry must be some row."""
    # A level's rows have padding after the left sides, before the right sides, and at the end.
    arrays = np.zeros((11, n_rows + 4 * lanes.LANES), np.int32)
    return Scratch(Level(*arrays[:4]), Level(*arrays[4:8]), *arrays[8:])


@kernel
def predict_tile(
    trees: Trees,
    columns: Any,
    cells: Any,
    categories: Longs,
    has_gaps: bool,
    results: Results,
    scratch: Scratch,
) -> None:
    """Find every row's leaf in every tree.

    ``columns`` has a row for each feature, then a copy of those of the ``categories``, whose own
    cells get each tree's positions. ``cells`` is the same in one dimension, and unless it
    ``has_gaps`` no value or position is missing.
    """
    n_features, n_rows = len(columns) - len(categories), columns.shape[1]
    rows, n_taken, n_trees = scratch.taken, n_rows, len(trees.node_starts) - 1
    ended = scratch.level
    for row in range(n_rows):
        rows[row] = row
    next_count = n_trees // 2 + 1 if results.winner_only else n_trees
    for tree in range(n_trees):
        if tree == next_count:
            n_taken = _keep_undecided(results.sums, rows[:n_taken], n_trees - tree)
            # The more classes, the more a count costs beside a walk.
            next_count += 2 + results.sums.shape[1] // 8
        if len(results.skip):
            n_taken = 0
            for row in range(n_rows):
                rows[n_taken] = row
                n_taken += not results.skip[tree, row]
        for copy, feature in enumerate(categories):
            for row in rows[:n_taken]:
                level = columns[n_features + copy, row]
                columns[feature, row] = position(trees, tree, feature, level)
        nodes = trees.nodes[trees.node_starts[tree] : trees.node_starts[tree + 1]]
        _fetch(nodes[: _NODES_TO_FETCH * n_taken])
        its = OneTree(tree, nodes, trees.payload_starts[tree])
        # With a constant for the flag, the loops are compiled without their tests for gaps.
        if has_gaps:
            n_alone = _move_groups(trees, its, columns, results, scratch, n_taken, True)
            _walk_alone(nodes, cells, n_rows, n_alone, scratch, True)
        else:
            n_alone = _move_groups(trees, its, columns, results, scratch, n_taken, False)
            _walk_alone(nodes, cells, n_rows, n_alone, scratch, False)
        if len(results.sums) and len(nodes) <= _NODES_TO_FETCH * n_alone:
            _fetch_payloads(trees, tree, results.sums.shape[1])
        for walk in range(n_alone):
            arrive(trees, results, its, (ended.rows[walk],), widen(ended.nodes[walk]))


@inline
def _keep_undecided(sums: Floats, rows: Ints, n_trees_left: int) -> int:
    """Keep the rows whose leading class can still be caught. A tree gives a class at most 1."""
    n_kept = 0
    for row in rows:
        leader = runner_up = 0.0
        for column in range(sums.shape[1]):
            runner_up = max(runner_up, min(leader, sums[row, column]))
            leader = max(leader, sums[row, column])
        rows[n_kept] = row
        n_kept += leader - runner_up <= n_trees_left + _ROUNDING
    return n_kept


@inline
def _fetch_payloads(trees: Trees, tree: int, n_columns: int) -> None:
    first, stop = trees.payload_starts[tree], trees.payload_starts[tree + 1]
    if len(trees.picks):
        _fetch(trees.picks[first:stop])
    elif len(trees.starts):
        _fetch(trees.starts[first:stop])
        _fetch(trees.columns[trees.starts[first] : trees.starts[stop]])
        _fetch(trees.values[trees.starts[first] : trees.starts[stop]])
    else:
        _fetch(trees.values[first * n_columns : stop * n_columns])


@inline
def _fetch(array: Any) -> None:
    for index in range(0, len(array), _CACHE_LINE // array.itemsize):
        lanes.touch(array, index)


@inline
def _move_groups(
    trees: Trees,
    tree: OneTree,
    columns: Any,
    results: Results,
    scratch: Scratch,
    n_rows: int,
    has_gaps: bool,
) -> int:
    """Take the rows as far as they go in groups. Count those left alone."""
    level, below, rows = scratch.level, scratch.next_level, scratch.taken
    level.nodes[0], level.starts[0], level.stops[0] = 0, 0, n_rows
    n_groups, n_alone = 1, 0
    while n_groups:
        # Left sides fill the next level's rows from the front, and right sides from the back.
        n_below, left, right = 0, 0, len(below.rows) - lanes.LANES
        for group in range(n_groups):
            at, start, stop = level.nodes[group], level.starts[group], level.stops[group]
            node = tree.nodes[at]
            if node.child == at:
                arrive(trees, results, tree, span(rows, start, stop), widen(at))
                continue
            if stop - start < _SMALLEST_GROUP:
                for first in (0, lanes.LANES):
                    lanes.store(
                        scratch.alone, n_alone + first, lanes.load(rows, min(start + first, stop))
                    )
                    lanes.store(scratch.reached, n_alone + first, lanes.full(at, np.int32))
                n_alone += stop - start
                continue
            column, missing_left = columns[node.slot >> 1], (node.slot & 1) - 1
            threshold = _at_most(node.threshold, column)
            old_left, old_right = left, right
            for first in range(start, stop, lanes.LANES):
                values, present = lanes.gather(column, rows, first), lanes.first_bits(stop - first)
                missing = lanes.bits(values != values) if has_gaps else 0
                goes_left = present & (lanes.bits(values <= threshold) | (missing & missing_left))
                parted = lanes.to_front(goes_left, lanes.load(rows, first))
                lanes.store(below.rows, left, parted)
                lanes.store(below.rows, right - lanes.LANES, parted)
                left += lanes.count(goes_left)
                right -= lanes.count(present ^ goes_left)
            n_below = _add_group(below, n_below, node.child, old_left, left)
            n_below = _add_group(below, n_below, node.child + 1, right, old_right)
        level, below, rows, n_groups = below, level, below.rows, n_below
    return n_alone


@inline
def _at_most(threshold: float, column: Any) -> Any:
    """The highest number of the column's type that doesn't exceed a threshold."""
    if column.itemsize == 8:
        return column.dtype.type(threshold)
    rounded = np.float32(threshold)
    bits = rounded.view(np.int32)
    step_down = (rounded > threshold) * (1 if bits < 0 else -1)
    return column.dtype.type(np.int32(bits + step_down).view(np.float32))


@inline
def _add_group(level: Level, n_groups: int, node: int, start: int, stop: int) -> int:
    level.nodes[n_groups], level.starts[n_groups], level.stops[n_groups] = node, start, stop
    return n_groups + (start < stop)


@inline
def _walk_alone(
    nodes: Any, cells: Any, n_rows: int, n_walks: int, scratch: Scratch, has_gaps: bool
) -> None:
    """Take all walks a step at a time. List those that have ended in ``scratch.level``."""
    rows, at, ended, n_ended = scratch.alone, scratch.reached, scratch.level, 0
    onwards = ended.starts
    while n_walks:
        # No step waits for another walk's, so their loads overlap.
        for walk in range(n_walks):
            node = nodes[at[walk]]
            onwards[walk] = step(node, cells[(node.slot >> 1) * n_rows + rows[walk]], has_gaps)
        n_left = 0
        for first in range(0, n_walks, lanes.LANES):
            some, reached = lanes.load(rows, first), lanes.load(onwards, first)
            present = lanes.first_bits(n_walks - first)
            at_leaf = lanes.bits(reached == lanes.load(at, first)) & present
            lanes.store(ended.rows, n_ended, lanes.to_front(at_leaf, some))
            lanes.store(ended.nodes, n_ended, lanes.to_front(at_leaf, reached))
            lanes.store(rows, n_left, lanes.to_front(present ^ at_leaf, some))
            lanes.store(at, n_left, lanes.to_front(present ^ at_leaf, reached))
            n_ended += lanes.count(at_leaf)
            n_left += lanes.count(present ^ at_leaf)
        n_walks = n_left
