"""Scores of predictions that are already made, by any metric or scikit-learn scorer.

A *metric* is a function ``metric(y_true, y_pred)``, and gets labels. A *scorer* is a function
``scorer(estimator, X, y)``, or the name of one, and asks the estimator for what it needs. Here
that estimator is a stand-in which answers with the predictions at hand.

Everywhere, ``targets`` has a column of class codes or values for each output, ``values`` has the
probabilities of each output side by side, or the predicted values, and ``classes`` has the labels
of each output, or nothing in a regression.
"""

import difflib
import inspect
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from dendrum._arrays import Floats, Longs
from dendrum._parameters import ParameterError
from dendrum.model.decision import PLAIN, Decision
from dendrum.schema.notices import warn

# True or False stands for accuracy or R².
Scoring = bool | str | Callable[..., float]
Labels = Sequence[NDArray[Any]]

# The metrics that need probabilities, and the name of the scorer that passes those.
_SCORER_OF = {
    "roc_auc_score": "roc_auc",
    "average_precision_score": "average_precision",
    "log_loss": "neg_log_loss",
    "brier_score_loss": "neg_brier_score",
    "top_k_accuracy_score": "top_k_accuracy",
}
_WORDS_OF_REGRESSION = {"r2", "error", "deviance", "variance"}


class _Regressor(RegressorMixin, BaseEstimator):
    """Stands in for a regressor, whatever rows it is asked about."""

    def __init__(self, values: Floats) -> None:
        self.values = values

    def predict(self, X: None) -> Floats:
        return _drop_single_output(self.values)


class _Classifier(ClassifierMixin, BaseEstimator):
    """Stands in for a classifier, and notes whether it was asked for probabilities."""

    def __init__(self, values: Floats, classes: Labels, decision: Decision) -> None:
        self.values, self.classes, self.decision = values, classes, decision
        self.classes_ = classes[0] if len(classes) == 1 else list(classes)
        self.gave_probabilities = False

    def predict(self, X: None) -> NDArray[Any]:
        return _to_labels(_choose(self.values, self.classes, self.decision), self.classes)

    def predict_proba(self, X: None) -> Floats | list[Floats]:
        self.gave_probabilities = True
        parts = split_outputs(self.values, list(map(len, self.classes)))
        return parts[0] if len(parts) == 1 else parts


def score_predictions(
    scoring: Scoring,
    targets: NDArray[Any],
    values: Floats,
    classes: Labels,
    weights: Floats | None = None,
    decision: Decision = PLAIN,
) -> float:
    """Score predictions, or return NaN if there are none. The ``decision`` chooses the labels.

    As in scikit-learn's forests, a metric sees classes as their positions in ``classes_``.
    """
    if len(targets) == 0:
        return np.nan
    if is_scorer(scoring):
        return _call_scorer(scoring, targets, values, classes, weights, decision)[0]
    predicted = _choose(values, classes, decision) if classes else values
    if callable(scoring):
        pair = _drop_single_output(targets), _drop_single_output(predicted)
        return scoring(*pair, **_weights_for(scoring, weights))
    # Only their proportions matter, and their sum might overflow.
    weights = None if weights is None else weights / weights.max()
    if classes:
        return float(np.average((predicted == targets).all(axis=1), weights=weights))
    outputs = zip(targets.T, values.T, strict=True)
    return float(np.mean([_r_squared(*output, weights) for output in outputs]))


def is_scorer(scoring: object) -> bool:
    """Whether this is a scorer or its name. A scorer takes three arguments, and a metric two."""
    if not callable(scoring):
        return isinstance(scoring, str)
    required = [
        one
        for one in _parameters_of(scoring)
        if one.default is one.empty and one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)
    ]
    return len(required) == 3


def check_scoring(name: str, scoring: Any, targets: NDArray[Any], classes: Labels) -> None:
    """Refuse a scoring that can't work on these targets, before any tree is grown.

    ``name`` is the parameter or flag that it came from.
    """
    if isinstance(scoring, str):
        _check_name(name, scoring, classes)
        try:
            _try_scorer(scoring, targets, classes)
        except ValueError as error:
            raise ValueError(f"{name} can't be {scoring!r}. {error}") from error
    elif not (callable(scoring) or isinstance(scoring, bool | np.bool_)):
        raise ParameterError(name, "True, False, a function, a scorer or a scorer's name", scoring)
    elif classes and callable(scoring) and not is_scorer(scoring):
        _warn_if_given_labels(name, scoring, len(classes[0]))


def needs_probabilities(scoring: Scoring, targets: NDArray[Any], classes: Labels) -> bool:
    """Whether a scoring judges probabilities, and not labels."""
    return bool(classes) and is_scorer(scoring) and _try_scorer(scoring, targets, classes)


def scoring_name(scoring: Scoring, classify: bool) -> str:
    """A few words for a scoring, as on the axis of a plot."""
    if isinstance(scoring, str):
        return scoring
    if callable(scoring):
        return getattr(scoring, "__name__", "score").replace("<lambda>", "score")
    return "accuracy" if classify else "R²"


