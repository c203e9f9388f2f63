"""A fitted survival forest."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Bools, Floats
from dendrum._parameters import ParameterError
from dendrum.model.base import NO_CLASSES, FittedModel, category_attribute
from dendrum.model.calibration import OobResults, describe_oob, restore_oob
from dendrum.model.curves import Average, LeafCurves, StepFunction, check_times
from dendrum.model.kinds.trees import FittedTrees
from dendrum.model.predict.traversal import predict
from dendrum.model.stored.fields import Fields, PerRow, State, require
from dendrum.model.stored.schema import checked_labels
from dendrum.model.summary import Summary
from dendrum.model.trees.forest import Forest
from dendrum.schema.notices import DataWarning, warn
from dendrum.schema.schema import Schema

_OF_CURVES = (
    "predict_survival_function",
    "predict_cumulative_hazard_function",
    "predict_cumulative_incidence",
)


class Timeline(NamedTuple):
    """The distinct training ``times`` in order, and which of them have an event."""

    times: Floats
    is_event: Bools


@dataclass(frozen=True, eq=False)
class FittedSurvival(FittedModel):
    """Regression trees on the log-rank scores, and what their leaves say about survival.

    Attributes
    ----------
    forest
        The trees, with their schema and their draw.
    causes
        The values of the event column that are events.
    risks
        For each leaf, its cumulative hazard summed over the times that have an event.
    curves
        The leaves' curves, unless the model is of ``low_memory``.
    timeline
        The training times. A file keeps them only for the sake of the curves.
    oob
        Harrell's C on the out-of-bag risks, and those risks.
    """

    kind = "survival"
    task = "survival"
    classes = NO_CLASSES

    forest: FittedTrees
    causes: NDArray[Any]
    risks: Floats
    curves: LeafCurves | None
    timeline: Timeline | None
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
    def methods(self) -> tuple[str, ...]:
        """The public methods that it has for new rows."""
        return ("predict", *(_OF_CURVES if self.curves else ()))

    def attributes(self) -> dict[str, Any]:
        """The public attributes."""
        found = super().attributes() | category_attribute(self.schema)
        found.update(n_estimators_=self.forest.trees.n_trees, causes_=self.causes.copy())
        if self.timeline is not None:
            times, is_event = self.timeline
            found.update(unique_times_=times.copy(), is_event_time_=is_event.copy())
        return found

    def values(self, X: Any, *, n_jobs: int | None = None) -> Floats:
        """Each row's risk, in one column."""
        return predict(self.voter, self.forest.encode(X), n_jobs)

    def predict_survival_function(
        self, X: Any, return_array: bool = False, *, times: Any = None, n_jobs: int | None = None
    ) -> NDArray[Any]:
        """Each row's chance of being without any event after each time."""
        return self._read(LeafCurves.survival, 1.0, X, return_array, times, n_jobs)

    def predict_cumulative_hazard_function(
        self, X: Any, return_array: bool = False, *, times: Any = None, n_jobs: int | None = None
    ) -> NDArray[Any]:
        """Each row's cumulative hazard."""
        return self._read(LeafCurves.cumulative_hazard, 0.0, X, return_array, times, n_jobs)

    def predict_cumulative_incidence(
        self, X: Any, *, times: Any = None, n_jobs: int | None = None
    ) -> Floats:
        """Each row's chance of having had each cause's event, as rows by causes by times."""
        (curves, wanted), average = self._at(times), self.average(X, n_jobs)
        return np.stack([curves.incidence(at, wanted, average) for at in range(curves.n_causes)], 1)

    def _read(
        self,
        curve: Callable[[LeafCurves, Floats, Average], Floats],
        start: float,
        X: Any,
        return_array: bool,
        times: Any,
        n_jobs: int | None,
    ) -> NDArray[Any]:
        if np.ndim(return_array) or return_array not in (True, False):
            expected = "True or False. To read the curves at chosen times, pass them as times=..."
            raise ParameterError("return_array", expected, return_array)
        curves, wanted = self._at(times)
        values = curve(curves, wanted, self.average(X, n_jobs))
        if return_array or times is not None:
            return values
        return np.fromiter((StepFunction(wanted, row, start, curves.end) for row in values), object)

    def _at(self, times: Any) -> tuple[LeafCurves, Floats]:
        """The curves, and the times at which to read them."""
        if (curves := self.curves) is None:
            raise NotImplementedError("This forest has no curves. Fit it with low_memory=False.")
        wanted = curves.times.copy() if times is None else check_times(times)
        last = curves.times[-1]
        if (latest := wanted.max(initial=0)) > last:
            answer = "have no value" if latest > curves.end else "keep their last value"
            warn(
                f"No training row was followed beyond the time {last:g}, so the curves {answer} "
                f"at later times, such as {latest:g}.",
                DataWarning,
                kind="beyond_follow_up",
            )
        return curves, wanted.ravel()

    def average(self, X: Any, n_jobs: int | None) -> Average:
        """A function that gives the mean of the leaves' values for each of some rows."""
        trees, matrix = self.forest.trees, self.forest.encode(X)
        return lambda values: predict(trees.predicting(values), matrix, n_jobs)

    def describe(self) -> State:
        """The stored form."""
        state: State = {"forest": self.forest.describe(), "causes": self.causes}
        timeline = {} if self.timeline is None else self.timeline._asdict()
        if self.curves is None:
            state |= {"risks": self.risks} | {key: PerRow(one) for key, one in timeline.items()}
        else:
            state |= {"steps": self.curves.describe()} | timeline
        return state | describe_oob(self.oob)

    @classmethod
    def restore(cls, state: Fields) -> Self:
        """The reverse of `describe`."""
        forest = FittedTrees.restore(state.part("forest"))
        require(forest.draw and not forest.classes, "a survival forest has the wrong kind of trees")
        n_leaves, causes, timeline = forest.trees.n_payloads, np.array([1]), None
        if state.has("causes"):
            causes = checked_labels(state.get("causes", np.ndarray))
        if state.has("times") or state.has("steps"):
            times = state.finite("times", None)
            ascend = len(times) and times[0] >= 0 and (np.diff(times) > 0).all()
            require(ascend, "the times don't ascend")
            timeline = Timeline(times, state.array("is_event", np.bool_, len(times)))
        if timeline and state.has("steps"):
            curves = LeafCurves.restore(state.part("steps"), timeline.times, n_leaves, len(causes))
            risks = curves.risks(timeline.is_event)
        else:
            curves, risks = None, state.finite("risks", n_leaves)
        return cls(forest, causes, risks, curves, timeline, restore_oob(state, 1))
