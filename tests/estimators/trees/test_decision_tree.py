import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree as peer
from sklearn.datasets import make_friedman1

from dendrum import DecisionTreeClassifier, DecisionTreeRegressor

# Both libraries see the same numbers, since scikit-learn rounds features to float32.
X, VALUES = (part.astype(np.float32).astype(float) for part in make_friedman1(300, random_state=0))
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, 300)
ARRAYS = ("feature", "threshold", "impurity", "value", "n_node_samples", "weighted_n_node_samples")
SIZES = ("node_count", "n_leaves", "max_depth", "n_features", "n_outputs", "max_n_classes")


def depth_first(nodes):
    order, waiting = [], [0]
    while waiting:
        order.append(node := waiting.pop())
        if nodes.children_left[node] >= 0:
            waiting += [nodes.children_right[node], nodes.children_left[node]]
    return order


@pytest.mark.parametrize(
    ("kind", "y"),
    [
        (DecisionTreeRegressor, VALUES),
        (DecisionTreeRegressor, np.c_[VALUES, X[:, 5] * VALUES.std() / X[:, 5].std()]),
        (DecisionTreeClassifier, np.digitize(VALUES, [12, 16])),
        (DecisionTreeClassifier, np.c_[np.digitize(VALUES, [12, 16]), X[:, 5] > 0.5]),
    ],
)
def test_the_view_equals_scikit_learns_but_for_the_order_of_nodes(kind, y):
    ours, theirs = (
        model(max_depth=3, min_samples_leaf=20).fit(X, y, WEIGHTS).tree_
        for model in (kind, getattr(peer, kind.__name__))
    )
    order = depth_first(ours)
    for name in ARRAYS:
        assert_allclose(getattr(ours, name)[order], getattr(theirs, name), atol=1e-12, strict=True)
    for name in (*SIZES, "n_classes"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name))
    rows = X.astype(np.float32)
    assert_allclose(ours.predict(rows), theirs.predict(rows), strict=True)
    assert (ours.decision_path(rows)[:, order] != theirs.decision_path(rows)).nnz == 0
    assert_array_equal(ours.compute_node_depths()[order], theirs.compute_node_depths())
    for normalize in (True, False):
        expected = theirs.compute_feature_importances(normalize)
        assert_allclose(ours.compute_feature_importances(normalize), expected)


@pytest.mark.parametrize(
    "parameters",
    [
        {"max_leaf_nodes": 12},
        {"min_weight_fraction_leaf": 0.05},
        {"min_impurity_decrease": 0.3},
        {"min_samples_split": 40},
        {"ccp_alpha": 0.3},
        {"ccp_alpha": 0.3, "max_leaf_nodes": 20},
        {"criterion": "friedman_mse", "max_depth": 3},
    ],
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_parameters_mean_what_they_do_in_scikit_learn(parameters):
    ours = DecisionTreeRegressor(**parameters).fit(X, VALUES, WEIGHTS)
    theirs = peer.DecisionTreeRegressor(**parameters).fit(X, VALUES, WEIGHTS)
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())


def test_the_pruning_path_is_scikit_learns_and_fits_nothing():
    model = DecisionTreeRegressor(max_depth=4, ccp_alpha=1.0)
    ours = model.cost_complexity_pruning_path(X, VALUES, WEIGHTS)
    theirs = peer.DecisionTreeRegressor(max_depth=4).cost_complexity_pruning_path(
        X, VALUES, WEIGHTS
    )
    assert_allclose(ours.ccp_alphas, theirs.ccp_alphas)
    assert_allclose(ours.impurities, theirs.impurities)
    assert not hasattr(model, "tree_")


@pytest.mark.parametrize("sign", [1, -1])
def test_a_monotonic_classifier_constrains_the_second_class(sign):
    model = DecisionTreeClassifier(monotonic_cst=[sign] + [0] * 9, random_state=0)
    model.fit(X, sign * VALUES > sign * 14)
    change = (model.predict_proba(X + 0.3 * np.eye(10)[0]) - model.predict_proba(X))[:, 1] * sign
    assert change.min() >= 0
    assert change.max() > 0


def test_the_view_is_read_only_even_after_pickling():
    view = DecisionTreeRegressor(max_depth=2).fit(X, VALUES).tree_
    for nodes in (view, pickle.loads(pickle.dumps(view))):
        with pytest.raises(ValueError, match="read-only"):
            nodes.threshold[0] = 0
        with pytest.raises(AttributeError, match="read-only"):
            nodes.value = None


def test_the_view_gives_the_levels_of_a_categorical_split():
    frame = pd.DataFrame({"age": [1] * 4, "pet": ["ant", "bee", "cat", "dog"]})
    model = DecisionTreeRegressor(max_depth=1).fit(frame, [0, 10, 1, 11])
    assert model.is_categorical_.tolist() == [False, True]
    nodes = model.tree_
    assert nodes.split_kind.tolist() == [1, -1, -1]
    assert np.isnan(nodes.exact_threshold[0])
    assert nodes.left_categories(0) == frame.pet[model.apply(frame) == 1].tolist() == ["ant", "cat"]
    with pytest.raises(ValueError, match="Node 1"):
        nodes.left_categories(1)


def test_the_view_shows_a_split_on_missingness_as_an_infinite_threshold():
    nodes = DecisionTreeClassifier().fit([[1], [2], [np.nan]], [0, 0, 1]).tree_
    assert (nodes.threshold[0], nodes.missing_go_to_left[0]) == (np.inf, 0)


def test_check_input_false_lets_nothing_unchecked_reach_the_kernels():
    model = DecisionTreeRegressor(max_depth=2).fit(X, VALUES, check_input=False)
    for method in (model.predict, model.apply, model.decision_path):
        with pytest.raises(ValueError, match="features"):
            method(X[:, :2], check_input=False)


def test_a_tree_thousands_of_levels_deep():
    rows, y = np.arange(3000.0)[:, None], np.arange(3000) % 2
    model = pickle.loads(pickle.dumps(DecisionTreeClassifier(random_state=0).fit(rows, y)))
    assert model.get_depth() == 2999
    assert model.score(rows, y) == 1
    assert model.feature_importances_.tolist() == [1]
    lengths = np.diff(model.decision_path(rows[::100]).indptr)
    assert_array_equal(lengths, model.tree_.compute_node_depths()[model.apply(rows[::100])])
