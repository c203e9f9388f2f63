"""The cell formats of a new file: those of training, adapted to what the file itself shows."""

from collections.abc import Mapping, Sequence
from typing import Any

from dendrum.schema.cell_formats import CellFormat, find_decimal
from dendrum.schema.conventions import agreed, find_marks, find_orders, guess_mark
from dendrum.schema.times import find_clock
from dendrum.tables.file_column import FileColumn
from dendrum.tables.options import Options


def settle_new_data(
    columns: list[FileColumn],
    learnt: Sequence[CellFormat],
    separator: str | None,
    options: Options,
    layout: Mapping[str, Any],
) -> None:
    """Give each column of new data the cell format ``learnt`` in training, adapted to this file."""
    for column, cell_format in zip(columns, learnt, strict=True):
        column.cell_format = cell_format._replace(missing=(*cell_format.missing, *options.missing))
        column.known = True
    marks, orders = find_marks(columns, separator), find_orders(columns)
    guess = guess_mark(columns, separator)
    shown = [find_decimal(column.sample) for column in columns]
    # Only a column that had a mark in training can show that this file uses the other one. Labels
    # such as 1.2 show nothing.
    pairs = zip(shown, learnt, strict=True)
    changed = agreed([own for own, old in pairs if old.decimal not in (None, own)])
    for column, own, mark, order in zip(columns, shown, marks, orders, strict=True):
        cell_format = column.cell_format
        # A file with another separator may come from another country.
        is_foreign = (separator, cell_format.decimal) in ((",", ","), (";", "."))
        if separator != layout["separator"] if "separator" in layout else is_foreign:
            cell_format = cell_format._replace(decimal=None)
        if cell_format.decimal and not own and mark != changed:
            mark = None
        cell_format = cell_format.for_new_data(mark, order, find_clock(column.sample))
        column.cell_format = cell_format._replace(
            decimal=options.decimal or cell_format.decimal or guess,
            date_order=options.date_order or cell_format.date_order,
            clock=options.clock or cell_format.clock,
            last_year=options.last_year or cell_format.last_year,
        )
