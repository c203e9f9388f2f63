"""``calibrate``, ``threshold`` and ``pos_label``: learning a `Decision` from held-out votes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Floats, Ints
from dendrum._parameters import ParameterError, check_flag, is_fraction, is_integer
from dendrum.model.decision import Decision, Scaling
from dendrum.oob.blas import one_blas_thread
from dendrum.oob.positive import ask_for_positive, find_positive
from dendrum.oob.scorers import Labels
from dendrum.oob.scoring import (
    Scoring,
    check_scoring,
    direction,
    needs_probabilities,
    score_predictions,
    scoring_name,
)
from dendrum.oob.sums import OutOfBag
from dendrum.schema.notices import warn
from dendrum.schema.targets import relative_weights

# The ranges of the slope and of the offset, which are fitted as logarithms.
_SLOPES, _OFFSETS = (0.01, 100.0), (1e-4, 1.0)
# Priors keep a small table from bending its probabilities far. These are their precisions, for
# the logarithms above and for the biases, and the values at their centres.
_PULL, _BIAS_PULL, _CENTRE = 0.5, 4.0, np.log([1.0, 0.01])
# Their tails are heavy, so past this distance they let go: balanced draws need a large bias.
_REACH = 0.7
# Thresholds are tried at this many quantiles of each class's probabilities.
_STEPS = 40


class DecisionSpec(NamedTuple):
    """A classifier's parameters of these names."""

    calibrate: bool = False
    threshold: Any = None
    pos_label: Any = None

    @property
    def is_learnt(self) -> bool:
        """Whether a calibration or a threshold is to be learnt from held-out predictions."""
        return bool(self.calibrate) or is_tuned(self.threshold)

    def positive(self, classes: Labels) -> int | None:
        """The position of the positive class, if it is given or evident."""
        if self.pos_label is not None and len(classes) != 1:
            raise ValueError(f"pos_label needs a target with one output, but y has {len(classes)}.")
        return find_positive(classes[0], self.pos_label) if len(classes) == 1 else None

    def fixed(self, classes: Labels) -> Decision:
        """The part of the decision that takes no learning."""
        is_number = self.threshold is not None and not is_tuned(self.threshold)
        return Decision(None, float(self.threshold) if is_number else None, self.positive(classes))


def is_tuned(threshold: object) -> bool:
    """Whether a ``threshold`` is a scoring to tune it for, and not a number or None."""
    return isinstance(threshold, str) or callable(threshold)


def check_decision(
    spec: DecisionSpec, oob_score: Scoring, targets: NDArray[Any], classes: Labels
) -> None:
    """Check the specification and the score against the targets, which have a column each."""
    if check_flag("calibrate", spec.calibrate) and len(classes) != 1:
        raise ValueError(f"calibrate needs a target with one output, but y has {len(classes)}.")
    if spec.threshold is not None:
        _check_threshold(spec.threshold, targets, classes)
        if spec.positive(classes) is None:
            raise ask_for_positive("A threshold", classes[0])
    check_scoring("oob_score", oob_score, targets, classes, spec.positive(classes))


def _check_threshold(threshold: Any, targets: NDArray[Any], classes: Labels) -> None:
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


def decide(spec: DecisionSpec, classes: Labels, oob: OutOfBag | None) -> Decision:
    """The decision of a forest. Only a learnt one needs ``oob``."""
    if not spec.is_learnt:
        return spec.fixed(classes)
    assert oob is not None
    votes = np.where(oob.scored()[:, None], oob.means(), np.nan)
    return fit_decision(spec, votes, oob.targets[:, 0], classes[0], oob.weights, oob.n_individuals)


def fit_decision(
    spec: DecisionSpec,
    votes: Floats,
    codes: Ints,
    labels: NDArray[Any],
    weights: Floats | None = None,
    n_individuals: float | None = None,
) -> Decision:
    """Learn what a checked specification asks for. Rows with NaN votes or no weight don't count.

    ``votes`` are held-out probabilities, as rows by classes, and ``codes`` are the positions of
    the true classes among the ``labels``. A table of counts passes its ``n_individuals``.
    """
    decision = spec.fixed([labels])
    if not spec.is_learnt:
        return decision
    rows = ~np.isnan(votes[:, 0]) & (True if weights is None else weights > 0)
    if not rows.any():
        raise ValueError(
            "No row is out of bag, so there is nothing to learn a calibration or a threshold "
            "from. Use more trees or a smaller max_samples, and cap any huge weights."
        )
    votes, codes, weights = votes[rows], codes[rows], None if weights is None else weights[rows]
    if spec.calibrate:
        decision = decision._replace(scaling=fit_scaling(votes, codes, weights, n_individuals))
    if not is_tuned(spec.threshold):
        return decision
    held_out = decision.probabilities(votes), codes, labels, weights
    threshold = tune_threshold(spec.threshold, *held_out, positive=decision.threshold_class)
    return decision._replace(threshold=threshold)


def fit_scaling(
    votes: Floats, codes: Ints, weights: Floats | None = None, n_individuals: float | None = None
) -> Scaling:
    """The scaling with the least log loss on these rows."""
    from scipy.optimize import minimize

    n_rows, n_classes = votes.shape
    shares = relative_weights(weights, n_rows)
    shares = shares / shares.sum()
    # Uneven weights tell as much as this many rows of equal weight would.
    n_effective = n_individuals or 1 / np.square(shares).sum()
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
        moves = point - centre
        slack = 1 + np.square(moves / _REACH)
        penalty = (pulls * np.log(slack)).sum() * _REACH**2 / 2
        return loss + penalty, gradient + pulls * moves / slack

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
    *,
    positive: int = 1,
) -> float:
    """The threshold with the best score. Of equally good ones, it is the nearest to a half."""
    chances = probabilities[:, positive]
    distinct, levels = np.unique(chances), np.linspace(0, 1, _STEPS + 1)
    marks = [np.quantile(chances[codes == code], levels) for code in np.unique(codes)]
    # Each candidate lies halfway between two rows, so that rounding can't move a row across it.
    middles = (distinct[:-1] + distinct[1:]) / 2
    places = np.searchsorted(middles, np.concatenate(marks))
    places = np.unique(np.r_[places - 1, places] if len(middles) <= 4 * _STEPS else places)
    candidates = middles[places[(places >= 0) & (places < len(middles))]]
    if len(candidates) == 0:
        return 0.5
    # A threshold past every row would leave a score such as precision undefined.
    if distinct[0] < 0.5 <= distinct[-1]:
        candidates = np.r_[0.5, candidates]
    candidates = candidates[np.argsort(abs(candidates - 0.5), kind="stable")]
    targets, sign = codes[:, None], direction(scoring, codes[:, None], [labels])

    def score(threshold: float) -> float:
        decision = Decision(threshold=threshold, positive=positive)
        return score_predictions(scoring, targets, probabilities, [labels], weights, decision)

    scores = np.nan_to_num([sign * score(threshold) for threshold in candidates], nan=-np.inf)
    if scoring in ("recall", "precision"):
        warn(
            f"{scoring!r} alone is best at an extreme threshold, which gives nearly every row the "
            "same class. 'f1' weighs precision against recall."
        )
    return float(candidates[scores.argmax()])
