"""The index of each leaf's rows, against the leaves that prediction finds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dendrum import RandomForestRegressor
from dendrum.model.holder import record_of
from dendrum.model.leaf_index import index_leaves


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("share", [None, 0.3])
def test_each_leaf_lists_its_rows_in_order(n_jobs, share):
    random = np.random.default_rng(0)
    X, y = random.random((60, 3)), random.random(60)
    forest = RandomForestRegressor(5, min_samples_leaf=3, random_state=0).fit(X, y)
    trees, nodes = record_of(forest).trees, forest.apply(X)
    chosen = random.random((5, 60)) < (share or 1)
    index = index_leaves(trees, X, n_jobs, chosen if share else None)
    payloads = trees.leaf_payloads()[nodes + trees.node_starts[:-1]].T
    expected = [np.nonzero((payloads == leaf) & chosen)[1] for leaf in range(len(index.sizes))]
    assert_array_equal(index.sizes, list(map(len, expected)))
    assert_array_equal(index.rows, np.concatenate(expected))
    assert_allclose(index.totals(y), [y[rows].sum() for rows in expected])
