"""All that the Perceptron and Adaline share, which is everything but how they learn."""

from abc import ABC, abstractmethod
from collections.abc import Set
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from dendrum._fitted import Estimator, atomic_fit, install, record_of
from dendrum._parameters import ParameterError, check_flag, check_integer
from dendrum.estimators.linear import inputs
from dendrum.estimators.linear.lesson import Lesson
from dendrum.estimators.linear.rows import Floats
from dendrum.model.kinds.linear import PROGRESS, FittedLinear, encode_numbers
from dendrum.schema.checks import check_alignment
from dendrum.schema.schema import Schema


class LinearClassifier(ClassifierMixin, Estimator[FittedLinear], ABC):
    """One linear unit for two classes, or one for each of many.

    Learning works on the record's ``units``. Prediction reads only ``coef_`` and
    ``intercept_``, which may be an average of those, or an earlier state.
    """

    classes_: NDArray[Any]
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
            schema, matrix = self._record.schema, encode_numbers(self._record.schema, X)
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
        return record_of(self).decision_function(X)

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of each row."""
        return record_of(self).predict(X)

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

    def _current_record(self) -> FittedLinear:
        own = vars(self)
        return replace(
            self._record,
            classes=[self.classes_],
            coef=self.coef_,
            intercept=self.intercept_,
            progress={name: own[f"{name}_"] for name in PROGRESS if f"{name}_" in own},
        )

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
        w = random.normal(0, 0.01, (n_units, len(schema.columns)))
        b = random.normal(0, 0.01, n_units)
        seed = int(random.integers(2**63))
        install(self, FittedLinear(schema, [classes], seed, np.column_stack([w, b])))
        self.n_iter_ = 0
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

    def _textbook_view(self, per_unit: Floats) -> Any:
        per_unit.flags.writeable = False
        return per_unit[0] if len(per_unit) == 1 else per_unit


def _generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        expected = "None, an int of at least 0, a Generator or a RandomState"
        raise ParameterError("random_state", expected, random_state) from error
