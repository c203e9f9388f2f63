"""Partial dependence by Friedman's weighted walk, for scikit-learn's ``method="recursion"``.

At a split of a chosen feature, a point of the grid goes its own way. At any other split it goes
both ways, in proportion to the training weight.
"""

from typing import Any

import numpy as np

from dendrum._arrays import Floats, Longs
from dendrum._fitted import record_of
from dendrum._jit import kernel
from dendrum.model.trees.forest import LEAF, UNSEEN
from dendrum.model.trees.tree import Tree, unpack_tree
from dendrum.schema.naming import match_columns
from dendrum.schema.schema import Schema
from dendrum.schema.sources import open_source


def average_by_recursion(model: Any, grid: Any, positions: Longs, X: Any) -> Floats:
    """The mean prediction at each row of the grid, as an array of outputs by rows.

    The grid has a column for each of the ``positions`` in ``X``, or in the fit if that is None.
    """
    record = record_of(model)
    forest, features = record.trees, _find_features(record.schema, positions.tolist(), X)
    chosen = Schema(tuple(record.schema.columns[feature] for feature in features))
    points = np.array(chosen.encode(grid), np.float64, order="C")
    slots = np.full(forest.n_features, -1, np.int64)
    slots[features] = range(len(features))
    sums = np.zeros((len(points), forest.n_columns))
    for index in range(forest.n_trees):
        tree, cells = unpack_tree(forest, index), points.copy()
        for slot in np.flatnonzero(chosen.n_levels):
            known = ~np.isnan(points[:, slot])
            codes = forest.level_starts[features[slot]] + points[known, slot].astype(np.int64)
            places = forest.positions[index, codes]
            cells[known, slot] = np.where(places == UNSEEN, np.nan, places)
        _add_tree(tree, slots, cells, sums, np.empty(len(tree.left), np.int64), tree.weight.copy())
    return sums.T / forest.n_trees


def _find_features(schema: Schema, positions: list[int], X: Any) -> list[int]:
    labels = None if X is None or schema.names is None else open_source(X, "X").labels
    places = match_columns(schema.display_names, labels) if labels else None
    if labels is None or places is None:
        return positions
    if unknown := [labels[position] for position in positions if position not in places]:
        raise ValueError(f"The model wasn't fitted on the column {unknown[0]!r}.")
    return [places.index(position) for position in positions]


@kernel
def _add_tree(
    tree: Tree, slots: Longs, cells: Floats, sums: Floats, pending: Longs, shares: Floats
) -> None:
    """``slots`` has each feature's column in ``cells``, or -1. The last two arrays are a stack."""
    for point in range(len(cells)):
        pending[0], shares[0], size = 0, 1.0, 1
        while size:
            size -= 1
            node, share = pending[size], shares[size]
            left, right = tree.left[node], tree.right[node]
            if left == LEAF:
                for column in range(sums.shape[1]):
                    sums[point, column] += share * tree.values[node, column]
            elif slots[tree.feature[node]] >= 0:
                cell = cells[point, slots[tree.feature[node]]]
                missing = np.isnan(cell)
                goes_left = tree.missing_left[node] if missing else cell <= tree.threshold[node]
                pending[size] = left if goes_left else right
                size += 1
            else:
                share /= tree.weight[node]
                pending[size], shares[size] = left, share * tree.weight[left]
                pending[size + 1], shares[size + 1] = right, share * tree.weight[right]
                size += 2
