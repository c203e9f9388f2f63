"""One feature of a model, and how a column of any table becomes that feature's numbers."""

from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from dendrum.schema.cell_formats import (
    GAPS_TO_PANDAS,
    NO_LABEL,
    NO_VALUE,
    PLAIN,
    CellFormat,
    find_date_order,
    find_decimal,
    may_group_thousands,
    sample_of,
    tidy,
)
from dendrum.schema.cells import DURATIONS, Level, decoded, to_instant, to_number, to_seconds
from dendrum.schema.levels import UNSEEN, LevelFinder
from dendrum.schema.notices import DataWarning, warn
from dendrum.schema.parsing import find_ambiguity, move_century, parse_dates, parse_numbers
from dendrum.schema.times import find_clock
from dendrum.schema.vectors import Factor, Kind, Vector, to_factor, without_markers

_PLAIN_NUMBERS = frozenset({float, int, bool, type(None), np.float64, np.float32, np.int64})
# So many rows, and so many of the commonest classes, decide which level is typical.
_TYPICAL_ROWS, _MOST_CLASSES = 5000, 20


@dataclass(frozen=True)
class Column:
    """One feature. A category's code is the position of its level, and dates are seconds.

    ``cell_format`` has the rules by which the training table wrote the column's values. An
    "ignored" column has a ``reason``. In a category, a gap or an unseen level is NaN, unless it has
    a code here: ``gap_code`` is that of a level such as "None" in a column that had no gaps, which
    pandas reads as one, and ``unseen_code`` is that of a typical level. A date has the
    ``zone`` that its training rows shared, as "Europe/Oslo", "UTC" or "-05:00", if they shared one.
    """

    name: str | None
    kind: Kind
    levels: tuple[Level, ...] = ()
    ordered: bool = False
    cell_format: CellFormat = PLAIN
    reason: str = ""
    gap_code: int | None = None
    unseen_code: int | None = None
    zone: str = ""

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Column, tuple(getattr(self, one.name) for one in fields(self))

    @property
    def is_used(self) -> bool:
        """Whether the column has numbers in the matrix, and not just zeros."""
        return self.kind not in ("ignored", "text")

    @property
    def is_plain(self) -> bool:
        """Whether any number stands for itself."""
        style = self.cell_format
        return self.kind == "numeric" and not (style.missing or style.needs_percent)

    @cached_property
    def finder(self) -> LevelFinder:
        """The codes of this category's levels."""
        return self.level_finder()

    def level_finder(self) -> LevelFinder:
        """A new `finder`."""
        return LevelFinder(
            self.levels,
            NO_LABEL | set(self.cell_format.missing),
            exact=self.cell_format.exact_levels,
            gap=self.gap_code,
            unseen=self.unseen_code,
        )


class Encoded(NamedTuple):
    """A column's numbers, and how many rows had unseen levels or invalid cells."""

    values: np.ndarray
    n_lost: int = 0


def to_codes(vector: Vector, finder: LevelFinder) -> Encoded:
    """Each row's code, or what the finder has for a level that is missing or unseen."""
    factor = to_factor(vector)
    codes = np.array([finder.find(cell) for cell in factor.present()], np.intp)
    unseen = codes == UNSEEN
    n_unseen = int(factor.counts()[unseen].sum()) if unseen.any() else 0
    numbers = np.where(unseen, finder.unseen, np.where(codes < 0, finder.gap, codes))
    return Encoded(factor.spread(numbers, np.float32, finder.gap), n_unseen)


