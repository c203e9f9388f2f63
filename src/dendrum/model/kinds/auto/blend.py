"""A fitted AutoForest, and how it predicts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from dendrum._arrays import Floats
from dendrum.model import conformal
from dendrum.model.base import FittedModel, category_attribute
from dendrum.model.calibration import OobResults, describe_oob, restore_oob
from dendrum.model.decision import PLAIN, Decision, describe_decision, restore_decision
from dendrum.model.draw import Classes, Draw, describe_draw, restore_draw
from dendrum.model.kinds.auto.added_columns import (
    AddedColumns,
    describe_added,
    restore_added,
    widen,
)
from dendrum.model.leaf_index import find_records
from dendrum.model.predict.traversal import predict
from dendrum.model.stored.fields import Fields, State, require
from dendrum.model.stored.forests import restore_forest
from dendrum.model.stored.schema import checked_labels, describe_schema, restore_schema
from dendrum.model.trees.forest import Forest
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
class FittedAuto(FittedModel):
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

    kind = "auto"

    schema: Schema
    classes: Classes
    added: AddedColumns
    members: tuple[Member, ...]
    line: Line | None = None
    decision: Decision = PLAIN
    oob: OobResults | None = None

    @property
    def methods(self) -> tuple[str, ...]:
        """The public methods that it has for new rows."""
        return *super().methods, "predict_set" if self.classes else "predict_interval"

    @property
    def draw(self) -> Draw:
        """The first member's draw, which has the checksums of the training data."""
        return self.members[0].draw

    @property
    def n_columns(self) -> int:
        """The number of values predicted for a row."""
        return len(self.classes[0]) if self.classes else 1

    def values(self, X: Any, *, n_jobs: int | None = None) -> Floats:
        """Each row's probabilities, or its value in one column."""
        return self.matrix_values(self.schema.encode(X), n_jobs)

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, method: str = "spread", n_jobs: int | None = None
    ) -> Floats:
        """The lower and upper end of an interval for each row's target."""
        matrix, calibration = self.schema.encode(X), self.calibration
        conformal.highest_score(calibration, coverage)
        means, spreads = self.matrix_values(matrix, n_jobs), self.spreads(matrix, n_jobs)
        return conformal.intervals(means[:, 0], spreads, calibration, coverage, method)

    def matrix_values(self, matrix: Matrix, n_jobs: int | None) -> Floats:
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
        n_trees = sum(member.trees.n_trees for member in self.members)
        own = {"n_outputs_": 1, "n_estimators_": n_trees}
        return super().attributes() | category_attribute(self.schema) | own

    def describe(self) -> State:
        """The stored form."""
        state: State = {
            "columns": describe_schema(self.schema),
            "classes": list(self.classes),
            "added": describe_added(self.added),
            "members": [
                {
                    "is_wide": member.trees.n_features > self.n_features,
                    "weight": member.weight,
                    "center": member.center,
                    "trees": member.trees,
                    **describe_draw(member.draw),
                }
                for member in self.members
            ],
            "line": self.line and self.line._asdict(),
        }
        return state | describe_decision(self.decision) | describe_oob(self.oob)

    @classmethod
    def restore(cls, state: Fields) -> Self:
        """The reverse of `describe`."""
        schema = restore_schema(state)
        classes = list(map(checked_labels, state.list("classes", np.ndarray)))
        require(len(classes) <= 1, "an AutoForest has several outputs")
        n_classes = tuple(map(len, classes))
        added = restore_added(state.part("added"), len(schema.columns))
        members = tuple(
            _restore_member(fields, schema, added, n_classes) for fields in state.parts("members")
        )
        require(members, "an AutoForest has no forest")
        line = None
        if not classes:
            line = Line(*map(state.part("line").number, Line._fields))
            require(line.low <= line.high, "the range of the targets is empty")
            require(added.n_columns or not line.slope, "the blend needs a column that isn't there")
        decision = restore_decision(state, n_classes or (0,))
        oob = restore_oob(state, 1, sum(n_classes))
        return cls(schema, classes, added, members, line, decision, oob)


def _restore_member(
    fields: Fields, schema: Schema, added: AddedColumns, n_classes: tuple[int, ...]
) -> Member:
    n_levels = np.pad(schema.n_levels, (0, added.n_columns * fields.get("is_wide", bool)))
    trees, draw = restore_forest(fields.part("trees"), n_levels, n_classes), restore_draw(fields)
    require(len(trees.n_classes) == 1, "an AutoForest has several outputs")
    require(draw.rule and draw.digest, "a forest has no draw")
    weight = fields.number("weight")
    require(weight >= 0, "a forest's weight is negative")
    return Member(trees, draw, weight, fields.number("center"))
