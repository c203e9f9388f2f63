"""The parts of a date that repeat, which let a tree carry what it learnt into the next year.

A date is seconds since 1970 in UTC, but its parts are those of the clock on the wall, in the time's
own zone. UTC says nothing of where a time is from. So a time in UTC is read in the zone of the
training rows, and if those were in UTC, then so is every other.
"""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from dendrum._arrays import Floats
from dendrum.schema.array_source import Source
from dendrum.schema.cell_formats import tidy
from dendrum.schema.cells import decoded
from dendrum.schema.columns import Column
from dendrum.schema.date_forms import usual_form
from dendrum.schema.vectors import Factor

HOUR, DAY = 3600, 86400
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
# The days before each month of a leap year. With these, 25 December is day 360 in every year.
_DAYS_BEFORE = np.cumsum([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30])
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Python's dates reach from the year 1 to 9999.
_FIRST_DAY, _LAST_DAY = -719_000, 2_932_000
_WRITTEN_ZONE = re.compile(
    r"[:t][\d.,]+(?: ?[ap]m)? ?(?:z|utc|gmt|([-+])([01]\d):?([0-5]\d)?)$", re.IGNORECASE
)


def _day_of_month(seconds: Floats) -> Floats:
    days = (seconds // DAY).astype("M8[D]")
    return (days - days.astype("M8[M]")) / np.timedelta64(1, "D") + 1


def _day_of_year(seconds: Floats) -> Floats:
    months = (seconds // DAY).astype("M8[D]").astype("M8[M]").astype(np.int64)
    return _DAYS_BEFORE[months % 12] + _day_of_month(seconds)


# Each part, from the seconds since 1970 on the wall clock. The names are in the model file.
PARTS: dict[str, Callable[[Floats], Floats]] = {
    "hour": lambda seconds: seconds % DAY / HOUR,
    "weekday": lambda seconds: (seconds // DAY + 3) % 7,  # 1970 began on a Thursday.
    "day of month": _day_of_month,
    "day of year": _day_of_year,
}


class Part(NamedTuple):
    """One of the `PARTS` of the date in a ``column``."""

    column: int
    name: str

    def as_column(self, date_name: str) -> Column:
        """The feature that the trees see."""
        name = f"{date_name} ({self.name})"
        if self.name == "weekday":
            return Column(name, "categorical", WEEKDAYS, ordered=True)
        return Column(name, "numeric")


def compute_parts(
    parts: Sequence[Part],
    columns: Sequence[Column],
    matrix: np.ndarray,
    source: Source,
    places: Sequence[int] | None,
) -> Floats:
    """A column for each part. ``places`` say where the ``source`` has the matrix's columns."""
    places = places or range(matrix.shape[1])
    clocks = {
        at: _on_the_wall(matrix[:, at], find_zones(source, places[at]), columns[at].zone)
        for at in {part.column for part in parts}
    }
    return np.array([PARTS[part.name](clocks[part.column]) for part in parts]).T


def _on_the_wall(instants: Floats, zones: Factor, home: str) -> Floats:
    seconds = instants.astype(np.float64)
    if home == "UTC":
        return seconds
    # An hour from UTC, a time at +00:00 may be a local one, in the other half of the year.
    is_far = home not in ("", "-01:00", "+00:00", "+01:00")
    for code, zone in enumerate(zones.values):
        rows = (zones.codes == code) & ~np.isnan(seconds)
        local = open_zone(home) if is_far and _is_utc(zone) else zone
        seconds[rows] = wall_clock(seconds[rows], local)
    return seconds


def wall_clock(instants: Floats, zone: tzinfo) -> Floats:
    """Seconds since 1970 as the clocks of a zone count them. The ``instants`` have no gaps."""

    def offset_at(instant: float) -> float:
        moment = (_EPOCH + timedelta(seconds=instant)).astimezone(zone)
        return (moment.utcoffset() or timedelta()).total_seconds()

    known = instants.clip(_FIRST_DAY * DAY, _LAST_DAY * DAY)
    days, rows = np.unique(known // DAY * DAY, return_inverse=True)
    before, after = (np.array(list(map(offset_at, ends.tolist()))) for ends in (days, days + DAY))
    # Only on a day when the clocks change must each time be asked about.
    offsets, changes = before[rows], np.flatnonzero((before != after)[rows])
    offsets[changes] = list(map(offset_at, known[changes].tolist()))
    return instants + offsets


def _is_utc(zone: tzinfo) -> bool:
    # A zone that has summer time, such as London's, has no offset without a date.
    return zone.utcoffset(None) == timedelta()


def name_zone(zones: Factor) -> str:
    """The `Column.zone` of a training column.

    Bare offsets that differ by no more than summer time does go by the commonest.
    """
    names = {
        # zoneinfo has a key, and pytz a zone.
        "UTC" if _is_utc(zone) else getattr(zone, "key", None) or getattr(zone, "zone", "")
        for zone in zones.values
    }
    if len(names) == 1 and (name := names.pop()):
        return name
    offsets = [zone.utcoffset(None) for zone in zones.values]
    if not offsets or None in offsets or max(offsets) - min(offsets) > timedelta(hours=1):
        return ""
    return _EPOCH.replace(tzinfo=zones.values[zones.counts().argmax()]).isoformat()[-6:]


def open_zone(name: str) -> tzinfo:
    """The zone that a `Column.zone` names. Without one, times are taken as they are."""
    if name in ("", "UTC"):
        return UTC
    return zone_of(f"00:00{name}") or ZoneInfo(name)


def find_zones(source: Source, position: int) -> Factor:
    """The time zone of each row of a column, or the code -1 if it has none."""
    n_rows = source.shape[0]
    if zone := source.time_zone(position):
        return Factor(np.zeros(n_rows, np.int8), [zone])
    vector = source.vector(position)
    if isinstance(vector, np.ndarray):
        return Factor(np.full(n_rows, -1, np.int8), [])
    cells = vector.values if isinstance(vector, Factor) else vector
    zones = list(map(zone_of, cells))
    # Some libraries' zones can't be hashed.
    distinct = {repr(zone): zone for zone in zones if zone}
    places = {name: code for code, name in enumerate(distinct)}
    codes = np.array([*(places.get(repr(zone), -1) for zone in zones), -1])
    rows = vector.codes if isinstance(vector, Factor) else slice(-1)
    return Factor(codes[rows], list(distinct.values()))


def zone_of(cell: object) -> tzinfo | None:
    """The time zone of a ``datetime``, or of a date that is written as text."""
    if not isinstance(cell := decoded(cell), str):
        return cell.tzinfo if isinstance(cell, datetime) else None
    if not (match := _WRITTEN_ZONE.search(cell) or _WRITTEN_ZONE.search(usual_form(tidy(cell)))):
        return None
    sign, hours, minutes = match.groups("0")
    return timezone(timedelta(hours=int(hours), minutes=int(minutes)) * (-1 if sign == "-" else 1))
