"""Replacing each value by its *code*: its rank among the distinct values of its column.

The column ``[3.5, 0.2, nan, 3.5, 9.0]`` gets the codes ``[1, 0, 3, 1, 2]``, since a missing value
takes the code after the last. Trees grow on the codes, and `BinEdges` turns a cut between two
codes back into a threshold. A category's codes are its levels.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, issparse

from dendrum._arrays import Bools, Floats, Ints, Longs
from dendrum._jit import inline, kernel
from dendrum._threads import ordered_map
from dendrum.simd.lanes import LANES

# The most codes that 16 bits hold beside the missing one. Only exact search ever has more.
MAX_CODES = 2**16 - 1
# Columns are ranked in blocks of between these many cells, which stay in the cache between passes.
_LEAST_BLOCK_CELLS, _BLOCK_CELLS = 2**15, 2**18
# A hash table remembers where this many bits' worth of recent values went.
_RECENT_BITS = 14
# A sparse matrix that is this full, or this small, gets dense codes. They are faster to search.
_MAX_CELLS_PER_VALUE, _FEW_CELLS = 16, 2**16
_CACHE_BYTES = 2**22
_HASH_FACTOR = 0x2545F4914F6CDD1D


class BinEdges(NamedTuple):
    """Code ``c`` of feature ``f`` covers ``lows[i]`` to ``highs[i]``, at ``i = starts[f] + c``."""

    starts: Longs
    lows: Floats
    highs: Floats


class DenseCodes(NamedTuple):
    """A row of ``buffer`` for each feature, whose codes take ``widths[feature]`` bytes each."""

    buffer: NDArray[np.uint8]
    widths: NDArray[np.uint8]


class SparseCodes(NamedTuple):
    """The codes of the non-zero cells, column by column, and each column's code for zero.

    ``rows`` and ``codes`` are padded for lanes. The last two list the features of each row's
    non-zero cells.
    """

    starts: Longs
    rows: Ints
    codes: Ints
    zeros: Ints
    row_starts: Longs
    row_features: Ints


@dataclass(frozen=True, eq=False)
class BinnedData:
    """A table as codes. ``seen`` marks the levels, laid out by ``level_starts``, that a row has."""

    codes: DenseCodes | SparseCodes
    edges: BinEdges
    level_starts: Longs
    seen: Bools


def bin_columns(
    matrix: Any, n_levels: Longs, *, exact: bool, kept: Bools | None, n_threads: int
) -> BinnedData:
    """Bin a dense or sparse matrix. Rows outside the mask ``kept`` have no say in the edges."""
    level_starts = np.concatenate([[0], np.cumsum(n_levels)]).astype(np.int64)
    seen = np.zeros(level_starts[-1], np.bool_)
    n_rows, n_features = matrix.shape
    if issparse(matrix):
        if len(seen):
            raise ValueError("A sparse matrix can't have categorical features.")
        if n_rows * n_features > _MAX_CELLS_PER_VALUE * matrix.nnz + _FEW_CELLS:
            return BinnedData(*_rank_sparse(matrix, exact, kept), level_starts, seen)
        matrix = csc_array(matrix)

    wide = max(n_rows if exact else 0, n_levels.max()) > MAX_CODES
    # Narrow columns leave the end of their row untouched, and untouched pages cost no memory.
    buffer = np.zeros((n_features, -(-n_rows // 2) * (8 if wide else 4)), np.uint8)
    widths = np.empty(n_features, np.uint8)

    def rank_block(features: slice) -> BinEdges:
        block = matrix[:, features]
        values, starts, sources = _condense(block.toarray() if issparse(block) else block, kept)
        # A copy of float32 numbers sorts twice as fast.
        edges = _distinct(values.astype(np.result_type(matrix.dtype, np.float32)), starts)
        for column in np.flatnonzero(n_levels[features]):
            levels = edges.lows[edges.starts[column] : edges.starts[column + 1]]
            seen[level_starts[features.start + column] + levels.astype(np.int64)] = True
        edges = _adjust(edges, n_levels[features], exact)
        codes = np.empty(len(values), np.int32)
        _encode(values, starts, edges, codes)
        block_buffer = buffer[features]
        views = block_buffer, block_buffer.view(np.uint16), block_buffer.view(np.int32)
        _spread_codes(codes, starts, sources, widths[features], *views)
        return edges

    # A block's scratch is many times its size, so even a middling table goes in several.
    cells = min(_BLOCK_CELLS, max(_LEAST_BLOCK_CELLS, n_rows * n_features // 8))
    n_threads = n_threads if n_rows * n_features > _BLOCK_CELLS else 1
    step = max(1, cells // n_rows)
    blocks = [slice(first, first + step) for first in range(0, n_features, step)]
    parts = list(ordered_map(rank_block, blocks, min(n_threads, len(blocks))))
    return BinnedData(DenseCodes(buffer, widths), _join(parts), level_starts, seen)


def _rank_sparse(matrix: Any, exact: bool, kept: Bools | None) -> tuple[SparseCodes, BinEdges]:
    matrix = csc_array(matrix, dtype=np.float64, copy=True)
    if kept is not None:
        matrix.data[~kept[matrix.indices]] = 0
    matrix.eliminate_zeros()
    matrix.sort_indices()
    n_rows, n_features = matrix.shape
    starts = matrix.indptr.astype(np.int64)

    has_zero = np.diff(starts) < (n_rows if kept is None else kept.sum())
    lengths = np.diff(starts) + has_zero
    values = np.insert(matrix.data, starts[:-1][has_zero], 0.0)
    edges = _distinct(values, np.concatenate([[0], np.cumsum(lengths)]))
    edges = _adjust(edges, np.zeros(n_features, np.int64), exact)

    codes, zeros = np.zeros(matrix.nnz + LANES, np.int32), np.empty(n_features, np.int32)
    _encode(matrix.data, starts, edges, codes)
    _encode(np.zeros(n_features), np.arange(n_features + 1), edges, zeros)
    by_row = matrix.astype(np.bool_).tocsr()
    cells = by_row.indptr.astype(np.int64), by_row.indices.astype(np.int32)
    rows = np.pad(matrix.indices.astype(np.int32), (0, LANES))
    return SparseCodes(starts, rows, codes, zeros, *cells), edges


def _condense(block: Any, kept: Bools | None) -> tuple[Floats, Longs, Ints]:
    """Columns end to end with most repeats gone, their starts, and where each cell's value is.

    Sorting and searching are the cost of ranking, and most real columns are mostly repeats.
    """
    # Picking a large table's columns one by one would wait for memory at every row.
    if block.shape[0] * block.strides[0] > _CACHE_BYTES:
        block = np.ascontiguousarray(block)
    values = np.array(block.T, np.float64, order="C")
    if kept is not None:
        values[:, ~kept] = values[:, [kept.argmax()]]
    starts, sources = np.zeros(len(values) + 1, np.int64), np.empty(values.shape, np.int32)
    recent = np.zeros(2**_RECENT_BITS, np.int32)
    _drop_repeats(values.ravel().view(np.int64), recent, starts, sources)
    return values.ravel()[: starts[-1]], starts, sources


@kernel
def _drop_repeats(bits: Longs, recent: Ints, starts: Longs, sources: Ints) -> None:
    n_columns, n_rows = sources.shape
    end = 0
    for column in range(n_columns):
        start = end
        for row in range(n_rows):
            bits[end] = value = bits[column * n_rows + row]
            slot = (
                ((value ^ (value >> 32)) * _HASH_FACTOR) >> (64 - _RECENT_BITS)
            ) % 2**_RECENT_BITS
            source = recent[slot]
            if not (start <= source < end and bits[source] == value):
                source = recent[slot] = end
                end += 1
            sources[column, row] = source
        starts[column + 1] = end


@kernel
def _spread_codes(
    codes: Ints,
    starts: Longs,
    sources: Ints,
    widths: NDArray[np.uint8],
    bytes_: NDArray[np.uint8],
    shorts: NDArray[np.uint16],
    words: Ints,
) -> None:
    """Give each cell its code, in the narrowest type, which leaves the most in the cache."""
    for column in range(len(widths)):
        highest = 0
        for at in range(starts[column], starts[column + 1]):
            highest = max(highest, codes[at])
        if highest < 2**8:
            widths[column] = _take(codes, sources[column], bytes_[column])
        elif highest < 2**16:
            widths[column] = _take(codes, sources[column], shorts[column])
        else:
            widths[column] = _take(codes, sources[column], words[column])


@inline
def _take(codes: Ints, sources: Ints, out: NDArray[Any]) -> int:
    for row in range(len(sources)):
        out[row] = codes[sources[row]]
    return out.itemsize


def _distinct(ordered: Floats, starts: Longs) -> BinEdges:
    """The edges of columns that lie end to end, none empty. They are sorted in place."""
    for start, stop in pairwise(starts.tolist()):
        ordered[start:stop].sort()
    is_new = np.empty(len(ordered), np.bool_)
    np.not_equal(ordered[1:], ordered[:-1], out=is_new[1:])
    is_new[starts[:-1]] = True
    is_new &= ~np.isnan(ordered)
    counts = np.add.reduceat(is_new, starts[:-1], dtype=np.int64)
    values = ordered[is_new].astype(np.float64, copy=False)
    return BinEdges(np.concatenate([[0], np.cumsum(counts)]), values, values)


def _adjust(edges: BinEdges, n_levels: Longs, exact: bool) -> BinEdges:
    """Give each category a code for every level, and histogram search no more than 16 bits."""
    too_fine = (np.diff(edges.starts) > MAX_CODES) & (not exact)
    if not (too_fine.any() or n_levels.any()):
        return edges
    columns = []
    for column, values in enumerate(np.split(edges.lows, edges.starts[1:-1])):
        lows = highs = values
        if n_levels[column]:
            lows = highs = np.arange(n_levels[column], dtype=np.float64)
        elif too_fine[column]:
            ends = _ends_of_runs(values)
            lows, highs = values[np.append(0, ends + 1)], values[np.append(ends, -1)]
        columns.append(BinEdges(np.array([0, len(lows)]), lows, highs))
    return _join(columns)


def _ends_of_runs(values: Floats) -> Longs:
    """Where to cut too many distinct values into runs that each share a code.

    Even steps alone would blur what matters most, so both tails, the widest gaps and zero, which
    a sparse column leaves out, keep their own cuts.
    """
    n_gaps, n_tail, n_wide = len(values) - 1, 2048, 8192
    tails = np.r_[:n_tail, n_gaps - n_tail : n_gaps]
    gaps = np.diff(values)
    widest = np.flatnonzero(gaps > np.partition(gaps, -n_wide)[-n_wide])
    around_zero = np.clip(np.searchsorted(values, 0.0) - np.arange(2), 0, n_gaps - 1)
    n_even = MAX_CODES - 1 - 2 * n_tail - n_wide - len(around_zero)
    even = np.linspace(n_tail, n_gaps - n_tail, n_even).astype(np.int64)
    is_end = np.zeros(n_gaps, np.bool_)
    is_end[np.concatenate([tails, widest, around_zero, even])] = True
    return np.flatnonzero(is_end)


def _join(parts: list[BinEdges]) -> BinEdges:
    starts = np.concatenate([[0], *(np.diff(edges.starts) for edges in parts)]).cumsum()
    lows = highs = np.concatenate([edges.lows for edges in parts])
    if any(edges.highs is not edges.lows for edges in parts):
        highs = np.concatenate([edges.highs for edges in parts])
    return BinEdges(starts, lows, highs)


@kernel
def _encode(values: Floats, starts: Longs, edges: BinEdges, codes: Ints) -> None:
    """Find the code of each value of columns that lie end to end."""
    for column in range(len(starts) - 1):
        highs = edges.highs[edges.starts[column] : edges.starts[column + 1]]
        for first in range(starts[column], starts[column + 1], 256):
            last = min(first + 256, starts[column + 1])
            _search_together(highs, values[first:last], codes[first:last])


@inline
def _search_together(highs: Floats, values: Floats, codes: Ints) -> None:
    """Binary searches that advance in step, so that none waits for memory or for a branch."""
    for i in range(len(values)):
        codes[i] = len(highs) if np.isnan(values[i]) else 0
    n_candidates = len(highs)
    while n_candidates > 1:
        half = n_candidates // 2
        for i in range(len(values)):
            probe = min(codes[i] + half, len(highs)) - 1
            codes[i] += half * (highs[probe] < values[i])
        n_candidates -= half
