"""Reading a whole file, and deciding what to learn from it."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dendrum.schema import kinds
from dendrum.schema.attributes import describe_cell_format, write_cell_formats
from dendrum.schema.cell_formats import CellFormat
from dendrum.schema.conventions import settle_century, settle_formats
from dendrum.schema.notices import InputError, Notice, either
from dendrum.tables import ambiguities, totals
from dendrum.tables.blocks import Block, OpenFile
from dendrum.tables.body import Notify
from dendrum.tables.file_column import FileColumn, file_columns
from dendrum.tables.opening import open_file
from dendrum.tables.options import Options, as_kind, find_column, quote
from dendrum.tables.target import Target, find_target, read_target
from dendrum.tables.values import (
    find_kind,
    is_whole,
    missing_words,
    read_labels,
    read_values,
    reason_to_leave_out,
)


@dataclass
class TrainingTable:
    """A file's columns, and what was decided about them.

    Each column of ``frame`` is the target, or in ``features`` with its kind, or in ``ignored``
    with the reason. ``lines`` has each row's place in the file, which ``noun`` calls a line or a
    row. ``layout`` is plain data on the file and its target, to save in a model's notes. The frame
    carries the ``cell_formats`` too, and passes them on to any model that is fitted on it.
    """

    frame: pd.DataFrame
    lines: np.ndarray
    noun: str
    notices: list[Notice]
    layout: dict[str, Any]
    cell_formats: dict[str, CellFormat]
    features: dict[str, str] = field(default_factory=dict)
    ignored: dict[str, str] = field(default_factory=dict)
    target: Target | None = None
    # The columns as the file has them, if `read_training` was asked to keep those.
    cells: dict[str, FileColumn] = field(default_factory=dict)

    @property
    def texts(self) -> list[str]:
        """The columns that are ignored as free text."""
        return [name for name, why in self.ignored.items() if why in kinds.TEXT_REASONS]

    def use_text(self) -> None:
        """Make features of the columns of free text, for a model that can learn from them."""
        found = self.features | dict.fromkeys(self.texts, "text")
        self.features = {name: found[name] for name in self.frame.columns if name in found}
        self.ignored = {name: why for name, why in self.ignored.items() if name not in found}

    def find(self, key: str | int) -> str:
        """Return the column with a name in any letter case, or at a position (1 first, -1 last)."""
        names = list(self.frame.columns)
        return names[find_column(names, key)]


def read_training(
    path: str | os.PathLike[str],
    options: Options | None = None,
    target: str | int | None = None,
    task: str | None = None,
    groups: str | int | None = None,
    *,
    keep_cells: bool = False,
    is_sample: bool = False,
) -> TrainingTable:
    """Read a file.

    The column ``groups`` is read as labels, so that no two different cells become one value.
    ``keep_cells`` is for a copy of the table, which keeps its empty rows and columns too. If the
    file ``is_sample`` of the user's own, messages say so beside a row's number.
    """
    options = options or Options()
    notices: list[Notice] = []
    with open_file(path, options, notices.append, keep_empty=keep_cells) as source:
        columns = _read_columns(source._replace(noun="sampled row") if is_sample else source)
    if not keep_cells:
        columns = _without_margins(columns, source, notices.append)
    names = [cells.name for cells in columns]
    target_name = None if target is None else find_target(columns, target, source.header)
    declared = {names[find_column(names, key)]: kind for key, kind in options.kinds.items()}
    found = _find_kinds(columns, source.separator, options, declared)
    may_have_totals = options.skipping.guess and not source.stores_types
    if may_have_totals:
        amounts = [cells for cells in columns if found[cells.name] == "numeric"]
        if (rows := totals.find_totals(columns, amounts)).any():
            notices.append(totals.describe_totals(columns[0], rows))
            columns = [cells.without(rows) for cells in columns]
            found = _find_kinds(columns, source.separator, options, declared)
    if groups is not None:
        column = columns[find_column(names, groups)]
        if found[column.name] == "numeric" and not _are_plain_integers(column):
            found[column.name] = "categorical"
    if target_name and source.stores_types and found[target_name] == "numeric" and not task:
        # Where numbers have a type of their own, a target of a few that are text holds labels.
        cells = columns[names.index(target_name)]
        if 0 < len(cells.sample) <= kinds.MOST_STEPS and not cells.is_declared:
            found[target_name] = "categorical"
    for cells in columns:
        _finish_format(cells, found[cells.name], source.separator, options)
    formats = {cells.name: cells.cell_format.for_kind(found[cells.name]) for cells in columns}
    layout = {
        "separator": source.separator,
        "columns": names,
        "header": source.header,
        "target": target_name,
        "target_spelling": describe_cell_format(formats[target_name]) if target_name else {},
    }
    table = TrainingTable(
        pd.DataFrame(), columns[0].lines, columns[0].noun, notices, layout, formats
    )
    table.cells = dict(zip(names, columns, strict=True)) if keep_cells else {}
    _fill(table, columns, found, task, options, stores_types=source.stores_types)
    undeclared = [name for name in table.features if name not in declared]
    notices.extend(ambiguities.describe_markers(table.frame[undeclared]))
    if may_have_totals:
        notices.extend(totals.describe_suspects(columns, table.frame))
    return table


def _read_columns(source: OpenFile) -> list[FileColumn]:
    arrays, lines = zip(*source.blocks, strict=True)
    joined = [pa.chunked_array(parts) for parts in zip(*arrays, strict=True)]
    columns = file_columns(source, Block(joined, np.concatenate(lines)))
    if not len(columns[0].lines):
        raise ValueError("The file has a header but no rows of data.")
    return columns


def _without_margins(
    columns: list[FileColumn], source: OpenFile, notify: Notify
) -> list[FileColumn]:
    """Leave out the columns with neither a name nor a value."""
    if source.header:
        kept = [c for c in columns if not (c.name.startswith("Unnamed: ") and c.is_empty)]
    else:
        used = [index for index, cells in enumerate(columns) if not cells.is_empty] or [0]
        kept = columns[used[0] : used[-1] + 1]
        for cells, name in zip(kept, source.names, strict=False):
            cells.name = name
    if count := len(columns) - len(kept):
        problem = f"Skipped {count} column{'s' * (count > 1)} with no name and no values."
        notify(Notice("columns_skipped", problem))
    return kept


def _find_kinds(
    columns: list[FileColumn], separator: str | None, options: Options, declared: Mapping[str, str]
) -> dict[str, str]:
    """Settle how each column writes its values, and return its kind."""
    given = CellFormat(
        decimal=options.decimal,
        clock=options.clock,
        date_order=options.date_order,
        missing=tuple(options.missing),
    )
    settle_formats(columns, separator, given, [n for n in declared if declared[n] == "numeric"])
    for cells in columns:
        cells.is_declared = cells.name in declared
    return {cells.name: declared.get(cells.name) or find_kind(cells) for cells in columns}


def _are_plain_integers(cells: FileColumn) -> bool:
    """Whether a column's cells are whole numbers that lose nothing as floats."""
    numbers, invalid = cells.numbers
    return is_whole(numbers[~np.isnan(numbers)]) and not (invalid.any() or kinds.find_code(cells))


