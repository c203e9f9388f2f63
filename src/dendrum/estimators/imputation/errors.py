"""Each column's error, on known cells that are hidden and filled again.

A forest's own out-of-bag error would be too low. The other gaps of its rows were filled from the
very cell that it predicts, and its rows have the cells that a row with a gap may lack. So here the
whole filling runs again, on rows with the table's own patterns of gaps, and no tree of any column
has a say on a row that it drew.
"""

from typing import NamedTuple

import numpy as np

from dendrum._arrays import Bools, Floats, Longs
from dendrum.estimators.imputation.patterns import Patterns
from dendrum.model.draw import Draw
from dendrum.model.kinds.imputer.filling import ColumnForest, FittedImputer, sweep

# The known cells of each column that are tested, and the cells of such rows held at a time.
_TESTED_ROWS, _TESTED_CELLS = 500, 2**22
# Of those, so many are the furthest from the median, which may hold most of the variance.
_EXTREMES = 100


class ColumnFit(NamedTuple):
    """A column's forest and its draw, whose first rows are these ``rows`` of the table.

    ``halves`` are the forest with only the donors from even rows, and with those from odd ones.
    """

    forest: ColumnForest
    draw: Draw
    rows: Longs
    halves: tuple[ColumnForest, ...] = ()

    def drew(self, rows: Longs) -> Bools:
        """Whether each tree drew each of some rows of the table."""
        places = self.rows.searchsorted(rows).clip(max=len(self.rows) - 1)
        left_out = self.draw.batch_left_out(range(self.forest.trees.n_trees))
        return ~left_out[:, places] & (self.rows[places] == rows)


class Examiner(NamedTuple):
    """Tests forests on an encoded table. ``blank`` is the record that is to hold them."""

    blank: FittedImputer
    matrix: Floats
    patterns: Patterns
    n_jobs: int | None

    def measure(self, fits: dict[int, ColumnFit], columns: list[int]) -> Floats:
        """For each column, the share of wrong levels, or the squared error over the variance."""
        step = max(_TESTED_CELLS // (_TESTED_ROWS * self.matrix.shape[1]), 1)
        groups = (columns[start : start + step] for start in range(0, len(columns), step))
        return np.array([error for group in groups for error in self._test(fits, group)])

    def _test(self, fits: dict[int, ColumnFit], columns: list[int]) -> list[float]:
        random = np.random.default_rng(self.blank.seed)
        samples = [self._choose_cells(column, random) for column in columns]
        sizes = [len(rows) for rows, _ in samples]
        tested, hidden = np.concatenate([rows for rows, _ in samples]), np.repeat(columns, sizes)
        blanks = [self.patterns.borrow(*pair, random) for pair in zip(columns, sizes, strict=True)]
        matrix = np.where(np.concatenate(blanks), np.nan, self.matrix[tested])
        matrix[np.arange(len(matrix)), hidden] = np.nan

        def predict(column: int, rows: Longs) -> Floats:
            fit, found = fits[column], np.empty(len(rows))
            skip = fit.drew(tested[rows])
            # A row must not be its own donor.
            forests = fit.halves[::-1] or (fit.forest,)
            for parity, forest in enumerate(forests):
                some = tested[rows] % len(forests) == parity
                found[some] = self.blank.fill_column(
                    column, forest, matrix[rows[some]], random, self.n_jobs, skip[:, some]
                )
            return found

        sweep(matrix, [column for column in self.blank.order.tolist() if column in fits], predict)
        return [
            self._error(column, *sample, matrix[hidden == column, column])
            for column, sample in zip(columns, samples, strict=True)
        ]

    def _choose_cells(self, column: int, random: np.random.Generator) -> tuple[Longs, Floats]:
        """The rows whose cells are tested, and how many known cells each stands for."""
        known = random.permutation(np.flatnonzero(~self.patterns.gaps[:, column]))
        if len(known) <= _TESTED_ROWS or self._is_category(column):
            return known[:_TESTED_ROWS], np.ones(min(len(known), _TESTED_ROWS))
        values = self.matrix[known, column]
        furthest = np.argsort(-np.abs(values - np.median(values)), kind="stable")[:_EXTREMES]
        others = np.delete(known, furthest)
        n_others = _TESTED_ROWS - _EXTREMES
        weights = np.repeat([1, len(others) / n_others], [_EXTREMES, n_others])
        return np.r_[known[furthest], others[:n_others]], weights

    def _error(self, column: int, rows: Longs, weights: Floats, found: Floats) -> float:
        truth, scored = self.matrix[rows, column], ~np.isnan(found)
        if not scored.any():
            return np.nan
        if self._is_category(column):
            return float(np.mean(truth[scored] != found[scored]))
        if not (span := np.ptp(truth)):
            return 0.0
        misses, spread = (truth - found) / span, (truth - truth[0]) / span
        variance = np.cov(spread, aweights=weights, ddof=0)
        return float(np.average(misses[scored] ** 2, weights=weights[scored]) / variance)

    def _is_category(self, column: int) -> bool:
        return self.blank.schema.columns[column].kind == "categorical"
