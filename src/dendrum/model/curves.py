"""Each leaf's survival curves, kept as their few steps and not as a value for every time.

A leaf whose rows have the times 2, 3 (censored), 5 and 6 (censored) keeps two *hazards*: 1/4 at
time 2, and 1/2 at time 5. Their running sum is the Nelson-Aalen estimate of the cumulative hazard,
and the running product of ``1 - hazard`` is the Kaplan-Meier estimate of survival. Where causes
compete, each has its own hazards, and its *cumulative incidence* is its part of the falls of that
curve (Aalen and Johansen, 1978).

The leaf can't tell what happens after time 6. A flat curve would claim that nothing does, and under
heavy censoring most leaves end early. So its *tail* goes on with the hazards of all the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from dendrum._arrays import Bools, Floats, Ints, Longs
from dendrum._jit import kernel
from dendrum.model.stored.fields import Fields, State, require, within

# From a value for each leaf and column to a table, such as the mean over each row's leaves.
Average = Callable[[csr_array], Floats]


@dataclass(frozen=True, eq=False)
class StepFunction:
    """A function of time: ``start`` before ``x[0]``, ``y[i]`` from ``x[i]``, NaN after ``end``."""

    x: Floats
    y: Floats
    start: float
    end: float = np.inf

    @property
    def domain(self) -> tuple[float, float]:
        """The span of time that the training rows cover."""
        return 0.0, float(self.x[-1])

    def __call__(self, times: Any) -> Any:
        """The curve's value at a time, or at each of several."""
        times = check_times(times)
        places = np.where(times > self.end, -1, np.searchsorted(self.x, times, "right"))
        return np.r_[self.start, self.y, np.nan][places]


def check_times(times: Any) -> Floats:
    """The times at which to read a curve, as numbers. Durations become seconds, as in the fit."""
    values = np.asarray(times)
    if values.dtype == object and all(isinstance(one, timedelta) for one in values.flat):
        values = values.astype("m8[us]")
    if values.dtype.kind == "m":
        values = values / np.timedelta64(1, "s")
    if values.dtype.kind not in "iuf" or not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(f"The times must be finite numbers of at least 0, but are {times!r}.")
    return values.astype(np.float64)


def incidence_steps(hazards: Floats) -> tuple[Floats, Floats]:
    """From hazards as times by causes: survival after each time, and each cause's rise then."""
    survival = np.cumprod(np.maximum(1 - hazards.sum(axis=1), 0))
    return survival, hazards * np.r_[1, survival[:-1]][:, None]


class LeafTails(NamedTuple):
    """The rank of each leaf's last time, and the ``hazards`` of all rows, as times by causes."""

    ends: Ints
    hazards: Floats


class _Steps(NamedTuple):
    """A curve for each leaf: its ``own`` steps, and after its end a ``share`` of ``overall``."""

    own: csr_array
    overall: Floats
    shares: Floats


