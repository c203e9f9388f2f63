"""Prediction intervals and sets, calibrated on out-of-bag rows.

Each OOB row gets a score for how strange its true target looks to the forest: minus the
probability of its class, or its error in units of the trees' spread. An interval or a set holds
every target whose score would be no higher than a quantile of those scores.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from dendrum._arrays import Bools, Floats, Longs
from dendrum._parameters import check_number
from dendrum.encoding.notices import DataWarning, warn
from dendrum.engine.model.forest import NAN_BITS, Forest
from dendrum.engine.predict.traversal import find_leaves
from dendrum.trees.fitted.record import Calibration
from dendrum.trees.oob.sums import OutOfBag

# The coverages whose quantiles are kept. Any other is rounded up to the next of them.
_LEVELS = np.r_[np.arange(1, 200) / 200, 0.998, 0.999, 0.9995, 0.9999, 1]
# Trees can agree and still be wrong, so this share of the mean spread is added to each row's.
_FLOOR = 0.1
_ROUNDING = 1e-9
_BLOCK_CELLS = 2**20


def calibrate(oob: OutOfBag) -> Calibration | None:
    """Calibrate a forest on its OOB predictions. None if it has several outputs."""
    if len(oob.n_classes) > 1:
        return None
    rows = np.flatnonzero(oob.scored())
    if len(rows) == 0:
        return Calibration(np.empty(0), np.empty(0), 0.0)
    targets = oob.targets[rows, 0]
    if oob.n_classes[0]:
        scores, floor = -oob.means()[rows, targets], 0.0
    else:
        errors, spreads = np.abs(targets - oob.means()[rows, 0]), oob.spreads()[rows]
        # The errors give the scale where there is no spread, as with a single tree.
        floor = float(_FLOOR * max(spreads.mean(), _FLOOR * errors.mean())) or 1.0
        scores = errors / (spreads + floor)

    weights = np.ones(len(rows)) if oob.weights is None else oob.weights[rows] / oob.weights.max()
    order = np.argsort(scores)
    scores = scores[order]
    # The new row might score highest of all, so it counts in the total: this is k / (n + 1).
    new_weight = np.average(weights, weights=weights)
    coverages = weights[order].cumsum() / (weights.sum() + new_weight)
    kept = np.minimum(np.searchsorted(coverages, _LEVELS - _ROUNDING), len(rows) - 1)
    kept = np.unique(np.searchsorted(scores, scores[kept], side="right") - 1)
    return Calibration(scores[kept], coverages[kept], floor)


def highest_score(calibration: Calibration | None, coverage: float) -> float:
    """The score to allow for a coverage, or an error that says why there is none."""
    coverage = check_number("coverage", coverage, 0, 1, inclusive=False)
    if calibration is None:
        raise ValueError(
            "Intervals and sets need a forest fitted with oob_score=True, on one output."
        )
    place = np.searchsorted(calibration.coverages, coverage - _ROUNDING)
    if place == len(calibration.scores):
        needed = math.ceil(coverage / (1 - coverage) * (1 - _ROUNDING))
        most = math.floor(calibration.coverages.max(initial=0) * 1e6) / 1e6
        raise ValueError(
            f"Too few out-of-bag rows for coverage={coverage}: it takes at least {needed} rows of "
            f"equal weight. This forest has enough for a coverage of at most {most:g}."
        )
    return float(calibration.scores[place])


def predict_set(probabilities: Floats, calibration: Calibration | None, coverage: float) -> Bools:
    """The classes that are likely enough for each row. The most likely one always is."""
    least = -highest_score(calibration, coverage)
    if least <= _ROUNDING and probabilities.shape[1] > 1:
        warn(
            f"With a coverage of {coverage}, every set holds every class, because too many "
            "training rows got no vote for their own label. Some labels may be wrong. Ask for a "
            "lower coverage, or fit with more trees or a larger min_samples_leaf.",
            DataWarning,
        )
    chosen = probabilities >= least - _ROUNDING
    chosen[np.arange(len(chosen)), probabilities.argmax(axis=1)] = True
    return chosen


def predict_interval(
    forest: Forest,
    matrix: Any,
    calibration: Calibration | None,
    coverage: float,
    n_jobs: int | None,
) -> Floats:
    """The lower and upper end for each row, around the forest's mean."""
    score = highest_score(calibration, coverage)
    assert calibration is not None
    intervals = np.empty((matrix.shape[0], 2))
    for rows, records in find_records(forest, matrix, n_jobs):
        values = forest.statistics.values[records]
        # A running sum adds the trees in order, so the middle has the bits of `predict`.
        means = values.cumsum(axis=1)[:, -1:] / forest.n_trees
        deviations = (values - means) / calibration.floor
        spreads = np.sqrt((deviations**2).sum(axis=1, keepdims=True) / max(forest.n_trees - 1, 1))
        intervals[rows] = means + score * calibration.floor * (spreads + 1) * [-1, 1]
    return intervals


def find_records(forest: Forest, matrix: Any, n_jobs: int | None) -> Iterator[tuple[slice, Longs]]:
    """Yield blocks of rows, with the record of the leaf that each row reaches in each tree."""
    block_size = max(_BLOCK_CELLS // forest.n_trees, 1)
    # Reading only the leaves reached keeps a small batch cheap in a large forest.
    marks = forest.nodes["threshold"].view(np.int64)
    for start in range(0, matrix.shape[0], block_size):
        rows = slice(start, start + block_size)
        nodes = find_leaves(forest, matrix[rows], n_jobs) + forest.node_starts[:-1]
        yield rows, marks[nodes] + (forest.record_starts[:-1] - NAN_BITS)
