"""Finding columns: those that a parameter picks out, and a model's own in a new table."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from dendrum._parameters import ParameterError, is_integer
from dendrum.schema.notices import InputError

_ID_NAME = re.compile(r"^id\b|\b(id|uuid|guid|identifier)$")
SUBJECTS = "patient|subject|participant|respondent|person|customer|client|user|subj|cust"
_SUBJECT_NAME = re.compile(rf"({SUBJECTS}) ?(id|no|nb?r|num|number|code|key|#)?|[pu]id")


def choose_columns(
    parameter: str, chosen: Any, automatic: str, labels: list[str] | None, width: int
) -> list[bool] | None:
    """A mask of the columns that a parameter picks, or None if it is the word ``automatic``."""

    def refuse(expected: str) -> ParameterError:
        return ParameterError(parameter, expected, chosen)

    forms = f"an array-like of bool, int or str, or else {automatic!r} or None"
    if isinstance(chosen, str) and chosen == automatic:
        return None
    if chosen is None:
        return [False] * width
    if isinstance(chosen, str | dict) or not np.iterable(chosen):
        raise refuse(forms)
    items = list(chosen)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != width:
            raise refuse(f"as long as a row: a boolean mask must have shape ({width},)")
        return list(map(bool, items))
    if all(is_integer(item) and not isinstance(item, bool) for item in items):
        if not all(0 <= item < width for item in items):
            raise refuse(f"in [0, n_features - 1] = [0, {width - 1}] if it holds indices")
        picked = set(items)
        return [position in picked for position in range(width)]
    if not all(isinstance(item, str) for item in items):
        raise refuse(forms)
    if labels is None:
        raise refuse("integers or a boolean mask when X has no feature names")
    picked = set(map(str, items))
    if unknown := sorted(picked.difference(labels)):
        raise refuse(f"names of columns, and X has no column {listing(map(repr, unknown))}")
    return [label in picked for label in labels]


def match_columns(
    names: list[str], labels: list[str], needed: list[str] | None = None
) -> list[int] | None:
    """Where each name stands among the labels, or None if the columns go by position.

    If only some names are ``needed``, the others get the place -1.
    """
    if names == labels:
        return None
    if (are_positions(names) or are_positions(labels)) and set(names).isdisjoint(labels):
        return None
    wanted, offered = _positions(names if needed is None else needed), _positions(labels)
    if absent := [name for name in wanted if name not in offered]:
        raise ValueError(
            f"X is missing {len(absent)} column(s) that the model was fitted on: "
            f"{listing(map(repr, absent))}. Its feature names are {listing(map(repr, labels))}."
        )
    for name, places in wanted.items():
        if len(offered[name]) != (len(places) if needed is None else names.count(name)):
            raise ValueError(
                f"X has {len(offered[name])} column(s) named {name!r}, "
                f"but the model was fitted on {len(places)}."
            )
    # Columns that share a name are taken in their order.
    queues = {name: iter(offered[name]) for name in wanted}
    return [next(queues[name]) if name in queues else -1 for name in names]


def are_positions(labels: Sequence[str]) -> bool:
    """Whether labels are 0, 1, 2 and so on, as pandas numbers columns that have no names."""
    return all(label == str(position) for position, label in enumerate(labels))


@lru_cache(maxsize=1024)
def name_words(name: str) -> str:
    """The words of a column's name in lower case, as "patient id" for PatientID or patient_id."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]|\.(?=[A-Za-z])", " ", name).lower()


def is_id_name(name: str) -> bool:
    """Whether a column's name says that it holds identifiers."""
    return bool(_ID_NAME.search(name_words(name)))


def names_subjects(name: str) -> bool:
    """Whether a column's name is like "id", "patient" or "customer_no"."""
    return is_id_name(name) or bool(_SUBJECT_NAME.fullmatch(name_words(name)))


def listing(items: Iterable[str], most: int = 20) -> str:
    """Items for a message, cut short if they are many."""
    items = list(items)
    rest = len(items) - most
    return ", ".join(items[:most]) + (f" and {rest} more" if rest > 0 else "")


def describe_column(name: str | None, position: int) -> str:
    """A column in a message: by its name, or else by its position."""
    return f"column {position if name is None else name!r}"


@contextmanager
def naming_errors(name: str | None, position: int, advice: str = "") -> Iterator[None]:
    """Say which column an error comes from."""
    try:
        yield
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        reason = str(error).rstrip(".")
        raise kind(
            f"Cannot use {describe_column(name, position)} of X. {reason}. {advice}".strip()
        ) from None


def _positions(labels: list[str]) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for position, label in enumerate(labels):
        positions[label].append(position)
    return positions
