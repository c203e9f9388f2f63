"""How often a forest's intervals hold, and setting them on later rows."""

from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dendrum._arrays import Bools, Floats
from dendrum.estimators.auto.held_out import oob_spreads
from dendrum.evaluation.dataset import as_numbers
from dendrum.evaluation.evaluation import Evaluation
from dendrum.evaluation.metrics import Metric
from dendrum.evaluation.models import Model
from dendrum.evaluation.tasks.base import Predictions
from dendrum.evaluation.tasks.regression import D2, Rates
from dendrum.evaluation.validation import Validation, draw_lots
from dendrum.model import conformal
from dendrum.model.calibration import Calibration
from dendrum.model.holder import install, record_of
from dendrum.model.kinds.auto.blend import FittedAuto
from dendrum.oob.conformal import calibrate_intervals, calibrate_sets
from dendrum.oob.sums import OutOfBag
from dendrum.schema.notices import collecting

_COVERAGES = (0.5, 0.8, 0.9, 0.95)


class Coverage(NamedTuple):
    """The share of intervals that should hold the truth, the share that did, and their width.

    ``falls_short`` is whether luck can't explain a lower share.
    """

    promised: float
    achieved: float
    width: float
    falls_short: bool


def find_coverages(evaluation: Evaluation, random: np.random.Generator) -> list[Coverage]:
    """Try a regression's intervals on rows that had no part in setting them."""
    model, validation, data = evaluation.model, evaluation.validation, evaluation.validation.data
    if validation.method == "new rows":
        X, predictions = data.X.iloc[validation.rows], validation.predictions
        with collecting():
            return [
                _try(predictions, model.predict_interval(X, promised), promised)
                for promised in _within_reach(record_of(model).calibration)
            ]
    if validation.method == "out-of-bag":
        return _try_on_half(validation, _oob_spreads(evaluation), draw_lots(data, random) < 0.5)
    if data.times is None or record_of(model).calibration is None:
        return []
    times = as_numbers(data.times)
    is_earlier = times < np.median(times[validation.rows])
    return _try_on_half(validation, _fold_spreads(validation), is_earlier)


def _within_reach(calibration: Calibration | None) -> list[float]:
    most = 0 if calibration is None else calibration.coverages.max(initial=0)
    return [promised for promised in _COVERAGES if promised <= most]


def _try_on_half(validation: Validation, spreads: Floats, is_first_half: Bools) -> list[Coverage]:
    """Set the intervals' width on half of the rows, and try them on the other half."""
    held_out, tested = validation.held_out, validation.rows[~is_first_half[validation.rows]]
    means, weights = held_out.values[:, 0], held_out.weights * is_first_half
    drifts = validation.method == "later rows"
    calibration = calibrate_intervals(means, spreads, held_out.targets, weights, drifts=drifts)
    return [
        _try(
            held_out.take(tested),
            conformal.intervals(means[tested], spreads[tested], calibration, promised),
            promised,
        )
        for promised in (_within_reach(calibration) if len(tested) else [])
    ]


def _try(predictions: Predictions, ends: Floats, promised: float) -> Coverage:
    holds = (ends[:, 0] <= predictions.targets) & (predictions.targets <= ends[:, 1])
    achieved = predictions.mean(holds)
    # Both halves bring their luck, and any of several coverages may be the unlucky one.
    falls_short = promised - achieved > 2 * predictions.margin(holds)
    return Coverage(promised, achieved, float(np.median(np.diff(ends))), falls_short)


def _oob_spreads(evaluation: Evaluation) -> Floats:
    record, data = record_of(evaluation.model), evaluation.data
    n_jobs = evaluation.model.n_jobs
    if isinstance(record, FittedAuto):
        return oob_spreads(record, data.X, data.truth.targets, n_jobs)
    oob = OutOfBag(record.draw, data.truth.targets[:, None], (0,), data.weights)
    oob.add_trees(record.voter, record.encode(data.X), n_jobs)
    return oob.spreads()


def _fold_spreads(validation: Validation) -> Floats:
    """The spread of the trees for each tested row, as intervals measure it."""
    spreads = np.zeros(len(validation.data))
    for rows, model, _ in validation.folds:
        if model is not None and (calibration := record_of(model).calibration) is not None:
            # With a score of 1, an interval reaches as far as the spread plus the floor.
            unit = Calibration(np.ones(1), np.ones(1), calibration.floor)
            with collecting():
                X = validation.data.X.iloc[rows]
                lower, upper = _with_calibration(copy(model), unit).predict_interval(X).T
            spreads[rows] = np.maximum((upper - lower) / 2 - calibration.floor, 0)
    return spreads


def calibrate_on_later_rows(model: Model, validation: Validation) -> None:
    """Set a forest's score, and its intervals or sets, by a test on later rows.

    Its out-of-bag rows have neighbours in time among the training rows, and new rows won't.
    """
    record, predictions = record_of(model), validation.predictions
    if validation.method != "later rows" or record.oob is None:
        return
    metric = oob_metric(model, predictions) or predictions.metric
    install(
        model, replace(record, oob=record.oob._replace(score=metric.sign * metric(predictions)))
    )
    if record.calibration is None:
        return
    held_out = validation.held_out
    values, targets, weights = held_out.values, held_out.targets, held_out.weights
    if held_out.task == "classification":
        _with_calibration(model, calibrate_sets(values, targets, weights))
        return
    spreads = _fold_spreads(validation)
    calibration = calibrate_intervals(values[:, 0], spreads, targets, weights, drifts=True)
    _with_calibration(model, calibration)


def oob_metric(model: Model, truth: Predictions) -> Metric | None:
    """What a model's ``oob_score_`` measures, unless it was given a scorer for that."""
    if model.get_params(deep=False).get("oob_score", True) is not True:
        return None
    return D2 if isinstance(truth, Rates) else truth.usual_metrics[0]


def _with_calibration(model: Model, calibration: Calibration) -> Model:
    record = record_of(model)
    return install(model, replace(record, oob=record.oob._replace(calibration=calibration)))
