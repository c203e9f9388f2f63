"""A few rows, encoded cell by cell. For one row, that is far quicker than any array operation.

Only cells whose meaning is beyond doubt are handled here. Any other is left to `columns`, which
defines the answers.
"""

import math
import re
import struct
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from functools import cache, partial
from itertools import chain
from operator import call, getitem, pos
from types import NoneType
from typing import Any

import numpy as np

from dendrum.schema.cell_formats import CellFormat
from dendrum.schema.cells import is_missing, to_instant, to_number
from dendrum.schema.columns import Column, marker_instants
from dendrum.schema.levels import NO_LEVEL, LevelFinder
from dendrum.schema.matrices import READABLE

_NUMBER_TYPES: frozenset[type] = frozenset({float, int, bool, *(dtype.type for dtype in READABLE)})
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,20}(\.[0-9]+)?")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:\d\d)?)?")

# The numbers of one row, with None for each cell that needs more care.
Row = Sequence[float | None]
Reader = Callable[[Any], float | None]


class RowEncoder:
    """Encodes a row whose cells are in the model's order.

    Each column has a reader for each type of cell. Those of numbers, known levels and None are
    built-in functions, so that the usual row runs no Python code for its cells.
    """

    def __init__(self, columns: Sequence[Column]) -> None:
        self._all_plain = all(column.is_plain for column in columns)
        # A wide table's columns are mostly alike.
        readers = cache(_readers_by_type)
        self._readers = [
            readers(c.kind, c.cell_format, c.finder if c.kind == "categorical" else None)
            for c in columns
        ]

    def encode(self, cells: Sequence[Any]) -> Row:
        """The number of each cell."""
        if self._all_plain and _NUMBER_TYPES.issuperset(map(type, cells)):
            return cells
        return list(map(call, map(getitem, self._readers, map(type, cells)), cells))


def stack_rows(rows: Sequence[Row]) -> np.ndarray | None:
    """The matrix of some rows, or None unless every cell has a finite number or NaN."""
    cells: Any = rows[0] if len(rows) == 1 else list(chain.from_iterable(rows))
    matrix = np.empty((len(rows), len(rows[0])))
    # These two take half as long as `np.array` and `np.isinf`. A norm is infinite if any cell is.
    try:
        struct.pack_into(f"{len(cells)}d", matrix.data, 0, *cells)
    except struct.error:
        return None
    return None if math.hypot(*cells) == math.inf else matrix


class _Codes(dict[Any, float | None]):
    """The codes of a category's levels. Any other cell is read by the ``finder``."""

    def __init__(self, finder: LevelFinder) -> None:
        super().__init__({np.nan: finder.gap, **finder.codes})
        self._finder = finder

    def __missing__(self, cell: Any) -> float | None:
        return _read_level(self._finder, cell)


def _readers_by_type(
    kind: str, cell_format: CellFormat, finder: LevelFinder | None
) -> defaultdict[type, Reader]:
    general: Reader
    quick: dict[type, Reader] = {NoneType: {None: math.nan}.get}
    if finder is not None:
        general = partial(_read_level, finder)
        quick[NoneType] = {None: finder.gap}.get
        quick |= dict.fromkeys((str, np.str_, *_NUMBER_TYPES), _Codes(finder).__getitem__)
    elif kind == "datetime":
        general = partial(_read_date, marker_instants(cell_format))
    else:
        general = partial(_read_number, cell_format, cell_format.marker_numbers)
        if not (cell_format.missing or cell_format.needs_percent):
            # An int stays as it is, since it may be too large for a float.
            quick |= dict.fromkeys(_NUMBER_TYPES, float)
            quick[int] = pos
    return defaultdict(lambda: general, quick)


def _read_level(finder: LevelFinder, cell: Any) -> float | None:
    held = type(cell)
    if held is str or held is int or held is bool or (held is float and math.isfinite(cell)):
        code = finder.find(cell)
        # An unseen level has to be counted, for the warning.
        return code if code >= 0 else finder.gap if code == NO_LEVEL else None
    return finder.gap if is_missing(cell) else None


def _read_number(cell_format: CellFormat, markers: tuple[float, ...], cell: Any) -> float | None:
    if type(cell) is str and cell_format.decimal != "," and _PLAIN_NUMBER.fullmatch(cell):
        cell = float(cell)
    elif isinstance(cell, timedelta) and cell_format.time == "seconds":
        cell = to_number(cell)
    if type(cell) in _NUMBER_TYPES:
        if cell_format.needs_percent and 0 < abs(cell) <= 1:
            return None
        return math.nan if cell in markers else cell
    return math.nan if is_missing(cell) else None


def _read_date(markers: tuple[float, ...], cell: Any) -> float | None:
    if type(cell) is str and _ISO_DATE.fullmatch(cell):
        try:
            cell = datetime.fromisoformat(cell)
        except ValueError:
            return None
    if isinstance(cell, date):
        seconds = to_instant(cell)
        return math.nan if seconds in markers else seconds
    return math.nan if is_missing(cell) else None
