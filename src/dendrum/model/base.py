"""What a fitted model is, whatever its kind.

A fit leaves one *record*: a `FittedModel` with all that it has learnt. A record never changes,
so to alter a model, make a new one with `dataclasses.replace` and `install` it. Estimators and
predictors only hold a record, and pass their questions on to it.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import accumulate
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Bools, Floats
from dendrum.model import conformal
from dendrum.model.calibration import Calibration, OobResults
from dendrum.model.decision import PLAIN, Decision
from dendrum.model.draw import Classes
from dendrum.model.stored.fields import Fields, State
from dendrum.model.stored.pickles import reduce_record
from dendrum.model.summary import Summary
from dendrum.schema.schema import Schema

Task = Literal["classification", "regression", "survival", "effects", "outliers", "transformation"]

NO_CLASSES: Classes = []


class FittedModel(ABC):
    """The record of a fit. A kind of model is a dataclass that extends it, in `kinds/`.

    Methods that predict take the user's own ``X``, and the keyword ``n_jobs``.

    Attributes
    ----------
    kind
        Its name in `dendrum.model.stored.registry`.
    schema
        The columns, and how a table becomes a matrix of them.
    classes
        The labels of each output. It is empty unless the model classifies.
    decision
        A classifier's calibration and threshold.
    oob
        The results on held-out rows, if the fit has any.
    summary
        A few figures on the training rows, if the fit kept them, to tell the drift of new rows.
    """

    kind: ClassVar[str]
    schema: Schema
    classes: Classes
    decision: Decision = PLAIN
    oob: OobResults | None = None
    summary: Summary | None = None

    @property
    def task(self) -> Task:
        """What the model is for."""
        return "classification" if self.classes else "regression"

    @property
    def methods(self) -> tuple[str, ...]:
        """The public methods that this model has for new rows."""
        return ("predict", "predict_proba", "predict_log_proba") if self.classes else ("predict",)

    @property
    def final(self) -> "FittedModel":
        """The record that predicts: this one, or the winner of a search."""
        return self

    @property
    def n_features(self) -> int:
        """The number of the user's columns."""
        return len(self.schema.columns)

    @property
    def feature_names(self) -> NDArray[Any] | None:
        """Their names, if they had any but their positions."""
        return self.schema.names

    @property
    def n_outputs(self) -> int:
        """The number of targets."""
        return 1

    @property
    def labels(self) -> Classes:
        """The class labels to show to a user."""
        return self.classes

    @property
    def calibration(self) -> Calibration | None:
        """What intervals and sets need, if the model has it."""
        return None if self.oob is None else self.oob.calibration

    def column_importances(self) -> Floats:
        """Each column's share of what the model's splits or weights rely on, as far as it knows."""
        return np.full(self.n_features, 1 / self.n_features)

    def attributes(self) -> dict[str, Any]:
        """The public attributes, under scikit-learn's names."""
        found: dict[str, Any] = {"n_features_in_": self.n_features}
        if (names := self.feature_names) is not None:
            found["feature_names_in_"] = names.copy()
        if len(self.classes) == 1:
            found.update(classes_=self.classes[0], n_classes_=len(self.classes[0]))
        elif self.classes:
            sizes = np.array([len(labels) for labels in self.classes])
            found.update(classes_=list(self.classes), n_classes_=sizes)
        found |= self.decision.attributes()
        return found | (self.oob.attributes(bool(self.classes)) if self.oob else {})

    @abstractmethod
    def describe(self) -> State:
        """The stored form. Its entries may be forests, estimators, or marked as `PerRow`."""

    @classmethod
    @abstractmethod
    def restore(cls, state: Fields) -> Self:
        """The reverse of `describe`. It checks all that a kernel relies on."""

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_record(self.kind, self.describe())

    def values(self, X: Any, *, n_jobs: int | None = None) -> Floats:
        """The numbers behind the predictions, with a column for each class or output.

        They are probabilities, values, risks or outlier scores, according to the `task`.
        """
        raise TypeError("This model transforms tables, and predicts nothing.")

    def predict(self, X: Any, *, n_jobs: int | None = None) -> NDArray[Any]:
        """Each row's class or value."""
        values = self.values(X, n_jobs=n_jobs)
        if self.classes:
            return self.classes[0][self.decision.choose(values)]
        return values[:, 0] if values.shape[1] == 1 else values

    def predict_proba(self, X: Any, *, n_jobs: int | None = None) -> Any:
        """The probability of each class, or a list with those of each output."""
        values = self.values(X, n_jobs=n_jobs)
        return values if len(self.classes) == 1 else split_outputs(values, map(len, self.classes))

    def predict_log_proba(self, X: Any, *, n_jobs: int | None = None) -> Any:
        """The natural logarithm of `predict_proba`."""
        return logarithms(self.predict_proba(X, n_jobs=n_jobs))

    def predict_set(
        self, X: Any, coverage: float = 0.9, *, by_class: bool = False, n_jobs: int | None = None
    ) -> Bools:
        """The classes to allow for each row, so that the true one is usually among them."""
        probabilities = self.values(X, n_jobs=n_jobs)
        return conformal.predict_set(probabilities, self.calibration, coverage, by_class)


def split_outputs(values: Floats, n_classes: Iterable[int]) -> list[Floats]:
    """The columns of each output, from those of all outputs side by side."""
    return np.hsplit(values, list(accumulate(n_classes))[:-1])


def logarithms(shares: Any) -> Any:
    """The logarithms of one output's probabilities or of a list of them, with -inf for 0."""
    with np.errstate(divide="ignore"):
        return list(map(np.log, shares)) if isinstance(shares, list) else np.log(shares)


def category_attribute(schema: Schema) -> dict[str, Any]:
    """``is_categorical_`` and any ``calendar_``, for a kind of model that reads tables itself."""
    is_category = np.array([column.kind == "categorical" for column in schema.columns])
    found: dict[str, Any] = {"is_categorical_": is_category if is_category.any() else None}
    for part in schema.calendar:
        parts = found.setdefault("calendar_", {})
        parts.setdefault(schema.display_names[part.column], []).append(part.name)
    return found
