"""Each path of the row-wise and cut-wise searches, against brute force."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dendrum.engine.grow import training_set
from dendrum.engine.grow.row_wise.blocks import BUFFER_ROWS
from dendrum.model.predict.traversal import predict
from dendrum.model.trees.tree import unpack_tree
from tests.engine.growers import (
    SEEDS,
    assert_every_node_is_optimal,
    grow,
    random_table,
    rows_of_nodes,
)
from tests.reference import cart

# Gains are compared in single precision, and for classes without their last 8 bits.
TOLERANCE = 2.0**-14
# Each of these has its own layout of sums.
TARGETS = ["one output", "two outputs", "two classes", "five classes"]
# The cut-wise search tries every cut of a column with gaps that has up to this many values.
FEW_VALUES = 16


@pytest.fixture(autouse=True, scope="module")
def _row_wise_even_where_it_is_slower():
    with mock.patch.object(training_set, "_copies_pay", return_value=True):
        yield


def make_targets(kind, random, n_rows):
    if "classes" in kind:
        return "gini", random.integers(2 if kind == "two classes" else 5, size=(n_rows, 1))
    return "squared_error", random.normal(size=(n_rows, 1 if kind == "one output" else 2))


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
@given(SEEDS, st.integers(1, 24), st.sampled_from([2, 6, 10**4]), st.sampled_from([1, 1, 3]))
def test_small_nodes_equal_brute_force(criterion, seed, n_rows, n_values, min_rows):
    has_classes = criterion != "squared_error"
    X, y, w = random_table(seed, criterion, min(n_rows, 16) if has_classes else n_rows, n_values, 2)
    y, share = y[:, :1] if has_classes else y, [0, 0, 0.1234][seed % 3]
    limits = {"min_rows_leaf": min_rows, "min_weight_fraction_leaf": share}
    forest = grow(X, y, criterion, "histogram", w, **limits)
    limits = {"min_rows": min_rows, "min_weight": share * w.sum()}
    assert_every_node_is_optimal(forest, criterion, X, y, w, tolerance=TOLERANCE, **limits)


@pytest.mark.parametrize("kind", TARGETS)
@pytest.mark.parametrize(
    ("n_rows", "n_values", "n_features"),
    [
        pytest.param(90, 2, 3, id="few values"),
        pytest.param(90, 30, 2, id="32 bins"),
        pytest.param(400, 60, 1, id="64 bins"),
        pytest.param(60, 4, 19, id="two blocks"),
    ],
)
@pytest.mark.parametrize(
    ("min_rows", "weighted"),
    [
        pytest.param(1, False, id="plain"),
        pytest.param(9, False, id="rows counted below the weight"),
        pytest.param(9, True, id="rows counted apart"),
    ],
)
def test_large_nodes_equal_brute_force(kind, n_rows, n_values, n_features, min_rows, weighted):
    random = np.random.default_rng(n_rows + n_values)
    n_values = min(n_values, FEW_VALUES) if "classes" in kind else n_values
    X = random.integers(n_values, size=(n_rows, n_features)) * 1.0
    X[::7, 0] = np.nan
    criterion, y = make_targets(kind, random, n_rows)
    w = random.lognormal(size=n_rows) if weighted else np.ones(n_rows)
    forest = grow(X, y, criterion, "histogram", w, min_rows_leaf=min_rows, max_depth=2)
    assert_every_node_is_optimal(forest, criterion, X, y, w, 2, TOLERANCE, min_rows=min_rows)


@pytest.mark.parametrize("kind", TARGETS)
@pytest.mark.parametrize("n_values", [2, 70], ids=["few values", "256 bins"])
def test_a_node_larger_than_a_block_equals_brute_force(kind, n_values):
    random, n_rows = np.random.default_rng(0), BUFFER_ROWS + 1001
    n_values = min(n_values, FEW_VALUES) if "classes" in kind else n_values
    X = random.integers([n_values, 2], size=(n_rows, 2)) * 1.0
    X[::11, 1] = np.nan
    criterion, y = make_targets(kind, random, n_rows)
    # Only the rows of the second part know which cut is best.
    y[BUFFER_ROWS:] = (X[BUFFER_ROWS:, :1] > n_values * 0.45) * (1 if criterion == "gini" else 3)
    w = np.ones(n_rows)
    forest = grow(X, y, criterion, "histogram", min_rows_leaf=5, max_depth=1)
    assert_every_node_is_optimal(forest, criterion, X, y, w, 1, TOLERANCE, min_rows=5)


@pytest.mark.parametrize("total", [2**15 + 9, 2**16 - 1, 2**16])
def test_two_classes_equal_brute_force_where_their_sums_outgrow_16_bits(total):
    random = np.random.default_rng(0)
    X, y = random.integers(9, size=(20, 3)) * 1.0, random.integers(2, size=(20, 1))
    w = random.multinomial(total, np.full(20, 0.05)) * 1.0
    forest = grow(X, y, "gini", "histogram", w)
    assert_every_node_is_optimal(forest, "gini", X, y, w, tolerance=TOLERANCE)


def test_classes_32_apart_are_told_apart():
    y = np.arange(50).repeat(2)
    X = np.c_[y % 32, y // 32] * 1.0
    np.testing.assert_array_equal(predict(grow(X, y, "gini", "random"), X, 1), np.eye(50)[y])


@pytest.mark.parametrize("n_features", [7, 23, 50], ids=["masked lanes", "picked", "two blocks"])
@pytest.mark.parametrize("search", ["histogram", "random"])
def test_a_node_tries_max_features_random_features(n_features, search):
    """The best of them wins, so a stump takes the best feature with a known chance."""
    random, tried = np.random.default_rng(0), n_features * 2 // 5
    X = random.integers(2, size=(60, n_features)) * 1.0
    options = {"n_trees": 1000, "max_features": tried, "max_depth": 1}
    forest = grow(X, X[:, -1] > 0, "gini", search, **options)
    roots = forest.routing().feature[forest.node_starts[:-1]]
    assert np.mean(roots == n_features - 1) == pytest.approx(tried / n_features, abs=0.05)


@pytest.mark.parametrize("n_features", [7, 23])
def test_the_draw_goes_on_until_a_feature_varies(n_features):
    X = np.zeros((40, n_features))
    X[:, 3] = np.arange(40)
    forest = grow(X, X[:, 3] % 2, "gini", "histogram", max_features=2)
    np.testing.assert_array_equal(predict(forest, X, 1)[:, 1], X[:, 3] % 2)


@pytest.mark.parametrize("n_features", [5, 20])
def test_equal_features_win_equally_often(n_features):
    X = np.tile(np.arange(300.0)[:, None], n_features)
    features = grow(X, np.sin(X[:, 0]), "squared_error", "histogram", n_trees=20).routing().feature
    shares = np.bincount(features[features >= 0]) / np.sum(features >= 0)
    np.testing.assert_allclose(shares, 1 / n_features, rtol=0.3)


def test_random_thresholds_are_uniform_in_the_values():
    X = np.r_[np.linspace(0, 1, 200), 10][:, None]
    forest = grow(X, X, "squared_error", "random", n_trees=2000, max_depth=1)
    tops = [unpack_tree(forest, index).values.max() for index in range(2000)]
    thresholds = forest.routing().threshold[forest.node_starts[:-1]][np.array(tops) > 1]
    assert np.quantile(thresholds[thresholds > 1], [0.25, 0.75]) == pytest.approx([3.25, 7.75], 0.1)


@pytest.mark.parametrize("offset", [-0.5, 1e12])
def test_random_thresholds_stay_uniform_beside_a_gross_value(offset):
    X = np.r_[np.linspace(0, 1, 300) ** 4 + offset, 1e30][:, None]
    forest = grow(X, X, "squared_error", "random", n_trees=800, max_depth=2)
    thresholds = forest.routing().threshold[forest.routing().feature == 0] - offset
    quartiles = np.quantile(thresholds[thresholds < 1], [0.25, 0.75])
    assert quartiles == pytest.approx([0.25, 0.75], abs=0.06)


@pytest.mark.parametrize("scale", [1, -1, 1e-40, 1e37, 1e300])
def test_random_cuts_part_values_that_share_a_float32(scale):
    random = np.random.default_rng(0)
    values = random.normal(size=800)
    X = scale * np.r_[values, values[:50] + 1e-12, values[:50] + 2e-12, 0, np.nan][:, None]
    y = random.normal(size=len(X))
    np.testing.assert_array_equal(predict(grow(X, y, "squared_error", "random"), X, 1)[:, 0], y)


@pytest.mark.parametrize("kind", TARGETS)
def test_random_cuts_of_yes_or_no_columns_equal_brute_force(kind):
    random = np.random.default_rng(0)
    X = random.integers(2, size=(150, 4)) * 1.0
    X[::5, 0] = np.nan
    (criterion, y), w = make_targets(kind, random, 150), np.ones(150)
    forest = grow(X, y, criterion, "random", min_rows_leaf=3)
    assert_every_node_is_optimal(forest, criterion, X, y, w, tolerance=TOLERANCE, min_rows=3)


@pytest.mark.parametrize("outlier", [1e6, 1e15, -1e100])
def test_an_outlier_in_the_target_blurs_no_other_split(outlier):
    X = np.random.default_rng(0).integers(20, size=(500, 3)) * 1.0
    y = X[:, 1] // 10 * 1e-3
    X[0], y[0] = -1, outlier
    forest = grow(X, y, "squared_error", "histogram")
    assert len(forest.nodes) == 5
    np.testing.assert_array_equal(predict(forest, X, 1)[:, 0], y)


@pytest.mark.parametrize("search", ["histogram", "exact", "random"])
def test_light_rows_keep_their_proportions_beside_a_heavy_one(search):
    X, w = np.c_[[0.0, 1, 1]], np.array([1e20, 1, 3])
    for criterion in ("gini", "squared_error"):
        forest = grow(X, np.array([0, 0, 1]), criterion, search, w)
        assert predict(forest, X, 1)[:, -1] == pytest.approx([0, 0.75, 0.75])


def test_coarse_bins_lose_little_against_exact_cuts():
    random = np.random.default_rng(0)
    X, w = random.random((300, 2)), np.ones(300)
    y = np.sin(5 * X[:, :1]) + X[:, 1:] + random.normal(0, 0.1, (300, 1))
    tree = unpack_tree(grow(X, y, "squared_error", "histogram", max_depth=1), 0)
    left = np.isin(np.arange(300), rows_of_nodes(tree, X)[1])
    best = cart.lowest_cost("squared_error", X, y, w)
    assert best <= cart.cost("squared_error", y, w, left) < 1.03 * best
