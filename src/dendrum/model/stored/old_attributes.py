"""The records of estimators that earlier releases pickled.

Those pickles kept some or all of a model's state in its attributes. Once that is gathered under
the names that a file of the same format has, it takes the same migrations as that file.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from dendrum.model.stored.fields import Fields, State
from dendrum.model.stored.migrations import upgrade
from dendrum.model.stored.pickles import OldRecord
from dendrum.model.stored.registry import MODELS, find_record_class, is_storable

Attributes = dict[str, Any]


def upgrade_attributes(estimator: type, attributes: Attributes) -> Attributes:
    """The attributes of an unpickled estimator, with a record of today if it was fitted."""
    old = attributes.get("_record")
    if old is not None and not isinstance(old, OldRecord):
        return attributes
    name = next(base.__name__ for base in estimator.__mro__ if is_storable(base))
    kind, attributes = MODELS[name], dict(attributes)
    if old is None:
        mark, gather = _FORMAT_1.get(kind, (None, dict))
        if mark not in attributes:
            return attributes
        old = OldRecord(1, gather(attributes))
    state = upgrade(kind, _public_state(kind, attributes) | old.state, attributes, old.version)
    return attributes | {"_record": find_record_class(kind).restore(Fields(state, pickled=True))}


def _public_state(kind: str, attributes: Attributes) -> State:
    """What a file has, and a pickle left to the public attributes."""
    if kind == "bag":
        names = {"estimator": "estimator_", "members": "estimators_"}
        names["features"] = "estimators_features_"
        return {entry: attributes[name] for entry, name in names.items()}
    if kind in ("linear", "encoded_linear", "search"):
        return {name[:-1]: value for name, value in attributes.items() if name.endswith("_")}
    return {}


def _trees(attributes: Attributes) -> State:
    trees, classes = attributes.pop("_forest"), attributes.pop("_classes")
    names = attributes.pop("_class_names", classes)
    state = {
        "columns": attributes.pop("_schema"),
        "classes": classes,
        "class_names": None if names is classes else names,
        "max_features": int(attributes["max_features_"]),
        "trees": trees,
        "hard_voting": attributes.pop("_voter") is not trees,
    }
    if leaves := attributes.pop("_leaves", None):
        starts, *by_row = leaves
        state["leaves"] = dict(zip(("rows", "weights", "ranks", "targets"), by_row, strict=True))
        state["leaves"]["sizes"] = np.diff(starts).astype(np.int32)
    if "_seed" in attributes:
        state |= _ensemble(attributes, attributes.pop("_sampling", None))
    return state


def _bag(attributes: Attributes) -> State:
    samplings = attributes.pop("_samplings")
    return {
        "names": attributes.pop("_labels"),
        "n_features": attributes["n_features_in_"],
        "n_outputs": attributes.pop("_n_outputs"),
        "classes": attributes.get("classes_"),
        "samplings": list(map(vars, samplings)),
        "n_members": len(samplings),
        **_ensemble(attributes, samplings[-1] if samplings else None),
    }


def _ensemble(attributes: Attributes, sampling: object) -> State:
    """The draw, and the out-of-bag results."""
    calibration = attributes.pop("_calibration", None)
    if calibration is not None:
        calibration = dict(zip(("scores", "coverages", "floor"), calibration, strict=True))
    by_row = attributes.get("oob_prediction_", attributes.get("oob_decision_function_"))
    return {
        "seed": attributes.pop("_seed"),
        "digest": attributes.pop("_digest", None),
        "sampling": sampling and vars(sampling),
        "calibration": calibration,
        "oob_score": attributes.get("oob_score_", calibration and np.nan),
        "oob_predictions": by_row,
    }


def _private(attributes: Attributes) -> State:
    """Private attributes that have their entries' names."""
    names = ("_seed", "_units", "_lags", "_n_seen", "_fill", "_center", "_scale")
    state = {name[1:]: attributes.pop(name) for name in names if name in attributes}
    return state | {"columns": attributes.pop("_schema")}


# For each kind of the first release, an attribute that only a fitted model has, and its state.
_FORMAT_1: dict[str, tuple[str, Callable[[Attributes], State]]] = {
    "trees": ("_forest", _trees),
    "quantiles": ("_forest", _trees),
    "bag": ("_samplings", _bag),
    "linear": ("_units", _private),
    "encoded_linear": ("_fill", _private),
    "search": ("best_estimator_", lambda attributes: {}),
}
