"""How the score grew with more trees or more rows, and how often a forest's intervals hold."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dendrum._arrays import Bools, Floats
from dendrum._fitted import record_of
from dendrum.estimators.auto.held_out import oob_spreads
from dendrum.evaluation.fitting import FoldStudy, Study, TimeStudy
from dendrum.evaluation.folds import fit_copy, predict_values
from dendrum.evaluation.report.charts import Chart, number_axis, share_axis
from dendrum.model import conformal
from dendrum.oob.conformal import calibrate_intervals
from dendrum.oob.sums import OutOfBag

_SHARES = (1 / 8, 1 / 4, 1 / 2)
# Beyond this, one fold is a test large enough, and the others would only take time.
_MOST_CELLS_FOR_ALL_FOLDS = 300_000
_COVERAGES = (0.5, 0.8, 0.9, 0.95)


class Curve(NamedTuple):
    """Scores by size, and the number of rows that they were measured on.

    ``halfway`` and ``final`` are the scores at half and at full size.
    """

    chart: Chart
    halfway: float
    final: float
    n_rows: int


class Coverage(NamedTuple):
    """The share of intervals that should hold the truth, the share that did, and their width.

    ``falls_short`` is whether luck can't explain a lower share.
    """

    promised: float
    achieved: float
    width: float
    falls_short: bool


def oob_growth(study: Study, random: np.random.Generator) -> tuple[Curve | None, list[Coverage]]:
    """Replay a forest's trees. One pass gives the curve, and the sums that intervals need."""
    forest, dataset = study.model, study.dataset
    n_trees, targets = len(forest), dataset.targets[:, None]
    record = record_of(forest)
    oob = OutOfBag(record.draw, targets, record.trees.n_classes, dataset.weights)
    half = max(n_trees // 2, 1)
    steps = np.r_[np.geomspace(1, n_trees, 9), np.linspace(1, n_trees, 11), half]
    scores = {}
    for size in np.unique(steps.round().astype(int)).tolist():
        oob.add_trees(record.voter.select(oob.n_members, size), dataset.encoded[1], forest.n_jobs)
        scores[size] = oob.score(decision=record.decision)
    curve = _curve(study, "Trees", scores, half, len(study.scored))
    if dataset.classify:
        return curve, []
    return curve, _coverages(study, oob.spreads(), _draw_lots(study, random) < 0.5)


def auto_coverages(study: Study, random: np.random.Generator) -> list[Coverage]:
    """The coverage of an AutoForest's intervals. It has no curve, as its size isn't a choice."""
    model, dataset = study.model, study.dataset
    if dataset.classify:
        return []
    spreads = oob_spreads(record_of(model), dataset.encoded[1], dataset.targets, model.n_jobs)
    return _coverages(study, spreads, _draw_lots(study, random) < 0.5)


def later_coverages(study: TimeStudy) -> list[Coverage]:
    """Set the intervals' width on the earlier of the tested rows, and try them on the later."""
    if np.isnan(study.spreads).all():
        return []
    times = study.dataset.times_in(str(study.dataset.time_name))
    return _coverages(study, study.spreads, times < np.median(times[study.scored]))


def learning_growth(study: FoldStudy, random: np.random.Generator) -> Curve | None:
    """Refit on growing shares of the training rows, and test on the same folds."""
    dataset, folds = study.dataset, study.folds
    n_folds = len(study.fold_models) if dataset.X.size <= _MOST_CELLS_FOR_ALL_FOLDS else 1
    tested, lots = np.flatnonzero(folds < n_folds), _draw_lots(study, random)
    full = np.mean([np.count_nonzero(folds != fold) for fold in range(n_folds)])
    scores, size = {}, 0
    for share in _SHARES:
        subsets = [(folds != fold) & (lots < share) for fold in range(n_folds)]
        if not all(kept.any() for kept in subsets):
            continue
        values = study.held_out.values.copy()
        for fold, kept in enumerate(subsets):
            model = fit_copy(study.recipe.build(dataset.classify), dataset, kept)
            values[folds == fold] = predict_values(model, dataset.encoded[1][folds == fold])
        size = round(np.sum(subsets) / n_folds)
        scores[size] = replace(study.held_out, values=values).take(tested).score
    scores[round(full)] = study.held_out.take(tested).score
    return _curve(study, "Rows to learn from", scores, size, len(tested))


def _draw_lots(study: Study, random: np.random.Generator) -> np.ndarray:
    """A number from 0 to 1 for each row, which the rows of a group share."""
    groups = study.dataset.groups
    units = np.arange(len(study.dataset)) if groups is None else groups
    return random.permutation(units.max() + 1)[units] / (units.max() + 1)


def _curve(
    study: Study, title: str, scores: dict[int, float], half: int, n_rows: int
) -> Curve | None:
    scores = {size: score for size, score in scores.items() if np.isfinite(score)}
    if len(scores) < 2 or half not in scores:
        return None
    sizes, values = list(scores), list(scores.values())
    y = share_axis("Accuracy", values) if study.dataset.classify else number_axis("R²", values)
    chart = Chart(number_axis(title, [0, max(*sizes, 5)]), y)
    chart.draw("line dots" if len(sizes) < 6 else "line", sizes, values)
    return Curve(chart, scores[half], values[-1], n_rows)


def _coverages(study: Study, spreads: Floats, is_first_half: Bools) -> list[Coverage]:
    """Set the intervals' width on half of the rows, and try them on the other half."""
    held_out, tested = study.held_out, study.scored[~is_first_half[study.scored]]
    calibration = calibrate_intervals(
        held_out.values[:, 0], spreads, held_out.targets, held_out.weights * is_first_half
    )
    if len(tested) == 0:
        return []
    outcome, results = held_out.take(tested), []
    errors = abs(outcome.predicted - outcome.targets)
    for promised in _COVERAGES:
        if promised <= calibration.coverages.max(initial=0):
            score = conformal.highest_score(calibration, promised)
            reaches = score * (spreads[tested] + calibration.floor)
            achieved = outcome.mean(errors <= reaches)
            # Both halves bring their luck, and any of several coverages may be the unlucky one.
            falls_short = promised - achieved > 2 * outcome.margin(errors <= reaches)
            results.append(Coverage(promised, achieved, float(np.median(reaches)), falls_short))
    return results
