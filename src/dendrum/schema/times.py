"""Times of day and durations that are written as text, such as 1:30 PM or 2h 50m."""

import math
import re
from statistics import median

import numpy as np

# The two ways to read a clock with two parts, such as 53:29.
CLOCKS = ("h:mm", "m:ss")

_SECONDS_IN = {
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    "ms": 0.001,
}
# Python and pandas write the days of a long duration first: "1 day, 2:00:00".
_CLOCK = re.compile(
    r"(?:(?P<days>-?\d{1,7}) days?,? )?(?P<sign>[-+]?)"
    r"(?P<first>\d{1,3}|\d{4,7}(?=:\d\d:))(?::(?P<second>[0-5]\d)|(?= ?[AP]\.?M))"
    r"(?::(?P<third>[0-5]\d))?(?:[.,](?P<fraction>\d+))?(?: ?(?P<half>[AP])\.?M\.?)?",
    re.IGNORECASE | re.ASCII,
)
_AMOUNT = r"(\d{1,12}(?:\.\d+)?) ?([a-z]+)"
_IN_WORDS = re.compile(rf"-?(?:{_AMOUNT},? ?){{1,5}}", re.IGNORECASE | re.ASCII)
_BARE_MINUTES = re.compile(r"-?\d+ ?h ?[0-5]\d", re.ASCII)
_ISO_8601 = re.compile(r"P(\d+D)?T(\d+H)?(\d+M)?([\d.]+S)?")
_BILLION = 10**9


def seconds_in(unit: str) -> float | None:
    """The length of a unit such as "min". A lone "m" is more likely to be metres."""
    return None if unit == "m" else _SECONDS_IN.get(unit)


def parse_time(text: str, clock: str | None = None) -> float:
    """The seconds in a duration or since midnight, or NaN if the text is neither."""
    if match := _CLOCK.fullmatch(text):
        nanoseconds = _clock_nanoseconds(match, clock)
    elif amounts := _amounts(text):
        nanoseconds = sum(round(number * unit * _BILLION) for number, unit in amounts)
        nanoseconds *= -1 if text[0] == "-" else 1
    else:
        return math.nan
    # Whole seconds and the fraction are converted apart, as they are for a timedelta.
    whole, rest = divmod(nanoseconds, _BILLION)
    return whole + rest / _BILLION


def to_hours(seconds: np.ndarray) -> np.ndarray:
    """Seconds as hours.

    Saved models compare these numbers with their thresholds, so the order of the operations, and
    with it the last bit, must stay as it is.
    """
    hours, rest = np.divmod(seconds, 3600)
    minutes, rest = np.divmod(rest, 60)
    return hours + minutes / 60 + rest.round(6) / 3600


def holds_times(sample: list[str]) -> bool:
    """Whether most cells are times or durations. Cells that share one unit, as 19h, are numbers."""
    clocks = sum(bool(_CLOCK.fullmatch(cell) or _ISO_8601.fullmatch(cell)) for cell in sample)
    in_words = [amounts for cell in sample if cell[0] != "P" and (amounts := _amounts(cell))]
    units = {unit for amounts in in_words for _, unit in amounts}
    return 2 * (clocks + len(in_words)) > len(sample) and (clocks > 0 or len(units) > 1)


def holds_lap_times(sample: list[str]) -> bool:
    """Whether cells such as 1:01.25 stand beside cells such as 59.80, which are then seconds."""
    clocks = [match for match in map(_CLOCK.fullmatch, sample) if match and match["fraction"]]
    n_plain = sum(bool(re.fullmatch(r"[0-5]?\d[.,]\d+", cell)) for cell in sample)
    return bool(clocks and n_plain) and 2 * (len(clocks) + n_plain) > len(sample)


def find_clock(sample: list[str]) -> str | None:
    """How to read the two-part cells of a column, if its other cells give a hint.

    The answer is the reading that brings them nearer to the cells with three parts. So 53:29 is
    minutes and seconds beside 1:05:33, and 13:30 is hours and minutes beside 8:15:20.
    """
    clocks = [match for match in map(_CLOCK.fullmatch, sample) if match]
    short = [match for match in clocks if not match["third"]]
    if any(match["half"] for match in short):
        return "h:mm"
    if any(match["fraction"] for match in short):
        return "m:ss"
    if len(short) in (0, len(clocks)):
        return None
    typical = median(abs(parse_time(match[0])) for match in clocks if match["third"])
    as_hours = median(abs(parse_time(match[0])) for match in short)
    # The readings differ by a factor of 60, so the square root of 60 lies midway between them.
    return "m:ss" if as_hours > typical * math.sqrt(60) else "h:mm"


def is_short_clock(text: str) -> bool:
    """Whether text has the shape of 53:29, which can be read in two ways."""
    match = _CLOCK.fullmatch(text)
    return bool(match and not (match["third"] or match["fraction"] or match["half"]))


def _clock_nanoseconds(match: re.Match[str], clock: str | None) -> int:
    first, second = int(match["first"]), int(match["second"] or 0)
    if match["half"]:
        first = first % 12 + 12 * (match["half"] in "Pp")
    if not (match["third"] or match["half"]) and (match["fraction"] or clock == "m:ss"):
        seconds = first * 60 + second
    else:
        seconds = first * 3600 + second * 60 + int(match["third"] or 0)
    nanoseconds = seconds * _BILLION + int((match["fraction"] or "").ljust(9, "0")[:9])
    days = int(match["days"] or 0) * 86400 * _BILLION
    return days + (-nanoseconds if match["sign"] == "-" else nanoseconds)


def _amounts(text: str) -> list[tuple[float, float]]:
    """The number and the unit's seconds for each part of "2h 50m", "2h50" or "PT2H50M"."""
    if _ISO_8601.fullmatch(text):
        text = text[1:].replace("T", "")
    if _BARE_MINUTES.fullmatch(text):
        text += "m"
    if not _IN_WORDS.fullmatch(text):
        return []
    parts = re.findall(_AMOUNT, text.lower())
    if not all(unit in _SECONDS_IN for _, unit in parts):
        return []
    return [(float(number), _SECONDS_IN[unit]) for number, unit in parts]
