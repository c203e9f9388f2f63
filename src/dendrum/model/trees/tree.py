"""One tree of the fitted form, unpacked, with the statistics of its branches too.

A `SparseTree` takes memory in proportion to the tree. A `Tree` adds a table of nodes by classes,
which is far larger if the classes are many, so it is only for formats that need that table.
"""

import math
from typing import NamedTuple

import numpy as np

from dendrum._arrays import Bools, Floats, Ints, Longs
from dendrum._jit import inline, kernel
from dendrum.model.trees.forest import LEAF, Forest

# An impurity below this has lost digits to underflow, or its children's have.
_TINY = 1e-280
# These impurities are Poisson deviances, in this unit: entropy is that of the class indicators, in
# bits. The others are variances, as Gini impurity is that of the class indicators.
_DEVIANCE_UNITS = {"entropy": 1 / math.log(2), "poisson": 1.0}


class SparseTree(NamedTuple):
    """An array entry for each node. Leaves have `LEAF` for children.

    A leaf predicts ``values[e]`` in ``columns[e]`` for ``starts[leaf] <= e < stops[leaf]``, and 0
    elsewhere. For a branch, that range is empty.
    """

    left: Longs
    right: Longs
    feature: Ints
    threshold: Floats
    missing_left: Bools
    depth: Longs
    rows: Longs
    weight: Floats
    starts: Longs
    stops: Longs
    columns: Ints
    values: Floats


class Tree(NamedTuple):
    """An array entry, or a row of ``values``, for each node. Leaves have `LEAF` for children."""

    left: Longs
    right: Longs
    feature: Ints
    threshold: Floats
    missing_left: Bools
    depth: Longs
    rows: Longs
    weight: Floats
    impurity: Floats
    values: Floats


def unpack_sparse(forest: Forest, index: int) -> SparseTree:
    """Unpack one tree of a forest, with values only at its leaves."""
    forest = forest.select(index, index + 1)
    routing, statistics, payloads = forest.routing(), forest.statistics, forest.leaf_payloads()
    leaf = routing.feature == LEAF
    left = np.where(leaf, LEAF, forest.nodes["child"].astype(np.int64))
    own = np.arange(len(leaf)) if forest.branches_have_payloads else payloads
    tree = SparseTree(
        left,
        np.where(leaf, LEAF, left + 1),
        *routing,
        depth=np.zeros(len(leaf), np.int64),
        rows=statistics.rows[own].astype(np.int64),
        weight=statistics.weight[own],
        starts=np.where(leaf, statistics.starts[payloads], 0),
        stops=np.where(leaf, statistics.starts[payloads + 1], 0),
        columns=statistics.columns.copy(),
        values=statistics.values.copy(),
    )
    _count_depths(tree)
    if not forest.branches_have_payloads:
        _add_up_rows(tree)
    return tree


def unpack_tree(forest: Forest, index: int) -> Tree:
    """Unpack one tree of a forest, with the impurity and all the values of every node."""
    one, sparse = forest.select(index, index + 1), unpack_sparse(forest, index)
    n_nodes = len(sparse.left)
    tree = Tree(*sparse[:8], np.zeros(n_nodes), np.empty((n_nodes, forest.n_columns)))
    stored = slice(None) if one.branches_have_payloads else tree.left == LEAF
    tree.impurity[stored], tree.values[stored] = one.statistics.impurity, one.values().toarray()
    if not one.branches_have_payloads:
        _average_up(tree, _impurity_between_children(sparse, forest))
    return tree


def feature_importances(forest: Forest) -> Floats:
    """Each feature's share of a tree's fall in impurity, averaged over the trees."""
    importances = np.zeros(forest.n_features)
    for index in range(forest.n_trees):
        one, tree = forest.select(index, index + 1), unpack_sparse(forest, index)
        branch, share = tree.left != LEAF, tree.weight / tree.weight[0]
        if one.branches_have_payloads and one.statistics.impurity[0] > _TINY:
            cost = one.statistics.impurity * share
            gains = cost - cost[tree.left] - cost[tree.right]
        else:
            # Shares don't depend on the targets' scale, but the squares of tiny ones underflow.
            tree.values[:] /= np.abs(tree.values).max() or 1.0
            gains = _impurity_between_children(tree, forest) * share
        gains = np.maximum(gains[branch], 0)
        if gains.any():
            importances += np.bincount(tree.feature[branch], gains / gains.sum(), forest.n_features)
    return importances / (importances.sum() or 1.0)


