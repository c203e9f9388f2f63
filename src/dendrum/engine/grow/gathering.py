"""Fetching one feature's codes for the rows of a node, from a dense table or a sparse one."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Bools, Ints, Longs
from dendrum._jit import by_type, inline, leading_zeros, widen
from dendrum.engine.binning.codes import BinnedData, DenseCodes
from dendrum.simd import lanes

NO_CODE = -1
# A node whose rows take no more than this stays in the cache, so it reads the codes row by row.
_SMALL_NODE_BYTES, _CACHE_LINE = 2**19, 64
_CACHE_BYTES, _MAX_BY_ROW_BYTES = 2**20, 2**25
# Finding a drawn feature constant costs about as much as listing this many cells of some rows.
_CELLS_PER_DRAW = 16
NOT_BY_ROW = np.empty((0, 2), np.uint8)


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


class SparseScratch(NamedTuple):
    """Each row's number, the gathered codes with their rows' indices, and a flag for each feature.

    A node numbers its rows from ``span[0]`` up to ``span[1]``, going on from the node before. So a
    row of any other node has a lower number. ``is_listed`` is false between uses.
    """

    numbers: Longs
    span: Longs
    index_of_code: Ints
    listed: Ints
    is_listed: Bools


class SparseColumns(NamedTuple):
    """`SparseCodes`, and room to gather them."""

    starts: Longs
    rows: Ints
    codes: Ints
    zeros: Ints
    row_starts: Longs
    row_features: Ints
    scratch: SparseScratch
    positions: Ints


Columns = DenseColumns | SparseColumns


class Gathered(NamedTuple):
    """How many codes a `gather` listed, the code of all the other rows, and the range of both."""

    length: int
    zero: int
    low: int
    high: int


def codes_by_row(binned: BinnedData, n_rows: int) -> NDArray[np.uint8]:
    """A copy of dense codes row by row, all as wide as the widest, where that pays.

    In a column, each row of a small node lies in its own cache line. Row by row, a few lines
    hold all the features, for all the levels that are still to come.
    """
    if not isinstance(binned.codes, DenseCodes):
        return NOT_BY_ROW
    buffer, widths = binned.codes
    width = int(widths.max())
    fits_cache = n_rows * int(widths.sum()) <= _CACHE_BYTES
    if width > 2 or fits_cache or n_rows * len(widths) * width > _MAX_BY_ROW_BYTES:
        return NOT_BY_ROW
    by_row = np.empty((n_rows, -(-len(widths) * width // 2) * 2), np.uint8)
    cells = by_row.view(f"u{width}")[:, : len(widths)]
    step = max(64, _CACHE_BYTES // 4 // len(widths))
    for first in range(0, n_rows, step):
        rows = slice(first, min(first + step, n_rows))
        cells[rows] = np.where(
            widths[:, None] == 1, buffer[:, rows], buffer.view(np.uint16)[:, rows]
        ).T
    return by_row


def open_columns(binned: BinnedData, by_row: Any, n_rows: int, positions: Ints) -> Columns:
    """One thread's view of the binned table. ``by_row`` is from `codes_by_row`, or `NOT_BY_ROW`."""
    if isinstance(binned.codes, DenseCodes):
        buffer, widths = binned.codes
        views = buffer, buffer.view(np.uint16), buffer.view(np.int32)
        shorts = by_row.view(np.uint16)[: len(by_row) * (widths.max() == 2)]
        small_node = _SMALL_NODE_BYTES // max(_CACHE_LINE, by_row.shape[1]) if len(by_row) else 0
        return DenseColumns(
            widths, *views, by_row, shorts, small_node, binned.level_starts, positions
        )
    length, n_features = lanes.padded(n_rows), len(binned.codes.zeros)
    scratch = SparseScratch(
        np.zeros(n_rows, np.int64),
        np.ones(2, np.int64),
        np.empty(length, np.int32),
        np.empty(length, np.int32),
        np.zeros(n_features, np.bool_),
    )
    return SparseColumns(*binned.codes, scratch, positions)


@by_type
def enter_node(columns: Columns, rows: Ints) -> None:
    """Get ready to gather for a node with these rows, which ascend."""


@by_type
def list_nonzero(columns: Columns, rows: Ints, max_features: int, found: Ints) -> int:
    """List the features that aren't zero in all the rows, if that pays. Count the others."""
    return 0


