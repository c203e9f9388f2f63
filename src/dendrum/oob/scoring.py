"""Scores of predictions that are already made, and checks of the scoring that a user names.

Everywhere, ``targets`` has a column of class codes or values for each output, ``values`` has the
probabilities of each output side by side, or the predicted values, and ``classes`` has the labels
of each output, or nothing in a regression.
"""

import difflib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Floats
from dendrum._parameters import ParameterError
from dendrum.model.decision import PLAIN, Decision
from dendrum.oob.positive import ask_for_positive
from dendrum.oob.scorers import Labels, call_scoring, choose_classes, metric_of

# A metric, a scorer or a scorer's name. True or False stands for accuracy or R².
Scoring = bool | str | Callable[..., float]

# This many standard errors either way cover 95%.
Z = 1.96
_WORDS_OF_REGRESSION = {"r2", "error", "deviance", "variance"}


def score_predictions(
    scoring: Scoring,
    targets: NDArray[Any],
    values: Floats,
    classes: Labels,
    weights: Floats | None = None,
    decision: Decision = PLAIN,
) -> float:
    """Score predictions, or return NaN if there are none.

    The ``decision`` chooses the labels, and says which class is positive.
    """
    if len(targets) == 0:
        return np.nan
    if isinstance(scoring, str) or callable(scoring):
        return call_scoring(scoring, targets, values, classes, weights, decision)[0]
    # Only their proportions matter, and their sum might overflow.
    weights = None if weights is None else weights / weights.max()
    if classes:
        right = (choose_classes(values, classes, decision) == targets).all(axis=1)
        return float(np.average(right, weights=weights))
    outputs = zip(targets.T, values.T, strict=True)
    return float(np.mean([_r_squared(*output, weights) for output in outputs]))


def check_scoring(
    name: str, scoring: Any, targets: NDArray[Any], classes: Labels, positive: int | None = 1
) -> None:
    """Refuse a scoring that can't work on these targets, before any tree is grown.

    ``name`` is the parameter that it came from, and ``positive`` the position of the positive
    class, or None if that isn't known.
    """
    if isinstance(scoring, str):
        _check_name(name, scoring, classes)
        try:
            _try(scoring, targets, classes)
        except ValueError as error:
            raise ValueError(f"{name} can't be {scoring!r}. {error}") from error
    elif not (callable(scoring) or isinstance(scoring, bool | np.bool_)):
        raise ParameterError(name, "True, False, a function, a scorer or a scorer's name", scoring)
    if positive is None and is_one_sided(scoring, targets, classes):
        raise ask_for_positive(f"The score {scoring_name(scoring, True)!r}", classes[0])


def needs_probabilities(scoring: Scoring, targets: NDArray[Any], classes: Labels) -> bool:
    """Whether a scoring judges probabilities, and not labels."""
    return bool(classes) and _probe(scoring, targets, classes)[1]


def is_one_sided(scoring: Scoring, targets: NDArray[Any], classes: Labels) -> bool:
    """Whether a score depends on which of two classes is positive, as recall does."""
    if list(map(len, classes)) != [2]:
        return False
    first, second = (_probe(scoring, targets, classes, positive=side)[0] for side in (0, 1))
    return not np.isclose(first, second, equal_nan=True)


def direction(scoring: Scoring, targets: NDArray[Any], classes: Labels) -> int:
    """1 if a higher score is better, and -1 for a loss, which worse predictions raise."""
    if isinstance(scoring, str):
        return 1
    good, bad = (_probe(scoring, targets, classes, errors)[0] for errors in (1, 3))
    return -1 if bad > good else 1


def scoring_name(scoring: Scoring, classify: bool) -> str:
    """A few words for a scoring, as on the axis of a plot."""
    if isinstance(scoring, str):
        return scoring
    if callable(scoring):
        return getattr(metric_of(scoring)[0], "__name__", "score").replace("<lambda>", "score")
    return "accuracy" if classify else "R²"


