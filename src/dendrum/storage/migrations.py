"""Bringing the state of a model in an older format up to the present one."""

from typing import Any

from dendrum.storage.checks import State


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