def _impurity_between_children(tree: SparseTree, forest: Forest) -> Floats:
    """How far each branch's impurity is above the weighted mean of its children's."""
    end, filled = len(tree.values), tree.starts < tree.stops
    lists = _Lists(
        heads=np.where(filled, tree.starts, end),
        following=np.arange(1, end + 2, dtype=np.int64),
        columns=np.append(tree.columns, np.int32(forest.n_columns)),
        means=np.append(tree.values, 0.0),
    )
    lists.following[tree.stops[filled] - 1] = end
    between = np.zeros(len(tree.left))
    _merge_up(tree, lists, _DEVIANCE_UNITS.get(forest.criterion, 0.0), between)
    return between / len(forest.n_classes)


class _Lists(NamedTuple):
    """Each node's values as a linked list of entries, in the order of their columns.

    A node's list starts at entry ``heads[node]``, and goes on through ``following``. The last entry
    of the arrays ends every list, and its column is past all the others.
    """

    heads: Longs
    following: Longs
    columns: Ints
    means: Floats


@kernel
def _merge_up(tree: SparseTree, lists: _Lists, deviance_unit: float, between: Floats) -> None:
    """Merge each branch's list from its children's, reusing their entries."""
    heads, following, columns, means = lists
    end = len(means) - 1
    for node in range(len(tree.left) - 1, -1, -1):
        left, right = tree.left[node], tree.right[node]
        if left == LEAF:
            continue
        left_share = tree.weight[left] / tree.weight[node]
        right_share = tree.weight[right] / tree.weight[node]
        in_left, in_right, last = heads[left], heads[right], end
        while in_left != end or in_right != end:
            column, entry, low, high = min(columns[in_left], columns[in_right]), end, 0.0, 0.0
            if columns[in_left] == column:
                entry, low, in_left = in_left, means[in_left], following[in_left]
            if columns[in_right] == column:
                entry, high, in_right = in_right, means[in_right], following[in_right]
            following[last], last = entry, entry
            means[entry] = mean = left_share * low + right_share * high
            if deviance_unit:
                deviance = left_share * _deviance(low, mean) + right_share * _deviance(high, mean)
                between[node] += deviance * deviance_unit
            else:
                between[node] += left_share * right_share * (high - low) ** 2
        following[last] = end
        heads[node] = following[end]


@inline
def _deviance(value: float, mean: float) -> float:
    return value * math.log(value / mean) if value > 0 and mean > 0 else 0.0


@kernel
def _count_depths(tree: SparseTree) -> None:
    for node in range(len(tree.left)):
        if tree.left[node] != LEAF:
            tree.depth[tree.left[node]] = tree.depth[tree.right[node]] = tree.depth[node] + 1


@kernel
def _add_up_rows(tree: SparseTree) -> None:
    for node in range(len(tree.left) - 1, -1, -1):
        left, right = tree.left[node], tree.right[node]
        if left != LEAF:
            tree.rows[node] = tree.rows[left] + tree.rows[right]
            tree.weight[node] = tree.weight[left] + tree.weight[right]


@kernel
def _average_up(tree: Tree, between: Floats) -> None:
    """A branch's impurity is that within its children plus that between them."""
    for node in range(len(tree.left) - 1, -1, -1):
        left, right = tree.left[node], tree.right[node]
        if left == LEAF:
            continue
        left_share = tree.weight[left] / tree.weight[node]
        right_share = tree.weight[right] / tree.weight[node]
        for column in range(tree.values.shape[1]):
            low, high = tree.values[left, column], tree.values[right, column]
            tree.values[node, column] = left_share * low + right_share * high
        within = left_share * tree.impurity[left] + right_share * tree.impurity[right]
        tree.impurity[node] = within + between[node]
