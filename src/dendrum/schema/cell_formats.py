"""How people write missing values, numbers and dates, and the rules that one column follows."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from dendrum.schema.date_forms import MONTH, WEEKDAY, usual_form
from dendrum.schema.times import parse_time, seconds_in, to_hours

# Missing in any column. "None", "unknown" and "-" are often real categories, so they are not here.
MISSING = frozenset(
    {"", "?", "NA", "N/A", "n/a", "N.A.", "n.a.", "NaN", "nan", "NULL", "null", "<NA>", "\\N"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
)
DASHES = frozenset({"-", "--", "---", ".", "..", "\N{EN DASH}", "\N{EM DASH}"})
# Missing in new data, in a category that has no such level.
NO_LABEL = MISSING | DASHES
# Missing among numbers or dates, in any letter case.
NO_VALUE = DASHES | {word.lower() for word in MISSING} | {"none", "nil", "nat", "missing"}
# Labels that pandas.read_csv turns into gaps.
GAPS_TO_PANDAS = frozenset(
    {"NA", "None", "N/A", "n/a", "NULL", "null", "NaN", "nan", "<NA>", "#N/A"}
)
# The power of ten that a letter after a number stands for. A lone "m" is more often metres.
MAGNITUDES = {"k": 3, "K": 3, "M": 6, "B": 9, "bn": 9}
_MAGNITUDE = "|".join(MAGNITUDES)
SAMPLE_SIZE = 100
Item = TypeVar("Item")
# What may group thousands whichever the decimal mark is.
GROUP_MARKS = " '\N{RIGHT SINGLE QUOTATION MARK}"


def _number(decimal: str, thousands: str) -> str:
    group = f"[{thousands}{GROUP_MARKS}][0-9]"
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
_DIGITS = rf"[.,]?\d(?:[\d.,]|[{GROUP_MARKS}]\d)*(?:[eE][-+]?\d+)?"
# Typesetters write the sign of a negative number with these.
MINUS = "\N{MINUS SIGN}\N{EN DASH}"
_AMOUNT = re.compile(
    rf"[-+({MINUS}]?({_SYMBOL}|{_CURRENCY}|) ?[-+(]?({_DIGITS})(?:{_MAGNITUDE})??[-)]?"
    rf"( ?{_SYMBOL}| ?°[CF]?| [^\W\d][^\s\d]{{0,7}}|{_MEASURE})?\)?"
)
_LONGEST_AFFIX = 20
# A unit is the column's if this share of its numbers have it. Cells in another unit are invalid.
_MOST_CELLS = 0.8
_WITH_AFFIX = re.compile(rf"(\D*?)[-+]?{_DIGITS}(.*)")

DATE_ORDERS = ("dmy", "mdy", "ymd")
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_DATE = re.compile(
    r"(?!(?:\d\.\d\d?|\d\d\.\d)\.\d\d$)"  # 1.2.10 is a version.
    rf"(?:{WEEKDAY})?(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?"
    r"|(\d\d?)([-/]|\. ?)(\d\d?)(?:[-/]|\. ?)(?:\d\d){1,2}"
    rf"|(?:{_DAY}[-/ ]?{MONTH}[.,]?[-/ ]?|{MONTH}\.?[-/ ]{_DAY},?[-/ ])(?:\d\d){{1,2}})"
    r"(?:(?:T|,? )\d\d?:.*)?",
    re.IGNORECASE,
)
# Either end of such a date could be its year.
SHORT_DATE = re.compile(r"\d\d[-/.]\d\d[-/.]\d\d\b")
_WHOLE_MONTH = re.compile(
    rf"(19|20)\d\d-(0[1-9]|1[0-2])|(0?[1-9]|1[0-2])/(19|20)\d\d|{MONTH}[- ]\d{{4}}", re.IGNORECASE
)


# As in POSIX, the two-digit years 69 to 99 are in the 1900s unless a column says otherwise.
USUAL_LAST_YEAR = 2068


class CellFormat(NamedTuple):
    """How one column writes its values. A model keeps this, to read new data in the same way.

    The defaults describe a plain column of a data frame. None means that nothing has shown the
    answer yet. The names of the fields are part of the model file's format.
    """

    # The decimal mark, "." or ",". The other mark then groups thousands.
    decimal: str | None = None
    # What stands beside each number and is removed, such as "$" or "kg".
    unit: str = ""
    # The unit in which the column counts times of day and durations, if it holds those. Ticks
    # are whatever unit Parquet stored, which is how models of format 1 read durations.
    time: Literal["", "hours", "seconds", "ticks"] = ""
    # How to read a time with two parts: "h:mm" or "m:ss".
    clock: str | None = None
    # How to read 01/02/03: one of `DATE_ORDERS`.
    date_order: str | None = None
    # A year of two digits is one of the hundred years up to this one.
    last_year: int = USUAL_LAST_YEAR
    # The cells that mean "missing" on top of the usual ones, such as "-999".
    missing: tuple[str, ...] = ()
    # Whether a cell that is no number or date counts as missing. Otherwise it is an error.
    drop_invalid: bool = False
    # Whether a cell must equal a level exactly, as in models of format 1 fitted in Python.
    exact_levels: bool = False
    # Whether the numbers may end in one of the `MAGNITUDES`, as 8.5M does.
    magnitudes: bool = False
    # Whether training wrote every number with a %, so that a bare 0.5 could mean 50%.
    needs_percent: bool = False

    @property
    def holds_times(self) -> bool:
        """Whether the column counts time, so that text such as 1:30:00 has a value in it."""
        return self.time in ("hours", "seconds") or seconds_in(self.unit) is not None

    @property
    def marker_numbers(self) -> tuple[float, ...]:
        """The numbers that the ``missing`` markers stand for, so that -200 also covers -200.0."""
        numbers = []
        for marker in self.missing:
            with suppress(ValueError), np.errstate(over="ignore"):
                number = float(marker.replace(",", "."))
                # A column of float32 holds -999.9 as the nearest number that it can.
                numbers += [number, float(np.float32(number))] if number % 1 else [number]
            if self.holds_times:
                numbers.append(float(self.from_seconds(np.array(parse_time(marker, self.clock)))))
        return tuple(filter(math.isfinite, numbers))

    @property
    def unit_pattern(self) -> str:
        """Matches the unit before or after a number, with any sign beside it in a group.

        Inside a number it is no unit: 2h50 is not 250 hours.
        """
        unit = re.escape(self.unit) + "?" * _is_plural(self.unit)
        return f"^([-+({MINUS}]?) ?{unit} ?| ?{unit}([-)]?)$"

    def without_unit(self, cell: str) -> str:
        """A cell's text less the column's unit."""
        return re.sub(self.unit_pattern, r"\1\2", tidy(cell))

    def from_seconds(self, seconds: np.ndarray) -> np.ndarray:
        """Durations in the column's own unit."""
        if self.time == "hours":
            return to_hours(seconds)
        return seconds / (seconds_in(self.unit) or 1)

    def for_kind(self, kind: str) -> "CellFormat":
        """These rules, less those that don't apply to a kind of column."""
        if kind == "numeric":
            return self._replace(date_order=None, clock=self.clock if self.holds_times else None)
        if kind != "datetime":
            return CellFormat(missing=self.missing)
        return CellFormat(
            date_order=self.date_order,
            last_year=self.last_year,
            missing=self.missing,
            drop_invalid=self.drop_invalid,
        )

    def for_new_data(
        self, decimal: str | None = None, date_order: str | None = None, clock: str | None = None
    ) -> "CellFormat":
        """These rules, together with what the cells of a new table show.

        A new table may have its own decimal mark. Its dates and times only fill in what training
        left open, so that a row's value never depends on the other rows once that is known.
        """
        return self._replace(
            decimal=decimal or self.decimal,
            date_order=self.date_order or date_order,
            clock=self.clock or clock,
        )


