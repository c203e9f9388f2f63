"""Taking a row down all the trees at once, and the steps that every walk shares.

One walk at a time would wait on memory and on a mispredicted branch at every node. So a row's walks
advance in step, with no branches.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Bools, Floats, Ints, Longs
from dendrum._jit import inline, kernel, onward, widen
from dendrum.model.trees.forest import NAN_BITS, UNSEEN

# The rows of the ``scratch`` array, which has a column for each tree.
SCRATCH_ROWS = 4
# Walks that have ended are dropped only this often, since dropping costs more than idle steps.
_LEVELS_AT_ONCE = 6


class Trees(NamedTuple):
    """The arrays of a `Forest` that a walk reads."""

    nodes: NDArray[np.void]
    node_starts: Longs
    positions: Ints
    level_starts: Longs
    payload_starts: Longs
    picks: Ints
    starts: Longs
    columns: Ints
    values: Floats


class OneTree(NamedTuple):
    """One of the trees: its number, its nodes and its first payload."""

    number: int
    nodes: NDArray[np.void]
    first_payload: int


class Results(NamedTuple):
    """Where walks end up: ``leaves[row, tree]``, or if that is empty, added to ``sums[row]``.

    Unless ``skip`` is empty, ``skip[tree, row]`` leaves a walk out. With ``winner_only``, a row
    may leave out the last trees, once they can't change which of its classes has the most.
    """

    sums: Floats
    leaves: Ints
    skip: Bools
    winner_only: bool = False


@kernel
def walk_trees(trees: Trees, rows: Floats, results: Results, scratch: Longs) -> None:
    """Take each of a few rows down all the trees."""
    for row in range(len(rows)):
        _walk_row(trees, rows[row], row, results, scratch)


@kernel
def average_trees(arrays: Any, rows: Floats, means: Floats, scratch: Longs) -> None:
    """Fill ``means``, which is zero, for a few rows. ``arrays`` is a plain tuple of `Trees`.

    For one row, each call of NumPy and each named tuple takes as long as walking several trees.
    """
    trees = Trees(*arrays)
    nothing: Any = scratch[:0]
    for row in range(len(rows)):
        _walk_row(trees, rows[row], row, Results(means, nothing, nothing, False), scratch)
        for column in range(means.shape[1]):
            means[row, column] /= len(trees.node_starts) - 1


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
    """Walk ``w`` is in tree ``walking[w]``, at node ``at[w]`` of the forest."""
    walking, roots, at, leaves = scratch[0], scratch[1], scratch[2], scratch[3]
    n_trees, n_walks = len(trees.node_starts) - 1, 0
    for tree in range(n_trees):
        walking[n_walks] = tree
        roots[n_walks] = at[n_walks] = trees.node_starts[tree]
        n_walks += len(results.skip) == 0 or not results.skip[tree, row]
    while n_walks:
        # With a constant for the flag, the loop for plain numbers is compiled without the test.
        if trees.positions.shape[1]:
            _advance(trees, cells, scratch, n_walks, True)
        else:
            _advance(trees, cells, scratch, n_walks, False)
        n_left = 0
        for walk in range(n_walks):
            tree, root, node = walking[walk], roots[walk], at[walk]
            walking[n_left], roots[n_left], at[n_left] = tree, root, node
            leaves[tree] = node - root
            n_left += trees.nodes[node].child != node - root
        n_walks = n_left
    for tree in range(n_trees):
        if len(results.skip) == 0 or not results.skip[tree, row]:
            its = OneTree(
                tree, onward(trees.nodes, trees.node_starts[tree]), trees.payload_starts[tree]
            )
            arrive(trees, results, its, (row,), leaves[tree])


@inline
def _advance(trees: Trees, cells: Floats, scratch: Longs, n_walks: int, has_levels: bool) -> None:
    """Take each walk some levels down. No step waits for another walk's, so their loads overlap."""
    walking, roots, at = scratch[0], scratch[1], scratch[2]
    for _ in range(_LEVELS_AT_ONCE):
        for walk in range(n_walks):
            node = trees.nodes[at[walk]]
            feature = node.slot >> 1
            value = cells[feature]
            if has_levels and trees.level_starts[feature] < trees.level_starts[feature + 1]:
                value = position(trees, walking[walk], feature, value)
            at[walk] = roots[walk] + step(node, value, True)


@inline
def step(node: Any, value: float, may_be_missing: bool) -> int:
    """The node that a value leads to. A leaf leads to itself."""
    missing_right = node.slot & may_be_missing
    return node.child + ((value > node.threshold) | (np.isnan(value) & missing_right))


@inline
def position(trees: Trees, tree: int, feature: int, level: float) -> float:
    """Where a tree puts a category's level, or NaN if it goes with the missing values."""
    first = trees.level_starts[feature]
    if not 0 <= level < trees.level_starts[feature + 1] - first:
        return np.nan
    position = trees.positions[tree, first + int(level)]
    return np.nan if position == UNSEEN else position


@inline
def arrive(trees: Trees, results: Results, tree: OneTree, rows: Any, leaf: int) -> None:
    """Note the leaf that some rows have reached, or add its values to their sums."""
    if len(results.leaves):
        for row in rows:
            results.leaves[row, tree.number] = leaf
        return
    bits = np.float64(tree.nodes[leaf].threshold).view(np.int64)
    payload, sums = tree.first_payload + (bits - NAN_BITS), results.sums
    listing = widen(trees.picks[payload]) if len(trees.picks) else payload
    if listing < 0:
        _add(sums, rows, widen(~listing), 1.0)
    elif len(trees.starts):
        entry = trees.starts[listing]
        while entry < trees.starts[listing + 1]:
            _add(sums, rows, widen(trees.columns[entry]), trees.values[entry])
            entry += 1
    elif sums.shape[1] == 1:
        _add(sums, rows, widen(0), trees.values[listing])
    elif sums.shape[1] == 2:
        _add(sums, rows, widen(0), trees.values[2 * listing])
        _add(sums, rows, widen(1), trees.values[2 * listing + 1])
    else:
        for column in range(sums.shape[1]):
            _add(sums, rows, column, trees.values[sums.shape[1] * listing + column])


@inline
def _add(sums: Floats, rows: Any, column: int, value: float) -> None:
    # Adding zero changes nothing, but a single row is quicker to add than to test.
    if len(rows) == 1 or value != 0:
        for row in rows:
            sums[row, column] += value
