"""A fitted survival forest."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dendrum._arrays import Bools, Floats, Longs
from dendrum._jit import kernel
from dendrum._parameters import ParameterError
from dendrum.model.base import NO_CLASSES, FittedModel, Task, category_attribute
from dendrum.model.calibration import OobResults, describe_oob, restore_oob
from dendrum.model.kinds.trees import FittedTrees
from dendrum.model.predict.traversal import predict
from dendrum.model.stored.fields import Fields, State, require, within
from dendrum.model.summary import Summary
from dendrum.model.trees.forest import Forest
from dendrum.schema.notices import warn
from dendrum.schema.schema import Schema


@dataclass(frozen=True, eq=False)
class StepFunction:
    """A function of time that is ``start`` before ``x[0]``, and ``y[i]`` from ``x[i]`` on."""

    x: Floats
    y: Floats
    start: float

    @property
    def domain(self) -> tuple[float, float]:
        """The span of time that the training rows cover."""
        return 0.0, float(self.x[-1])

    def __call__(self, times: Any) -> Any:
        """The curve's value at a time, or at each of several."""
        return np.r_[self.start, self.y][np.searchsorted(self.x, check_times(times), "right")]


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


@dataclass(frozen=True, eq=False)
class FittedSurvival(FittedModel):
    """A regression forest on the log-rank scores, and what its leaves say about survival.

    Attributes
    ----------
    forest
        The regression forest, with its schema and its draw.
    times, is_event
        The distinct training times in order, and which of them have an event.
    risks
        For each leaf, its cumulative hazard summed over the times that have an event.
    hazards
        A sparse matrix of leaves by times, or None if the model keeps no curves.
    oob
        Harrell's C on the out-of-bag risks, and those risks.
    """

    kind = "survival"
    classes = NO_CLASSES

    forest: FittedTrees
    times: Floats
    is_event: Bools
    risks: Floats
    hazards: csr_array | None
    oob: OobResults | None = None

    @cached_property
    def voter(self) -> Forest:
        """The trees, predicting risk."""
        return self.forest.trees.predicting(self.risks[:, None])

    @property
    def schema(self) -> Schema:  # type: ignore[override]
        """The columns."""
        return self.forest.schema

    @property
    def summary(self) -> Summary | None:  # type: ignore[override]
        """The summary of the training rows."""
        return self.forest.summary

    def column_importances(self) -> Floats:
        """Each column's share of the gains of the splits."""
        return self.forest.column_importances()

    @property
    def task(self) -> Task:
        """What the model is for."""
        return "survival"

    @property
    def methods(self) -> tuple[str, ...]:
        """The public methods that it has for new rows."""
        curves = "predict_survival_function", "predict_cumulative_hazard_function"
        return ("predict",) if self.hazards is None else ("predict", *curves)

    def attributes(self) -> dict[str, Any]:
        """The public attributes."""
        return {
            **super().attributes(),
            **category_attribute(self.schema),
            "n_estimators_": self.forest.trees.n_trees,
            "unique_times_": self.times.copy(),
            "is_event_time_": self.is_event.copy(),
        }

    def values(self, X: Any, *, n_jobs: int | None = None) -> Floats:
        """Each row's risk, in one column."""
        return predict(self.voter, self.forest.encode(X), n_jobs)

    def predict_survival_function(
        self, X: Any, return_array: bool = False, *, times: Any = None, n_jobs: int | None = None
    ) -> NDArray[Any]:
        """Each row's chance of being without the event after each time."""
        return self._curves(self.survival, 1.0, X, return_array, times, n_jobs)

    def predict_cumulative_hazard_function(
        self, X: Any, return_array: bool = False, *, times: Any = None, n_jobs: int | None = None
    ) -> NDArray[Any]:
        """Each row's cumulative hazard."""
        return self._curves(self.cumulative_hazard, 0.0, X, return_array, times, n_jobs)

    def _curves(
        self,
        read: Callable[..., Floats],
        start: float,
        X: Any,
        return_array: bool,
        times: Any,
        n_jobs: int | None,
    ) -> NDArray[Any]:
        if np.ndim(return_array) or return_array not in (True, False):
            expected = "True or False. To read the curves at chosen times, pass them as times=..."
            raise ParameterError("return_array", expected, return_array)
        known = self.times
        wanted = known if times is None else check_times(times).ravel()
        if wanted.max(initial=0) > known[-1]:
            warn(
                f"No training row was followed beyond the time {known[-1]:g}, so the curves keep "
                f"their last value at later times, such as {wanted.max():g}."
            )
        values = read(self.forest.encode(X), wanted, n_jobs)
        if return_array or times is not None:
            return values
        steps = known.copy()
        return np.fromiter((StepFunction(steps, row, start) for row in values), object)

    def surviving(self, times: Floats) -> Forest:
        """The trees, predicting survival at a few times."""
        is_over = (self.times[:, None] <= times).astype(np.float64)
        return self.forest.trees.predicting(np.maximum(1 - self._falls @ is_over, 0))

    def cumulative_hazard(self, matrix: Any, times: Floats, n_jobs: int | None) -> Floats:
        """The mean of the leaves' Nelson-Aalen estimates, as rows by times."""
        return self._add_up(self._steps(), 0.0, matrix, times, n_jobs)

    def survival(self, matrix: Any, times: Floats, n_jobs: int | None) -> Floats:
        """The mean of the leaves' Kaplan-Meier estimates, as rows by times."""
        return self._add_up(-self._falls, 1.0, matrix, times, n_jobs)

    @cached_property
    def _falls(self) -> csr_array:
        return survival_falls(self._steps())

    def _steps(self) -> csr_array:
        if self.hazards is None:
            raise NotImplementedError("This forest has no curves. Fit it with low_memory=False.")
        return self.hazards

    def _add_up(
        self, steps: csr_array, start: float, matrix: Any, times: Floats, n_jobs: int | None
    ) -> Floats:
        """Each step counts at the first of the ``times`` that reaches it, and from then on."""
        wanted, places = np.unique(times, return_inverse=True)
        columns = np.searchsorted(wanted, self.times)
        # Steps after the last time that is wanted go to a spare column.
        shape = steps.shape[0], max(len(wanted), columns[-1] + 1)
        moved = csr_array((steps.data, columns[steps.indices], steps.indptr), shape=shape)
        curves = predict(self.forest.trees.predicting(moved), matrix, n_jobs)
        add_up_steps(curves, start)
        return curves if np.array_equal(places, np.arange(shape[1])) else curves[:, places]

    def describe(self) -> State:
        """The stored form."""
        state: State = {
            "forest": self.forest.describe(),
            "times": self.times,
            "is_event": self.is_event,
        }
        if (hazards := self.hazards) is None:
            state["risks"] = self.risks
        else:
            state["steps"] = {
                "lengths": np.diff(hazards.indptr).astype(np.int32),
                "ranks": hazards.indices.astype(np.int32),
                "hazards": hazards.data,
            }
        return state | describe_oob(self.oob)

    @classmethod
    def restore(cls, state: Fields) -> Self:
        """The reverse of `describe`."""
        forest, times = FittedTrees.restore(state.part("forest")), state.finite("times", None)
        require(forest.draw and not forest.classes, "a survival forest has the wrong kind of trees")
        require(
            len(times) and times[0] >= 0 and (np.diff(times) > 0).all(), "the times don't ascend"
        )
        is_event = state.array("is_event", np.bool_, len(times))
        n_leaves = forest.trees.n_records
        if state.has("steps"):
            hazards = _restore_steps(state.part("steps"), n_leaves, len(times))
            risks = leaf_risks(hazards, is_event)
        else:
            hazards, risks = None, state.finite("risks", n_leaves)
        return cls(forest, times, is_event, risks, hazards, restore_oob(state, 1))


