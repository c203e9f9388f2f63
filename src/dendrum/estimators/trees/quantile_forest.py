"""Quantile regression forests (Meinshausen, 2006).

Each tree gives one unit of mass to the leaf that a new row reaches, and the training rows in that
leaf share it by their weights. Their targets, with those masses, are the row's distribution.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from dendrum._arrays import Floats, Ints, Longs
from dendrum._jit import inline, kernel, trailing_zeros, widen
from dendrum._parameters import ParameterError
from dendrum._threads import ordered_map, thread_count
from dendrum.engine.params import TreeParams
from dendrum.estimators.trees.random_forest import RandomForestRegressor
from dendrum.fitting.data import Data
from dendrum.fitting.steps import Job
from dendrum.model.record import FittedTrees, LeafRows
from dendrum.model.trees.forest import Forest
from dendrum.oob.conformal import find_records
from dendrum.schema.notices import DataWarning, warn

_ROWS_PER_TASK = 512
# With fewer rows in a leaf, a prediction rests on a few neighbours, which show too little spread.
_FEW_IN_A_LEAF = 7
# Masses that add up to a quantile exactly, but for rounding, have reached it.
_ALMOST = 1 - 1e-12


class QuantileForestRegressor(RandomForestRegressor):
    """A random forest that predicts any quantile of the target, and by default the median.

    It has the parameters and attributes of `RandomForestRegressor`, and grows the same trees.
    Its out-of-bag results and `predict_interval` are about the forest's mean. It refuses
    ``monotonic_cst``, which can't constrain quantiles.

    Examples
    --------
    >>> from dendrum import QuantileForestRegressor
    >>> X, y = [[0]] * 10 + [[1]] * 10, [*range(1, 11), *range(100, 1100, 100)]
    >>> forest = QuantileForestRegressor(random_state=0).fit(X, y)
    >>> forest.predict([[0], [1]], quantiles=[0.1, 0.5, 0.9]).tolist()
    [[1.0, 5.0, 9.0], [100.0, 500.0, 900.0]]
    """

    def predict(self, X: Any, quantiles: Any = 0.5) -> NDArray[Any]:
        """Predict quantiles of each row's target.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The rows. A data frame's columns are matched by name.
        quantiles : float, sequence of floats or "mean", default=0.5
            Numbers from 0 to 1, in any order. "mean" is the plain forest's prediction.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_quantiles)
            The second shape is for a sequence. Several outputs add an axis after the first.
        """
        matrix = self._encode(X)
        if isinstance(quantiles, str) and quantiles == "mean":
            return self._decide(matrix)
        levels = _check_quantiles(0.5 if quantiles is None else quantiles)
        trees, leaves = self._record.trees, self._record.leaves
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
        values = _predict_quantiles(trees, leaves, matrix, levels.ravel(), self.n_jobs)
        outputs = values.shape[1:2] if values.shape[1] > 1 else ()
        return values.reshape(len(values), *outputs, *levels.shape)

    def _check_params(self, params: TreeParams) -> None:
        if params.monotonic is not None:
            raise ValueError(
                "monotonic_cst constrains the means of a tree's leaves, so a quantile forest's "
                "quantiles wouldn't follow it. Set monotonic_cst=None, or use "
                "RandomForestRegressor and its predict_interval."
            )

    def _complete(self, record: FittedTrees, job: Job) -> FittedTrees:
        return replace(record, leaves=_fill_leaves(record.trees, job.data, job.n_threads))


def _check_quantiles(quantiles: Any) -> Floats:
    levels = np.asarray(quantiles)
    numeric = levels.dtype.kind in "iuf" and levels.ndim <= 1 and levels.size > 0
    if not (numeric and ((levels >= 0) & (levels <= 1)).all()):
        raise ParameterError("quantiles", "'mean', or one or more numbers in [0, 1]", quantiles)
    return levels.astype(np.float64)


def _fill_leaves(forest: Forest, data: Data, n_threads: int) -> LeafRows:
    """Send every training row down every tree, whether or not that tree drew it."""
    matrix = data.matrix.tocsr() if issparse(data.matrix) else data.matrix
    weights = np.ones(len(data.targets)) if data.weights is None else data.weights
    kept = np.flatnonzero(weights)
    # Rows that share leaves have like targets, so in this order they lie close in memory.
    kept = kept[data.targets[kept, 0].argsort(kind="stable")]
    rows = np.empty((forest.n_trees, len(kept)), np.int32)

    def fill(index: int) -> Longs:
        tree = forest.select(index, index + 1)
        records = np.concatenate([block[:, 0] for _, block in find_records(tree, matrix, 1)])[kept]
        sizes = np.bincount(records, minlength=len(tree.statistics.rows))
        _sort_into_leaves(records, sizes.cumsum() - sizes, rows[index])
        return sizes

    sizes = np.concatenate([[0], *ordered_map(fill, range(forest.n_trees), n_threads)])
    if np.count_nonzero(sizes) < (len(forest.nodes) + forest.n_trees) // 2:
        raise ValueError("With warm_start, a quantile forest needs all the rows of earlier fits.")
    targets = np.ascontiguousarray(data.targets[kept].T)
    ranks = targets.argsort(kind="stable").argsort().astype(np.int32)
    weights = weights[kept] / weights.max()
    return LeafRows(sizes.cumsum(), rows.ravel(), weights, ranks, np.sort(targets))


@kernel
def _sort_into_leaves(records: Longs, places: Longs, rows: Ints) -> None:
    for row in range(len(records)):
        rows[places[records[row]]] = row
        places[records[row]] += 1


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
