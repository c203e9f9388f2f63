"""A fitted survival forest."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dendrum._arrays import Bools, Floats
from dendrum._fitted import Record
from dendrum.estimators.leaf_values import average_leaves
from dendrum.estimators.survival.curves import add_up_steps, survival_falls
from dendrum.model.record import FittedTrees, OobResults
from dendrum.model.trees.forest import Forest
from dendrum.schema.schema import Schema


@dataclass(frozen=True, eq=False)
class FittedSurvival(Record):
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
    def schema(self) -> Schema:
        """The columns."""
        return self.forest.schema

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
        curves = average_leaves(self.forest.trees, moved, matrix, n_jobs)
        add_up_steps(curves, start)
        return curves if np.array_equal(places, np.arange(shape[1])) else curves[:, places]
