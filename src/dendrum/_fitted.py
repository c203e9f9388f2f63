"""The base of every estimator, and the only way to read or replace its fitted record.

A fit leaves one private attribute, the *record*. Public attributes such as ``classes_`` are
derived from it. Other code reads it with `record_of`, and replaces it with `install`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from inspect import signature
from typing import Any, ClassVar, Generic, TypeVar

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from dendrum._old_pickles import upgrade_state


class Record:
    """The private state of a fitted model. It is pickled in the versioned model format."""

    def __reduce__(self) -> tuple[Any, ...]:
        from dendrum.storage.pickles import reduce_record

        return reduce_record(self)


RecordType = TypeVar("RecordType", bound=Record)
Model = TypeVar("Model", bound="Estimator[Any]")


class Estimator(BaseEstimator, Generic[RecordType]):
    """A Dendrum estimator, whose private fitted state is all in one record."""

    _record: RecordType
    # The attributes that are built from the record on first use, and are never pickled.
    _caches: ClassVar[tuple[str, ...]] = ()

    def _attributes(self, record: RecordType) -> dict[str, Any]:
        """The public attributes that follow from a record."""
        return {}

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's ``locals()``, as scikit-learn expects."""
        for name, value in arguments.items():
            if value is not self:
                setattr(self, name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        from dendrum.storage.pickles import reduce_model

        return reduce_model(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in self._caches}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrade_state(state)
        # A pickle lacks the parameters and attributes that were added after it was written.
        derived = self._attributes(state["_record"]) if "_record" in state else {}
        kind: type = type(self)
        self.__dict__.update(_defaults(kind) | derived | state)


@cache
def _defaults(kind: type) -> dict[str, Any]:
    """The default parameters of the nearest of Dendrum's own classes."""
    own = next(base for base in kind.__mro__ if base.__module__.startswith("dendrum."))
    parameters = signature(own).parameters.values()
    return {one.name: one.default for one in parameters if one.default is not one.empty}


def has_record(model: object) -> bool:
    """Whether a model is one of Dendrum's, and has a fitted record."""
    return isinstance(model, Estimator) and "_record" in vars(model)


def record_of(model: Estimator[RecordType]) -> RecordType:
    """A model's fitted record. A model that isn't fitted raises ``NotFittedError``."""
    # scikit-learn's check takes longer than a prediction, so it is only called to raise the error.
    if "_record" not in model.__dict__:
        check_is_fitted(model)
    return model._record


def install(model: Model, record: Record) -> Model:
    """Give a model a new record, and replace the attributes that follow from it."""
    with atomic_fit(model):
        stale = model._attributes(model._record) if has_record(model) else {}
        fresh = model._attributes(record)
        vars(model).update(fresh, _record=record)
        for name in {*stale, *model._caches} - fresh.keys():
            vars(model).pop(name, None)
    return model


@contextmanager
def atomic_fit(model: object) -> Iterator[None]:
    """Put a model's attributes back as they were if the block fails or is interrupted."""
    before = dict(vars(model))
    try:
        yield
    except BaseException:
        model.__dict__ = before
        raise
