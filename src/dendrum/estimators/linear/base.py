"""All that the Perceptron and Adaline share, which is everything but how they learn."""

from abc import ABC, abstractmethod
from collections.abc import Set
from dataclasses import replace
from typing import Any, Protocol, Self

from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags

from dendrum._arrays import Floats
from dendrum._fitted import Classifier, Estimator
from dendrum.estimators.linear import inputs
from dendrum.estimators.linear.epochs import Schedule, start_randomly
from dendrum.estimators.linear.lesson import Lesson
from dendrum.fitting.spec import Seed
from dendrum.model.holder import has_record, install, record_of
from dendrum.model.kinds.linear import PROGRESS, FittedLinear, encode_numbers
from dendrum.schema.checks import check_alignment


class Rule(Protocol):
    """A learning rule with its parameters."""

    def learn(self, past: FittedLinear, lesson: Lesson) -> FittedLinear:
        """The record after some more epochs."""


class LinearClassifier(Classifier, Estimator[FittedLinear], ABC):
    """One linear unit for two classes, or one for each of many.

    Learning works on the record's ``units``. Prediction reads only ``coef_`` and
    ``intercept_``, which may be an average of those, or an earlier state.
    """

    classes_: NDArray[Any]
    coef_: Floats
    intercept_: Floats
    epochs: int
    shuffle: bool
    random_state: Seed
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
        rule = self._spec(Schedule(self.epochs, self.shuffle, self.record, partial=False))
        schema, matrix = inputs.learn_numbers(X)
        check_alignment(X, y=y, sample_weight=sample_weight)
        classes, codes = inputs.read_labels(y, matrix.shape[0], sample_weight)
        lesson = inputs.plan_lesson(matrix, codes, len(classes), sample_weight)
        start = start_randomly(schema, classes, lesson.n_units, self.random_state)
        return install(self, rule.learn(start, lesson))

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Run one epoch over these rows, going on from the weights so far.

        The first call needs ``classes``: every label that will ever come. However the rows are
        split between calls, the rule makes the updates that `fit` makes on the same rows in the
        same order. Each call adds one entry to the history.
        """
        rule = self._spec(Schedule(self.epochs, self.shuffle, self.record, partial=True))
        past, labels = record_of(self) if has_record(self) else None, self._settle_classes(classes)
        if past:
            schema, matrix = past.schema, encode_numbers(past.schema, X)
        else:
            schema, matrix = inputs.learn_numbers(X)
        check_alignment(X, y=y, sample_weight=sample_weight)
        codes = inputs.read_known_labels(y, matrix.shape[0], labels)
        lesson = inputs.plan_lesson(matrix, codes, len(labels), sample_weight)
        past = past or start_randomly(schema, labels, lesson.n_units, self.random_state)
        return install(self, rule.learn(past, lesson))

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
    def _spec(self, schedule: Schedule) -> Rule:
        """The model's own rule."""

    def _current_record(self) -> FittedLinear:
        own = vars(self)
        return replace(
            self._record,
            classes=[self.classes_],
            coef=self.coef_,
            intercept=self.intercept_,
            progress={name: own[f"{name}_"] for name in PROGRESS if f"{name}_" in own},
        )

    def _settle_classes(self, classes: Any) -> NDArray[Any]:
        if classes is None:
            if not has_record(self):
                raise ValueError("The first call to partial_fit needs classes: all of the labels.")
            return self.classes_
        classes = list(classes) if isinstance(classes, Set) else classes
        given, _ = inputs.read_labels(classes, len(classes))
        if not has_record(self):
            return given
        if given.tolist() != self.classes_.tolist():
            known = self.classes_.tolist()
            raise ValueError(f"classes is {given.tolist()}, but the model began with {known}.")
        return self.classes_

    def _textbook_view(self, per_unit: Floats) -> Any:
        per_unit.flags.writeable = False
        return per_unit[0] if len(per_unit) == 1 else per_unit
