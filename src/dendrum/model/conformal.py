"""Prediction intervals and sets, calibrated on out-of-bag rows.

Each OOB row gets a score for how strange its true target looks to the forest: minus the
probability of its class, or its error in units of the trees' spread. An interval or a set holds
every target whose score would be no higher than a quantile of those scores.

Quantiles taken within a group of rows hold within that group (Mondrian conformal prediction).
Sets ``by_class`` group the rows by their true class. The "quantile" intervals group them by their
prediction, and take the errors below and above it apart.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dendrum._arrays import Bools, Floats
from dendrum._parameters import check_choice, check_flag, check_number
from dendrum.model.calibration import Calibration, Quantiles
from dendrum.model.leaf_index import find_payloads
from dendrum.model.trees.forest import Forest
from dendrum.schema.notices import DataWarning, warn

ROUNDING = 1e-9
# Intervals keep to the training targets' range if that adds at most this share to their misses.
_OUTSIDE_RANGE = 0.2


def _score_for(quantiles: Quantiles, coverage: float) -> float:
    """The score to allow for a coverage, which is infinite if there were too few rows to tell."""
    place = np.searchsorted(quantiles.coverages, coverage - ROUNDING)
    return float(quantiles.scores[place]) if place < len(quantiles.scores) else math.inf


def check_kept(
    calibration: Calibration, *, by_class: bool = False, method: str | None = None
) -> None:
    """Refuse an option for which a model of format 1 has no quantiles."""
    lacks_classes = by_class and calibration.by_class is None
    if lacks_classes or (method == "quantile" and calibration.tails is None):
        raise ValueError(
            "This model was saved by an earlier version of Dendrum, which didn't keep what "
            f"{'sets by class' if lacks_classes else 'quantile intervals'} need. Fit it again, or "
            "go without that option."
        )


def highest_score(calibration: Calibration | None, coverage: float) -> float:
    """The score to allow for a coverage, or an error that says why there is none."""
    coverage = check_number("coverage", coverage, 0, 1, inclusive=False)
    if calibration is None:
        raise ValueError(
            "Intervals and sets need a forest fitted with oob_score=True, on one output."
        )
    place = np.searchsorted(calibration.coverages, coverage - ROUNDING)
    if place == len(calibration.scores):
        needed = math.ceil(coverage / (1 - coverage) * (1 - ROUNDING))
        most = math.floor(calibration.coverages.max(initial=0) * 1e6) / 1e6
        raise ValueError(
            f"Too few out-of-bag rows for coverage={coverage}: it takes at least {needed} rows of "
            f"equal weight. This forest has enough for a coverage of at most {most:g}."
        )
    return float(calibration.scores[place])


def predict_set(
    probabilities: Floats,
    calibration: Calibration | None,
    coverage: float,
    by_class: bool = False,
    lifts: Floats | float = 0.0,
) -> Bools:
    """The classes that are likely enough for each row. No set is empty.

    Sets by class add the ``lifts`` to the probabilities.
    """
    least = -highest_score(calibration, coverage)
    assert calibration is not None
    if check_flag("by_class", by_class):
        return _sets_by_class(probabilities, lifts, calibration, coverage)
    if least <= ROUNDING and probabilities.shape[1] > 1:
        warn(
            f"With a coverage of {coverage}, every set holds every class, because too many "
            "training rows got no vote for their own label. Some labels may be wrong. Ask for a "
            "lower coverage, or fit with more trees or a larger min_samples_leaf.",
            DataWarning,
        )
    chosen = probabilities >= least - ROUNDING
    chosen[np.arange(len(chosen)), probabilities.argmax(axis=1)] = True
    return chosen


def smallness_of_leaves(forest: Forest, leaf_rows: float) -> Forest:
    """Trees that predict how small a row's leaves are, from 0 to 1, as `Lifts` describes."""
    return forest.predicting(
        (leaf_rows / (leaf_rows + forest.packed.rows.astype(np.float64)))[:, None]
    )


