"""Predicting classes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import metrics

from dendrum._arrays import Floats, Longs
from dendrum._fitted import Estimator
from dendrum.evaluation.metrics import Metric
from dendrum.evaluation.models import class_values, classes_of, threshold_of
from dendrum.evaluation.tasks.base import GRADES, Caution, Predictions, Table, nearest_targets
from dendrum.evaluation.words import count, listing, named, percent
from dendrum.oob.positive import ask_for_positive
from dendrum.oob.scoring import check_scoring, needs_probabilities, score_predictions

_FEW_OF_A_CLASS = 10
# The commonest class has this many times the rows of the rarest.
_SKEW = 4
_GOOD_RANKING = 0.75
# Copying a neighbour makes up to twice the errors of the best rule, which would reach about 0.96.
LEAK_SKILL = 0.92
_OF_LABELS = re.compile("(precision|recall|f1|jaccard)(?:_(macro|micro|weighted))?")
# The scores of two classes that depend on which of them is the positive one.
_ONE_SIDED = {
    "precision": ("Precision", "The share of the rows flagged as {} that were so."),
    "recall": ("Recall", "The share of the {} rows that it caught."),
    "f1": ("F1", "The harmonic mean of the precision and the recall of {}."),
    "jaccard": ("Jaccard index", "The {} rows caught, over those that were so or were flagged."),
    "average_precision": ("Average precision", "The precision of {}, over all thresholds."),
    "positive_likelihood_ratio": ("Likelihood ratio", "How much a flag raises the odds of {}."),
    "neg_negative_likelihood_ratio": ("Likelihood ratio", "How much no flag lowers those of {}."),
}
# These need only the order of the rows or classes, which a linear model's scores give too.
_RANKINGS = ("roc_auc", "average_precision", "top_k_accuracy")


@dataclass(frozen=True, eq=False, kw_only=True)
class Classification(Predictions):
    """``targets`` are positions in ``labels``, and `values` have a column for each of those.

    Of two classes, ``positive`` is the one that matters, if that is known. ``thresholds`` has, for
    each row, the probability from which the model that predicted it chooses that class.
    """

    task = "classification"

    labels: tuple[Any, ...]
    positive: int | None = None
    has_probabilities: bool = True
    thresholds: Floats | None = None

    @property
    def usual_metrics(self) -> list[Metric]:
        """Accuracy, balanced accuracy and, for two classes, ROC AUC."""
        return [ACCURACY, BALANCED_ACCURACY, ROC_AUC][: 3 if len(self.labels) == 2 else 2]

    def fit_arguments(self) -> dict[str, Any]:
        """The labels."""
        return {"y": np.array(self.labels)[self.targets]}

    def ask(self, model: Estimator[Any], X: pd.DataFrame) -> Floats:
        """The probabilities or scores. A class that the model never met gets the lowest."""
        own = class_values(model, X)
        values = np.full((len(X), len(self.labels)), 0.0 if self.has_probabilities else -1e300)
        places = {label: place for place, label in enumerate(self.labels)}
        values[:, [places[label] for label in classes_of(model)]] = own
        return values

    def decided_by(self, model: Estimator[Any], rows: Longs) -> Self:
        """Note the model's threshold, if it has one."""
        if (threshold := threshold_of(model)) is None:
            return self
        thresholds = np.full(len(self), 0.5) if self.thresholds is None else self.thresholds.copy()
        thresholds[rows] = threshold
        return replace(self, thresholds=thresholds)

    def without_probabilities(self) -> Self:
        """For a model that gives each class a score."""
        return replace(self, has_probabilities=False)

    @property
    def strata(self) -> Longs:
        """The classes."""
        return self.targets

    @cached_property
    def class_weights(self) -> Floats:
        """The summed weight of each class's rows."""
        return np.bincount(self.targets, self.weights, len(self.labels)).astype(np.float64)

    @property
    def focus(self) -> int | None:
        """The class to speak of: the positive one, or else the rarer of two."""
        if self.positive is not None or len(self.labels) != 2:
            return self.positive
        return int(self.class_weights[1] <= self.class_weights[0])

    @cached_property
    def predicted(self) -> Longs:
        """Each row's predicted class."""
        if self.thresholds is None:
            return self.values.argmax(axis=1)
        assert self.positive is not None
        is_flagged = self.values[:, self.positive] >= self.thresholds
        return np.where(is_flagged, self.positive, int(self.positive == 0))

    @property
    def guess(self) -> Floats:
        """The shares of the classes."""
        return self.class_weights / self.class_weights.sum()

    @cached_property
    def baseline(self) -> Self:
        """Always the commonest class, whatever the model's threshold."""
        guesses = np.broadcast_to(self.guess, (len(self), len(self.labels)))
        return replace(self, predicted_values=guesses, thresholds=None, has_probabilities=True)

    def effect_values(self) -> Floats:
        """The probabilities. A linear model's scores become votes."""
        return self.values if self.has_probabilities else self._one_hot(self.predicted)

    @property
    def errors(self) -> Floats:
        """Squared errors of the probabilities, which show harm that accuracy is too coarse for."""
        return np.square(self.effect_values() - self._one_hot(self.targets)).sum(axis=1)

    @property
    def has_shares(self) -> bool:
        """Probabilities and votes are shares."""
        return True

    @property
    def line_labels(self) -> tuple[Any, ...]:
        """The classes."""
        return self.labels

    @property
    def miss_sizes(self) -> Floats:
        """How far the predicted class was ahead of the true one."""
        rows = np.arange(len(self))
        leads = self.values[rows, self.predicted] - self.values[rows, self.targets]
        return np.where(self.predicted == self.targets, -1, leads - leads.min())

    def describe_miss(self, row: int) -> dict[str, str]:
        """The two classes, and the chance given to the predicted one."""
        true, said = self.targets[row], self.predicted[row]
        chance = {"Chance given": percent(self.values[row, said], 0)}
        found = {"Actual": str(self.labels[true]), "Predicted": str(self.labels[said])}
        return found | chance if self.has_probabilities else found

    def _one_hot(self, codes: Longs) -> Floats:
        return (codes[:, None] == np.arange(len(self.labels))).astype(np.float64)

    def find_metric(self, name: str) -> Metric:
        """One of the usual metrics, or any scikit-learn scorer."""
        if name in (usual := {one.name: one for one in self.usual_metrics}):
            return usual[name]
        targets, classes = np.arange(len(self.labels))[:, None], [np.arange(len(self.labels))]
        check_scoring("The metric", name, targets, classes)
        title, meaning = _ONE_SIDED.get(name, (name, "The score that you asked for."))
        if name in _ONE_SIDED:
            if self.positive is None:
                raise ask_for_positive(title, np.array(self.labels, object))
            meaning = meaning.format(named(self.labels[self.positive]))
        of_labels = _OF_LABELS.fullmatch(name)
        return Metric(
            name,
            title,
            meaning,
            partial(_score_labels, of_labels[1], of_labels[2])
            if of_labels
            else partial(_score, name),
            best=0.0 if name.startswith("neg_") else np.inf if name.endswith("_ratio") else 1.0,
            is_share=bool(of_labels) or name.startswith(_RANKINGS),
            judges_probabilities=needs_probabilities(name, targets, classes),
        )

    def can_score(self, metric: Metric) -> bool:
        """Whether the model's kind of answer can be scored."""
        is_enough = self.has_probabilities or not metric.judges_probabilities
        return is_enough or metric.name in _RANKINGS

    @property
    def headline_metric(self) -> Metric:
        """The chosen metric, or else accuracy, which is balanced if a threshold trades it away."""
        return self.chosen or (ACCURACY if self.thresholds is None else BALANCED_ACCURACY)

    def grade(self) -> tuple[str, str]:
        """By the chosen metric, or else by accuracy, with a word for a model that only ranks."""
        if len(self.labels) == 2 and self.metric.name in _ONE_SIDED:
            # Any model has a fine recall if it flags every row, so it must also rank the rows.
            ranking = replace(self, chosen=ROC_AUC)
            if ranking.skill < self.skill:
                return Predictions.grade(ranking)
        if self.chosen is not None:
            return Predictions.grade(self)
        # A threshold gives up accuracy on purpose, which makes the model no worse.
        plain = replace(self, thresholds=None)
        ranks_well = self.scores.get("roc_auc", 0) >= _GOOD_RANKING and self.n_independent >= 100
        if ranks_well and not plain.skill >= GRADES[-2][0]:
            headline = "The model spots the likelier cases, but gains little accuracy over a guess."
            return "fair", headline
        if plain.score < 0.5 and plain.beats_baseline:
            return "fair", "The model beats a simple guess, but is more often wrong than right."
        return Predictions.grade(plain)

    def sentences(self) -> list[str]:
        """The score beside the baseline's, and how many rows of the class that matters it found."""
        metric, commonest = self.metric, named(self.labels[self.guess.argmax()])
        ours, theirs = metric.show(self.score), metric.show(self.baseline.score)
        flags = self._describe_flags()
        if metric is not ACCURACY:
            whose = f" for {named(self.labels[self.focus or 0])}" * (metric.name in _ONE_SIDED)
            found = [f"its {metric.in_sentence}{whose} was {ours}."]
            found.append(f"A guess that looks at no column would get {theirs}.")
        elif flags:
            # A threshold trades accuracy for something else, so accuracy is not what to judge by.
            return [flags[0][0].lower() + flags[0][1:], *flags[1:]]
        else:
            found = [f"it was right {ours} of the time."]
            found.append(f"Always answering {commonest} would be right {theirs} of the time.")
        if not flags and self.focus is not None and self.class_weights[self.focus]:
            share = percent(ACCURACY(self.take(self.targets == self.focus)), 0)
            flags = [f"It found {share} of the {named(self.labels[self.focus])} rows."]
        return found + flags

    def _describe_flags(self) -> list[str]:
        if self.thresholds is None or self.positive is None:
            return []
        is_flagged, is_case = self.predicted == self.positive, self.targets == self.positive
        flagged, cases, hits = map(self.mean, (is_flagged, is_case, is_flagged & is_case))
        label = named(self.labels[self.positive])
        if not (flagged and cases):
            return [f"Its threshold flagged {percent(flagged, 0)} of the rows as {label}."]
        return [
            f"Its threshold flagged {percent(flagged, 0)} of the rows, and caught "
            f"{percent(hits / cases, 0)} of the {label} rows.",
            f"Of the flagged rows, {percent(hits / flagged, 0)} were {label}, against "
            f"{percent(cases, 0)} of all rows.",
        ]

    def remarks(self) -> list[str | Table]:
        """What the baseline is, and what a threshold achieves."""
        found = [f"The baseline always answers {named(self.labels[self.guess.argmax()])}."]
        if self.metric.name in _ONE_SIDED:
            found.append(f"{self.metric.title} is that of {named(self.labels[self.focus or 0])}.")
        return [*found, *self._describe_flags()]

    def facts(self) -> dict[str, Any]:
        """The classes, and the one that matters."""
        positive = {} if self.positive is None else {"positive": self.labels[self.positive]}
        return {"classes": list(self.labels), **positive}

    def slice_figures(self) -> dict[Metric, Predictions]:
        """The score, and the rate of each kind of mistake."""
        # A mean over the classes says nothing where one of them has no row.
        is_moot = self.metric.name.endswith("_macro") and not self.class_weights.all()
        found: dict[Metric, Predictions] = {
            self.metric: self.take(np.arange(0)) if is_moot else self
        }
        if self.positive is None:
            return found | (
                self._misses_by_class() if len(self.labels) == 2 else {ERROR_RATE: self}
            )
        is_case, label = self.targets == self.positive, named(self.labels[self.positive])
        for name, title, meaning, rows in (
            ("false_positive_rate", "False alarms", "other rows that were flagged as {}", ~is_case),
            ("false_negative_rate", "Missed", "{} rows that were not flagged", is_case),
        ):
            meaning = f"The share of the {meaning.format(label)}."
            found[replace(ERROR_RATE, name=name, title=title, meaning=meaning)] = self.take(rows)
        return found

    def _misses_by_class(self) -> dict[Metric, Predictions]:
        found: dict[Metric, Predictions] = {}
        for code, label in enumerate(self.labels):
            metric = replace(ERROR_RATE, name=f"missed_{label}", title=f"Missed {named(label)}")
            found[metric] = self.take(self.targets == code)
        return found

    def cautions(self) -> Iterator[Caution]:
        """Skewed classes, if the score is accuracy, and classes of very few rows."""
        sizes, shares = np.bincount(self.targets, minlength=len(self.labels)), self.guess
        present = np.flatnonzero(sizes)
        ends = present[shares[present].argmax()], present[shares[present].argmin()]
        if self.metric is ACCURACY and shares[ends[0]] >= max(_SKEW * shares[ends[1]], 0.2):
            common, rare = (
                f"{named(self.labels[c])} has {count(sizes[c], 'row')} ({percent(shares[c])})"
                for c in ends
            )
            yield Caution(
                "skewed_classes",
                f"{common}, while {rare}. Accuracy mostly reflects the common classes. With every "
                f"class counted equally, it is {percent(self.scores['balanced_accuracy'])}.",
            )
        if few := [named(self.labels[c]) for c in present if sizes[c] < _FEW_OF_A_CLASS]:
            problem = f"There are fewer than {_FEW_OF_A_CLASS} rows of {listing(few)}"
            yield Caution("rare_classes", f"{problem}: too few to judge by.")

    def is_given_away_by(self, column: Floats) -> bool:
        """Whether the nearest row in that column nearly always has the same class."""
        trivial = len(self) - np.bincount(self.targets).max()
        mistakes = np.sum(nearest_targets(column, self.targets) != self.targets)
        # A handful of rare rows can line up by chance.
        return bool(trivial >= _FEW_OF_A_CLASS and mistakes <= (1 - LEAK_SKILL) * trivial)