PLAIN = CellFormat()


def sample_places(size: int) -> np.ndarray:
    """Up to `SAMPLE_SIZE` positions, evenly spaced from the first to the last."""
    return np.linspace(0, size - 1, min(size, SAMPLE_SIZE)).astype(np.intp)


def sample_of(items: Sequence[Item]) -> list[Item]:
    """The items at the `sample_places`."""
    if len(items) <= SAMPLE_SIZE:
        return list(items)
    return [items[place] for place in sample_places(len(items)).tolist()]


def tidy(text: str) -> str:
    """Remove the differences that a reader can't see: kinds of space and of accent."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def fold(text: str) -> str:
    """Return text in a form that ignores letter case, spacing and the width of characters."""
    return unicodedata.normalize("NFKC", tidy(text)).casefold()


def is_amount(text: str) -> bool:
    """Whether text is a number in any country's format, perhaps with a unit."""
    match = _AMOUNT.fullmatch(text)
    return bool(match and (_NUMBER["."].fullmatch(match[2]) or _NUMBER[","].fullmatch(match[2])))


def is_date(text: str) -> bool:
    """Whether text has the shape of a date."""
    return bool(_match_date(text))


def _match_date(text: str) -> re.Match[str] | None:
    return _DATE.fullmatch(text) or _DATE.fullmatch(usual_form(text))


