"""A few rows, encoded cell by cell. For one row, that is far quicker than any array operation.

Only cells whose meaning is beyond doubt are handled here. Any other is left to `columns`, which
defines the answers.
"""

import math
import re
from collections.abc import Callable, Sequence
from datetime import date, datetime
from functools import partial
from typing import Any

from dendrum.encoding.cells import is_missing, to_instant
from dendrum.encoding.columns import Column, marker_instants
from dendrum.encoding.levels import NO_LEVEL, LevelFinder
from dendrum.encoding.matrices import READABLE

_NUMBER_TYPES = frozenset({float, int, bool, *(dtype.type for dtype in READABLE)})
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,20}(\.[0-9]+)?")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:\d\d)?)?")

# The numbers of one row, with None for each cell that needs more care.
Row = Sequence[float | None]


class RowEncoder:
    """Encodes a row whose cells are in the model's order."""

    def __init__(self, columns: Sequence[Column], finders: Sequence[LevelFinder | None]) -> None:
        self._is_plain = [c.kind == "numeric" and not c.spelling.missing for c in columns]
        self._all_plain = all(self._is_plain)
        self._readers = list(map(_cell_reader, columns, finders))
        self._codes = [finder.codes if finder else {} for finder in finders]

    def encode(self, cells: Sequence[Any]) -> Row:
        """The number of each cell."""
        if self._all_plain and _NUMBER_TYPES.issuperset(map(type, cells)):
            return cells
        steps = zip(cells, self._is_plain, self._codes, self._readers, strict=True)
        # The two commonest cases, a number and a known label, are spared a function call.
        return [
            cell
            if is_plain and type(cell) in _NUMBER_TYPES
            else codes[cell]
            if type(cell) is str and cell in codes
            else read(cell)
            for cell, is_plain, codes, read in steps
        ]


def _cell_reader(column: Column, finder: LevelFinder | None) -> Callable[[Any], float | None]:
    spelling = column.spelling
    if finder is not None:
        return partial(_read_level, finder)
    if column.kind == "datetime":
        return partial(_read_date, marker_instants(spelling))
    return partial(_read_number, spelling.marker_numbers, spelling.decimal != ",")


def _read_level(finder: LevelFinder, cell: Any) -> float | None:
    held = type(cell)
    if held is str or held is int or held is bool or (held is float and math.isfinite(cell)):
        code = finder.find(cell)
        # An unseen level has to be counted, for the warning.
        return code if code >= 0 else math.nan if code == NO_LEVEL else None
    return math.nan if is_missing(cell) else None


def _read_number(markers: tuple[float, ...], has_point: bool, cell: Any) -> float | None:
    if type(cell) is str and has_point and _PLAIN_NUMBER.fullmatch(cell):
        cell = float(cell)
    if type(cell) in _NUMBER_TYPES:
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
