import math
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.utils.class_weight import compute_sample_weight

from dendrum.schema.limits import MAX_CLASSES
from dendrum.schema.targets import (
    check_weights,
    class_weights,
    encode_groups,
    encode_labels,
    encode_values,
)

CONTAINERS = {
    "list": list,
    "array": np.array,
    "objects": lambda cells: np.array(cells, dtype=object),
    "column": lambda cells: [[cell] for cell in cells],
    "series": pd.Series,
    "nullable": lambda cells: pd.Series(cells).convert_dtypes(),
    "arrow-backed": lambda cells: pd.Series(cells).convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda cells: pd.Series(cells, dtype="category"),
    "frame": lambda cells: pd.DataFrame({"y": cells}).convert_dtypes(),
    "polars": pl.Series,
    "polars-frame": lambda cells: pl.DataFrame({"y": cells}),
    "arrow": lambda cells: pa.chunked_array([cells]),
    "arrow-table": lambda cells: pa.table({"y": cells}),
    "dictionary": lambda cells: pa.chunked_array([cells]).dictionary_encode(),
    "dictionary-table": lambda cells: pa.table({"y": pa.array(cells).dictionary_encode()}),
    "dictionary-series": lambda cells: pd.Series(
        pd.arrays.ArrowExtensionArray(pa.array(cells).dictionary_encode())
    ),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "labels", [["1", "0", "1"], [True, False, True], [2**60 + 1, 2**60, -1], ["only"] * 3]
)
def test_labels_come_back_as_they_were(container, labels):
    (classes,), codes = encode_labels(CONTAINERS[container](labels), 3)
    assert (codes.dtype, codes.shape) == (np.int32, (3, 1))
    assert repr(classes.tolist()) == repr(sorted(set(labels)))
    assert classes[codes[:, 0]].tolist() == labels
    assert classes.dtype != object or isinstance(labels[0], str)


@pytest.mark.parametrize(
    "labels", [[1, "1", "a"], [date(2020, 1, 2), date(2020, 1, 1)], [2.0, 1.0], [b"b", b"a"]]
)
def test_unusual_labels(labels):
    (classes,), codes = encode_labels(labels, len(labels))
    assert repr(classes[codes[:, 0]].tolist()) == repr(labels)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_each_output_keeps_its_type(library):
    classes, codes = encode_labels(library({"a": ["y", "x"], "b": [1, 5], "c": [True, True]}), 2)
    assert repr([each.tolist() for each in classes]) == "[['x', 'y'], [1, 5], [True]]"
    assert_array_equal(codes, [[1, 0, 0], [0, 1, 0]])


@pytest.mark.parametrize("container", CONTAINERS)
def test_values(container):
    values = encode_values(CONTAINERS[container]([1e9 + 0.5, -2.0]), 2)
    assert (values.dtype, values.tolist()) == (np.float64, [[1e9 + 0.5], [-2]])


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    ("encode", "cell"), [(encode_labels, "a"), (encode_labels, True), (encode_values, 1)]
)
def test_a_missing_target(container, encode, cell):
    with pytest.raises(ValueError, match=r"y contains NaN .* 1 row.* row 1"):
        encode(CONTAINERS[container]([cell, None, cell]), 3)


@pytest.mark.parametrize("encode", [encode_labels, encode_values])
@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y to be passed, but the target y is None"),
        ([1, 2, 3], "X has 2 rows, but y has 3"),
        (1, "y should be a 1d array"),
        (np.ones((2, 0)), "y should be a 1d array"),
        (np.ones((2, 1, 1)), "y should be a 1d array"),
        ([1, math.inf], "y contains infinity"),
        (np.ma.masked_equal([1, 2], 2), "y contains NaN"),
        ([1, 1j], "Complex data not supported"),
        ([{}, {}], "y"),
        (sparse.csr_array(np.eye(2)), "sparse"),
    ],
)
def test_bad_targets(encode, y, message):
    with pytest.raises(ValueError, match=message):
        encode(y, 2)


def test_targets_for_the_other_task():
    with pytest.raises(ValueError, match="Unknown label type: continuous"):
        encode_labels([0.5, 1], 2)
    with pytest.raises(ValueError, match=r"y.*'cat'"):
        encode_values(["cat", "dog"], 2)


def test_limits():
    assert encode_values([-1e150], 1) == -1e150
    with pytest.raises(ValueError, match=r"y .* limit is 1e\+150"):
        encode_values([-1e151], 1)
    with pytest.raises(ValueError, match="classes, but the limit is 1,048,576"):
        encode_labels(np.arange(MAX_CLASSES + 1), MAX_CLASSES + 1)


def test_weights_are_a_copy():
    given = np.array([0.0, 2.0])
    assert_array_equal(check_weights(given, 2), given)
    assert not np.shares_memory(check_weights(given, 2), given)
    assert_array_equal(check_weights(3, 2), [3, 3])
    assert check_weights(None, 2) is None


@pytest.mark.parametrize(
    "weights", [[1, -1], [0, 0], [1, math.nan], [1, math.inf], [1], [[1], [1]], ["a", "b"], -1]
)
def test_bad_weights(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        check_weights(weights, 2)


def test_weights_need_a_finite_sum():
    with pytest.raises(ValueError, match="sum of sample_weight"):
        check_weights([1e308, 1e308], 2)
    with pytest.raises(ValueError, match="sum of class_weight"):
        class_weights({0: 1e308, 1: 1e308}, *encode_labels([0, 1], 2), None)


@pytest.mark.parametrize(
    ("y", "rule"),
    [
        (["0", "1", "1"], "balanced"),
        (["0", "1", "1"], {"0": 5}),
        ([True, False, True], {True: 0.5, False: 2}),
        ([0, 1, 1], {0: 2, 1: 3, 2: 4}),
        ([[0, 1], [1, 1], [1, 2]], "balanced"),
        ([[0, 1], [1, 1], [1, 2]], [{0: 2}, {1: 3, 2: 5}]),
    ],
)
def test_class_weights_agree_with_scikit_learn(y, rule):
    # scikit-learn 1.6 mistakes labels such as "0" for integers.
    expected = [5, 1, 1] if rule == {"0": 5} else compute_sample_weight(rule, y)
    assert_allclose(class_weights(rule, *encode_labels(y, 3), None), expected)


def test_balancing_counts_weights_as_repeated_rows():
    factors = class_weights("balanced", *encode_labels([0, 1, 2], 3), np.array([3.0, 1.0, 0.0]))
    assert_allclose(factors, [2 / 3, 2, 0])


@pytest.mark.parametrize("rule", ["even", 3, {"0": 1}, {0: -1}, {0: 0, 1: 0}, [{}, {}], {0: "a"}])
def test_bad_class_weights(rule):
    with pytest.raises(ValueError, match="class_weight"):
        class_weights(rule, *encode_labels([0, 1], 2), None)


def test_groups():
    assert encode_groups(None, 3) is None
    assert_array_equal(encode_groups(pd.Series(["b", "a", "b"]), 3), [1, 0, 1])
    assert encode_groups([0.5, 0.25, 0.5], 3).dtype == np.int32
    for groups in ([1, 2], ["a", None, "b"], np.ones((3, 2))):
        with pytest.raises(ValueError, match="groups"):
            encode_groups(groups, 3)
