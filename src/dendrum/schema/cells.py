"""What a single Python value means, as a number or as a level of a category.

Time is counted in seconds: since 1970 began in UTC for dates, which are taken to be in UTC if they
have no zone, and since midnight for times of day. Whole seconds and the fraction are converted
apart, so an instant gives the same bits whichever unit it was stored in.
"""

import math
from collections.abc import Hashable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

Level = str | int | float | bool

DATES = (date, np.datetime64)
DURATIONS = (timedelta, np.timedelta64, time)
COMPLEX_MESSAGE = "Complex data not supported"

_EPOCH = datetime(1970, 1, 1)
_EPOCH_UTC = _EPOCH.replace(tzinfo=UTC)
_NANOSECOND_YEARS = range(1678, 2262)


def is_missing(cell: Any) -> bool:
    """Whether a value is None, NaN, NaT or pandas' NA."""
    if cell is None or type(cell).__name__ in ("NAType", "MaskedConstant"):
        return True
    return isinstance(cell, Hashable) and bool(cell != cell)


def to_number(cell: Any) -> float:
    """A value of a numeric column, with NaN for a missing one. Text is read in `text`."""
    if is_missing(cell):
        return math.nan
    if isinstance(cell, DURATIONS):
        return _duration_seconds(cell)
    if isinstance(cell, DATES):
        raise ValueError(f"Expected numbers, but found the date {cell}")
    if isinstance(cell, complex | np.complexfloating):
        raise ValueError(COMPLEX_MESSAGE)
    return float(cell)


def to_instant(cell: Any) -> float:
    """A value of a column of dates as seconds, with NaN for a missing one."""
    # pandas takes longer to subtract than a forest takes to predict a row.
    if type(cell).__name__ == "Timestamp" and cell.year in _NANOSECOND_YEARS:
        seconds, nanoseconds = divmod(cell.value, 10**9)
        return seconds + nanoseconds / 1e9
    if is_missing(cell):
        return math.nan
    if isinstance(cell, np.datetime64):
        return float(to_seconds(cell))
    if isinstance(cell, datetime):
        return _duration_seconds(cell - (_EPOCH if cell.utcoffset() is None else _EPOCH_UTC))
    if isinstance(cell, date):
        return _duration_seconds(cell - _EPOCH.date())
    raise ValueError(f"Expected dates, but found {cell!r}")


def to_level(cell: Any) -> Level | None:
    """A value of a category as the same plain scalar from any library, or None if missing."""
    if isinstance(cell, str):
        return str.__str__(cell)
    if is_missing(cell):
        return None
    if isinstance(cell, bool | np.bool_):
        return bool(cell)
    if isinstance(cell, DATES):
        instant = np.datetime64(round(to_instant(cell) * 1e6), "us")
        return str(np.datetime_as_string(instant, unit="auto"))
    if isinstance(cell, (*DURATIONS, Real, Decimal, complex, np.complexfloating)):
        return _numeric_level(cell)
    if not isinstance(cell, Hashable):
        raise TypeError(f"The argument must be a string or a number, not {type(cell).__name__!r}")
    return str(decoded(cell))


def decoded(cell: Any) -> Any:
    """Bytes as the text that they hold, and any other value as it is."""
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else cell


def to_seconds(values: Any) -> np.ndarray:
    """NumPy dates or durations as float64, with NaN for NaT."""
    whole = values.astype(f"{values.dtype.kind}8[s]")
    return whole.astype(np.int64) + (values - whole) / np.timedelta64(1, "s")


def _numeric_level(cell: Any) -> int | float:
    # A column of integers turns into floats as soon as one is missing, so 2.0 is the level 2.
    if isinstance(cell, Integral) and not isinstance(cell, DURATIONS):
        return int(cell)
    number = to_number(cell)
    if math.isinf(number):
        raise ValueError("Found infinity")
    if not number.is_integer():
        return number
    return int(cell) if isinstance(cell, Decimal) else int(number)


def _duration_seconds(cell: Any) -> float:
    if isinstance(cell, np.timedelta64):
        return float(to_seconds(cell))
    if isinstance(cell, time):
        return cell.hour * 3600 + cell.minute * 60 + cell.second + cell.microsecond / 1e6
    nanoseconds = cell.microseconds * 1000 + getattr(cell, "nanoseconds", 0)
    return cell.days * 86400 + cell.seconds + nanoseconds / 1e9
