"""Finding the rows of a table that are equal in every column.

A saved model finds its out-of-bag rows by drawing again, so which rows tie may never change.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from dendrum._arrays import Bools, Ints

Hashes = NDArray[np.uint64]
# What a table's ties mean for a draw. `dendrum.fitting.ties` explains each, and tells them apart.
Ties = Literal["apart", "cells", "together", "counts"]

_ODD, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
_BLOCK_CELLS = 2**15


def find_ties(matrix: Any, kept: Bools | None = None) -> Ints:
    """A code that equal rows share. A row that isn't ``kept`` has one of its own."""
    hashes = hash_rows(matrix)
    if kept is not None:
        hashes[~kept] = np.flatnonzero(~kept) + 1
    return np.unique(hashes, return_inverse=True)[1].astype(np.int32)


def hash_rows(matrix: Any, columns: slice = slice(None)) -> Hashes:
    """The sum of `hash_cells` along each row, over some of the columns of a dense matrix."""
    hashes = np.zeros(matrix.shape[0], np.uint64)
    if issparse(matrix):
        cells = matrix.tocoo()
        np.add.at(hashes, cells.row, hash_cells(cells.data, cells.col))
        return hashes
    numbers = np.arange(matrix.shape[1])[columns]
    step = max(_BLOCK_CELLS // len(numbers), 1)
    for start in range(0, len(hashes), step):
        rows = slice(start, start + step)
        np.einsum("ij->i", hash_cells(matrix[rows, columns], numbers), out=hashes[rows])
    return hashes


def hash_cells(values: NDArray[Any], columns: Any) -> Hashes:
    """64 bits for each value in its column. A zero gives 0, so a sparse matrix can skip it."""
    # Adding zero makes -0.0 and 0.0 the same bits. NaN has many forms too.
    numbers = np.add(values, 0.0, dtype=np.float64)
    numbers[np.isnan(numbers)] = np.nan
    bits = numbers.view(np.uint64)
    for multiplier in (np.multiply(2 * columns + 1, _ODD, dtype=np.uint64, casting="unsafe"), _ODD):
        bits ^= bits >> _HALF
        bits *= multiplier
    bits ^= bits >> _HALF
    return bits
