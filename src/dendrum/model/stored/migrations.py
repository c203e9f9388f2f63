"""Bringing the state of a model in an older format up to the present one, a format at a time.

Files and pickles both come through `upgrade`. Entries that a format only added need no step.
"""

from typing import Any

import numpy as np

from dendrum.model.stored.fields import Fields, State
from dendrum.schema.attributes import cell_format_of_release_1, describe_cell_format

_HABITS = {"separator", "decimal", "missing", "units", "date_orders"}


def upgrade(kind: str, state: State, parameters: dict[str, Any], version: int) -> State:
    """The state of a ``kind`` of record in the present format, given its model's parameters."""
    for step in (_from_format_1, _from_format_2)[version - 1 :]:
        state = step(kind, state, parameters)
    return state


def _from_format_1(kind: str, state: State, parameters: dict[str, Any]) -> State:
    """Format 1 left an ensemble's draw to the model's parameters."""
    if "digest" not in state:
        return state
    sampling, digest = state.get("sampling"), state["digest"]
    by_chances = sampling is not None and sampling.get("chances") is not None
    rule = {
        "replace": parameters["bootstrap"],
        "max_samples": parameters["max_samples"],
        "scheme": parameters.get("sampling", "uniform"),
        "class_weight": parameters.get("class_weight"),
        "weighting": "chances" if by_chances else "multiply",
    }
    # A checksum of -1 marked a bag whose members came from different draws.
    if digest is None or (isinstance(digest, dict) and digest.get("X") == -1):
        sampling = digest = None
    return state | {"draw": rule, "digest": digest, "sampling": sampling}


def _from_format_2(kind: str, state: State, parameters: dict[str, Any]) -> State:
    state = _without_raw_nodes(state)
    return _bag_of_format_2(state, parameters) if kind == "bag" else state


def _bag_of_format_2(state: State, parameters: dict[str, Any]) -> State:
    """A bag left its voting to its parameters, and a file had its members' features end to end."""
    features = state["features"]
    if isinstance(features, np.ndarray):
        ends = np.cumsum([member.n_features_in_ for member in state["members"]])
        features = np.split(features.astype(np.int64), ends[:-1])
    return state | {"features": features, "hard_voting": parameters.get("voting") == "hard"}


def _without_raw_nodes(value: Any) -> Any:
    """Until format 3, a pickle had each forest's arrays as they then were in memory."""
    if type(value) is list:
        return list(map(_without_raw_nodes, value))
    if type(value) is not dict:
        return value
    if not {"nodes", "node_starts"} <= value.keys():
        return {name: _without_raw_nodes(item) for name, item in value.items()}
    # A leaf had a NaN for its threshold. A slot was 2 * feature, plus 1 if gaps went right.
    is_branch = ~np.isnan(value["nodes"]["threshold"])
    threshold, slot = (value["nodes"][name][is_branch] for name in ("threshold", "slot"))
    records = {name: value[name] for name in ("rows", "weight", "impurity", "columns", "values")}
    return {
        "criterion": value["criterion"],
        "n_outputs": len(value["n_classes"]),
        "is_branch": is_branch,
        "missing_left": (slot & 1) == 0,
        "positions": value["positions"],
        "cuts": {"feature": slot >> 1, "threshold": threshold},
        "records": records | {"lengths": np.diff(value["starts"]).astype(np.int32)},
    }


def move_habits(model: State, notes: State) -> None:
    """Put the rules of reading into a model's columns. Format 1 had them in the file's notes.

    ``model`` is the JSON in the file, and ``notes`` are as ``dendrum fit`` or a user wrote them.
    """
    habits = notes.get("habits")
    if not (isinstance(habits, dict) and habits.keys() >= _HABITS):
        return
    state = Fields(model).part("$model").part("state")
    for column in state.list("columns", dict) if state.has("columns") else ():
        column["spelling"] = describe_cell_format(cell_format_of_release_1(habits, column["name"]))
