"""Turning text into numbers and dates, once its spelling is known."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dendrum.schema.cell_formats import (
    DATE_ORDERS,
    GROUP_MARKS,
    MINUS,
    NUMBER,
    CellFormat,
    is_date,
    needs_date_order,
)
from dendrum.schema.cells import to_instant
from dendrum.schema.date_forms import MONTH, NEEDS_REWRITING, REWRITES, WEEKDAY, usual_form
from dendrum.schema.times import parse_time

# Replacements that leave a date as `_date_formats` has it: no frills, and single spaces.
_PLAIN_DATE = (
    (f"(?i)^{WEEKDAY}| (?:UTC|GMT)$|Z$", ""),
    (r"(?i)(\d)(?:st|nd|rd|th)\b", r"\1"),
    (r"(\d)([A-Za-z])", r"\1 \2"),
    (r"([A-Za-z])(\d)", r"\1 \2"),
    (r"(:\d\d|[AP]M) ?-(\d\d:?\d\d)$", r"\1~\2"),  # Keeps the sign of a zone from the next step.
    (r"(?i)(?:[-/., ]|\bT\b)+", " "),
    ("~", "-"),
    (r" \+", "+"),
    (r"(?i)\bsept\b", "sep"),
)
_DATE_PARTS = rf"(?i)^(\d+ \w+ \d|\d\d? \d{{4}}$|{MONTH} \d)"
# After this many cells that look like dates and aren't, the search for more formats stops.
_MOST_FAILURES = 200


def parse_numbers(text: pa.Array, style: CellFormat, *, known: bool) -> np.ndarray:
    """Return each cell's number, or NaN. `TextColumn` explains ``known``."""
    if style.time == "hours" and not known:
        numbers = np.full(len(text), np.nan)
    else:
        numbers = _parse_amounts(text, style, booleans=known)
    if style.holds_times:
        left = np.flatnonzero(np.isnan(numbers) & np.asarray(text.is_valid()))
        seconds = [parse_time(cell, style.clock) for cell in text.take(left).to_pylist()]
        numbers = numbers.copy()
        numbers[left] = style.from_seconds(np.array(seconds, np.float64))
    return numbers


def _parse_amounts(text: pa.Array, style: CellFormat, *, booleans: bool) -> np.ndarray:
    if style.decimal != ",":
        with suppress(pa.ArrowInvalid):
            return np.asarray(text.cast(pa.float64()))
    for word, digit in (("true", "1"), ("false", "0")) if booleans else ():
        text = pc.replace_substring_regex(text, f"(?i)^{word}$", digit)
    if style.unit:
        text = pc.replace_substring_regex(text, style.unit_pattern, r"\1\2")
    # Accountants write -7 as (7) or 7-.
    text = pc.replace_substring_regex(text, rf"^\((.+)\)$|^(.+)-$|^[{MINUS}](.+)$", r"-\1\2\3")
    text = pc.if_else(pc.match_substring_regex(text, f"^{NUMBER[style.decimal]}$"), text, None)
    thousands = "." if style.decimal == "," else ","
    text = pc.replace_substring_regex(text, f"[+{thousands}{GROUP_MARKS}]", "")
    return np.asarray(pc.replace_substring(text, ",", ".").cast(pa.float64()))


def parse_dates(text: pa.Array, order: str | None, *, known: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's date or NaT, and a mask of the cells whose year has two digits.

    A column that is ``known`` to hold dates also takes ISO 8601's compact forms, as 20240131.
    """

    def parse(cells: pa.Array, form: str) -> np.ndarray:
        dates = pd.to_datetime(np.asarray(cells), format=form, errors="coerce", utc=True)
        return dates.tz_localize(None).to_numpy("datetime64[us]", copy=True)

    if pc.any(pc.match_substring_regex(text, NEEDS_REWRITING, ignore_case=True)).as_py():
        text = _rewrite(text, [(f"(?i){pattern}", usual) for pattern, usual in REWRITES])
    is_iso = pc.match_substring_regex(text, r"^\d{4}-(\d\d?-\d|\d\d$)")
    dates = parse(pc.if_else(is_iso, text, None), "ISO8601")
    left = np.flatnonzero(np.isnat(dates) & np.asarray(text.is_valid()))
    plain = _rewrite(text.take(left), _PLAIN_DATE)
    # Only cells that start with the parts of a date are tried, so strays can't end the search.
    unread = np.array(pc.match_substring_regex(plain, _DATE_PARTS))
    # A column may mix formats, so each turn reads all cells that are like the first unread one.
    is_short, failures = np.zeros(len(text), bool), 0
    while unread.any() and failures < _MOST_FAILURES:
        first = int(unread.argmax())
        if form := _find_format(plain[first].as_py(), order):
            dates[left[unread]] = parse(plain.filter(unread), form)
            is_short[left[unread]] = "%y" in form
        failures += bool(np.isnat(dates[left[first]]))
        unread &= np.isnat(dates[left])
        unread[first] = False
    for place in left[np.isnat(dates[left])] if known else ():
        with suppress(ValueError):
            seconds = to_instant(datetime.fromisoformat(text[place].as_py()))
            dates[place], is_short[place] = np.datetime64(round(seconds * 1e6), "us"), False
    return dates, is_short & ~np.isnat(dates)


def move_century(dates: np.ndarray, last_year: int) -> np.ndarray:
    """Move each date by whole centuries, into the hundred years that end with ``last_year``."""
    months = dates.astype("M8[M]")
    years = np.where(np.isnat(dates), 0, months.astype(np.int64)) // 12 + 1970
    shift = ((last_year - years) // 100 * 1200).astype("m8[M]")
    return months + shift + (dates - months)


def find_ambiguity(cell: str, *, dates: bool) -> str | None:
    """Name the rule under which an unread cell would have a value, if there is such a rule."""
    if dates:
        is_real = needs_date_order(cell) and is_date_in_some_order(cell)
        return "order of day and month" if is_real else None
    is_number = re.fullmatch(f"{NUMBER['.']}|{NUMBER[',']}", cell) and re.search("[.,]", cell)
    return "decimal mark" if is_number else None


def _rewrite(text: pa.Array, replacements: Iterable[tuple[str, str]]) -> pa.Array:
    for pattern, replacement in replacements:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _find_format(plain: str, order: str | None) -> str | None:
    for form in _date_formats(order):
        with suppress(ValueError):
            datetime.strptime(plain, form)
            return form
    return None


def is_date_in_some_order(cell: str) -> bool:
    """Whether a cell is a real date in any order of day, month and year."""
    day = re.sub(r"(T|,? )\d\d?:.*", "", usual_form(cell))
    plain = _rewrite(pa.array([day]), _PLAIN_DATE)[0].as_py()
    return is_date(cell) and any(_find_format(plain, order) for order in DATE_ORDERS)


def _date_formats(order: str | None) -> list[str]:
    """List the formats of dates whose parts are set apart by single spaces."""
    days = ["%d %b", "%d %B", "%b %d", "%B %d"]
    days += {"dmy": ["%d %m"], "mdy": ["%m %d"]}.get(order or "", [])
    dates = [f"{day} {year}" for day in days for year in ("%Y", "%y")] + ["%Y %m %d"]
    dates += ["%y %m %d"] * (order == "ymd")
    clocks = [" %H:%M", " %H:%M:%S", " %H:%M:%S %f", " %I:%M %p", " %I:%M:%S %p"]
    times = ["", *clocks, *(f"{clock}%z" for clock in clocks)]
    return [date + time for time in times for date in dates] + ["%b %Y", "%B %Y", "%m %Y"]
