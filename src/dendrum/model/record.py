"""The fitted records of trees, forests and bags: all that a fit leaves behind.

Read one with `dendrum._fitted.record_of`. A record never changes, so to alter a model, make a new
record with `dataclasses.replace` and pass it to `dendrum._fitted.install`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dendrum._arrays import Floats, Ints, Longs
from dendrum._fitted import Record, has_record, record_of
from dendrum.engine.sampling import Sampling
from dendrum.model.decision import PLAIN, Decision
from dendrum.model.draw import Classes, Draw
from dendrum.model.trees.forest import Forest
from dendrum.schema.schema import Schema


class Quantiles(NamedTuple):
    """Allowing conformal scores up to ``scores[i]`` covers the share ``coverages[i]`` of new rows.

    Both ascend, and have about 200 entries at most.
    """

    scores: Floats
    coverages: Floats


class Tails(NamedTuple):
    """How far targets lie below and above their predictions, for ``method="quantile"``.

    The rows are split into bands by their prediction. Band ``i`` has its median prediction in
    ``centres[i]``, and the quantiles of its signed errors in ``below[i]`` and ``above[i]``.
    ``low`` and ``high`` are the least and the greatest target.
    """

    centres: Floats
    below: list[Quantiles]
    above: list[Quantiles]
    low: float
    high: float


class Calibration(NamedTuple):
    """What intervals and sets need. ``scores`` and ``coverages`` are the `Quantiles` of all rows.

    ``floor`` is added to every spread. A classifier also has quantiles ``by_class``, and a
    regression has ``tails``, unless it was saved in format 1.
    """

    scores: Floats
    coverages: Floats
    floor: float
    by_class: list[Quantiles] | None = None
    tails: Tails | None = None


class OobResults(NamedTuple):
    """What ``oob_score`` adds. A model file doesn't keep the ``predictions`` for each row."""

    score: float
    predictions: Floats | None = None
    calibration: Calibration | None = None

    def attributes(self, classify: bool) -> dict[str, Any]:
        """The results under scikit-learn's names."""
        name = "oob_decision_function_" if classify else "oob_prediction_"
        by_row = {} if self.predictions is None else {name: self.predictions}
        return {"oob_score_": self.score, **by_row}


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
class FittedTrees(Record):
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
    leaves
        The training rows in each leaf, which a quantile forest keeps.
    decision
        A classifier's calibration and threshold, which apply to the mean of the trees' votes.
    member_labels
        For a tree taken from a forest, the labels whose positions are its ``classes``.
    """

    schema: Schema
    classes: Classes
    trees: Forest
    max_features: int
    hard_voting: bool = False
    draw: Draw | None = None
    oob: OobResults | None = None
    leaves: LeafRows | None = None
    member_labels: Classes | None = None
    decision: Decision = PLAIN

    @cached_property
    def voter(self) -> Forest:
        """The trees as they predict: `trees` itself, unless voting is hard."""
        return self.trees.voting() if self.hard_voting else self.trees

    @property
    def labels(self) -> Classes:
        """The class labels to show to a user."""
        return self.classes if self.member_labels is None else self.member_labels

    @property
    def calibration(self) -> Calibration | None:
        """What intervals and sets need, if the forest has it."""
        return None if self.oob is None else self.oob.calibration

    def attributes(self) -> dict[str, Any]:
        """The public attributes that every tree and forest has."""
        categorical = np.array([column.kind == "categorical" for column in self.schema.columns])
        found: dict[str, Any] = {
            "n_features_in_": self.trees.n_features,
            "n_outputs_": len(self.trees.n_classes),
            "is_categorical_": categorical if categorical.any() else None,
            "max_features_": self.max_features,
        }
        if self.schema.names is not None:
            found["feature_names_in_"] = self.schema.names.copy()
        if len(self.classes) == 1:
            found.update(classes_=self.classes[0], n_classes_=len(self.classes[0]))
        elif self.classes:
            found.update(classes_=list(self.classes), n_classes_=np.array(self.trees.n_classes))
        found |= self.decision.attributes()
        return found | (self.oob.attributes(bool(self.classes)) if self.oob else {})


@dataclass(frozen=True, eq=False)
class FittedBag(Record):
    """A fitted bag, apart from its members, which are public attributes that a user may edit.

    ``names`` are the labels of the table's columns. ``samplings`` has the plan of each member's
    draw, since a warm start may bring other rows. It is empty if any of them is unknown.
    """

    names: list[str] | None
    n_features: int
    n_outputs: int
    classes: Classes
    draw: Draw
    samplings: list[Sampling]
    oob: OobResults | None = None


def decision_of(model: Any) -> Decision:
    """Any model's calibration and threshold. Most kinds of model have neither."""
    return getattr(record_of(model), "decision", PLAIN) if has_record(model) else PLAIN