def wilson_interval(share: Any, n_rows: Any) -> Floats:
    """The ends of a share's 95% interval, which doesn't shrink to a point at 0 or 1."""
    pull = Z**2 / n_rows
    reach = np.sqrt(pull * share * np.maximum(1 - share, 0) + pull**2 / 4)
    return (share + pull / 2 + np.array([-reach, reach])) / (1 + pull)


def _check_name(name: str, scoring: str, classes: Labels) -> None:
    from sklearn.metrics import get_scorer_names

    def suits(scorer: str) -> bool:
        return _WORDS_OF_REGRESSION.isdisjoint(scorer.split("_")) == bool(classes)

    usual = "'balanced_accuracy' or 'f1_macro'" if classes else "'r2' or 'neg_mean_absolute_error'"
    known = get_scorer_names()
    if scoring not in known:
        wanted = {"auc": "roc_auc"}.get(scoring.lower(), scoring.lower())
        close = difflib.get_close_matches(wanted, list(filter(suits, known)), 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"Try {usual}."
        raise ValueError(
            f"{name} can't be {scoring!r}, which is not the name of a scikit-learn scorer. {hint} "
            "sklearn.metrics.get_scorer_names() lists them all."
        )
    if not suits(scoring):
        tasks = ("regression", "classification")[:: 1 if classes else -1]
        raise ValueError(
            f"{name} can't be {scoring!r}, which is a score for {tasks[0]}, and this task is "
            f"{tasks[1]}. Try {usual}."
        )
    if len(classes) == 1 and len(classes[0]) != 2:
        variants = [scoring + ending for ending in ("_macro", "_ovr") if scoring + ending in known]
        if variants:
            raise ValueError(
                f"{name} can't be {scoring!r}, which is a score for two classes, and the target "
                f"has {len(classes[0])}. Try {variants[0]!r}."
            )


def _probe(
    scoring: Scoring, targets: NDArray[Any], classes: Labels, errors: int = 1, positive: int = 1
) -> tuple[float, bool]:
    """`_try`, or NaN for a function that works only on the whole table."""
    if isinstance(scoring, str) or callable(scoring):
        with suppress(ValueError, IndexError):
            return _try(scoring, targets, classes, errors, positive)
    return np.nan, False


def _try(
    scoring: Any, targets: NDArray[Any], classes: Labels, errors: int = 1, positive: int = 1
) -> tuple[float, bool]:
    """Score made-up predictions that are wrong ``errors`` times in 4, as `call_scoring` does.

    Each class is predicted both rightly and wrongly, so that no metric is undefined and warns, and
    the first has a row more, so that the two sides of a one-sided metric differ.
    """
    if not classes:
        truth = targets[np.tile(np.r_[targets.argmin(axis=0), targets.argmax(axis=0)], 2)]
        values = truth + (truth.mean(axis=0) - truth) * errors / 4
        return call_scoring(scoring, truth, values, classes, None, PLAIN)
    sizes = np.array([len(labels) for labels in classes])
    rows = np.arange(4 * sizes.max() + 1)[:, None]
    truth = rows % sizes
    guesses = (truth + (rows < errors * sizes.max())) % sizes
    blocks = [0.8 * np.eye(k)[codes] + 0.2 / k for k, codes in zip(sizes, guesses.T, strict=True)]
    decision = Decision(positive=positive)
    return call_scoring(scoring, truth, np.hstack(blocks), classes, None, decision)


def _r_squared(targets: Floats, values: Floats, weights: Floats | None) -> float:
    span = np.ptp(targets)
    if span == 0:
        return float(np.allclose(values, targets, rtol=1e-12, atol=0))
    errors = (targets - values) / span
    deviations = (targets - np.average(targets, weights=weights)) / span
    return 1 - np.average(errors**2, weights=weights) / np.average(deviations**2, weights=weights)
