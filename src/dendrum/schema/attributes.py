"""Spellings as plain data, for model files and for data frames.

A frame from `read_table` carries its file's spellings to the model that is fitted on it. They
travel in the frame's ``attrs`` as one JSON string, because pandas copies ``attrs`` deeply in every
operation and writes them as JSON into Parquet files.
"""

import json
from collections.abc import Hashable, Mapping
from functools import lru_cache
from typing import Any

from dendrum.schema.spelling import DATE_ORDERS, PLAIN, Spelling
from dendrum.schema.times import CLOCKS

_KEY = "spellings"
_CHOICES = {
    "decimal": (None, ".", ","),
    "time": ("", "hours", "seconds", "ticks"),
    "clock": (None, *CLOCKS),
    "date_order": (None, *DATE_ORDERS),
    "last_year": range(10_000),
}


def describe_spelling(spelling: Spelling) -> dict[str, Any]:
    """The fields of a spelling that differ from the defaults, as plain data."""
    fields = zip(Spelling._fields, spelling, PLAIN, strict=True)
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value, default in fields
        if value != default
    }


def restore_spelling(fields: object) -> Spelling:
    """The spelling that `describe_spelling` described. Anything else raises a ValueError."""
    if not isinstance(fields, dict) or not all(map(_is_valid, fields, fields.values())):
        raise ValueError("a column's spelling is garbled")
    return Spelling(**fields)._replace(missing=tuple(fields.get("missing", ())))


def spelling_of_format_1(habits: Mapping[str, Any], name: str) -> Spelling:
    """A column's rules from the ``habits`` that format 1 kept in the notes of a model file."""
    unit = dict(habits["units"]).get(name, "")
    is_clock = unit == "h:mm"
    # Only Parquet can have held durations, and neither it nor a workbook has a separator.
    may_be_ticks = not unit and habits["separator"] is None
    fields = {
        "decimal": habits["decimal"],
        "unit": "" if is_clock else unit,
        "time": "hours" if is_clock else "ticks" if may_be_ticks else "",
        "clock": "h:mm" if is_clock else None,
        "date_order": dict(habits["date_orders"]).get(name),
        "missing": habits["missing"],
    }
    return restore_spelling(fields)


def write_spellings(attrs: dict[Hashable, Any], spellings: Mapping[str, Spelling]) -> None:
    """Put the spellings of some columns in a frame's ``attrs``."""
    described = {name: describe_spelling(one) for name, one in spellings.items() if one != PLAIN}
    if described:
        attrs[_KEY] = json.dumps(described)


def read_spellings(attrs: Mapping[Hashable, Any]) -> Mapping[str, Spelling]:
    """The spellings in a frame's ``attrs``, by the name of the column."""
    text = attrs.get(_KEY)
    return _parse(text) if isinstance(text, str) else {}


@lru_cache(maxsize=4)
def _parse(text: str) -> Mapping[str, Spelling]:
    try:
        return {name: restore_spelling(fields) for name, fields in json.loads(text).items()}
    except (ValueError, AttributeError):
        return {}  # The user keeps something of their own under that key.


def _is_valid(name: str, value: object) -> bool:
    if name == "missing":
        return isinstance(value, list) and all(isinstance(marker, str) for marker in value)
    if name in _CHOICES:
        return isinstance(value, str | int | None) and value in _CHOICES[name]
    return name in Spelling._fields and type(value) is type(getattr(PLAIN, name))
