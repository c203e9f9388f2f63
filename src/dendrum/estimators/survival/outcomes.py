"""The target of a survival forest: each row's time, and whether it ended in the event."""

from typing import Any, NamedTuple

import numpy as np

from dendrum._arrays import Bools, Floats, Longs
from dendrum.schema.sources import open_source
from dendrum.schema.targets import encode_values

_FORMS = (
    "y must have two columns, the event and then the time: a structured array such as "
    "scikit-survival's, or a table such as data[['died', 'days']]."
)
_HOLDS = {
    "event": "True or False in every row, as from status == 'dead'",
    "time": "a number or a duration in every row, as from end - start",
}
# How much a difference between early and late hazards counts, beside one in the overall hazard.
_CROSSING = 0.7


class Outcomes(NamedTuple):
    """A row without the ``event`` is *censored*: all we know is that it lasted for its ``time``."""

    event: Bools
    time: Floats

    def take(self, rows: Any) -> "Outcomes":
        """The outcomes of some of the rows."""
        return Outcomes(self.event[rows], self.time[rows])


def read_outcomes(y: Any, n_rows: int | None = None) -> Outcomes:
    """Check a structured array or a table of (event, time)."""
    event, time = (
        _read_numbers(column, name, n_rows)
        for column, name in zip(_two_columns(y), ("event", "time"), strict=True)
    )
    if not _is_binary(event):
        found = ", ".join(f"{value:g}" for value in np.unique(event)[:5])
        advice = "Compare it with the code of the event, as in status == 2."
        raise ValueError(
            f"The event, y's first column, must be True or 1 where it happened and False or 0 "
            f"where the row is censored, but it has values such as {found}. "
            + ("The columns seem to be swapped." if _is_binary(time) else advice)
        )
    if time.min() < 0:
        raise ValueError(
            f"A time can't be negative, but {np.count_nonzero(time < 0)} row(s) of y have one. "
            f"Row {time.argmin()} has {time.min():g}."
        )
    return Outcomes(event == 1, time)


def _two_columns(y: Any) -> list[Any]:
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


def _read_numbers(column: Any, name: str, n_rows: int | None) -> Floats:
    try:
        return encode_values(column, len(column) if n_rows is None else n_rows)[:, 0]
    except ValueError as error:
        raise ValueError(f"The {name} column of y must hold {_HOLDS[name]}. {error}") from None


def _is_binary(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1)).all())


class LifeTable(NamedTuple):
    """The distinct ``times``, each row's ``rank`` among them, and each time's events and hazard."""

    times: Floats
    rank: Longs
    events: Floats
    hazard: Floats


def tabulate(outcomes: Outcomes, weights: Floats | None) -> LifeTable:
    """A time's hazard is the share of the rows still at risk that have the event then."""
    times, rank = np.unique(outcomes.time, return_inverse=True)
    weights = np.ones(len(rank)) if weights is None else weights / weights.max()
    events = np.bincount(rank, weights * outcomes.event).astype(np.float64)
    at_risk = np.bincount(rank, weights)[::-1].cumsum()[::-1]
    hazard = np.divide(events, at_risk, out=np.zeros(len(events)), where=events > 0)
    return LifeTable(times, rank, events, hazard)


def log_rank_scores(outcomes: Outcomes, weights: Floats | None) -> Floats:
    """Two numbers for each row, such that a regression tree on them is a survival tree.

    The first is the row's events (0 or 1) less those expected in its time, going by the
    Nelson-Aalen hazard of all the rows. Its sum on one side of a cut is the numerator of the
    log-rank statistic. That test can't see hazards that cross, since early and late differences
    cancel. So the second is the same, but with time weighted from negative to positive.
    """
    event, (_, rank, events, hazard) = outcomes.event, tabulate(outcomes, weights)
    if not events.any():
        raise ValueError(
            "y has no events: every row that has any weight is censored, so there is nothing to "
            "learn. The first column of y must be True where the event happened."
        )
    # The share of the events that are over, rescaled to a mean of 0 and a variance of 1.
    so_far = events.cumsum()
    lateness = ((so_far - events / 2) / so_far[-1] - 0.5) * 12**0.5
    emphases = np.ones(len(events)), _CROSSING * lateness
    return np.column_stack([event * one[rank] - (one * hazard).cumsum()[rank] for one in emphases])
