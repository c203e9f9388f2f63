import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.metrics import mean_squared_error
from sklearn.utils.estimator_checks import parametrize_with_checks

from dendrum import (
    BaggingRegressor,
    ExtraTreesRegressor,
    OOBSearch,
    QuantileForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from dendrum.fitting import jobs

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")

RANDOM = np.random.default_rng(0)
X, NEW = RANDOM.random((2, 400, 6))
Y, NEW_Y = (rows[:, 0] + RANDOM.normal(0, 0.5, 400) for rows in (X, NEW))


@parametrize_with_checks(
    [
        OOBSearch(forest(4, random_state=0), {"min_samples_leaf": [1, 2]})
        for forest in (RandomForestClassifier, RandomForestRegressor)
    ],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "Repeated rows change the draw."
        for kind in ("dense", "sparse")
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_noisy_targets_get_larger_leaves_and_a_better_test_score():
    forest = RandomForestRegressor(random_state=0)
    search = OOBSearch(forest).fit(X, Y)
    assert not hasattr(forest, "n_features_in_")
    assert search.best_params_["min_samples_leaf"] > 1
    assert search.score(NEW, NEW_Y) > forest.fit(X, Y).score(NEW, NEW_Y)
    assert search.predict_interval(NEW, coverage=0.8).shape == (400, 2)
    assert not hasattr(search, "predict_proba")


@pytest.mark.parametrize(
    ("forest", "grid"),
    [
        (RandomForestRegressor(40, n_jobs=2), None),
        (RandomForestRegressor(1), None),
        (RandomForestRegressor("auto"), None),
        (QuantileForestRegressor(20), [{"max_samples": [0.2, 0.6]}, {"n_estimators": [3, 35]}]),
        (RandomForestRegressor(20), {"split_search": ["histogram", "exact"], "max_depth": [1, 4]}),
        (RandomForestClassifier(20, voting="hard"), {"class_weight": [None, "balanced", {0: 2}]}),
    ],
)
def test_the_winner_is_the_forest_of_a_plain_fit(forest, grid):
    y = Y > 0.5 if is_classifier(forest) else Y
    extras = {"sample_weight": np.arange(400) % 3, "groups": np.arange(400) // 4}
    search = OOBSearch(forest.set_params(random_state=1), grid).fit(X, y, **extras)
    plain = clone(forest).set_params(oob_score=True, **search.best_params_).fit(X, y, **extras)
    assert search.best_score_ == search.best_estimator_.oob_score_ == plain.oob_score_
    assert (pickle.loads(pickle.dumps(search)).predict(NEW) == plain.predict(NEW)).all()


def test_columns_are_ranked_once_and_poor_candidates_stop_early(monkeypatch):
    calls, bin_columns = [], jobs.bin_columns
    monkeypatch.setattr(
        jobs, "bin_columns", lambda *a, **k: calls.append(1) or bin_columns(*a, **k)
    )
    search = OOBSearch(RandomForestClassifier(random_state=0)).fit(X, Y > 0.5)
    results = pd.DataFrame(search.results_).sort_values("rank")
    assert len(calls) == 1
    assert results["n_trees"].is_monotonic_decreasing
    assert results["n_trees"].mean() < 50
    assert results.iloc[0]["params"] == search.best_params_
    assert search.results_["params"][0] == {"max_features": "sqrt", "min_samples_leaf": 1}
    assert search.predict_set(NEW).shape == search.predict_proba(NEW).shape


@pytest.mark.parametrize(("noise", "pasting"), [(0, True), (0.3, False)])
def test_pasting_wins_only_where_labels_are_clean(noise, pasting):
    random = np.random.default_rng(0)
    rows = random.random((1500, 2))
    board = (rows * 10).astype(int).sum(axis=1) % 2 if pasting else rows[:, 0] > 0.5
    y = board ^ (random.random(1500) < noise)
    search = OOBSearch(RandomForestRegressor(random_state=0)).fit(rows, y)
    assert ("max_samples" in search.best_params_) == pasting
    plain = RandomForestRegressor(random_state=0, **search.best_params_).fit(rows, y)
    assert (search.predict(rows) == plain.predict(rows)).all()


def test_a_verbose_forest_gives_the_search_one_progress_bar(capsys):
    OOBSearch(RandomForestRegressor(30, verbose=1)).fit(X, Y)
    assert capsys.readouterr().err.count("Growing trees") == 1


def test_a_loss_is_minimised():
    forest = RandomForestRegressor(30, oob_score=mean_squared_error, random_state=0)
    search = OOBSearch(forest, {"min_samples_leaf": [10, 30, 400]}).fit(X, X[:, 0])
    assert search.best_params_ == {"min_samples_leaf": 10}


@pytest.mark.parametrize(
    ("forest", "grid", "message"),
    [
        (BaggingRegressor(), None, "'forest'"),
        (ExtraTreesRegressor(), None, "bootstrap=True"),
        (RandomForestRegressor(), {"depth": [1]}, "depth"),
        (RandomForestRegressor(), {"max_depth": [1, 0]}, "'max_depth'"),
        (RandomForestRegressor(), {"max_depth": []}, "max_depth"),
        (RandomForestRegressor(), [], "'param_grid'"),
    ],
)
def test_refusals(forest, grid, message):
    with pytest.raises(ValueError, match=message):
        OOBSearch(forest, grid).fit(X, Y)
