"""How the score grew with more trees or more rows."""

from typing import NamedTuple

import numpy as np

from dendrum.evaluation.evaluation import Evaluation
from dendrum.evaluation.report.charts import Chart, number_axis, share_axis
from dendrum.evaluation.validation import Plan, cross_validate, draw_lots
from dendrum.model.holder import record_of
from dendrum.model.kinds.trees import FittedTrees
from dendrum.oob.sums import OutOfBag

_SHARES = (1 / 8, 1 / 4, 1 / 2)
# Beyond this, one fold is a test large enough, and the others would only take time.
_MOST_CELLS_FOR_ALL_FOLDS = 300_000


class Curve(NamedTuple):
    """Scores by the number of "trees" or "rows", and the number of rows that they were taken on.

    ``halfway`` and ``final`` are the scores at half and at full size, and ``gain`` is how much
    better the second is: as it stands, or for an error as a share of the baseline's.
    """

    noun: str
    chart: Chart
    halfway: float
    final: float
    gain: float
    n_rows: int


def growth_curve(evaluation: Evaluation, random: np.random.Generator) -> Curve | None:
    """A plain forest's out-of-bag curve, or the learning curve of a cross-validated model."""
    if evaluation.validation.method == "folds":
        return _by_rows(evaluation, random)
    record = record_of(evaluation.model)
    if evaluation.validation.method == "out-of-bag" and isinstance(record, FittedTrees):
        return _by_trees(evaluation, record)
    return None


def _by_trees(evaluation: Evaluation, record: FittedTrees) -> Curve | None:
    held_out, n_trees = evaluation.validation.held_out, record.trees.n_trees
    matrix = record.schema.encode(evaluation.data.X)
    assert record.draw is not None
    oob = OutOfBag(record.draw, held_out.targets[:, None], record.trees.n_classes, held_out.weights)
    half, n_jobs, scores = max(n_trees // 2, 1), evaluation.model.n_jobs, {}
    steps = np.r_[np.geomspace(1, n_trees, 9), np.linspace(1, n_trees, 11), half]
    for size in np.unique(steps.round().astype(int)).tolist():
        oob.add_trees(record.voter.select(oob.n_members, size), matrix, n_jobs)
        scores[size] = held_out.with_values(oob.means(record.decision)).take(oob.scored()).score
    return _curve(evaluation, "trees", scores, half, len(evaluation.predictions))


def _by_rows(evaluation: Evaluation, random: np.random.Generator) -> Curve | None:
    """Refit on growing shares of the training rows, and test on the same folds."""
    validation, data = evaluation.validation, evaluation.validation.data
    folds = validation.folds if data.X.size <= _MOST_CELLS_FOR_ALL_FOLDS else validation.folds[:1]
    tested, lots = np.concatenate([fold.rows for fold in folds]), draw_lots(data, random)
    others = [(data.truth.weights > 0) & ~np.isin(range(len(data)), fold.rows) for fold in folds]
    scores, size = {}, 0
    for share in _SHARES:
        subsets = [kept & (lots < share) for kept in others]
        if all(kept.any() for kept in subsets):
            splits = [(kept, fold.rows) for kept, fold in zip(subsets, folds, strict=True)]
            size = round(np.sum(subsets) / len(folds))
            scores[size] = cross_validate(evaluation.model, data, Plan(), splits).predictions.score
    scores[round(np.sum(others) / len(folds))] = validation.held_out.take(tested).score
    return _curve(evaluation, "rows", scores, size, len(tested))


def _curve(
    evaluation: Evaluation, noun: str, scores: dict[int, float], half: int, n_rows: int
) -> Curve | None:
    scores = {size: score for size, score in scores.items() if np.isfinite(score)}
    if len(scores) < 2 or half not in scores:
        return None
    sizes, values, metric = list(scores), list(scores.values()), evaluation.predictions.metric
    x = number_axis("Trees" if noun == "trees" else "Rows to learn from", [0, max(*sizes, 5)])
    chart = Chart(x, (share_axis if metric.as_percent else number_axis)(metric.title, values))
    chart.draw("line dots" if len(sizes) < 6 else "line", sizes, values)
    unit = 1 if metric.best == 1 else abs(evaluation.predictions.baseline.score) or 1
    gain = metric.sign * (values[-1] - scores[half]) / unit
    return Curve(noun, chart, scores[half], values[-1], gain, n_rows)
