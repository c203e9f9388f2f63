"""The engine without an estimator around it."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import strategies as st

from dendrum.engine.binning import codes
from dendrum.engine.grow.training import TrainingSet, grow_forest
from dendrum.engine.params import TreeParams
from dendrum.model.sampling.strata import plan_sampling
from dendrum.model.trees.tree import unpack_tree
from tests.reference import cart

SEEDS = st.integers(0, 2**32 - 1)


def random_table(seed, criterion, n_rows, n_values, n_features=3):
    random = np.random.default_rng(seed)
    X = random.integers(n_values, size=(n_rows, n_features)) / 4 - n_values // 8
    X[random.random(X.shape) < random.choice([0, 0.3], n_features)] = np.nan
    shape = (n_rows, random.choice([1, 1, 2]))
    if criterion in ("gini", "entropy"):
        y = random.integers(random.choice([2, 2, 5, 20]), size=shape)
    else:
        y = random.integers(1, random.choice([3, 1000]), size=shape) * 0.1
    weights = [np.ones(n_rows), random.integers(1, 4, n_rows) * 1.0, random.lognormal(0, 2, n_rows)]
    return X, y, weights[random.integers(3)]


def assert_every_node_is_optimal(
    forest, criterion, X, y, w, max_depth=None, tolerance=0.0, **limits
):
    tree = unpack_tree(forest, 0)
    for node, rows in rows_of_nodes(tree, X).items():
        impurity = cart.impurity(criterion, y[rows], w[rows])
        assert tree.rows[node] == len(rows)
        assert tree.weight[node] == pytest.approx(w[rows].sum())
        assert tree.impurity[node] == pytest.approx(impurity, abs=1e-9)
        if tree.depth[node] == max_depth:
            continue
        best = cart.lowest_cost(criterion, X[rows], y[rows], w[rows], **limits)
        if tree.left[node] < 0:
            assert best == np.inf or (y[rows] == y[rows[0]]).all()
        else:
            children = [tree.left[node], tree.right[node]]
            slack = 1e-9 + tolerance * impurity * tree.weight[node]
            cost = tree.impurity[children] @ tree.weight[children]
            assert cost == pytest.approx(best, abs=slack)


def bin_as_given(*arguments, **options):
    """Keep a sparse matrix sparse, however small or full it is."""
    with mock.patch.multiple(codes, _MAX_CELLS_PER_VALUE=0, _FEW_CELLS=0):
        return codes.bin_columns(*arguments, **options)


def grow(
    X, y, criterion, search="exact", weights=None, n_levels=None, n_trees=1, only=None, **settings
):
    """One tree on all the rows, or several on bootstrap draws, or ``only`` one of those."""
    n_rows, n_features = X.shape
    y = np.reshape(y, (n_rows, -1))
    if criterion in ("gini", "entropy"):
        y, n_classes = y.astype(np.int32), tuple(int(top) + 1 for top in y.max(axis=0))
    else:
        y, n_classes = y.astype(float), (0,) * y.shape[1]
    kept = None if weights is None else weights > 0
    n_levels = np.zeros(n_features, np.int64) if n_levels is None else np.array(n_levels)
    binned = bin_as_given(X, n_levels, exact=search != "histogram", kept=kept, n_threads=1)
    sampling = plan_sampling(n_rows, replace=n_trees > 1, kept=kept)
    settings = TreeParams(criterion, search, **{"max_features": n_features} | settings)
    training = TrainingSet(binned, y, n_classes, weights, sampling, 0)
    return grow_forest(
        training, settings, range(n_trees) if only is None else range(only, only + 1), 1
    )


def assert_same_trees(first, second):
    for ours, theirs in zip(
        (*first.routing(), *first.statistics), (*second.routing(), *second.statistics), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)


def rows_of_nodes(tree, X):
    """The rows that reach each node, found one comparison at a time."""
    reaching = {0: np.arange(len(X))}
    for node in np.flatnonzero(tree.left >= 0):
        rows = reaching[node]
        values = X[rows, tree.feature[node]]
        left = np.where(np.isnan(values), tree.missing_left[node], values <= tree.threshold[node])
        reaching[tree.left[node]], reaching[tree.right[node]] = rows[left], rows[~left]
    return reaching
