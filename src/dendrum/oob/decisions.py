"""``calibrate`` and ``threshold``: learning a classifier's `Decision` from out-of-bag votes."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Floats, Ints
from dendrum._parameters import ParameterError, check_flag, is_fraction, is_integer
from dendrum.model.decision import PLAIN, Decision, Scaling
from dendrum.oob.blas import one_blas_thread
from dendrum.oob.scoring import (
    Labels,
    Scoring,
    check_scoring,
    needs_probabilities,
    score_predictions,
    scoring_name,
)
from dendrum.oob.sums import OutOfBag
from dendrum.schema.notices import warn

# The ranges of the slope and of the offset, which are fitted as logarithms.
_SLOPES, _OFFSETS = (0.01, 100.0), (1e-4, 1.0)
# Gaussian priors keep a small table from bending its probabilities far. These are their
# precisions, for the logarithms above and for the biases, and the values at their centres.
_PULL, _BIAS_PULL, _CENTRE = 0.5, 4.0, np.log([1.0, 0.01])
# Thresholds are tried at this many quantiles of each class's probabilities.
_STEPS = 40


class DecisionSpec(NamedTuple):
    """A classifier's parameters of these names."""

    calibrate: bool = False
    threshold: float | Scoring | None = None

    @property
    def is_learnt(self) -> bool:
        """Whether a calibration or a threshold is to be learnt from held-out predictions."""
        return bool(self.calibrate) or is_tuned(self.threshold)


def decide(spec: DecisionSpec, oob: OutOfBag | None) -> Decision:
    """The calibration and the threshold of a forest. Only a learnt one needs ``oob``."""
    threshold: Any = spec.threshold
    if not spec.is_learnt:
        return PLAIN if threshold is None else Decision(threshold=float(threshold))
    assert oob is not None
    held_out = oob.means(), oob.targets[:, 0], oob.classes[0], oob.weights
    return fit_decision(*held_out, calibrate=spec.calibrate, threshold=threshold)


def is_tuned(threshold: object) -> bool:
    """Whether a ``threshold`` is a scoring to tune it for, and not a number or None."""
    return isinstance(threshold, str) or callable(threshold)


def check_decision(calibrate: Any, threshold: Any, targets: NDArray[Any], classes: Labels) -> None:
    """Check both parameters against the targets, which have a column for each output."""
    if check_flag("calibrate", calibrate) and len(classes) != 1:
        raise ValueError(f"calibrate needs a target with one output, but y has {len(classes)}.")
    if threshold is None:
        return
    is_number = is_fraction(threshold) or (is_integer(threshold) and type(threshold) is not bool)
    if not (is_tuned(threshold) or (is_number and 0 <= threshold <= 1)):
        expected = "None, a probability from 0 to 1, or a scorer's name such as 'f1'"
        raise ParameterError("threshold", expected, threshold)
    if len(classes) != 1:
        raise ValueError(f"A threshold needs a target with one output, but y has {len(classes)}.")
    if len(classes[0]) != 2:
        raise ValueError(
            f"A threshold chooses between two classes, but the target has {len(classes[0])}. "
            "To favour some of several classes, give their rows more weight."
        )
    if is_tuned(threshold):
        check_scoring("threshold", threshold, targets, classes)
        if needs_probabilities(threshold, targets, classes):
            raise ValueError(
                f"A threshold can't be tuned for {scoring_name(threshold, True)!r}, which judges "
                "probabilities and so is the same at every threshold. Choose a score of labels, "
                "such as 'f1' or 'balanced_accuracy'."
            )


def fit_decision(
    votes: Floats,
    codes: Ints,
    labels: NDArray[Any],
    weights: Floats | None = None,
    *,
    calibrate: bool = False,
    threshold: Any = None,
) -> Decision:
    """Learn what the checked parameters ask for. Rows with NaN votes or no weight don't count.

    ``votes`` are held-out probabilities, as rows by classes, and ``codes`` are the positions of
    the true classes among the ``labels``.
    """
    scaling = None
    if calibrate or is_tuned(threshold):
        rows = ~np.isnan(votes[:, 0]) & (True if weights is None else weights > 0)
        if not rows.any():
            raise ValueError(
                "No row is out of bag, so there is nothing to learn a calibration or a threshold "
                "from. Use more trees or a smaller max_samples."
            )
        votes, codes, weights = votes[rows], codes[rows], None if weights is None else weights[rows]
    if calibrate:
        scaling = fit_scaling(votes, codes, weights)
        votes = scaling.apply(votes)
    if is_tuned(threshold):
        threshold = tune_threshold(threshold, votes, codes, labels, weights)
    return Decision(scaling, None if threshold is None else float(threshold))


