"""Reading a whole file, and deciding what to learn from it."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dendrum.schema.attributes import describe_cell_format, write_cell_formats
from dendrum.schema.cell_formats import CellFormat
from dendrum.schema.conventions import settle_century, settle_formats
from dendrum.schema.kinds import ON_REQUEST, ROW_INDEX, find_code, is_named_as_id, is_row_index
from dendrum.tables import ambiguities, kinds
from dendrum.tables.file_column import FileColumn, file_columns
from dendrum.tables.kinds import read_values
from dendrum.tables.opening import Block, OpenFile, open_file
from dendrum.tables.options import Options, find_column, kind_flag, quote
from dendrum.tables.summaries import summary_doubts
from dendrum.tables.target import Target, find_target, read_target


@dataclass
class TrainingTable:
    """A file's columns, and what was decided about them.

    Each column of ``frame`` is the target, or in ``features`` with its kind, or in ``ignored``
    with the reason. ``lines`` has each row's place in the file, which ``noun`` calls a line or a
    row. ``habits`` is plain data on the file's layout and its target, to save in a model's notes.
    ``spellings`` has each column's rules. The frame carries them too, and passes them on to the
    schema of any model that is fitted on it.
    """

    frame: pd.DataFrame
    lines: np.ndarray
    noun: str
    notices: list[str]
    layout: dict[str, Any]
    cell_formats: dict[str, CellFormat]
    features: dict[str, str] = field(default_factory=dict)
    ignored: dict[str, str] = field(default_factory=dict)
    target: Target | None = None
    # The columns as the file has them, if `read_training` was asked to keep those.
    cells: dict[str, FileColumn] = field(default_factory=dict)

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
) -> TrainingTable:
    """Read a file. A column whose kind the options set is never ignored, unless as "text".

    The column ``groups`` is read as labels, so that no two different cells become one value.
    """
    options = options or Options()
    notices: list[str] = []
    with open_file(path, options, notices.append) as source:
        columns = _read_columns(source, notices)
    names = [cells.name for cells in columns]
    forced = {names[find_column(names, key)]: kind for key, kind in options.kinds.items()}
    target_name = None if target is None else find_target(names, target, source.header)
    given = CellFormat(
        options.decimal,
        clock=options.clock,
        date_order=options.date_order,
        missing=tuple(options.missing),
    )
    settle_formats(columns, source.separator, given, [n for n in forced if forced[n] == "numeric"])
    found = {cells.name: forced.get(cells.name) or kinds.find_kind(cells) for cells in columns}
    if groups is not None:
        column = columns[find_column(names, groups)]
        if found[column.name] == "numeric" and not _are_plain_integers(column):
            found[column.name] = "categorical"
    valued = [cells for cells in columns if found[cells.name] in ("numeric", "datetime")]
    for cells in valued:
        _finish_format(cells, found[cells.name], cells.name in forced, options)
        if found[cells.name] == "numeric":
            cells.refuse_thousands(source.separator)
    missing = {""} if source.stores_types else kinds.missing_words(valued)
    cell_formats = {cells.name: cells.cell_format.for_kind(found[cells.name]) for cells in columns}
    layout = {
        "separator": source.separator,
        "columns": names,
        "header": source.header,
        "target": target_name,
        "target_spelling": describe_cell_format(cell_formats[target_name]) if target_name else {},
    }
    first = columns[0]
    table = TrainingTable(pd.DataFrame(), first.lines, first.noun, notices, layout, cell_formats)
    table.cells = dict(zip(names, columns, strict=True)) if keep_cells else {}
    typed = {}
    for position, cells in enumerate(columns):
        name, kind = cells.name, found[cells.name]
        # Whoever asks for categories gets the words as written, "NA" too.
        words = {""} if name in forced else missing
        if name == target_name:
            table.target = read_target(cells, kind, task, words, notices)
            typed[name] = table.target.values
        elif name in forced and kind != "text":
            typed[name], table.features[name] = read_values(cells, kind, words), kind
        else:
            typed[name] = _read_feature(cells, kind, words, table, position)
        if kind in ("numeric", "datetime") and name not in table.ignored:
            notices.extend(ambiguities.reading_doubts(cells, kind, options))
    table.frame = pd.DataFrame(typed, copy=False)
    write_cell_formats(table.frame.attrs, cell_formats)
    _keep_lone_counter(table)
    notices.extend(ambiguities.suspect_marker(table.frame))
    if options.skipping.guess and not source.stores_types:
        notices.extend(summary_doubts(columns, table.frame, table.ignored))
    return table


def _are_plain_integers(cells: FileColumn) -> bool:
    """Whether a column's cells are whole numbers that lose nothing as floats."""
    numbers, invalid = cells.numbers
    is_exact = kinds.is_whole(numbers[~np.isnan(numbers)]) and not find_code(cells)
    return is_exact and not invalid.any()


