"""What the file keeps of each kind of estimator.

The names in the file are part of the format, and stay the same if an attribute is renamed. So are
the names of the classes and their parameters. tests/storage/format_1 holds them to that.
"""

from collections.abc import Callable
from dataclasses import replace
from inspect import signature
from numbers import Real
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from dendrum.encoding.cells import Level
from dendrum.encoding.naming import are_positions
from dendrum.encoding.schema import Column, Schema
from dendrum.encoding.vectors import Kind
from dendrum.linear.adaline import Adaline
from dendrum.linear.base import LinearClassifier
from dendrum.linear.encoded import EncodedLinear
from dendrum.linear.perceptron import Perceptron
from dendrum.storage.checks import Fields, NewerFileError, require, within
from dendrum.storage.forests import describe_forest, restore_forest
from dendrum.trees.bagging import BaggingClassifier, BaggingRegressor
from dendrum.trees.conformal import Calibration
from dendrum.trees.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from dendrum.trees.extra_trees import ExtraTreesClassifier, ExtraTreesRegressor
from dendrum.trees.forest import BaseForest
from dendrum.trees.quantile_forest import Leaves, QuantileForestRegressor
from dendrum.trees.random_forest import RandomForestClassifier, RandomForestRegressor
from dendrum.trees.search import OOBSearch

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
    entries: list[State] = []
    for column in schema.columns:
        entries.append({"name": column.name, "kind": column.kind})
        if column.kind == "categorical":
            entries[-1].update(levels=list(column.levels), ordered=column.ordered)
    return entries


def _restore_schema(state: Fields) -> Schema:
    columns = []
    for fields in map(Fields, state.list("columns", dict)):
        column = Column(fields.get("name", str | None), fields.get("kind", str))
        require(column.kind in get_args(Kind), "a column is of an unknown kind")
        if column.kind == "categorical":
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
        "calibration": model._calibration and _describe_calibration(model._calibration),
    }


def _describe_calibration(calibration: Calibration) -> State:
    scores, coverages, floor = calibration
    return {"scores": scores, "coverages": coverages, "floor": floor}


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


def _describe_quantile_forest(model: Any) -> State:
    if model._leaves is None:
        return _describe_forest(model)
    starts, rows, weights, ranks, targets = model._leaves
    leaves = {"rows": rows, "weights": weights, "ranks": ranks, "targets": targets}
    return _describe_forest(model) | {
        "leaves": {"sizes": np.diff(starts).astype(np.int32), **leaves}
    }


def _restore_quantile_forest(model: Any, state: Fields) -> None:
    _restore_forest(model, state)
    if not state.has("leaves"):
        return
    fields = state.part("leaves")
    weights = fields.finite("weights", None)
    require(within(weights, 0, 1) and weights.any(), "a row's weight is out of range")
    n_rows, forest = len(weights), model._forest
    sizes = fields.indices("sizes", n_rows + 1, len(forest.statistics.rows))
    starts = np.r_[0, sizes.cumsum(dtype=np.int64)]
    model._leaves = Leaves(
        starts,
        fields.indices("rows", n_rows, starts[-1]),
        weights,
        fields.indices("ranks", n_rows, forest.n_columns, n_rows),
        fields.finite("targets", forest.n_columns, n_rows),
    )


def _describe_bag(model: Any) -> State:
    return {
        **_describe_ensemble(model),
        "n_features": model.n_features_in_,
        "names": model._labels,
        "n_outputs": model._n_outputs,
        "classes": vars(model).get("classes_"),
        "estimator": model.estimator_,
        "members": list(model.estimators_),
        "features": np.concatenate(model.estimators_features_).astype(np.int32),
    }


def _restore_bag(model: Any, state: Fields) -> None:
    _restore_ensemble(model, state)
    model.n_features_in_ = n_features = state.integer("n_features", 1)
    model._labels = names = state.list("names", str) if state.has("names") else None
    require(names is None or len(names) == n_features, "the names don't match the features")
    if names and not are_positions(names):
        model.feature_names_in_ = np.array(names, dtype=object)
    model._n_outputs, model._samplings = state.integer("n_outputs", 1), []
    model.estimator_ = state.get("estimator", tuple(MODELS))
    model.estimators_ = members = state.list("members", tuple(MODELS))
    require(members and all(map(is_fitted_model, members)), "a member is missing")
    ends = np.cumsum([member.n_features_in_ for member in members])
    features = state.indices("features", n_features, ends[-1])
    model.estimators_features_ = np.split(features.astype(np.int64), ends[:-1])
    if is_classifier(model):
        model.classes_ = _checked_labels(state.get("classes", np.ndarray))
        model.n_classes_ = len(model.classes_)
        known = [np.asarray(getattr(member, "classes_", 0)) for member in members]
        are_places = all(k.ndim < 2 and np.isin(k, range(model.n_classes_)).all() for k in known)
        require(are_places, "a member has a class that the bag lacks")


def _describe_search(model: Any) -> State:
    return {
        "best_estimator": model.best_estimator_,
        "best_params": model.best_params_,
        "best_score": model.best_score_,
        "results": model.results_,
    }


def _restore_search(model: Any, state: Fields) -> None:
    model.best_estimator_ = state.get("best_estimator", BaseForest)
    require(is_fitted_model(model.best_estimator_), "the best forest isn't fitted")
    model.best_params_, model.results_ = state.get("best_params", dict), state.get("results", dict)
    model.best_score_ = state.get("best_score", Real)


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
    model._units = state.finite("units", n_units, n_features + 1)
    model._seed = state.integer("seed")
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


def _describe_encoded(model: Any) -> State:
    return {
        "columns": _describe_schema(model._schema),
        "estimator": model.estimator_,
        "fill": model._fill,
        "center": model._center,
        "scale": model._scale,
    }


def _restore_encoded(model: Any, state: Fields) -> None:
    model._schema = _restore_schema(state)
    model._fill, model._center, model._scale = (
        state.finite(name, len(model._schema.columns)) for name in ("fill", "center", "scale")
    )
    require(model._scale.all(), "a column's scale is zero")
    model.estimator_ = state.get("estimator", LinearClassifier)
    n_inputs = getattr(model.estimator_, "n_features_in_", None)
    require(n_inputs == model._starts()[-1], "the weights don't match the columns")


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
    QuantileForestRegressor: _Layout(_describe_quantile_forest, _restore_quantile_forest),
    BaggingClassifier: _Layout(_describe_bag, _restore_bag),
    BaggingRegressor: _Layout(_describe_bag, _restore_bag),
    OOBSearch: _Layout(_describe_search, _restore_search),
    EncodedLinear: _Layout(_describe_encoded, _restore_encoded),
    Perceptron: _Layout(_describe_perceptron, _restore_perceptron),
    Adaline: _Layout(_describe_adaline, _restore_adaline),
}
