"""Where a model goes wrong, and whether it knows when it is unsure."""

from typing import Any, NamedTuple

import numpy as np

from dendrum.evaluation.fitting import Study
from dendrum.evaluation.outcome import Outcome
from dendrum.evaluation.report.charts import Chart, number_axis, share_axis
from dendrum.evaluation.words import amount, moment

_MOST_IN_MATRIX = 26
_MOST_CLASS_ROWS = 12
_MOST_DOTS = 1500
_WORST_ROWS = 10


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


class Calibration(NamedTuple):
    """Stated against actual chances: their usual ``gap``, and the pair that is furthest apart."""

    chart: Chart
    gap: float
    said: float
    true: float


class Residuals(NamedTuple):
    """Charts of a regression's errors, the sizes that half and 90% stay within, and their mean."""

    scatter: Chart
    histogram: Chart
    n_dots: int
    median: float
    ninth_decile: float
    bias: float


class Miss(NamedTuple):
    """A row that the model got badly wrong, and by how much or how confidently."""

    line: int
    actual: Any
    predicted: Any
    size: float
    cells: dict[str, str]


def focus_class(outcome: Outcome) -> int | None:
    """The class whose chance is of interest: the rarer of two, unless they are close."""
    if outcome.values.shape[1] != 2:
        return None
    first, second = outcome.class_weights
    return int(second <= 2 * first)


def confusion(study: Study) -> Confusion:
    """The confusion matrix and each class's results. Of many, those with most mistakes."""
    outcome, labels = study.outcome, study.dataset.classes
    true, said, width = outcome.targets, outcome.predicted, len(labels)
    rows, calls = np.bincount(true, minlength=width), np.bincount(said, minlength=width)
    right = np.bincount(true[true == said], minlength=width)
    worst = np.argsort(right - rows, kind="stable")
    worst = worst[rows[worst] > 0] if width > _MOST_CLASS_ROWS else worst

    def result(code: int) -> ClassResult:
        mistakes = said[(true == code) & (said != code)]
        rival = labels[np.bincount(mistakes).argmax()] if len(mistakes) else None
        with np.errstate(invalid="ignore"):
            shares = right[code] / rows[code], right[code] / calls[code]
        return ClassResult(labels[code], rows[code], *shares, rival)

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


def calibration(outcome: Outcome) -> Calibration:
    """How often the focus class, or else the predicted one, came true at each stated chance."""
    focus = focus_class(outcome)
    called = outcome.predicted if focus is None else np.full(len(outcome.targets), focus)
    stated = outcome.values[np.arange(len(called)), called]
    n_bins = 10 if len(stated) >= 1000 else 5
    bins = np.minimum(stated * n_bins, n_bins - 1).astype(np.intp)
    sizes = np.bincount(bins)
    # A dot for a few rows would show nothing but luck.
    shown = sizes >= min(10, int(sizes.max()))
    weights = np.bincount(bins, outcome.weights)[shown]
    said, true = (
        np.bincount(bins, outcome.weights * term)[shown] / weights
        for term in (stated, outcome.targets == called)
    )
    axes = share_axis("Chance the model gave", [0, 1]), share_axis("How often it came true", [0, 1])
    chart = Chart(*axes).draw("guide", [0, 1], [0, 1]).draw("line dots", said, true)
    # Weighed by their rows alone, the many easy cases of a rare class would hide all the others.
    gaps, precisions = abs(said - true), np.sqrt(sizes[shown])
    worst = (gaps * precisions).argmax()
    return Calibration(chart, np.average(gaps, weights=precisions), said[worst], true[worst])


def residuals(outcome: Outcome, random: np.random.Generator) -> Residuals:
    """Actual against predicted values, and the spread of the errors."""
    dots = outcome.take(random.permutation(len(outcome.targets))[:_MOST_DOTS])
    axis = number_axis("Predicted", np.r_[dots.predicted, dots.targets])
    scatter = Chart(axis, axis._replace(title="Actual")).draw("cloud", dots.predicted, dots.targets)
    scatter.draw("guide", [axis.low, axis.high], [axis.low, axis.high])

    errors, weights = outcome.predicted - outcome.targets, outcome.weights
    median, ninth_decile, reach = np.quantile(
        abs(errors), [0.5, 0.9, 0.98], weights=weights, method="inverted_cdf"
    )
    x = number_axis("Predicted minus actual", [-reach, reach])
    n_bins = 31 if len(errors) >= 500 else 15
    heights, edges = np.histogram(errors, n_bins, (x.low, x.high), weights=weights / weights.sum())
    histogram = Chart(x, share_axis("Share of rows", np.r_[0, heights]))
    histogram.draw("area", edges.repeat(2), np.r_[0, heights.repeat(2), 0])
    histogram.draw("guide", [0, 0], [0, histogram.y.high])
    bias = outcome.mean(errors)
    return Residuals(scatter, histogram, len(dots.targets), median, ninth_decile, bias)


def worst_misses(study: Study, columns: list[str]) -> list[Miss]:
    """The largest errors or the most confident mistakes, with an ID and the given columns."""
    outcome, table, labels = study.outcome, study.dataset.table, study.dataset.classes
    if outcome.classify:
        rows = np.arange(len(outcome.targets))
        sizes = outcome.values[rows, outcome.predicted]
        badness = sizes - outcome.values[rows, outcome.targets]
    else:
        sizes = outcome.predicted - outcome.targets
        badness = abs(sizes)
    wrong = np.flatnonzero(outcome.losses > 0)
    ids = [name for name, reason in table.ignored.items() if reason == "identifier"]
    misses = []
    for place in wrong[np.argsort(-badness[wrong], kind="stable")[:_WORST_ROWS]]:
        row, pair = study.scored[place], (outcome.targets[place], outcome.predicted[place])
        actual, predicted = (labels[value] if labels else amount(value, 4) for value in pair)
        cells = {name: _cell(table.frame[name], row) for name in [*ids[:1], *columns]}
        misses.append(Miss(table.lines[row], actual, predicted, sizes[place], cells))
    return misses


def _cell(column: Any, row: int) -> str:
    value = column.iloc[row]
    if column.iloc[[row]].isna().all():
        return ""
    if column.dtype.kind == "M":
        return moment(value.timestamp(), value != value.normalize())
    return amount(value, 6) if column.dtype.kind == "f" else str(value)