def split_outputs(values: Floats, n_classes: Sequence[int]) -> list[Floats]:
    """The columns of each output."""
    return np.split(values, np.cumsum(n_classes[:-1], dtype=int), axis=1)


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


def _warn_if_given_labels(name: str, metric: Callable[..., float], n_classes: int) -> None:
    title = getattr(getattr(metric, "func", metric), "__name__", "this function")
    second = [one.name for one in _parameters_of(metric)[1:2]]
    if title in _SCORER_OF:
        suffix = "_ovr" if title == "roc_auc_score" and n_classes > 2 else ""
        cure = repr(_SCORER_OF[title] + suffix)
    elif second in (["y_score"], ["y_prob"], ["y_proba"]):
        cure = "make_scorer(..., response_method='predict_proba')"
    else:
        return
    warn(
        f"A function in {name} gets predicted labels, as in scikit-learn, but {title} needs "
        f"probabilities, so its result will be wrong. Pass {name}={cure} instead."
    )


def _try_scorer(scoring: Any, targets: NDArray[Any], classes: Labels) -> bool:
    """Score a made-up prediction of a few rows, and say whether that took probabilities."""
    if classes:
        rows = np.concatenate([np.unique(codes, return_index=True)[1] for codes in targets.T])
        blocks = [
            np.eye(len(one))[codes] for one, codes in zip(classes, targets[rows].T, strict=True)
        ]
        values = np.hstack(blocks)
    else:
        rows = np.r_[targets.argmin(axis=0), targets.argmax(axis=0)]
        values = np.tile(targets[rows].mean(axis=0), (len(rows), 1))
    rows, values = np.tile(rows, 2), np.tile(values, (2, 1))
    with warnings.catch_warnings(action="ignore"):
        return _call_scorer(scoring, targets[rows], values, classes, None, PLAIN)[1]


def _call_scorer(
    scoring: Any,
    targets: NDArray[Any],
    values: Floats,
    classes: Labels,
    weights: Floats | None,
    decision: Decision,
) -> tuple[float, bool]:
    """A scorer's result, and whether it asked for probabilities."""
    from sklearn.metrics import get_scorer

    scorer = get_scorer(scoring)
    if not classes:
        truth = _drop_single_output(targets)
        return _ask(scorer, _Regressor(values), truth, weights), False
    if isinstance(scoring, str):
        # Named scorers take the label 1 as positive. Without that label, it is the second class.
        classes = [
            one if one.dtype.kind in "iuf" and one[0] == 1 else np.arange(len(one))
            for one in classes
        ]
    model = _Classifier(values, classes, decision)
    try:
        score = _ask(scorer, model, _to_labels(targets, classes), weights)
    except ValueError:
        absent = np.setdiff1d(np.arange(len(classes[0])), targets)
        if not (model.gave_probabilities and len(classes) == 1 and len(absent)):
            raise
        # The scorer matches the columns to the labels that it sees, so it must see them all.
        weights = np.r_[np.ones(len(targets)) if weights is None else weights, 0 * absent]
        model.values = np.vstack([values, np.eye(len(classes[0]))[absent]])
        score = _ask(scorer, model, classes[0][np.r_[targets[:, 0], absent]], weights)
    return score, model.gave_probabilities


def _ask(scorer: Any, model: BaseEstimator, truth: NDArray[Any], weights: Floats | None) -> float:
    # scikit-learn's scorers pass weights on even to a metric that takes none.
    metric = getattr(scorer, "_score_func", scorer)
    try:
        return float(scorer(model, None, truth, **_weights_for(metric, weights)))
    except (TypeError, AttributeError) as error:
        error.add_note(
            "An out-of-bag scorer gets None for X, and a stand-in for the model with only "
            "predict, score and, for classes, predict_proba and classes_."
        )
        raise


def _parameters_of(function: Callable[..., float]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # Some compiled functions have no signature.
        return []


def _weights_for(function: Callable[..., float], weights: Floats | None) -> dict[str, Floats]:
    """The weights as a keyword argument, if there are any and the function takes them."""
    if weights is None or all(one.name != "sample_weight" for one in _parameters_of(function)):
        return {}
    return {"sample_weight": weights}


def _choose(values: Floats, classes: Labels, decision: Decision) -> Longs:
    parts = split_outputs(values, list(map(len, classes)))
    return np.column_stack([decision.choose(part) for part in parts])


def _to_labels(codes: NDArray[Any], classes: Labels) -> NDArray[Any]:
    outputs = [labels[column] for labels, column in zip(classes, codes.T, strict=True)]
    return outputs[0] if len(outputs) == 1 else np.column_stack(outputs)


def _r_squared(targets: Floats, values: Floats, weights: Floats | None) -> float:
    span = np.ptp(targets)
    if span == 0:
        return float(np.allclose(values, targets, rtol=1e-12, atol=0))
    errors = (targets - values) / span
    deviations = (targets - np.average(targets, weights=weights)) / span
    return 1 - np.average(errors**2, weights=weights) / np.average(deviations**2, weights=weights)


def _drop_single_output(values: NDArray[Any]) -> NDArray[Any]:
    return values[:, 0] if values.shape[1] == 1 else values
