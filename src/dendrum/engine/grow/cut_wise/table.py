"""The codes of a table, laid out for the search."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Bools, Ints, Longs
from dendrum._jit import by_type, inline, kernel, onward, span, widen
from dendrum.engine.binning.codes import BinnedData
from dendrum.engine.grow.gathering import DenseColumns
from dendrum.simd.lanes import padded

# AVX2 compares only signed numbers, so here the codes start from the lowest of those.
LOWEST, MISSING = -(2**15), 2**15 - 1
# This cut has only the missing values on its right.
TOP = MISSING - 1

Codes = NDArray[np.int16]

_CODES_IN_CACHE_LINE = 32
_TILE_CELLS = 2**13
# A larger table with short rows gains too little from a second layout to be worth its memory.
_MAX_TWICE_CELLS = 2**25
# Some places in the table are worked out in lanes of 32 bits.
MAX_CELLS = 2**32


class CodeTable(NamedTuple):
    """The ``codes`` row by row, and unless that takes too much memory, then column by column too.

    A node of more than ``column_rows`` rows reads the columns. ``by_class`` lists the rows in the
    order of their ``classes``, and both are padded for lanes.
    """

    codes: Codes
    column_rows: int
    n_codes: Longs
    has_gaps: Bools
    n_rows: int
    by_class: Ints
    classes: Ints

    @classmethod
    def of(cls, binned: BinnedData, columns: Any, labels: Ints) -> Self:
        """The table that all threads share."""
        n_rows, n_codes = len(labels), np.diff(binned.edges.starts)
        n_cells = n_rows * len(n_codes)
        has_columns = n_cells <= _MAX_TWICE_CELLS or len(n_codes) > 2 * _CODES_IN_CACHE_LINE
        codes = np.empty((1 + has_columns) * n_cells, np.int16)
        # A cache line of a column is worth reading if it holds more than one of the node's rows.
        column_rows = n_rows // _CODES_IN_CACHE_LINE if has_columns else n_rows
        by_class = np.zeros(padded(n_rows), np.int32)
        by_class[:n_rows] = np.argsort(labels.astype(np.int16), kind="stable")
        has_gaps = np.zeros(len(n_codes), np.bool_)
        table = cls(codes, column_rows, n_codes, has_gaps, n_rows, by_class, labels[by_class])
        _fill(table, columns)
        return table


class CodeReader(NamedTuple):
    """A row's code of a feature is ``codes[row * row_step + feature * feature_step]``."""

    codes: Codes
    row_step: int
    feature_step: int


@inline
def reader_for(table: CodeTable, n_rows: int) -> CodeReader:
    """The layout that is quicker to read for a node of this many rows."""
    if n_rows > table.column_rows:
        return CodeReader(onward(table.codes, len(table.codes) >> 1), 1, table.n_rows)
    return CodeReader(table.codes, len(table.n_codes), 1)


class SideBySide(CodeReader):
    """One feature's codes of a node's rows, side by side in the order of those."""


@by_type
def place_of(reader: CodeReader, rows: Ints, index: int) -> int:
    """Where one of some rows has its code in a column."""
    return rows[index] * reader.row_step


@place_of.register(SideBySide)
def _place_side_by_side(reader: SideBySide, rows: Ints, index: int) -> int:
    return index


@kernel
def _fill(table: CodeTable, columns: DenseColumns) -> None:
    tile_rows = _TILE_CELLS // len(table.n_codes) + 4 * _CODES_IN_CACHE_LINE
    for first in range(0, table.n_rows, tile_rows):
        for feature in range(len(table.n_codes)):
            rows = range(first, min(first + tile_rows, table.n_rows))
            table.has_gaps[feature] |= write_codes(table, columns, feature, rows)


@inline
def write_codes(table: CodeTable, columns: DenseColumns, feature: int, rows: Any) -> bool:
    """Write some rows' codes of a feature, and say whether any is missing.

    A category's codes are the positions of its levels in the current tree.
    """
    positions = span(
        columns.positions, columns.level_starts[feature], columns.level_starts[feature + 1]
    )
    if columns.widths[feature] == 1:
        return _write_codes(table, feature, columns.bytes[feature], positions, rows)
    return _write_codes(table, feature, columns.shorts[feature], positions, rows)


@inline
def _write_codes(table: CodeTable, feature: int, stored: Any, positions: Ints, rows: Any) -> bool:
    n_features, missing, has_gaps = len(table.n_codes), table.n_codes[feature], False
    by_row, has_columns = onward(table.codes, feature), table.column_rows < table.n_rows
    by_column = onward(table.codes, (n_features + feature) * table.n_rows * has_columns)
    for row in rows:
        code = widen(stored[row])
        if code < len(positions):
            # A level that is `UNSEEN` belongs only to rows that no tree has.
            code = LOWEST + max(widen(positions[code]), 0)
        else:
            has_gaps |= code == missing
            code = MISSING if code == missing else LOWEST + code
        by_row[row * n_features] = code
        if has_columns:
            by_column[row] = code
    return has_gaps