def _is_right(rows: Classification) -> Floats:
    return (rows.predicted == rows.targets).astype(np.float64)


def _score_labels(name: str, average: str | None, rows: Classification) -> float:
    """Precision, recall, F1 or the Jaccard index, which are 0 where nothing is flagged."""
    if average is None and not rows.class_weights[rows.positive] and name != "precision":
        return np.nan
    labels = [rows.positive] if average is None else None
    options = {"sample_weight": rows.weights, "zero_division": 0.0, "labels": labels}
    function = getattr(metrics, f"{name}_score")
    return function(rows.targets, rows.predicted, average=average or "macro", **options)


def _balanced_accuracy(rows: Classification) -> float:
    options = {"labels": np.flatnonzero(rows.class_weights), "sample_weight": rows.weights}
    return metrics.recall_score(rows.targets, rows.predicted, average="macro", **options)


def _score(name: str, rows: Classification) -> float:
    """What a scikit-learn scorer gives. It takes the second of two classes as positive."""
    metric = ROC_AUC if name == "roc_auc" else rows.metric
    needs_all = name.startswith(("roc_auc", "average_precision", "d2_")) or name.endswith("_ratio")
    if not rows.can_score(metric) or (needs_all and not rows.class_weights.all()):
        return np.nan
    targets = rows.targets
    values = rows.values if metric.judges_probabilities else rows.predicted[:, None] == _codes(rows)
    if rows.positive == 0 and len(rows.labels) == 2:
        targets, values = 1 - targets, values[:, ::-1]
    weights = rows.weights if np.ptp(rows.weights) else None
    return score_predictions(name, targets[:, None], values, [_codes(rows)], weights)


def _codes(rows: Classification) -> Longs:
    return np.arange(len(rows.labels))


ACCURACY = Metric(
    "accuracy",
    "Accuracy",
    "The share of rows that it got right.",
    lambda rows: metrics.accuracy_score(rows.targets, rows.predicted, sample_weight=rows.weights),
    _is_right,
    is_share=True,
    as_percent=True,
)
ERROR_RATE = replace(
    ACCURACY,
    name="error_rate",
    title="Mistakes",
    meaning="The share of rows that it got wrong.",
    function=lambda rows: 1 - ACCURACY(rows),
    best=0.0,
    sign=-1,
)
BALANCED_ACCURACY = Metric(
    "balanced_accuracy",
    "Balanced accuracy",
    "The share that it got right, with every class counting equally.",
    _balanced_accuracy,
    is_share=True,
    as_percent=True,
)
ROC_AUC = Metric(
    "roc_auc",
    "ROC AUC",
    "How often it ranks two rows of different classes the right way round. 0.5 is a coin toss.",
    partial(_score, "roc_auc"),
    is_share=True,
    judges_probabilities=True,
)
