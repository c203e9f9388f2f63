import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csc_array

from dendrum import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from dendrum.inspection import _shap, _shapley, shap_values
from tests.reference.shapley import shapley_values

TARGETS = {
    "number": lambda y: y,
    "two numbers": lambda y: np.c_[y, y**2],
    "two classes": lambda y: y > 1,
    "five classes": lambda y: np.digitize(y, [-1, 0, 1, 2]),
    "two outputs": lambda y: np.c_[y > 1, np.digitize(y, [0, 2])],
}


def total(found):
    return found.base_values + found.values.sum(axis=1)


@pytest.mark.parametrize("target", TARGETS)
def test_equals_the_definition(mixed, weights, target):
    X, y = mixed
    kind = RandomForestRegressor if "number" in target else RandomForestClassifier
    forest = kind(2, max_depth=6, random_state=0).fit(X, TARGETS[target](y), weights)
    found = shap_values(forest, X[:12])
    for row, cells in enumerate(X[:12].to_numpy().tolist()):
        values, bases = zip(*(shapley_values(tree, cells) for tree in forest), strict=True)
        assert_allclose(np.atleast_3d(found.values)[row], np.mean(values, 0), atol=1e-12)
        assert_allclose(found.base_values[row], np.mean(bases, 0))


def test_equals_the_shap_package():
    shap = pytest.importorskip("shap")
    X = np.random.default_rng(0).integers(8, size=(300, 12)).astype(float)
    model = DecisionTreeRegressor(random_state=0).fit(X, np.sin(X).sum(axis=1))
    tree = model.tree_
    arrays = {
        "children_left": tree.children_left,
        "children_right": tree.children_right,
        "children_default": tree.children_left,
        "features": tree.feature,
        "thresholds": tree.threshold,
        "values": tree.value[:, 0],
        "node_sample_weight": tree.weighted_n_node_samples,
    }
    explainer = shap.TreeExplainer({"trees": [{k: v.copy() for k, v in arrays.items()}]})
    assert_allclose(shap_values(model, X).values, explainer.shap_values(X), atol=1e-10)


@pytest.mark.parametrize("depth", [79, 150, 400])
def test_deep_trees_sum_to_the_prediction(depth):
    X, y = np.eye(depth + 1), np.random.default_rng(0).random(depth + 1)
    tree = DecisionTreeRegressor(random_state=0).fit(X, y)
    assert tree.get_depth() == depth
    rows = np.r_[X[:: depth // 20], np.random.default_rng(1).random((5, depth + 1)) < 0.1]
    assert_allclose(total(shap_values(tree, rows)), tree.predict(rows), rtol=0, atol=1e-11)


@pytest.mark.parametrize(
    "model",
    [
        ExtraTreesRegressor(3),
        RandomForestRegressor(3, monotonic_cst=[0, 0, -1, 0], max_depth=4),
        DecisionTreeRegressor(criterion="absolute_error", max_depth=4),
        DecisionTreeRegressor(min_samples_split=1000),
    ],
)
def test_regressions_sum_to_the_prediction(mixed, model):
    X, y = mixed[0].fillna({"size": 0}), mixed[1]
    model.set_params(random_state=0).fit(X, y)
    assert_allclose(total(shap_values(model, X)), model.predict(X), atol=1e-12)


@pytest.mark.parametrize("voting", ["soft", "hard"])
@pytest.mark.parametrize("cuts", [[99], [1], [0, 1, 2]])
def test_classifiers_sum_to_the_probabilities(mixed, voting, cuts):
    X, y = mixed
    forest = RandomForestClassifier(5, max_depth=3, voting=voting, random_state=0)
    found = shap_values(forest.fit(X, np.digitize(y, cuts)), X)
    assert found.values.shape == (200, 4, len(forest.classes_))
    assert_allclose(total(found), forest.predict_proba(X), atol=1e-12)


def test_a_large_mean_blurs_nothing():
    X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    tree = DecisionTreeRegressor().fit(X, 1e12 + np.array([0, 2, 10, 12]))
    assert_allclose(shap_values(tree, [[1, 0]]).values, [[5, -1]], atol=1e-12)


def test_threads_tiles_and_lanes_change_no_bit(mixed, monkeypatch):
    X, y = mixed
    forest = RandomForestRegressor(4, max_depth=5, random_state=0).fit(X, y)
    whole = shap_values(forest, X).values
    monkeypatch.setattr(_shap, "_MOST_ROWS", 70)
    monkeypatch.setattr(_shapley, "_SCRATCH_CELLS", 1)
    assert_array_equal(shap_values(forest.set_params(n_jobs=2), X).values, whole)


def test_sparse_rows_and_unused_features():
    random = np.random.default_rng(0)
    X = random.integers(3, size=(100, 6)) * np.array([1.0, 0, 1, 1, 0, 1])
    forest = RandomForestRegressor(3, random_state=0).fit(X, X.sum(axis=1))
    found = shap_values(forest, csc_array(X))
    assert_array_equal(found.values, shap_values(forest, X).values)
    assert found.values.any(axis=(0,)).tolist() == [True, False, True, True, False, True]


def test_names_columns_and_unseen_levels(mixed):
    X, y = mixed
    forest = RandomForestClassifier(3, random_state=0).fit(X, np.where(y > 1, "up", "down"))
    found = shap_values(forest[0], X.iloc[:, ::-1])
    assert (found.feature_names, found.output_names) == (list(X), ["down", "up"])
    with pytest.warns(UserWarning, match="unseen"):
        unseen = shap_values(forest, X.assign(color="new"))
    with pytest.warns(UserWarning, match="unseen"):
        expected = forest.predict_proba(X.assign(color="new"))
    assert_allclose(unseen.base_values + unseen.values.sum(axis=1), expected, atol=1e-12)
    both = DecisionTreeClassifier().fit([[0], [1]], [["a", "x"], ["b", "x"]])
    assert shap_values(both, [[0]]).output_names == [(0, "a"), (0, "b"), (1, "x")]
