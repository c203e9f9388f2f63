"""Prediction intervals and sets, calibrated on out-of-bag rows.

Each OOB row gets a score for how strange its true target looks to the forest: minus the
probability of its class, or its error in units of the trees' spread. An interval or a set holds
every target whose score would be no higher than a quantile of those scores.

Quantiles taken within a group of rows hold within that group (Mondrian conformal prediction).
Sets ``by_class`` group the rows by their true class. The "quantile" intervals group them by their
prediction, and take the errors below and above it apart.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dendrum._arrays import Bools, Floats, Ints, Longs
from dendrum._parameters import check_choice, check_flag, check_number
from dendrum.model.decision import PLAIN, Decision
from dendrum.model.predict.traversal import find_leaves
from dendrum.model.record import Calibration, Quantiles, Tails
from dendrum.model.trees.forest import NAN_BITS, Forest
from dendrum.oob.sums import OutOfBag
from dendrum.schema.notices import DataWarning, warn

# The coverages whose quantiles are kept. Any other is rounded up to the next of them.
_LEVELS = np.r_[np.arange(1, 200) / 200, 0.998, 0.999, 0.9995, 0.9999, 1]
# Trees can agree and still be wrong, so this share of the mean spread is added to each row's.
_FLOOR = 0.1
# A band of predictions has at least this many rows, so that both of its tails can be measured.
_BAND_ROWS, _MOST_BANDS = 250, 10
_ROUNDING = 1e-9
_BLOCK_CELLS = 2**20


def calibrate(oob: OutOfBag, decision: Decision = PLAIN) -> Calibration | None:
    """Calibrate a forest on its OOB predictions. None if it has several outputs."""
    if len(oob.n_classes) > 1:
        return None
    if oob.n_classes[0]:
        return calibrate_sets(oob.means(decision), oob.targets[:, 0], oob.weights)
    return calibrate_intervals(oob.means()[:, 0], oob.spreads(), oob.targets[:, 0], oob.weights)


def calibrate_sets(probabilities: Floats, codes: Ints, weights: Floats | None) -> Calibration:
    """Calibrate on held-out probabilities. Rows with NaN or without weight don't count."""
    rows, weights = _usable(probabilities[:, 0], weights)
    codes = codes[rows]
    scores = -probabilities[rows, codes]
    ends = np.bincount(codes, minlength=probabilities.shape[1]).cumsum()
    members = np.split(np.argsort(codes, kind="stable"), ends[:-1])
    by_class = [_quantiles(scores[own], weights[own]) for own in members]
    return Calibration(*_quantiles(scores, weights), 0.0, by_class=by_class)


