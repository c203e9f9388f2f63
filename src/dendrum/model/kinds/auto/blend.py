"""A fitted AutoForest, and how it predicts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from dendrum._arrays import Floats, Ints, Longs
from dendrum.model import conformal
from dendrum.model.base import FittedModel, category_attribute
from dendrum.model.calibration import OobResults, describe_oob, restore_oob
from dendrum.model.decision import PLAIN, Decision, describe_decision, restore_decision
from dendrum.model.draw import Classes, Draw, describe_draw, restore_draw
from dendrum.model.kinds.auto.added_columns import (
    AddedColumns,
    describe_added,
    restore_added,
    with_added,
)
from dendrum.model.kinds.auto.text import TextRidge, describe_text, restore_text, with_texts
from dendrum.model.kinds.auto.vocabulary import show_words
from dendrum.model.leaf_index import find_payloads
from dendrum.model.predict.traversal import predict
from dendrum.model.stored.fields import Fields, PerRow, State, require
from dendrum.model.stored.forests import restore_forest
from dendrum.model.stored.schema import checked_labels, describe_schema, restore_schema
from dendrum.model.summary import Summary, describe_summary, restore_summary
from dendrum.model.trees.forest import Forest
from dendrum.model.trees.tree import feature_importances
from dendrum.schema.matrices import Matrix, by_rows
from dendrum.schema.schema import Schema

# The cells of the widened table that a prediction holds at a time.
_BLOCK_CELLS = 2**22


class Member(NamedTuple):
    """One of the forests. The blend adds ``weight * (prediction - center)``.

    A blend of logarithms takes the log of that difference, which a ``center`` below 0 keeps finite.
    """

    trees: Forest
    draw: Draw
    weight: float
    center: float

    def read(self, matrix: Matrix, wide: Matrix) -> Matrix:
        """The table that its trees take: the encoded one, or that with the added columns."""
        return matrix if self.trees.n_features == matrix.shape[1] else wide


class Line(NamedTuple):
    """What a regression adds to its forests: ``intercept + slope * (the ridge's column)``.

    If ``is_log``, the sum is the logarithm of the prediction. That is kept between ``low`` and
    ``high``, which lie within the range of the training targets.
    """

    intercept: float
    slope: float
    low: float
    high: float
    is_log: bool = False


@dataclass(frozen=True, eq=False)
class FittedAuto(FittedModel):
    """A fitted AutoForest.

    Attributes
    ----------
    schema, classes
        As for a forest, with one output.
    added
        How to compute the columns that follow those of `encode`.
    members
        The forests. Intervals follow the spread of the first one's trees, and its draw deals the
        ``folds``.
    line
        The rest of a regression's blend. A classifier has a ``decision`` in its place.
    oob
        The out-of-bag results of the whole model.
    texts
        How to score each column of free text.
    has_exposure
        Whether it learnt from counts and their exposure. It predicts their rate.
    folds
        The fold of each training row, which a file leaves out.
    """

    kind = "auto"

    schema: Schema
    classes: Classes
    added: AddedColumns
    members: tuple[Member, ...]
    line: Line | None = None
    decision: Decision = PLAIN
    oob: OobResults | None = None
    texts: tuple[TextRidge, ...] = ()
    has_exposure: bool = False
    folds: Ints | None = None
    summary: Summary | None = None

    @property
    def methods(self) -> tuple[str, ...]:
        """The public methods that it has for new rows."""
        if self.has_exposure:
            return super().methods
        return *super().methods, "predict_set" if self.classes else "predict_interval"

    @property
    def draw(self) -> Draw:
        """The first member's draw, which has the checksums of the training data."""
        return self.members[0].draw

    @property
    def n_columns(self) -> int:
        """The number of values predicted for a row."""
        return len(self.classes[0]) if self.classes else 1

    @property
    def owners(self) -> Longs:
        """For each column of `encode`, the user's column that it comes from."""
        scores = [ridge.feature for ridge in self.texts for _ in ridge.codes]
        return np.array([*self.schema.owners, *scores])

    def encode(self, X: Any, rows: Longs | None = None) -> Matrix:
        """A table as the members take it: as the schema encodes it, and `with_texts`.

        Copies of training rows name those ``rows``, to be scored without their own folds.
        """
        folds = None if rows is None or self.folds is None else self.folds[rows]
        matrix, texts = self.schema.encode(X), self.schema.texts(X)
        scores = {
            ridge.feature: ridge.scores(ridge.vocabulary.weigh(texts[ridge.feature]), folds)
            for ridge in self.texts
        }
        return with_texts(matrix, texts, scores)

    def values(self, X: Any, *, n_jobs: int | None = None) -> Floats:
        """Each row's probabilities, or its value in one column."""
        return self.matrix_values(self.encode(X), n_jobs)

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, method: str | None = None, n_jobs: int | None = None
    ) -> Floats:
        """The lower and upper end of an interval for each row's target."""
        if self.has_exposure:
            raise ValueError(
                "This model predicts rates, and how far a row's own rate may stray from that "
                "depends on its exposure. So it has no intervals."
            )
        matrix, calibration = self.encode(X), self.calibration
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
            for part, payloads in find_payloads(first.trees, first.read(block, wide), n_jobs):
                values = (first.trees.packed.values[payloads] - self.line.low) / span
                found[rows][part] = span * values.std(axis=1, ddof=1)
        return found

    def widened(self, matrix: Matrix) -> Iterator[tuple[slice, Matrix, Floats, Matrix]]:
        """Yield blocks of rows, each as it is, as its added columns, and with those added."""
        is_dense = isinstance(matrix, np.ndarray)
        matrix = by_rows(matrix)
        width = matrix.shape[1] * is_dense + self.added.n_columns + self.n_columns
        size = max(_BLOCK_CELLS // width, 64)
        for start in range(0, matrix.shape[0], size):
            block = matrix[start : start + size]
            added = self.added.values(block)
            yield slice(start, start + size), block, added, with_added(block, added)

    def blend(self, parts: list[Floats], added: Floats) -> Floats:
        """The weighted sum of what the members predict, and of the ridge's column."""
        total = np.zeros((len(added), self.n_columns))
        for member, part in zip(self.members, parts, strict=True):
            total += self.contribution(member, part)
        if self.line is not None:
            total += self.line.slope * added[:, :1] if self.line.slope else 0.0
            total += self.line.intercept
        return total

    def contribution(self, member: Member, predicted: Floats) -> Floats:
        """What a member's predictions add to the blend."""
        is_log, difference = self.line and self.line.is_log, predicted - member.center
        return member.weight * (np.log(difference) if is_log else difference)

    def finish(self, blend: Floats) -> Floats:
        """A blend as calibrated probabilities, or as values within the targets' range."""
        if self.line is None:
            return self.decision.probabilities(blend)
        with np.errstate(over="ignore"):
            values = np.exp(blend) if self.line.is_log else blend
        return np.clip(values, self.line.low, self.line.high)

    def column_importances(self) -> Floats:
        """Each of the user's columns' share of the fall in impurity."""
        width = len(self.owners)
        falls = np.zeros(width + self.added.n_columns)
        for member in self.members:
            falls[: member.trees.n_features] += member.weight * feature_importances(member.trees)
        sources, shares = self.added.sources()
        falls[sources] += (shares * falls[width:]).sum(axis=1)
        return np.bincount(self.owners, falls[:width]) / (falls[:width].sum() or 1.0)

    def top_words(self, n: int) -> dict[str, dict[Any, dict[str, float]]]:
        """For each text column, the words that point to each class, or "higher" and "lower"."""
        found = {}
        for ridge in self.texts:
            sides = {"higher": ridge.effects(0), "lower": -ridge.effects(0)}
            if self.classes:
                labels = self.classes[0].tolist()
                codes = ridge.codes.tolist() if len(labels) > 2 else range(len(labels))
                sides = {labels[code]: ridge.effects(code) for code in codes}
            found[self.schema.display_names[ridge.feature]] = {
                side: show_words(ridge.vocabulary.words, effects, n)
                for side, effects in sides.items()
            }
        return found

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
                    "is_wide": member.trees.n_features > len(self.owners),
                    "weight": member.weight,
                    "center": member.center,
                    "trees": member.trees,
                    **describe_draw(member.draw),
                }
                for member in self.members
            ],
            "line": self.line and self.line._asdict(),
            "texts": list(map(describe_text, self.texts)),
            "has_exposure": self.has_exposure,
            "folds": PerRow(self.folds),
        }
        state |= describe_summary(self.summary)
        return state | describe_decision(self.decision) | describe_oob(self.oob)

    @classmethod
    def restore(cls, state: Fields) -> Self:
        """The reverse of `describe`."""
        schema = restore_schema(state)
        classes = list(map(checked_labels, state.list("classes", np.ndarray)))
        require(len(classes) <= 1, "an AutoForest has several outputs")
        n_classes = tuple(map(len, classes))
        texts = _restore_texts(state, schema, sum(n_classes))
        n_levels = np.pad(schema.n_levels, (0, sum(len(ridge.codes) for ridge in texts)))
        added = restore_added(state.part("added"), len(n_levels))
        members = tuple(
            _restore_member(fields, n_levels, added, n_classes) for fields in state.parts("members")
        )
        require(members, "an AutoForest has no forest")
        line = None if classes else _restore_line(state.part("line"), added, members)
        decision = restore_decision(state, n_classes or (0,))
        oob = restore_oob(state, 1, sum(n_classes))
        has_exposure = bool(state.get("has_exposure", bool | None))
        return cls(
            schema,
            classes,
            added,
            members,
            line,
            decision,
            oob,
            texts,
            has_exposure,
            state.per_row("folds"),
            restore_summary(state, len(schema.columns)),
        )


