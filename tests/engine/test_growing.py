from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.tree import DecisionTreeRegressor

from dendrum.engine.grow import gathering, training_set
from dendrum.engine.grow.pruning import pruning_path
from dendrum.model.predict.traversal import predict
from dendrum.model.trees.tree import feature_importances, unpack_tree
from tests.engine.growers import (
    SEEDS,
    assert_every_node_is_optimal,
    assert_same_trees,
    grow,
    random_table,
    rows_of_nodes,
)

CRITERIA = ["gini", "entropy", "squared_error", "poisson", "absolute_error"]


@pytest.fixture
def column_wise(monkeypatch):
    """The row-wise search breaks ties in its own way, and has its own tests."""
    monkeypatch.setattr(training_set, "_fits_lanes", lambda *_: False)


@pytest.mark.parametrize("criterion", CRITERIA)
@given(SEEDS, st.integers(1, 20), st.sampled_from([2, 6, 60]), st.sampled_from([1, 1, 3]))
def test_exact_splits_equal_brute_force(criterion, seed, n_rows, n_values, min_rows):
    X, y, w = random_table(seed, criterion, n_rows, n_values, 2)
    share = [0, 0, 0.1234][seed % 3]
    limits = {"min_rows_leaf": min_rows, "min_weight_fraction_leaf": share}
    forest = grow(X, y, criterion, weights=w, **limits)
    assert_every_node_is_optimal(
        forest, criterion, X, y, w, min_rows=min_rows, min_weight=share * w.sum()
    )


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    ("n_rows", "n_values"),
    [(100, 30), (150, 200), (330, 10**6)],
    ids=["few bins", "many bins", "sorted sweep"],
)
def test_each_way_of_searching_equals_brute_force(criterion, n_rows, n_values):
    X, y, w = random_table(n_rows, criterion, n_rows, n_values, 1)
    X[::9] = np.nan
    assert_every_node_is_optimal(
        grow(X, y, criterion, weights=w, min_rows_leaf=12), criterion, X, y, w, min_rows=12
    )


@pytest.mark.parametrize(
    ("criterion", "n_targets"),
    [*product(["gini", "entropy"], [2, 3, 4, 7]), ("squared_error", 9), ("poisson", 9)],
)
@pytest.mark.parametrize(("n_rows", "n_values"), [(901, 12), (701, 70)])
def test_large_nodes_equal_brute_force(criterion, n_targets, n_rows, n_values):
    """Many rows to a bin fill copies of the histogram.

    Two classes have a load of their own. They and one mean have two sums, which have a scan of
    their own where there is no limit and no missing value, as in the first column.
    """
    random = np.random.default_rng(n_targets)
    X = random.integers([n_values, 4], size=(n_rows, 2)) * 1.0
    y = 1 + random.integers(n_targets, size=n_rows) - (criterion in ("gini", "entropy"))
    y[X[:, 0] > 0.94 * n_values] = 1
    X[::7, 1] = np.nan
    w = random.integers(1, 4, n_rows) * 1.0
    forest = grow(X, y, criterion, weights=w, max_depth=2)
    assert_every_node_is_optimal(forest, criterion, X, y, w, max_depth=2)


@pytest.mark.usefixtures("column_wise")
@pytest.mark.parametrize("search", ["histogram", "exact", "random"])
@pytest.mark.parametrize("n_values", [200, 3000], ids=["bytes", "shorts"])
def test_codes_read_row_by_row_grow_the_same_trees(search, n_values, monkeypatch):
    # More rows than a small node has, so the top of each tree still reads columns.
    random = np.random.default_rng(0)
    X = random.integers([n_values, 6, 100], size=(15_000, 3)) * 1.0
    y = np.sin(X).sum(axis=1) > 0
    X[random.random(X.shape) < 0.1] = np.nan
    forests = []
    for cache_bytes in (0, 2**40):
        monkeypatch.setattr(gathering, "_CACHE_BYTES", cache_bytes)
        forests.append(grow(X, y, "gini", search, n_levels=[0, 6, 0], n_trees=2, max_features=2))
    assert_same_trees(*forests)


