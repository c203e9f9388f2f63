from itertools import product

import numpy as np
import pytest

from dendrum.model.predict.traversal import predict
from dendrum.model.sampling.strata import plan_sampling
from dendrum.model.trees.forest import UNSEEN
from dendrum.model.trees.tree import unpack_tree
from tests.engine.growers import grow
from tests.reference import cart


def categories(n_rows=400, n_levels=7):
    random = np.random.default_rng(0)
    levels = random.integers(n_levels, size=n_rows)
    y = random.normal(size=n_levels)[levels] + random.normal(size=n_rows)
    return levels, y, random.uniform(0.5, 3, n_rows)


def means(levels, y, w):
    return np.bincount(levels, w * y) / np.bincount(levels, w)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_a_stump_finds_the_best_of_all_subsets(criterion):
    levels, y, w = categories()
    y = y if criterion == "squared_error" else y > 0
    forest = grow(levels[:, None] * 1.0, y, criterion, weights=w, n_levels=[7], max_depth=1)
    subsets = np.array(list(product([False, True], repeat=7)))[1:-1]
    best = min(cart.cost(criterion, y, w, subset[levels]) for subset in subsets)
    tree = unpack_tree(forest, 0)
    assert tree.impurity[1:] @ tree.weight[1:] == pytest.approx(best)


def test_each_tree_orders_each_feature_by_the_means_of_its_own_draw():
    levels, y, w = categories()
    others = np.arange(400) % 5
    X = np.c_[levels, y, others]
    forest = grow(X, y, "squared_error", weights=w, n_levels=[7, 0, 5], n_trees=6, max_depth=1)
    for tree, positions in enumerate(forest.positions):
        drawn = w * plan_sampling(400, replace=True, kept=w > 0).counts(0, tree)
        expected = [means(column, y, drawn).argsort().argsort() for column in (levels, others)]
        np.testing.assert_array_equal(positions, np.concatenate(expected))


def test_a_level_without_weight_is_unseen_and_goes_with_the_missing_values():
    X, y = np.c_[[0, 1, 3, np.nan]], np.array([5.0, 100.0, 1.0, 9.0])
    forest = grow(X, y, "squared_error", weights=np.array([1.0, 0, 1, 1]), n_levels=[4])
    assert forest.positions.tolist() == [[0, UNSEEN, UNSEEN, 1]]
    assert predict(forest, np.c_[[0, 1, 2, 3, np.nan]], 1)[:, 0].tolist() == [5, 9, 9, 1, 9]


@pytest.mark.parametrize(("effect", "low", "high"), [(0, -0.2, 0.2), (5, 0.9, 1)])
def test_rare_levels_go_by_their_means_only_as_far_as_the_column_matters(effect, low, high):
    random, levels = np.random.default_rng(0), np.arange(900) % 300
    y = effect * random.normal(size=300)[levels] + random.normal(size=900)
    options = {"n_levels": [300], "n_trees": 5, "max_depth": 1, "scatter_rare_levels": True}
    forest = grow(levels[:, None] * 1.0, y, "squared_error", **options)
    assert len(np.unique(forest.positions, axis=0)) == 5
    for tree, positions in enumerate(forest.positions):
        assert sorted(positions) == list(range(300))
        counts = plan_sampling(900, replace=True).counts(0, tree)
        drawn = np.bincount(levels, counts) > 0
        ranks = means(levels, y, counts + 1e-9)[drawn].argsort().argsort()
        assert low < np.corrcoef(positions[drawn], ranks)[0, 1] < high


@pytest.mark.parametrize(("effect", "expected"), [(5, [3, 0, 4, 1, 2]), (0.01, [0, 1, 2, 3, 4])])
def test_a_few_levels_go_by_their_means_or_else_by_their_own_order(effect, expected):
    levels = np.arange(30) % 5
    y = effect * np.array([3, 0, 4, 1, 2])[levels] + np.arange(30) // 5
    options = {"n_levels": [5], "scatter_rare_levels": True}
    forest = grow(levels[:, None] * 1.0, y, "squared_error", **options)
    assert forest.positions[0].tolist() == expected


@pytest.mark.parametrize("n_levels", [5, 40])
def test_whole_weights_order_the_levels_as_repeated_rows_do(n_levels):
    levels, y, _ = categories(n_rows=200, n_levels=n_levels)
    X, repeats = levels[:, None] * 1.0, 1 + np.arange(200) % 3
    options = {"n_levels": [n_levels], "scatter_rare_levels": True}
    weighted = grow(X, y, "squared_error", weights=repeats * 1.0, **options)
    repeated = grow(X.repeat(repeats, 0), y.repeat(repeats), "squared_error", **options)
    np.testing.assert_array_equal(weighted.positions, repeated.positions)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_levels_with_the_same_targets_lie_together_when_the_target_has_many_columns(criterion):
    levels = np.arange(600) % 12
    y = levels % 4 if criterion == "gini" else np.eye(4)[levels % 4]
    forest = grow(levels[:, None] * 1.0, y, criterion, n_levels=[12], n_trees=8)
    groups = forest.positions.argsort(axis=1) % 4
    assert (np.count_nonzero(np.diff(groups), axis=1) == 3).all()
    assert len(np.unique(groups, axis=0)) > 1
