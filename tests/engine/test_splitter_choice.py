"""Which of the two searches a fit gets."""

from unittest import mock

import numpy as np
import pytest

from dendrum.engine.grow import batch
from tests.engine.growers import grow


def is_row_wise(X, criterion="gini", **settings):
    y = np.arange(len(X)) % 2
    with mock.patch.object(batch, "make_row_table", wraps=batch.make_row_table) as make:
        grow(X, y, criterion, "histogram", max_depth=1, **settings)
    return make.called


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
def test_records_move_only_where_that_pays(n_features, n_values, settings, expected):
    assert is_row_wise(table(n_features, n_values), **settings) == expected


def test_a_table_that_outgrows_the_cache_goes_column_wise_sooner(monkeypatch):
    X = table(400, 9)
    assert is_row_wise(X, max_features=20)
    monkeypatch.setattr(batch, "_CACHED_CELLS", X.size - 1)
    assert not is_row_wise(X, max_features=20)
    assert is_row_wise(X, max_features=25)
