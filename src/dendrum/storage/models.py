"""What the file keeps of each kind of estimator.

The names in the file are part of the format, and stay the same if an attribute is renamed.
"""

from collections.abc import Callable
from dataclasses import replace
from inspect import signature
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from dendrum.columns.cells import Level
from dendrum.columns.schema import Column, Schema
from dendrum.columns.vectors import Kind
from dendrum.linear.adaline import Adaline
from dendrum.linear.perceptron import Perceptron
from dendrum.storage.checks import Fields, NewerFileError, require, within
from dendrum.storage.forests import describe_forest, restore_forest
from dendrum.trees.conformal import Calibration
from dendrum.trees.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from dendrum.trees.extra_trees import ExtraTreesClassifier, ExtraTreesRegressor
from dendrum.trees.random_forest import RandomForestClassifier, RandomForestRegressor

State = dict[str, Any]


def describe_model(model: Any) -> State:
    """An estimator's class, its parameters and, if it is fitted, its state."""
    layout = MODELS[type(model)]
    return {
        "class": type(model).__name__,
        "parameters": model.get_params(deep=False),
        "state": layout.describe(model) if _is_fitted(model) else None,
    }


def restore_model(description: Any) -> Any:
    """The estimator that was described. Estimators inside it are restored already."""
    fields = Fields(description)
    name, parameters = fields.get("class", str), fields.get("parameters", dict)
    kind = next((kind for kind in MODELS if kind.__name__ == name), None)
    if kind is None:
        raise NewerFileError(f"it holds a model of the unknown class {name!r}")
    if unknown := parameters.keys() - signature(kind).parameters.keys():
        raise NewerFileError(f"its {name} has the unknown parameter {unknown.pop()!r}")
    model = kind(**parameters)
    if fields.has("state"):
        MODELS[kind].restore(model, fields.part("state"))
    return model


def is_fitted_model(value: Any) -> bool:
    """Whether a value is one of our estimators, and fitted."""
    return type(value) in MODELS and _is_fitted(value)


def _is_fitted(model: Any) -> bool:
    return hasattr(model, "n_features_in_")


def _describe_schema(schema: Schema) -> list[State]:
    return [
        {"name": column.name, "kind": column.kind}
        | (
            {"levels": list(column.levels), "ordered": column.ordered}
            if _has_levels(column)
            else {}
        )
        for column in schema.columns
    ]


def _has_levels(column: Column) -> bool:
    return column.kind == "categorical"


def _restore_schema(state: Fields) -> Schema:
    columns = []
    for fields in map(Fields, state.list("columns", dict)):
        column = Column(fields.get("name", str | None), fields.get("kind", str))
        require(column.kind in get_args(Kind), "a column is of an unknown kind")
        if _has_levels(column):
            levels = tuple(fields.list("levels", Level))
            require(len(set(levels)) == len(levels), "a category repeats a level")
            column = replace(column, levels=levels, ordered=fields.get("ordered", bool))
        columns.append(column)
    require(len({column.name is None for column in columns}) == 1, "some columns are missing")
    return Schema(tuple(columns))


def _checked_labels(labels: NDArray[Any]) -> NDArray[Any]:
    require(labels.ndim == 1 and len(labels) > 0, "the classes have the wrong shape")
    return labels


def _describe_trees(model: Any) -> State:
    return {
        "columns": _describe_schema(model._schema),
        "classes": list(model._classes),
        "max_features": int(model.max_features_),
        "trees": describe_forest(model._forest),
    }


def _restore_trees(model: Any, state: Fields, **more: Any) -> None:
    schema = _restore_schema(state)
    classes = list(map(_checked_labels, state.list("classes", np.ndarray)))
    require(bool(classes) == is_classifier(model), "the classes don't suit the task")
    forest = restore_forest(state.part("trees"), schema.n_levels, tuple(map(len, classes)))
    model._install(schema, classes, forest, max_features_=state.integer("max_features"), **more)


def _describe_tree(model: Any) -> State:
    is_member = model._class_names is not model._classes
    return _describe_trees(model) | {"class_names": model._class_names if is_member else None}


def _restore_tree(model: Any, state: Fields) -> None:
    _restore_trees(model, state)
    require(model._forest.n_trees == 1, "a single tree has several roots")
    if state.has("class_names"):
        model._class_names = state.list("class_names", np.ndarray)
        shapes = [
            [labels.shape for labels in each] for each in (model._class_names, model._classes)
        ]
        require(shapes[0] == shapes[1], "the classes don't match their names")


def _describe_ensemble(model: Any) -> State:
    return {
        "seed": model._seed,
        "digest": model._digest,
        "oob_score": vars(model).get("oob_score_"),
    }


