"""Finding the rows of a table that are equal in every column.

A saved model finds its out-of-bag rows by drawing again, so which rows tie may never change.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Bools, Floats, Ints, Longs
from dendrum._jit import kernel
from dendrum.schema.libraries import is_sparse

Hashes = NDArray[np.uint64]
# What a table's ties mean for a draw. `dendrum.fitting.ties` explains each, and tells them apart.
Ties = Literal["apart", "cells", "together", "counts"]

_ODD, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
_NAN = np.uint64(0x7FF8 << 48)
_BLOCK_CELLS = 2**15
# The share of a table that may be copies of one row, and the number that always may.
_MOST_COPIES, _FEW_COPIES = 0.05, 10


def find_ties(matrix: Any, kept: Bools | None = None) -> Ints:
    """A code that equal rows share. A row that isn't ``kept`` has one of its own."""
    hashes = hash_rows(matrix)
    if kept is not None:
        hashes[~kept] = np.flatnonzero(~kept) + 1
    return np.unique(hashes, return_inverse=True)[1].astype(np.int32)


def find_copies(matrix: Any, kept: Bools | None = None) -> Ints:
    """Like `find_ties`, but a very common row, such as one of all gaps, is no copy of anything."""
    ties = find_ties(matrix, kept)
    is_common = np.bincount(ties)[ties] > max(_MOST_COPIES * len(ties), _FEW_COPIES)
    if not is_common.any():
        return ties
    ties[is_common] = len(ties) + np.flatnonzero(is_common)
    return np.unique(ties, return_inverse=True)[1].astype(np.int32)


def hash_rows(matrix: Any, columns: slice = slice(None)) -> Hashes:
    """The sum of `hash_cells` along each row, over some of the columns of a dense matrix."""
    hashes = np.zeros(matrix.shape[0], np.uint64)
    if is_sparse(matrix):
        cells = matrix.tocoo()
        np.add.at(hashes, cells.row, hash_cells(cells.data, cells.col))
        return hashes
    numbers = np.arange(matrix.shape[1], dtype=np.int64)[None, columns].copy()
    step = max(_BLOCK_CELLS // numbers.size, 1)
    for start in range(0, len(hashes), step):
        block = np.require(matrix[start : start + step, columns], np.float64, ["C", "A", "W"])
        _sum_hashes(block, numbers, hashes[start : start + step])
    return hashes


def hash_cells(values: NDArray[Any], columns: NDArray[Any]) -> Hashes:
    """64 bits for each value in its column. A zero gives 0, so a sparse matrix can skip it."""
    hashes = np.empty(values.size, np.uint64)
    numbers = np.broadcast_to(columns, values.shape).astype(np.int64, order="C")
    _sum_hashes(values.astype(np.float64, order="C").reshape(-1, 1), numbers.reshape(-1, 1), hashes)
    return hashes.reshape(values.shape)


@kernel
def _sum_hashes(values: Floats, columns: Longs, hashes: Hashes) -> None:
    """``columns`` has a row for each row of ``values``, or one for them all."""
    for row in range(len(values)):
        numbers, total = columns[min(row, len(columns) - 1)], np.uint64(0)
        for place in range(values.shape[1]):
            # Adding zero makes -0.0 and 0.0 the same bits. NaN has many forms too.
            value = values[row, place] + 0.0
            bits = np.float64(value).view(np.uint64) if value == value else _NAN
            bits = (bits ^ (bits >> _HALF)) * (np.uint64(2 * numbers[place] + 1) * _ODD)
            bits = (bits ^ (bits >> _HALF)) * _ODD
            total += bits ^ (bits >> _HALF)
        hashes[row] = total
