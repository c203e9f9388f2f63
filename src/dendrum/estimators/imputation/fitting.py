"""Fitting a forest for each column in rounds, as missForest does (Stekhoven and Bühlmann, 2012).

A round goes through the columns that have gaps. Each gets a forest on the rows where it is known,
which then fills its gaps for the forests that follow. The first round needs no guess to start
from, since trees take gaps as they are.
"""

from typing import Any, NamedTuple

import numpy as np

from dendrum._arrays import Bools, Floats, Longs
from dendrum.estimators.trees.random_forest import RandomForestClassifier, RandomForestRegressor
from dendrum.fitting import steps
from dendrum.fitting.data import Data
from dendrum.model.kinds.imputer.filling import ColumnForest, Donors, sweep
from dendrum.oob.sums import require_rows_left_out
from dendrum.schema.schema import Schema
from dendrum.schema.targets import encode_values

_MAX_FEATURES = 0.5
# An imputer holds a forest for every column, so on a long table its trees are kept smaller.
_MANY_ROWS, _MOST_DRAWS = 5000, 20_000
# A forest's time grows with its classes, so gaps are filled only with the commonest levels.
_MOST_LEVELS = 255
# The known cells of each column that measure its error, and the cells of such rows held at a time.
_TESTED_ROWS, _TESTED_CELLS = 500, 2**22
# A round that lowers the mean error by less than this share is the last.
_TOLERANCE = 0.02


class _Fit(NamedTuple):
    """A column's forest, the rows that test it, and which of its trees drew each of those."""

    forest: ColumnForest
    tested: Longs
    in_bag: Bools


