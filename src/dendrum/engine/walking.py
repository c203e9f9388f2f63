"""The kernels that take rows down to their leaves.

One walk at a time would wait on memory and on a mispredicted branch at every node. So many walks
advance in step, with no branches: many rows down one tree, or one row down all the trees.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrum import _lanes as lanes
from dendrum._jit import inline, kernel
from dendrum.engine.nodes import NAN_BITS, UNSEEN, Bools, Floats, Ints, Longs

# This many rows and the top of a tree fit in the first-level cache.
MAX_WALKS = 256
# Looking for walks that have ended costs about as much as a step.
_STEPS_AT_A_TIME = 4


class Trees(NamedTuple):
    """The arrays of a `Forest` that a walk reads."""

    nodes: NDArray[np.void]
    node_starts: Longs
    positions: Ints
    level_starts: Longs
    record_starts: Longs
    starts: Longs
    columns: Ints
    values: Floats


class Results(NamedTuple):
    """Where walks end up: ``leaves[row, tree]``, or if that is empty, added to ``sums[row]``.

    Unless ``skip`` is empty, ``skip[tree, row]`` leaves a walk out.
    """

    sums: Floats
    leaves: Ints
    skip: Bools


class Walks(NamedTuple):
    """The node and the row of some walks."""

    nodes: Ints
    rows: Ints


@kernel
def walk_rows(
    trees: Trees, rows: Any, categories: Longs, has_missing: bool, results: Results, scratch: Ints
) -> None:
    """Take many rows down each tree in turn. ``scratch`` has five rows of `MAX_WALKS`.

    Each row ends with a copy of its ``categories``, whose own cells get each tree's positions.
    """
    walks, ended = Walks(scratch[0], scratch[1]), Walks(scratch[2], scratch[3])
    n_features = rows.shape[1] - len(categories)
    for tree in range(len(trees.node_starts) - 1):
        nodes = trees.nodes[trees.node_starts[tree] :]
        for first in range(0, len(rows), MAX_WALKS):
            n_walks = 0
            for row in range(first, min(first + MAX_WALKS, len(rows))):
                walks.nodes[n_walks], walks.rows[n_walks] = 0, row
                n_walks += len(results.skip) == 0 or not results.skip[tree, row]
            for spare, feature in enumerate(categories):
                for row in walks.rows[:n_walks]:
                    level = rows[row, n_features + spare]
                    rows[row, feature] = _position(trees, tree, feature, level)
            n_ended = 0
            while n_ended < n_walks:
                if has_missing:
                    _advance(nodes, rows, walks, n_walks - n_ended, True)
                else:
                    _advance(nodes, rows, walks, n_walks - n_ended, False)
                n_ended = _retire(nodes, walks, n_walks - n_ended, ended, n_ended, scratch[4])
            for walk in range(n_walks):
                _arrive(trees, results, tree, ended.rows[walk], ended.nodes[walk])


@inline
def _advance(nodes: Any, rows: Any, walks: Walks, n_walks: int, has_missing: bool) -> None:
    for _ in range(_STEPS_AT_A_TIME):
        for walk in range(n_walks):
            node = nodes[walks.nodes[walk]]
            walks.nodes[walk] = _step(node, rows[walks.rows[walk], node.slot >> 1], has_missing)


@inline
def _retire(
    nodes: Any, walks: Walks, n_walks: int, ended: Walks, n_ended: int, children: Ints
) -> int:
    """Move the walks that are at a leaf to ``ended``, and return how many that now holds."""
    for walk in range(n_walks):
        children[walk] = nodes[walks.nodes[walk]].child
    n_left = 0
    for first in range(0, n_walks, lanes.LANES):
        present = lanes.first(n_walks - first)
        at, row = lanes.load(walks.nodes, first, present), lanes.load(walks.rows, first, present)
        at_leaf = present & lanes.at_most(lanes.load(children, first, present), at)
        lanes.append(ended.nodes, n_ended, at_leaf, at)
        n_ended = lanes.append(ended.rows, n_ended, at_leaf, row)
        lanes.append(walks.nodes, n_left, present ^ at_leaf, at)
        n_left = lanes.append(walks.rows, n_left, present ^ at_leaf, row)
    return n_ended


@kernel
def walk_trees(trees: Trees, rows: Floats, results: Results, scratch: Longs) -> None:
    """Take each of a few rows down all the trees."""
    for row in range(len(rows)):
        _walk_row(trees, rows[row], row, results, scratch)


@kernel
def walk_sparse(trees: Trees, rows: Any, cells: Floats, results: Results, scratch: Longs) -> None:
    """Take each row of a CSR matrix down all the trees. ``cells`` is a dense row of zeros."""
    starts, features, values = rows
    for row in range(len(starts) - 1):
        for i in range(starts[row], starts[row + 1]):
            cells[features[i]] = values[i]
        _walk_row(trees, cells, row, results, scratch)
        for i in range(starts[row], starts[row + 1]):
            cells[features[i]] = 0.0


@inline
def _walk_row(trees: Trees, cells: Floats, row: int, results: Results, scratch: Longs) -> None:
    n_trees, at, walking = len(trees.node_starts) - 1, scratch[0], scratch[1]
    has_levels = trees.positions.shape[1] > 0
    n_walks = 0
    for tree in range(n_trees):
        at[tree], walking[n_walks] = 0, tree
        n_walks += len(results.skip) == 0 or not results.skip[tree, row]
    while n_walks:
        n_left = 0
        for walk in range(n_walks):
            tree = walking[walk]
            node = trees.nodes[trees.node_starts[tree] + at[tree]]
            feature = node.slot >> 1
            value = cells[feature]
            if has_levels and trees.level_starts[feature] < trees.level_starts[feature + 1]:
                value = _position(trees, tree, feature, value)
            walking[n_left] = tree
            n_left += node.child != at[tree]
            at[tree] = _step(node, value, True)
        n_walks = n_left
    for tree in range(n_trees):
        if len(results.skip) == 0 or not results.skip[tree, row]:
            _arrive(trees, results, tree, row, at[tree])


@inline
def _step(node: Any, value: float, has_missing: bool) -> int:
    goes_right = np.int64(value > node.threshold)
    if has_missing:
        goes_right |= np.isnan(value) & node.slot
    return node.child + goes_right


@inline
def _position(trees: Trees, tree: int, feature: int, level: float) -> float:
    first = trees.level_starts[feature]
    if not 0 <= level < trees.level_starts[feature + 1] - first:
        return np.nan
    position = trees.positions[tree, first + int(level)]
    return np.nan if position == UNSEEN else position


@inline
def _arrive(trees: Trees, results: Results, tree: int, row: int, leaf: int) -> None:
    if len(results.leaves):
        results.leaves[row, tree] = leaf
        return
    bits = np.float64(trees.nodes[trees.node_starts[tree] + leaf].threshold).view(np.int64)
    record = trees.record_starts[tree] + bits - NAN_BITS
    n_columns = results.sums.shape[1]
    if n_columns == 1:
        results.sums[row, 0] += trees.values[record]
    elif n_columns == 2:
        results.sums[row, 0] += trees.values[2 * record]
        results.sums[row, 1] += trees.values[2 * record + 1]
    else:
        entry = trees.starts[record]
        while entry < trees.starts[record + 1]:
            results.sums[row, trees.columns[entry]] += trees.values[entry]
            entry += 1
