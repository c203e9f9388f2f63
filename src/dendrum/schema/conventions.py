"""Deciding the cell format of each column of text: its decimal mark, unit and order of dates.

The user decides first, then the column's own cells, then the table's other columns.
"""

import re
from collections.abc import Collection, Sequence
from datetime import date

import numpy as np

from dendrum.schema.cell_formats import (
    USUAL_LAST_YEAR,
    CellFormat,
    find_affix,
    find_decimal,
    find_unit,
    has_magnitudes,
    is_amount,
    is_like_unit,
    last_year_for,
    may_group_thousands,
)
from dendrum.schema.text import TextColumn
from dendrum.schema.times import find_clock, holds_lap_times, holds_times

# Two-digit years run on into the future only in steps of at most this many years, and this far.
_LONGEST_STEP, _FARTHEST = 10, 40
# Beside these, 1,200 is over a thousand unless the file shows otherwise.
_MARK_OF_MONEY = dict.fromkeys("$£¥₹", ".")


def settle_formats(
    columns: Sequence[TextColumn],
    separator: str | None,
    given: CellFormat,
    numeric: Collection[str] = (),
) -> None:
    """Give each column of a training table its cell format.

    ``given`` has the rules that the user set, and ``numeric`` the columns that they declared so.
    ``separator`` is None if the table is no text file.
    """
    for column in columns:
        column.cell_format = CellFormat(missing=given.missing)
    marks, orders = find_marks(columns, separator), find_orders(columns)
    guess = guess_mark(columns, separator)
    for column, mark, order in zip(columns, marks, orders, strict=True):
        sample = column.sample
        magnitudes = has_magnitudes(sample)
        is_time = holds_times(sample) and not (holds_lap_times(sample) or magnitudes)
        unit = find_unit(sample) if magnitudes else _choose_unit(sample, column.name in numeric)
        unit = "" if is_time else unit
        # With a rare unit, the cells didn't look like numbers when the marks were sought.
        own = find_decimal(list(map(CellFormat(unit=unit).without_unit, sample))) if unit else None
        column.cell_format = column.cell_format._replace(
            decimal=given.decimal or own or mark or guess or _MARK_OF_MONEY.get(unit),
            unit=unit,
            magnitudes=magnitudes,
            needs_percent=unit == "%" and all("%" in cell for cell in filter(is_amount, sample)),
            time="hours" if is_time else "",
            # What training leaves open, new data could settle in another way.
            clock=given.clock or find_clock(sample) or ("h:mm" if is_time else None),
            date_order=given.date_order or order,
        )


def settle_century(column: TextColumn, last_year: int | None = None) -> None:
    """Decide the century of a column of dates whose years have two digits."""
    if last_year is None and column.sample and len(years := column.short_years):
        last_year = guess_last_year(years, date.today().year)
    column.cell_format = column.cell_format._replace(last_year=last_year or USUAL_LAST_YEAR)
    # The dates may have been read once already, to find the column's kind.
    vars(column).pop("dates", None)


def guess_last_year(short_years: np.ndarray, this_year: int) -> int:
    """The `CellFormat.last_year` for some two-digit years.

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


def find_marks(columns: Sequence[TextColumn], separator: str | None) -> list[str | None]:
    """The decimal mark that each column proves, or else the one that the others agree on."""
    marks = [find_decimal(column.sample) for column in columns]
    shared = agreed(marks)

    def has_real_fractions(column: TextColumn) -> bool:
        # A workbook's own numbers arrive with a point, whatever its cells of text use.
        return separator is None and any(re.fullmatch(r"-?\d+\.\d+", c) for c in column.sample)

    return [
        mark or (None if shared == "," and has_real_fractions(column) else shared)
        for column, mark in zip(columns, marks, strict=True)
    ]


def guess_mark(columns: Sequence[TextColumn], separator: str | None) -> str | None:
    """Semicolons are used where the comma is taken, so 1,234 between them is a fraction.

    Beside 850 it may as well be a whole number, and then there is no guess.
    """
    if separator != ";" or any(may_group_thousands(column.sample) for column in columns):
        return None
    cells = (cell for column in columns for cell in column.sample)
    return "," if any("," in cell and is_amount(cell) for cell in cells) else None


def find_orders(columns: Sequence[TextColumn]) -> list[str | None]:
    """The order of dates that each column proves, or else the one that the others agree on."""
    orders = [column.find_date_order() for column in columns]
    shared = agreed(orders)
    return [order or shared for order in orders]


def agreed(findings: Sequence[str | None]) -> str | None:
    """The one finding that is not None, if all such are the same."""
    found = set(findings) - {None}
    return found.pop() if len(found) == 1 else None
