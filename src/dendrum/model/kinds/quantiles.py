"""Quantile regression forests (Meinshausen, 2006).

Each tree gives one unit of mass to the leaf that a new row reaches, and the training rows in that
leaf share it by their weights. Their targets, with those masses, are the row's distribution.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Floats, Longs
from dendrum._parameters import ParameterError
from dendrum._threads import ordered_map, thread_count
from dendrum.model.kinds.trees import FittedTrees
from dendrum.model.leaf_index import find_payloads
from dendrum.model.leaf_quantiles import (
    LeafRows,
    SortedLeaves,
    bisect_leaves,
    read_leaves,
    sort_leaves,
)
from dendrum.model.stored.fields import Fields, State, require, within
from dendrum.model.trees.forest import Forest
from dendrum.schema.matrices import by_rows
from dendrum.schema.notices import DataWarning, warn

_ROWS_PER_TASK = 512
# Bisecting for one quantile takes as long as reading leaves of this many rows.
_BISECTED_ROWS = 30
# With fewer rows in a leaf, a prediction rests on a few neighbours, which show too little spread.
_FEW_IN_A_LEAF = 7
# Masses that add up to a quantile exactly, but for rounding, have reached it.
_ALMOST = 1 - 1e-12


@dataclass(frozen=True, eq=False)
class FittedQuantiles(FittedTrees):
    """A regression forest with the training rows in its ``leaves``. Assigned trees have none."""

    kind = "quantiles"

    leaves: LeafRows | None = None

    def predict(self, X: Any, quantiles: Any = 0.5, *, n_jobs: int | None = None) -> NDArray[Any]:
        """Quantiles of each row's target, or for "mean" the plain forest's prediction."""
        if isinstance(quantiles, str) and quantiles == "mean":
            return super().predict(X, n_jobs=n_jobs)
        levels = _check_quantiles(0.5 if quantiles is None else quantiles)
        matrix = self.encode(X)
        trees, leaves = self.trees, self.leaves
        if leaves is None:
            raise ValueError("Quantiles need the training rows, but these trees were assigned.")
        n_leaves = trees.n_leaves
        # A row of a table of counts is many observations.
        are_counts = bool(self.draw and self.draw.rule and self.draw.rule.ties == "counts")
        are_small = len(leaves.rows) < _FEW_IN_A_LEAF * n_leaves and not are_counts
        if are_small and (levels != 0.5).any():
            warn(
                f"The leaves hold only {len(leaves.rows) / n_leaves:.1f} rows on average, so a "
                "band between quantiles may be far too narrow. Fit with more rows or a larger "
                "min_samples_leaf, or use predict_interval, which is calibrated.",
                DataWarning,
            )
        values = self._quantiles(leaves, matrix, levels.ravel(), n_jobs)
        outputs = values.shape[1:2] if values.shape[1] > 1 else ()
        return values.reshape(len(values), *outputs, *levels.shape)

    def _quantiles(
        self, leaves: LeafRows, matrix: Any, levels: Floats, n_jobs: int | None
    ) -> Floats:
        """The quantiles as an array of rows by outputs by levels."""
        matrix = by_rows(matrix)
        values = np.empty((matrix.shape[0], len(leaves.targets), len(levels)))
        order = levels.argsort()
        goals = levels[order] * self.trees.n_trees * _ALMOST

        def read(payloads: Longs) -> Floats:
            sizes = (leaves.starts[payloads + 1] - leaves.starts[payloads]).mean(axis=1)
            found = np.empty((len(payloads), *values.shape[1:]))
            is_large = sizes > _BISECTED_ROWS * len(goals)
            found[~is_large] = read_leaves(leaves, payloads[~is_large], goals)
            if is_large.any():
                sorted_leaves = self._sorted_leaves
                found[is_large] = bisect_leaves(
                    sorted_leaves, leaves.targets, payloads[is_large], goals
                )
            return found

        for rows, payloads in find_payloads(self.trees, matrix, n_jobs):
            tasks = np.array_split(payloads, -(-len(payloads) // _ROWS_PER_TASK))
            n_threads = min(thread_count(n_jobs), len(tasks))
            values[rows, :, order] = np.concatenate(list(ordered_map(read, tasks, n_threads)))
        return values

    @cached_property
    def _sorted_leaves(self) -> list[SortedLeaves]:
        assert self.leaves is not None
        return [sort_leaves(self.leaves, output) for output in range(self.n_outputs)]

    def describe(self) -> State:
        """The stored form."""
        if self.leaves is None:
            return super().describe()
        starts, rows, weights, ranks, targets = self.leaves
        by_row = {"rows": rows, "weights": weights, "ranks": ranks, "targets": targets}
        return super().describe() | {
            "leaves": {"sizes": np.diff(starts).astype(np.int32), **by_row}
        }

    @classmethod
    def restore(cls, state: Fields) -> Self:
        """The reverse of `describe`."""
        forest = super().restore(state)
        if not state.has("leaves"):
            return forest
        return replace(forest, leaves=_restore_leaves(state.part("leaves"), forest.trees))


def _restore_leaves(fields: Fields, trees: Forest) -> LeafRows:
    weights = fields.finite("weights", None)
    require(within(weights, 0, 1) and weights.any(), "a row's weight is out of range")
    n_rows = len(weights)
    sizes = fields.indices("sizes", n_rows + 1, trees.n_payloads)
    starts = np.r_[0, sizes.cumsum(dtype=np.int64)]
    return LeafRows(
        starts,
        fields.indices("rows", n_rows, starts[-1]),
        weights,
        fields.indices("ranks", n_rows, trees.n_columns, n_rows),
        fields.finite("targets", trees.n_columns, n_rows),
    )


def _check_quantiles(quantiles: Any) -> Floats:
    levels = np.asarray(quantiles)
    numeric = levels.dtype.kind in "iuf" and levels.ndim <= 1 and levels.size > 0
    if not (numeric and ((levels >= 0) & (levels <= 1)).all()):
        raise ParameterError("quantiles", "'mean', or one or more numbers in [0, 1]", quantiles)
    return levels.astype(np.float64)
