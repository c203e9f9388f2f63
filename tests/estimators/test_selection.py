"""Planted features are found, and noise is not."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn import ensemble

import dendrum
from dendrum import ShadowSelector
from dendrum.estimators.selection.rounds import shuffle_rows
from dendrum.estimators.selection.verdict import count_hits, find_bar
from dendrum.model.kinds.selector import judge

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(500, 4)), columns=["left", "noise", "right", "gappy"])
X["town"], X["zip"] = RANDOM.choice(list("abc"), 500), RANDOM.integers(40, size=500).astype(str)
X["zip"] = X["zip"].astype("category")
Y = 2 * np.sign(X["left"] * X["right"]) + (X["town"] == "b") + X["gappy"]
X.loc[::7, "gappy"] = np.nan


def test_it_finds_an_interaction_a_category_and_a_column_with_gaps():
    selector = ShadowSelector(dendrum.RandomForestRegressor(20), random_state=0).fit(X, Y)
    kept = ["left", "right", "gappy", "town"]
    assert selector.get_feature_names_out().tolist() == kept
    assert (selector.ranking_ == 1).tolist() == selector.support_.tolist()
    assert selector.transform(X[X.columns[::-1]]).equals(X[kept])
    assert selector.transform(pl.from_pandas(X)).columns == kept


def test_the_bar_holds_chance_to_alpha():
    """Each of 20 features has its luck, which a real one keeps and a shadow draws again."""
    random, n_wrong = np.random.default_rng(0), 0
    for _ in range(400):
        real, shadows = random.normal(size=20), random.normal(size=(8, 20))
        real, shadows = (luck + random.normal(size=(8, 20)) / 3 for luck in (real, shadows))
        n_wrong += count_hits(real, find_bar(shadows.max(axis=1), 0.05), 0.05)[0].any()
    assert n_wrong <= 20


def test_noise_is_rarely_selected():
    forest, found = dendrum.ExtraTreesClassifier(10), []
    for seed in range(5):
        labels = np.random.default_rng(seed).random(100) < 0.5
        found.append(ShadowSelector(forest, random_state=seed).fit(X[:100], labels).support_.any())
    assert sum(found) <= 1


def test_a_group_takes_its_shadows_from_one_group():
    groups = np.random.default_rng(0).permutation(np.repeat(np.arange(30), [1, 4, 9] * 10))
    order = shuffle_rows(len(groups), groups, np.random.default_rng(0))
    pairs = set(zip(groups, groups[order], strict=True))
    assert len(pairs) == len(dict(pairs)) == len(set(dict(pairs).values())) == 30
    even = np.arange(60) % 20
    assert sorted(shuffle_rows(60, even, np.random.default_rng(0))) == list(range(60))


def test_noise_that_is_the_same_within_each_group_is_rarely_selected():
    groups, found = np.arange(320) // 8, []
    for seed in range(8):
        noise = np.random.default_rng(seed).normal(size=(40, 7))[groups]
        selector = ShadowSelector(dendrum.RandomForestRegressor(10), random_state=seed)
        found.append(selector.fit(noise[:, 1:], noise[:, 0], groups=groups).support_.any())
    assert sum(found) <= 1


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_the_features_of_a_rare_class_are_found(class_weight):
    random = np.random.default_rng(1)
    v = random.normal(size=(3000, 6))
    v[:, 2] = v[:, 0] + random.normal(0, 0.3, 3000)
    y = random.logistic(size=3000) < v[:, 0] + v[:, 1] - 4.2
    forest = dendrum.RandomForestClassifier(class_weight=class_weight)
    assert ShadowSelector(forest, random_state=0).fit(v, y).support_.tolist() == [1, 1, 1, 0, 0, 0]


def test_a_table_of_counts_is_judged_by_its_individuals():
    cells = np.array(list(itertools.product([0, 1], range(3), [0, 1])))
    counts = np.where(cells[:, 0] == cells[:, 2], 90, 10)
    selector = ShadowSelector(dendrum.RandomForestClassifier(20), random_state=0)
    assert selector.fit(cells[:, :2], cells[:, 2], counts).support_.tolist() == [True, False]


def test_a_feature_right_at_the_bar_is_given_up():
    half = np.arange(24)[:, None] % 2.0
    assert [count_hits(half[:n], 0.5, 0.05)[1].item() for n in (8, 24)] == [False, True]


def test_names_in_parameters_and_warnings_are_the_users():
    forest = dendrum.RandomForestRegressor(10, monotonic_cst={"gappy": 1})
    table = X[["gappy", "noise"]].assign(name=[f"row {row}" for row in range(500)])
    with pytest.warns(dendrum.DataWarning, match="'name'") as caught:
        selector = ShadowSelector(forest, max_iter=8, random_state=0).fit(table, X["gappy"] > 0)
    assert len(caught) == 1
    restored = selector.inverse_transform(selector.transform(table))
    assert_array_equal(restored, np.c_[X["gappy"], np.zeros((500, 2))])


def test_ranks():
    verdict = judge(np.array([[1.0, 9, 5, 2]]), np.array([3.0]), np.array([0, 1, 0, 0], bool))
    assert verdict.ranking.tolist() == [4, 1, 2, 3]
    assert verdict.support_weak.tolist() == [False, False, True, False]


def test_survival_and_threads():
    y, forest = np.c_[np.ones(500), np.exp(Y)], dendrum.RandomSurvivalForest(8, random_state=0)
    one = ShadowSelector(forest, max_iter=8).fit(X, y)
    two = ShadowSelector(forest.set_params(n_jobs=2), max_iter=8).fit(X, y)
    assert_array_equal(one.importance_history_, two.importance_history_)
    assert one.ranking_[3] < one.ranking_[1]


def test_refusals_and_warnings():
    with pytest.raises(ValueError, match="Dendrum's forests"):
        ShadowSelector(ensemble.RandomForestRegressor()).fit(X, Y)
    with pytest.warns(UserWarning, match="Raise max_iter"):
        selector = ShadowSelector(dendrum.RandomForestRegressor(2), max_iter=1).fit(X, Y)
    with pytest.warns(UserWarning, match="No features"):
        assert selector.transform(X).shape == (500, 0)
