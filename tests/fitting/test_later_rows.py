"""A forest that fails on its latest rows takes its score and its intervals from later rows."""

import numpy as np
import pandas as pd
import pytest

from dendrum import DataWarning, OOBSearch, RandomForestClassifier, RandomForestRegressor
from dendrum.schema.notices import collecting


def walk(seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"day": pd.date_range("2020", periods=700), "x": random.random(700)})
    return table, random.normal(size=700).cumsum()


def test_the_intervals_of_a_random_walk_hold_on_the_next_days():
    held, scores = [], []
    for seed in range(12):
        X, y = walk(seed)
        with collecting():
            forest = RandomForestRegressor(30, oob_score=True, random_state=0).fit(X[:600], y[:600])
        low, high = forest.predict_interval(X[600:660]).T
        held.append(np.mean((low <= y[600:660]) & (y[600:660] <= high)))
        scores.append(forest.oob_score_)
    assert np.mean(held) > 0.78
    assert np.median(scores) < 0.6


@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(40, oob_score=True, random_state=0),
        RandomForestClassifier(40, oob_score=True, bootstrap=False, max_samples=450),
        OOBSearch(RandomForestClassifier(40, random_state=0), {"max_depth": [None]}),
    ],
)
def test_classes_that_come_in_runs_are_scored_on_later_rows(model):
    X, y = walk(0)[0], np.arange(700) // 23 % 2
    with pytest.warns(DataWarning, match="leans on the date 'day'"):
        model.fit(X.sample(frac=1, random_state=0), pd.Series(y).sample(frac=1, random_state=0))
    forest = getattr(model, "best_estimator_", model)
    assert getattr(model, "best_score_", forest.oob_score_) == forest.oob_score_ < 0.7
    assert forest.predict_set(X).sum(axis=1).mean() > 1.1


@pytest.mark.filterwarnings("error")
def test_a_date_that_means_nothing_leaves_the_out_of_bag_score():
    X, steps = walk(0)
    y = X["x"] + np.diff(steps, prepend=0) / 5
    forest = RandomForestRegressor(oob_score=True, random_state=0).fit(X, y)
    assert forest.oob_score_ == pytest.approx(
        1 - np.mean((y - forest.oob_prediction_) ** 2) / np.var(y)
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["dob", "BirthDate", "date_of_birth"])
def test_a_date_of_birth_does_not_order_the_rows_in_time(name):
    X = walk(0)[0].rename(columns={"day": name})
    assert (
        RandomForestRegressor(40, oob_score=True, random_state=0).fit(X, X.index).oob_score_ > 0.9
    )


def test_five_years_of_months_are_enough_to_show_a_trend():
    months = pd.DataFrame({"month": pd.date_range("2020", periods=60, freq="MS")})
    with pytest.warns(DataWarning, match="leans on the date 'month'"):
        forest = RandomForestRegressor(oob_score=True, random_state=0).fit(months, range(60))
    assert forest.oob_score_ < 0
