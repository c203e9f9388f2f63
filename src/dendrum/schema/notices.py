"""What Dendrum has to tell its user, as values that Python and the command line each put in words.

A `Notice` states a problem in plain words, and its remedy as words with `Option` values among them.
Python spells an option as a keyword, and the command line as a flag. A notice becomes a warning
unless a caller is `collecting` them, and an `InputError` carries one that can't be passed over.
"""

import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class DataWarning(UserWarning):
    """Something about the data that is likely to make a model or its answers misleading.

    Each such warning names the column and the remedy. If you know better, silence them all with
    ``warnings.simplefilter("ignore", DataWarning)``.

    Examples
    --------
    >>> from dendrum import DataWarning
    >>> issubclass(DataWarning, UserWarning)
    True
    """


class Option(NamedTuple):
    """Something that the user can set, under its name in Python, and the value to give it.

    Without a value, it stands for the option as such. ``in_python`` replaces ``name=value`` where
    Python has no such keyword.
    """

    name: str
    value: Any = None
    in_python: str = ""

    def __str__(self) -> str:
        return self.in_python or f"{self.name}={'...' if self.value is None else repr(self.value)}"


# Text with options in it, such as ("If that is data, pass ", Option("skip", 0), ".").
Words = tuple[str | Option, ...]


def either(*choices: Option | Words) -> Words:
    """Some remedies, as "a or b" if they are bare options, and otherwise as "a, or b"."""
    between = " or " if all(isinstance(choice, Option) for choice in choices) else ", or "
    words: list[str | Option] = []
    for choice in choices:
        words += [between, choice] if isinstance(choice, Option) else [between, *choice]
    return tuple(words[1:])


@dataclass(frozen=True)
class Notice:
    """A problem and its remedy.

    ``kind`` is what code goes by, such as ``"related_rows"``, and ``figures`` are the numbers that
    the ``problem`` quotes. ``category`` is the class of its warning in Python.
    """

    kind: str
    problem: str
    remedy: str | Words = ""
    column: str | None = None
    figures: Mapping[str, Any] = field(default_factory=dict, hash=False)
    category: type[Warning] = DataWarning

    @property
    def title(self) -> str:
        """The kind as a heading."""
        return self.kind.replace("_", " ").capitalize()

    def worded(self, spell: Callable[[Option], str]) -> str:
        """The whole message, with each option as ``spell`` writes it."""
        parts = (self.remedy,) if isinstance(self.remedy, str) else self.remedy
        remedy = "".join(part if isinstance(part, str) else spell(part) for part in parts)
        return f"{self.problem} {remedy}".strip()

    def __str__(self) -> str:
        return self.worded(str)

    def warn(self) -> None:
        """Hand this to whoever is `receiving`, or else warn from the user's own line."""
        if (receive := _RECEIVER.get()) is not None:
            receive(self)
            return
        frame, level = inspect.currentframe(), 1
        while frame and frame.f_globals.get("__name__", "").startswith("dendrum."):
            frame, level = frame.f_back, level + 1
        warning = self.category(str(self))
        vars(warning)["notice"] = self
        warnings.warn(warning, stacklevel=level)


class InputError(ValueError):
    """Input that can't be used, with a remedy that may name options. Takes a `Notice`'s fields."""

    def __init__(
        self, kind: str, problem: str, remedy: str | Words = "", column: str | None = None
    ) -> None:
        super().__init__(kind, problem, remedy, column)
        self.notice = Notice(kind, problem, remedy, column)

    def __str__(self) -> str:
        return str(self.notice)


# Each thread has its own value, and `ordered_map` passes it on to the threads that it starts.
_RECEIVER: ContextVar[Callable[[Notice], None] | None] = ContextVar("receiver", default=None)


@contextmanager
def receiving(receive: Callable[[Notice], None]) -> Iterator[None]:
    """Pass this thread's notices to a function, in the place of warnings."""
    token = _RECEIVER.set(receive)
    try:
        yield
    finally:
        _RECEIVER.reset(token)


@contextmanager
def collecting() -> Iterator[list[Notice]]:
    """Gather this thread's notices in a list, in the place of warnings."""
    notices: list[Notice] = []
    with receiving(notices.append):
        yield notices


def warn(message: str, category: type[Warning] = UserWarning, *, kind: str = "warning") -> None:
    """Give a notice that has no column, figures or options."""
    Notice(kind, message, category=category).warn()
