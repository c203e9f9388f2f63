"""What all the exports need: the right kind of model, its rows as numbers, and its splits."""

import json
from importlib import import_module
from typing import Any, cast

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator

from dendrum._arrays import Bools, Floats
from dendrum.interop.any_model import own_record, winner
from dendrum.model.base import FittedModel
from dendrum.model.kinds.auto.blend import FittedAuto
from dendrum.model.kinds.encoded_linear import FittedEncodedLinear
from dendrum.model.kinds.linear import FittedLinear
from dendrum.model.kinds.quantiles import FittedQuantiles
from dendrum.model.kinds.trees import FittedEmbedding, FittedTrees
from dendrum.model.trees.forest import UNSEEN, Forest
from dendrum.model.trees.tree import Tree
from dendrum.schema.naming import listing
from dendrum.schema.schema import Schema

_TREES = FittedTrees, FittedQuantiles
_EVERY_KIND = *_TREES, FittedAuto, FittedLinear, FittedEncodedLinear


class ExportError(ValueError, TypeError):
    """A model that an export can't express."""


def to_matrix(model: BaseEstimator, X: Any) -> Floats:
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
        seconds since 1970, and a missing value is NaN. An unseen level gets the code that the
        model takes it for. The parts of dates that the model uses come last, in the order of the
        export's metadata.

    Examples
    --------
    >>> import pandas as pd
    >>> from dendrum import DecisionTreeRegressor
    >>> X = pd.DataFrame({"size": [1.5, 2.5, None], "color": ["red", "blue", "red"]})
    >>> to_matrix(DecisionTreeRegressor().fit(X, [1, 2, 3]), X).tolist()
    [[1.5, 1.0], [2.5, 0.0], [nan, 1.0]]
    """
    record = _record_among((*_EVERY_KIND, FittedEmbedding), model, "to_matrix")
    matrix: Any = record.schema.encode(X)
    return np.array(matrix.toarray() if issparse(matrix) else matrix, np.float64, order="C")


def record_to_export(model: BaseEstimator, export: str) -> FittedModel:
    """The record of a tree, a forest, an AutoForest or a linear model, or of a search's winner."""
    return _record_among(_EVERY_KIND, model, export)


def trees_to_export(model: BaseEstimator, export: str) -> FittedTrees:
    """The record of a tree or a forest, for an export that can only average trees."""
    if isinstance(record := own_record(winner(model)), FittedAuto):
        _refuse_text(record, export)
        raise ExportError(
            f"{export} only averages trees, so it can't express an AutoForest's added columns and "
            "blend. Use to_onnx or dendrum.save, and dendrum.inspection.shap_values to explain it."
        )
    return cast(FittedTrees, _record_among(_TREES, model, export))


def _refuse_text(record: FittedModel, export: str) -> None:
    if isinstance(record, FittedAuto) and record.texts:
        names = listing(repr(record.schema.display_names[ridge.feature]) for ridge in record.texts)
        raise ExportError(
            f"{export} can't carry free text, and this model reads the words of {names}. Serve it "
            "from its saved file with dendrum.load_predictor, or fit it without the text."
        )


def _record_among(kinds: tuple[type, ...], model: BaseEstimator, export: str) -> FittedModel:
    model = winner(model)
    record = own_record(model)
    # A kind that extends another predicts in a way of its own, so it doesn't pass for that one.
    if record is None or type(record) not in kinds:
        takes = "trees and forests" if kinds == _TREES else "trees, forests and linear models"
        raise ExportError(
            f"{export} takes Dendrum's classification and regression {takes}, not a "
            f"{type(model).__name__}."
        )
    _refuse_text(record, export)
    return record


def refuse_quantiles(record: FittedModel, form: str) -> None:
    """An average of trees would silently turn a median into a mean."""
    if isinstance(record, FittedQuantiles):
        raise ExportError(
            f"{form} averages trees, so it can't express a QuantileForestRegressor's quantiles. "
            "Use dendrum.save, or export a RandomForestRegressor for the mean."
        )


def refuse_decision(record: FittedTrees, form: str, *, has_labels: bool = False) -> None:
    """An average of trees would silently drop a calibration, and its labels a threshold."""
    decision = record.decision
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


def describe(record: FittedModel) -> dict[str, Any]:
    """What the columns of an export's input and output mean, ready for JSON."""
    schema = record.schema
    features = [
        {"name": column.name, "kind": column.kind}
        | ({"levels": column.levels} if column.kind == "categorical" else {})
        for column in schema.features
    ]
    for entry, part in zip(features[len(schema.columns) :], schema.calendar, strict=True):
        at = part.column
        entry.update(part=part.name, of=schema.display_names[at], zone=schema.columns[at].zone)
    classes = [labels.tolist() for labels in record.classes]
    found = {"features": features, "classes": classes[0] if len(classes) == 1 else classes}
    return json.loads(json.dumps(found, default=str))


def level_positions(forest: Forest, schema: Schema, trees: int | slice) -> dict[int, Floats]:
    """For each category, where some trees put its levels. NaN goes where missing values go."""
    positions, found = forest.positions[trees], {}
    for feature, column in enumerate(schema.features):
        if column.ordered:
            codes = np.arange(len(column.levels), dtype=np.float64)
            found[feature] = np.tile(codes, (*positions.shape[:-1], 1))
        elif column.kind == "categorical":
            start, stop = forest.level_starts[feature : feature + 2]
            places = positions[..., start:stop]
            found[feature] = np.where(places == UNSEEN, np.nan, places)
    return found


def levels_left(tree: Tree, node: int, positions: Floats) -> Bools:
    """Which of a category's levels go left at a node that splits it."""
    threshold = tree.threshold[node]
    return ~(positions > threshold) if tree.missing_left[node] else positions <= threshold
