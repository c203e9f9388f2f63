"""Fetching one feature's codes for the rows of a node, from a dense table or a sparse one."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Ints, Longs
from dendrum._jit import by_type, inline, leading_zeros, widen
from dendrum.engine.binning.codes import BinnedData, DenseCodes
from dendrum.engine.simd import lanes

NO_CODE = -1
# A node whose rows take no more than this stays in the cache, so it reads the codes row by row.
_SMALL_NODE_BYTES, _CACHE_LINE = 2**19, 64


class DenseColumns(NamedTuple):
    """One buffer of codes seen at each width, and the current tree's order of the levels."""

    widths: NDArray[np.uint8]
    bytes: NDArray[np.uint8]
    shorts: NDArray[np.uint16]
    words: Ints
    row_bytes: NDArray[np.uint8]
    row_shorts: NDArray[np.uint16]
    small_node: int
    level_starts: Longs
    positions: Ints


class SparseColumns(NamedTuple):
    """`SparseCodes`, with each row's index in the node and the index of each gathered code."""

    starts: Longs
    rows: Ints
    codes: Ints
    zeros: Ints
    index_of_row: Ints
    index_of_code: Ints


Columns = DenseColumns | SparseColumns


class Gathered(NamedTuple):
    """How many codes a `gather` listed, the code of all the other rows, and the range of both."""

    length: int
    zero: int
    low: int
    high: int


def open_columns(binned: BinnedData, n_rows: int, positions: Ints) -> Columns:
    """One thread's view of the binned table."""
    if isinstance(binned.codes, DenseCodes):
        buffer, widths, by_row = binned.codes
        views = buffer, buffer.view(np.uint16), buffer.view(np.int32)
        shorts = by_row.view(np.uint16)[: len(by_row) * (widths.max() == 2)]
        small_node = _SMALL_NODE_BYTES // max(_CACHE_LINE, by_row.shape[1]) if len(by_row) else 0
        return DenseColumns(
            widths, *views, by_row, shorts, small_node, binned.level_starts, positions
        )
    return SparseColumns(*binned.codes, np.zeros(n_rows, np.int32), np.empty(n_rows, np.int32))


@by_type
def enter_node(columns: Columns, rows: Ints) -> None:
    """Get ready to gather for a node with these rows, which ascend."""


@by_type
def gather(columns: DenseColumns, feature: int, rows: Ints, codes: Ints) -> Gathered:
    """Copy the rows' codes of one feature into ``codes``.

    A sparse table lists only the rows that aren't zero. The last lanes are filled with repeats, so
    that no loop needs a mask.
    """
    if len(rows) <= columns.small_node:
        if len(columns.row_shorts):
            gathered = _take(columns.row_shorts[:, feature], rows, codes)
        else:
            gathered = _take(columns.row_bytes[:, feature], rows, codes)
    elif columns.widths[feature] == 1:
        gathered = _take(columns.bytes[feature], rows, codes)
    elif columns.widths[feature] == 2:
        gathered = _take(columns.shorts[feature], rows, codes)
    else:
        gathered = _take(columns.words[feature], rows, codes)
    first = columns.level_starts[feature]
    n_levels = columns.level_starts[feature + 1] - first
    if n_levels == 0:
        return gathered
    for i in range(len(rows)):
        if codes[i] < n_levels:
            codes[i] = columns.positions[first + codes[i]]
    return _survey(codes[: len(rows)], NO_CODE)


@by_type
def index_in_node(columns: Columns, listed: int) -> int:
    """The index in the node of the row that a code of the last `gather` belongs to."""
    return listed


@inline
def _take(column: NDArray[Any], rows: Ints, codes: Ints) -> Gathered:
    lows = highs = filler = lanes.full(column[rows[0]], np.int32)
    for first in range(0, len(rows), lanes.LANES):
        present = lanes.first(len(rows) - first)
        some = lanes.where(present, lanes.gather(column, rows, first), filler)
        lanes.store(codes, first, some)
        lows, highs = lanes.minimum(lows, some), lanes.maximum(highs, some)
    return Gathered(len(rows), NO_CODE, lanes.lowest(lows), lanes.highest(highs))


@inline
def _survey(codes: Ints, zero: int) -> Gathered:
    """Fill the last lanes of codes that were listed one by one, and find their range."""
    lows = highs = lanes.full(codes[0] if zero == NO_CODE else zero, np.int32)
    lanes.store(codes, len(codes), lows)
    for first in range(0, len(codes), lanes.LANES):
        some = lanes.load(codes, first)
        lows, highs = lanes.minimum(lows, some), lanes.maximum(highs, some)
    return Gathered(len(codes), widen(zero), lanes.lowest(lows), lanes.highest(highs))


@enter_node.register(SparseColumns)
def _enter_sparse(columns: SparseColumns, rows: Ints) -> None:
    for index in range(len(rows)):
        columns.index_of_row[rows[index]] = index


@gather.register(SparseColumns)
def _gather_sparse(columns: SparseColumns, feature: int, rows: Ints, codes: Ints) -> Gathered:
    cell, stop = columns.starts[feature], columns.starts[feature + 1]
    n_listed = 0
    search_steps = 64 - leading_zeros(stop - cell)
    if stop - cell <= len(rows) * search_steps:
        while cell < stop:
            # A row of another node has a stale index, which the second test finds out.
            index = columns.index_of_row[columns.rows[cell]]
            if index < len(rows) and rows[index] == columns.rows[cell]:
                codes[n_listed], columns.index_of_code[n_listed] = columns.codes[cell], index
                n_listed += 1
            cell += 1
    else:
        for index in range(len(rows)):
            cell = last_at_most(columns.rows, cell, stop, rows[index])
            if columns.rows[cell] == rows[index]:
                codes[n_listed], columns.index_of_code[n_listed] = columns.codes[cell], index
                n_listed += 1
    return _survey(codes[:n_listed], columns.zeros[feature] if n_listed < len(rows) else NO_CODE)


@index_in_node.register(SparseColumns)
def _index_in_sparse_node(columns: SparseColumns, listed: int) -> int:
    return columns.index_of_code[listed]


@inline
def gather_all(columns: Columns, feature: int, rows: Ints, codes: Ints) -> None:
    """Put the code of every row at its index."""
    n_listed, zero, _, _ = gather(columns, feature, rows, codes)
    if zero != NO_CODE:
        for index in range(len(rows) - 1, -1, -1):
            is_listed = n_listed > 0 and index_in_node(columns, n_listed - 1) == index
            n_listed -= is_listed
            codes[index] = codes[n_listed] if is_listed else zero


@inline
def last_at_most(ordered: NDArray[Any], start: int, stop: int, limit: float) -> int:
    """The last index from ``start`` up to ``stop`` whose value is at most a limit, or ``start``."""
    n_candidates = stop - start
    while n_candidates > 1:
        half = n_candidates >> 1
        start += half * (ordered[start + half] <= limit)
        n_candidates -= half
    return start


@inline
def clamp_codes(codes: Ints, low: int, high: int, missing: int, for_missing: int) -> None:
    """Bring the codes into a range, except the missing one, which becomes ``for_missing``."""
    for first in range(0, len(codes), lanes.LANES):
        some = lanes.load(codes, first)
        clamped = lanes.minimum(lanes.maximum(some, low), high)
        lanes.store(codes, first, lanes.where(some == missing, for_missing, clamped))
