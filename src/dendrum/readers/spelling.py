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
    group = f"[{thousands} '][0-9]"
    # India groups all but the last three digits in twos: 12,34,567.
    indian = "(,[0-9]{2})+,[0-9]{3}" if thousands == "," else ""
    whole = rf"([0-9]+|[1-9][0-9]{{0,2}}({group}{{3}})+|[1-9][0-9]?{indian})"
    return rf"[-+]?({whole}([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][-+]?[0-9]+)?"


# By decimal mark. While that is unknown, 1.234 is a fraction and 1,234 is unreadable.
NUMBER = {".": _number(".", ","), ",": _number(",", "."), None: _number(".", "")}
_NUMBER = {mark: re.compile(pattern) for mark, pattern in NUMBER.items()}
_SYMBOL = "[$€£¥₹₩₽₺₪%]"
_CURRENCY = r"[A-Z]{1,2}\$|(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|Rs\.?)(?= )"
# Any short word after a space is a unit, but only these without one: 12A and 3rd are labels.
_MEASURE = "[kcm]?m[²³]?|[km]?g|lbs?|oz|ft|mi|m[lL]|ms|min|h|[kKMGT]B|kWh?|km/h|mph"
_AMOUNT = re.compile(
    rf"[-+(\u2212]?({_SYMBOL}|{_CURRENCY}|) ?[-+(]?([.,]?\d(?:[\d.,']| \d)*(?:[eE][-+]?\d+)?)[-)]?"
    rf"( ?{_SYMBOL}| ?°[CF]?| [^\W\d][^\s\d]{{0,7}}|{_MEASURE})?\)?"
)
# The unit of a column of times of day, or of durations. They are read as hours.
CLOCK = "h:mm"
_CLOCK = re.compile(r"(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([AP])M)?", re.IGNORECASE)

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
WEEKDAY = "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_DATE = re.compile(
    r"(?!(?:\d\.\d\d?|\d\d\.\d)\.\d\d$)"  # 1.2.10 is a version.
    rf"(?:{WEEKDAY})?(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?"
    r"|(\d\d?)([-/]|\. ?)(\d\d?)(?:[-/]|\. ?)(?:\d\d){1,2}"
    rf"|(?:{_DAY}[-/ ]?{_MONTH}[.,]?[-/ ]?|{_MONTH}\.?[-/ ]{_DAY},?[-/ ])(?:\d\d){{1,2}})"
    r"(?:(?:T|,? )\d\d?:.*)?",
    re.IGNORECASE,
)
_WHOLE_MONTH = re.compile(rf"(19|20)\d\d-(0[1-9]|1[0-2])|{_MONTH}[- ]\d{{4}}", re.IGNORECASE)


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


def is_month(text: str) -> bool:
    """Whether text has the shape of 2024-03 or March 2024."""
    return bool(_WHOLE_MONTH.fullmatch(text))


def as_hours(text: str | None) -> float | None:
    """Return 13.5 for 13:30 or 1:30 PM, and None for text of another shape."""
    if not (match := _CLOCK.fullmatch(text or "")):
        return None
    hours, minutes, seconds, half = match.groups()
    whole = int(hours) % 12 + 12 * (half in "Pp") if half else int(hours)
    return whole + int(minutes) / 60 + float(seconds or 0) / 3600


def needs_date_order(text: str) -> bool:
    """Whether text has the shape of 01/02/2024."""
    match = _DATE.fullmatch(text)
    return bool(match and match[1])


def is_value(text: str) -> bool:
    """Whether text is a number or a date, as opposed to a word."""
    # 100m is as likely to head a column as to stand in one.
    return (is_amount(text) and not re.search(rf"\d({_MEASURE})$", text)) or is_date(text)


def find_decimal(sample: list[str]) -> str | None:
    """Return the decimal mark that a column proves: 1,5 does, and 1,500 doesn't."""
    numbers = [match[2] for match in map(_AMOUNT.fullmatch, sample) if match]
    if 2 * len(numbers) <= len(sample):
        return None
    points, commas = (sum(bool(_NUMBER[mark].fullmatch(n)) for n in numbers) for mark in ".,")
    return None if points == commas else "." if points > commas else ","


def find_unit(sample: list[str]) -> str:
    """Return the one unit that stands beside a column's numbers, if there is one."""
    if 2 * sum(as_hours(cell) is not None for cell in sample) > len(sample):
        return CLOCK
    units = [(match[1] + (match[3] or "")) for match in map(_AMOUNT.fullmatch, sample) if match]
    named = {unit.strip() for unit in units} - {""}
    if len(named) != 1:
        return ""
    unit = named.pop()
    # A word beside only some numbers changes their meaning, as in "5 plus".
    return unit if re.fullmatch(_SYMBOL, unit) or (all(units) and len(units) > 1) else ""


def find_date_order(values: Iterable[str]) -> str | None:
    """Return the order of day and month that a column proves: 31/01 does, and 02/01 doesn't."""
    for match in map(_DATE.fullmatch, values):
        if match and match[1] and int(match[1]) and int(match[3]):
            if int(match[3]) > 12:
                return "mdy"
            if int(match[1]) > 12 or "." in match[2]:  # Nobody puts the month first with dots.
                return "dmy"
    return None
