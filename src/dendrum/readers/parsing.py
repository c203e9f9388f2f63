"""Turning text into numbers and dates, once its spelling is known."""

import re
from contextlib import suppress
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dendrum.readers.spelling import CLOCK, NUMBER, WEEKDAY, Spelling, as_hours, is_date

# Replacements that leave a date as `_date_formats` has it: no frills, and single spaces.
_PLAIN_DATE = (
    (f"(?i)^{WEEKDAY}| (?:UTC|GMT)$|Z$", ""),
    (r"(?i)(\d)(?:st|nd|rd|th)\b", r"\1"),
    (r"(\d)([A-Za-z])", r"\1 \2"),
    (r"([A-Za-z])(\d)", r"\1 \2"),
    (r"(:\d\d) ?-(\d\d:?\d\d)$", r"\1~\2"),  # Keeps the sign of a zone from the next step.
    (r"(?i)(?:[-/., ]|\bT\b)+", " "),
    ("~", "-"),
    (r" \+", "+"),
    (r"(?i)\bsept\b", "sep"),
)
# A column with this many unreadable dates will be refused anyway.
_MOST_FAILURES = 20


def parse_numbers(text: pa.Array, style: Spelling) -> np.ndarray:
    """Return each cell's number, or NaN."""
    if style.unit == CLOCK:
        return np.array(list(map(as_hours, text.to_pylist())), np.float64)
    if style.decimal != ",":
        with suppress(pa.ArrowInvalid):
            return np.asarray(text.cast(pa.float64()))
    for word, digit in (("true", "1"), ("false", "0")) if style.booleans else ():
        text = pc.replace_substring_regex(text, f"(?i)^{word}$", digit)
    if style.unit:
        text = pc.replace_substring_regex(text, f" ?{re.escape(style.unit)} ?", "")
    # Accountants write -7 as (7) or 7-.
    text = pc.replace_substring_regex(text, "^\\((.+)\\)$|^(.+)-$|^\N{MINUS SIGN}(.+)$", r"-\1\2\3")
    text = pc.if_else(pc.match_substring_regex(text, f"^{NUMBER[style.decimal]}$"), text, None)
    text = pc.replace_substring_regex(text, "[+. ']" if style.decimal == "," else "[+, ']", "")
    return np.asarray(pc.replace_substring(text, ",", ".").cast(pa.float64()))


def parse_dates(text: pa.Array, order: str | None) -> np.ndarray:
    """Return each cell's date, or NaT."""

    def parse(cells: pa.Array, form: str) -> np.ndarray:
        dates = pd.to_datetime(np.asarray(cells), format=form, errors="coerce", utc=True)
        return dates.tz_localize(None).to_numpy("datetime64[us]", copy=True)

    is_iso = pc.match_substring_regex(text, r"^\d{4}-(\d\d?-\d|\d\d$)")
    dates = parse(pc.if_else(is_iso, text, None), "ISO8601")
    left = np.flatnonzero(np.isnat(dates) & np.asarray(text.is_valid()))
    plain = _plain_dates(text.take(left))
    # A column may mix formats, so each turn reads all cells that are like the first unread one.
    unread = np.ones(len(left), bool)
    failures = 0
    while unread.any() and failures < _MOST_FAILURES:
        first = int(unread.argmax())
        if form := _find_format(plain[first].as_py(), order):
            dates[left[unread]] = parse(plain.filter(unread), form)
        failures += bool(np.isnat(dates[left[first]]))
        unread &= np.isnat(dates[left])
        unread[first] = False
    return dates


def _plain_dates(text: pa.Array) -> pa.Array:
    for pattern, replacement in _PLAIN_DATE:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _find_format(plain: str, order: str | None) -> str | None:
    for form in _date_formats(order):
        with suppress(ValueError):
            datetime.strptime(plain, form)
            return form
    return None


def is_date_in_some_order(cell: str) -> bool:
    """Whether a cell is a real date with either the day or the month first."""
    plain = _plain_dates(pa.array([re.sub(r"(T|,? )\d\d?:.*", "", cell)]))[0].as_py()
    return is_date(cell) and any(_find_format(plain, order) for order in ("dmy", "mdy"))


def _date_formats(order: str | None) -> list[str]:
    """List the formats of dates whose parts are set apart by single spaces."""
    days = ["%d %b", "%d %B", "%b %d", "%B %d"]
    days += {"dmy": ["%d %m"], "mdy": ["%m %d"], None: []}[order]
    times = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S %f", " %I:%M %p", " %I:%M:%S %p"]
    dates = [f"{day} {year}" for day in days for year in ("%Y", "%y")] + ["%Y %m %d"]
    return [date + time for time in (*times, " %H:%M:%S%z") for date in dates] + ["%b %Y", "%B %Y"]
