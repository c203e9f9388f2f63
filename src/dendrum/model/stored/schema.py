"""The stored form of a model's columns and classes."""

from dataclasses import replace
from typing import Any, get_args

from numpy.typing import NDArray

from dendrum.model.stored.fields import Fields, NewerFileError, State, require
from dendrum.schema.attributes import describe_cell_format, restore_cell_format
from dendrum.schema.calendar import PARTS, Part
from dendrum.schema.cell_formats import PLAIN, CellFormat
from dendrum.schema.cells import Level
from dendrum.schema.columns import Column
from dendrum.schema.schema import Schema
from dendrum.schema.vectors import Kind


def describe_schema(schema: Schema) -> list[State]:
    """The entry "columns" of a model's state."""
    entries: list[State] = []
    for column in schema.columns:
        entries.append({"name": column.name, "kind": column.kind})
        if column.kind == "categorical":
            entries[-1].update(levels=list(column.levels), ordered=column.ordered)
        if column.reason:
            entries[-1]["reason"] = column.reason
        if column.zone:
            entries[-1]["zone"] = column.zone
        for key, code in (("gap_code", column.gap_code), ("unseen_code", column.unseen_code)):
            if code is not None:
                entries[-1][key] = code
        if column.kind == "categorical" or column.cell_format != PLAIN:
            entries[-1]["spelling"] = describe_cell_format(column.cell_format)
    for part in schema.calendar:
        entries[part.column].setdefault("calendar", []).append(part.name)
    return entries


def restore_schema(state: Fields) -> Schema:
    """The schema in a model's state. What format 1 lacks must be optional here."""
    columns: list[Column] = []
    calendar: list[Part] = []
    for fields in map(Fields, state.list("columns", dict)):
        column = Column(fields.get("name", str | None), fields.get("kind", str))
        require(column.kind in get_args(Kind), "a column is of an unknown kind")
        if column.kind == "categorical":
            levels = tuple(fields.list("levels", Level))
            require(len(set(levels)) == len(levels), "a category repeats a level")
            column = replace(column, levels=levels, ordered=fields.get("ordered", bool))
            gap, unseen = (_code(fields, key, len(levels)) for key in ("gap_code", "unseen_code"))
            column = replace(column, gap_code=gap, unseen_code=unseen)
        if column.kind == "ignored":
            column = replace(column, reason=fields.get("reason", str))
        if fields.has("spelling"):
            column = replace(column, cell_format=restore_cell_format(fields.get("spelling", dict)))
        elif column.kind == "categorical":
            column = replace(column, cell_format=CellFormat(exact_levels=True))
        if fields.has("zone"):
            column = replace(column, zone=fields.get("zone", str))
        if fields.has("calendar"):
            require(column.kind == "datetime", "a column that is no date has a calendar")
            calendar += _restore_parts(fields.list("calendar", str), len(columns))
        columns.append(column)
    require(len({column.name is None for column in columns}) == 1, "some columns are missing")
    return Schema(tuple(columns), calendar=tuple(calendar))


def _restore_parts(names: list[str], column: int) -> list[Part]:
    if unknown := set(names) - PARTS.keys():
        raise NewerFileError(f"a date has the unknown part {unknown.pop()!r}")
    return [Part(column, name) for name in names]


def _code(fields: Fields, key: str, n_levels: int) -> int | None:
    code = fields.get(key, int) if fields.has(key) else None
    require(code is None or 0 <= code < n_levels, "a category's stand-in is not a level")
    return code


def checked_labels(labels: NDArray[Any]) -> NDArray[Any]:
    """The classes of one output."""
    require(labels.ndim == 1 and len(labels) > 0, "the classes have the wrong shape")
    return labels
