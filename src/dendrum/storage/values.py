"""Python values as JSON and back. What JSON lacks becomes an object with one key, a ``$tag``."""

import math
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dendrum.interop.private import ReplayedDraw
from dendrum.model.stored.fields import NewerFileError, PerRow, require
from dendrum.model.stored.forests import describe_forest
from dendrum.model.stored.registry import is_storable
from dendrum.model.trees.forest import Forest
from dendrum.storage.archive import PLAIN_DTYPE
from dendrum.storage.models import describe_model

_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def _bit_generator(state: dict[str, Any]) -> Any:
    name = state["bit_generator"]
    require(name in _BIT_GENERATORS, "a random generator is of an unknown kind")
    # NumPy reads its buffers at these places without checking them.
    places = (state["state"].get("pos", 0), state.get("buffer_pos", 0))
    require(0 <= places[0] <= 624 and 0 <= places[1] <= 4, "a random generator is garbled")
    generator = getattr(np.random, name)(0)
    generator.state = state
    return generator


def _random_state(state: dict[str, Any]) -> np.random.RandomState:
    random = np.random.RandomState(_bit_generator(state))
    random.set_state(state)
    return random


def _mapping(pairs: list[Any]) -> dict[Any, Any]:
    require(all(isinstance(pair, list) for pair in pairs), "a dict is garbled")
    return dict(pairs)


# Each type's tag, the plainer value that stands for it, and the way back.
_TAGGED: dict[type, tuple[str, Callable[[Any], Any], Callable[[Any], Any]]] = {
    float: ("$float", repr, float),
    tuple: ("$tuple", list, tuple),
    set: ("$set", lambda items: sorted(items, key=repr), set),
    dict: ("$dict", lambda entries: list(map(list, entries.items())), _mapping),
    range: ("$range", lambda span: [span.start, span.stop, span.step], lambda ends: range(*ends)),
    bytes: ("$bytes", bytes.hex, bytes.fromhex),
    Decimal: ("$decimal", str, Decimal),
    date: ("$date", date.isoformat, date.fromisoformat),
    time: ("$time", time.isoformat, time.fromisoformat),
    datetime: ("$datetime", datetime.isoformat, datetime.fromisoformat),
    timedelta: (
        "$timedelta",
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: timedelta(*parts),
    ),
    np.random.RandomState: (
        "$random_state",
        lambda random: random.get_state(legacy=False),
        _random_state,
    ),
    np.random.Generator: (
        "$generator",
        lambda random: random.bit_generator.state,
        lambda state: np.random.Generator(_bit_generator(state)),
    ),
}
_READERS: dict[str, Callable[[Any], Any]] = {
    **{tag: read for tag, _, read in _TAGGED.values()},
    "$scalar": lambda array: array.flat[0],
    "$objects": lambda items: np.fromiter(items, object),
}


def to_json(value: Any, arrays: list[NDArray[Any]], where: str) -> Any:
    """The JSON for a value, whose arrays are added to ``arrays``. ``where`` is for refusals."""
    kind = type(value)
    if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
        return value
    if kind is list:
        return [to_json(item, arrays, where) for item in value]
    if isinstance(value, Mapping):
        if all(type(key) is str and not key.startswith("$") for key in value):
            kept = ((key, item) for key, item in value.items() if not isinstance(item, PerRow))
            return {key: to_json(item, arrays, key) for key, item in kept}
        kind = dict
    if kind in _TAGGED:
        tag, simplify, _ = _TAGGED[kind]
        return {tag: to_json(simplify(value), arrays, where)}
    if kind is ReplayedDraw:
        return int(value)
    if kind is Forest:
        return to_json(describe_forest(value, compact=True), arrays, where)
    if is_storable(kind):
        return {"$model": to_json(describe_model(value), arrays, where)}
    if hasattr(kind, "__array__"):
        array = np.asarray(value)
        if array.dtype.kind in "OT" and array.ndim == 1:
            return {"$objects": to_json(array.tolist(), arrays, where)}
        if PLAIN_DTYPE.fullmatch(array.dtype.newbyteorder("<").str):
            arrays.append(array)
            reference = {"$array": len(arrays) - 1}
            return {"$scalar": reference} if isinstance(value, np.generic) else reference
    raise UnsavableError(value, where)


def from_json(value: Any, arrays: dict[int, NDArray[Any]], restore: Callable[[Any], Any]) -> Any:
    """The value for some JSON. It uses up its ``arrays``, so none can be multiplied.

    ``restore`` makes a model from its description.
    """
    if isinstance(value, list):
        return [from_json(item, arrays, restore) for item in value]
    if not isinstance(value, dict):
        return value
    entries = {key: from_json(item, arrays, restore) for key, item in value.items()}
    tag = next(iter(entries), "")
    if not tag.startswith("$"):
        return entries
    if tag == "$array":
        require(entries[tag] in arrays, "it refers to an array that isn't there")
        return arrays.pop(entries[tag])
    if tag == "$model":
        return restore(entries[tag])
    if tag not in _READERS:
        raise NewerFileError(f"it holds a value of the unknown type {tag!r}")
    # A range or an empty array could be of any length without taking room in the file.
    require(tag == "$scalar" or isinstance(entries[tag], list | str | dict), "a value is garbled")
    return _READERS[tag](entries[tag])


class UnsavableError(ValueError, TypeError):
    """Something that a model file can't hold."""

    def __str__(self) -> str:
        value, where = self.args
        kind = f"{type(value).__module__}.{type(value).__qualname__}".removeprefix("builtins.")
        if hasattr(value, "fit"):
            advice = "It holds only Dendrum's own estimators. Use pickle or joblib for this model."
        elif callable(value):
            advice = "It holds no code. Replace the function first, as with set_params."
        else:
            advice = "Use plain numbers, text or dates there."
        return f"A model file can't hold the {kind} in {where!r}. {advice}"