def _finish_format(cells: FileColumn, kind: str, separator: str | None, options: Options) -> None:
    """Settle the rules that apply only to numbers, or only to dates."""
    if kind == "datetime":
        cells.known = cells.is_declared
        settle_century(cells, options.last_year)
    elif kind == "numeric":
        cells.refuse_thousands(separator)
    else:
        return
    if cells.stores_durations:
        cells.cell_format = cells.cell_format._replace(time="seconds")
    # Whoever names the kind of a column accepts that cells of another kind are missing.
    cells.cell_format = cells.cell_format._replace(drop_invalid=cells.is_declared)
    invalid = cells.invalid(kind) if cells.is_declared else np.zeros(0, bool)
    if invalid.any() and pd.isna(cells.read(kind, may_retype=True)).all():
        others = either(as_kind(cells.name, "categorical"), as_kind(cells.name, "ignored"))
        raise InputError(
            "wrong_kind",
            f"Column {quote(cells.name)} has no {'numbers' if kind == 'numeric' else 'dates'} "
            f"at all, only cells such as {cells.show(int(invalid.argmax()))}.",
            ("Pass ", *others, "."),
            cells.name,
        )


def _fill(
    table: TrainingTable,
    columns: list[FileColumn],
    found: Mapping[str, str],
    task: str | None,
    options: Options,
    *,
    stores_types: bool,
) -> None:
    """Read the columns into the table's frame, each as the target, a feature or an ignored one."""
    valued = [cells for cells in columns if found[cells.name] in ("numeric", "datetime")]
    markers = set().union(*(cells.markers for cells in valued))
    typed = {}
    for position, cells in enumerate(columns):
        name, kind = cells.name, found[cells.name]
        # Whoever asks for categories gets the words as written, "NA" too.
        missing = {""} if cells.is_declared or stores_types else missing_words(cells, markers)
        if name == table.layout["target"]:
            table.target = read_target(cells, kind, task, missing, table.notices.append)
            typed[name] = table.target.values
        else:
            typed[name] = _read_feature(cells, kind, missing, table, position)
        if kind in ("numeric", "datetime") and name not in table.ignored:
            table.notices.extend(ambiguities.describe_reading(cells, kind, options))
    table.frame = pd.DataFrame(typed, copy=False)
    write_cell_formats(table.frame.attrs, table.cell_formats)
    # With nothing beside it, a counter is the time of a series.
    for position, name in enumerate(typed):
        is_counter = table.ignored.get(name) == kinds.ROW_INDEX
        if is_counter and not table.features and not kinds.is_row_index(name, position):
            del table.ignored[name]
            table.features[name] = "numeric"


def _read_feature(
    cells: FileColumn, kind: str, missing: Collection[str], table: TrainingTable, position: int
) -> pd.Series:
    """Read a column, and enter it among the table's features or its ignored columns."""
    name, notices = cells.name, list[Notice]()
    if kind in ("text", "ignored"):
        reason = kinds.DECLARED_TEXT if kind == "text" else kinds.ON_REQUEST
        table.ignored[name] = reason if cells.is_declared else "lists or records"
        return read_values(cells, kind, missing)
    if kind == "categorical":
        values = read_labels(cells, missing, notices.append)
    else:
        values = read_values(cells, kind, missing)
    if cells.is_declared or not (why := reason_to_leave_out(values, kind, position)):
        table.features[name] = kind
        if kind == "numeric" and not cells.is_declared:
            notices.extend(ambiguities.describe_numbers(cells, values))
        table.notices.extend(notices)
        return values
    table.ignored[name] = why
    if kind == "categorical":
        if why != kinds.ROW_INDEX and not kinds.is_named_as_id(name):
            table.notices.extend(ambiguities.describe_left_out(cells))
        values = read_values(cells, kind, missing)  # With each cell's own letter case.
        return values.astype(values.cat.categories.dtype if values.notna().all() else object)
    # As numbers, identifiers would lose their last digits.
    is_long = any(len(cell) > 15 and cell.isdigit() for cell in cells.sample)
    return read_values(cells, "text", ()) if is_long else values