def find_typical_level(codes: np.ndarray, targets: np.ndarray) -> int | None:
    """The level whose mean target is expected to lie nearest to that of all rows with a level.

    That takes both a mean near the middle and many rows. ``targets`` has a column for each output,
    of values or of the integer codes of classes.
    """
    present = np.flatnonzero(~np.isnan(codes))
    if not len(present):
        return None
    rows = present[:: len(present) // _TYPICAL_ROWS + 1]
    levels, target = codes[rows].astype(np.intp), targets[rows, 0]
    outputs = [target]
    if target.dtype.kind == "i":
        # The commonest class's share follows from those of the others.
        classes = np.argsort(-np.bincount(target))[1:_MOST_CLASSES]
        outputs = [target == code for code in classes]
    counts = np.bincount(levels)
    sizes, errors = np.maximum(counts, 1), np.where(counts > 0, 0, np.inf)
    for output in outputs:
        centred = output - output.sum() / len(rows)
        variance = np.square(centred).sum() / len(rows)
        errors += (np.bincount(levels, centred) / sizes) ** 2 + variance / sizes
    return int(np.lexsort((-counts, errors))[0])


def lost_level(vector: Vector, encoded: Encoded, finder: LevelFinder) -> Level | None:
    """A level such as "NA" that pandas.read_csv seems to have turned into this column's gaps."""
    suspects = sorted(GAPS_TO_PANDAS.intersection(finder.codes))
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
        kind="durations_in_ticks",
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
    """The numbers of Python values of any types, and a mask of the invalid ones."""
    convert = to_instant if dates else to_number
    cells = list(map(decoded, cells))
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
    """The numbers or seconds of some text, and a mask of the cells that hold neither."""
    tidied = list(map(tidy, cells))
    missing = cell_format.missing
    filled = [None if cell.lower() in NO_VALUE or cell in missing else cell for cell in tidied]
    present = [cell for cell in filled if cell]
    if dates:
        style = cell_format.for_new_data(
            date_order=cell_format.date_order or find_date_order(present)
        )
        days, is_short = parse_dates(filled, style.date_order, known=True)
        values = to_seconds(np.where(is_short, move_century(days, style.last_year), days))
    else:
        sample = sample_of(present)
        style = cell_format.for_new_data(find_decimal(sample), clock=find_clock(sample))
        if not style.decimal and (cell := may_group_thousands(sample)):
            raise _ambiguous(cell, "decimal mark")
        values = parse_numbers(filled, style, known=True)
    invalid = ~np.isfinite(values) & np.array([cell is not None for cell in filled])
    for cell in (tidied[place] for place in np.flatnonzero(invalid)):
        if rule := find_ambiguity(style.without_unit(cell), dates=dates):
            raise _ambiguous(cell, rule)
        if not style.drop_invalid:
            expected = "dates" if dates else "numbers"
            raise ValueError(f"Expected {expected}, but could not convert string {cell!r}")
    return np.where(invalid, np.nan, values), invalid


def _ambiguous(cell: str, rule: str) -> ValueError:
    option = "decimal" if rule == "decimal mark" else "date_order"
    remedy = f"Convert the column first, or read its file with read_table({option}=...)"
    return ValueError(f"The {rule} of {cell!r} is in doubt. {remedy}")


def find_share(numbers: np.ndarray) -> int | None:
    """The row of a number such as 0.5, if most percentages without their % lie within 1 of 0."""
    sizes = np.nan_to_num(np.abs(numbers))
    is_small = (sizes > 0) & (sizes <= 1)
    return int(is_small.argmax()) if 2 * is_small.sum() > np.count_nonzero(sizes) else None


def refuse_shares(vector: Vector, numbers: np.ndarray) -> None:
    """Refuse 0.5 for a column that had 50% in training, since it may mean 0.5% or 50%."""
    if not isinstance(vector, np.ndarray):
        factor = to_factor(vector)
        has_sign = np.array(
            [isinstance(cell, str | bytes) and "%" in decoded(cell) for cell in factor.values]
        )
        numbers = np.where(factor.spread(has_sign, np.float32) == 1, np.nan, numbers)
    if (row := find_share(numbers)) is not None:
        share = numbers[row]
        raise ValueError(
            f"It had percentages in training, so {share:g} may mean {share:g}% or "
            f"{100 * share:g}%. Pass it as text with a % sign"
        )
