"""Cell formats as plain data, for model files and for data frames.

A frame from `read_table` carries its file's cell formats to the model that is fitted on it. They
travel in the frame's ``attrs`` as one JSON string, because pandas copies ``attrs`` deeply in every
operation and writes them as JSON into Parquet files.
"""

import json
from collections.abc import Hashable, Mapping
from functools import lru_cache
from typing import Any

from dendrum.schema.cell_formats import DATE_ORDERS, PLAIN, CellFormat
from dendrum.schema.times import CLOCKS

# Model files and Parquet files hold these names.
_KEY = "spellings"
_STORED_NAMES = {"drop_invalid": "drop_strays"}
_CHOICES = {
    "decimal": (None, ".", ","),
    "time": ("", "hours", "seconds", "ticks"),
    "clock": (None, *CLOCKS),
    "date_order": (None, *DATE_ORDERS),
    "last_year": range(10_000),
}


def describe_cell_format(cell_format: CellFormat) -> dict[str, Any]:
    """The fields of a cell format that differ from the defaults, as plain data."""
    fields = zip(CellFormat._fields, cell_format, PLAIN, strict=True)
    return {
        _STORED_NAMES.get(name, name): list(value) if isinstance(value, tuple) else value
        for name, value, default in fields
        if value != default
    }


def restore_cell_format(fields: object) -> CellFormat:
    """The cell format that `describe_cell_format` described. Anything else raises a ValueError."""
    if isinstance(fields, dict):
        names = {stored: name for name, stored in _STORED_NAMES.items()}
        fields = {names.get(key, key): value for key, value in fields.items()}
    if not isinstance(fields, dict) or not all(map(_is_valid, fields, fields.values())):
        raise ValueError("a column's cell format is garbled")
    return CellFormat(**fields)._replace(missing=tuple(fields.get("missing", ())))


def cell_format_of_release_1(layout: Mapping[str, Any], name: str) -> CellFormat:
    """A column's rules from the ``habits`` that format 1 kept in the notes of a model file."""
    unit = dict(layout["units"]).get(name, "")
    is_clock = unit == "h:mm"
    # Only Parquet can have held durations, and neither it nor a workbook has a separator.
    may_be_ticks = not unit and layout["separator"] is None
    fields = {
        "decimal": layout["decimal"],
        "unit": "" if is_clock else unit,
        "time": "hours" if is_clock else "ticks" if may_be_ticks else "",
        "clock": "h:mm" if is_clock else None,
        "date_order": dict(layout["date_orders"]).get(name),
        "missing": layout["missing"],
    }
    return restore_cell_format(fields)


def write_cell_formats(attrs: dict[Hashable, Any], cell_formats: Mapping[str, CellFormat]) -> None:
    """Put the cell formats of some columns in a frame's ``attrs``."""
    described = {
        name: describe_cell_format(one) for name, one in cell_formats.items() if one != PLAIN
    }
    if described:
        attrs[_KEY] = json.dumps(described)


def read_cell_formats(attrs: Mapping[Hashable, Any]) -> Mapping[str, CellFormat]:
    """The cell formats in a frame's ``attrs``, by the name of the column."""
    text = attrs.get(_KEY)
    return _parse(text) if isinstance(text, str) else {}


@lru_cache(maxsize=4)
def _parse(text: str) -> Mapping[str, CellFormat]:
    try:
        return {name: restore_cell_format(fields) for name, fields in json.loads(text).items()}
    except (ValueError, AttributeError):
        return {}  # The user keeps something of their own under that key.


def _is_valid(name: str, value: object) -> bool:
    if name == "missing":
        return isinstance(value, list) and all(isinstance(marker, str) for marker in value)
    if name in _CHOICES:
        return isinstance(value, str | int | None) and value in _CHOICES[name]
    return name in CellFormat._fields and type(value) is type(getattr(PLAIN, name))
