"""The Perceptron, Adaline, and the coding of a table for them."""

from typing import Any

import numpy as np

from dendrum._fitted import record_of
from dendrum.estimators.linear.base import LinearClassifier, LinearState
from dendrum.estimators.linear.encoded import Coding
from dendrum.estimators.linear.perceptron import Perceptron
from dendrum.storage.checks import Fields, State, require
from dendrum.storage.layout import Layout
from dendrum.storage.schema import checked_labels, describe_schema, restore_schema


def _describe_state(record: LinearState, for_pickle: bool) -> State:
    return {
        "columns": describe_schema(record.schema),
        "units": record.units,
        "seed": record.seed,
        "lags": record.lags if len(record.lags) else None,
        "n_seen": int(record.n_seen),
    }


def _restore_state(state: Fields) -> LinearState:
    schema = restore_schema(state)
    require(all(column.kind == "numeric" for column in schema.columns), "a column isn't numeric")
    units = state.finite("units", None, len(schema.columns) + 1)
    lags = state.finite("lags", *units.shape) if state.has("lags") else np.zeros((0, 0))
    n_seen = state.integer("n_seen") if state.has("n_seen") else 0
    return LinearState(schema, state.integer("seed"), units, lags, n_seen)


def _describe_weights(model: Any) -> State:
    floats = ("coef", "intercept", "coef_history", "intercept_history")
    state = {
        "classes": model.classes_,
        **{n: np.asarray(vars(model)[f"{n}_"], float) for n in floats if f"{n}_" in vars(model)},
        "n_iter": int(model.n_iter_),
        "converged": bool(model.converged_),
    }
    if isinstance(model, Perceptron):
        return state | {"errors": model.errors_}
    return state | {"losses": model.losses_, "eta": model.eta_}


def _restore_weights(model: Any, state: Fields) -> None:
    model.classes_, n_features = (
        checked_labels(state.get("classes", np.ndarray)),
        model.n_features_in_,
    )
    n_units = 1 if len(model.classes_) == 2 else len(model.classes_)
    require(len(record_of(model).units) == n_units, "'units' has the wrong shape")
    model.coef_ = state.finite("coef", n_units, n_features)
    model.intercept_ = state.finite("intercept", n_units)
    if state.has("coef_history"):
        model.coef_history_ = state.finite("coef_history", None, n_units, n_features)
        n_epochs = len(model.coef_history_)
        model.intercept_history_ = state.finite("intercept_history", n_epochs, n_units)
    model.n_iter_, model.converged_ = state.integer("n_iter"), state.get("converged", bool)
    if isinstance(model, Perceptron):
        model.errors_ = state.array("errors", np.int64, None)
    else:
        model.losses_ = state.array("losses", np.float64, None)
        model.eta_ = state.get("eta", float | None)


def _describe_coding(coding: Coding, for_pickle: bool) -> State:
    arrays = {"fill": coding.fill, "center": coding.center, "scale": coding.scale}
    return {"columns": describe_schema(coding.schema), **arrays}


def _restore_coding(state: Fields) -> Coding:
    schema = restore_schema(state)
    arrays = (state.finite(name, len(schema.columns)) for name in ("fill", "center", "scale"))
    coding = Coding(schema, *arrays)
    require(coding.scale.all(), "a column's scale is zero")
    return coding


def _describe_inner(model: Any) -> State:
    return {"estimator": model.estimator_}


def _restore_inner(model: Any, state: Fields) -> None:
    model.estimator_ = state.get("estimator", LinearClassifier)
    n_inputs = getattr(model.estimator_, "n_features_in_", None)
    require(n_inputs == record_of(model).starts()[-1], "the weights don't match the columns")


LINEAR = Layout(
    "linear", LinearState, _describe_state, _restore_state, _describe_weights, _restore_weights
)
ENCODED = Layout(
    "encoded_linear", Coding, _describe_coding, _restore_coding, _describe_inner, _restore_inner
)
