"""A fitted tree or forest."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Bools, Floats
from dendrum._parameters import check_flag
from dendrum.model import conformal
from dendrum.model.base import FittedModel, category_attribute, split_outputs
from dendrum.model.calibration import OobResults, describe_oob, restore_oob
from dendrum.model.decision import PLAIN, Decision, describe_decision, restore_decision
from dendrum.model.draw import Classes, Draw, describe_draw, restore_draw
from dendrum.model.predict.traversal import predict, predict_winners
from dendrum.model.stored.fields import Fields, State, require
from dendrum.model.stored.forests import restore_forest
from dendrum.model.stored.schema import checked_labels, describe_schema, restore_schema
from dendrum.model.summary import Summary, describe_summary, restore_summary
from dendrum.model.trees.forest import Forest
from dendrum.model.trees.tree import feature_importances
from dendrum.schema.matrices import by_rows
from dendrum.schema.schema import Schema

# The class shares that `predict` holds at a time.
_BLOCK_CELLS = 2**19


@dataclass(frozen=True, eq=False)
class FittedTrees(FittedModel):
    """A fitted tree or forest.

    Attributes
    ----------
    schema
        The columns, and how a table becomes a matrix of them.
    classes
        The labels of each output. It is empty in a regression.
    trees
        The nodes and their statistics. Predictions come from `voter`.
    max_features
        The number of features that each node tried.
    hard_voting
        Whether each tree gives its whole vote to one class.
    draw
        Which rows each tree learnt from. A single tree has none.
    oob
        The out-of-bag results, if the fit computed them.
    decision
        A classifier's calibration and threshold, which apply to the mean of the trees' votes.
    member_labels
        For a tree taken from a forest, the labels whose positions are its ``classes``.
    """

    kind = "trees"

    schema: Schema
    classes: Classes
    trees: Forest
    max_features: int
    hard_voting: bool = False
    draw: Draw | None = None
    oob: OobResults | None = None
    member_labels: Classes | None = None
    decision: Decision = PLAIN
    summary: Summary | None = None

    @cached_property
    def voter(self) -> Forest:
        """The trees as they predict: `trees` itself, unless voting is hard."""
        return self.trees.voting() if self.hard_voting else self.trees

    @property
    def labels(self) -> Classes:
        """The class labels to show to a user."""
        return self.classes if self.member_labels is None else self.member_labels

    @classmethod
    def around(cls, forest: "FittedTrees", **more: Any) -> Self:
        """The record of a kind that extends this one, from that of its trees."""
        return cls(**{one.name: getattr(forest, one.name) for one in fields(FittedTrees)}, **more)

    @property
    def n_outputs(self) -> int:
        """The number of targets."""
        return len(self.trees.n_classes)

    @property
    def methods(self) -> tuple[str, ...]:
        """The public methods that it has for new rows. Only a forest has intervals or sets."""
        if self.draw is None:
            return super().methods
        return *super().methods, "predict_set" if self.classes else "predict_interval"

    def attributes(self) -> dict[str, Any]:
        """The public attributes."""
        found = super().attributes() | category_attribute(self.schema)
        found.update(n_outputs_=self.n_outputs, max_features_=self.max_features)
        return found | ({} if self.draw is None else {"n_estimators_": self.trees.n_trees})

    def column_importances(self) -> Floats:
        """Each column's share of the fall in impurity."""
        return self.schema.fold(feature_importances(self.trees))

    def encode(self, X: Any) -> Any:
        """New rows as the matrix that the trees read."""
        return self.schema.encode(X)

    def values(self, X: Any, *, n_jobs: int | None = None) -> Floats:
        """Each row's probabilities or values, with those of all outputs side by side."""
        return self.matrix_values(self.encode(X), n_jobs)

    def matrix_values(self, matrix: Any, n_jobs: int | None) -> Floats:
        """The `values` of rows that are encoded already."""
        return self.decision.probabilities(predict(self.voter, matrix, n_jobs))

    def predict(self, X: Any, *, n_jobs: int | None = None) -> NDArray[Any]:
        """Each row's class or value."""
        if self.classes:
            return self.classify(X, self.classes, n_jobs)
        values = predict(self.voter, self.encode(X), n_jobs)
        return values[:, 0] if values.shape[1] == 1 else values

    def classify(self, X: Any, labels: Classes, n_jobs: int | None) -> NDArray[Any]:
        """Each row's class, as one of its output's ``labels``."""
        matrix = self.encode(X)
        n_rows, block = matrix.shape[0], _BLOCK_CELLS // self.voter.n_columns + 256
        if n_rows <= block:
            return self._likeliest(matrix, labels, n_jobs)
        # The shares of all the rows at once could be far larger than their labels.
        matrix = by_rows(matrix)
        sample = self._likeliest(matrix[:1], labels, n_jobs)
        found = np.empty((n_rows, *sample.shape[1:]), sample.dtype)
        for start in range(0, n_rows, block):
            rows = slice(start, start + block)
            found[rows] = self._likeliest(matrix[rows], labels, n_jobs)
        return found

    def _likeliest(self, matrix: Any, labels: Classes, n_jobs: int | None) -> NDArray[Any]:
        if not self.decision.is_plain:
            return labels[0][self.decision.choose(self.matrix_values(matrix, n_jobs))]
        if len(labels) == 1:
            return labels[0].take(predict_winners(self.voter, matrix, n_jobs))
        shares = split_outputs(self.matrix_values(matrix, n_jobs), self.trees.n_classes)
        outputs = [own[part.argmax(axis=1)] for own, part in zip(labels, shares, strict=True)]
        # NumPy would turn one output's numbers into text to match another's.
        alike = len({output.dtype.kind for output in outputs}) == 1
        return np.stack(outputs, axis=1, dtype=None if alike else object)

    def predict_set(
        self, X: Any, coverage: float = 0.9, *, by_class: bool = False, n_jobs: int | None = None
    ) -> Bools:
        """The classes to allow for each row, so that the true one is usually among them."""
        matrix, calibration = self.encode(X), self.calibration
        lifts: Floats | float = 0.0
        if check_flag("by_class", by_class) and calibration and calibration.lifts:
            lifts = calibration.lifts.by_class * predict(self._smallness, matrix, n_jobs)
        probabilities = self.matrix_values(matrix, n_jobs)
        return conformal.predict_set(probabilities, calibration, coverage, by_class, lifts)

    @cached_property
    def _smallness(self) -> Forest:
        assert self.calibration is not None
        assert self.calibration.lifts is not None
        return conformal.smallness_of_leaves(self.trees, self.calibration.lifts.leaf_rows)

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, method: str | None = None, n_jobs: int | None = None
    ) -> Floats:
        """The lower and upper end of an interval for each row's target."""
        matrix, calibration = self.encode(X), self.calibration
        return conformal.predict_interval(self.trees, matrix, calibration, coverage, n_jobs, method)

    def describe(self) -> State:
        """The stored form."""
        state: State = {
            "columns": describe_schema(self.schema),
            "classes": list(self.classes),
            "max_features": int(self.max_features),
            "trees": self.trees,
            "hard_voting": bool(self.hard_voting),
        }
        if self.schema.precision is not None:
            state["precision"] = self.schema.precision
        if self.member_labels is not None:
            state["class_names"] = list(self.member_labels)
        if self.draw is not None:
            state |= describe_draw(self.draw)
        state |= describe_summary(self.summary)
        return state | describe_decision(self.decision) | describe_oob(self.oob)

    @classmethod
    def restore(cls, state: Fields) -> Self:
        """The reverse of `describe`."""
        schema = restore_schema(state)
        if state.has("precision"):
            codes = state.array("precision", np.int8, len(schema.owners))
            schema = replace(schema, precision=codes)
        classes = list(map(checked_labels, state.list("classes", np.ndarray)))
        trees = restore_forest(state.part("trees"), schema.n_levels, tuple(map(len, classes)))
        labels = state.list("class_names", np.ndarray) if state.has("class_names") else None
        if labels is not None:
            shapes = [[one.shape for one in each] for each in (labels, classes)]
            require(shapes[0] == shapes[1], "the classes don't match their names")
        is_forest = state.has("seed")
        hard_voting = bool(state.get("hard_voting", bool | None))
        require(is_forest or trees.n_trees == 1, "a single tree has several roots")
        require(classes or not hard_voting, "a regression votes")
        return cls(
            schema,
            classes,
            trees,
            state.integer("max_features"),
            hard_voting=hard_voting,
            draw=restore_draw(state) if is_forest else None,
            oob=restore_oob(state, len(trees.n_classes), trees.n_classes[0]),
            member_labels=labels,
            decision=restore_decision(state, trees.n_classes),
            summary=restore_summary(state, len(schema.columns)),
        )


class FittedEmbedding(FittedTrees):
    """Totally random trees. They learnt from noise, so only the leaf that a row reaches counts."""

    kind = "embedding"
    task = "transformation"
    methods = ()
