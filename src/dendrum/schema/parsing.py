"""Turning cells of text into numbers and dates, once their format is known."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np

from dendrum.schema.cell_formats import (
    DATE_ORDERS,
    GROUP_MARKS,
    MAGNITUDES,
    MINUS,
    NUMBER,
    CellFormat,
    is_date,
    needs_date_order,
)
from dendrum.schema.date_forms import MONTH, WEEKDAY, usual_form
from dendrum.schema.times import parse_time

# Accountants write -7 as (7) or 7-.
_NEGATIVE = re.compile(rf"\((.+)\)|(.+)-|[{MINUS}](.+)")
_MAGNITUDE = re.compile(rf"([^eE]*\d)({'|'.join(MAGNITUDES)})")
_BOOLEANS = {"true": 1.0, "false": 0.0}

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {"sept": 9} | {
    name: number for number, month in enumerate(_MONTHS.split(), 1) for name in (month, month[:3])
}
_PART = rf"(\d{{1,4}}|{MONTH})(?:st|nd|rd|th)?"
_BREAK = r"(?:[-/., ]+|(?<=\d)(?=[a-z])|(?<=[a-z])(?=\d))"
_DATE_PARTS = re.compile(
    rf"(?:{WEEKDAY})?{_PART}{_BREAK}{_PART}(?:{_BREAK}(\d{{1,4}})(?:[-t, ]+"
    r"(\d\d?):(\d\d?)(?::(\d\d?)(?:[.,](\d+))?)?(?: ?([ap])m)?)?)?"
    r"(?: ?(?:z|utc|gmt)|(?<=[\dm]) ?([-+])(\d\d):?(\d\d)?)?",
    re.ASCII,
)
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]|$)")
_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
_NOT_A_TIME = np.iinfo(np.int64).min


def parse_numbers(cells: Sequence[str | None], style: CellFormat, *, known: bool) -> np.ndarray:
    """Each cell's number, or NaN.

    A column that is ``known`` to hold numbers also takes true and false for 1 and 0, and plain
    numbers among times.
    """
    numbers = np.full(len(cells), np.nan)
    if known or style.time != "hours":
        parse = _amount_parser(style, _BOOLEANS if known else {})
        numbers[:] = [parse(cell) if cell else math.nan for cell in cells]
    if style.holds_times:
        left = np.flatnonzero(np.isnan(numbers))
        seconds = [parse_time(cells[place] or "", style.clock) for place in left.tolist()]
        numbers[left] = style.from_seconds(np.array(seconds, np.float64))
    return numbers


def _amount_parser(style: CellFormat, words: dict[str, float]) -> Callable[[str], float]:
    is_number = re.compile(NUMBER[style.decimal]).fullmatch
    is_plain = re.compile(rf"-?[0-9]+(?:[{style.decimal or '.'}][0-9]+)?").fullmatch
    unit = re.compile(style.unit_pattern)
    thousands = "." if style.decimal == "," else ","
    marks = str.maketrans({",": "."} | dict.fromkeys(thousands + GROUP_MARKS))

    def parse(cell: str) -> float:
        if is_plain(cell):
            return float(cell.replace(",", "."))
        if style.unit:
            cell = "".join(filter(None, unit.split(cell)))
        if negative := _NEGATIVE.fullmatch(cell):
            cell = "-" + "".join(negative.groups(""))
        if style.magnitudes and (large := _MAGNITUDE.fullmatch(cell)):
            cell = f"{large[1]}e{MAGNITUDES[large[2]]}"
        return (
            float(cell.translate(marks)) if is_number(cell) else words.get(cell.lower(), math.nan)
        )

    return parse


def parse_dates(
    cells: Sequence[str | None], order: str | None, *, known: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's date or NaT, and a mask of the cells whose year has two digits.

    Such years come back as 2000 to 2099. A column that is ``known`` to hold dates also takes
    ISO 8601's compact forms, as 20240131.
    """
    parsed = [(cell and _parse_date(cell, order, known)) or (_NOT_A_TIME, False) for cell in cells]
    instants, is_short = np.array(parsed, np.int64).reshape(-1, 2).T
    return instants.astype("M8[us]"), is_short.astype(bool)