@pytest.mark.usefixtures("column_wise")
@pytest.mark.parametrize("criterion", CRITERIA)
@given(SEEDS, st.sampled_from([10, 300]), st.sampled_from([2, 30]))
def test_histogram_search_equals_exact_search_with_fewer_values_than_bins(
    criterion, seed, n_rows, n_values
):
    X, y, w = random_table(seed, criterion, n_rows, n_values)
    options = {"weights": w, "n_trees": 2, "max_features": 2, "min_rows_leaf": 1 + seed % 3}
    exact = grow(X, y, criterion, "exact", **options)
    assert_same_trees(exact, grow(X, y, criterion, "histogram", **options))


def test_exact_search_tells_apart_more_values_than_16_bits_hold():
    X = np.random.default_rng(0).permutation(70_000)[:, None] * 1.0
    tree = unpack_tree(grow(X, X > 66_000, "gini"), 0)
    assert (tree.threshold[0], tree.rows.tolist()) == (66_000.5, [70_000, 66_001, 3_999])


@pytest.mark.usefixtures("column_wise")
@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("search", ["histogram", "exact", "random"])
@given(SEEDS, st.sampled_from([5, 40, 400]), st.sampled_from([3, 50, 5000]))
def test_sparse_tables_grow_the_trees_of_dense_ones(criterion, search, seed, n_rows, n_values):
    X, y, w = random_table(seed, criterion, n_rows, n_values, 4)
    X[np.random.default_rng(seed + 1).random(X.shape) < [0, 0.2, 0.6, 0.95]] = 0
    options = {"weights": w, "n_trees": 2, "max_features": 2, "min_rows_leaf": 1 + seed % 3}
    if y.shape[1] == 1 and (criterion != "gini" or y.max() == 1) and seed % 2:
        options["monotonic"] = (1, 0, -1, 1)
    dense = grow(X, y, criterion, search, **options)
    # Listing a node's non-zero features draws them in another order.
    if np.count_nonzero(X) > n_rows:
        assert_same_trees(dense, grow(csr_array(X), y, criterion, search, **options))
    np.testing.assert_array_equal(predict(dense, X, 1), predict(dense, csr_array(X), 1))


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("search", ["histogram", "random"])
@given(SEEDS, st.sampled_from([30, 600]), st.sampled_from([1, 5]))
def test_inexact_searches_route_rows_as_they_were_counted(criterion, search, seed, n_rows, least):
    X, y, w = random_table(seed, criterion, n_rows, 10**4)
    tree = unpack_tree(grow(X, y, criterion, search, w, min_rows_leaf=least), 0)
    counted = {node: len(rows) for node, rows in rows_of_nodes(tree, X).items()}
    assert counted == dict(enumerate(tree.rows))
    assert tree.rows.min() >= least


@pytest.mark.parametrize("criterion", CRITERIA)
@given(SEEDS)
def test_whole_weights_equal_repeated_rows(criterion, seed):
    X, y, _ = random_table(seed, criterion, 30, 8)
    y = (y * 10).round() if y.dtype == float else y
    repeats = np.random.default_rng(seed).integers(4, size=30)
    repeats[y.argmax(axis=0)] += 1
    weighted = grow(X, y, criterion, weights=repeats * 1.0)
    repeated = grow(X.repeat(repeats, 0), y.repeat(repeats, 0), criterion)
    np.testing.assert_allclose(predict(weighted, X, 1), predict(repeated, X, 1))


@pytest.mark.parametrize("criterion", ["gini", "squared_error", "absolute_error"])
@pytest.mark.parametrize("direction", [-1, 1])
def test_monotonic_trees_are_monotonic(criterion, direction):
    random = np.random.default_rng(0)
    X = random.random((400, 2))
    y = direction * X[:, 0] + np.sin(12 * X).sum(axis=1) + random.normal(0, 0.3, 400)
    y = y > np.median(y) if criterion == "gini" else y
    forest = grow(X, y, criterion, "histogram", monotonic=(direction, 0))
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 60)] * 2), axis=-1).reshape(-1, 2)
    steps = np.diff(predict(forest, grid, 1)[:, -1].reshape(60, 60)) * direction
    assert steps.min() >= 0
    assert steps.max() > 0


