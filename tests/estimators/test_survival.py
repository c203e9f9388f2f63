"""Curves against hand-worked estimates, and C against brute force."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from dendrum import RandomSurvivalForest
from dendrum.estimators.survival.concordance import concordance
from dendrum.estimators.survival.outcomes import Outcomes
from dendrum.inspection import oob_importance

# At risk: 8 at time 2, 7 at time 3, 4 at time 5 and 1 at time 9.
EVENT, TIME = [1, 1, 1, 0, 1, 0, 0, 1], [2, 3, 3, 3, 5, 5, 8, 9]
Y, CONSTANT = np.c_[EVENT, TIME], np.zeros((8, 1))


def make_patients(n_rows=400, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 2)), columns=["dose", "noise"])
    X["ward"] = random.choice(list("abc"), n_rows)
    time = random.exponential(np.exp(-1.5 * X["dose"] - (X["ward"] == "b")))
    end = random.exponential(3, n_rows)
    X.loc[::10, "dose"] = np.nan
    return X, pd.DataFrame({"died": time <= end, "days": np.minimum(time, end).round(2)})


def test_one_leaf_gives_kaplan_meier_and_nelson_aalen():
    forest = RandomSurvivalForest(1, bootstrap=False).fit(CONSTANT, Y)
    assert forest.unique_times_.tolist() == [2, 3, 5, 8, 9]
    survival = forest.predict_survival_function([[0]], return_array=True)
    assert_allclose(survival, [[7 / 8, 5 / 8, 15 / 32, 15 / 32, 0]], atol=1e-15)
    hazard = np.cumsum([1 / 8, 2 / 7, 1 / 4, 0, 1])
    [curve] = forest.predict_cumulative_hazard_function([[0]])
    assert_allclose(curve.y, hazard)
    assert_allclose(curve([0, 2, 4.5]), [0, *hazard[:2]])
    assert_allclose(forest.predict([[0]]), hazard[[0, 1, 2, 4]].sum())
    assert_allclose(
        forest.predict_survival_function([[0]], times=[6, 0, 2, 6]), [[15 / 32, 1, 7 / 8, 15 / 32]]
    )
    with pytest.warns(UserWarning, match="beyond the time 9"):
        assert_allclose(forest.predict_cumulative_hazard_function([[0]], times=20), hazard[-1])


def test_a_weight_counts_as_copies():
    weights, forest = np.array([1, 3, 1, 2, 0, 1, 2, 1]), RandomSurvivalForest(1, bootstrap=False)
    weighted = forest.fit(CONSTANT, Y, weights).predict_survival_function([[0]], True)
    forest.fit(CONSTANT.repeat(weights, 0), Y.repeat(weights, 0))
    assert_allclose(weighted, forest.predict_survival_function([[0]], True), atol=1e-15)


def test_a_curve_is_the_mean_of_the_leaves_estimates():
    X, y = make_patients(80)
    forest = RandomSurvivalForest(4, random_state=0).fit(X, y)
    leaves, expected = forest.apply(X), np.zeros((len(X), len(forest.unique_times_)))
    days, times = y["days"].to_numpy(), forest.unique_times_[:, None]
    for tree in range(4):
        for row in range(len(X)):
            counts = forest._record.forest.draw.counts(tree) * (leaves == leaves[row])[:, tree]
            deaths = (days == times) @ (counts * y["died"].to_numpy())
            expected[row] += np.cumprod(1 - deaths / np.maximum((days >= times) @ counts, 1)) / 4
    assert_allclose(forest.predict_survival_function(X, return_array=True), expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_concordance_against_brute_force(seed):
    random = np.random.default_rng(seed)
    time, risk = random.integers(6, size=(2, 40)).astype(float)
    event, weights = random.random(40) < 0.6, random.random(40)
    earlier = event[:, None] & ((time[:, None] < time) | (time[:, None] == time) & ~event)
    pairs = earlier * np.outer(weights, weights)
    expected = (pairs * (np.sign(risk[:, None] - risk) + 1) / 2).sum() / pairs.sum()
    assert concordance(Outcomes(event, time), risk, weights) == pytest.approx(expected)


def test_out_of_bag_results_are_honest():
    X, y = make_patients()
    forest = RandomSurvivalForest(40, oob_score=True, random_state=0).fit(X, y)
    assert forest.oob_score_ == pytest.approx(forest.score(*make_patients(seed=1)), abs=0.05)
    assert forest.score(X, y) > forest.oob_score_ > 0.7
    dose, noise, _ = oob_importance(forest, X, y).importances_mean
    assert dose > 4 * abs(noise)


def test_groups_keep_twins_from_flattering_the_score():
    X, y = make_patients(150)
    X, y = pd.concat([X[["noise"]]] * 4), pd.concat([y] * 4)
    X += np.linspace(0, 1e-6, len(X))[:, None]  # Exact copies would be held out together anyway.
    forest = RandomSurvivalForest(40, oob_score=True, random_state=0)
    assert forest.fit(X, y).oob_score_ > 0.7 > 0.6 > forest.fit(X, y, groups=X.index).oob_score_


def test_hazards_that_cross():
    random = np.random.default_rng(0)
    X = random.random((800, 5))
    time = random.exponential(size=800) ** np.where(X[:, 0] < 0.5, 2, 0.25)
    forest = RandomSurvivalForest(30, random_state=0).fit(X, np.c_[time < 3, np.minimum(time, 3)])
    X = random.random((200, 5))
    curves = forest.predict_survival_function(X, times=[0.4, 1.5])
    early, late = curves[X[:, 0] < 0.5].mean(0) - curves[X[:, 0] >= 0.5].mean(0)
    # The true differences are -0.44 and 0.29.
    assert early < -0.3 < 0.2 < late


def test_every_form_of_the_same_fit():
    X, y = make_patients(100)
    X = X[["dose", "noise"]].fillna(0).to_numpy()
    forest = RandomSurvivalForest(6, random_state=0)
    risk = forest.fit(X, y).predict(X)
    assert_allclose(forest.predict(csr_array(X)), risk)
    assert_array_equal(forest.fit(X, y.to_records(index=False)).predict(X), risk)
    assert_array_equal(forest.set_params(n_jobs=2).fit(X, y.to_numpy(float)).predict(X), risk)
    forest.set_params(n_estimators=2).fit(X, y).set_params(n_estimators=6, warm_start=True)
    assert_array_equal(forest.fit(X, y).predict(X), risk)
    with pytest.raises(ValueError, match="same rows"):
        forest.fit(X[1:], y[1:])
    forest.set_params(warm_start=False, low_memory=True)
    assert_array_equal(forest.fit(X, y).predict(X), risk)
    with pytest.raises(NotImplementedError, match="low_memory"):
        forest.predict_survival_function(X)


def test_times_in_the_place_of_return_array_are_refused():
    with pytest.raises(ValueError, match="pass them as times="):
        RandomSurvivalForest(1).fit(CONSTANT, Y).predict_survival_function([[0]], [3, 5])


def test_an_oob_score_without_comparable_rows_warns():
    with pytest.warns(UserWarning, match="oob_score_ is NaN"):
        RandomSurvivalForest(30, oob_score=True, random_state=0).fit(CONSTANT, np.ones((8, 2)))


def test_durations_as_times():
    y = pd.DataFrame({"event": EVENT, "time": pd.to_timedelta(TIME, "D")})
    forest = RandomSurvivalForest(1, bootstrap=False).fit(CONSTANT, y)
    assert_allclose(forest.predict_survival_function([[0]], times=pd.Timedelta(days=4)), 5 / 8)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.c_[np.zeros(8), TIME], "no events"),
        (np.c_[EVENT, np.subtract(TIME, 3)], "can't be negative"),
        (np.c_[EVENT, [np.nan, *TIME[1:]]], "time column.*missing"),
        (np.c_[np.add(EVENT, 1), TIME], "status == 2"),
        (np.c_[TIME, EVENT], "swapped"),
        (pd.DataFrame({"event": ["dead", "alive"] * 4, "time": TIME}), "status == 'dead'"),
        (TIME, "two columns"),
    ],
)
def test_bad_outcomes(y, message):
    with pytest.raises(ValueError, match=message):
        RandomSurvivalForest().fit(CONSTANT, y)