def _restore_ensemble(model: Any, state: Fields) -> None:
    model._seed, model._digest = state.integer("seed"), None
    if state.has("digest"):
        digest = state.part("digest")
        model._digest = {
            name: digest.get(name, int) for name in ("X", "y", "sample_weight", "groups")
        }
    if state.has("oob_score"):
        model.oob_score_ = state.get("oob_score", object)


def _describe_forest(model: Any) -> State:
    return {
        **_describe_trees(model),
        **_describe_ensemble(model),
        # The parameter may have changed since the fit.
        "hard_voting": model._voter is not model._forest,
        "calibration": model._calibration and model._calibration._asdict(),
    }


def _restore_forest(model: Any, state: Fields) -> None:
    _restore_trees(model, state)
    _restore_ensemble(model, state)
    if state.get("hard_voting", bool) != (model._voter is not model._forest):
        model._voter = model._forest.voting() if state.get("hard_voting", bool) else model._forest
    require(is_classifier(model) or model._voter is model._forest, "a regression votes")
    if state.has("calibration"):
        require(model.n_outputs_ == 1, "several outputs have a calibration")
        fields = state.part("calibration")
        scores = fields.array("scores", np.float64, None)
        coverages = fields.finite("coverages", len(scores))
        require(within(coverages, 0, 1), "a coverage is out of range")
        model._calibration = Calibration(scores, coverages, fields.get("floor", float))


def _describe_linear(model: Any) -> State:
    floats = ("coef", "intercept", "coef_history", "intercept_history")
    return {
        "columns": _describe_schema(model._schema),
        "classes": model.classes_,
        **{n: np.asarray(vars(model)[f"{n}_"], float) for n in floats if f"{n}_" in vars(model)},
        "units": model._units,
        "seed": model._seed,
        "n_iter": int(model.n_iter_),
        "converged": bool(model.converged_),
    }


def _restore_linear(model: Any, state: Fields) -> None:
    model._schema = schema = _restore_schema(state)
    require(all(column.kind == "numeric" for column in schema.columns), "a column isn't numeric")
    model.classes_ = _checked_labels(state.get("classes", np.ndarray))
    n_units = 1 if len(model.classes_) == 2 else len(model.classes_)
    model.n_features_in_ = n_features = len(schema.columns)
    if schema.names is not None:
        model.feature_names_in_ = schema.names
    model.coef_ = state.finite("coef", n_units, n_features)
    model.intercept_ = state.finite("intercept", n_units)
    if state.has("coef_history"):
        model.coef_history_ = state.finite("coef_history", None, n_units, n_features)
        n_epochs = len(model.coef_history_)
        model.intercept_history_ = state.finite("intercept_history", n_epochs, n_units)
    model._units, model._seed = (
        state.finite("units", n_units, n_features + 1),
        state.integer("seed"),
    )
    model.n_iter_, model.converged_ = state.integer("n_iter"), state.get("converged", bool)


def _describe_perceptron(model: Any) -> State:
    lags = model._lags if len(model._lags) else None
    return _describe_linear(model) | {
        "errors": model.errors_,
        "lags": lags,
        "n_seen": int(model._n_seen),
    }


def _restore_perceptron(model: Any, state: Fields) -> None:
    _restore_linear(model, state)
    model.errors_, model._n_seen = state.array("errors", np.int64, None), state.integer("n_seen")
    model._lags = (
        state.finite("lags", *model._units.shape) if state.has("lags") else np.zeros((0, 0))
    )


def _describe_adaline(model: Any) -> State:
    return _describe_linear(model) | {"losses": model.losses_, "eta": model.eta_}


def _restore_adaline(model: Any, state: Fields) -> None:
    _restore_linear(model, state)
    model.losses_ = state.array("losses", np.float64, None)
    model.eta_ = state.get("eta", float | None)


class _Layout(NamedTuple):
    describe: Callable[[Any], State]
    restore: Callable[[Any, Fields], None]


_TREE, _FOREST = _Layout(_describe_tree, _restore_tree), _Layout(_describe_forest, _restore_forest)
MODELS: dict[type, _Layout] = {
    DecisionTreeClassifier: _TREE,
    DecisionTreeRegressor: _TREE,
    RandomForestClassifier: _FOREST,
    RandomForestRegressor: _FOREST,
    ExtraTreesClassifier: _FOREST,
    ExtraTreesRegressor: _FOREST,
    Perceptron: _Layout(_describe_perceptron, _restore_perceptron),
    Adaline: _Layout(_describe_adaline, _restore_adaline),
}