def test_histogram_search_finds_cuts_that_an_outlier_crowds_together():
    X = np.c_[np.arange(1000.0), np.ones(1000)]
    mine = np.r_[:9, 999]
    X[mine, 1] = 0
    y = np.full(1000, 100.0)
    y[mine] = np.arange(10) >= 5
    forest = grow(X, y, "squared_error", "histogram", min_rows_leaf=5)
    np.testing.assert_array_equal(predict(forest, X, 1)[:, 0], y)


@pytest.fixture(scope="module")
def smooth_table():
    random = np.random.default_rng(0)
    X = random.integers(10**6, size=(300, 4)) * 1.0
    return X, np.sin(X @ [4e-6, 2e-6, 1e-6, 0]) + random.normal(0, 0.2, 300)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"max_leaves": 23}, {"max_leaf_nodes": 23}),
        ({"max_depth": 3}, {"max_depth": 3}),
        ({"min_rows_split": 40}, {"min_samples_split": 40}),
        ({"ccp_alpha": 0.002}, {"ccp_alpha": 0.002}),
        ({"min_impurity_decrease": 0.002}, {"min_impurity_decrease": 0.002}),
    ],
)
def test_limits_mean_what_they_do_in_scikit_learn(smooth_table, ours, theirs):
    X, y = smooth_table
    forest = grow(X, y, "squared_error", min_rows_leaf=8, **ours)
    peer = DecisionTreeRegressor(min_samples_leaf=8, **theirs).fit(X, y)
    np.testing.assert_allclose(predict(forest, X, 1)[:, 0], peer.predict(X))
    np.testing.assert_allclose(feature_importances(forest), peer.feature_importances_)


def test_pruning_path_equals_scikit_learns_and_each_alpha_prunes(smooth_table):
    X, y = smooth_table
    alphas, impurities = pruning_path(unpack_tree(grow(X, y, "squared_error", min_rows_leaf=4), 0))
    peer = DecisionTreeRegressor(min_samples_leaf=4).cost_complexity_pruning_path(X, y)
    np.testing.assert_allclose(alphas, peer.ccp_alphas)
    np.testing.assert_allclose(impurities, peer.impurities)
    for alpha, impurity in zip(alphas, impurities, strict=True):
        pruned = grow(X, y, "squared_error", min_rows_leaf=4, ccp_alpha=alpha)
        assert np.mean((predict(pruned, X, 1)[:, 0] - y) ** 2) == pytest.approx(impurity)


@pytest.mark.parametrize("container", [np.array, csr_array])
@pytest.mark.parametrize("zero", [-500, 0, 1234, 2000])
def test_histogram_search_finds_the_exact_edge_of_one_of_many_classes(container, zero):
    values = np.random.default_rng(0).permutation(5000) - float(zero)
    y = np.digitize(values + zero, [3001, 4007])
    values[np.flatnonzero(y == 0)[:50]] = np.nan
    tree = unpack_tree(grow(container(values[:, None]), y, "gini", "histogram", max_depth=1), 0)
    assert (tree.threshold[0], tree.missing_left[0]) == (3000.5 - zero, True)


def wide_and_sparse(n_rows):
    random = np.random.default_rng(0)
    X = random.integers(-2, 4, size=(n_rows, 120)) * (random.random((n_rows, 120)) < 0.03) * 1.0
    return X, random.integers(2, size=(n_rows, 1))


def test_nodes_that_list_their_nonzero_features_equal_brute_force():
    X, y = wide_and_sparse(30)
    assert_every_node_is_optimal(grow(csr_array(X), y, "gini"), "gini", X, y, np.ones(30))


def test_features_that_are_zero_throughout_a_node_count_towards_max_features():
    X = np.zeros((12, 100))
    X[:6, 0], X[0, 1:4] = 1, 1
    forest = grow(csr_array(X), X[:, 0], "gini", n_trees=1000, max_features=30, max_depth=1)
    dense = grow(X, X[:, 0], "gini", n_trees=1000, max_features=30, max_depth=1)
    shares = [np.mean(f.routing().feature[f.node_starts[:-1]] == 0) for f in (forest, dense)]
    assert shares[0] == pytest.approx(shares[1], abs=0.06)
    assert shares[0] < 0.7
