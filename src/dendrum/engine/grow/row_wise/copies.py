"""Keeping each node's rows side by side in memory, with all that the search reads of them.

Each tree starts with a *copy* of each of its rows: its codes, its weight and its targets. A split
then swaps only the copies that lie on the wrong side::

    goes left?  yes  no   yes  yes  no   yes       four go left, so swap
                     ^                   ^         the second with the last

So nothing is ever gathered, a subtree stays in the cache, and a lopsided split costs little.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Ints, Longs
from dendrum._jit import inline, kernel, widen
from dendrum.engine.binning.codes import BinnedData
from dendrum.engine.grow.gathering import DenseColumns, gather_stored
from dendrum.engine.grow.row_wise.random_cuts import RANKS, FloatCodes
from dendrum.simd import lanes
from dendrum.simd.lanes import LANES, WIDE

# Codes in 16 bits, or for random cuts `FloatCodes` in 32.
Codes = NDArray[Any]

# Filling this many copies at a time keeps them in the fastest cache.
_FILL_ROWS = 256
# A larger table is not kept row by row as well. Each tree then reads its columns, which is slower.
_MAX_SHARED_CELLS = 2**25


class RowTable(NamedTuple):
    """How codes are laid out in copies, and unless ``codes`` is empty, those of all the rows.

    Column ``j`` holds feature ``features[j]``. Each block of 16 columns is stored row by row, and
    starts ``block_size`` codes after the one before. Missing values have the code ``missing``.
    Unless ``floats`` is `RANKS`, every other code is replaced by its entry there. ``starts`` are
    those of the `BinEdges`.
    """

    codes: Codes
    block_size: int
    features: Ints
    missing: int
    starts: Longs
    floats: FloatCodes


def make_row_table(binned: BinnedData, columns: Any, n_rows: int, floats: FloatCodes) -> RowTable:
    """The table that all threads share."""
    n_codes, dtype = np.diff(binned.edges.starts), np.uint16 if floats is RANKS else np.int32
    # Blocks that lay a power of two apart would compete for the same part of the cache.
    block_size = (lanes.padded(n_rows) // 4 * 4 + 2) * WIDE
    size = block_size * -(-len(n_codes) // WIDE)
    n_rows, size = (n_rows, size) if size <= _MAX_SHARED_CELLS else (0, 0)
    # A block of features with few values each has few cuts to try.
    features = np.argsort(n_codes, kind="stable").astype(np.int32)
    codes, missing = lanes.aligned(size, dtype), int(np.iinfo(dtype).max)
    table = RowTable(codes, block_size, features, missing, binned.edges.starts, floats)
    rows = np.pad(np.arange(n_rows, dtype=np.int32), (0, WIDE))[:n_rows]
    _fill_table(table, columns, rows, np.empty(lanes.padded(_FILL_ROWS), np.int32))
    return table


@inline
def column_start(table: RowTable, column: int) -> int:
    """Where a column's code of the first copy is. Those of the others follow 16 apart."""
    return (column >> 4) * table.block_size + (column & (WIDE - 1))


@kernel
def _fill_table(table: RowTable, columns: DenseColumns, rows: Ints, scratch: Ints) -> None:
    for first in range(0, len(rows), _FILL_ROWS):
        some, out = rows[first : first + _FILL_ROWS], table.codes[first * WIDE :]
        for column in range(len(table.features)):
            _write_column(table, column, columns, some, out, scratch)


class RowCopies(NamedTuple):
    """The codes, ``weights`` and ``targets[output, index]`` of a tree's rows, in node order.

    The columns in ``rewritten`` are not copied from the shared table. Categories are among them,
    since each tree has its own order of their levels.
    """

    codes: Codes
    weights: Ints
    targets: NDArray[Any]
    rewritten: Longs

    @classmethod
    def allocate(cls, table: RowTable, targets: NDArray[Any], ordered_features: Longs) -> Self:
        """One thread's arrays."""
        length = lanes.padded(targets.shape[1])
        is_rewritten = np.isin(table.features, ordered_features) | (len(table.codes) == 0)
        return cls(
            lanes.aligned(
                table.block_size * -(-len(table.features) // WIDE), table.codes.dtype.type
            ),
            np.zeros(length, np.int32),
            np.zeros((len(targets), length), targets.dtype),
            np.flatnonzero(is_rewritten),
        )


@inline
def load_codes(
    copies: RowCopies, table: RowTable, columns: DenseColumns, rows: Ints, scratch: Ints
) -> None:
    """Fill in the codes of a tree's rows."""
    for first in range(0, len(rows), _FILL_ROWS):
        some, out = rows[first : first + _FILL_ROWS], copies.codes[first * WIDE :]
        for block in range(0, len(table.codes), table.block_size):
            for index in range(len(some)):
                codes = lanes.load_wide(table.codes, block + some[index] * WIDE)
                lanes.store(out, block + index * WIDE, codes)
        for column in copies.rewritten:
            _write_column(table, column, columns, some, out, scratch)


@inline
def _write_column(
    table: RowTable, column: int, columns: DenseColumns, rows: Ints, out: Codes, codes: Ints
) -> None:
    feature = widen(table.features[column])
    gather_stored(columns, feature, rows, codes)
    first, stop = table.starts[feature], table.starts[feature + 1]
    positions = columns.positions[columns.level_starts[feature] : columns.level_starts[feature + 1]]
    at = column_start(table, column)
    for index in range(len(rows)):
        code = widen(codes[index])
        if code == stop - first:
            code = table.missing
        else:
            # A level that is `UNSEEN` belongs only to rows that no tree has.
            code = max(positions[code], 0) if len(positions) else code
            code = table.floats.codes[first + code] if len(table.floats.codes) else code
        out[at + index * WIDE] = code


@inline
def load_weights(copies: RowCopies, start: int, rows: Ints, weights: Longs) -> None:
    """Fill in the weights of some rows, whose copies begin at ``start``."""
    for index in range(len(rows)):
        copies.weights[start + index] = weights[rows[index]]


@inline
def load_targets(copies: RowCopies, rows: Ints, targets: NDArray[Any]) -> None:
    """Fill in the targets of a tree's rows."""
    for output in range(len(targets)):
        for index in range(len(rows)):
            copies.targets[output, index] = targets[output, rows[index]]


@inline
def copy_column(codes: Codes, n_rows: int, out: Ints) -> None:
    """Gather one column's codes of some rows."""
    for first in range(0, n_rows, LANES):
        lanes.store(out, first, lanes.load_every(codes, first * WIDE, WIDE))


@inline
def swap_copies(copies: RowCopies, block_size: int, rows: Ints, a: int, b: int) -> None:
    """Let two copies change places, and their ``rows`` with them."""
    codes, weights, targets, _ = copies
    rows[a], rows[b], weights[a], weights[b] = rows[b], rows[a], weights[b], weights[a]
    # Loops that test at their end are not unrolled, which would cost more than their one turn.
    output = block = 0
    while True:
        targets[output, a], targets[output, b] = targets[output, b], targets[output, a]
        output += 1
        if output >= len(targets):
            break
    while True:
        ours = lanes.load_wide(codes, block + a * WIDE)
        lanes.store(codes, block + a * WIDE, lanes.load_wide(codes, block + b * WIDE))
        lanes.store(codes, block + b * WIDE, ours)
        block += block_size
        if block >= len(codes):
            break
