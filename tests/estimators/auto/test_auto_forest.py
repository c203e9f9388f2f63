"""AutoForest as a whole model: what it learns, and that its out-of-bag results are honest."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.metrics import f1_score, log_loss, roc_auc_score
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

import dendrum
from dendrum import AutoForestClassifier, AutoForestRegressor, export, inspection
from dendrum.estimators.auto import recipe
from dendrum.estimators.auto.blending import limit_weight
from dendrum.estimators.auto.held_out import oob_predictor
from dendrum.model.holder import record_of


def make_table(n_rows, seed):
    """A table with a slanted signal, a category, gaps and a column of noise."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 5)), columns=[*"abcd", "noise"])
    X["town"] = random.choice(["Ayr", "Ely", "Rye"], n_rows)
    y = X.a + X.b - X.c - X.d + (X.town == "Ely") + 0.5 * random.normal(size=n_rows)
    X.loc[random.random(n_rows) < 0.05, "a"] = np.nan
    X.loc[random.random(n_rows) < 0.05, "town"] = None
    return X, y.to_numpy()


def to_classes(y):
    return np.array(["low", "middle", "high"])[np.digitize(y, [-1, 1])]


def answer(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def oob_answer(model):
    return model.oob_decision_function_ if is_classifier(model) else model.oob_prediction_


(X, Y), (NEW_X, NEW_Y) = make_table(500, 0), make_table(2000, 1)
CASES = {
    "regression": (AutoForestRegressor, lambda y: y),
    "two classes": (AutoForestClassifier, lambda y: y > 1),
    "three classes": (AutoForestClassifier, to_classes),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    kind, target = CASES[request.param]
    return kind(effort=2, random_state=0).fit(X, target(Y)), target(Y), target(NEW_Y)


def test_it_beats_the_default_forest_on_a_slanted_signal(case):
    model, y, new_y = case
    if is_classifier(model):
        forest = dendrum.RandomForestClassifier(random_state=0).fit(X, y)
        ours, theirs = (log_loss(new_y, one.predict_proba(NEW_X)) for one in (model, forest))
    else:
        forest = dendrum.RandomForestRegressor(random_state=0).fit(X, y)
        ours, theirs = (1 - one.score(NEW_X, new_y) for one in (model, forest))
    assert ours < 0.8 * theirs


def test_the_oob_score_and_the_coverage_hold_on_new_rows(case):
    model, _, new_y = case
    assert model.oob_score_ == pytest.approx(model.score(NEW_X, new_y), abs=0.05)
    if is_classifier(model):
        held = model.predict_set(NEW_X, by_class=True)[new_y[:, None] == model.classes_]
        assert held.mean() == pytest.approx(0.9, abs=0.05)
        return
    for method in ("spread", "quantile"):
        low, high = model.predict_interval(NEW_X, method=method).T
        assert np.mean((low <= new_y) & (new_y <= high)) == pytest.approx(0.9, abs=0.05)


def test_the_same_bits_on_any_threads_and_in_any_batch(case):
    model, y, _ = case
    with threadpool_limits(2):
        other = type(model)(effort=2, n_jobs=2, random_state=0).fit(X, y)
    whole = answer(model, NEW_X)
    assert_array_equal(answer(other, NEW_X), whole)
    for rows in (slice(0, 1), slice(3, 10), slice(100, 333)):
        assert_array_equal(answer(model, NEW_X[rows]), whole[rows])


def test_the_oob_predictions_can_be_replayed(case):
    record = record_of(case[0])
    rows = np.array([7, 3, 7, 499])
    replayed = oob_predictor(record, rows, 1)(record.schema.encode(X)[rows])
    assert_allclose(replayed.squeeze(), oob_answer(case[0])[rows], rtol=1e-12)


def test_importance_is_of_the_users_columns_and_survives_a_file(case, tmp_path):
    model, y, _ = case
    found = inspection.oob_importance(model, X, y)
    falls = dict(zip(found.feature_names, found.importances_mean, strict=True))
    assert abs(falls.pop("noise")) < 0.01 < min(falls.values())
    dendrum.save(model, tmp_path / "auto.dendrum")
    loaded = dendrum.load(tmp_path / "auto.dendrum")
    assert_array_equal(inspection.oob_importance(loaded, X, y).importances, found.importances)
    with pytest.raises(ValueError, match="different y"):
        inspection.oob_importance(model, X, y[::-1])
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert set(np.argsort(model.feature_importances_)[2:]) == {0, 1, 2, 3}


def test_shap_values_add_up_even_in_empty_and_extreme_rows(case):
    rows = NEW_X[:12].copy()
    rows.iloc[0] = np.nan
    rows.iloc[1, :4] = [9, 9, -9, -9]
    found = inspection.shap_values(case[0], rows)
    assert found.feature_names == list(X.columns)
    assert_allclose(found.base_values + found.values.sum(axis=1), answer(case[0], rows), atol=1e-9)
    assert_allclose(
        inspection.shap_values(case[0], rows[5:6]).values[0], found.values[5], atol=1e-12
    )


def test_shap_values_are_the_true_effects_of_a_linear_signal():
    rows = NEW_X.dropna()[:40]
    found = inspection.shap_values(AutoForestRegressor(random_state=0).fit(X, Y), rows)
    truth = rows.iloc[:, :5].to_numpy() * [1, 1, -1, -1, 0]
    assert np.abs(found.values[:, :5] - truth).mean(axis=0).max() < 0.2


def test_onnx_predicts_the_same(case):
    model = case[0]
    matrix = export.to_matrix(model, NEW_X[:300])
    # A code that is no level's counts as missing.
    matrix[np.isnan(matrix[:, 5]), 5] = 7
    session = onnxruntime.InferenceSession(export.to_onnx(model).SerializeToString())
    outputs = session.run(None, {"X": matrix})
    assert_array_equal(outputs[0], model.predict(NEW_X[:300]))
    assert_allclose(outputs[-1], answer(model, NEW_X[:300]), rtol=1e-10)
    with pytest.raises(ValueError, match="Use to_onnx"):
        export.to_shap(model)


@pytest.mark.parametrize("shape", ["few cells", "rare levels", "wide"])
def test_the_ridge_does_not_leak_noise_into_the_oob_score(shape):
    random = np.random.default_rng(0)
    noise = {
        "few cells": random.integers(2, size=(400, 3)),
        "rare levels": pd.DataFrame({"level": random.integers(100, size=400)}, dtype="category"),
        "wide": random.normal(size=(150, 1100)),
    }[shape]
    model = AutoForestRegressor(effort=2, random_state=0)
    assert abs(model.fit(noise, random.normal(size=len(noise))).oob_score_) < 0.1


def test_groups_keep_copies_from_flattering_the_score():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 4)
    table, labels = random.normal(size=(100, 60))[groups], random.integers(2, size=100)[groups]
    model = AutoForestClassifier(random_state=0).fit(table, labels, groups=groups)
    assert model.oob_score_ < 0.68
    assert np.abs(model.predict_proba(random.normal(size=(50, 60))) - 0.5).mean() < 0.15


@pytest.mark.parametrize("name", ["regression", "three classes"])
def test_rows_of_weight_zero_have_no_effect(name):
    kind, target = CASES[name]
    weights = np.random.default_rng(0).integers(3, size=150).astype(float)
    table, y, kept = X[:150], target(Y[:150]), weights > 0
    whole = kind(effort=2, random_state=0).fit(table, y, weights)
    part = kind(effort=2, random_state=0).fit(table[kept], y[kept], weights[kept] / 4)
    assert_allclose(answer(whole, NEW_X), answer(part, NEW_X), atol=1e-7)


def test_weights_decide_between_rows_that_disagree():
    table, y = np.tile(np.arange(50.0), 2)[:, None], np.repeat([0.0, 10.0], 50)
    model = AutoForestRegressor(random_state=0).fit(table, y, np.repeat([1, 9], 50))
    assert model.predict(table).mean() == pytest.approx(9, abs=0.7)


def test_a_weight_counts_once():
    # With nothing to split on, a tree holds the weighted mean, which squared weights make 0.9.
    table, y = np.ones((200, 1)), np.repeat([0.0, 1.0], 100)
    model = AutoForestRegressor(random_state=0).fit(table, y, np.repeat([1, 3], 100))
    means = record_of(model).members[0].trees.statistics.values
    assert means.mean() == pytest.approx(0.75, abs=0.03)


def test_more_effort_grows_more_trees(case):
    model, y, _ = case
    assert model.n_estimators_ > type(model)(random_state=0).fit(X, y).n_estimators_


def test_a_correction_keeps_its_weight_until_it_does_real_harm():
    residuals, ones = np.random.default_rng(0).normal(size=(50, 1)), np.ones(50)
    assert limit_weight(0.1 * residuals, residuals, ones, 0.8) == 0.8
    assert limit_weight(-0.01 * residuals, residuals, ones, 0.8) == 0.8
    weight = limit_weight(-residuals, residuals, ones, 0.8)
    assert (1 + weight) ** 2 == pytest.approx(1.05)


def test_a_sparse_table_is_read_like_a_dense_one():
    table = sparse.random_array((200, 12), density=0.3, format="csr", random_state=0)
    y = table @ np.arange(12.0)
    model = AutoForestRegressor(random_state=0).fit(table, y)
    assert model.oob_score_ > 0.95
    assert_array_equal(model.predict(table), model.predict(table.toarray()))
    assert inspection.oob_importance(model, table, y).importances_mean.argmax() > 7
    found = inspection.shap_values(model, table[:3])
    assert_allclose(found.base_values + found.values.sum(axis=1), model.predict(table[:3]))


@pytest.mark.parametrize(
    ("scale", "shift", "y_scale", "y_shift"),
    [(1, 1e12, 1e-9, 0), (1e-300, 0, 1, 1e9), (1e300, 0, 1e100, 0)],
)
def test_extreme_scales(scale, shift, y_scale, y_shift):
    steps = np.arange(100.0)
    table, y = steps[:, None] * scale + shift, (steps >= 50) * y_scale + y_shift
    assert AutoForestRegressor(effort=2, random_state=0).fit(table, y).score(table, y) > 0.98


def test_tables_with_nothing_to_learn():
    flat = np.ones((20, 2))
    assert AutoForestRegressor(effort=2).fit(X[:20], [3.0] * 20).predict(X[:2]).tolist() == [3, 3]
    assert AutoForestClassifier().fit(X[:20], ["a"] * 20).predict_proba(X[:1]).tolist() == [[1]]
    model = AutoForestRegressor(effort=2, random_state=0).fit(flat, np.arange(20))
    assert model.predict(flat[:1]) == pytest.approx(9.5, abs=1)
    with pytest.warns(UserWarning, match="single row or group"):
        model = AutoForestClassifier(threshold="f1").fit(X[:20], Y[:20] > 0, groups=[0] * 20)
    assert np.isnan(model.oob_score_)
    assert model.score(X[:20], Y[:20] > 0) > 0.8


def test_a_threshold_and_a_scorer():
    y = Y > 2
    model = AutoForestClassifier(threshold="f1", oob_score="roc_auc", random_state=0).fit(X, y)
    chances = model.oob_decision_function_[:, 1]
    assert model.oob_score_ == pytest.approx(roc_auc_score(y, chances))
    assert f1_score(y, chances >= model.threshold_) >= f1_score(y, chances >= 0.5)
    assert_array_equal(model.predict(NEW_X), model.predict_proba(NEW_X)[:, 1] >= model.threshold_)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (AutoForestRegressor(effort=3), Y, "effort.*1 or 2"),
        (AutoForestRegressor(oob_score=False), Y, "always has one"),
        (AutoForestRegressor(oob_score="roc_auc"), Y, "score for classification"),
        (AutoForestRegressor(), np.c_[Y, Y], "one output, but y has 2"),
        (AutoForestClassifier(threshold=0.3), to_classes(Y), "two classes"),
    ],
)
def test_bad_input_is_named(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


@pytest.mark.parametrize("model", [AutoForestClassifier(), AutoForestRegressor()], ids=repr)
@pytest.mark.filterwarnings("ignore")
def test_check_estimator(model, monkeypatch):
    # The checks fit a few hundred times, so the forests are cut down.
    for recipes in recipe.CLASSIFIER, recipe.REGRESSOR, recipe.RATES:
        monkeypatch.setitem(recipes, 1, tuple(plan._replace(n_trees=12) for plan in recipes[1]))
    reason = "A repeated row is drawn more often, as in scikit-learn's own forests."
    expected = {f"check_sample_weight_equivalence_on_{k}_data": reason for k in ("dense", "sparse")}
    results = check_estimator(model, expected_failed_checks=expected, on_fail=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
