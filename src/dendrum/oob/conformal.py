"""Calibrating intervals and sets on held-out rows. `dendrum.model.conformal` has the method."""

from typing import Any

import numpy as np

from dendrum._arrays import Floats, Ints, Longs
from dendrum.model.calibration import Calibration, Lifts, Quantiles, Tails
from dendrum.model.conformal import ROUNDING, smallness_of_leaves
from dendrum.model.decision import Decision
from dendrum.model.heavy_rows import count_individuals
from dendrum.model.trees.forest import Forest
from dendrum.oob.sums import OutOfBag
from dendrum.schema.targets import relative_weights

# The coverages whose quantiles are kept. Any other is rounded up to the next of them.
_LEVELS = np.r_[np.arange(1, 200) / 200, 0.998, 0.999, 0.9995, 0.9999, 1]
# Trees can agree and still be wrong, so this share of the mean spread is added to each row's.
_FLOOR = 0.1
# A band of predictions has at least this many rows, so that both of its tails can be measured.
_BAND_ROWS, _MOST_BANDS = 250, 10
# A class is lifted if more than this share of its rows get no vote. The lift, and the share of the
# rows that makes a leaf half small, gave sets nearly as small as those of a forest of large leaves.
_UNVOTED, _LIFT, _LEAF_SHARE = 0.02, 0.5, 1 / 15


def calibrate(
    oob: OutOfBag, decision: Decision, trees: Forest, matrix: Any, n_jobs: int | None
) -> Calibration | None:
    """Calibrate a forest on its OOB predictions. None if it has several outputs."""
    if len(oob.n_classes) > 1:
        return None
    targets, weights, are_counts = oob.targets[:, 0], oob.weights, oob.n_individuals is not None
    if not oob.n_classes[0]:
        return calibrate_intervals(
            oob.means()[:, 0], oob.spreads(), targets, weights, are_counts=are_counts
        )
    probabilities = oob.means(decision)
    calibration = calibrate_sets(probabilities, targets, weights, are_counts=are_counts)
    has_no_vote = (oob.means()[np.arange(len(targets)), targets] == 0) & oob.scored()
    n_unvoted, n_rows = (
        np.bincount(targets, rows, oob.n_columns) for rows in (has_no_vote, oob.scored())
    )
    if not (is_lifted := n_unvoted > _UNVOTED * n_rows).any():
        return calibration
    lifts = Lifts(np.where(is_lifted, _LIFT, 0.0), float(_LEAF_SHARE * n_rows.sum()))
    smallness = oob.means_of(smallness_of_leaves(trees, lifts.leaf_rows), matrix, n_jobs)
    lifted = calibrate_sets(
        probabilities + lifts.by_class * smallness, targets, weights, are_counts=are_counts
    )
    return calibration._replace(by_class=lifted.by_class, lifts=lifts)


def calibrate_sets(
    probabilities: Floats, codes: Ints, weights: Floats | None, *, are_counts: bool = False
) -> Calibration:
    """Calibrate on held-out probabilities. Rows with NaN or without weight don't count.

    Where the weights ``are_counts``, each individual is an observation.
    """
    rows, weights = _usable(probabilities[:, 0], weights, are_counts)
    codes = codes[rows]
    scores = -probabilities[rows, codes]
    ends = np.bincount(codes, minlength=probabilities.shape[1]).cumsum()
    members = np.split(np.argsort(codes, kind="stable"), ends[:-1])
    by_class = [_quantiles(scores[own], weights[own], are_counts) for own in members]
    return Calibration(*_quantiles(scores, weights, are_counts), 0.0, by_class=by_class)


def calibrate_intervals(
    means: Floats,
    spreads: Floats,
    targets: Floats,
    weights: Floats | None,
    *,
    drifts: bool = False,
    are_counts: bool = False,
) -> Calibration:
    """Calibrate on held-out predictions, with any measure of their doubt as the ``spreads``.

    A target that ``drifts`` may next go either way, and beyond its range, so both ends of its
    intervals reach equally far.
    """
    seen = targets if weights is None else targets[weights > 0]
    rows, weights = _usable(means, weights, are_counts)
    if len(rows) == 0:
        return Calibration(np.empty(0), np.empty(0), 0.0)
    means, spreads, targets = means[rows], spreads[rows], targets[rows]
    # The errors give the scale where there is no spread, as with a single tree.
    floor = float(_FLOOR * max(spreads.mean(), _FLOOR * abs(targets - means).mean())) or 1.0
    errors, least = (targets - means) / (spreads + floor), 0.0 if seen.min() >= 0 else -np.inf
    reach = _quantiles(abs(errors), weights, are_counts)
    if drifts:
        side = [Quantiles(reach.scores, (1 + reach.coverages) / 2)]
        return Calibration(*reach, floor, tails=Tails(means[:1], side, side, least, np.inf, least))
    bands, upper_half = _split_into_bands(means), _LEVELS[_LEVELS >= 0.5]
    tails = Tails(
        np.array([means[band[len(band) // 2]] for band in bands]),
        [_quantiles(-errors[band], weights[band], are_counts, upper_half) for band in bands],
        [_quantiles(errors[band], weights[band], are_counts, upper_half) for band in bands],
        float(seen.min()),
        float(seen.max()),
        least,
    )
    return Calibration(*reach, floor, tails=tails)


def _usable(predictions: Floats, weights: Floats | None, are_counts: bool) -> tuple[Longs, Floats]:
    """The rows that have a prediction and some weight, and their counts or relative weights."""
    if are_counts and weights is not None:
        weights = count_individuals(weights)
    else:
        weights = relative_weights(weights, len(predictions))
    rows = np.flatnonzero(~np.isnan(predictions) & (weights > 0))
    return rows, weights[rows]


def _quantiles(
    scores: Floats, weights: Floats, are_counts: bool, levels: Floats = _LEVELS
) -> Quantiles:
    if len(scores) == 0:
        return Quantiles(np.empty(0), np.empty(0))
    order = np.argsort(scores)
    scores = scores[order]
    # The new row might score highest of all, so it counts in the total: this is k / (n + 1).
    new_weight = 1.0 if are_counts else np.average(weights, weights=weights)
    coverages = weights[order].cumsum() / (weights.sum() + new_weight)
    kept = np.minimum(np.searchsorted(coverages, levels - ROUNDING), len(scores) - 1)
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
