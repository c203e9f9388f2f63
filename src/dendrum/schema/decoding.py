"""Encoded cells as the user knows them: a category's labels, and dates in the place of seconds."""

import math
from datetime import timedelta, tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Floats
from dendrum.schema.calendar import open_zone, wall_clock
from dendrum.schema.columns import Column


def decode(cells: Floats, column: Column) -> NDArray[Any]:
    """A column of an encoded matrix as labels (None if missing), dates (NaT) or numbers (NaN)."""
    missing = np.isnan(cells)
    if column.kind == "categorical":
        labels = np.fromiter([*column.levels, None], object)
        return labels[np.where(missing, -1, cells).astype(np.intp)]
    if column.kind == "datetime":
        moments = np.round(np.where(missing, 0, cells) * 1e6).astype("datetime64[us]")
        return np.where(missing, np.datetime64("NaT", "us"), moments)
    return cells


def show_value(value: float, column: Column, precision: int = 6, zone: tzinfo | None = None) -> str:
    """A cell of an encoded matrix as the user knows it: a time in ``zone``, or in its column's."""
    if column.kind == "ignored":
        return "(left out)"
    if math.isnan(value):
        return "missing"
    if column.kind == "categorical":
        return str(column.levels[int(value)])
    if column.kind == "text":
        return f"{value:.0f} characters"
    # Microseconds in 64 bits reach some 290,000 years from 1970.
    if column.kind == "datetime" and abs(value) < 9e12:
        (seconds,) = wall_clock(np.array([value], np.float64), zone or open_zone(column.zone))
        moment = np.datetime64(round(seconds * 1e6), "us")
        return str(np.datetime_as_string(moment, unit="auto")).replace("T", " ")
    if column.cell_format.time == "seconds":
        return _duration(value, precision)
    return show_number(value, precision)


def _duration(seconds: float, precision: int) -> str:
    """As "48 days", "1 day, 2:30:00" or "13:05:00", which also suits a time of day."""
    if not 60 <= abs(seconds) < 9e12:
        return f"{show_number(seconds, precision)} s"
    text = str(timedelta(seconds=float(show_number(abs(seconds), precision))))
    text = text.rstrip("0") if "." in text else text.removesuffix(", 0:00:00")
    return "-" * bool(seconds < 0) + text


def show_number(value: float, precision: int) -> str:
    """A number with so many significant digits. A large one keeps two decimals."""
    whole_digits = len(str(int(abs(value)))) if 1 <= abs(value) < 1e15 else 0
    return f"{value + 0.0:.{max(precision, whole_digits + 2 * bool(whole_digits))}g}"
