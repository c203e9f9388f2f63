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


class Dense(NamedTuple):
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


class Sparse(NamedTuple):
    """`SparseCodes`, with each row's place in the node and the place of each gathered code."""

    starts: Longs
    rows: Ints
    codes: Ints
    zeros: Ints
    place_of_row: Ints
    place_of_code: Ints


Table = Dense | Sparse


class Listing(NamedTuple):
    """How many codes a `gather` listed, the code of all the other rows, and the range of both."""

    length: int
    zero: int
    low: int
    high: int


def open_table(ranks: BinnedData, n_rows: int, positions: Ints) -> Table:
    """One thread's view of a ranked table."""
    if isinstance(ranks.codes, DenseCodes):
        buffer, widths, by_row = ranks.codes
        views = buffer, buffer.view(np.uint16), buffer.view(np.int32)
        shorts = by_row.view(np.uint16)[: len(by_row) * (widths.max() == 2)]
        small_node = _SMALL_NODE_BYTES // max(_CACHE_LINE, by_row.shape[1]) if len(by_row) else 0
        return Dense(widths, *views, by_row, shorts, small_node, ranks.level_starts, positions)
    return Sparse(*ranks.codes, np.zeros(n_rows, np.int32), np.empty(n_rows, np.int32))


@by_type
def enter(table: Any, rows: Ints) -> None:
    """Get ready to gather for a node with these rows, which ascend."""


@by_type
def gather(table: Any, feature: int, rows: Ints, codes: Ints) -> Listing:
    """List the rows' codes, and fill the last lanes with repeats, so that no loop needs a mask."""
    if len(rows) <= table.small_node:
        if len(table.row_shorts):
            listing = _take(table.row_shorts[:, feature], rows, codes)
        else:
            listing = _take(table.row_bytes[:, feature], rows, codes)
    elif table.widths[feature] == 1:
        listing = _take(table.bytes[feature], rows, codes)
    elif table.widths[feature] == 2:
        listing = _take(table.shorts[feature], rows, codes)
    else:
        listing = _take(table.words[feature], rows, codes)
    first = table.level_starts[feature]
    n_levels = table.level_starts[feature + 1] - first
    if n_levels == 0:
        return listing
    for i in range(len(rows)):
        if codes[i] < n_levels:
            codes[i] = table.positions[first + codes[i]]
    return _survey(codes[: len(rows)], NO_CODE)


@by_type
def place_of(table: Any, listed: int) -> int:
    """The place in the node of the row that a code of the last `gather` belongs to."""
    return listed


@inline
def _take(column: NDArray[Any], rows: Ints, codes: Ints) -> Listing:
    lows = highs = filler = lanes.full(column[rows[0]], np.int32)
    for first in range(0, len(rows), lanes.LANES):
        present = lanes.first(len(rows) - first)
        some = lanes.where(present, lanes.gather(column, rows, first), filler)
        lanes.store(codes, first, some)
        lows, highs = lanes.minimum(lows, some), lanes.maximum(highs, some)
    return Listing(len(rows), NO_CODE, lanes.lowest(lows), lanes.highest(highs))


@inline
def _survey(codes: Ints, zero: int) -> Listing:
    """Fill the last lanes of codes that were listed one by one, and find their range."""
    lows = highs = lanes.full(codes[0] if zero == NO_CODE else zero, np.int32)
    lanes.store(codes, len(codes), lows)
    for first in range(0, len(codes), lanes.LANES):
        some = lanes.load(codes, first)
        lows, highs = lanes.minimum(lows, some), lanes.maximum(highs, some)
    return Listing(len(codes), widen(zero), lanes.lowest(lows), lanes.highest(highs))


@enter.register(Sparse)
def _enter_sparse(table: Sparse, rows: Ints) -> None:
    for place in range(len(rows)):
        table.place_of_row[rows[place]] = place


@gather.register(Sparse)
def _gather_sparse(table: Sparse, feature: int, rows: Ints, codes: Ints) -> Listing:
    cell, stop = table.starts[feature], table.starts[feature + 1]
    n_listed = 0
    search_steps = 64 - leading_zeros(stop - cell)
    if stop - cell <= len(rows) * search_steps:
        while cell < stop:
            # A row of another node has a stale place, which the second test finds out.
            place = table.place_of_row[table.rows[cell]]
            if place < len(rows) and rows[place] == table.rows[cell]:
                codes[n_listed], table.place_of_code[n_listed] = table.codes[cell], place
                n_listed += 1
            cell += 1
    else:
        for place in range(len(rows)):
            cell = last_at_most(table.rows, cell, stop, rows[place])
            if table.rows[cell] == rows[place]:
                codes[n_listed], table.place_of_code[n_listed] = table.codes[cell], place
                n_listed += 1
    return _survey(codes[:n_listed], table.zeros[feature] if n_listed < len(rows) else NO_CODE)


@place_of.register(Sparse)
def _place_of_sparse(table: Sparse, listed: int) -> int:
    return table.place_of_code[listed]


@inline
def gather_all(table: Table, feature: int, rows: Ints, codes: Ints) -> None:
    """Put the code of every row at its place."""
    n_listed, zero, _, _ = gather(table, feature, rows, codes)
    if zero != NO_CODE:
        for place in range(len(rows) - 1, -1, -1):
            is_listed = n_listed > 0 and place_of(table, n_listed - 1) == place
            n_listed -= is_listed
            codes[place] = codes[n_listed] if is_listed else zero


@inline
def last_at_most(ordered: NDArray[Any], start: int, stop: int, limit: float) -> int:
    """The last index from ``start`` up to ``stop`` whose value is at most a limit, or ``start``."""
    n_candidates = stop - start
    while n_candidates > 1:
        half = n_candidates >> 1
        start += half * (ordered[start + half] <= limit)
        n_candidates -= half
    return start
