"""What holds a record, and the only ways to read or replace it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Generic, TypeVar

from dendrum.model.base import FittedModel
from dendrum.model.decision import PLAIN, Decision

RecordType = TypeVar("RecordType", bound=FittedModel)
Holder = TypeVar("Holder", bound="RecordHolder[Any]")


class RecordHolder(Generic[RecordType]):
    """An estimator or a predictor. Attributes such as ``classes_`` follow from its record."""

    _record: RecordType
    # The attributes that are built from the record on first use, and are never pickled.
    _caches: ClassVar[tuple[str, ...]] = ()

    def _adopt(self, record: Any) -> RecordType:
        """A record as this holder keeps it. One that doesn't suit it raises a ValueError."""
        return record

    def _attributes(self, record: RecordType) -> dict[str, Any]:
        """The public attributes that follow from a record."""
        return record.attributes()

    def _current_record(self) -> RecordType:
        """The record, with any attribute that a user may edit, such as ``coef_``, as it now is."""
        return self._record

    def _refuse_unfitted(self) -> None:
        """Raise the error for a model that has no record."""


def has_record(model: object) -> bool:
    """Whether a model is one of Dendrum's, and is fitted."""
    return isinstance(model, RecordHolder) and "_record" in vars(model)


def record_of(model: RecordHolder[RecordType]) -> RecordType:
    """A model's record. An estimator that isn't fitted raises ``NotFittedError``."""
    if "_record" not in model.__dict__:
        model._refuse_unfitted()
    return model._current_record()


def install(model: Holder, record: FittedModel) -> Holder:
    """Give a model a new record, and replace the attributes that follow from it."""
    with atomic_fit(model):
        record = model._adopt(record)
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


def decision_of(model: object) -> Decision:
    """Any model's calibration and threshold. Another library's has neither."""
    return (
        record_of(model).decision
        if isinstance(model, RecordHolder) and has_record(model)
        else PLAIN
    )
