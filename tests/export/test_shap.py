import numpy as np
import pytest
import shap
from sklearn.tree import DecisionTreeRegressor as ForeignTree

import dendrum
from dendrum.export import to_matrix, to_shap


def test_contributions_add_up_to_the_prediction(fit_model, table, hard_rows, ask):
    model = fit_model(table.drop(columns="town"))
    frame, matrix = hard_rows(model)
    found = shap.TreeExplainer(to_shap(model))(matrix)
    totals = (found.base_values + found.values.sum(axis=1)).reshape(len(frame), -1)
    np.testing.assert_allclose(totals, ask(model, frame).reshape(len(frame), -1), 1e-12, 1e-10)


def test_the_same_tree_gets_the_values_that_scikit_learns_does():
    random = np.random.default_rng(0)
    X, y = random.integers(20, size=(400, 4)).astype(float), random.normal(size=400)
    ours = dendrum.DecisionTreeRegressor(max_depth=3, min_samples_leaf=20).fit(X, y)
    theirs = ForeignTree(max_depth=3, min_samples_leaf=20).fit(X, y)
    found, expected = (
        shap.TreeExplainer(model).shap_values(X) for model in (to_shap(ours), theirs)
    )
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_background_rows_can_be_given(table):
    X = table[["size", "sex"]]
    model = dendrum.RandomForestClassifier(4, random_state=0).fit(X, np.arange(len(X)) % 3)
    matrix = to_matrix(model, X)
    found = shap.TreeExplainer(to_shap(model), matrix[:20])(matrix[20:40])
    totals = found.base_values + found.values.sum(axis=1)
    np.testing.assert_allclose(totals, model.predict_proba(X[20:40]), atol=1e-6)


def test_sets_of_levels_are_refused_by_name(table):
    with pytest.raises(ValueError, match=r"'town'.*shap_values"):
        to_shap(dendrum.DecisionTreeRegressor().fit(table, np.arange(len(table))))


def test_paths_that_shap_would_get_wrong_are_refused():
    y = np.random.default_rng(0).random(80)
    with pytest.raises(ValueError, match="too deep"):
        to_shap(dendrum.DecisionTreeRegressor().fit(np.eye(80), y))


def test_depth_alone_is_no_obstacle():
    X, y = np.arange(120.0)[:, None], np.arange(120) % 2
    model = dendrum.DecisionTreeRegressor().fit(X, y)
    assert model.get_depth() > 60
    found = shap.TreeExplainer(to_shap(model))(X)
    np.testing.assert_allclose(found.base_values + found.values[:, 0], y, atol=1e-12)
