import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from dendrum import RandomForestRegressor
from dendrum.inspection import _neighbors, neighbors


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("k", [1, 7, 150])
@pytest.mark.parametrize(("n_trees", "max_depth"), [(3, None), (300, 1)])
def test_equals_comparing_every_pair(mixed, n_trees, max_depth, k, monkeypatch):
    monkeypatch.setattr(_neighbors, "_ROWS_PER_TASK", 64)
    X, y = mixed
    forest = RandomForestRegressor(n_trees, max_depth=max_depth, n_jobs=2, random_state=0)
    leaves = forest.fit(X[:150], y[:150]).apply(X)
    proximities = (leaves[:, None] == leaves[:150]).mean(axis=2)
    nearest = np.argsort(-proximities, kind="stable")[:, :k]
    found = neighbors(forest, X[:150], X, k=k)
    assert_array_equal(found.indices, nearest)
    assert_array_equal(found.proximities, np.take_along_axis(proximities, nearest, axis=1))


@pytest.mark.filterwarnings("error")
def test_sparse_rows():
    X = np.random.default_rng(0).integers(3, size=(60, 5)).astype(float)
    forest = RandomForestRegressor(5, random_state=0).fit(X, X.sum(axis=1))
    assert_array_equal(neighbors(forest, csr_array(X), csr_array(X)), neighbors(forest, X, X))


def test_other_rows_are_searched_with_a_warning(mixed):
    X, y = mixed
    forest = RandomForestRegressor(5, random_state=0).fit(X, y)
    with pytest.warns(UserWarning, match="X_train isn't what the forest was fitted on"):
        assert neighbors(forest, X[10:20], X[13:14], k=1).indices.tolist() == [[3]]


@pytest.mark.parametrize("k", [0, 201, 1.5, None])
def test_k_is_checked(mixed, k):
    with pytest.raises(ValueError, match="'k' parameter must be an int from 1 to the 200 rows"):
        neighbors(RandomForestRegressor(2).fit(*mixed), mixed[0], mixed[0], k=k)
