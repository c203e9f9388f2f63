"""Inputs on which well-known implementations go silently wrong."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import is_classifier
from sklearn.datasets import make_blobs, make_classification
from sklearn.model_selection import train_test_split

from dendrum import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

CLASSIFIERS = [DecisionTreeClassifier, RandomForestClassifier, ExtraTreesClassifier]
REGRESSORS = [DecisionTreeRegressor, RandomForestRegressor, ExtraTreesRegressor]
ROW = np.arange(100)
STEP = ROW >= 50


def training_score(model, x, y):
    X = x if isinstance(x, pd.DataFrame) else np.reshape(x, (len(y), -1))
    return model.fit(X, y).score(X, y)


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("x", [1.7e9 + ROW / 2, 10**12 + ROW, ROW * 1e-10])
def test_features_keep_their_precision(kind, x):
    assert training_score(kind(random_state=0), x, STEP) == 1


@pytest.mark.parametrize("kind", REGRESSORS)
@pytest.mark.parametrize("y", [STEP * 1e-9, STEP + 1e9])
def test_targets_may_have_any_scale(kind, y):
    assert training_score(kind(random_state=0), ROW, y) > 0.98


@pytest.mark.parametrize("n_rows", [5000, 100_000])
def test_a_rare_class_in_the_tail_is_found(n_rows):
    X = np.arange(n_rows, dtype=float)[:, None]
    y = X[:, 0] >= n_rows - 8
    assert_array_equal(RandomForestClassifier(31, random_state=0).fit(X, y).predict(X), y)


@pytest.mark.parametrize("n_rows", [5000, 80_000])
def test_a_heavy_tail_is_fitted_as_well_as_by_exact_splits(n_rows):
    x = np.random.default_rng(0).lognormal(0, 2.5, n_rows)
    histogram, exact = (
        training_score(RandomForestRegressor(10, split_search=search, random_state=0), x, x)
        for search in ("histogram", "exact")
    )
    assert histogram > exact - 0.005


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_missingness_can_be_the_signal(kind):
    assert training_score(kind(random_state=0), np.where(STEP, np.nan, 1), STEP) == 1


def test_a_missing_value_first_seen_in_prediction_goes_with_most_rows():
    for y in (ROW >= 20, ROW < 80):
        assert DecisionTreeClassifier().fit(ROW[:, None], y).predict([[np.nan]])[0]


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_rare_categories_are_learnt(kind):
    level = np.repeat(ROW, 4)
    X = pd.DataFrame({"level": [f"level {number}" for number in level]})
    assert training_score(kind(random_state=0), X, level % 2) == 1


def test_a_noise_column_with_many_levels_fools_neither_the_trees_nor_the_oob_score():
    numbers, y = make_classification(8000, 8, n_informative=5, flip_y=0.1, random_state=0)
    X = pd.DataFrame(numbers).add_prefix("x")
    X["noise"] = np.random.default_rng(0).integers(1000, size=len(X))
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
    ordinal = RandomForestClassifier(random_state=0).fit(X_train, y_train)
    forest = RandomForestClassifier(categorical_features=["noise"], oob_score=True, random_state=0)
    with pytest.warns(UserWarning, match="noise"):
        score = forest.fit(X_train, y_train).score(X_test, y_test)
    assert score > ordinal.score(X_test, y_test) - 0.005
    assert forest.oob_score_ == pytest.approx(score, abs=0.02)


def test_unseen_categories_are_typical_ones_whatever_the_other_rows():
    X = pd.DataFrame({"colour": ["red", "green", "blue", None] * 25, "size": ROW})
    forest = RandomForestRegressor(20, random_state=0).fit(X, ROW % 4)
    new = pd.DataFrame({"colour": ["pink", "red", "mauve"], "size": [3, 4, 5]})
    with pytest.warns(UserWarning, match="colour") as caught:
        predicted = forest.predict(new)
    assert len(caught) == 1
    assert "2" in str(caught[0].message)
    # The colours predict 0, 1 and 2, and a gap predicts 3.
    assert_array_equal(predicted[[0, 2]], [1, 1])
    assert predicted[1] == forest.predict(new[1:2])[0]


def test_rows_never_out_of_bag_are_nan_and_not_scored():
    y = 1000.0 + ROW
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        forest = RandomForestRegressor(3, oob_score=True, random_state=0).fit(ROW[:, None], y)
    always_drawn = np.all([np.isin(ROW, rows) for rows in forest.estimators_samples_], axis=0)
    assert always_drawn.any()
    assert_array_equal(np.isnan(forest.oob_prediction_), always_drawn)
    assert forest.oob_score_ > 0.98


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample"])
def test_class_weights_leave_a_rare_class_its_oob_rows(class_weight):
    y = np.arange(1000) < 20
    X = np.random.default_rng(0).normal(size=(1000, 2)) + 20 * y[:, None]
    forest = RandomForestClassifier(class_weight=class_weight, oob_score=True, random_state=0)
    assert (forest.fit(X, y).oob_decision_function_[y, 1] > 0.5).all()


@pytest.fixture(scope="module")
def noisy():
    return make_classification(300, 6, flip_y=0.2, random_state=0)


def test_the_scale_of_weights_has_no_effect(noisy):
    X, y = noisy
    forest = RandomForestClassifier(10, max_samples=0.5, random_state=0)
    expected = forest.fit(X, y, np.ones(300)).apply(X)
    assert_array_equal(forest.fit(X, y, np.full(300, 1 / 300)).apply(X), expected)


@pytest.mark.parametrize("kind", CLASSIFIERS + REGRESSORS)
def test_rows_of_weight_zero_have_no_effect(kind, noisy):
    X, y = noisy
    kept = np.arange(300) % 3 > 0
    model = kind(min_samples_leaf=0.02, random_state=0)
    expected = model.fit(X[kept], y[kept]).apply(X)
    assert_array_equal(model.fit(X, y, kept).apply(X), expected)


@pytest.mark.parametrize("kind", [ExtraTreesClassifier, ExtraTreesRegressor])
def test_integer_weights_equal_repeated_rows_in_extra_trees(kind, noisy):
    X, y = noisy
    y = y if is_classifier(kind()) else y + np.sin(X[:, 0] * 9)
    weights = np.random.default_rng(0).integers(4, size=300)
    forest = kind(10, random_state=0)
    expected = forest.fit(X.repeat(weights, axis=0), y.repeat(weights)).apply(X)
    assert_array_equal(forest.fit(X, y, weights).apply(X), expected)


def test_integer_weights_equal_repeated_rows_in_exact_search_without_a_bootstrap(noisy):
    X, y = noisy
    weights = np.random.default_rng(0).integers(4, size=300)
    forest = RandomForestClassifier(10, bootstrap=False, split_search="exact", random_state=0)
    expected = forest.fit(X.repeat(weights, axis=0), y.repeat(weights)).predict_proba(X)
    assert_array_equal(forest.fit(X, y, weights).predict_proba(X), expected)


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize(
    ("y", "class_weight"),
    [
        (np.where(STEP, "1", "0"), {"0": 1, "1": 3}),
        (STEP, {False: 2, True: 1}),
        (np.full(100, "only"), "balanced"),
        (np.where(ROW == 0, 7, STEP).astype(np.int8), None),
    ],
)
def test_labels_come_back_as_they_were_given(kind, y, class_weight):
    model = kind(class_weight=class_weight, random_state=0).fit(ROW[:, None], y)
    assert_array_equal(model.predict(ROW[:, None])[1:], y[1:], strict=True)


def test_groups_keep_copies_of_a_row_from_flattering_the_oob_score():
    random, groups = np.random.default_rng(0), ROW.repeat(5)
    tables = [(random.normal(size=(100, 5)), random.integers(2, size=100)) for _ in range(32)]
    forest = RandomForestClassifier(40, oob_score=True, random_state=0)
    visits = random.normal(scale=0.01, size=(500, 5))
    assert min(forest.fit(X[groups] + visits, y[groups]).oob_score_ for X, y in tables) > 0.95
    scores = [forest.fit(X[groups], y[groups], groups=groups).oob_score_ for X, y in tables]
    assert np.mean(scores) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("informative", [0, 12, 24])
def test_stumps_find_the_one_informative_column(informative):
    X = np.random.default_rng(0).normal(size=(1000, 25))
    forest = RandomForestClassifier(max_depth=1, random_state=0)
    assert training_score(forest, X, X[:, informative] > 0) > 0.95


def test_neighbouring_seeds_share_no_trees(noisy):
    forests = (RandomForestClassifier(30, random_state=seed).fit(*noisy) for seed in (0, 1))
    assert len({tree.tree_.threshold.tobytes() for forest in forests for tree in forest}) == 60


@pytest.mark.parametrize("draw", [{}, {"bootstrap": False, "max_samples": 0.7, "voting": "hard"}])
def test_the_textbook_blobs(draw):
    X, y = make_blobs(n_samples=300, n_features=10, centers=3, cluster_std=5, random_state=42)
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=0)
    forests = [
        RandomForestClassifier(max_depth=10, random_state=seed, **draw).fit(X_train, y_train)
        for seed in range(30)
    ]
    assert all(forest.score(X_train, y_train) == 1 for forest in forests)
    assert np.mean([forest.score(X_test, y_test) for forest in forests]) >= 0.92
