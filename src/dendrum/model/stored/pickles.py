"""Pickles, which hold a model's class by name and its record in the stored form.

Parameters and other attributes are left to pickle, so they may be anything that it can store.
A pickle names only two functions of Dendrum, as ``dendrum.storage.new_model`` and
``dendrum.storage.restore_record``. Those names and their arguments must never change.
"""

from pickle import UnpicklingError
from typing import Any, NamedTuple

from dendrum._version import __version__
from dendrum.model.stored.fields import FORMAT, Fields, NewerFileError, PerRow, State
from dendrum.model.stored.forests import describe_forest
from dendrum.model.stored.registry import find_class, find_record_class, is_storable
from dendrum.model.trees.forest import Forest


class OldRecord(NamedTuple):
    """A record in an earlier format. Its migration waits for its model's parameters."""

    version: int
    state: State


def reduce_model(model: object) -> tuple[Any, ...]:
    """What ``__reduce__`` returns for an estimator. A user's subclass is stored as a class."""
    kind = type(model)
    return new_model, (kind.__name__ if is_storable(kind) else kind,), model.__getstate__()


def new_model(kind: str | type) -> Any:
    """An estimator without attributes, for pickle to fill."""
    try:
        return object.__new__(find_class(kind) if isinstance(kind, str) else kind)
    except NewerFileError as error:
        raise _too_new(error) from None


def reduce_record(kind: str, state: State) -> tuple[Any, ...]:
    """What ``__reduce__`` returns for a record with this stored form."""
    return restore_record, (kind, FORMAT, _plain(state))


def _plain(value: Any) -> Any:
    """The stored form without any class of ours."""
    if isinstance(value, Forest):
        return describe_forest(value, compact=False)
    if isinstance(value, PerRow):
        return value.value
    if type(value) is dict:
        return {name: _plain(item) for name, item in value.items()}
    return list(map(_plain, value)) if type(value) is list else value


def restore_record(kind: str, version: int, state: State) -> Any:
    """The record that was pickled. Pickles have had a version since format 2."""
    if version > FORMAT:
        raise _too_new(f"it has format {version}, and this one reads up to {FORMAT}")
    try:
        record_class = find_record_class(kind)
        if version < FORMAT:
            return OldRecord(version, state)
        return record_class.restore(Fields(state, pickled=True))
    except NewerFileError as error:
        raise _too_new(error) from None


def _too_new(cause: object) -> UnpicklingError:
    return UnpicklingError(
        f"This pickle needs a newer version of Dendrum than {__version__}: {cause}."
    )


new_model.__module__ = restore_record.__module__ = "dendrum.storage"
