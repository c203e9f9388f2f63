"""How people write missing values, numbers and dates."""

import re
from collections.abc import Iterable
from typing import NamedTuple

# Missing in any column. "None", "unknown" and "-" are often real categories, so they are not here.
MISSING = frozenset(
    {"", "?", "NA", "N/A", "n/a", "N.A.", "n.a.", "NaN", "nan", "NULL", "null", "<NA>", "\\N"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
)
DASHES = frozenset({"-", "--", "---", ".", "..", "\N{EN DASH}", "\N{EM DASH}"})
# Missing among numbers or dates, in any letter case.
NO_VALUE = DASHES | {word.lower() for word in MISSING} | {"none", "nil", "nat", "missing"}


def _number(decimal: str, thousands: str) -> str:
    whole = rf"([0-9]+|[1-9][0-9]{{0,2}}([{thousands} '][0-9]{{3}})+)"
    return rf"[-+]?({whole}([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][-+]?[0-9]+)?"


# By decimal mark. While that is unknown, 1.234 is a fraction and 1,234 is unreadable.
NUMBER = {".": _number(".", ","), ",": _number(",", "."), None: _number(".", "")}
_NUMBER = {mark: re.compile(pattern) for mark, pattern in NUMBER.items()}
SYMBOLS = "$€£¥₹%"
_AMOUNT = re.compile(
    rf"[-+(\u2212]?([{SYMBOLS}]?) ?[-+(]?([.,]?\d(?:[\d.,']| \d)*(?:[eE][-+]?\d+)?)[-)]?"
    rf"( ?[{SYMBOLS}]| ?°[CF]?| [^\W\d][^\s\d]{{0,7}})?\)?"
)

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    r"(?!(?:\d\.\d\d?|\d\d\.\d)\.\d\d$)"  # 1.2.10 is a version.
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|(\d\d?)([-/.])(\d\d?)[-/.](?:\d\d){1,2}"
    rf"|(?:\d\d?[-/ ]{_MONTH}|{_MONTH}[-/ ]\d\d?),?[-/ ](?:\d\d){{1,2}})(?:(?:T|,? )\d\d?:.*)?",
    re.IGNORECASE,
)


class Spelling(NamedTuple):
    """How one column writes its values. None is "nothing tells"."""

    decimal: str | None = None
    unit: str = ""
    date_order: str | None = None
    missing: tuple[str, ...] = ()
    booleans: bool = False  # Whether true and false count as 1 and 0, as in a data frame.


def is_amount(text: str) -> bool:
    """Whether text is a number in any country's spelling, perhaps with a unit."""
    match = _AMOUNT.fullmatch(text)
    return bool(match and (_NUMBER["."].fullmatch(match[2]) or _NUMBER[","].fullmatch(match[2])))


def is_date(text: str) -> bool:
    """Whether text has the shape of a date."""
    return bool(_DATE.fullmatch(text))


def needs_date_order(text: str) -> bool:
    """Whether text has the shape of 01/02/2024."""
    match = _DATE.fullmatch(text)
    return bool(match and match[1])


def is_value(text: str) -> bool:
    """Whether text is a number or a date, as opposed to a word."""
    return is_amount(text) or is_date(text)


def find_decimal(sample: list[str]) -> str | None:
    """Return the decimal mark that a column proves: 1,5 does, and 1,500 doesn't."""
    numbers = [match[2] for match in map(_AMOUNT.fullmatch, sample) if match]
    if 2 * len(numbers) <= len(sample):
        return None
    points, commas = (sum(bool(_NUMBER[mark].fullmatch(n)) for n in numbers) for mark in ".,")
    return None if points == commas else "." if points > commas else ","


def find_unit(sample: list[str]) -> str:
    """Return the one unit that stands beside a column's numbers, if there is one."""
    units = [(match[1] + (match[3] or "")) for match in map(_AMOUNT.fullmatch, sample) if match]
    named = {unit.strip() for unit in units} - {""}
    if len(named) != 1:
        return ""
    unit = named.pop()
    # A word beside only some numbers changes their meaning, as in "5 plus".
    return unit if unit in SYMBOLS or (all(units) and len(units) > 1) else ""


def find_date_order(values: Iterable[str]) -> str | None:
    """Return the order of day and month that a column proves: 31/01 does, and 02/01 doesn't."""
    for match in map(_DATE.fullmatch, values):
        if match and match[1] and int(match[1]) and int(match[3]):
            if int(match[3]) > 12:
                return "mdy"
            if int(match[1]) > 12 or match[2] == ".":  # Nobody puts the month first with dots.
                return "dmy"
    return None


def date_formats(order: str | None) -> list[str]:
    """List the formats of dates whose parts are set apart by single spaces."""
    days = ["%d %b", "%d %B", "%b %d", "%B %d"]
    days += {"dmy": ["%d %m"], "mdy": ["%m %d"], None: []}[order]
    times = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S %f", " %I:%M %p", " %I:%M:%S %p"]
    dates = [f"{day} {year}" for day in days for year in ("%Y", "%y")] + ["%Y %m %d"]
    return [date + time for time in times for date in dates]
