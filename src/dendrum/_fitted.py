"""The base of every estimator: scikit-learn's interface around a fitted record."""

from functools import cache
from inspect import signature
from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from dendrum.model.holder import (
    RecordHolder,
    RecordType,
    has_record,
)
from dendrum.model.stored.fields import require
from dendrum.model.stored.old_attributes import upgrade_attributes
from dendrum.model.stored.pickles import reduce_model
from dendrum.schema.checks import check_alignment


class Estimator(BaseEstimator, RecordHolder[RecordType]):
    """A Dendrum estimator, whose private fitted state is all in one record."""

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's ``locals()``, as scikit-learn expects."""
        for name, value in arguments.items():
            if value is not self:
                setattr(self, name, value)

    def _adopt(self, record: Any) -> RecordType:
        suits = bool(record.classes) == isinstance(self, ClassifierMixin)
        require(suits, "the classes don't suit the task")
        return record

    def _refuse_unfitted(self) -> None:
        check_is_fitted(self)

    def __sklearn_is_fitted__(self) -> bool:
        return has_record(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_model(self)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in self._caches}
        return state | ({"_record": self._current_record()} if "_record" in state else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        kind: type = type(self)
        # A pickle lacks the parameters and attributes that were added after it was written.
        state = upgrade_attributes(kind, _defaults(kind) | state)
        derived = self._attributes(state["_record"]) if "_record" in state else {}
        self.__dict__.update(derived | state)


class Classifier(ClassifierMixin):
    """scikit-learn's mixin, with a score that checks the order of the rows as a fit does."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows whose class is predicted rightly, counting ``sample_weight``."""
        check_alignment(X, y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)


class Regressor(RegressorMixin):
    """scikit-learn's mixin, with a score that checks the order of the rows as a fit does."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of the predictions, counting ``sample_weight``. The mean of y would get 0."""
        check_alignment(X, y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)


def own_class(kind: type) -> type | None:
    """The nearest of Dendrum's own classes that a class derives from."""
    return next((base for base in kind.__mro__ if base.__module__.startswith("dendrum.")), None)


@cache
def _defaults(kind: type) -> dict[str, Any]:
    """The default parameters of the nearest of Dendrum's own classes."""
    parameters = signature(own_class(kind) or kind).parameters.values()
    return {one.name: one.default for one in parameters if one.default is not one.empty}
