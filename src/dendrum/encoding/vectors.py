"""One column's values, free of the library that held them, and their conversion to numbers."""

from decimal import Decimal
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from dendrum.encoding.cells import (
    COMPLEX_MESSAGE,
    DATES,
    DURATIONS,
    Level,
    is_missing,
    to_instant,
    to_level,
    to_number,
    to_seconds,
)

Kind = Literal["numeric", "categorical", "datetime"]


class Factor(NamedTuple):
    """Values as positions in a list of distinct ones, with -1 for missing."""

    codes: np.ndarray
    values: list[Any]
    ordered: bool = False

    def counts(self) -> list[int]:
        """How many rows hold each value."""
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.values)).tolist()

    def present(self) -> list[Any]:
        """The values, with None in the place of those that no row holds."""
        return [cell if n else None for cell, n in zip(self.values, self.counts(), strict=True)]

    def spread(self, numbers: Any, dtype: type) -> np.ndarray:
        """From a number for each value to a number for each row."""
        return np.array([*numbers, np.nan], dtype)[self.codes]


# An array, which may be masked, holds numbers or times. A list holds any Python values.
Vector = np.ndarray | list[Any] | Factor

_PLAIN_NUMBERS = frozenset({float, int, bool, type(None), np.float64, np.float32, np.int64})


def from_array(values: np.ndarray) -> Vector:
    """The vector for a one-dimensional array of any type."""
    if values.dtype.kind == "c":
        raise ValueError(COMPLEX_MESSAGE)
    return values if values.dtype.kind in "biufmM" else values.tolist()


def infer_kind(vector: Vector) -> Kind:
    """What a data frame's column is, going by its type or else by the objects it holds."""
    if isinstance(vector, np.ndarray):
        return "datetime" if vector.dtype.kind == "M" else "numeric"
    if isinstance(vector, Factor) or str in map(type, vector):
        return "categorical"
    types = {type(cell) for cell in vector if not is_missing(cell)}
    if types and all(issubclass(held, DATES) for held in types):
        return "datetime"
    # pandas keeps decimals, and booleans with gaps, as objects. Integers there are identifiers.
    measured = (float, np.floating, Decimal, bool, np.bool_, *DURATIONS)
    numeric = all(issubclass(held, (Real, *measured)) for held in types)
    if numeric and any(issubclass(held, measured) for held in types):
        return "numeric"
    return "categorical"


def holds_dates(vector: Vector) -> bool:
    """Whether the first value that is not missing is a date."""
    if isinstance(vector, np.ndarray):
        return vector.dtype.kind == "M"
    cells = vector.values if isinstance(vector, Factor) else vector
    return isinstance(next((cell for cell in cells if not is_missing(cell)), None), DATES)


def to_numbers(vector: Vector, *, dates: bool = False) -> np.ndarray:
    """Numbers of any real type, or seconds if ``dates``, with NaN for the missing ones."""
    if isinstance(vector, Factor):
        return vector.spread(to_numbers(vector.present(), dates=dates), np.float64)
    convert = to_instant if dates else to_number
    if isinstance(vector, list):
        plain = not dates and _PLAIN_NUMBERS.issuperset(map(type, vector))
        return np.array(vector if plain else [convert(cell) for cell in vector], np.float64)
    numbers = np.asarray(vector)
    if numbers.dtype.kind in "mM":
        numbers = to_seconds(numbers)
    if np.ma.is_masked(vector):
        numbers = np.where(np.ma.getmask(vector), np.float32("nan"), numbers)
    if dates != (vector.dtype.kind == "M"):
        # An empty column may be of any type. In another, the first value raises the error.
        for cell in vector[~np.isnan(numbers)][:1]:
            convert(cell)
    return numbers


def to_factor(vector: Vector) -> Factor:
    """The distinct values, of which some may still stand for missing, and each row's."""
    if isinstance(vector, Factor):
        return vector
    if isinstance(vector, list):
        try:
            positions = {cell: code for code, cell in enumerate(dict.fromkeys(vector))}
        except TypeError:
            return to_factor([to_level(cell) for cell in vector])
        codes = np.fromiter(map(positions.__getitem__, vector), np.intp, len(vector))
        return Factor(codes, list(positions))
    values, codes = np.unique(np.asarray(vector), return_inverse=True)
    codes[np.ma.getmaskarray(vector)] = -1
    return Factor(codes, list(values) if values.dtype.kind in "mM" else values.tolist())


def find_levels(factor: Factor) -> tuple[Level, ...]:
    """An ordered category's declared levels, or else the levels that occur, sorted."""
    cells = factor.values if factor.ordered else factor.present()
    levels = [level for level in dict.fromkeys(map(to_level, cells)) if level is not None]
    if not factor.ordered:
        levels.sort(key=lambda level: (isinstance(level, str), level))
    return tuple(levels)


def to_codes(vector: Vector, codes: dict[Level, int]) -> tuple[np.ndarray, int]:
    """Each row's code, NaN if its level is missing or unknown, and how many rows are unknown."""
    factor = to_factor(vector)
    found, unknown = [], 0
    for cell, count in zip(factor.values, factor.counts(), strict=True):
        level = to_level(cell) if count else None
        found.append(np.nan if level is None else codes.get(level, np.nan))
        if level is not None and level not in codes:
            unknown += count
    return factor.spread(found, np.float32), unknown
