"""The target of a survival forest: each row's time, and which event ended it, if any."""

from collections.abc import Hashable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Bools, Floats, Longs
from dendrum.schema.cells import Level, to_level
from dendrum.schema.levels import level_key
from dendrum.schema.naming import listing
from dendrum.schema.notices import InputError, Option, Words
from dendrum.schema.sources import open_source
from dendrum.schema.targets import encode_values, read_column

_FORMS = (
    "y must have two columns, the event and then the time: a structured array such as "
    "scikit-survival's, or a table such as data[['died', 'days']]."
)
_YES, _NO = {1, "yes", "y"}, {"no", "n"}
# Beside one of these, every other value is a cause.
_CENSORED = {0, "censored", "censor"}
_MOST_CAUSES = 20


class Outcomes(NamedTuple):
    """Each row's ``cause``, counted from 1, and its ``time``.

    A row with the cause 0 is *censored*: all we know is that it lasted for its time.
    """

    cause: Longs
    time: Floats

    @property
    def event(self) -> Bools:
        """Which rows had an event of any cause."""
        return self.cause > 0

    def take(self, rows: Any) -> "Outcomes":
        """The outcomes of some of the rows."""
        return Outcomes(self.cause[rows], self.time[rows])


def read_outcomes(
    y: Any, weights: Floats | None, censored: Any, known: Sequence[Level] = ()
) -> tuple[Outcomes, NDArray[Any]]:
    """Check a structured array or a table of (event, time), and list its causes.

    The causes that a fitted model has ``known`` come first. A row of weight zero adds none.
    """
    events, times = split_outcomes(y)
    try:
        time = encode_values(times, len(times))[:, 0]
    except ValueError as error:
        holds = "a number or a duration in every row, as from end - start"
        raise ValueError(f"The time column of y must hold {holds}. {error}") from None
    if weights is not None and len(weights) != len(time):
        raise ValueError(f"y has {len(time):,} rows, but X has {len(weights):,}.")
    if time.min() < 0:
        raise ValueError(
            f"A time can't be negative, but {np.count_nonzero(time < 0)} row(s) of y have one. "
            f"Row {time.argmin()} has {time.min():g}."
        )
    factor = read_column(events, "y", len(time))
    levels = [*map(to_level, factor.values), None]
    if (lacking := np.array([level is None for level in levels])[factor.codes]).any():
        raise ValueError(f"The event column of y is missing in row {lacking.argmax()}.")
    present = np.unique(factor.codes if weights is None else factor.codes[weights > 0])
    keys = [None if level is None else level_key(level) for level in levels]
    found = {keys[code]: _plain(levels[code] or 0) for code in present}
    if len(found) > max(len(np.unique(time)), 2) and _may_be_codes(time):
        raise ValueError(f"The columns of y seem to be swapped. {_FORMS}")
    causes = _find_causes(found, censored, {level_key(cause): cause for cause in known})
    codes = {key: code for code, key in enumerate(causes, start=1)}
    by_value = np.array([codes.get(key, 0) for key in keys])
    return Outcomes(by_value[factor.codes], time), np.array(list(causes.values()))


def split_outcomes(y: Any) -> list[Any]:
    """The event column and the time column of ``y``, as they are."""
    if y is None:
        raise ValueError(f"This model requires y to be passed, but the target y is None. {_FORMS}")
    if isinstance(y, np.ndarray) and y.dtype.names:
        columns = [y[name] for name in y.dtype.names]
    else:
        source = open_source(y, "y")
        columns = list(map(source.column, range(source.shape[1]))) if source.shape[1:] else []
    if len(columns) != 2:
        raise ValueError(f"{_FORMS} It has {len(columns) or 1}.")
    return columns


def _may_be_codes(time: Floats) -> bool:
    return bool(time.max() <= 1 or (time.min() == 0 and time.max() <= _MOST_CAUSES))


def _find_causes(
    found: dict[Hashable, Level], censored: Any, known: dict[Hashable, Level]
) -> dict[Hashable, Level]:
    """The values that are events, by their keys. One that says "yes" is the cause 1."""
    if censored is None:
        none = _evident_censoring(found, known)
    else:
        given = [to_level(value) or 0 for value in np.ravel(np.array(censored, object))]
        none = set(map(level_key, given))
        if not known and none != {0} and not none & found.keys():
            problem = f"No row has {listing(map(repr, given))}: the events are {_show(found)}."
            raise InputError("unknown_censoring", problem, ("Correct ", Option("censored"), "."))
    new = {key: level for key, level in found.items() if key not in none and key not in known}
    if len(new) == 1 and new.keys() <= _YES and known.keys() <= {1}:
        return dict.fromkeys(new, 1)
    if len(new) > _MOST_CAUSES:
        raise ValueError(
            f"The event column has {len(new):,} values, such as {_show(new)}, but the limit is "
            f"{_MOST_CAUSES} causes. {_FORMS}"
        )
    return known | {level_key(level): level for level in _in_order(new)}


def _evident_censoring(found: dict[Hashable, Level], known: dict[Hashable, Level]) -> set[Hashable]:
    """The keys that mean no event, where nobody would read them otherwise."""
    others = found.keys() - known.keys() - _CENSORED
    if not others - _NO or (len(others - _NO) == 1 and others - _NO <= _YES):
        return {*_CENSORED, *_NO}
    are_codes = all(_is_code(found[key]) for key in others)
    if (0 in found and are_codes) or (found.keys() & (_CENSORED - {0})):
        return set(_CENSORED)
    first, *_, last = 2 * _in_order(found)
    remedy: Words = (
        *("Name the value for no event, as in ", Option("censored", first), ", or pass "),
        *(Option("censored", 0), " if no row is censored."),
    )
    if len(found) == 2:
        event = Option("event_value", last, in_python=f"status == {last!r}")
        remedy = "If only one is the event, say which, as in ", event, ". If both are, pass "
        remedy += Option("censored", 0), "."
    raise InputError(
        "unclear_events",
        f"The event column has the values {_show(found)}. Does one of them mean that a row is "
        "censored, or are they all competing causes?",
        remedy,
    )


def _is_code(level: Level) -> bool:
    return isinstance(level, int) and level >= 0


def _plain(level: Level) -> Level:
    """A whole number as an int, however it was written."""
    key = level_key(level)
    if isinstance(key, int | Decimal) and -(2**53) < key < 2**53 and key % 1 == 0:
        return int(key)
    return level


def _in_order(values: dict[Hashable, Level]) -> list[Level]:
    return sorted(values.values(), key=lambda level: (isinstance(level, str), level))


def _show(values: dict[Hashable, Level]) -> str:
    return listing(map(repr, _in_order(values)))
