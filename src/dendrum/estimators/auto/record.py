"""A fitted AutoForest, and how it predicts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dendrum._arrays import Floats
from dendrum._fitted import Record
from dendrum.estimators.auto.added import AddedColumns, widen
from dendrum.model.decision import PLAIN, Decision
from dendrum.model.draw import Classes, Draw
from dendrum.model.predict.traversal import predict
from dendrum.model.record import Calibration, OobResults
from dendrum.model.trees.forest import Forest
from dendrum.oob.conformal import find_records
from dendrum.schema.matrices import Matrix
from dendrum.schema.schema import Schema

# The cells of the widened table that a prediction holds at a time.
_BLOCK_CELLS = 2**22


class Member(NamedTuple):
    """One of the forests. The blend adds ``weight * (prediction - center)``."""

    trees: Forest
    draw: Draw
    weight: float
    center: float

    def read(self, matrix: Matrix, wide: Matrix) -> Matrix:
        """The table that its trees take: the user's, or the one with the added columns."""
        return matrix if self.trees.n_features == matrix.shape[1] else wide


class Line(NamedTuple):
    """What a regression adds to its forests: ``intercept + slope * (the ridge's column)``.

    The result is kept between ``low`` and ``high``, the least and the greatest training target.
    """

    intercept: float
    slope: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class FittedAuto(Record):
    """A fitted AutoForest.

    Attributes
    ----------
    schema, classes
        As for a forest, with one output.
    added
        How to compute the columns that follow the user's own.
    members
        The forests. Intervals follow the spread of the first one's trees, and its draw deals the
        ridge's folds.
    line
        The rest of a regression's blend. A classifier has a ``decision`` in its place.
    oob
        The out-of-bag results of the whole model.
    """

    schema: Schema
    classes: Classes
    added: AddedColumns
    members: tuple[Member, ...]
    line: Line | None = None
    decision: Decision = PLAIN
    oob: OobResults | None = None

    @property
    def labels(self) -> Classes:
        """The class labels to show to a user."""
        return self.classes

    @property
    def calibration(self) -> Calibration | None:
        """What intervals and sets need."""
        return None if self.oob is None else self.oob.calibration

    @property
    def draw(self) -> Draw:
        """The first member's draw, which has the checksums of the training data."""
        return self.members[0].draw

    @property
    def n_columns(self) -> int:
        """The number of values predicted for a row."""
        return len(self.classes[0]) if self.classes else 1

    def predict(self, matrix: Matrix, n_jobs: int | None) -> Floats:
        """The probabilities of encoded rows, or their values in one column."""
        found = np.empty((matrix.shape[0], self.n_columns))
        for rows, block, added, wide in self.widened(matrix):
            parts = [predict(one.trees, one.read(block, wide), n_jobs) for one in self.members]
            found[rows] = self.finish(self.blend(parts, added))
        return found

    def spreads(self, matrix: Matrix, n_jobs: int | None) -> Floats:
        """In a regression, the standard deviation of the first member's trees on each row."""
        assert self.line is not None
        first, found = self.members[0], np.empty(matrix.shape[0])
        span = self.line.high - self.line.low or 1.0
        for rows, block, _, wide in self.widened(matrix):
            for part, records in find_records(first.trees, first.read(block, wide), n_jobs):
                values = (first.trees.statistics.values[records] - self.line.low) / span
                found[rows][part] = span * values.std(axis=1, ddof=1)
        return found

    def widened(self, matrix: Matrix) -> Iterator[tuple[slice, Matrix, Floats, Matrix]]:
        """Yield blocks of rows, each as it is, as its added columns, and with those added."""
        is_dense = isinstance(matrix, np.ndarray)
        matrix = matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()
        width = matrix.shape[1] * is_dense + self.added.n_columns + self.n_columns
        size = max(_BLOCK_CELLS // width, 64)
        for start in range(0, matrix.shape[0], size):
            block = matrix[start : start + size]
            added = self.added.values(block)
            yield slice(start, start + size), block, added, widen(block, added)

    def blend(self, parts: list[Floats], added: Floats) -> Floats:
        """The weighted sum of what the members predict, and of the ridge's column."""
        total = np.zeros((len(added), self.n_columns))
        for member, part in zip(self.members, parts, strict=True):
            total += member.weight * (part - member.center)
        if self.line is not None:
            total += self.line.slope * added[:, :1] if self.line.slope else 0.0
            total += self.line.intercept
        return total

    def finish(self, blend: Floats) -> Floats:
        """A blend as calibrated probabilities, or as values within the targets' range."""
        if self.line is None:
            return self.decision.probabilities(blend)
        return np.clip(blend, self.line.low, self.line.high)

    def attributes(self) -> dict[str, Any]:
        """The public attributes."""
        categorical = np.array([column.kind == "categorical" for column in self.schema.columns])
        found: dict[str, Any] = {
            "n_features_in_": len(self.schema.columns),
            "n_outputs_": 1,
            "is_categorical_": categorical if categorical.any() else None,
            "n_estimators_": sum(member.trees.n_trees for member in self.members),
        }
        if self.schema.names is not None:
            found["feature_names_in_"] = self.schema.names.copy()
        if self.classes:
            found.update(classes_=self.classes[0], n_classes_=len(self.classes[0]))
        found |= self.decision.attributes()
        return found | (self.oob.attributes(bool(self.classes)) if self.oob else {})
