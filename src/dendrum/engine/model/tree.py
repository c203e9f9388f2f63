"""One tree of the fitted form, unpacked, with the statistics of its branches too."""

import math
from typing import NamedTuple

import numpy as np

from dendrum._arrays import Bools, Floats, Ints, Longs
from dendrum._jit import inline, kernel
from dendrum.engine.criteria.table import CRITERIA
from dendrum.engine.model.forest import LEAF, Forest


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


def unpack_tree(forest: Forest, index: int) -> Tree:
    """Unpack one tree of a forest."""
    forest = forest.select(index, index + 1)
    routing, n_nodes = forest.routing(), len(forest.nodes)
    leaf = routing.feature == LEAF
    left = np.where(leaf, LEAF, forest.nodes["child"].astype(np.int64))
    tree = Tree(
        left,
        np.where(leaf, LEAF, left + 1),
        *routing,
        depth=np.zeros(n_nodes, np.int64),
        rows=np.empty(n_nodes, np.int64),
        weight=np.empty(n_nodes),
        impurity=np.empty(n_nodes),
        values=np.empty((n_nodes, forest.n_columns)),
    )
    recorded = slice(None) if forest.records_branches else leaf
    tree.rows[recorded], tree.weight[recorded], tree.impurity[recorded] = forest.statistics[:3]
    tree.values[recorded] = forest.values().toarray()
    _count_depths(tree)
    if not forest.records_branches:
        _roll_up(tree, len(forest.n_classes), CRITERIA[forest.criterion].deviance_unit)
    return tree


def feature_importances(forest: Forest) -> Floats:
    """Each feature's share of a tree's fall in impurity, averaged over the trees."""
    importances = np.zeros(forest.n_features)
    for index in range(forest.n_trees):
        tree = unpack_tree(forest, index)
        cost, branch = tree.impurity * (tree.weight / tree.weight[0]), tree.left != LEAF
        gains = np.maximum(cost[branch] - cost[tree.left[branch]] - cost[tree.right[branch]], 0)
        if gains.any():
            importances += np.bincount(tree.feature[branch], gains / gains.sum(), forest.n_features)
    return importances / (importances.sum() or 1.0)


@kernel
def _count_depths(tree: Tree) -> None:
    for node in range(len(tree.left)):
        if tree.left[node] != LEAF:
            tree.depth[tree.left[node]] = tree.depth[tree.right[node]] = tree.depth[node] + 1


@kernel
def _roll_up(tree: Tree, n_outputs: int, deviance_unit: float) -> None:
    """A branch's impurity is that within its children plus that between them."""
    for node in range(len(tree.left) - 1, -1, -1):
        left, right = tree.left[node], tree.right[node]
        if left == LEAF:
            continue
        tree.rows[node] = tree.rows[left] + tree.rows[right]
        tree.weight[node] = tree.weight[left] + tree.weight[right]
        left_share = tree.weight[left] / tree.weight[node]
        right_share = tree.weight[right] / tree.weight[node]
        between = 0.0
        for column in range(tree.values.shape[1]):
            low, high = tree.values[left, column], tree.values[right, column]
            tree.values[node, column] = mean = left_share * low + right_share * high
            if deviance_unit:
                deviance = left_share * _deviance(low, mean) + right_share * _deviance(high, mean)
                between += deviance * deviance_unit
            else:
                between += left_share * right_share * (high - low) ** 2
        within = left_share * tree.impurity[left] + right_share * tree.impurity[right]
        tree.impurity[node] = within + between / n_outputs


@inline
def _deviance(value: float, mean: float) -> float:
    return value * math.log(value / mean) if value > 0 and mean > 0 else 0.0
