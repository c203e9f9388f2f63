"""Rarer ways to write a date, each with the usual form that it is rewritten to."""

import re
from collections.abc import Callable

MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
WEEKDAY = "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "

_YEAR = r"((?:19|20)\d\d)"
_CLOCK = r"\d\d?:\d\d(?::\d\d)?"
# The names of zones in RFC 2822, and Central Europe's.
_ZONES = {
    **{"EDT": -4, "EST": -5, "CDT": -5, "CST": -6, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8},
    **{"CET": 1, "CEST": 2},
}

# Each applies to the result of those above it, in any letter case.
_REWRITES: tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...] = (
    (
        rf"(:\d\d(?: ?[AP]M)?) ({'|'.join(_ZONES)})\b",
        lambda match: f"{match[1]} {_ZONES[match[2].upper()]:+03}00",
    ),
    # Tue Jan 1 03:10:05 +0000 2019
    (rf"^(?:{WEEKDAY})?({MONTH} +\d\d?) ({_CLOCK}(?: \S+)?) {_YEAR}$", r"\1 \3 \2"),
    # 2019-Jan-01
    (rf"^{_YEAR}[-/ ]({MONTH})[-/ ](\d\d?)\b", r"\3 \2 \1"),
    (rf"^{_YEAR}年(\d\d?)月(\d\d?)日", r"\1-\2-\3"),
    # 20190101T031005
    (rf"^{_YEAR}(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)", r"\1-\2-\3T\4:\5:\6"),
    # 01Jan2019:03:10:05, and January 1, 2019 at 3:10 AM
    (rf"(\D){_YEAR}(?::| at )({_CLOCK})", r"\1\2 \3"),
    # 03:10 01/01/2019
    (rf"^({_CLOCK}),? (\d\d?[-/.]\d\d?[-/.]{_YEAR})$", r"\2 \1"),
    # 1/1/2019 3PM
    (r"([-/.]\d+ \d\d?) ?([AP]M)$", r"\1:00 \2"),
    # 2019/01 and 2019M01
    (rf"^{_YEAR}[/M](0[1-9]|1[0-2])$", r"\1-\2"),
    # 2019Q1 and Q1 2019 are the quarter's first month.
    (rf"^Q([1-4])[- ]{_YEAR}$", r"\2Q\1"),
    (rf"^{_YEAR}[- ]?Q([1-4])$", lambda match: f"{match[1]}-{3 * int(match[2]) - 2:02}"),
)
_COMPILED = [(re.compile(pattern, re.IGNORECASE), usual) for pattern, usual in _REWRITES]
_LONGEST_DATE = 60


def usual_form(cell: str) -> str:
    """A date in one of the usual forms. Any other text is unchanged."""
    if len(cell) <= _LONGEST_DATE:
        for pattern, usual in _COMPILED:
            if pattern.search(cell):
                cell = pattern.sub(usual, cell)
    return cell
