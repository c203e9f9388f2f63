"""Each feature's contribution to each prediction."""

import itertools
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe

from dendrum._arrays import Floats, Longs
from dendrum._threads import ordered_map, thread_count
from dendrum.estimators.auto.estimators import AutoForest
from dendrum.estimators.trees.base import TreeModel, n_jobs_of
from dendrum.inspection._auto_shap import explain_auto
from dendrum.inspection._calibrated import explain_scaling
from dendrum.inspection._models import fitted
from dendrum.inspection._shap_values import ShapValues, check_row
from dendrum.inspection._shapley import explain, mean_values
from dendrum.interop.any_model import Outputs
from dendrum.model.holder import record_of
from dendrum.model.kinds.auto.blend import FittedAuto
from dendrum.model.kinds.trees import FittedTrees
from dendrum.model.narrow_tree import NarrowTree
from dendrum.model.trees.forest import Forest
from dendrum.schema.matrices import by_rows

# The contributions that one task works out, unless a few rows alone have more.
_TILE_CELLS = 2**20
_FEW_ROWS = 128
# Ctrl-C waits for the tasks in progress.
_MOST_ROWS = 2**11


def shap_values(forest: TreeModel | AutoForest, X: Any, *, row: int | None = None) -> ShapValues:
    """Split each prediction among the features, by exact path-dependent TreeSHAP.

    A classifier's probabilities are explained, or its shares of the votes if voting is hard. A
    quantile forest's mean is explained, not its median. With a calibration, the values of the
    votes are carried through it, and add up to the calibrated probabilities.

    An AutoForest's added columns get no values of their own. Each is a sum with a part from every
    feature, and its value is shared out among the features by those parts.

    Parameters
    ----------
    forest : tree, forest or AutoForest
        Fitted.
    X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        The rows to explain.
    row : int, optional
        The position of the one row to explain. By default, all are.

    Returns
    -------
    ShapValues

    Examples
    --------
    >>> from dendrum import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 2, 10, 12])
    >>> found = shap_values(tree, [[1, 0]])
    >>> found.base_values.tolist(), found.values.round(9).tolist()
    ([6.0], [[5.0, -1.0]])
    """
    model = fitted(forest, "shap_values", TreeModel, AutoForest)
    record = record_of(model)
    matrix, index = by_rows(record.encode(X)), X.index if is_pandas_dataframe(X) else None
    texts = record.schema.texts(X)
    if row is not None:
        rows = [check_row(row, matrix.shape[0])]
        matrix, index = matrix[rows], None if index is None else index[rows]
        texts = {feature: [cells[rows[0]]] for feature, cells in texts.items()}
    values, base = _explain(record, matrix, n_jobs_of(model))
    base_values = np.tile(base, (len(values), 1))
    outputs = Outputs.of(record.labels, len(base), record.decision)
    if not record.classes and len(base) == 1:
        values, base_values = values[:, :, 0], base_values[:, 0]
    ridges = record.texts if isinstance(record, FittedAuto) else ()
    words = {ridge.feature: (ridge, texts[ridge.feature]) for ridge in ridges}
    cells = matrix[:, : record.n_features] if matrix.shape[1] > record.n_features else matrix
    return ShapValues(values, base_values, cells, record.schema, outputs, index, words)


def _explain(
    record: FittedTrees | FittedAuto, matrix: Any, n_jobs: int | None
) -> tuple[Floats, Floats]:
    if isinstance(record, FittedAuto):
        return explain_auto(record, matrix, explain_forest, n_jobs)
    values, base = explain_forest(record.voter, matrix, n_jobs)
    return explain_scaling(record.decision.scaling, record.schema.fold(values, axis=1), base)


def explain_forest(voter: Forest, matrix: Any, n_jobs: int | None) -> tuple[Floats, Floats]:
    """The contributions as rows by features by the forest's columns, and the base they add to."""
    n_rows = matrix.shape[0]
    values = np.zeros((n_rows, voter.n_features, voter.n_columns))
    bases = np.zeros((voter.n_trees, voter.n_columns))
    # What one of two classes gains, the other loses.
    columns = range(1 if voter.n_classes == (2,) else 0, voter.n_columns)
    tile_size = min(max(_TILE_CELLS // (voter.n_features * len(columns)), _FEW_ROWS), _MOST_ROWS)

    def explain_tile(task: tuple[int, int]) -> tuple[slice, Longs, Any]:
        start, index = task
        tree, tile = NarrowTree(voter, index), slice(start, min(start + tile_size, n_rows))
        nodes = tree.nodes
        bases[index] = mean_values(nodes, voter.n_columns)
        if len(tree.features) == 0:
            return tile, tree.features, 0.0
        if not any(voter.n_classes):
            # Shifting all values changes no contribution, which a large mean would blur.
            nodes = nodes._replace(values=nodes.values - bases[index, nodes.columns])
        cells = tree.read(matrix, np.arange(tile.start, tile.stop))
        return tile, tree.features, explain(nodes, columns, cells).transpose(2, 0, 1)

    tasks = itertools.product(range(0, n_rows, tile_size), range(voter.n_trees))
    for tile, features, part in ordered_map(explain_tile, tasks, thread_count(n_jobs)):
        values[tile, features, columns.start :] += part
    values /= voter.n_trees
    if voter.n_classes == (2,):
        values[:, :, 0] -= values[:, :, 1]
    return values, bases.mean(axis=0)
