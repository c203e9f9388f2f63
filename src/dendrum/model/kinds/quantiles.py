"""Quantile regression forests (Meinshausen, 2006).

Each tree gives one unit of mass to the leaf that a new row reaches, and the training rows in that
leaf share it by their weights. Their targets, with those masses, are the row's distribution.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from dendrum._arrays import Floats, Ints, Longs
from dendrum._jit import inline, kernel, trailing_zeros, widen
from dendrum._parameters import ParameterError
from dendrum._threads import ordered_map, thread_count
from dendrum.model.kinds.trees import FittedTrees
from dendrum.model.leaf_index import find_records
from dendrum.model.stored.fields import Fields, State, require, within
from dendrum.model.trees.forest import Forest
from dendrum.schema.notices import DataWarning, warn

_ROWS_PER_TASK = 512
# With fewer rows in a leaf, a prediction rests on a few neighbours, which show too little spread.
_FEW_IN_A_LEAF = 7
# Masses that add up to a quantile exactly, but for rounding, have reached it.
_ALMOST = 1 - 1e-12


class LeafRows(NamedTuple):
    """The training rows of non-zero weight, and which of them reach each leaf.

    The leaf with record ``r`` holds ``rows[starts[r]:starts[r + 1]]``. Row ``i`` weighs
    ``weights[i]``, and its target in output ``k`` is ``targets[k, ranks[k, i]]``. Targets ascend.
    """

    starts: Longs
    rows: Ints
    weights: Floats
    ranks: Ints
    targets: Floats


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
        n_leaves = (len(trees.nodes) + trees.n_trees) // 2
        if (levels != 0.5).any() and len(leaves.rows) < _FEW_IN_A_LEAF * n_leaves:
            warn(
                f"The leaves hold only {len(leaves.rows) / n_leaves:.1f} rows on average, so a "
                "band between quantiles may be far too narrow. Fit with min_samples_leaf=10 or "
                "more, or use predict_interval, which is calibrated.",
                DataWarning,
            )
        values = _predict_quantiles(trees, leaves, matrix, levels.ravel(), n_jobs)
        outputs = values.shape[1:2] if values.shape[1] > 1 else ()
        return values.reshape(len(values), *outputs, *levels.shape)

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
    sizes = fields.indices("sizes", n_rows + 1, trees.n_records)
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


def _predict_quantiles(
    forest: Forest, leaves: LeafRows, matrix: Any, levels: Floats, n_jobs: int | None
) -> Floats:
    """The quantiles as an array of rows by outputs by levels."""
    matrix = matrix.tocsr() if issparse(matrix) else matrix
    n_outputs, n_training = leaves.targets.shape
    values = np.empty((matrix.shape[0], n_outputs, len(levels)))
    order = levels.argsort()
    goals = levels[order] * forest.n_trees * _ALMOST

    def read(records: Longs) -> Floats:
        found = np.empty((len(records), n_outputs, len(levels)))
        _read_quantiles(leaves, records, goals, _allocate_masses(n_training), found)
        return found

    for rows, records in find_records(forest, matrix, n_jobs):
        tasks = np.array_split(records, -(-len(records) // _ROWS_PER_TASK))
        n_threads = min(thread_count(n_jobs), len(tasks))
        values[rows, :, order] = np.concatenate(list(ordered_map(read, tasks, n_threads)))
    return values


class _Masses(NamedTuple):
    """One row's distribution: the mass at each rank of the targets.

    A bit in ``marks`` stands for each rank with mass, and a bit in ``summary`` for each word of
    ``marks`` that isn't 0. So the ranks are read in order with no sorting, and a word's masses are
    cleared only when it gets its first bit.
    """

    masses: Floats
    marks: NDArray[np.uint64]
    summary: NDArray[np.uint64]


def _allocate_masses(n_ranks: int) -> _Masses:
    marks, summary = (np.zeros(n_ranks // size + 1, np.uint64) for size in (64, 64 * 64))
    return _Masses(np.empty(64 * len(marks)), marks, summary)


@kernel
def _read_quantiles(
    leaves: LeafRows, records: Longs, goals: Floats, table: _Masses, out: Floats
) -> None:
    """For each row, find the first target at which the masses so far reach each goal."""
    for row in range(len(records)):
        for output in range(len(leaves.ranks)):
            _add_masses(leaves, records[row], output, table)
            reached, so_far, rank = 0, 0.0, 0
            for block in range(len(table.summary)):
                while table.summary[block]:
                    word = _take_first(table.summary, block)
                    while table.marks[word]:
                        rank = _take_first(table.marks, word)
                        so_far += table.masses[rank]
                        while reached < len(goals) and so_far >= goals[reached]:
                            out[row, output, reached] = leaves.targets[output, rank]
                            reached += 1
            for level in range(reached, len(goals)):
                out[row, output, level] = leaves.targets[output, rank]


@inline
def _add_masses(leaves: LeafRows, records: Longs, output: int, table: _Masses) -> None:
    """Share out each leaf's unit of mass among its rows."""
    masses, marks, summary = table
    for record in records:
        members = leaves.rows[leaves.starts[record] : leaves.starts[record + 1]]
        total = 0.0
        for member in members:
            total += leaves.weights[member]
        for member in members:
            rank = widen(leaves.ranks[output, member])
            word = rank >> 6
            if not marks[word]:
                summary[word >> 6] |= np.uint64(1) << np.uint64(word & 63)
                for neighbor in range(64):
                    masses[64 * word + neighbor] = 0.0
            marks[word] |= np.uint64(1) << np.uint64(rank & 63)
            masses[rank] += leaves.weights[member] / total


@inline
def _take_first(bits: NDArray[np.uint64], word: int) -> int:
    """Clear the lowest set bit of a word, and return its place among all the bits."""
    place = 64 * word + widen(trailing_zeros(bits[word]))
    bits[word] &= bits[word] - np.uint64(1)
    return int(place)
