"""What an evaluation asks of a fitted model."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from dendrum._arrays import Floats, Longs
from dendrum._fitted import Estimator
from dendrum.estimators.auto import held_out as auto_held_out
from dendrum.estimators.out_of_bag import replay
from dendrum.estimators.trees.forest import BaseForest
from dendrum.evaluation.words import amount, count
from dendrum.fitting.later_rows import without_later_rows
from dendrum.model.holder import has_record, install, record_of
from dendrum.model.kinds.auto.blend import FittedAuto
from dendrum.model.kinds.encoded_linear import FittedEncodedLinear
from dendrum.model.kinds.quantiles import FittedQuantiles
from dendrum.model.kinds.trees import FittedTrees
from dendrum.oob.positive import find_positive
from dendrum.oob.replay import left_out_means
from dendrum.schema.notices import InputError, Option, collecting
from dendrum.schema.schema import Schema

Model = Estimator[Any]
# Given some rows, a function that predicts altered copies of them without having learnt from them.
HeldOutPredictor = Callable[[Longs], Callable[[pd.DataFrame], Floats]]

_TITLES = {
    "RandomForest": "Random forest",
    "ExtraTrees": "Extra trees",
    "ExtraTree": "Extra tree",
    "DecisionTree": "Decision tree",
    "QuantileForest": "Quantile forest",
    "RandomSurvivalForest": "Survival forest",
    "IsolationForest": "Isolation forest",
    "CausalForest": "Causal forest",
}
_SETTINGS = (
    *("criterion", "max_depth", "min_samples_leaf", "max_features", "max_samples"),
    *("class_weight", "effort", "eta", "epochs"),
)


def schema_of(model: Model) -> Schema:
    """A model's columns."""
    return record_of(model).schema


def encode(model: Model, X: pd.DataFrame) -> Floats:
    """Rows as a model sees them, with a column for each of ``X``."""
    with collecting():
        return np.asarray(schema_of(model).encode(X))[:, : X.shape[1]]


def classes_of(model: Model) -> list[Any]:
    """A classifier's labels. A regression has none."""
    return [label for labels in record_of(model).classes for label in labels.tolist()]


def gives_probabilities(model: Model) -> bool:
    """Whether a classifier's values are probabilities."""
    return "predict_proba" in record_of(model).methods


def predicts_rates(model: Model) -> bool:
    """Whether a model was fitted to counts and their exposure."""
    record = record_of(model)
    return isinstance(record, FittedAuto) and record.has_exposure


def threshold_of(model: Model) -> float | None:
    """The probability from which a classifier chooses its positive class, if it has its own."""
    return record_of(model).decision.threshold


def class_values(model: Model, X: pd.DataFrame) -> Floats:
    """A probability or a score for each class."""
    if gives_probabilities(model):
        return model.predict_proba(X)
    if "decision_function" not in record_of(model).methods:
        return record_of(model).values(X)
    scores = model.decision_function(X)
    return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores


def amount_values(model: Model, X: pd.DataFrame) -> Floats:
    """A regression's predictions, as one column."""
    return model.predict(X)[:, None]


def out_of_bag_predictor(model: Model) -> HeldOutPredictor | None:
    """The predictions of the trees that left a row out. None if the model has no such trees."""
    record = record_of(model)
    if isinstance(record, FittedAuto):

        def blend_for(rows: Longs) -> Callable[[pd.DataFrame], Floats]:
            predict = auto_held_out.oob_predictor(record, rows, model.n_jobs)
            return lambda X: predict(record.encode(X, rows))

        return blend_for
    # A quantile forest's median isn't the mean of its trees.
    if not isinstance(record, FittedTrees) or isinstance(record, FittedQuantiles):
        return None
    if not ((draw := record.draw) and draw.leaves_rows_out):
        return None

    def for_rows(rows: Longs) -> Callable[[pd.DataFrame], Floats]:
        predict = left_out_means(record.voter, draw, rows, model.n_jobs)
        return lambda X: record.decision.probabilities(predict(record.encode(X)))

    return for_rows