def _sets_by_class(
    probabilities: Floats, lifts: Floats | float, calibration: Calibration, coverage: float
) -> Bools:
    check_kept(calibration, by_class=True)
    assert calibration.by_class is not None
    least = -np.array([_score_for(quantiles, coverage) for quantiles in calibration.by_class])
    if len(least) > 1 and (always := np.count_nonzero(least <= ROUNDING)):
        warn(
            f"With a coverage of {coverage} by class, every set holds {always} of the "
            f"{len(least)} classes: too few training rows have them, or too many of those got no "
            "vote for their own label. Ask for a lower coverage, or fit with more trees or a "
            "larger min_samples_leaf.",
            DataWarning,
        )
    chosen = probabilities + lifts >= least - ROUNDING
    # Always adding the likeliest class would cover a common class far more often than asked.
    empty = np.flatnonzero(~chosen.any(axis=1))
    chosen[empty, probabilities[empty].argmax(axis=1)] = True
    return chosen


def intervals(
    means: Floats,
    spreads: Floats,
    calibration: Calibration | None,
    coverage: float,
    method: str | None = None,
) -> Floats:
    """The lower and upper ends for predictions with these spreads, as rows by 2."""
    ends = _interval_rule(calibration, coverage, method)
    assert calibration is not None
    return ends(means[:, None], spreads[:, None] / calibration.floor)


def predict_interval(
    forest: Forest,
    matrix: Any,
    calibration: Calibration | None,
    coverage: float,
    n_jobs: int | None,
    method: str | None = None,
) -> Floats:
    """The `intervals` around a forest's mean, which follow the spread of its trees."""
    ends = _interval_rule(calibration, coverage, method)
    assert calibration is not None
    found = np.empty((matrix.shape[0], 2))
    for rows, payloads in find_payloads(forest, matrix, n_jobs):
        values = forest.packed.values[payloads]
        # A running sum adds the trees in order, so the middle has the bits of `predict`.
        means = values.cumsum(axis=1)[:, -1:] / forest.n_trees
        deviations = (values - means) / calibration.floor
        spreads = np.sqrt((deviations**2).sum(axis=1, keepdims=True) / max(forest.n_trees - 1, 1))
        found[rows] = ends(means, spreads)
    return found


def _interval_rule(
    calibration: Calibration | None, coverage: float, method: str | None
) -> Callable[[Floats, Floats], Floats]:
    """A function from a column of means, and one of spreads in units of the floor, to the ends."""
    score = highest_score(calibration, coverage)
    assert calibration is not None
    floor, tails = calibration.floor, calibration.tails
    if method is None:
        # A model that an earlier release saved goes on giving the intervals that it gave.
        method = "spread" if tails is None or tails.least is None else "quantile"
    if check_choice("method", method, ("spread", "quantile")) == "spread":
        return lambda means, spreads: means + score * floor * (spreads + 1) * [-1, 1]
    check_kept(calibration, method=method)
    assert tails is not None
    # Each end may miss half of the rows that the interval may miss.
    sides = [
        np.array([_score_for(band, (1 + coverage) / 2) for band in side])
        for side in (tails.below, tails.above)
    ]
    low, high = tails.low, tails.high
    if tails.least is not None:
        # A few rows can't place both ends, but they can still say how far errors reach.
        sides = [np.where(np.isinf(scores), score, scores) for scores in sides]
        # Nor do they show the range. A new row is outside it with a chance of 2 / (n + 1).
        if 2 * (1 - calibration.coverages[-1]) > _OUTSIDE_RANGE * (1 - coverage):
            low, high = tails.least, np.inf

    def ends(means: Floats, spreads: Floats) -> Floats:
        # Between the centres of two bands, the reach passes smoothly from one's to the other's.
        reaches = np.hstack([np.interp(means, tails.centres, scores) for scores in sides])
        reaches[np.isnan(reaches)] = np.inf
        return np.clip(means + reaches * floor * (spreads + 1) * [-1, 1], low, high)

    return ends
