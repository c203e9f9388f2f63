"""Deciding how each column of a file is spelt: its decimal mark, unit and order of dates.

An option decides first, then the column's own cells, then the file's other columns.
"""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np

from dendrum.schema.cell_formats import (
    USUAL_LAST_YEAR,
    CellFormat,
    find_affix,
    find_decimal,
    find_unit,
    is_amount,
    is_like_unit,
    last_year_for,
)
from dendrum.schema.times import find_clock, holds_lap_times, holds_times
from dendrum.tables.file_column import FileColumn
from dendrum.tables.options import Options

# Two-digit years run on into the future only in steps of at most this many years, and this far.
_LONGEST_STEP, _FARTHEST = 10, 40
# Beside these, 1,200 is over a thousand unless the file shows otherwise.
_MARK_OF_MONEY = dict.fromkeys("$£¥₹", ".")


def settle_training(
    columns: list[FileColumn], separator: str | None, options: Options, forced: Mapping[str, str]
) -> None:
    """Give each column of a training file its spelling. ``forced`` are the user's kinds."""
    for column in columns:
        column.cell_format = CellFormat(missing=tuple(options.missing))
    marks, orders = _find_marks(columns, separator), _find_orders(columns)
    guess = _guess_mark(columns, separator)
    for column, mark, order in zip(columns, marks, orders, strict=True):
        sample = column.sample
        is_time = holds_times(sample) and not holds_lap_times(sample)
        unit = "" if is_time else _choose_unit(sample, forced.get(column.name) == "numeric")
        # With a rare unit, the cells didn't look like numbers when the marks were sought.
        own = find_decimal(list(map(CellFormat(unit=unit).without_unit, sample))) if unit else None
        column.cell_format = column.cell_format._replace(
            decimal=options.decimal or own or mark or guess or _MARK_OF_MONEY.get(unit),
            unit=unit,
            time="seconds" if column.stores_durations else "hours" if is_time else "",
            # What training leaves open, new data could settle in another way.
            clock=options.clock or find_clock(sample) or ("h:mm" if is_time else None),
            date_order=options.date_order or order,
        )


def settle_new_data(
    columns: list[FileColumn],
    learnt: Sequence[CellFormat],
    separator: str | None,
    options: Options,
    layout: Mapping[str, Any],
) -> None:
    """Give each column of new data the spelling ``learnt`` in training, adapted to this file."""
    for column, cell_format in zip(columns, learnt, strict=True):
        column.cell_format = cell_format._replace(missing=(*cell_format.missing, *options.missing))
        column.known = True
    marks, orders = _find_marks(columns, separator), _find_orders(columns)
    guess = _guess_mark(columns, separator)
    shown = [find_decimal(column.sample) for column in columns]
    # Only a column that had a mark in training can show that this file uses the other one. Labels
    # such as 1.2 show nothing.
    pairs = zip(shown, learnt, strict=True)
    changed = _agreed([own for own, old in pairs if old.decimal not in (None, own)])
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


def settle_century(column: FileColumn, options: Options) -> None:
    """Decide the century of a column of dates whose years have two digits."""
    last_year = options.last_year or USUAL_LAST_YEAR
    if not (options.last_year or column.stores_dates) and len(years := column.short_years):
        last_year = guess_last_year(years, date.today().year)
    column.cell_format = column.cell_format._replace(last_year=last_year)
    # The dates may have been read once already, to find the column's kind.
    vars(column).pop("dates", None)


def guess_last_year(short_years: np.ndarray, this_year: int) -> int:
    """The `Spelling.last_year` for some two-digit years.

    Years are in the past, unless they run on from this year in small steps, as due dates do. In
    2026, the years 62 and 91 are 1962 and 1991, while 25, 30 and 38 are 2025, 2030 and 2038.
    """
    last = this_year
    for year in np.sort(this_year + (short_years - this_year) % 100).tolist():
        last = year if year - last <= _LONGEST_STEP else last
    last = last if last - this_year <= _FARTHEST else this_year
    years = last - (last - short_years) % 100
    return last_year_for(int(years.min()), int(years.max()))


def _choose_unit(sample: list[str], is_numeric: bool) -> str:
    """A word or two after the numbers are a unit. Other text is one only on request."""
    if holds_lap_times(sample):
        return "s"
    affix = find_affix(sample)
    return find_unit(sample) or (affix.strip() if is_numeric or is_like_unit(affix) else "")


def _find_marks(columns: list[FileColumn], separator: str | None) -> list[str | None]:
    """The decimal mark that each column proves, or else the one that the others agree on."""
    marks = [find_decimal(column.sample) for column in columns]
    agreed = _agreed(marks)

    def has_real_fractions(column: FileColumn) -> bool:
        # A workbook's own numbers arrive with a point, whatever its cells of text use.
        return separator is None and any("." in cell for cell in column.sample)

    return [
        mark or (None if agreed == "," and has_real_fractions(column) else agreed)
        for column, mark in zip(columns, marks, strict=True)
    ]


def _guess_mark(columns: list[FileColumn], separator: str | None) -> str | None:
    """Semicolons are used where the comma is taken, so 1,234 between them is a fraction."""
    cells = (cell for column in columns for cell in column.sample)
    has_commas = separator == ";" and any("," in cell and is_amount(cell) for cell in cells)
    return "," if has_commas else None


def _find_orders(columns: list[FileColumn]) -> list[str | None]:
    orders = [column.find_date_order() for column in columns]
    agreed = _agreed(orders)
    return [order or agreed for order in orders]


def _agreed(findings: list[str | None]) -> str | None:
    found = set(findings) - {None}
    return found.pop() if len(found) == 1 else None
