"""One column's values, free of the library that held them."""

from collections import defaultdict
from decimal import Decimal
from itertools import count
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from dendrum.schema.cells import COMPLEX_MESSAGE, DATES, DURATIONS, Level, is_missing, to_level

# Only a model that asks for free text has columns of "text". An "ignored" one is left out.
Kind = Literal["numeric", "categorical", "datetime", "text", "ignored"]

_TEXT = (str, bytes)


class Factor(NamedTuple):
    """Values as positions in a list of distinct ones, with -1 for missing.

    A ``declared`` factor, such as a pandas category, may list values that no row holds.
    """

    codes: np.ndarray
    values: list[Any]
    ordered: bool = False
    declared: bool = False

    def counts(self) -> np.ndarray:
        """How many rows hold each value."""
        return np.bincount(np.add(self.codes, 1, dtype=np.intp), None, len(self.values) + 1)[1:]

    def present(self) -> list[Any]:
        """The values, with None in the place of those that no row holds."""
        if not self.declared:
            return self.values
        pairs = zip(self.values, self.counts().tolist(), strict=True)
        return [cell if n_rows else None for cell, n_rows in pairs]

    def spread(self, numbers: np.ndarray, dtype: type, gap: float = np.nan) -> np.ndarray:
        """Turn a number for each value into a number for each row."""
        # The code -1 picks the gap at the end.
        return np.concatenate([numbers, [gap]], dtype=dtype, casting="unsafe").take(self.codes)


# An array, which may be masked, holds numbers or times. A list holds any Python values.
Vector = np.ndarray | list[Any] | Factor


def from_array(values: np.ndarray) -> Vector:
    """The vector for a one-dimensional array of any type."""
    if values.dtype.kind == "c":
        raise ValueError(COMPLEX_MESSAGE)
    return values if values.dtype.kind in "biufmM" else values.tolist()


def kind_of_type(vector: Vector) -> Kind | None:
    """What a column is, going by its type or by the objects it holds. For text that is None."""
    if isinstance(vector, np.ndarray):
        return "datetime" if vector.dtype.kind == "M" else "numeric"
    if isinstance(vector, Factor):
        is_text = all(isinstance(cell, _TEXT) for cell in vector.values[:1])
        return None if is_text and not vector.declared else "categorical"
    if any(isinstance(cell, _TEXT) for cell in vector):
        return None
    cells = [cell for cell in vector if not is_missing(cell)]
    types = set(map(type, cells))
    if types and all(issubclass(held, DATES) for held in types):
        return "datetime"
    if not types or not all(
        issubclass(held, (Real, Decimal, np.bool_, *DURATIONS)) for held in types
    ):
        return "categorical"
    # Integers that a float would round may be codes, as they may be in text.
    are_long = types == {int} and max(max(cells), -min(cells)) > 2**53
    return None if are_long else "numeric"


def holds(vector: Vector, *, dates: bool) -> bool:
    """Whether the first value that is not missing is a date, or else a duration or time of day."""
    if isinstance(vector, np.ndarray):
        return vector.dtype.kind == ("M" if dates else "m")
    cells = vector.values if isinstance(vector, Factor) else vector
    first = next((cell for cell in cells if not is_missing(cell)), None)
    return isinstance(first, DATES if dates else DURATIONS)


def without_markers(numbers: np.ndarray, markers: tuple[float, ...]) -> np.ndarray:
    """Numbers with NaN in the place of those that mean "missing"."""
    if not markers:
        return numbers
    return np.where(np.isin(numbers, markers), np.float32("nan"), numbers)


def to_factor(vector: Vector) -> Factor:
    """The distinct values, of which some may still stand for missing, and each row's."""
    if isinstance(vector, Factor):
        return vector
    if isinstance(vector, list):
        positions = defaultdict[Any, int](count().__next__)
        try:
            codes = np.fromiter(map(positions.__getitem__, vector), np.intp, len(vector))
        except TypeError:
            return to_factor([to_level(cell) for cell in vector])
        return Factor(codes, list(positions))
    values, codes = np.unique(np.asarray(vector), return_inverse=True)
    codes[np.ma.getmaskarray(vector)] = -1
    cells = list(values) if values.dtype.kind in "mM" else values.tolist()
    # The value under a mask is listed too, though no row may hold it.
    return Factor(codes, cells, declared=np.ma.is_masked(vector))


def find_levels(factor: Factor) -> tuple[Level, ...]:
    """An ordered category's declared levels, or else the levels that occur, sorted."""
    cells = factor.values if factor.ordered else factor.present()
    levels = dict.fromkeys([cell if type(cell) is str else to_level(cell) for cell in cells])
    if factor.ordered:
        return tuple(level for level in levels if level is not None)
    words = [level for level in levels if isinstance(level, str)]
    numbers = [level for level in levels if isinstance(level, int | float)]
    return (*sorted(numbers), *sorted(words))