def _parse_date(cell: str, order: str | None, known: bool) -> tuple[int, bool] | None:
    """The microseconds since 1970 in UTC, and whether the year has two digits."""
    with suppress(ValueError):
        if _ISO_DAY.match(cell):
            return _microseconds(datetime.fromisoformat(cell)), False
    with suppress(ValueError, KeyError):
        return _read_parts(cell, order)
    with suppress(ValueError, KeyError):
        return _read_parts(usual_form(cell), order)
    with suppress(ValueError):
        return (_microseconds(datetime.fromisoformat(cell)), False) if known else None
    return None


def _read_parts(cell: str, order: str | None) -> tuple[int, bool]:
    if not (match := _DATE_PARTS.fullmatch(cell.lower())):
        raise ValueError(cell)
    parts = match.groups("")
    year, month, day = _year_month_day(parts[0], parts[1], parts[2], order)
    hour, minute, second, fraction, half, sign, zone_hours, zone_minutes = parts[3:]
    if len(year) not in (2, 4) or len(day) > 2 or (sign and not hour):
        raise ValueError(cell)
    if half and not 1 <= int(hour) <= 12:
        raise ValueError(cell)
    instant = datetime(
        int(year) + 2000 * (len(year) == 2),
        int(month) if month.isdigit() and len(month) <= 2 else _MONTH_NUMBERS[month],
        int(day),
        int(hour) % 12 + 12 * (half == "p") if half else int(hour or 0),
        int(minute or 0),
        int(second or 0),
        int(fraction[:6].ljust(6, "0")),
    )
    minutes_ahead = int(sign + "1") * (60 * int(zone_hours or 0) + int(zone_minutes or 0))
    return _microseconds(instant) - minutes_ahead * 60 * 10**6, len(year) == 2


def _year_month_day(first: str, second: str, third: str, order: str | None) -> tuple[str, str, str]:
    """A date's parts in a fixed order. It raises a KeyError if only ``order`` could tell them."""
    starts_with_year = len(first) == 4 and first.isdigit()
    if not third:  # A month is its first day.
        year, month = (first, second) if starts_with_year else (second, first)
        return year if len(year) == 4 else "", month, "1"
    if starts_with_year:
        order = "ymd"
    elif not (first.isdigit() and second.isdigit()):
        order = "dmy" if first.isdigit() else "mdy"
    parts = dict(zip(order or "", (first, second, third), strict=False))
    return parts["y"], parts["m"], parts["d"]


def _microseconds(instant: datetime) -> int:
    return (instant - (_EPOCH.replace(tzinfo=UTC) if instant.tzinfo else _EPOCH)) // _MICROSECOND


def move_century(dates: np.ndarray, last_year: int) -> np.ndarray:
    """Move each date by whole centuries, into the hundred years that end with ``last_year``."""
    months = dates.astype("M8[M]")
    years = np.where(np.isnat(dates), 0, months.astype(np.int64)) // 12 + 1970
    shift = ((last_year - years) // 100 * 1200).astype("m8[M]")
    return months + shift + (dates - months)


def date_orders(cell: str) -> list[str]:
    """The orders of day, month and year in which a cell is a real date, whatever its time."""
    day = re.sub(r"(T|,? )\d\d?:.*", "", usual_form(cell))
    return [order for order in DATE_ORDERS if is_date(cell) and _parse_date(day, order, False)]


def find_ambiguity(cell: str, *, dates: bool) -> str | None:
    """Name the rule under which an unread cell would have a value, if there is such a rule."""
    if dates:
        return "order of day and month" if needs_date_order(cell) and date_orders(cell) else None
    is_number = re.fullmatch(f"{NUMBER['.']}|{NUMBER[',']}", cell) and re.search("[.,]", cell)
    return "decimal mark" if is_number else None