def _finish_format(cells: FileColumn, kind: str, is_forced: bool, options: Options) -> None:
    """Settle the rules that depend on a column's kind."""
    if kind == "datetime":
        cells.known = is_forced
        settle_century(cells, options.last_year)
    if cells.stores_durations:
        cells.cell_format = cells.cell_format._replace(time="seconds")
    # Whoever names the kind of a column accepts that cells of another kind are missing.
    cells.cell_format = cells.cell_format._replace(drop_invalid=is_forced)
    if is_forced and cells.invalid(kind).any():
        values = cells.read(kind, may_retype=True)
        if pd.isna(values).all():
            raise ValueError(
                f"Column {quote(cells.name)} has no {'numbers' if kind == 'numeric' else 'dates'} "
                f"at all, only cells such as {cells.show(int(cells.invalid(kind).argmax()))}. Pass "
                f"{kind_flag(cells.name, 'categorical')} or {kind_flag(cells.name, 'text')}."
            )


def _read_columns(source: OpenFile, notices: list[str]) -> list[FileColumn]:
    """Read all rows, and leave out the margins: columns with neither a name nor a value."""
    arrays, lines = zip(*source.blocks, strict=True)
    joined = [pa.chunked_array(parts) for parts in zip(*arrays, strict=True)]
    columns = file_columns(source, Block(joined, np.concatenate(lines)))
    if not len(columns[0].lines):
        raise ValueError("The file has a header but no rows of data.")
    if source.header:
        kept = [c for c in columns if not (c.name.startswith("Unnamed: ") and c.is_empty)]
    else:
        used = [index for index, cells in enumerate(columns) if not cells.is_empty] or [0]
        kept = columns[used[0] : used[-1] + 1]
        for cells, name in zip(kept, source.names, strict=False):
            cells.name = name
    if count := len(columns) - len(kept):
        notices.append(f"Skipped {count} column{'s' * (count > 1)} with no name and no values.")
    return kept


def _read_feature(
    cells: FileColumn, kind: str, missing: Collection[str], table: TrainingTable, position: int
) -> pd.Series:
    """Read a column, and enter it among the table's features or its ignored columns."""
    values = read_values(cells, kind, missing)
    reason: str | None
    if kind == "text":
        reason = "lists or records" if pa.types.is_nested(cells.array.type) else ON_REQUEST
    else:
        reason = kinds.reason_to_leave_out(values, kind, position)
    if reason is None:
        table.features[cells.name] = kind
        table.notices.extend(ambiguities.kind_doubts(cells, values, kind))
        return values
    table.ignored[cells.name] = reason
    if kind == "categorical":
        if reason != ROW_INDEX and not is_named_as_id(cells.name):
            table.notices.extend(ambiguities.ignoring_doubts(cells))
        return values.astype(values.cat.categories.dtype if values.notna().all() else object)
    # As numbers, identifiers would lose their leading zeros or their last digits.
    is_long = any(len(cell) > 15 and cell.isdigit() for cell in cells.sample)
    return read_values(cells, "text", ()) if is_long else values


def _keep_lone_counter(table: TrainingTable) -> None:
    """Use a column that counts 1, 2, 3 if no other is left, as in a plain series of values."""
    for position, name in enumerate(table.frame.columns):
        is_counter = table.ignored.get(name) == ROW_INDEX
        if is_counter and not table.features and not is_row_index(name, position):
            del table.ignored[name]
            table.features[name] = "numeric"
