"""Calling a user's metric or scorer on predictions that are already made.

A *metric* is a function ``metric(y_true, y_pred)``. A *scorer* is a function
``scorer(estimator, X, y)``, or the name of one, and asks the estimator for what it needs. Here
that estimator is a stand-in which answers with the predictions at hand.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from dendrum._arrays import Floats, Longs
from dendrum.model.base import split_outputs
from dendrum.model.decision import Decision
from dendrum.oob.blas import taking_turns

Labels = Sequence[NDArray[Any]]

# How scikit-learn's metrics name a second argument that is not labels. Before version 1.9,
# log_loss calls its probabilities y_pred.
_PROBABILITIES = ("y_score", "y_prob", "y_proba")
_OF_PROBABILITIES = ("log_loss", "d2_log_loss_score")


class _Regressor(RegressorMixin, BaseEstimator):
    """Stands in for a regressor, whatever rows it is asked about."""

    def __init__(self, values: Floats) -> None:
        self.values = values

    def predict(self, X: None) -> Floats:
        return _drop_single_output(self.values)


class _Classifier(ClassifierMixin, BaseEstimator):
    """Stands in for a classifier, and notes whether it was asked for probabilities."""

    def __init__(self, values: Floats, chosen: Longs, classes: Labels) -> None:
        self.values, self.chosen, self.classes = values, chosen, classes
        self.classes_ = classes[0] if len(classes) == 1 else list(classes)
        self.gave_probabilities = False

    def predict(self, X: None) -> NDArray[Any]:
        return _to_labels(self.chosen, self.classes)

    def predict_proba(self, X: None) -> Floats | list[Floats]:
        self.gave_probabilities = True
        parts = split_outputs(self.values, map(len, self.classes))
        return parts[0] if len(parts) == 1 else parts


def call_scoring(
    scoring: str | Callable[..., float],
    targets: NDArray[Any],
    values: Floats,
    classes: Labels,
    weights: Floats | None,
    decision: Decision,
) -> tuple[float, bool]:
    """The result of a metric or a scorer, and whether it took probabilities."""
    if not classes:
        return _ask(scoring, _Regressor(values), _drop_single_output(targets), weights), False
    chosen = choose_classes(values, classes, decision)
    if not _sees_labels(scoring, classes):
        # scikit-learn takes the label 1 as positive, so that is what the positive class is called.
        classes = [np.arange(len(labels)) for labels in classes]
        if decision.positive == 0:
            targets, chosen, values = 1 - targets, 1 - chosen, values[:, ::-1]
    model = _Classifier(values, chosen, classes)
    try:
        score = _ask(scoring, model, _to_labels(targets, classes), weights)
    except ValueError:
        absent = np.setdiff1d(np.arange(len(classes[0])), targets)
        if not (model.gave_probabilities and len(classes) == 1 and len(absent)):
            raise
        # The scorer matches the columns to the labels that it sees, so it must see them all.
        weights = np.r_[np.ones(len(targets)) if weights is None else weights, 0 * absent]
        model.values = np.vstack([values, np.eye(len(classes[0]))[absent]])
        score = _ask(scoring, model, classes[0][np.r_[targets[:, 0], absent]], weights)
    return score, model.gave_probabilities


def is_scorer(scoring: object) -> bool:
    """Whether this is a scorer or its name, and not a metric."""
    if not callable(scoring):
        return isinstance(scoring, str)
    positional = [
        one
        for one in _parameters_of(scoring).values()
        if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)
    ]
    # A metric's optional third argument is an option, but a scorer's is y.
    return len(positional) >= 3 and (
        positional[2].default is inspect.Parameter.empty
        or positional[2].name in ("y", "y_true")
        or positional[1].name in ("X", "x")
    )


def metric_of(scoring: Any) -> tuple[Any, Mapping[str, Any]]:
    """The function inside a ``partial`` or a scikit-learn scorer, and the keywords bound to it."""
    # scikit-learn has no public way to look inside a scorer.
    function, bound = getattr(scoring, "_score_func", scoring), getattr(scoring, "_kwargs", {})
    if isinstance(function, partial):
        return function.func, function.keywords | bound
    return function, bound


def _sees_labels(scoring: Any, classes: Labels) -> bool:
    """Whether a scoring gets the user's labels, and not their positions.

    A scorer does, as in cross-validation, unless it leaves its ``pos_label`` for us to fill in.
    As in scikit-learn's forests, a metric doesn't, unless it names a label.
    """
    if isinstance(scoring, str):
        return False
    function, bound = metric_of(scoring)
    if "pos_label" in bound:
        return is_scorer(scoring) or bound["pos_label"] in classes[0].tolist()
    leaves_it_open = "pos_label" in _parameters_of(function) and "labels" not in bound
    return is_scorer(scoring) and not leaves_it_open


# scikit-learn's metrics change the warning filters while they check their input.
@taking_turns()
def _ask(
    scoring: Any, model: _Regressor | _Classifier, truth: NDArray[Any], weights: Floats | None
) -> float:
    from sklearn.metrics import get_scorer

    scoring = get_scorer(scoring)
    options = {"sample_weight": weights} if weights is not None and _takes_weights(scoring) else {}
    if not is_scorer(scoring):
        if isinstance(model, _Classifier) and _takes_probabilities(scoring):
            return scoring(truth, _probabilities_for(scoring, model), **options)
        return scoring(truth, model.predict(None), **options)
    try:
        return float(scoring(model, None, truth, **options))
    except (TypeError, AttributeError) as error:
        error.add_note(
            "An out-of-bag scorer gets None for X, and a stand-in for the model with only "
            "predict, score and, for classes, predict_proba and classes_."
        )
        raise


def _takes_probabilities(metric: Any) -> bool:
    function = metric_of(metric)[0]
    second = list(_parameters_of(function))[1:2]
    return getattr(function, "__name__", "") in _OF_PROBABILITIES or any(
        name in _PROBABILITIES for name in second
    )


def _probabilities_for(metric: Any, model: _Classifier) -> Floats:
    """Of two classes, metrics take only the probability of the positive one."""
    found = model.predict_proba(None)
    if isinstance(found, list):
        return np.column_stack([part[:, -1] for part in found])
    if found.shape[1] != 2:
        return found
    labels = model.classes[0].tolist()
    return found[:, labels.index(metric_of(metric)[1].get("pos_label", labels[1]))]


def _takes_weights(scoring: Any) -> bool:
    """Whether it can take weights, and hasn't declined them with ``set_score_request``."""
    function = metric_of(scoring)[0]
    routing = scoring.get_metadata_routing() if hasattr(scoring, "set_score_request") else None
    if routing is not None and routing.score.requests.get("sample_weight") is False:
        return False
    parameters = _parameters_of(function).values()
    return any(one.name == "sample_weight" or one.kind is one.VAR_KEYWORD for one in parameters)


def _parameters_of(function: Callable[..., float]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # Some compiled functions have no signature.
        return {}


def choose_classes(values: Floats, classes: Labels, decision: Decision) -> Longs:
    """Each row's predicted class in each output, as a position."""
    parts = split_outputs(values, map(len, classes))
    return np.column_stack([decision.choose(part) for part in parts])


def _to_labels(codes: NDArray[Any], classes: Labels) -> NDArray[Any]:
    outputs = [labels[column] for labels, column in zip(classes, codes.T, strict=True)]
    return outputs[0] if len(outputs) == 1 else np.column_stack(outputs)


def _drop_single_output(values: NDArray[Any]) -> NDArray[Any]:
    return values[:, 0] if values.shape[1] == 1 else values
