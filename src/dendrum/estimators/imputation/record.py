"""A fitted imputer: a forest for each column, and how they fill an encoded table together."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dendrum._arrays import Bools, Floats, Ints, Longs
from dendrum._fitted import Record
from dendrum.model.predict.traversal import accumulate
from dendrum.model.trees.forest import Forest
from dendrum.schema.schema import Schema

# How often each gap of a row with several is filled, from the latest values of the others.
_SWEEPS = 3
# The votes for levels that are held at a time.
_BLOCK_CELLS = 2**20


class Donors(NamedTuple):
    """A numeric column's known values, in the order of their out-of-bag predictions."""

    predictions: Floats
    values: Floats

    def draw(self, predictions: Floats, k: int, random: np.random.Generator) -> Floats:
        """For each prediction, the value of one of the ``k`` rows with the nearest prediction."""
        known, k = self.predictions, min(k, len(self.values))
        # The k nearest start at the first row that is nearer than the one k places after it.
        first = np.searchsorted(known[:-k] / 2 + known[k:] / 2, predictions)
        # Rows that tie with the last of them are as good.
        start = np.searchsorted(known, known[first], "left")
        stop = np.searchsorted(known, known[first + k - 1], "right")
        return self.values[random.integers(start, stop)]


class ColumnForest(NamedTuple):
    """Trees that predict one column from the others. A category's classes are its ``levels``."""

    trees: Forest
    levels: Ints | None = None
    donors: Donors | None = None

    def predict(
        self,
        matrix: Floats,
        n_jobs: int | None,
        *,
        skip: Bools | None = None,
        random: np.random.Generator | None = None,
    ) -> Floats:
        """Each row's mean or likeliest level. With ``random``, a level is drawn by its votes.

        Trees have no say where ``skip[tree, row]``, and a row that all of them skip gets NaN.
        """
        found, step = np.empty(len(matrix)), _BLOCK_CELLS // self.trees.n_columns
        n_voters = self.trees.n_trees - (0 if skip is None else np.count_nonzero(skip, axis=0))
        for start in range(0, len(matrix), step):
            rows = slice(start, start + step)
            sums = np.zeros((len(found[rows]), self.trees.n_columns))
            skipped = None if skip is None else skip[:, rows].copy()
            accumulate(self.trees, matrix[rows], sums, n_jobs, skipped)
            if random is not None and self.levels is not None:
                # The fastest of exponential clocks wins in proportion to its rate.
                sums /= random.exponential(size=sums.shape)
            found[rows] = sums[:, 0] if self.levels is None else self.levels[sums.argmax(axis=1)]
        divisor = np.where(n_voters, n_voters if self.levels is None else 1, np.nan)
        return found / divisor


@dataclass(frozen=True, eq=False)
class FittedImputer(Record):
    """The forests of an imputer, and what else it knows of each column.

    Attributes
    ----------
    forests
        For each column, its forest, or None if it was skipped as complete.
    order
        The columns, from the one with the fewest gaps in training.
    typical
        Each column's median or commonest level, for a column that has no forest.
    steps
        What each column's fills are rounded to, such as a day, or 0 for none.
    errors
        Each column's out-of-bag error.
    n_donors, seed, n_rounds
        The parameter ``donors``, the source of every random choice, and the rounds of the fit.
    """

    schema: Schema
    forests: list[ColumnForest | None]
    order: Ints
    typical: Floats
    steps: Floats
    errors: Floats
    n_donors: int
    seed: int
    n_rounds: int

    def fill(self, matrix: Floats, random: np.random.Generator, n_jobs: int | None) -> None:
        """Replace each NaN of an encoded table."""

        def predict(column: int, rows: Longs) -> Floats:
            if (forest := self.forests[column]) is None:
                return np.full(len(rows), self.typical[column])
            values = forest.predict(matrix[rows], n_jobs, random=random if self.n_donors else None)
            if forest.donors is not None:
                return forest.donors.draw(values, self.n_donors, random)
            step = self.steps[column]
            return np.round(values / step) * step if step else values

        sweep(matrix, self.order.tolist(), predict)


def sweep(matrix: Floats, order: Iterable[int], predict: Callable[[int, Longs], Floats]) -> None:
    """Fill the gaps column by column, with ``predict(column, rows)``, and then do it again."""
    gaps = np.isnan(matrix)
    several = np.count_nonzero(gaps, axis=1) > 1
    tasks = [(column, np.flatnonzero(gaps[:, column])) for column in order]
    for _ in range(_SWEEPS):
        for column, rows in tasks:
            if len(rows):
                matrix[rows, column] = predict(column, rows)
        tasks = [(column, rows[several[rows]]) for column, rows in tasks]