@by_type
def gather(columns: DenseColumns, feature: int, rows: Ints, codes: Ints) -> Gathered:
    """Copy the rows' codes of one feature into ``codes``.

    A sparse table lists only the rows that aren't zero. The last lanes are filled with repeats, so
    that no loop needs a mask.
    """
    gathered = gather_stored(columns, feature, rows, codes)
    first = columns.level_starts[feature]
    n_levels = columns.level_starts[feature + 1] - first
    if n_levels == 0:
        return gathered
    for i in range(len(rows)):
        if codes[i] < n_levels:
            codes[i] = columns.positions[first + codes[i]]
    return _survey(codes[: len(rows)], NO_CODE)


@inline
def gather_stored(columns: DenseColumns, feature: int, rows: Ints, codes: Ints) -> Gathered:
    """As `gather`, but a category's codes are its levels, and not their positions in a tree."""
    if len(rows) <= columns.small_node:
        if len(columns.row_shorts):
            return _take(columns.row_shorts[:, feature], rows, codes)
        return _take(columns.row_bytes[:, feature], rows, codes)
    if columns.widths[feature] == 1:
        return _take(columns.bytes[feature], rows, codes)
    if columns.widths[feature] == 2:
        return _take(columns.shorts[feature], rows, codes)
    return _take(columns.words[feature], rows, codes)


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
    numbers, span = columns.scratch.numbers, columns.scratch.span
    first = span[0] = span[1]
    span[1] += len(rows)
    for index in range(len(rows)):
        numbers[rows[index]] = first + index


@list_nonzero.register(SparseColumns)
def _list_nonzero(columns: SparseColumns, rows: Ints, max_features: int, found: Ints) -> int:
    # A few short texts have so few words that nearly every draw would be in vain.
    starts, is_listed = columns.row_starts, columns.scratch.is_listed
    n_cells = len(rows) * (len(columns.rows) / (len(starts) - 1))
    if n_cells > min(_CELLS_PER_DRAW * max_features, len(is_listed) >> 1):
        return 0
    n_found = 0
    for row in rows:
        for feature in columns.row_features[starts[row] : starts[row + 1]]:
            found[n_found] = feature
            n_found += not is_listed[feature]
            is_listed[feature] = True
    for feature in found[:n_found]:
        is_listed[feature] = False
    return len(is_listed) - n_found


@gather.register(SparseColumns)
def _gather_sparse(columns: SparseColumns, feature: int, rows: Ints, codes: Ints) -> Gathered:
    start, stop = columns.starts[feature], columns.starts[feature + 1]
    numbers, span, index_of_code, _, _ = columns.scratch
    n_listed, zero = 0, widen(columns.zeros[feature])
    if stop - start <= len(rows) * (64 - leading_zeros(stop - start)):
        # Most words of a text are so rare that one turn takes all their cells, with no branch.
        lows = highs = lanes.full(zero, np.int32)
        for first in range(start, stop, lanes.LANES):
            indices = lanes.gather(numbers, columns.rows, first) - span[0]
            some = lanes.load(columns.codes, first)
            inside = (indices > -1) & lanes.first(stop - first)
            chosen = lanes.bits(inside)
            lanes.store(codes, n_listed, lanes.to_front(chosen, some))
            lanes.store(
                index_of_code, n_listed, lanes.to_front(chosen, lanes.convert(indices, np.int32))
            )
            some = lanes.where(inside, some, zero)
            lows, highs = lanes.minimum(lows, some), lanes.maximum(highs, some)
            n_listed += lanes.count(chosen)
        if n_listed < len(rows):
            lanes.store(codes, n_listed, lanes.full(zero, np.int32))
            return Gathered(n_listed, zero, lanes.lowest(lows), lanes.highest(highs))
    else:
        for index in range(len(rows)):
            start = last_at_most(columns.rows, start, stop, rows[index])
            codes[n_listed], index_of_code[n_listed] = columns.codes[start], index
            n_listed += columns.rows[start] == rows[index]
    if n_listed == 0:
        return Gathered(n_listed, zero, zero, zero)
    return _survey(codes[:n_listed], zero if n_listed < len(rows) else NO_CODE)


@index_in_node.register(SparseColumns)
def _index_in_sparse_node(columns: SparseColumns, listed: int) -> int:
    return columns.scratch.index_of_code[listed]


@by_type
def gather_all(columns: Columns, feature: int, rows: Ints, codes: Ints) -> None:
    """Put the code of every row at its index."""
    gather(columns, feature, rows, codes)


@gather_all.register(SparseColumns)
def _gather_all_sparse(columns: SparseColumns, feature: int, rows: Ints, codes: Ints) -> None:
    listed, index_of_code = columns.scratch.listed, columns.scratch.index_of_code
    n_listed = gather(columns, feature, rows, listed).length
    for first in range(0, len(rows), lanes.LANES):
        lanes.store(codes, first, lanes.full(columns.zeros[feature], np.int32))
    for index in range(n_listed):
        codes[index_of_code[index]] = listed[index]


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
