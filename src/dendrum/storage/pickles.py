"""Pickles, which hold a model's class by name and its record in the versioned format.

Parameters and other attributes are left to pickle, so they may be anything that it can store.
A pickle names only two functions of Dendrum, as ``dendrum.storage.new_model`` and
``dendrum.storage.restore_record``. Those names and their arguments must never change.
"""

from pickle import PicklingError, UnpicklingError
from typing import Any

from dendrum._fitted import Record
from dendrum._version import __version__
from dendrum.storage.archive import FORMAT
from dendrum.storage.checks import Fields, NewerFileError, State
from dendrum.storage.models import LAYOUTS, find_class, find_layout, is_storable


def reduce_model(model: Any) -> tuple[Any, ...]:
    """What ``__reduce__`` returns for an estimator. A user's subclass is stored as a class."""
    kind = type(model)
    return new_model, (kind.__name__ if is_storable(kind) else kind,), model.__getstate__()


def new_model(kind: str | type) -> Any:
    """An estimator without attributes, for pickle to fill."""
    try:
        return object.__new__(find_class(kind) if isinstance(kind, str) else kind)
    except NewerFileError as error:
        raise _too_new(error) from None


def reduce_record(record: Record) -> tuple[Any, ...]:
    """What ``__reduce__`` returns for a fitted record."""
    for layout in map(find_layout, LAYOUTS):
        if layout.record is type(record) and layout.describe:
            return restore_record, (layout.name, FORMAT, layout.describe(record, True))
    raise PicklingError(f"{type(record).__name__} has no layout in dendrum.storage.models.")


def restore_record(name: str, version: int, state: State) -> Record:
    """The record that was pickled. Pickles have had a version since format 2."""
    restore = find_layout(name).restore if name in LAYOUTS else None
    if version > FORMAT or restore is None:
        raise _too_new(f"it holds {name!r} in format {version}")
    return restore(Fields(state, pickled=True))


def _too_new(cause: object) -> UnpicklingError:
    return UnpicklingError(
        f"This pickle needs a newer version of Dendrum than {__version__}: {cause}."
    )


new_model.__module__ = restore_record.__module__ = "dendrum.storage"