def fit_copy(model: Model, X: pd.DataFrame, arguments: dict[str, Any]) -> Model:
    """Fit a copy. It is silent, since whatever it might say was said of the model itself."""
    fresh = clone(model)
    if "verbose" in fresh.get_params(deep=False):
        fresh.set_params(verbose=0)
    if _lacks_pos_label(model):
        fresh.set_params(pos_label=record_of(model).classes[0][1])
    with collecting():
        return fit(fresh, X, arguments)


def _lacks_pos_label(model: Model) -> bool:
    """Whether a model took the second of two classes as positive unasked, as earlier ones did."""
    given = model.get_params(deep=False)
    if not has_record(model) or "pos_label" not in given or given["pos_label"] is not None:
        return False
    classes = record_of(model).classes
    may_need_one = given["threshold"] is not None or given["oob_score"] not in (True, False)
    return may_need_one and list(map(len, classes)) == [2] and find_positive(classes[0]) is None


def fit(model: Model, X: pd.DataFrame, arguments: dict[str, Any]) -> Model:
    """Fit a model. One that takes no groups has no use for them, as it draws no rows."""
    is_used = has_fit_parameter(model, "groups")
    # An evaluation makes its own test on later rows, which suits any kind of model.
    with without_later_rows():
        return model.fit(X, **{k: v for k, v in arguments.items() if k != "groups" or is_used})


def describe(model: Model) -> str:
    """A model and the settings that aren't its defaults, in a few words."""
    learner = model.estimator if isinstance(record_of(model), FittedEncodedLinear) else model
    stem = type(learner).__name__.removesuffix("Classifier").removesuffix("Regressor")
    given, defaults = learner.get_params(deep=False), type(learner)().get_params(deep=False)
    parts = [_TITLES.get(stem, stem)]
    if "n_estimators" in given and "estimator" not in given:
        size = given["n_estimators"]
        parts.append(count(len(model) if size == "auto" else size, "tree"))
    changed = [name for name in _SETTINGS if given.get(name) != defaults.get(name)]
    parts += [f"{name.replace('_', ' ')} {given[name]}" for name in changed]
    parts += ["calibrated"] * bool(given.get("calibrate"))
    parts += ["monotonic"] * (given.get("monotonic_cst") is not None)
    if (threshold := threshold_of(model)) is not None:
        goal = given["threshold"]
        parts.append(f"threshold {amount(threshold)}" + f" (best {goal})" * isinstance(goal, str))
    return ", ".join(parts)


def positive_of(model: Model, pos_label: Any) -> int | None:
    """The position of the class that matters: the one named, the model's own or the evident one."""
    (labels,), decision = record_of(model).classes, record_of(model).decision
    own = decision.positive if decision.threshold is None else decision.threshold_class
    if pos_label is None and own is not None:
        return own
    positive = find_positive(labels, pos_label)
    if decision.threshold is not None and positive != own:
        problem = f"The model's threshold is for {labels.tolist()[decision.threshold_class]!r}."
        remedy = ("Leave out ", Option("pos_label", pos_label), ", or fit again with it.")
        raise InputError("positive_class", problem, remedy)
    return positive


def recover_draws(model: Model, X: Any, labels: tuple[Any, Any, Any], exposure: Any) -> Model:
    """A copy of a model that can tell each tree's out-of-bag rows, which a file doesn't keep.

    The ``labels`` are the y, the weights and the groups of its fit.
    """
    record = record_of(model)
    if isinstance(record, FittedAuto):
        return install(copy(model), auto_held_out.replay_auto(record, X, *labels, exposure)[0])
    if isinstance(model, BaseForest) and (model.bootstrap or model.max_samples is not None):
        draw = replay(model, "write_report", X, *labels).oob.draw
        return install(copy(model), replace(record, draw=draw))
    return model
