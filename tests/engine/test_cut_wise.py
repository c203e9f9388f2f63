"""Where the cut-wise search tries only some of the cuts, or looks at only some of the rows."""

import numpy as np
import pytest

from dendrum.engine.grow.cut_wise import table
from dendrum.model.predict.traversal import predict
from dendrum.model.trees.tree import unpack_tree
from tests.engine.growers import assert_same_trees, grow, rows_of_nodes


def best_gain(x, y, criterion):
    """The highest gain of any cut of one column, by sorting it."""
    order = np.argsort(x)
    left = np.eye(y.max() + 1)[y[order]].cumsum(axis=0)
    gains = cost(left[-1], criterion) - cost(left, criterion) - cost(left[-1] - left, criterion)
    return gains[:-1][np.diff(x[order]) > 0].max()


def cost(counts, criterion):
    shares = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)
    losses = 1 - shares if criterion == "gini" else -np.log2(np.maximum(shares, 1e-300))
    return (counts * losses).sum(axis=-1)


def root_gain(forest):
    tree = unpack_tree(forest, 0)
    return (tree.impurity * tree.weight) @ [1, -1, -1]


def noisy_node(random, n_rows):
    """Columns of several shapes, of which the first two bear on two to five classes."""
    X = np.c_[random.normal(size=n_rows), random.lognormal(size=(n_rows, 2)).round(1)]
    score = X[:, 0] + random.random() * np.log1p(X[:, 1]) + random.normal(size=n_rows)
    borders = np.quantile(score, np.sort(random.uniform(0.05, 0.95, random.choice([1, 1, 4]))))
    return X, np.digitize(score, borders)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize(
    ("n_rows", "worst", "mean"), [(30, 0.35, 0.9), (300, 0.65, 0.97), (5000, 0.9, 0.99)]
)
def test_a_large_node_gains_nearly_as_much_as_its_best_cut(criterion, n_rows, worst, mean):
    shares = []
    for seed in range(60):
        X, y = noisy_node(np.random.default_rng(seed), n_rows)
        best = max(best_gain(x, y, criterion) for x in X.T)
        shares.append(root_gain(grow(X, y, criterion, "histogram", max_depth=1)) / best)
    assert worst < min(shares) <= max(shares) < 1 + 1e-9
    assert np.mean(shares) > mean


def test_a_sample_of_the_rows_finds_the_feature_that_matters():
    shares = []
    for seed in range(20):
        X, y = noisy_node(np.random.default_rng(seed), 20_000)
        # With each column twice, any five of the six have them all.
        forest = grow(np.tile(X, 2), y, "gini", "histogram", max_depth=1, max_features=5)
        shares.append(root_gain(forest) / max(best_gain(x, y, "gini") for x in X.T))
    assert min(shares) > 0.97


@pytest.mark.parametrize("n_rare", [8, 300, 9000])
def test_a_sharp_border_is_found_to_a_few_rows(n_rare):
    x = np.random.default_rng(0).permutation(30_000) * 1.0
    X, y = np.c_[x, x], x >= len(x) - n_rare
    forest = grow(X, y, "gini", "histogram", n_trees=20, max_depth=1, max_features=1)
    thresholds = forest.routing().threshold[forest.node_starts[:-1]]
    assert np.median(abs(thresholds - (len(x) - n_rare))) <= max(2, n_rare / 100)


@pytest.mark.parametrize("n_values", [1, 40])
def test_the_few_rows_that_differ_are_found_though_a_sample_misses_them(n_values):
    X, y = np.zeros((20_000, 3)), np.arange(20_000) % 2
    X[:n_values, 1] = np.arange(1, n_values + 1)
    forest = grow(X, y, "gini", "histogram", max_features=2)
    np.testing.assert_array_equal(predict(forest, X[:n_values], 1)[:, 1], y[:n_values])


@pytest.mark.parametrize("n_rows", [18, 100, 6000])
@pytest.mark.parametrize("limit", ["min_rows_leaf", "min_weight_fraction_leaf"])
def test_the_only_cut_that_is_allowed_is_found(n_rows, limit):
    x = np.random.default_rng(0).permutation(n_rows) * 1.0
    limits = {limit: n_rows // 2 if limit == "min_rows_leaf" else 0.5}
    forest = grow(np.c_[x, x], x % 3 == 0, "gini", "histogram", max_features=1, **limits)
    assert forest.statistics.rows.tolist() == [n_rows // 2] * 2


@pytest.mark.parametrize("weight", [1, 3, 70_000, 0.37])
@pytest.mark.parametrize("min_rows", [1, 7])
def test_every_node_has_the_rows_and_the_weight_that_reach_it(weight, min_rows):
    random = np.random.default_rng(0)
    X, y = noisy_node(random, 5000)
    X[random.random(X.shape) < [0.2, 0, 0.01]] = np.nan
    w = np.where(random.random(len(y)) < 0.1, weight, 1.0)
    forest = grow(X, y, "gini", "histogram", w, max_features=2, min_rows_leaf=min_rows)
    tree = unpack_tree(forest, 0)
    assert tree.rows.min() >= min_rows
    for node, rows in rows_of_nodes(tree, X).items():
        assert (tree.rows[node], tree.weight[node]) == (len(rows), pytest.approx(w[rows].sum()))
        shares = np.bincount(y[rows], w[rows], y.max() + 1) / w[rows].sum()
        np.testing.assert_allclose(tree.values[node], shares, atol=1e-9)


@pytest.mark.parametrize("n_rows", [12, 60])
def test_a_tree_does_not_depend_on_those_that_its_thread_grew_before(n_rows):
    random = np.random.default_rng(0)
    X, y = random.integers(9, size=(n_rows, 3)) * 1.0, random.integers(3, size=n_rows)
    settings = {"n_trees": 300, "max_features": 1, "n_levels": [9, 9, 0]}
    together = grow(X, y, "gini", "histogram", **settings)
    for index in range(300):
        alone = grow(X, y, "gini", "histogram", only=index, **settings)
        assert_same_trees(alone, together.select(index, index + 1))


def test_a_table_too_large_for_two_layouts_grows_the_same_trees(monkeypatch):
    X, y = noisy_node(np.random.default_rng(0), 9000)
    X = np.c_[X, np.where(y == 0, X[:, 0], np.nan) + X[:, 2], X[:, 1] * 100 % 300 // 1]
    settings = {"n_trees": 3, "max_features": 2, "n_levels": [0, 0, 0, 0, 300]}
    expected = grow(X, y, "gini", "histogram", **settings)
    monkeypatch.setattr(table, "_MAX_TWICE_CELLS", 0)
    assert_same_trees(grow(X, y, "gini", "histogram", **settings), expected)


def test_thousands_of_classes_are_told_apart():
    y = np.random.default_rng(0).permutation(3000)
    X = np.c_[y % 60, y // 60] * 1.0
    np.testing.assert_array_equal(predict(grow(X, y, "gini", "histogram"), X, 1).argmax(1), y)
