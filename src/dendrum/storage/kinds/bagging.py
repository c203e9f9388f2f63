"""Bags, whose members are stored as models of their own."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from dendrum._fitted import Estimator, record_of
from dendrum.model.record import FittedBag
from dendrum.storage import draws
from dendrum.storage.checks import Fields, State, require
from dendrum.storage.layout import Layout, is_fitted
from dendrum.storage.schema import checked_labels


def _describe(record: FittedBag, for_pickle: bool) -> State:
    state = {
        **draws.describe_draw(record.draw, for_pickle),
        **draws.describe_oob(record.oob, for_pickle),
        "n_features": record.n_features,
        "names": record.names,
        "n_outputs": record.n_outputs,
        "classes": record.classes[0] if record.classes else None,
    }
    # The members of one draw share its plan, which is stored already.
    if for_pickle and record.draw.sampling is None:
        plans = {id(plan): draws.describe_sampling(plan) for plan in record.samplings}
        state["samplings"] = [plans[id(plan)] for plan in record.samplings]
    elif for_pickle:
        state["n_members"] = len(record.samplings)
    return state


def _restore(state: Fields) -> FittedBag:
    n_features, n_outputs = state.integer("n_features", 1), state.integer("n_outputs", 1)
    names = state.list("names", str) if state.has("names") else None
    require(names is None or len(names) == n_features, "the names don't match the features")
    classes = [checked_labels(state.get("classes", np.ndarray))] if state.has("classes") else []
    draw, samplings = draws.restore_draw(state), []
    if draw.sampling is not None:
        samplings = [draw.sampling] * state.integer("n_members")
    elif state.pickled:
        samplings = list(map(draws.restore_sampling, state.list("samplings", dict)))
    oob = draws.restore_oob(state, n_outputs)
    return FittedBag(names, n_features, n_outputs, classes, draw, samplings, oob)


def _describe_members(model: Any) -> State:
    return {
        "estimator": model.estimator_,
        "members": list(model.estimators_),
        "features": np.concatenate(model.estimators_features_).astype(np.int32),
    }


def _restore_members(model: Any, state: Fields) -> None:
    require(
        bool(record_of(model).classes) == is_classifier(model), "the classes don't suit the task"
    )
    model.estimator_ = state.get("estimator", Estimator)
    model.estimators_ = members = state.list("members", Estimator)
    require(members and all(map(is_fitted, members)), "a member is missing")
    ends = np.cumsum([member.n_features_in_ for member in members])
    features = state.indices("features", model.n_features_in_, ends[-1])
    model.estimators_features_ = np.split(features.astype(np.int64), ends[:-1])
    if is_classifier(model):
        known = [np.asarray(getattr(member, "classes_", 0)) for member in members]
        are_places = all(k.ndim < 2 and np.isin(k, range(model.n_classes_)).all() for k in known)
        require(are_places, "a member has a class that the bag lacks")


BAG = Layout("bag", FittedBag, _describe, _restore, _describe_members, _restore_members)
