import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.dummy import DummyClassifier
from sklearn.metrics import accuracy_score, mean_absolute_error, r2_score

from dendrum import (
    BaggingClassifier,
    BaggingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from dendrum.inspection import diagnose, oob_curve
from dendrum.oob import replay

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")


def oob_predictions(model, X):
    """What each member predicts for each row, or NaN where it drew the row."""
    predicted = np.array([member.predict(X) for member in model], float)
    for member, drawn in zip(predicted, model.estimators_samples_, strict=True):
        member[drawn] = np.nan
    return predicted


@pytest.mark.parametrize(
    "make",
    [
        lambda n: RandomForestRegressor(n, oob_score=mean_absolute_error),
        lambda n: RandomForestRegressor(n, oob_score=True, bootstrap=False, max_samples=0.6),
        lambda n: RandomForestClassifier(n, oob_score=True, max_depth=3, voting="hard"),
        lambda n: RandomForestClassifier(n, oob_score=True, class_weight="balanced"),
        lambda n: BaggingClassifier(n_estimators=n, oob_score=True, max_features=3),
    ],
)
def test_the_curve_is_the_score_of_each_smaller_ensemble(mixed, weights, make, monkeypatch):
    monkeypatch.setattr(replay, "_BATCH_CELLS", 400)
    X, y = mixed[0], np.digitize(mixed[1], [0, 2])
    extra = {"sample_weight": weights, "groups": np.arange(200) // 2}
    models = [make(n).set_params(random_state=0).fit(X, y, **extra) for n in range(1, 6)]
    assert_array_equal(oob_curve(models[-1], X, y, **extra), [m.oob_score_ for m in models])


def test_the_curve_of_sparse_rows_and_several_outputs():
    X = np.random.default_rng(0).integers(3, size=(90, 4)).astype(float)
    forest = RandomForestClassifier(9, oob_score=True, random_state=0).fit(X, X[:, :2] > 0)
    assert oob_curve(forest, csr_array(X), X[:, :2] > 0)[-1] == forest.oob_score_


@pytest.mark.parametrize("kind", [RandomForestClassifier, BaggingClassifier])
def test_strength_and_correlation_follow_breiman(mixed, weights, kind):
    X, y = mixed[0], np.digitize(mixed[1], [0, 2])
    model = kind(n_estimators=25, random_state=0).fit(X, y, weights)
    found = diagnose(model, X, y, sample_weight=weights)

    votes, y, weights = (
        oob_predictions(model, X)[:, weights > 0],
        y[weights > 0],
        weights[weights > 0],
    )
    shares = np.array([(votes == label).sum(0) / np.isfinite(votes).sum(0) for label in range(3)]).T
    right, others = shares[np.arange(len(y)), y], np.where(np.eye(3)[y], -1, shares)
    margins = right - others.max(axis=1)
    strength = np.average(margins, weights=weights)
    scores, deviations = [], []
    for member in votes:
        out = np.isfinite(member)
        p1 = accuracy_score(y[out], member[out], sample_weight=weights[out])
        p2 = np.average(member[out] == others.argmax(axis=1)[out], weights=weights[out])
        scores.append(p1)
        deviations.append(np.sqrt(p1 + p2 - (p1 - p2) ** 2))
    variance = np.average(margins**2, weights=weights) - strength**2
    assert_allclose(found.member_scores, scores)
    assert found.strength == pytest.approx(strength)
    assert found.correlation == pytest.approx(variance / np.mean(deviations) ** 2)
    assert found.chance_score == pytest.approx(np.bincount(y, weights).max() / weights.sum())


@pytest.mark.parametrize("kind", [RandomForestRegressor, BaggingRegressor])
def test_a_regression_correlates_residuals(mixed, kind):
    X, y = mixed
    model = kind(n_estimators=25, oob_score=True, random_state=0).fit(X, y)
    found, predicted = diagnose(model, X, y), oob_predictions(model, X)
    alone = np.sqrt(np.nanmean((predicted - y) ** 2, axis=1)).mean()
    assert found.correlation == pytest.approx(np.mean((model.oob_prediction_ - y) ** 2) / alone**2)
    assert_allclose(found.member_scores, [r2_score(y[p == p], p[p == p]) for p in predicted])
    assert (found.ensemble_score, found.chance_score, found.strength) == (model.oob_score_, 0, None)


def test_members_that_all_say_the_same_are_at_chance_and_fully_correlated(mixed):
    X, y = mixed[0], np.arange(200) < 50
    found = diagnose(BaggingClassifier(DummyClassifier(), 30, random_state=0).fit(X, y), X, y)
    assert found.ensemble_score == found.chance_score == 0.75
    assert found.correlation == pytest.approx(1, abs=0.05)


def test_two_copies_of_an_output_are_diagnosed_as_one(mixed):
    X, y = mixed[0][["age"]], np.digitize(mixed[1], [0, 2])
    forest = RandomForestClassifier(9, max_depth=1, split_search="exact", random_state=0)
    one, two = (diagnose(forest.fit(X, labels), X, labels) for labels in (y, np.c_[y, y]))
    for name, value in vars(one).items():
        assert_allclose(getattr(two, name), value)


@pytest.mark.filterwarnings("error")
def test_without_mistakes_there_is_no_correlation():
    X, y = np.arange(20.0)[:, None], np.ones(20)
    found = diagnose(RandomForestClassifier(5, random_state=0).fit(X, y), X, y)
    assert found.strength == 1
    assert np.isnan(found.correlation)
    found = diagnose(RandomForestRegressor(5, random_state=0).fit(X, y / 10), X, y / 10)
    assert np.isnan(found.correlation)


@pytest.mark.filterwarnings("error")
def test_members_that_drew_every_row():
    X, y = [[0], [1]], [0, 1]
    scores = diagnose(RandomForestClassifier(20, random_state=0).fit(X, y), X, y).member_scores
    assert 0 < np.isnan(scores).sum() < 20
    lone = RandomForestRegressor(2).fit([[0]], [1])
    assert np.isnan(oob_curve(lone, [[0]], [1])).all()
    with pytest.raises(ValueError, match="Every member drew every row"):
        diagnose(lone, [[0]], [1])
