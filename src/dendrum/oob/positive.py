"""The positive class: the one of two that a threshold, a recall or a precision is about."""

from typing import Any

from numpy.typing import NDArray

from dendrum.schema.naming import listing
from dendrum.schema.notices import InputError, Option

# Pairs that nobody reads the other way round, with the positive class second.
_EVIDENT = {
    *(("0", "1"), ("0.0", "1.0"), ("-1", "1"), ("-1.0", "1.0"), ("false", "true"), ("f", "t")),
    *(("no", "yes"), ("n", "y"), ("negative", "positive"), ("neg", "pos"), ("absent", "present")),
}


def find_positive(labels: NDArray[Any], pos_label: Any = None) -> int | None:
    """The position of the positive class, or None if it is neither given nor evident."""
    known = labels.tolist()
    if pos_label is None:
        return 1 if tuple(str(label).strip().lower() for label in known) in _EVIDENT else None
    if len(known) != 2:
        raise InputError(
            "positive_class",
            f"A positive class is one of two, but the target has {len(known)}.",
            ("Leave out ", Option("pos_label", in_python="pos_label"), "."),
        )
    if pos_label not in known:
        raise InputError(
            "positive_class",
            f"The target has no class {pos_label!r}. Its classes are {listing(map(repr, known))}.",
            ("Pass ", *_choices(known), "."),
        )
    return int(known.index(pos_label))


def ask_for_positive(what: str, labels: NDArray[Any]) -> InputError:
    """The error for something one-sided, where either class might be meant."""
    first, second = known = labels.tolist()
    return InputError(
        "positive_class",
        f"{what} is about one class, and that could be {first!r} or {second!r}.",
        ("Name the one that you want to catch, with ", *_choices(known), "."),
    )


def _choices(labels: list[Any]) -> tuple[str | Option, ...]:
    return Option("pos_label", labels[0]), " or ", Option("pos_label", labels[1])
