import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from dendrum.schema.limits import MAX_FEATURES, MAX_ROWS
from dendrum.schema.schema import learn_schema

VALUES = np.array([[1, 0, 1], [0, 0, 1]])


def encode(X):
    return learn_schema(VALUES)[0].encode(X)


def learn(X):
    return learn_schema(X)[1]


both_ways = pytest.mark.parametrize("read", [learn, encode])


@both_ways
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", "?bBhHiIqQfd")
def test_numeric_arrays_are_not_copied(read, dtype, order):
    X = VALUES.astype(dtype, order=order)
    assert read(X) is X


@both_ways
def test_a_memory_map_is_not_copied(read, tmp_path):
    np.save(tmp_path / "X.npy", VALUES.astype(np.float32))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert type(read(X)) is np.ndarray
    assert np.shares_memory(read(X), X)


@both_ways
@pytest.mark.parametrize(
    ("given", "expected"),
    [(">f8", "f8"), (">i2", "i2"), ("f2", "f4"), ("g", "f8"), ("O", "f8"), ("U3", "f8")],
)
def test_rare_types_become_native(read, given, expected):
    matrix = read(VALUES.astype(given))
    assert matrix.dtype == np.dtype(expected)
    assert_array_equal(matrix, VALUES)


@both_ways
def test_unaligned_memory_is_copied(read):
    X = np.frombuffer(bytes(49), np.float64, offset=1).reshape(2, 3)
    assert read(X).flags.aligned


@both_ways
@pytest.mark.parametrize("dtype", ["i8", "f4", "O", "m8[s]"])
def test_masked_cells_are_missing(read, dtype):
    matrix = read(np.ma.masked_array(VALUES.astype(dtype), VALUES == 0))
    assert type(matrix) is np.ndarray
    assert_array_equal(matrix, np.where(VALUES, 1, math.nan))


@both_ways
def test_lists_with_gaps(read):
    assert_array_equal(
        read([[1, None, pd.NA], (True, 2.5, "3")]), [[1, np.nan, np.nan], [1, 2.5, 3]]
    )


@both_ways
@pytest.mark.parametrize("container", [sparse.coo_array, sparse.coo_matrix])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
def test_sparse_formats_stay_sparse(read, container, layout):
    matrix = read(container(VALUES).asformat(layout))
    assert type(matrix) is (sparse.csc_array if layout == "csc" else sparse.csr_array)
    assert matrix.dtype == np.float64
    assert_array_equal(matrix.toarray(), VALUES)


def test_a_sparse_frame_stays_sparse():
    frame = pd.DataFrame(VALUES).astype(pd.SparseDtype(float, 0))
    assert_array_equal(learn(frame).toarray(), VALUES)
    frame[0] = pd.arrays.SparseArray([True, False])
    assert_array_equal(learn(frame).toarray(), VALUES)


def test_unsorted_and_repeated_entries_are_mended_in_a_copy():
    X = sparse.csr_matrix(([1.0, 2.0, 4.0], [2, 0, 2], [0, 3]), shape=(1, 3))
    before = pickle.dumps(X)
    matrix = learn(X)
    assert (matrix.indices.tolist(), matrix.data.tolist()) == ([0, 2], [2, 5])
    assert pickle.dumps(X) == before


@pytest.mark.parametrize(
    ("values", "part"), [(VALUES, "indices"), (VALUES, "indptr"), (0 * VALUES, "indptr")]
)
def test_indices_out_of_range_are_refused(values, part):
    X = sparse.csr_array(values)
    getattr(X, part)[1] = 99
    with pytest.raises(ValueError, match="X is not a valid sparse matrix"):
        learn(X)


def test_sparse_categories_are_refused():
    with pytest.raises(NotImplementedError, match="not supported with sparse"):
        learn_schema(sparse.csr_array(VALUES), [0])


@both_ways
@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.empty((0, 3)), r"0 sample\(s\)"),
        (np.empty((3, 0)), r"0 feature\(s\) \(shape=\(3, 0\)\) while a minimum of 1 is required."),
        (pd.DataFrame(), "X is empty"),
        (np.ones(3), "Reshape your data"),
        (pd.Series([1, 2, 3]), "Reshape your data"),
        (np.ones((1, 3, 1)), "2D"),
        (None, "X must be"),
        ([[1, 2, 3], [1]], "X is not a table with rows of equal length"),
        (VALUES * 1j, "Complex data not supported"),
        (sparse.csr_array(VALUES * 1j), "Complex data not supported"),
        (np.array([[1, math.nan, math.inf]]), "infinity in column 2"),
        (sparse.csr_array([[0, 1, math.inf]]), "infinity in column 2"),
        (sparse.csc_array([[0, 1, math.inf]]), "infinity in column 2"),
        (np.broadcast_to(0.0, (MAX_ROWS + 1, 3)), "rows, but the limit is 1,073,741,824"),
        (sparse.csr_array((1, MAX_FEATURES + 1)), "features, but the limit is 16,777,216"),
    ],
)
def test_bad_tables(read, X, message):
    with pytest.raises(ValueError, match=message):
        read(X)


def test_the_wrong_number_of_features():
    with pytest.raises(ValueError, match=r"X has 1 features, but \w+ is expecting 3 features as"):
        encode(np.ones((2, 1)))