@dataclass(frozen=True, eq=False)
class LeafCurves:
    """The curves of all the leaves of a forest.

    Attributes
    ----------
    times
        The distinct training times, in order.
    hazards
        A sparse matrix with a row for each leaf. Column ``rank * n_causes + cause`` has the hazard
        of a cause at ``times[rank]``.
    tails
        None in a model of format 2, whose curves stay flat after their last step.
    """

    times: Floats
    hazards: csr_array
    tails: LeafTails | None

    @property
    def n_causes(self) -> int:
        """The number of causes."""
        return int(self.hazards.shape[1]) // len(self.times)

    @property
    def end(self) -> float:
        """The last time at which the curves have a value."""
        return np.inf if self.tails is None else float(self.times[-1])

    def risks(self, is_event: Bools) -> Floats:
        """Each leaf's cumulative hazard, summed over the times that have an event."""
        # A step is part of the cumulative hazard at every event time from its own on.
        n_later = is_event[::-1].cumsum(dtype=np.float64)[::-1]
        risks = self.hazards @ n_later.repeat(self.n_causes)
        if self.tails is not None:
            from_each_on = (self.tails.hazards.sum(axis=1) * n_later)[::-1].cumsum()[::-1]
            risks += np.r_[from_each_on[1:], 0][self.tails.ends]
        return risks

    def cumulative_hazard(self, times: Floats, average: Average) -> Floats:
        """The Nelson-Aalen estimates for all causes together, with a column for each time."""
        overall = self._overall_hazards.sum(axis=1)
        steps = _Steps(self.hazards, overall, np.ones(self.hazards.shape[0]))
        return self._add_up(steps, 0.0, times, average)

    def survival(self, times: Floats, average: Average) -> Floats:
        """The Kaplan-Meier estimates of being without any event."""
        own, overall, shares = self._falls
        return self._add_up(_Steps(-own, -overall.sum(axis=1), shares), 1.0, times, average)

    def incidence(self, cause: int, times: Floats, average: Average) -> Floats:
        """The Aalen-Johansen estimates of having had the event of one cause."""
        falls, overall, shares = self._falls
        is_own = falls.indices % self.n_causes == cause
        own = csr_array((falls.data * is_own, falls.indices, falls.indptr), shape=falls.shape)
        curves = self._add_up(_Steps(own, overall[:, cause], shares), 0.0, times, average)
        return np.minimum(curves, 1, out=curves)

    @property
    def _overall_hazards(self) -> Floats:
        return np.zeros((len(self.times), 1)) if self.tails is None else self.tails.hazards

    @cached_property
    def _falls(self) -> _Steps:
        """How far survival falls at each step, with a column of ``overall`` for each cause."""
        hazards = self.hazards
        falls, left = hazards.data.copy(), np.empty(hazards.shape[0])
        ranks = hazards.indices.astype(np.int64) // self.n_causes
        _scale_by_survivors(hazards.indptr.astype(np.int64), ranks, falls, left)
        survival, overall = incidence_steps(self._overall_hazards)
        if self.tails is not None:
            at_end = survival[self.tails.ends]
            left = np.divide(left, at_end, out=np.zeros(len(left)), where=at_end > 0)
        own = csr_array((falls, hazards.indices, hazards.indptr), shape=hazards.shape)
        return _Steps(own, overall, left)

    def _add_up(self, steps: _Steps, start: float, times: Floats, average: Average) -> Floats:
        """Each step counts in the *period* of the first of the ``times`` that reaches it."""
        wanted, places = np.unique(times, return_inverse=True)
        periods = np.searchsorted(wanted, self.times)
        # Steps after the last time that is wanted go to a spare period.
        shape = steps.own.shape[0], max(len(wanted), periods[-1] + 1)
        columns = periods[steps.own.indices // self.n_causes]
        own = csr_array((steps.own.data, columns, steps.own.indptr), shape=shape)
        joining, overall = np.empty((0, 0)), np.empty(0)
        if self.tails is not None:
            # A tail fills the rest of its leaf's last period, and has its share of all later ones.
            so_far, ends = np.r_[0, steps.overall.cumsum()], self.tails.ends
            by_period = so_far[np.searchsorted(periods, np.arange(shape[1]), "right")]
            last = periods[ends], np.arange(shape[0] + 1)
            rests = steps.shares * (by_period[last[0]] - so_far[ends + 1])
            # The sum also merges a leaf's steps in one period, so a large leaf costs no more.
            own = own + csr_array((rests, *last), shape=shape)
            joining = average(csr_array((steps.shares, *last), shape=shape))
            overall = np.diff(by_period, prepend=0)
        curves = average(own)
        _accumulate(curves, start, joining, overall)
        curves[:, np.flatnonzero(wanted > self.end)] = np.nan
        return curves if np.array_equal(places, np.arange(shape[1])) else curves[:, places]

    def describe(self) -> State:
        """The stored form, apart from the times."""
        state: State = {
            "lengths": np.diff(self.hazards.indptr).astype(np.int32),
            "ranks": self.hazards.indices.astype(np.int32),
            "hazards": self.hazards.data,
        }
        return state | ({} if self.tails is None else {"tails": self.tails._asdict()})

    @classmethod
    def restore(cls, fields: Fields, times: Floats, n_leaves: int, n_causes: int) -> Self:
        """The reverse of `describe`."""
        shape, tails = (n_leaves, len(times) * n_causes), None
        starts = np.r_[0, fields.indices("lengths", shape[1] + 1, n_leaves).cumsum(dtype=np.int64)]
        columns = fields.indices("ranks", shape[1], starts[-1])
        hazards = fields.finite("hazards", starts[-1])
        require(within(hazards, 0, 1), "a hazard is out of range")
        require(n_causes == 1 or fields.has("tails"), "the curves lack their tails")
        if fields.has("tails"):
            part = fields.part("tails")
            overall = part.finite("hazards", len(times), n_causes)
            require(within(overall, 0, 1), "a hazard is out of range")
            tails = LeafTails(part.indices("ends", len(times), n_leaves), overall)
        return cls(times, csr_array((hazards, columns, starts), shape=shape), tails)


@kernel
def _scale_by_survivors(starts: Longs, ranks: Longs, values: Floats, left: Floats) -> None:
    """Turn hazards into falls. Causes at the same time act on the same survivors."""
    for leaf in range(len(left)):
        surviving = before = 1.0
        for step in range(starts[leaf], starts[leaf + 1]):
            if step > starts[leaf] and ranks[step] != ranks[step - 1]:
                before = surviving
            values[step] *= before
            surviving = max(surviving - values[step], 0.0)
        left[leaf] = surviving


@kernel
def _accumulate(curves: Floats, start: float, joining: Floats, overall: Floats) -> None:
    """Turn each row's steps into its curve, which rounding must not take below zero."""
    for row in range(len(curves)):
        height, in_tails = start, 0.0
        for period in range(curves.shape[1]):
            height += curves[row, period]
            if len(joining):
                height += in_tails * overall[period]
                in_tails += joining[row, period]
            curves[row, period] = max(height, 0.0)
