"""What a user can say about a file, and how messages quote its cells."""

import difflib
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dendrum._parameters import ParameterError, check_choice, check_flag, check_integer
from dendrum.schema.cell_formats import DATE_ORDERS, fold
from dendrum.schema.naming import listing
from dendrum.schema.notices import Option
from dendrum.schema.times import CLOCKS

KINDS = ("numeric", "categorical", "datetime", "text", "ignored")
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class Skipping(NamedTuple):
    """The lines that the user leaves out, and whether the reader may leave out others too."""

    ranges: tuple[range, ...] = ()
    ragged: bool = False
    guess: bool = True

    def covers(self, line: int) -> bool:
        """Whether a line is to be left out."""
        return any(line in lines for lines in self.ranges)


@dataclass
class Options:
    """The keywords of `read_table`, checked. None leaves the decision to the reader."""

    separator: str | None = None
    header: bool | None = None
    skip: int | None = None
    decimal: str | None = None
    encoding: str | None = None
    date_order: str | None = None
    sheet: str | int | None = None
    missing: Sequence[str] = ()
    kinds: Mapping[str | int, str] = field(default_factory=dict)
    skip_lines: str | int | Sequence[int] | None = None
    quotes: bool | None = None
    clock: str | None = None
    last_year: int | None = None

    def __post_init__(self) -> None:
        if self.separator is not None:
            self.separator = SEPARATOR_NAMES.get(self.separator, self.separator)
            if not re.fullmatch(r'[^"\r\n]', str(self.separator)):
                raise ParameterError("separator", "one character, 'tab' or 'space'", self.separator)
        if self.header is not None:
            self.header = check_flag("header", self.header)
        if self.skip is not None:
            check_integer("skip", self.skip, 0)
        if self.decimal is not None:
            check_choice("decimal", self.decimal, (".", ","))
        if self.date_order is not None:
            check_choice("date_order", self.date_order, DATE_ORDERS)
        if self.quotes is not None:
            self.quotes = check_flag("quotes", self.quotes)
        if self.clock is not None:
            check_choice("clock", self.clock, CLOCKS)
        if (
            self.last_year is not None
            and not 100 <= check_integer("last_year", self.last_year, 0) < 10_000
        ):
            raise ParameterError("last_year", "a year of four digits", self.last_year)
        self.skipping = _read_skip_lines(self.skip_lines)
        markers = [self.missing] if isinstance(self.missing, str | int | float) else self.missing
        self.missing = tuple(str(marker).strip() for marker in markers)
        if not isinstance(self.kinds, Mapping):
            raise ParameterError("kinds", "a dict from column to kind", self.kinds)
        for kind in self.kinds.values():
            check_choice("kinds", kind, KINDS)

    def also_skip(self, lines: int | str) -> Option:
        """The option that leaves out these lines, as well as those that are left out already."""
        given = self.skip_lines
        if given is None:
            return Option("skip_lines", lines)
        listed = [given] if isinstance(given, str | int) else given
        return Option("skip_lines", ",".join(map(str, [*listed, lines])))


def _read_skip_lines(value: str | int | Sequence[int] | None) -> Skipping:
    """Read a list such as "2-3,57,900-", in which "ragged" and "none" may stand too."""
    if value is None:
        return Skipping()
    items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    words = [word.strip() for item in items for word in str(item).split(",")]
    ranges = []
    for word in words:
        if match := re.fullmatch(r"([1-9]\d*)(?:(-)([1-9]\d*)?)?", word):
            last = int(match[3] or (sys.maxsize - 1 if match[2] else match[1]))
            ranges.append(range(int(match[1]), last + 1))
        if not (ranges[-1] if match else word in ("ragged", "none")):
            expected = "line numbers such as 2-3,57,900- or the word ragged or none"
            raise ParameterError("skip_lines", expected, value)
    return Skipping(tuple(ranges), "ragged" in words, "none" not in words)


def as_kind(column: str, kind: str) -> Option:
    """The option that sets the kind of a column."""
    return Option("kinds", {column: kind})


def quote(text: str) -> str:
    """Show a cell in a message: short, on one line and without escape codes."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def fold_name(name: str) -> str:
    """Return one form for names such as "Body Mass", "body_mass" and "bodyMass"."""
    return re.sub("[ _]", "", fold(name))


def find_column(names: Sequence[str], key: str | int, noun: str = "column") -> int:
    """Return the index of a name in any letter case, or of a position (1 first, -1 last)."""
    if isinstance(key, str):
        if key in names:
            return names.index(key)
        matches = [index for index, name in enumerate(names) if fold_name(name) == fold_name(key)]
        if len(matches) == 1:
            return matches[0]
    if re.fullmatch(r"-?\d+", str(key)):
        position = int(key)
        if not 1 <= abs(position) <= len(names):
            raise ValueError(
                f"There is no {noun} {position}: positions run from 1 to {len(names)}, "
                "or back from -1."
            )
        return position - 1 if position > 0 else len(names) + position
    by_fold = {fold(name): name for name in names}
    if nearest := difflib.get_close_matches(fold(str(key)), by_fold, n=1):
        raise ValueError(f"There is no {noun} {key!r}. Did you mean {by_fold[nearest[0]]!r}?")
    raise ValueError(
        f"There is no {noun} {key!r}. The {noun}s are {listing(map(quote, names), 12)}."
    )