def _restore_texts(state: Fields, schema: Schema, n_classes: int) -> tuple[TextRidge, ...]:
    parts = state.parts("texts") if state.has("texts") else []
    texts = tuple(restore_text(fields, n_classes) for fields in parts)
    features = [at for at, column in enumerate(schema.columns) if column.kind == "text"]
    require([ridge.feature for ridge in texts] == features, "the texts don't match the columns")
    return texts


def _restore_line(fields: Fields, added: AddedColumns, members: tuple[Member, ...]) -> Line:
    intercept, slope, low, high = map(fields.number, ("intercept", "slope", "low", "high"))
    line = Line(intercept, slope, low, high, bool(fields.get("is_log", bool | None)))
    require(low <= high, "the range of the targets is empty")
    require(added.n_columns or not slope, "the blend needs a column that isn't there")
    if line.is_log:
        are_above = (one.trees.packed.values.min() > one.center for one in members)
        require(all(are_above), "the blend takes the log of a value that isn't above 0")
    return line


def _restore_member(
    fields: Fields, n_levels: Longs, added: AddedColumns, n_classes: tuple[int, ...]
) -> Member:
    n_levels = np.pad(n_levels, (0, added.n_columns * fields.get("is_wide", bool)))
    trees, draw = restore_forest(fields.part("trees"), n_levels, n_classes), restore_draw(fields)
    require(len(trees.n_classes) == 1, "an AutoForest has several outputs")
    require(draw.rule and draw.digest, "a forest has no draw")
    weight = fields.number("weight")
    require(weight >= 0, "a forest's weight is negative")
    return Member(trees, draw, weight, fields.number("center"))