def calibrate_intervals(
    means: Floats, spreads: Floats, targets: Floats, weights: Floats | None
) -> Calibration:
    """Calibrate on held-out predictions, with any measure of their doubt as the ``spreads``."""
    rows, weights = _usable(means, weights)
    if len(rows) == 0:
        return Calibration(np.empty(0), np.empty(0), 0.0)
    means, spreads, targets = means[rows], spreads[rows], targets[rows]
    # The errors give the scale where there is no spread, as with a single tree.
    floor = float(_FLOOR * max(spreads.mean(), _FLOOR * abs(targets - means).mean())) or 1.0
    errors, bands = (targets - means) / (spreads + floor), _split_into_bands(means)
    upper_half = _LEVELS[_LEVELS >= 0.5]
    tails = Tails(
        np.array([means[band[len(band) // 2]] for band in bands]),
        [_quantiles(-errors[band], weights[band], upper_half) for band in bands],
        [_quantiles(errors[band], weights[band], upper_half) for band in bands],
        float(targets.min()),
        float(targets.max()),
    )
    return Calibration(*_quantiles(abs(errors), weights), floor, tails=tails)


def _usable(predictions: Floats, weights: Floats | None) -> tuple[Longs, Floats]:
    """The rows that have a prediction and some weight, and their weights, which are at most 1."""
    weights = np.ones(len(predictions)) if weights is None else weights / (weights.max() or 1.0)
    rows = np.flatnonzero(~np.isnan(predictions) & (weights > 0))
    return rows, weights[rows]


def _quantiles(scores: Floats, weights: Floats, levels: Floats = _LEVELS) -> Quantiles:
    if len(scores) == 0:
        return Quantiles(np.empty(0), np.empty(0))
    order = np.argsort(scores)
    scores = scores[order]
    # The new row might score highest of all, so it counts in the total: this is k / (n + 1).
    new_weight = np.average(weights, weights=weights)
    coverages = weights[order].cumsum() / (weights.sum() + new_weight)
    kept = np.minimum(np.searchsorted(coverages, levels - _ROUNDING), len(scores) - 1)
    kept = np.unique(np.searchsorted(scores, scores[kept], side="right") - 1)
    return Quantiles(scores[kept], coverages[kept])


def _split_into_bands(means: Floats) -> list[Longs]:
    """The rows in order of their prediction, in bands of like size that keep ties together."""
    order = np.argsort(means, kind="stable")
    ordered, size = means[order], max(_BAND_ROWS, len(means) // _MOST_BANDS)
    cuts = [0]
    while cuts[-1] + 2 * size <= len(means):
        cut = int(np.searchsorted(ordered, ordered[cuts[-1] + size - 1], side="right"))
        if cut + size > len(means):
            break
        cuts.append(cut)
    return np.split(order, cuts[1:])


def _score_for(quantiles: Quantiles, coverage: float) -> float:
    """The score to allow for a coverage, which is infinite if there were too few rows to tell."""
    place = np.searchsorted(quantiles.coverages, coverage - _ROUNDING)
    return float(quantiles.scores[place]) if place < len(quantiles.scores) else math.inf


def check_kept(calibration: Calibration, *, by_class: bool = False, method: str = "spread") -> None:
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
    place = np.searchsorted(calibration.coverages, coverage - _ROUNDING)
    if place == len(calibration.scores):
        needed = math.ceil(coverage / (1 - coverage) * (1 - _ROUNDING))
        most = math.floor(calibration.coverages.max(initial=0) * 1e6) / 1e6
        raise ValueError(
            f"Too few out-of-bag rows for coverage={coverage}: it takes at least {needed} rows of "
            f"equal weight. This forest has enough for a coverage of at most {most:g}."
        )
    return float(calibration.scores[place])


def predict_set(
    probabilities: Floats, calibration: Calibration | None, coverage: float, by_class: bool = False
) -> Bools:
    """The classes that are likely enough for each row. No set is empty."""
    least = -highest_score(calibration, coverage)
    assert calibration is not None
    if check_flag("by_class", by_class):
        return _sets_by_class(probabilities, calibration, coverage)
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


def _sets_by_class(probabilities: Floats, calibration: Calibration, coverage: float) -> Bools:
    check_kept(calibration, by_class=True)
    assert calibration.by_class is not None
    least = -np.array([_score_for(quantiles, coverage) for quantiles in calibration.by_class])
    if len(least) > 1 and (always := np.count_nonzero(least <= _ROUNDING)):
        warn(
            f"With a coverage of {coverage} by class, every set holds {always} of the "
            f"{len(least)} classes: too few training rows have them, or too many of those got no "
            "vote for their own label. Ask for a lower coverage, or fit with more trees or a "
            "larger min_samples_leaf.",
            DataWarning,
        )
    chosen = probabilities >= least - _ROUNDING
    # Always adding the likeliest class would cover a common class far more often than asked.
    empty = np.flatnonzero(~chosen.any(axis=1))
    chosen[empty, probabilities[empty].argmax(axis=1)] = True
    return chosen


def intervals(
    means: Floats,
    spreads: Floats,
    calibration: Calibration | None,
    coverage: float,
    method: str = "spread",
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
    method: str = "spread",
) -> Floats:
    """The `intervals` around a forest's mean, which follow the spread of its trees."""
    ends = _interval_rule(calibration, coverage, method)
    assert calibration is not None
    found = np.empty((matrix.shape[0], 2))
    for rows, records in find_records(forest, matrix, n_jobs):
        values = forest.statistics.values[records]
        # A running sum adds the trees in order, so the middle has the bits of `predict`.
        means = values.cumsum(axis=1)[:, -1:] / forest.n_trees
        deviations = (values - means) / calibration.floor
        spreads = np.sqrt((deviations**2).sum(axis=1, keepdims=True) / max(forest.n_trees - 1, 1))
        found[rows] = ends(means, spreads)
    return found


def _interval_rule(
    calibration: Calibration | None, coverage: float, method: str
) -> Callable[[Floats, Floats], Floats]:
    """A function from a column of means, and one of spreads in units of the floor, to the ends."""
    check_choice("method", method, ("spread", "quantile"))
    score = highest_score(calibration, coverage)
    assert calibration is not None
    floor, tails = calibration.floor, calibration.tails
    if method == "spread":
        return lambda means, spreads: means + score * floor * (spreads + 1) * [-1, 1]
    check_kept(calibration, method=method)
    assert tails is not None
    # Each end may miss half of the rows that the interval may miss.
    sides = [
        np.array([_score_for(band, (1 + coverage) / 2) for band in side])
        for side in (tails.below, tails.above)
    ]

    def ends(means: Floats, spreads: Floats) -> Floats:
        # Between the centres of two bands, the reach passes smoothly from one's to the other's.
        reaches = np.hstack([np.interp(means, tails.centres, scores) for scores in sides])
        reaches[np.isnan(reaches)] = np.inf
        return np.clip(means + reaches * floor * (spreads + 1) * [-1, 1], tails.low, tails.high)

    return ends


def find_records(forest: Forest, matrix: Any, n_jobs: int | None) -> Iterator[tuple[slice, Longs]]:
    """Yield blocks of rows, with the record of the leaf that each row reaches in each tree."""
    block_size = max(_BLOCK_CELLS // forest.n_trees, 1)
    # Reading only the leaves reached keeps a small batch cheap in a large forest.
    marks = forest.nodes["threshold"].view(np.int64)
    for start in range(0, matrix.shape[0], block_size):
        rows = slice(start, start + block_size)
        nodes = find_leaves(forest, matrix[rows], n_jobs) + forest.node_starts[:-1]
        yield rows, marks[nodes] + (forest.record_starts[:-1] - NAN_BITS)
