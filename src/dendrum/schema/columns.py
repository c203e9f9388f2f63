"""One feature of a model, and how a column of any table becomes that feature's numbers."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from dendrum.schema.cell_formats import (
    NO_LABEL,
    PLAIN,
    CellFormat,
    find_decimal,
    needs_date_order,
)
from dendrum.schema.cells import DURATIONS, Level, to_instant, to_number, to_seconds
from dendrum.schema.levels import UNSEEN, LevelFinder
from dendrum.schema.notices import DataWarning, warn
from dendrum.schema.times import find_clock
from dendrum.schema.vectors import Factor, Kind, Vector, to_factor, without_markers

_PLAIN_NUMBERS = frozenset({float, int, bool, type(None), np.float64, np.float32, np.int64})
_GAPS_TO_PANDAS = ("NA", "None", "N/A", "n/a", "NULL", "null")


@dataclass(frozen=True)
class Column:
    """One feature. A category's code is the position of its level, and dates are seconds.

    ``spelling`` has the rules by which the training table wrote the column's values.
    """

    name: str | None
    kind: Kind
    levels: tuple[Level, ...] = ()
    ordered: bool = False
    cell_format: CellFormat = PLAIN

    def level_finder(self) -> LevelFinder:
        """The codes of this category's levels."""
        missing = NO_LABEL | set(self.cell_format.missing)
        return LevelFinder(self.levels, missing, exact=self.cell_format.exact_levels)


class Encoded(NamedTuple):
    """A column's numbers, and how many rows became NaN as unseen levels or as stray cells."""

    values: np.ndarray
    n_lost: int = 0


def to_codes(vector: Vector, finder: LevelFinder) -> Encoded:
    """Each row's code, or NaN if its level is missing or unseen."""
    factor = to_factor(vector)
    codes = np.array([finder.find(cell) for cell in factor.present()], np.intp)
    unseen = codes == UNSEEN
    n_unseen = int(factor.counts()[unseen].sum()) if unseen.any() else 0
    return Encoded(factor.spread(np.where(codes < 0, np.nan, codes), np.float32), n_unseen)


def lost_level(vector: Vector, encoded: Encoded, finder: LevelFinder) -> Level | None:
    """A level such as "NA" that pandas.read_csv seems to have turned into this column's gaps."""
    suspects = [word for word in _GAPS_TO_PANDAS if word in finder.codes]
    if not suspects or (isinstance(vector, Factor) and vector.declared):
        return None
    codes, n_unseen = encoded
    is_absent = not np.isin(codes, [finder.codes[word] for word in suspects]).any()
    return suspects[0] if is_absent and np.count_nonzero(np.isnan(codes)) > n_unseen + 1 else None


def to_numbers(vector: Vector, cell_format: CellFormat = PLAIN, *, dates: bool = False) -> Encoded:
    """Numbers of any real type, or seconds since 1970 if ``dates``, with NaN for missing ones."""
    n_invalid = 0
    if dates and isinstance(vector, np.ndarray) and vector.dtype.kind in "iuf":
        vector = to_factor(vector)  # Its numbers may spell dates, as 20240131 does.
    if isinstance(vector, np.ndarray):
        numbers = _array_numbers(vector, cell_format, dates)
    elif isinstance(vector, Factor):
        numbers, invalid = _cell_numbers(vector.present(), cell_format, dates)
        n_invalid = int(vector.counts()[invalid].sum()) if invalid.any() else 0
        numbers = vector.spread(numbers, np.float64)
    elif not dates and _PLAIN_NUMBERS.issuperset(map(type, vector)):
        numbers = np.array(vector, np.float64)
    else:
        numbers, invalid = _cell_numbers(vector, cell_format, dates)
        n_invalid = int(invalid.sum())
    markers = marker_instants(cell_format) if dates else cell_format.marker_numbers
    return Encoded(without_markers(numbers, markers), n_invalid)


