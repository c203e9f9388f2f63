"""The engine without an estimator around it."""

import numpy as np

from dendrum.engine.binning.codes import bin_columns
from dendrum.engine.grow.training import TrainingSet, grow_forest
from dendrum.engine.params import TreeParams
from dendrum.engine.sampling import plan_sampling


def grow(X, y, criterion, search="exact", weights=None, n_levels=None, n_trees=1, **settings):
    """One tree on all the rows, or several on bootstrap draws."""
    n_rows, n_features = X.shape
    y = np.reshape(y, (n_rows, -1))
    if criterion in ("gini", "entropy"):
        y, n_classes = y.astype(np.int32), tuple(int(top) + 1 for top in y.max(axis=0))
    else:
        y, n_classes = y.astype(float), (0,) * y.shape[1]
    kept = None if weights is None else weights > 0
    n_levels = np.zeros(n_features, np.int64) if n_levels is None else np.array(n_levels)
    ranks = bin_columns(X, n_levels, exact=search != "histogram", kept=kept, n_threads=1)
    sampling = plan_sampling(n_rows, replace=n_trees > 1, kept=kept)
    settings = TreeParams(criterion, search, **{"max_features": n_features} | settings)
    training = TrainingSet(ranks, y, n_classes, weights, sampling, 0)
    return grow_forest(training, settings, range(n_trees), 1)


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