class Fitter:
    """Fits the forests for an encoded table. ``parameters`` are those of each forest."""

    def __init__(
        self, schema: Schema, matrix: Floats, parameters: dict[str, Any], seed: int, donors: bool
    ) -> None:
        self._schema, self._matrix, self._parameters = schema, matrix, parameters
        self._seed, self._keeps_donors, self._n_jobs = seed, donors, parameters["n_jobs"]
        self._gaps = np.isnan(matrix)
        self._n_gaps = np.count_nonzero(self._gaps, axis=0)
        self.order = np.argsort(self._n_gaps, kind="stable").astype(np.int32)

    def run(
        self, max_rounds: int, skip_complete: bool
    ) -> tuple[list[ColumnForest | None], Floats, int]:
        """Each column's forest and error, from the best of the rounds, and the rounds run."""
        gappy = [column for column in self.order.tolist() if self._n_gaps[column]]
        errors = np.full(len(self.order), np.nan)
        best: dict[int, _Fit] = {}
        filled, n_rounds, lowest = self._matrix, 0, np.inf
        # With gaps in only one column, a second round would see the same rows as the first.
        while n_rounds < (max_rounds if len(gappy) > 1 else 1):
            n_rounds, latest = n_rounds + 1, filled.copy()
            fits = {column: self._fit_and_fill(latest, column) for column in gappy}
            found = self._measure(fits, gappy)
            error = np.nansum(found)
            if error < lowest:
                best, filled, errors[gappy] = fits, latest, found
            if not error < lowest * (1 - _TOLERANCE):
                break
            lowest = error
        if not skip_complete:
            complete = np.flatnonzero(self._n_gaps == 0).tolist()
            best = best | {column: self._fit_and_fill(filled, column) for column in complete}
            errors[complete] = self._measure(best, complete)
        forests = [best[column].forest if column in best else None for column in range(len(errors))]
        return forests, errors, n_rounds

    def _fit_and_fill(self, filled: Floats, column: int) -> _Fit:
        random = np.random.default_rng([self._seed, column])
        known, gaps = np.flatnonzero(~self._gaps[:, column]), self._gaps[:, column]
        data, rows = self._read_column(filled, column, known)
        kind = RandomForestClassifier if data.classes else RandomForestRegressor
        model = kind(**_defaults(len(rows)) | self._parameters, random_state=random)
        job = steps.prepare_forest(model, data)
        require_rows_left_out(job.draw.sampling, "ForestImputer")
        trees, _ = steps.grow_trees(model, job)
        forest = ColumnForest(trees, data.classes[0] if data.classes else None)
        if gaps.any():
            filled[gaps, column] = forest.predict(filled[gaps], self._n_jobs)

        drawn = np.zeros(len(filled), bool)
        tested = random.permutation(known)[:_TESTED_ROWS]
        in_bag = np.empty((trees.n_trees, len(tested)), bool)
        for tree in range(trees.n_trees):
            drawn[rows] = ~job.draw.left_out(tree)
            in_bag[tree] = drawn[tested]
        if self._keeps_donors and not data.classes:
            forest = forest._replace(donors=_find_donors(forest, job))
        return _Fit(forest, tested, in_bag)

    def _read_column(self, filled: Floats, column: int, rows: Longs) -> tuple[Data, Longs]:
        """The data that predicts one column, and its rows."""
        values, classes = filled[rows, column], []
        if self._schema.columns[column].kind == "categorical":
            counts = np.bincount(values.astype(np.int64))
            commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
            classes = [np.sort(commonest[counts[commonest] > 0]).astype(np.int32)]
            kept = np.isin(values, classes[0])
            rows, targets = rows[kept], np.searchsorted(classes[0], values[kept, None])
        matrix = filled[rows]
        # Trees never split a constant, so they can read whole rows and yet ignore the answer.
        matrix[:, column] = 0
        targets = targets.astype(np.int32) if classes else encode_values(values, len(rows))
        return Data(self._schema, classes, matrix, targets, None, None), rows

    def _measure(self, fits: dict[int, _Fit], columns: list[int]) -> Floats:
        """The error of each of these columns, on known cells that are hidden and filled again.

        A forest's own out-of-bag error would be too low, since the other gaps of its rows were
        filled from the very cell that it predicts. Here they are filled again without that cell.
        """
        step = max(_TESTED_CELLS // (_TESTED_ROWS * len(self.order)), 1)
        groups = (columns[start : start + step] for start in range(0, len(columns), step))
        return np.array([error for group in groups for error in self._test(fits, group)])

    def _test(self, fits: dict[int, _Fit], columns: list[int]) -> list[float]:
        tested = [fits[column].tested for column in columns]
        matrix = self._matrix[np.concatenate(tested)]
        hidden = np.repeat(columns, list(map(len, tested)))
        cells = np.arange(len(matrix)), hidden
        truth = matrix[cells]
        matrix[cells] = np.nan

        def predict(column: int, rows: Longs) -> Floats:
            forest, _, in_bag = fits[column]
            skip, own = np.zeros((len(in_bag), len(rows)), bool), hidden[rows] == column
            skip[:, own] = in_bag[:, rows[own] - np.argmax(hidden == column)]
            return forest.predict(matrix[rows], self._n_jobs, skip=skip)

        sweep(matrix, [column for column in self.order.tolist() if column in fits], predict)
        found = matrix[cells]
        return [
            self._error(column, truth[hidden == column], found[hidden == column])
            for column in columns
        ]

    def _error(self, column: int, truth: Floats, found: Floats) -> float:
        """The share of wrong levels, or the squared error as a share of the variance."""
        scored = ~np.isnan(found)
        if not scored.any():
            return np.nan
        if self._schema.columns[column].kind == "categorical":
            return float(np.mean(truth[scored] != found[scored]))
        if not (span := np.ptp(truth)):
            return 0.0
        return float(np.mean(((truth - found)[scored] / span) ** 2) / np.var(truth / span))


def _defaults(n_rows: int) -> dict[str, Any]:
    return {
        "max_features": _MAX_FEATURES,
        "min_samples_split": 5 if n_rows > _MANY_ROWS else 2,
        "max_samples": _MOST_DRAWS if n_rows > _MOST_DRAWS else None,
    }


def _find_donors(forest: ColumnForest, job: steps.Job) -> Donors:
    oob, values = job.start_out_of_bag(), job.data.targets[:, 0]
    oob.add_trees(forest.trees, job.data.matrix, job.n_threads)
    predictions = np.where(oob.counts > 0, oob.predictions(), values)
    order = np.argsort(predictions, kind="stable")
    return Donors(predictions[order], values[order])
