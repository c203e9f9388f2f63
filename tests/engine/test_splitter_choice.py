"""Which of the three searches a fit gets."""

from unittest import mock

import numpy as np
import pytest

from dendrum.engine.grow import grower, training_set
from tests.engine.growers import grow


def search_for(X, criterion="gini", search="random", **settings):
    with mock.patch.object(grower, "grow_batch", wraps=grower.grow_batch) as kernel:
        grow(X, np.arange(X.shape[0]) % 2, criterion, search, max_depth=1, **settings)
    return type(kernel.call_args.args[0]).__name__


def is_row_wise(X, **settings):
    return search_for(X, **settings) == "RowWise"


def table(n_features, n_values):
    return np.random.default_rng(0).integers(n_values, size=(50, n_features)) * 1.0


@pytest.mark.parametrize(
    ("n_features", "n_values", "settings", "expected"),
    [
        pytest.param(100, 9, {"max_features": 10}, True, id="numbers"),
        pytest.param(100, 9, {"max_features": 1}, False, id="one feature of many"),
        pytest.param(100, 2, {"max_features": 10}, False, id="one-hot"),
        pytest.param(16, 2, {"max_features": 2}, True, id="one-hot in one block"),
        pytest.param(100, 2, {"max_features": 50}, True, id="one-hot, half of them tried"),
        pytest.param(100, 2, {"max_features": 10, "min_rows_leaf": 5}, True, id="leaves of 5"),
        pytest.param(100, 2, {"max_features": 10, "criterion": "squared_error"}, True, id="means"),
    ],
)
def test_rows_are_copied_only_where_that_pays(n_features, n_values, settings, expected):
    assert is_row_wise(table(n_features, n_values), **settings) == expected


def test_a_table_that_outgrows_the_cache_goes_column_wise_sooner(monkeypatch):
    X = table(400, 9)
    assert is_row_wise(X, max_features=20)
    monkeypatch.setattr(training_set, "_CACHED_CELLS", X.size - 1)
    assert not is_row_wise(X, max_features=20)
    assert is_row_wise(X, max_features=25)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("settings", [{}, {"max_features": 1}, {"min_rows_leaf": 5}])
def test_a_forest_of_classes_is_cut_wise_whatever_its_limits(criterion, settings):
    assert search_for(table(100, 9), criterion, "histogram", **settings) == "CutWise"


def test_a_regression_is_row_wise_and_exact_search_column_wise():
    assert search_for(table(9, 9), "squared_error", "histogram") == "RowWise"
    assert search_for(table(9, 9), "gini", "exact") == "ColumnWise"
