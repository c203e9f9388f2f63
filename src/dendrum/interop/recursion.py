"""Partial dependence by Friedman's weighted walk, for scikit-learn's ``method="recursion"``.

At a split of a chosen feature, a point of the grid goes its own way. At any other split it goes
both ways, in proportion to the training weight.
"""

from typing import Any

import numpy as np

from dendrum._arrays import Floats, Longs
from dendrum._jit import kernel
from dendrum.model.holder import RecordHolder, record_of
from dendrum.model.kinds.trees import FittedTrees
from dendrum.model.trees.forest import LEAF, UNSEEN, Forest
from dendrum.model.trees.tree import Tree, unpack_tree
from dendrum.schema.schema import Schema

# A column with this many cuts has some among the usual values of any table like the training one.
_MANY_CUTS = 20


def average_by_recursion(model: RecordHolder[FittedTrees], grid: Any, positions: Longs) -> Floats:
    """The mean prediction at each row of the grid, as an array of outputs by rows.

    The grid has a column for each of the ``positions``. They count in a table that scikit-learn
    doesn't pass on, so its columns are taken to be those of the fit.
    """
    record = record_of(model)
    forest, features = record.trees, positions.tolist()
    if max(features) >= len(record.schema.columns):
        raise _other_order(f"The model has no column at position {max(features)}")
    parts = dict(enumerate(record.schema.calendar, len(record.schema.columns)))
    parts = {at: part for at, part in parts.items() if part.column in features}
    chosen = Schema(
        tuple(record.schema.columns[feature] for feature in features),
        calendar=tuple(
            part._replace(column=features.index(part.column)) for part in parts.values()
        ),
    )
    points = np.array(chosen.encode(grid), np.float64, order="C")
    if record.schema.names is not None:
        _check_ranges(forest, chosen, features, points)
    features += list(parts)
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


def _check_ranges(forest: Forest, chosen: Schema, features: list[int], points: Floats) -> None:
    """Refuse a grid that lies where the trees have no cut, as another column's is apt to."""
    routing = forest.routing()
    for feature, column, values in zip(features, chosen.columns, points.T, strict=False):
        cuts = np.unique(routing.threshold[routing.feature == feature])
        is_flat = not ((values.min() <= cuts) & (cuts <= values.max())).any()
        if column.kind == "numeric" and len(cuts) >= _MANY_CUTS and np.ptp(values) > 0 and is_flat:
            raise _other_order(f"The values at position {feature} are unlike {column.name!r}")


def _other_order(sign: str) -> ValueError:
    return ValueError(
        f"{sign}. partial_dependence(method='recursion') needs the columns of the fit, in its "
        "order. Its method='brute' and dendrum.inspection.partial_dependence match them by name."
    )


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