def _restore_steps(fields: Fields, n_leaves: int, n_times: int) -> csr_array:
    starts = np.r_[0, fields.indices("lengths", n_times + 1, n_leaves).cumsum(dtype=np.int64)]
    ranks = fields.indices("ranks", n_times, starts[-1])
    hazards = fields.finite("hazards", starts[-1])
    require(within(hazards, 0, 1), "a hazard is out of range")
    return csr_array((hazards, ranks, starts), shape=(n_leaves, n_times))


def leaf_risks(hazards: csr_array, is_event: Bools) -> Floats:
    """Each leaf's cumulative hazard, summed over the times that have an event."""
    # A step is part of the cumulative hazard at every event time from its own on.
    return hazards @ is_event[::-1].cumsum(dtype=np.float64)[::-1]


def survival_falls(hazards: csr_array) -> csr_array:
    """How far each leaf's Kaplan-Meier curve falls at each of its steps."""
    falls = hazards.data.copy()
    _scale_by_survivors(hazards.indptr.astype(np.int64), falls)
    return csr_array((falls, hazards.indices, hazards.indptr), shape=hazards.shape)


@kernel
def _scale_by_survivors(starts: Longs, values: Floats) -> None:
    for leaf in range(len(starts) - 1):
        surviving = 1.0
        for step in range(starts[leaf], starts[leaf + 1]):
            values[step] *= surviving
            surviving -= values[step]


@kernel
def add_up_steps(curves: Floats, start: float) -> None:
    """Turn each row's steps into its curve, which rounding must not take below zero."""
    for curve in curves:
        height = start
        for time in range(len(curve)):
            height += curve[time]
            curve[time] = max(height, 0.0)
