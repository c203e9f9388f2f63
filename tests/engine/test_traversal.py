from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.sparse import csr_array

from dendrum.model.predict import traversal
from dendrum.model.predict.predict_row import Results
from dendrum.model.predict.traversal import accumulate, find_leaves, predict, predict_winners
from dendrum.model.trees.forest import ANY_VALUE, LEAF, UNSEEN, pack
from dendrum.model.trees.tree import unpack_tree
from tests.engine.growers import grow

# Numbers that float32 holds, rounds up, rounds down, flushes to zero and overflows on.
SIZES = [0.0, 5e-324, 1e-50, 2.0**-149, 2e-45, 1e-40, 0.1, 0.7, 1.0, 2.0**24 + 1, 3.4028235e38]
THRESHOLDS = np.outer([1, -1], [*SIZES, 1e39, ANY_VALUE]).ravel()
N_LEVELS = [0, 6, 0]


@cache
def awkward_forest(n_columns, categorical):
    """Grown trees, with the thresholds on numbers and the sides of missing values drawn anew."""
    random = np.random.default_rng(0)
    # Level 5 is in no row.
    X = np.c_[random.random(60), random.integers(5, size=60), random.random(60)]
    y = random.random(60) if n_columns == 1 else np.arange(60) % n_columns
    criterion = "squared_error" if n_columns == 1 else "gini"
    options = {"n_trees": 12, "max_features": 1, "min_rows_leaf": 2}
    forest = grow(X, y, criterion, n_levels=N_LEVELS if categorical else None, **options)
    feature, threshold, _ = routing = forest.routing()
    is_level = (feature == 1) & categorical
    routing = routing._replace(
        threshold=np.where(is_level, threshold, random.choice(THRESHOLDS, len(feature))),
        missing_left=random.random(len(feature)) < 0.5,
    )
    return replace(forest, nodes=pack(routing, forest.node_starts, False))


def awkward_rows(dtype, categorical, n_rows=300):
    random = np.random.default_rng(1)
    with np.errstate(over="ignore"):
        on = THRESHOLDS.astype(dtype)
        values = np.concatenate([on, np.nextafter(on, -np.inf), np.nextafter(on, np.inf)])
    X = random.choice(values[np.isfinite(values)], (n_rows, 3))
    if categorical:
        X[:, 1] = random.integers(-1, 8, n_rows)
    X[random.random(X.shape) < 0.1] = np.nan
    return X


def plain_walk(forest, X):
    """The leaves as rows by trees, and their values as trees by rows by columns."""
    leaves, values = np.zeros((len(X), forest.n_trees), int), []
    for index in range(forest.n_trees):
        tree = unpack_tree(forest, index)
        for row, cells in enumerate(X.tolist()):
            if forest.positions.size:
                places = dict(enumerate(forest.positions[index].tolist()))
                place = places.get(cells[1], UNSEEN)
                cells[1] = np.nan if place == UNSEEN else place
            node = 0
            while tree.left[node] != LEAF:
                value = cells[tree.feature[node]]
                left = tree.missing_left[node] if value != value else value <= tree.threshold[node]
                node = tree.left[node] if left else tree.right[node]
            leaves[row, index] = node
        values.append(tree.values[leaves[:, index]])
    return leaves, np.array(values)


def assert_walks_plainly(forest, X, layout=np.asarray, n_jobs=1):
    leaves, values = plain_walk(forest, X)
    np.testing.assert_array_equal(find_leaves(forest, layout(X), n_jobs), leaves)
    np.testing.assert_array_equal(predict(forest, layout(X), n_jobs), sum(values) / len(values))
    # From a tree that takes every row to one that takes none.
    shares = np.linspace(0, 1, forest.n_trees)[:, None]
    skip, sums = np.random.default_rng(2).random(leaves.T.shape) < shares, np.ones_like(values[0])
    accumulate(forest, layout(X), sums, n_jobs, skip)
    np.testing.assert_array_equal(sums, sum(values * ~skip[:, :, None], start=1))


each_walk = pytest.mark.parametrize(
    ("layout", "few_rows"),
    [(np.asarray, 0), (np.asarray, 10**6), (csr_array, 0)],
    ids=["crowds", "few rows", "sparse"],
)


