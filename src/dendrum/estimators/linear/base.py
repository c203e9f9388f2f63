"""All that the Perceptron and Adaline share, which is everything but how they learn."""

from abc import ABC, abstractmethod
from collections.abc import Set
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dendrum._fitted import Estimator, Record, atomic_fit, install
from dendrum._parameters import ParameterError, check_flag, check_integer
from dendrum.estimators.linear import inputs
from dendrum.estimators.linear.lesson import Lesson, float_blocks
from dendrum.estimators.linear.rows import Floats
from dendrum.schema.checks import check_alignment
from dendrum.schema.schema import Schema


@dataclass(eq=False)
class LinearState(Record):
    """What a linear model needs to go on learning. Each fit changes a copy of its own.

    ``units`` are the textbook's w and b. Only an averaging Perceptron uses ``lags`` and ``n_seen``.
    """

    schema: Schema
    seed: int
    units: Floats
    lags: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    n_seen: int = 0


def describe_features(schema: Schema) -> dict[str, Any]:
    """``n_features_in_`` and, if the columns had names, ``feature_names_in_``."""
    names = {} if schema.names is None else {"feature_names_in_": schema.names}
    return {"n_features_in_": len(schema.columns), **names}


class LinearClassifier(ClassifierMixin, Estimator[LinearState], ABC):
    """One linear unit for two classes, or one for each of many.

    Learning works on the record's ``units``. Prediction reads only ``coef_`` and
    ``intercept_``, which may be an average of those, or an earlier state.
    """

    epochs: int
    shuffle: bool
    random_state: Any
    record: bool

    # The net input from which a unit fires.
    _threshold = 0.0

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from small random weights. If that is interrupted, the model stays as it was.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, features)
            Numbers, with none missing.
        y : array of shape (rows,)
            Labels of any type.
        sample_weight : array of shape (rows,), optional
            How much each row counts. Rows of weight zero are skipped.

        Returns
        -------
        self
        """
        self._check_parameters()
        schema, matrix = inputs.learn_numbers(X)
        check_alignment(X, y=y, sample_weight=sample_weight)
        classes, codes = inputs.read_labels(y, matrix.shape[0])
        lesson = inputs.plan_lesson(matrix, codes, len(classes), sample_weight)
        with atomic_fit(self):
            self._reset(schema, classes, lesson.n_units)
            self._learn(lesson, partial=False)
        return self

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Run one epoch over these rows, going on from the weights so far.

        The first call needs ``classes``: every label that will ever come. However the rows are
        split between calls, the weights are those that `fit` gives on the same rows in the same
        order. Each call adds one entry to the history.
        """
        self._check_parameters()
        fitted = self.__sklearn_is_fitted__()
        labels = self._settle_classes(classes)
        if fitted:
            schema, matrix = self._record.schema, inputs.encode_numbers(self._record.schema, X)
        else:
            schema, matrix = inputs.learn_numbers(X)
        check_alignment(X, y=y, sample_weight=sample_weight)
        codes = inputs.read_known_labels(y, matrix.shape[0], labels)
        lesson = inputs.plan_lesson(matrix, codes, len(labels), sample_weight)
        with atomic_fit(self):
            if fitted:
                # The old array may be read-only or shared, and is wanted again if this call fails.
                self._record = replace(self._record, units=self._record.units.copy())
            else:
                self._reset(schema, labels, lesson.n_units)
            self._learn(lesson, partial=True)
        return self

    def decision_function(self, X: Any) -> Floats:
        """``X @ coef_.T + intercept_``: one score a row for two classes, else one for each class.

        With two classes, a score of 0 or more means the second. With more, the highest wins.
        """
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of each row."""
        units = winners(self._scores(X))
        return self.classes_[units + (len(self.classes_) == 2)]

    def net_input(self, X: Any) -> Floats:
        """The textbook's ``w·x + b`` for each row."""
        return self.decision_function(X) + self._threshold

    @property
    def w_(self) -> Floats:
        """The textbook's weights, read-only: a vector for two classes, else one for each class."""
        return self._textbook_view(self.coef_.view())

    @property
    def b_(self) -> Any:
        """The textbook's bias, read-only: a number for two classes, else one for each class."""
        return self._textbook_view(self.intercept_ + self._threshold)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @abstractmethod
    def _start(self) -> None:
        """Set up what the rule itself keeps from one epoch to the next."""

    @abstractmethod
    def _learn(self, lesson: Lesson, *, partial: bool) -> None:
        """Run all the epochs, or just one if ``partial``, and publish the result."""

    def _attributes(self, record: LinearState) -> dict[str, Any]:
        return describe_features(record.schema)

    def _check_parameters(self) -> None:
        check_integer("epochs", self.epochs, 1)
        check_flag("shuffle", self.shuffle)
        check_flag("record", self.record)

    def _settle_classes(self, classes: Any) -> NDArray[Any]:
        if classes is None:
            if not self.__sklearn_is_fitted__():
                raise ValueError("The first call to partial_fit needs classes: all of the labels.")
            return self.classes_
        classes = list(classes) if isinstance(classes, Set) else classes
        given, _ = inputs.read_labels(classes, len(classes))
        if not self.__sklearn_is_fitted__():
            return given
        if given.tolist() != self.classes_.tolist():
            known = self.classes_.tolist()
            raise ValueError(f"classes is {given.tolist()}, but the model began with {known}.")
        return self.classes_

    def _reset(self, schema: Schema, classes: NDArray[Any], n_units: int) -> None:
        random = _generator(self.random_state)
        for name in ("coef_", "coef_history_", "intercept_history_"):
            self.__dict__.pop(name, None)
        self.classes_, self.n_iter_ = classes, 0
        w = random.normal(0, 0.01, (n_units, len(schema.columns)))
        b = random.normal(0, 0.01, n_units)
        install(self, LinearState(schema, int(random.integers(2**63)), np.column_stack([w, b])))
        self._start()

    def _next_epoch(self, lesson: Lesson) -> Lesson:
        """Count an epoch, and return the rows in its order."""
        self.n_iter_ += 1
        return lesson.shuffled(self._record.seed, self.n_iter_) if self.shuffle else lesson

    def _publish(self, units: Floats, history: list[Floats]) -> None:
        """Make these units the ones that predict, and add some epochs' units to the history."""
        self.coef_, self.intercept_ = self._split(units)
        if not self.record:
            return
        names = ("coef_history_", "intercept_history_")
        for name, new in zip(names, self._split(np.array(history)), strict=True):
            setattr(self, name, np.concatenate([getattr(self, name, new[:0]), new]))

    def _split(self, units: Floats) -> tuple[Floats, Floats]:
        return units[..., :-1].copy(), units[..., -1] - self._threshold

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self)
        matrix = inputs.encode_numbers(self._record.schema, X)
        scores, start = np.empty((matrix.shape[0], len(self.coef_))), 0
        for block in float_blocks(matrix, len(self.coef_)):
            stop = start + block.shape[0]
            scores[start:stop], start = block @ self.coef_.T + self.intercept_, stop
        return scores

    def _textbook_view(self, per_unit: Floats) -> Any:
        per_unit.flags.writeable = False
        return per_unit[0] if len(per_unit) == 1 else per_unit


def winners(scores: Floats) -> NDArray[np.intp]:
    """The unit that wins each row of scores (rows, units), or -1 where a lone unit is quiet."""
    return scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] >= 0) - 1


def _generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        expected = "None, an int of at least 0, a Generator or a RandomState"
        raise ParameterError("random_state", expected, random_state) from error