def is_month(text: str) -> bool:
    """Whether text has the shape of 2024-03, 03/2024 or March 2024."""
    return bool(_WHOLE_MONTH.fullmatch(usual_form(text)))


def needs_date_order(text: str) -> bool:
    """Whether text has the shape of 01/02/2024."""
    match = _match_date(text)
    return bool(match and match[1])


def is_value(text: str) -> bool:
    """Whether text is a number or a date, as opposed to a word."""
    # 100m is as likely to head a column as to stand in one.
    is_measure = re.search(rf"\d({_MEASURE}|{_MAGNITUDE})$", text)
    return (is_amount(text) and not is_measure) or is_date(text)


def find_decimal(sample: list[str]) -> str | None:
    """Return the decimal mark that a column proves: 1,5 does, and 1,500 doesn't."""
    numbers = [match[2] for match in map(_AMOUNT.fullmatch, sample) if match]
    if 2 * len(numbers) <= len(sample):
        return None
    points, commas = (sum(bool(_NUMBER[mark].fullmatch(n)) for n in numbers) for mark in ".,")
    return None if points == commas else "." if points > commas else ","


def may_group_thousands(sample: list[str], separator: str | None = None) -> str | None:
    """A number such as 1.200 that may well be a whole one, in a column that proves no mark.

    Where a program wrote the fractions, 1.125 is common beside 2. So it takes whole numbers in the
    hundreds, a zero at the end that a fraction would not need, or the semicolons of the countries
    that group thousands with a point.
    """
    numbers = [match[2] for match in map(_AMOUNT.fullmatch, sample) if match]
    grouped = [cell for cell in numbers if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", cell)]
    whole = [cell for cell in numbers if cell.isdigit() and cell != "0"]
    if not grouped or any(len(cell) > 3 for cell in whole) or find_decimal(sample):
        return None
    in_hundreds = 2 * sum(len(cell) == 3 for cell in whole) > len(whole)
    has_spare_zero = bool(whole) and any(cell[-1] == "0" for cell in grouped)
    is_foreign = separator == ";" and "." in grouped[0]
    return grouped[0] if in_hundreds or has_spare_zero or is_foreign else None


def has_magnitudes(sample: list[str]) -> bool:
    """Whether a column writes thousands or millions with a letter. 12B alone is a seat."""
    amounts = list(filter(is_amount, sample))
    return 2 * len(amounts) > len(sample) and any(re.search(r"\d([kKM]|bn)\b", a) for a in amounts)


def find_unit(sample: list[str]) -> str:
    """Return the unit that stands beside a column's numbers, if there is one."""
    matches = filter(None, map(_AMOUNT.fullmatch, sample))
    units = [(match[1] + (match[3] or "")).strip() for match in matches]
    unit = _usual(list(filter(None, units)))
    if re.fullmatch(_SYMBOL, unit):
        return unit
    # A word beside only some numbers changes their meaning, as in "5 plus".
    return _usual(units) if len(units) > 1 else ""


def find_affix(sample: list[str]) -> str:
    """Return a short text that most cells have before their number, or after it, with its space.

    It may be a unit, as in "kr 5" and "5 sq ft", but also part of a label, as in "Room 5".
    """
    matches = list(filter(None, map(_WITH_AFFIX.fullmatch, sample)))
    if len(matches) < 2 or 2 * len(matches) <= len(sample):
        return ""
    affix = _usual(["" if match[1] and match[2] else match[1] + match[2] for match in matches])
    # Taking a sign, a mark or a digit out of the cells would change their numbers.
    is_part_of_number = re.fullmatch(r"[-+.,eE\d ]*", affix)
    return "" if is_part_of_number or len(affix) > _LONGEST_AFFIX else affix


def is_like_unit(affix: str) -> bool:
    """Whether an affix is like " sq ft", and unlike " Main Street" or " people liked this"."""
    return bool(re.fullmatch(r" [^\s=+@-]\S*( [^\sA-Z]+)?", affix))


def _usual(units: list[str]) -> str:
    """The unit that most cells have, if there is one. "1 year" counts for "years"."""
    plurals = {unit[:-1]: unit for unit in units if _is_plural(unit)}
    commonest = Counter(plurals.get(unit, unit) for unit in units).most_common(1)
    return next((unit for unit, count in commonest if count >= _MOST_CELLS * len(units)), "")


def _is_plural(unit: str) -> bool:
    # Without their s, "ms" and "m/s" are other units.
    return bool(re.search("[a-z]{2}s$", unit))


def find_date_order(values: Iterable[str]) -> str | None:
    """Return the order of day and month that a column proves: 31/01 does, and 02/01 doesn't."""
    dates = (match for match in map(_match_date, values) if match and match[1])
    short: list[re.Match[str]] = []
    order = None
    for match in dates:
        if int(match[1]) and int(match[3]) and not order:
            # Nobody puts the month first with dots.
            is_day_first = int(match[1]) > 12 or "." in match[2]
            order = "mdy" if int(match[3]) > 12 else "dmy" if is_day_first else None
        if SHORT_DATE.match(match[0]) and "." not in match[2] and order != "mdy":
            short.append(match)
        elif order:
            return order
    return None if order and _may_start_with_year([match[0] for match in short]) else order


def _may_start_with_year(cells: list[str]) -> bool:
    """Whether dates such as 19-01-31 could have the year first, as their first parts suggest.

    Days fill the month and vary more than years do.
    """
    firsts, lasts = ([int(cell[at : at + 2]) for cell in cells] for at in (0, 6))
    are_days = max(firsts) >= 28 and np.ptp(firsts) >= np.ptp(lasts)
    return not are_days and 1 <= min(lasts) <= max(lasts) <= 31


def last_year_for(earliest: int, latest: int) -> int:
    """The `CellFormat.last_year` for a column of these years, with room on both sides of them.

    Births from 1962 to 1991 give 2026, so that new data may run from 1927 to 2026.
    """
    midway = (latest + earliest + 100) // 2
    if midway < latest or not 1900 <= latest < 2200:
        return min(max(latest, 1999), USUAL_LAST_YEAR)
    return max(latest, min(midway, USUAL_LAST_YEAR))
