"""Checks of whole arrays, dense or sparse, which copy nothing that is already fit for use."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from dendrum.schema.cells import COMPLEX_MESSAGE
from dendrum.schema.limits import MAX_FEATURES, MAX_ROWS, check_limit

# A NumPy array, or a CSR or CSC array of SciPy, which has no types to check.
Matrix: TypeAlias = np.ndarray | Any

# The types that kernels read, in this machine's byte order.
READABLE = frozenset(map(np.dtype, "?bBhHiIlLqQfd"))

# The test for infinity works on this many cells at a time, so its temporary stays in the cache.
_BLOCK_CELLS = 2**17


def as_array(values: Any, name: str) -> np.ndarray:
    """An array from nested sequences, in which numbers beside text stay numbers."""
    if isinstance(values, np.ndarray):
        return values if np.ma.is_masked(values) else np.asarray(values)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not a table with rows of equal length: {error}") from None
    if array.dtype.kind in "US":
        objects = np.asarray(values, dtype=object)
        if not all(isinstance(cell, str | bytes) for cell in objects.flat):
            return objects
    # NumPy rounds a list of integers to floats if some need uint64, which would merge long IDs.
    is_rounded = array.ndim == 1 and array.dtype.kind == "f" and (array >= 2.0**63).any()
    return np.asarray(values, dtype=object) if is_rounded and isinstance(values, list) else array


def by_rows(matrix: Matrix) -> Matrix:
    """A matrix whose rows are quick to take: a dense one as it is, and a sparse one as CSR."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()


def dense(matrix: Matrix) -> np.ndarray:
    """Any matrix as an array of float64, which is a copy only if it has to be."""
    return np.asarray(matrix if isinstance(matrix, np.ndarray) else matrix.toarray(), np.float64)


def check_shape(shape: tuple[int, ...]) -> None:
    """Refuse features that are not a table, are empty, or are past the limits."""
    if not shape:
        raise ValueError("X must be a 2D array, a data frame, a sparse matrix or a list of rows.")
    if len(shape) != 2:
        raise ValueError(
            f"X must be a 2D table of rows and columns, but has shape {shape}. Reshape your data "
            "with X.reshape(-1, 1) if it is one feature, or X.reshape(1, -1) if it is one row. "
            "From a data frame, select with double brackets, as in X[['age']] or X.iloc[[0]]."
        )
    if 0 in shape:
        things = "sample(s)" if shape[0] == 0 else "feature(s)"
        raise ValueError(
            f"X is empty: it has 0 {things} (shape={shape}) while a minimum of 1 is required."
        )
    check_limit("X", shape[0], "rows", MAX_ROWS)
    check_limit("X", shape[1], "features", MAX_FEATURES)


def float_type(*dtypes: DTypeLike) -> type:
    """float32 if it holds every value of these types exactly, and otherwise float64."""
    return np.float32 if all(np.can_cast(dtype, np.float32) for dtype in dtypes) else np.float64


def readable(array: np.ndarray) -> np.ndarray:
    """A real array as kernels can read it: the array itself, unless it is of a rare kind."""
    if isinstance(array, np.ma.MaskedArray):
        return np.ma.filled(array.astype(float_type(array.dtype)), np.nan)
    if array.dtype in READABLE and array.flags.aligned:
        return array
    native = array.dtype.newbyteorder("=")
    return array.astype(native if native in READABLE else float_type(native))


def canonical(X: Any) -> Matrix:
    """Any sparse matrix as CSR or CSC of floats, with valid, sorted and distinct indices."""
    from scipy import sparse

    if X.dtype.kind == "c":
        raise ValueError(f"{COMPLEX_MESSAGE} in X.")
    layout = sparse.csc_array if X.format == "csc" else sparse.csr_array
    try:
        X = X if X.format == "csc" else X.tocsr()
        # A new object on the same arrays, because SciPy's checks write to the one they check.
        parts = tuple(np.ascontiguousarray(part) for part in (X.data, X.indices, X.indptr))
        matrix = layout(parts, shape=X.shape)
        matrix.check_format(full_check=True)
        if matrix.nnz == 0 and matrix.indptr.any():
            raise ValueError("indptr points past the data")  # SciPy lets this through.
    except ValueError as error:
        raise ValueError(f"X is not a valid sparse matrix: {error}") from None
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    matrix.data = matrix.data.astype(float_type(matrix.dtype), copy=False)
    return matrix


def stack_columns(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Arrays of numbers side by side."""
    return np.array(columns, float_type(*{column.dtype for column in columns})).T


def mark_missing(matrix: Any, markers: Mapping[int, tuple[float, ...]]) -> Matrix:
    """A sparse matrix with NaN for the numbers that mean "missing" in each column."""
    if not any(markers.values()):
        return matrix
    from scipy import sparse

    by_column = sparse.csc_array(matrix, copy=True)
    for at, numbers in markers.items():
        cells = by_column.data[by_column.indptr[at] : by_column.indptr[at + 1]]
        cells[np.isin(cells, numbers)] = np.nan
    # A marker may be zero, and then the cells that aren't stored are missing too.
    if with_zero := [at for at, numbers in markers.items() if 0 in numbers]:
        rows, places = np.nonzero(by_column[:, with_zero].toarray() == 0)
        gaps = np.full(len(rows), np.nan, by_column.dtype), (rows, np.take(with_zero, places))
        by_column = by_column + sparse.csc_array(gaps, shape=by_column.shape)
    return canonical(by_column.asformat(matrix.format))


def infinite_column(matrix: Matrix) -> int | None:
    """The position of a column that holds infinity, if any does."""
    if not isinstance(matrix, np.ndarray):
        if not _has_infinity(matrix.data):
            return None
        return int(matrix.tocoo().col[np.isinf(matrix.data).argmax()])
    if matrix.dtype.kind != "f" or not _has_infinity(matrix):
        return None
    return next(index for index, column in enumerate(matrix.T) if _has_infinity(column))


def _has_infinity(values: np.ndarray) -> bool:
    if values.size <= _BLOCK_CELLS:
        return bool(np.count_nonzero(np.isinf(values)))
    blocks = np.nditer(values, ["external_loop", "buffered"], buffersize=_BLOCK_CELLS)
    return any(np.isinf(block).any() for block in blocks)
