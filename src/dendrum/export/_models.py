"""What all the exports need: the right kind of model, its rows as numbers, and its splits."""

import json
from importlib import import_module
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import check_is_fitted

from dendrum._arrays import Bools, Floats
from dendrum._fitted import record_of
from dendrum.estimators.auto.estimators import AutoForest
from dendrum.estimators.linear.base import LinearClassifier
from dendrum.estimators.linear.encoded import EncodedLinear
from dendrum.estimators.trees.base import TreeModel
from dendrum.estimators.trees.embedding import RandomTreesEmbedding
from dendrum.estimators.trees.quantile_forest import QuantileForestRegressor
from dendrum.estimators.tuning.oob_search import OOBSearch
from dendrum.model.holder import decision_of
from dendrum.model.trees.forest import UNSEEN
from dendrum.model.trees.tree import Tree


class ExportError(ValueError, TypeError):
    """A model that an export can't express."""


def to_matrix(model: Any, X: Any) -> Floats:
    """Turn a table into the numbers that the model's exports take.

    Parameters
    ----------
    model : tree, forest or linear model
        Fitted.
    X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        The rows, as ``model.predict`` takes them.

    Returns
    -------
    ndarray of float64, of shape (n_samples, n_features)
        The columns in the order of the fit. A category is the position of its level, a date is
        seconds since 1970, and a missing value or an unseen level is NaN.

    Examples
    --------
    >>> import pandas as pd
    >>> from dendrum import DecisionTreeRegressor
    >>> X = pd.DataFrame({"size": [1.5, 2.5, None], "color": ["red", "blue", "red"]})
    >>> to_matrix(DecisionTreeRegressor().fit(X, [1, 2, 3]), X).tolist()
    [[1.5, 1.0], [2.5, 0.0], [nan, 1.0]]
    """
    matrix = record_of(exportable(model, "to_matrix", every_kind=True)).schema.encode(X)
    return np.array(matrix.toarray() if issparse(matrix) else matrix, np.float64, order="C")


def exportable(model: Any, export: str, *, every_kind: bool = False) -> Any:
    """The fitted model to export, which for a search is its winner.

    Most exports take only trees and forests, and not ``every_kind`` of model.
    """
    model = winner(model)
    if isinstance(model, AutoForest) and not every_kind:
        raise ExportError(
            f"{export} only averages trees, so it can't express an AutoForest's added columns and "
            "blend. Use to_onnx or dendrum.save, and dendrum.inspection.shap_values to explain it."
        )
    others = (AutoForest, LinearClassifier, EncodedLinear) if every_kind else ()
    if not isinstance(model, (TreeModel, *others)):
        takes = "trees, forests and linear models" if every_kind else "trees and forests"
        raise ExportError(
            f"{export} takes Dendrum's classification and regression {takes}, not a "
            f"{type(model).__name__}."
        )
    if isinstance(model, RandomTreesEmbedding) and export != "to_matrix":
        raise ExportError(f"{export} exports predictions, and a RandomTreesEmbedding makes none.")
    check_is_fitted(model)
    return model


def winner(model: Any) -> Any:
    """The best model of a search, ours or scikit-learn's. Any other model stands for itself."""
    if isinstance(model, OOBSearch):
        check_is_fitted(model)
    return getattr(model, "best_estimator_", model)


def refuse_quantiles(model: Any, form: str) -> None:
    """An average of trees would silently turn a median into a mean."""
    if isinstance(model, QuantileForestRegressor):
        raise ExportError(
            f"{form} averages trees, so it can't express a QuantileForestRegressor's quantiles. "
            "Use dendrum.save, or export a RandomForestRegressor for the mean."
        )


def refuse_decision(model: Any, form: str, *, has_labels: bool = False) -> None:
    """An average of trees would silently drop a calibration, and its labels a threshold."""
    decision = decision_of(model)
    if decision.scaling is not None or (has_labels and decision.threshold is not None):
        what = "calibrate=True" if decision.scaling is not None else "a threshold"
        raise ExportError(
            f"{form} only averages trees, so it can't express a forest with {what}. Use ONNX or "
            "dendrum.save, which keep it, or fit without it."
        )


def import_extra(name: str) -> Any:
    """A package of the ``export`` extra."""
    try:
        return import_module(name)
    except ImportError as error:
        message = f"This export needs {name}. Install it with: pip install {name}"
        raise ImportError(message, name=name) from error


def describe(model: Any) -> dict[str, Any]:
    """What the columns of an export's input and output mean, ready for JSON."""
    schema = record_of(model).schema
    features = [
        {"name": name, "kind": column.kind}
        | ({"levels": column.levels} if column.kind == "categorical" else {})
        for name, column in zip(schema.display_names, schema.columns, strict=True)
    ]
    classes = [labels.tolist() for labels in labels_of(model)]
    found = {"features": features, "classes": classes[0] if len(classes) == 1 else classes}
    return json.loads(json.dumps(found, default=str))


def labels_of(model: Any) -> list[Any]:
    """The classes of each output. A regression has none."""
    is_linear = isinstance(model, LinearClassifier | EncodedLinear)
    return [model.classes_] if is_linear else record_of(model).classes


def level_positions(model: TreeModel, index: int) -> dict[int, Floats]:
    """For each category, where one tree puts its levels. NaN goes where missing values go."""
    forest, found = record_of(model).trees, {}
    for feature, column in enumerate(record_of(model).schema.columns):
        if column.kind == "categorical":
            start, stop = forest.level_starts[feature : feature + 2]
            places = (
                np.arange(len(column.levels))
                if column.ordered
                else forest.positions[index, start:stop]
            )
            found[feature] = np.where(places == UNSEEN, np.nan, places)
    return found


def levels_left(tree: Tree, node: int, positions: Floats) -> Bools:
    """Which of a category's levels go left at a node that splits it."""
    threshold = tree.threshold[node]
    return ~(positions > threshold) if tree.missing_left[node] else positions <= threshold