@each_walk
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n_columns", "categorical"), [(1, False), (2, True), (5, True)])
def test_every_walk_equals_a_plain_one(
    layout, few_rows, dtype, n_columns, categorical, monkeypatch
):
    monkeypatch.setattr(traversal, "_FEW_ROWS", few_rows)
    forest = awkward_forest(n_columns, categorical)
    assert_walks_plainly(forest, awkward_rows(dtype, categorical), layout)


@each_walk
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_threshold_parts_its_neighbours_exactly(layout, few_rows, dtype, monkeypatch):
    monkeypatch.setattr(traversal, "_FEW_ROWS", few_rows)
    stump, X = grow(np.eye(2, 1), np.arange(2), "gini"), awkward_rows(dtype, False).reshape(-1, 1)
    for threshold in THRESHOLDS:
        routing = stump.routing()._replace(
            threshold=np.full(3, threshold), missing_left=np.zeros(3, bool)
        )
        forest = replace(stump, nodes=pack(routing, stump.node_starts, False))
        expected = np.where(X.astype(float) <= threshold, 1, 2)
        np.testing.assert_array_equal(find_leaves(forest, layout(X), 1), expected)


@pytest.mark.parametrize("n_rows", [1, 8, 9, 11, 12, 13, 16, 17, 31])
def test_rows_that_dont_fill_the_lanes(n_rows):
    assert_walks_plainly(awkward_forest(2, True), awkward_rows(np.float32, True, n_rows))


@pytest.mark.parametrize("layout", [np.asfortranarray, csr_array])
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_many_tiles_on_threads(layout, n_jobs, monkeypatch):
    monkeypatch.setattr(traversal, "_TILE_ROWS", 37)
    monkeypatch.setattr(traversal, "_WALKS_PER_THREAD", 100)
    assert_walks_plainly(awkward_forest(5, True), awkward_rows(np.float64, True), layout, n_jobs)


@pytest.mark.parametrize("dtype", [np.bool_, np.int16, np.int32, np.int64])
def test_whole_numbers_are_not_rounded(dtype):
    X = np.random.default_rng(0).choice([0, 1, -1, 2**24 + 1, -(2**24) - 1], (300, 3))
    assert_walks_plainly(awkward_forest(1, False), X.astype(dtype))


@pytest.mark.parametrize("n_classes", [2, 3, 20])
@pytest.mark.parametrize("n_trees", [1, 2, 12, 13])
@pytest.mark.parametrize("min_rows_leaf", [1, 4])
def test_the_winner_is_the_first_largest_share(n_classes, n_trees, min_rows_leaf):
    # Labels that are noise make close votes and ties.
    random = np.random.default_rng(2)
    X, y = random.random((200, 3)), np.arange(200) % n_classes
    forest = grow(X, y, "gini", n_trees=n_trees, max_features=1, min_rows_leaf=min_rows_leaf)
    rows = np.r_[X, random.random((800, 3))]
    expected = plain_walk(forest, rows)[1].sum(axis=0) / n_trees
    np.testing.assert_array_equal(predict_winners(forest, rows, 1), expected.argmax(axis=1))


def test_a_clear_winner_needs_just_over_half_of_the_trees():
    X, y = np.repeat([[0.0], [1.0]], 50, axis=0), np.repeat([0, 1], 50)
    forest, sums = grow(X, y, "gini", n_trees=20), np.zeros((100, 2))
    results = Results(sums, traversal._NO_LEAVES, traversal._NO_SKIP, winner_only=True)
    traversal._walk(forest, X, results, 1)
    np.testing.assert_array_equal(sums, 11 * np.eye(2)[y])


def test_shapes_that_would_reach_out_of_bounds_are_refused():
    forest, X = awkward_forest(1, False), np.zeros((20, 3))
    with pytest.raises(ValueError, match="2 features"):
        predict(forest, X[:, :2], 1)
    with pytest.raises(ValueError, match="sums"):
        accumulate(forest, X, np.zeros((19, 1)), 1)
    with pytest.raises(ValueError, match="mask"):
        accumulate(forest, X, np.zeros((20, 1)), 1, np.zeros((20, 12), bool))
