"""What a kind of model must provide to be saved and pickled."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dendrum._fitted import Estimator, Record
from dendrum.storage.checks import Fields, State


class Layout(NamedTuple):
    """How one kind of model is stored. The names that it writes are part of the format.

    Attributes
    ----------
    name, record
        What a pickle calls the record, and its class. A model with no private state has none.
    describe
        ``describe(record, for_pickle)`` gives the record's `State`. For a file, that is compact
        and leaves out what has an entry for each training row. For a pickle it is fast and whole.
    restore
        ``restore(fields)`` makes the record again, from either form. It must check all that a
        kernel relies on, since a file may hold anything.
    describe_attributes, restore_attributes
        For files only: ``describe_attributes(model)`` adds the public attributes that don't follow
        from the record. ``restore_attributes(model, fields)`` sets them on a model that has its
        record, and checks that the two agree. A pickle keeps such attributes as they are.
    """

    name: str
    record: type[Record] | None = None
    describe: Callable[[Any, bool], State] | None = None
    restore: Callable[[Fields], Record] | None = None
    describe_attributes: Callable[[Any], State] | None = None
    restore_attributes: Callable[[Any, Fields], None] | None = None


def is_fitted(value: Any) -> bool:
    """Whether a value is one of Dendrum's estimators, and fitted."""
    return isinstance(value, Estimator) and hasattr(value, "n_features_in_")
