"""The kernels that take rows down to their leaves.

One walk at a time would wait on memory and on a mispredicted branch at every node. So many walks
advance in step, with no branches: many rows down one tree, or one row down all the trees.

lane
    One walk in progress.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrum._jit import inline, kernel
from dendrum.engine.nodes import NAN_BITS, UNSEEN, Bools, Floats, Ints, Longs

# Rows in step. They and the top of a tree fit in the first-level cache.
N_LANES = 128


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


@kernel
def walk_rows(
    trees: Trees, rows: Floats, categories: Longs, has_missing: bool, results: Results, lanes: Longs
) -> None:
    """Take many rows down each tree in turn.

    Each row ends with a spare copy of its ``categories``, whose own cells get each tree's positions.
    """
    n_rows, stride = rows.shape
    at, offsets, ends = lanes[0], lanes[1], lanes[2]
    n_features = stride - len(categories)
    for tree in range(len(trees.node_starts) - 1):
        nodes = trees.nodes[trees.node_starts[tree] :]
        for first in range(0, n_rows, N_LANES):
            stop = min(first + N_LANES, n_rows)
            for spare, feature in enumerate(categories):
                for row in range(first, stop):
                    level = rows[row, n_features + spare]
                    rows[row, feature] = _position(trees, tree, feature, level)
            n_lanes = 0
            for row in range(first, stop):
                at[n_lanes], offsets[n_lanes] = 0, row
                n_lanes += len(results.skip) == 0 or not results.skip[tree, row]
            while n_lanes:
                n_left = 0
                for lane in range(n_lanes):
                    node, row = at[lane], offsets[lane]
                    for _ in range(3):
                        value = rows[row, nodes[node].slot >> 1]
                        node = _step(nodes[node], value, has_missing)
                    at[n_left], offsets[n_left] = node, row
                    ends[row - first] = node
                    n_left += nodes[node].child != node
                n_lanes = n_left
            for row in range(first, stop):
                if len(results.skip) == 0 or not results.skip[tree, row]:
                    _arrive(trees, results, tree, row, ends[row - first])


@kernel
def walk_trees(trees: Trees, rows: Floats, results: Results, lanes: Longs) -> None:
    """Take each of a few rows down all the trees."""
    for row in range(len(rows)):
        _walk_row(trees, rows[row], row, results, lanes)


@kernel
def walk_sparse(trees: Trees, rows: Any, cells: Floats, results: Results, lanes: Longs) -> None:
    """Take each row of a CSR matrix down all the trees. ``cells`` is a dense row of zeros."""
    starts, features, values = rows
    for row in range(len(starts) - 1):
        for i in range(starts[row], starts[row + 1]):
            cells[features[i]] = values[i]
        _walk_row(trees, cells, row, results, lanes)
        for i in range(starts[row], starts[row + 1]):
            cells[features[i]] = 0.0


@inline
def _walk_row(trees: Trees, cells: Floats, row: int, results: Results, lanes: Longs) -> None:
    n_trees, at, walking = len(trees.node_starts) - 1, lanes[0], lanes[1]
    has_levels = trees.positions.shape[1] > 0
    n_lanes = 0
    for tree in range(n_trees):
        at[tree], walking[n_lanes] = 0, tree
        n_lanes += len(results.skip) == 0 or not results.skip[tree, row]
    while n_lanes:
        n_left = 0
        for lane in range(n_lanes):
            tree = walking[lane]
            node = trees.nodes[trees.node_starts[tree] + at[tree]]
            feature = node.slot >> 1
            value = cells[feature]
            if has_levels and trees.level_starts[feature] < trees.level_starts[feature + 1]:
                value = _position(trees, tree, feature, value)
            walking[n_left] = tree
            n_left += node.child != at[tree]
            at[tree] = _step(node, value, True)
        n_lanes = n_left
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