@lru_cache(maxsize=64)
def marker_instants(cell_format: CellFormat) -> tuple[float, ...]:
    """The seconds of those markers of a missing value that are dates, such as 1900-01-01."""
    if not cell_format.missing:
        return ()
    as_dates = cell_format._replace(missing=(), drop_invalid=True)
    seconds, _ = _text_numbers(list(cell_format.missing), as_dates, dates=True)
    return tuple(seconds[~np.isnan(seconds)].tolist())


def count_ticks(vector: Vector, column: str) -> Vector:
    """Durations as integers in the unit that they are stored in, for a model of format 1."""
    if not isinstance(vector, np.ndarray):
        return vector
    warn(
        f"This model counts the durations of {column} in the unit of its training file, which it "
        "did not record. Store them in that unit, or fit the model again.",
        DataWarning,
    )
    return np.ma.masked_array(vector.astype(np.int64), np.isnat(vector))


def _array_numbers(array: np.ndarray, cell_format: CellFormat, dates: bool) -> np.ndarray:
    numbers = np.asarray(array)
    if numbers.dtype.kind == "m":
        numbers = cell_format.from_seconds(to_seconds(numbers))
    elif numbers.dtype.kind == "M":
        numbers = to_seconds(numbers)
    if np.ma.is_masked(array):
        numbers = np.where(np.ma.getmask(array), np.float32("nan"), numbers)
    if dates != (array.dtype.kind == "M"):
        # An empty column may be of any type. In another, the first value raises the error.
        for cell in array[~np.isnan(numbers)][:1]:
            (to_instant if dates else to_number)(cell)
    return numbers


def _cell_numbers(
    cells: list[object], cell_format: CellFormat, dates: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of Python values of any types, and a mask of the stray ones."""
    convert = to_instant if dates else to_number
    if dates:
        cells = [f"{cell:.0f}" if _is_compact_date(cell) else cell for cell in cells]
    others = [np.nan if isinstance(cell, str) else convert(cell) for cell in cells]
    numbers, invalid = np.array(others, np.float64), np.zeros(len(cells), bool)
    if times := [at for at, cell in enumerate(cells) if isinstance(cell, DURATIONS)]:
        numbers[times] = cell_format.from_seconds(numbers[times])
    if text := {at: cell for at, cell in enumerate(cells) if isinstance(cell, str)}:
        places = list(text)
        numbers[places], invalid[places] = _text_numbers(list(text.values()), cell_format, dates)
    return numbers, invalid


def _is_compact_date(cell: Any) -> bool:
    """Whether a cell is a date such as 20240131, which pandas reads as a number."""
    is_number = isinstance(cell, int | float | np.integer)
    return is_number and 1900_01_01 <= cell <= 2199_12_31 and cell % 1 == 0


def _text_numbers(
    cells: list[str], cell_format: CellFormat, dates: bool
) -> tuple[np.ndarray, np.ndarray]:
    from dendrum.schema.text import TextColumn

    column = TextColumn(cells, cell_format, known=True)
    if dates:
        column.cell_format = cell_format.for_new_data(date_order=column.find_date_order())
    else:
        sample = column.sample
        column.cell_format = cell_format.for_new_data(
            find_decimal(sample), clock=find_clock(sample)
        )
    values, invalid = column.dates if dates else column.numbers
    if invalid.any():
        _refuse_invalid(column.text.filter(invalid).unique().to_pylist(), column.cell_format, dates)
    return to_seconds(values) if dates else values, invalid


def _refuse_invalid(cells: list[str], cell_format: CellFormat, dates: bool) -> None:
    """Raise an error for the first cell that the spelling doesn't allow to count as missing."""
    from dendrum.schema.parsing import find_ambiguity

    for cell in cells:
        if ambiguity := find_ambiguity(cell_format.without_unit(cell), dates=dates):
            remedy = "pandas.to_datetime" if needs_date_order(cell) else "dendrum.read_table"
            raise ValueError(f"The {ambiguity} of {cell!r} is in doubt. Convert it with {remedy}")
        if not cell_format.drop_invalid:
            expected = "dates" if dates else "numbers"
            raise ValueError(f"Expected {expected}, but could not convert string {cell!r}")
