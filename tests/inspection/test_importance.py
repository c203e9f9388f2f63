import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csc_array
from sklearn.linear_model import LinearRegression

from dendrum import (
    BaggingClassifier,
    BaggingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from dendrum.inspection import oob_importance
from dendrum.oob import detours


def by_predicting(forest, X, y, weights, loss, seed, groups=None):
    """Shuffle each column of each tree's rows as `oob_importance` does, and predict again."""
    falls = np.zeros((X.shape[1], len(forest)))
    for index, (tree, drawn) in enumerate(zip(forest, forest.estimators_samples_, strict=True)):
        seen = drawn if groups is None else np.flatnonzero(np.isin(groups, groups[drawn]))
        rows = np.setdiff1d(np.flatnonzero(weights), seen)
        np.random.default_rng([seed, index]).shuffle(rows)
        own = X.iloc[rows]
        for feature, name in enumerate(X):
            shuffled = own.assign(**{name: X[name].iloc[np.roll(rows, -1)].array})
            change = loss(tree, shuffled, y[rows]) - loss(tree, own, y[rows])
            falls[feature, index] = np.average(change, weights=weights[rows])
    return falls


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_regression_equals_predicting_again(mixed, weights, n_outputs):
    X, y = mixed[0], np.c_[mixed[1], 1000 * mixed[1] ** 2][:, :n_outputs]
    groups = np.arange(200) // 4
    forest = RandomForestRegressor(4, random_state=0).fit(X, y, weights, groups)
    variance = np.average((y - np.average(y, 0, weights)) ** 2, 0, weights)

    def loss(tree, rows, targets):
        return ((tree.predict(rows).reshape(targets.shape) - targets) ** 2 / variance).mean(axis=1)

    found = oob_importance(forest, X, y, sample_weight=weights, groups=groups, random_state=7)
    expected = by_predicting(forest, X, y, weights, loss, 7, groups)
    assert_allclose(found.importances, expected, atol=1e-12)
    assert_allclose(found.importances_mean, expected.mean(axis=1), atol=1e-12)
    assert_allclose(found.importances_std, expected.std(axis=1), atol=1e-12)
    assert found.feature_names == list(X)


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_classes_equal_predicting_again(mixed, voting):
    X, y = mixed[0], np.c_[np.digitize(mixed[1], [0, 2]), mixed[1] > 1]
    forest = RandomForestClassifier(4, min_samples_leaf=4, voting=voting, random_state=3).fit(X, y)

    def loss(tree, rows, targets):
        if voting == "hard":
            return (tree.predict(rows) != targets).mean(axis=1)
        outputs = zip(tree.predict_proba(rows), targets.T, strict=True)
        return -np.mean([shares[np.arange(len(rows)), codes] for shares, codes in outputs], axis=0)

    expected = by_predicting(forest, X, y, np.ones(200), loss, 3)
    assert_allclose(oob_importance(forest, X, y).importances, expected, atol=1e-12)


def test_a_bag_equals_predicting_again(mixed, weights):
    X, y = mixed[0], np.digitize(mixed[1], [0, 2])
    bag = BaggingClassifier(n_estimators=3, random_state=3).fit(X, y, weights)
    expected = by_predicting(bag, X, y, weights, lambda m, rows, t: 1.0 * (m.predict(rows) != t), 3)
    found = oob_importance(bag, X, y, sample_weight=weights)
    assert_allclose(found.importances, expected, atol=1e-12)
    assert found.feature_names == list(X)


@pytest.mark.parametrize("form", [np.asarray, csc_array, pd.DataFrame, pl.DataFrame])
def test_a_bag_of_anything_with_repeated_features(form):
    X = np.random.default_rng(0).normal(size=(1000, 3))
    X, y = form(X), X[:, 1]
    bag = BaggingRegressor(LinearRegression(), 8, bootstrap_features=True, random_state=0).fit(X, y)
    has_signal = [1 in features for features in bag.estimators_features_]
    expected = np.outer([0, 2, 0], has_signal)
    assert_allclose(oob_importance(bag, X, y).importances, expected, atol=0.02, rtol=0.25)


def test_noise_gets_nothing_where_impurity_flatters_it():
    random = np.random.default_rng(0)
    signal = random.integers(2, size=5000)
    levels = pd.Categorical(random.integers(1000, size=5000))
    X = pd.DataFrame({"signal": signal, "uniform": random.random(5000), "levels": levels})
    y = signal ^ (random.random(5000) < 0.2)
    forest = RandomForestClassifier(50, random_state=0).fit(X, y)
    found = oob_importance(forest, X, y).importances_mean
    assert forest.feature_importances_[1:].min() > 0.1
    assert abs(found[1:]).max() < 0.04 * found[0]


def test_a_class_too_rare_to_win_a_leaf_still_counts():
    random = np.random.default_rng(0)
    X = random.random((4000, 2))
    y = random.random(4000) < 0.2 * (X[:, 0] > 0.7)
    forest = RandomForestClassifier(20, min_samples_leaf=100, random_state=0).fit(X, y)
    found = oob_importance(forest, X, y).importances_mean
    assert not forest.predict(X).any()
    assert found[0] > 10 * abs(found[1])


def test_form_threads_and_tiles_change_nothing(monkeypatch):
    X = np.random.default_rng(0).integers(4, size=(1500, 5)).astype(np.float32)
    y = X[:, 0] * X[:, 1]
    forest = RandomForestRegressor(3, max_features=2, random_state=0).fit(X, y)
    whole = oob_importance(forest, X, y).importances
    monkeypatch.setattr(detours, "_TILE_CELLS", 1)
    forest.set_params(n_jobs=2)
    for form in csc_array(X), np.asfortranarray(X, np.uint8):
        assert_array_equal(oob_importance(forest, form, y).importances, whole)


@pytest.mark.parametrize(("scale", "shift"), [(2.0**-400, 0), (2.0**400, 0), (1, 2.0**30)])
def test_the_unit_of_the_target_does_not_matter(scale, shift):
    X = np.arange(100.0)[:, None]
    y = (X[:, 0] >= 50) * scale + shift
    forest = RandomForestRegressor(20, random_state=0).fit(X, y)
    assert oob_importance(forest, X, y).importances_mean[0] == pytest.approx(2, abs=0.3)


def test_nothing_to_learn_or_to_shuffle():
    X = np.arange(20.0)[:, None]
    constant = RandomForestRegressor(3, random_state=0).fit(X, np.full(20, 0.1))
    assert oob_importance(constant, X, np.full(20, 0.1)).importances_mean.tolist() == [0]
    with pytest.raises(ValueError, match="nothing to shuffle"):
        oob_importance(RandomForestRegressor(3).fit(X[:2], [0, 1]), X[:2], [0, 1])


@pytest.mark.parametrize("task", ["values", "classes", "groups"])
def test_the_intervals_of_noise_hold_zero_however_many_the_trees(task):
    random, misses, scores = np.random.default_rng(1), [], []
    groups = np.arange(200) // 4 if task == "groups" else None
    for _ in range(3):
        X, y = random.normal(size=(200, 50)), random.normal(size=200)
        if groups is not None:
            X, y = X[groups] + X[::-1] / 10, y[groups]
        kind, y = (
            (RandomForestClassifier, y > 0) if task == "classes" else (RandomForestRegressor, y)
        )
        forest = kind(500, max_features=7, random_state=0).fit(X, y, groups=groups)
        found = oob_importance(forest, X, y, groups=groups)
        misses += [found.low > 0]
        scores += [found.importances_mean / found.std_error]
    assert np.mean(misses) <= 0.05
    # They are not needlessly wide either.
    assert np.std(scores) > 0.5


@pytest.mark.parametrize("options", [{"class_weight": "balanced"}, {"sampling": "balanced"}])
def test_the_features_of_a_rare_class_rank_first(options):
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 8))
    X[:, 2] = X[:, 0] + random.normal(0, 0.3, 3000)
    y = random.random(3000) < 1 / (1 + np.exp(4.2 - X[:, 0] - X[:, 1]))
    found = oob_importance(RandomForestClassifier(random_state=0, **options).fit(X, y), X, y)
    assert sorted(np.argsort(found.importances_mean)[-3:]) == [0, 1, 2]
    assert found.low[:2].min() > 0
    assert found.metric.startswith("balanced")
