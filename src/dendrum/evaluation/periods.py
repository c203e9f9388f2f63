"""Testing on later rows: the periods of a table in time, and what a forest's errors there teach."""

from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrum._fitted import install, record_of
from dendrum.evaluation.dataset import Dataset
from dendrum.evaluation.outcome import Floats, Outcome
from dendrum.evaluation.words import amount, moment
from dendrum.model.calibration import Calibration
from dendrum.oob.conformal import calibrate_intervals, calibrate_sets


class Period(NamedTuple):
    """The first and the last time of some rows, in words, and how they were predicted."""

    start: str
    end: str
    outcome: Outcome


def deal_periods(times: Floats, n_periods: int, share: float = 0.5) -> NDArray[np.intp]:
    """Each row's fold: the latest ``share`` of the rows is cut into periods of like size.

    The earlier rows are never tested, and get -1. Rows of the same time stay together, so there may
    be fewer periods than asked. There must be at least two different times.
    """
    distinct, sizes = np.unique(times, return_counts=True)
    before = sizes.cumsum()[:-1]
    wanted = len(times) * np.linspace(1 - share, 1, min(n_periods, len(times)), endpoint=False)
    nearest = np.interp(wanted, before, np.arange(len(before))).round().astype(np.intp)
    return np.searchsorted(distinct[np.unique(nearest) + 1], times, side="right") - 1


def describe_time(dataset: Dataset, name: str, value: float) -> str:
    """A value of a column of dates or numbers, as people read it."""
    if dataset.table.frame[name].dtype.kind != "M":
        return amount(value, 10).replace(",", "", int(abs(value) < 1e4))
    return moment(value, with_time=bool(np.ptp(dataset.times_in(name)) < 5 * 86_400))


def read_spreads(model: Any, X: Any) -> Floats:
    """The spread of a regressor's trees for each row, as its intervals measure it."""
    calibration = record_of(model).calibration
    # With a score of 1, an interval reaches as far as the spread plus the floor.
    unit = Calibration(np.ones(1), np.ones(1), calibration.floor)
    lower, upper = _with_calibration(copy(model), unit).predict_interval(X).T
    return np.maximum((upper - lower) / 2 - calibration.floor, 0)


def calibrate_on(model: Any, held_out: Outcome, spreads: Floats) -> None:
    """Set a forest's intervals or sets by these predictions, in place of its out-of-bag ones."""
    values, targets, weights = held_out.values, held_out.targets, held_out.weights
    if held_out.classify:
        _with_calibration(model, calibrate_sets(values, targets, weights))
        return
    calibration = calibrate_intervals(values[:, 0], spreads, targets, weights)
    assert calibration.tails is not None
    # The earliest rows weren't tested, but their targets belong to the range too.
    tails = calibration.tails._replace(low=float(targets.min()), high=float(targets.max()))
    _with_calibration(model, calibration._replace(tails=tails))


def _with_calibration(model: Any, calibration: Calibration) -> Any:
    record = record_of(model)
    return install(model, replace(record, oob=record.oob._replace(calibration=calibration)))
