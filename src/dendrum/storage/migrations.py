"""Bringing the state of a model in an older format up to the present one."""

from typing import Any

from dendrum.schema.attributes import cell_format_of_release_1, describe_cell_format
from dendrum.storage.checks import Fields, State

_HABITS = {"separator", "decimal", "missing", "units", "date_orders"}


def upgrade(state: State, parameters: dict[str, Any], version: int) -> State:
    """A model's state in the present format. Entries that a format only added need no step."""
    if version < 2 and "digest" in state:
        state = state | draw_of_format_1(parameters, state["digest"])
    return state


def draw_of_format_1(parameters: dict[str, Any], digest: Any) -> State:
    """An ensemble's "draw" and "digest". Format 1 left the draw to the model's parameters."""
    rule = {
        "replace": parameters["bootstrap"],
        "max_samples": parameters["max_samples"],
        "scheme": parameters.get("sampling", "uniform"),
        "class_weight": parameters.get("class_weight"),
        "weighting": "multiply",
    }
    # A checksum of -1 marked a bag whose members came from different draws.
    is_mixed = isinstance(digest, dict) and digest.get("X") == -1
    return {"draw": rule, "digest": None if is_mixed else digest}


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
