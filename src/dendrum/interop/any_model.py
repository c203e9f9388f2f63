"""The few questions that are put to a fitted estimator of any library, pipelines included.

Dendrum's own answer from their records, and others through scikit-learn's conventions.
"""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from dendrum._arrays import Floats
from dendrum._parameters import ParameterError
from dendrum.model.base import FittedModel
from dendrum.model.decision import PLAIN, Decision
from dendrum.model.draw import Classes
from dendrum.model.holder import RecordHolder, decision_of, record_of
from dendrum.model.kinds.search import FittedSearch


class Outputs(NamedTuple):
    """What the last axis of some predictions holds.

    The ``names`` are labels, the positions of a regression's outputs, or pairs of an output's
    position and a label. Of two classes, the one at ``positive`` is shown unless another is named.
    """

    names: list[Any]
    are_classes: bool
    positive: int = 1

    @classmethod
    def of(cls, classes: Classes, n_columns: int, decision: Decision = PLAIN) -> "Outputs":
        """Those of a model with these classes, or of a regression if there are none."""
        if not classes:
            return cls(list(range(n_columns)), False)
        if len(classes) == 1:
            return cls(classes[0].tolist(), True, decision.threshold_class)
        pairs = [(at, label) for at, labels in enumerate(classes) for label in labels.tolist()]
        return cls(pairs, True)

    def find(self, output: Any) -> int | None:
        """The position of the one that a user named, or else of the evident one, if any is."""
        if output is not None:
            if output not in self.names:
                raise ParameterError("output", f"None or one of {self.names[:20]}", output)
            return self.names.index(output)
        if len(self.names) == 1:
            return 0
        return self.positive if self.are_classes and len(self.names) == 2 else None

    def subject(self, position: int) -> str:
        """One of them in words, such as "probability of yes"."""
        if self.are_classes:
            return f"probability of {self.names[position]}"
        return "prediction" if len(self.names) == 1 else f"prediction of output {position}"


def own_record(model: object) -> FittedModel | None:
    """The record of one of Dendrum's models, which must be fitted. Another library's has none."""
    return record_of(model) if isinstance(model, RecordHolder) else None


def winner(model: BaseEstimator) -> BaseEstimator:
    """The best model of a search, ours or scikit-learn's. Any other model stands for itself."""
    if isinstance(model, RecordHolder):
        record = record_of(model)
        return record.best if isinstance(record, FittedSearch) else model
    return getattr(model, "best_estimator_", model)


def last_step(model: BaseEstimator) -> BaseEstimator:
    """The estimator that makes the predictions, inside any searches and pipelines."""
    model = winner(model)
    return last_step(model[-1]) if isinstance(model, Pipeline) else model


def is_model(value: object) -> bool:
    """Whether an argument is a model, and not data or a result."""
    return isinstance(value, BaseEstimator | RecordHolder) or hasattr(value, "predict")


def gives_probabilities(model: BaseEstimator) -> bool:
    """Whether a model has ``predict_proba``."""
    return hasattr(model, "predict_proba")


def classes_of(model: BaseEstimator) -> Classes:
    """The labels of each output. A model that doesn't classify has none."""
    classes = getattr(model, "classes_", None)
    if classes is None:
        return []
    has_outputs = isinstance(classes, list) and np.ndim(classes[0]) == 1
    return list(map(np.asarray, classes if has_outputs else [classes]))


def feature_names_of(model: BaseEstimator) -> list[str]:
    """The names of the columns that a model was fitted on, if they had any."""
    return list(getattr(model, "feature_names_in_", []))


def outputs_of(model: BaseEstimator, n_columns: int) -> Outputs:
    """What the columns of `predict_values` hold."""
    return Outputs.of(classes_of(model), n_columns, decision_of(last_step(model)))


def predict_values(model: BaseEstimator, X: Any) -> Floats:
    """A regression's values, or each class's probability. A model without any votes 1 or 0."""
    if not (classes := classes_of(model)):
        return np.asarray(model.predict(X), np.float64)
    if not gives_probabilities(model):
        return (model.predict(X)[:, None] == classes[0]).astype(np.float64)
    shares = model.predict_proba(X)
    return np.hstack(shares) if isinstance(shares, list) else shares
