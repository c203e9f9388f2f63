"""Which mistakes a classifier makes, whether its chances come true, and what thresholds do."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

from dendrum.evaluation.evaluation import Evaluation
from dendrum.evaluation.report.charts import Chart, share_axis
from dendrum.evaluation.tasks.classification import Classification
from dendrum.model.holder import decision_of

_MOST_IN_MATRIX = 26
_MOST_CLASS_ROWS = 12
_USUAL_THRESHOLDS = (0.9, 0.7, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01)
# Thresholds far below a class's own share would flag nearly every row.
_LOWEST_OVER_SHARE = 0.25


class ClassResult(NamedTuple):
    """How the rows of one class fared. ``precision`` is NaN if the class was never predicted."""

    label: Any
    rows: int
    recall: float
    precision: float
    mistaken_for: Any


class Confusion(NamedTuple):
    """Counts of true by predicted class, with a last column for the rest if some are left out."""

    labels: list[Any]
    counts: list[list[int]]
    results: list[ClassResult]


class Reliability(NamedTuple):
    """Stated against actual chances: their usual ``gap``, and the pair that is furthest apart."""

    chart: Chart
    gap: float
    said: float
    true: float


class ThresholdResult(NamedTuple):
    """The rows whose chance of the class that matters reaches a ``threshold``.

    They are the share ``flagged`` of all rows, and the share ``caught`` of that class. ``lift`` is
    their ``precision`` over the class's share.
    """

    threshold: float
    flagged: float
    caught: float
    precision: float
    lift: float
    is_in_use: bool


def findings(evaluation: Evaluation, _: np.random.Generator) -> dict[str, Any]:
    """What the page on a classifier needs."""
    rows, model = evaluation.predictions, evaluation.model
    assert isinstance(rows, Classification)
    decision, parameters = decision_of(model), model.get_params(deep=False)
    return {
        "focus": None if rows.focus is None else rows.labels[rows.focus],
        "confusion": confusion(rows),
        "reliability": reliability(rows) if rows.has_probabilities else None,
        "thresholds": threshold_table(rows, decision.threshold),
        "is_calibrated": decision.scaling is not None,
        "parameters": parameters,
    }


def confusion(rows: Classification) -> Confusion:
    """The confusion matrix and each class's results. Of many, those with most mistakes."""
    true, said, labels, width = rows.targets, rows.predicted, rows.labels, len(rows.labels)
    sizes = np.bincount(true, minlength=width)
    worst = np.argsort(-np.bincount(true[true != said], minlength=width), kind="stable")
    worst = worst[sizes[worst] > 0] if width > _MOST_CLASS_ROWS else worst
    precisions, recalls, *_ = precision_recall_fscore_support(
        true,
        said,
        labels=range(width),
        average=None,
        sample_weight=rows.weights,
        zero_division=np.nan,
    )

    def result(code: int) -> ClassResult:
        mistakes = said[(true == code) & (said != code)]
        rival = labels[np.bincount(mistakes).argmax()] if len(mistakes) else None
        return ClassResult(labels[code], sizes[code], recalls[code], precisions[code], rival)

    shown = np.arange(width) if width <= _MOST_IN_MATRIX else np.sort(worst[:_MOST_CLASS_ROWS])
    places = np.full(width, len(shown))
    places[shown] = range(len(shown))
    counts = np.zeros((len(shown) + 1,) * 2, np.int64)
    np.add.at(counts, (places[true], places[said]), 1)
    listed = range(width) if width <= _MOST_CLASS_ROWS else worst[:_MOST_CLASS_ROWS]
    return Confusion(
        [labels[code] for code in shown],
        counts[:-1, :width].tolist(),
        [result(code) for code in listed],
    )


def reliability(rows: Classification) -> Reliability:
    """How often the class that matters, or else the predicted one, came true at each chance."""
    called = rows.predicted if rows.focus is None else np.full(len(rows), rows.focus)
    stated = rows.values[np.arange(len(called)), called]
    n_bins = 10 if len(stated) >= 1000 else 5
    bins = np.minimum(stated * n_bins, n_bins - 1).astype(np.intp)
    sizes = np.bincount(bins)
    # A dot for a few rows would show nothing but luck.
    shown = sizes >= min(10, int(sizes.max()))
    weights = np.bincount(bins, rows.weights)[shown]
    said, true = (
        np.bincount(bins, rows.weights * term)[shown] / weights
        for term in (stated, rows.targets == called)
    )
    axes = share_axis("Chance the model gave", [0, 1]), share_axis("How often it came true", [0, 1])
    chart = Chart(*axes).draw("guide", [0, 1], [0, 1]).draw("line dots", said, true)
    # Weighed by their rows alone, the many easy cases of a rare class would hide all the others.
    precisions = np.sqrt(sizes[shown])
    # Even true chances miss by the luck of the rows, which is no fault of the model.
    gaps = np.sqrt(np.maximum(np.square(said - true) - said * (1 - said) / sizes[shown], 0))
    worst = (gaps * precisions).argmax()
    return Reliability(chart, np.average(gaps, weights=precisions), said[worst], true[worst])


def threshold_table(rows: Classification, in_use: float | None) -> list[ThresholdResult]:
    """The usual thresholds and the model's own, from the strictest. Empty unless they apply."""
    if len(rows.labels) != 2 or not rows.has_probabilities or not rows.class_weights.all():
        return []
    is_case, chances = rows.targets == rows.focus, rows.values[:, rows.focus]
    share, own = rows.mean(is_case), 0.5 if in_use is None else in_use
    usual = {one for one in _USUAL_THRESHOLDS if one >= _LOWEST_OVER_SHARE * share}
    results: list[ThresholdResult] = []
    for threshold in sorted(usual | {own}, reverse=True):
        is_flagged = rows.predicted == rows.focus if threshold == own else chances >= threshold
        flagged, hits = rows.mean(is_flagged), rows.mean(is_flagged & is_case)
        if threshold == own or (flagged and not (results and flagged == results[-1].flagged)):
            precision = hits / flagged if flagged else np.nan
            shares = flagged, hits / share, precision, precision / share
            results.append(ThresholdResult(threshold, *shares, threshold == own))
    return results