def fit_scaling(votes: Floats, codes: Ints, weights: Floats | None = None) -> Scaling:
    """The scaling with the least log loss on these rows."""
    from scipy.optimize import minimize

    n_rows, n_classes = votes.shape
    shares = np.ones(n_rows) if weights is None else weights / weights.max()
    shares = shares / shares.sum()
    # Uneven weights tell as much as this many rows of equal weight would.
    n_effective = 1 / np.square(shares).sum()
    # As in Platt's method, the targets hold back a little, as if one more row had been wrong.
    # Otherwise, classes that the forest tells apart without fail would get certainty.
    doubt = 1 / (n_effective + 2)
    # NumPy sums along a short last axis slowly, so the classes come first.
    votes = np.ascontiguousarray(votes.T)
    wanted = np.full(votes.shape, doubt / n_classes)
    wanted[codes, np.arange(n_rows)] += 1 - doubt
    wanted *= shares
    centre = np.r_[_CENTRE, np.zeros(n_classes)]
    pulls = np.r_[_PULL, _PULL, np.full(n_classes, _BIAS_PULL)] / n_effective

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        slope, offset = np.exp(point[:2])
        raised = votes + offset
        logs = np.log(raised)
        logits = slope * logs + point[2:, None]
        logits -= logits.max(axis=0)
        odds = np.exp(logits)
        totals = odds.sum(axis=0)
        loss = (shares * np.log(totals)).sum() - (wanted * logits).sum()
        errors = odds * (shares / totals) - wanted
        by_slope, by_offset = (errors * logs).sum(), offset * (errors / raised).sum()
        gradient = np.r_[slope * by_slope, slope * by_offset, errors.sum(axis=1)]
        strain = pulls * (point - centre)
        return loss + (strain * (point - centre)).sum() / 2, gradient + strain

    bounds = [np.log(_SLOPES), np.log(_OFFSETS), *[(None, None)] * n_classes]
    options = {"maxiter": 60, "ftol": 1e-7, "gtol": 1e-6}
    with one_blas_thread():
        found = minimize(loss_and_gradient, centre, jac=True, bounds=bounds, options=options).x
    slope, offset = np.exp(found[:2]).tolist()
    return Scaling(slope, offset, found[2:])


def tune_threshold(
    scoring: Scoring,
    probabilities: Floats,
    codes: Ints,
    labels: NDArray[Any],
    weights: Floats | None = None,
) -> float:
    """The threshold with the best score. Of equally good ones, it is the nearest to a half."""
    chances = probabilities[:, 1]
    distinct, levels = np.unique(chances), np.linspace(0, 1, _STEPS + 1)
    marks = [np.quantile(chances[codes == code], levels) for code in np.unique(codes)]
    # Each candidate lies halfway between two rows, so that rounding can't move a row across it.
    middles = (distinct[:-1] + distinct[1:]) / 2
    places = np.searchsorted(middles, np.concatenate(marks))
    places = np.unique(np.r_[places - 1, places] if len(middles) <= 4 * _STEPS else places)
    candidates = np.r_[0.5, middles[places[(places >= 0) & (places < len(middles))]]]
    candidates = candidates[np.argsort(abs(candidates - 0.5), kind="stable")]

    def score(threshold: float) -> float:
        decision = Decision(threshold=threshold)
        return score_predictions(
            scoring, codes[:, None], probabilities, [labels], weights, decision
        )

    # A threshold past every row leaves a score such as precision undefined, which is no fault.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        scores = np.nan_to_num([score(threshold) for threshold in candidates], nan=-np.inf)
    if scoring in ("recall", "precision"):
        warn(
            f"{scoring!r} alone is best at an extreme threshold, which gives nearly every row the "
            "same class. 'f1' weighs precision against recall."
        )
    return float(candidates[scores.argmax()])
