import math
import pickle

import numpy as np
import pytest

from dendrum import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from dendrum.model import leaf_index
from dendrum.model.conformal import highest_score
from dendrum.oob.conformal import calibrate_sets

RANDOM = np.random.default_rng(0)
X, NEW = RANDOM.random((2, 3000, 3))
Y, NEW_Y = (rows[:, 0] + RANDOM.normal(0, 0.02 + rows[:, 1] / 2) for rows in (X, NEW))


def calibration_of(true_shares, weights=None):
    probabilities = np.column_stack([true_shares, 1 - true_shares])
    return calibrate_sets(probabilities, np.zeros(len(true_shares), np.int32), weights)


def covered(intervals, y):
    return (intervals[:, 0] <= y) & (y <= intervals[:, 1])


@pytest.fixture(scope="module")
def forest():
    return RandomForestRegressor(60, oob_score=True, random_state=0).fit(X, Y)


@pytest.mark.parametrize("n_rows", [19, 20, 99, 3000])
@pytest.mark.parametrize("percent", [1, 50, 80, 90, 95])
def test_the_threshold_is_the_textbook_order_statistic(n_rows, percent):
    shares = X[:n_rows, 0]
    expected = np.sort(-shares)[math.ceil((n_rows + 1) * percent / 100) - 1]
    assert highest_score(calibration_of(shares), percent / 100) == expected


def test_calibration_is_small_and_rounds_coverage_up():
    calibration = calibration_of(X[:, 0])
    assert len(calibration.scores) <= 205
    assert highest_score(calibration, 0.9012) == highest_score(calibration, 0.905)


def test_weights_count_whatever_their_scale():
    weights = np.where(X[:, 0] < 0.5, 9.0, 1.0)
    score = highest_score(calibration_of(X[:, 0], weights), 0.5)
    assert -score == pytest.approx(0.5 / 1.8, abs=0.02)
    assert highest_score(calibration_of(X[:, 0], weights * 1e-200), 0.5) == score


def test_too_few_rows():
    assert highest_score(calibration_of(X[:9, 0]), 0.9) == -X[:9, 0].min()
    with pytest.raises(ValueError, match=r"Too few .* at least 9 rows"):
        highest_score(calibration_of(X[:8, 0]), 0.9)


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover_and_widen_with_the_noise(forest, coverage):
    intervals = forest.predict_interval(NEW, coverage, method="spread")
    widths = np.diff(intervals).ravel()
    assert covered(intervals, NEW_Y).mean() == pytest.approx(coverage, abs=0.03)
    assert widths[NEW[:, 1] > 0.8].mean() > 3 * widths[NEW[:, 1] < 0.2].mean()
    np.testing.assert_allclose(intervals.mean(axis=1), forest.predict(NEW), atol=1e-12)


def test_an_interval_does_not_depend_on_the_other_rows(forest, monkeypatch):
    expected = forest.predict_interval(NEW[:20])
    monkeypatch.setattr(leaf_index, "_BLOCK_CELLS", 1)
    assert (forest.predict_interval(NEW[:20]) == expected).all()


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1, 1e9), (0, 0.1)])
def test_intervals_at_any_scale(scale, shift):
    forest = ExtraTreesRegressor(40, bootstrap=True, oob_score=True, random_state=0)
    intervals = forest.fit(X[:1000], Y[:1000] * scale + shift).predict_interval(NEW)
    assert covered(intervals, NEW_Y * scale + shift).mean() > 0.87
    assert np.diff(intervals).mean() <= 1.3 * scale + 1e-12


def test_sets_cover_and_are_never_empty():
    labels, new_labels = np.digitize([Y, NEW_Y], [0.25, 0.5, 0.75])
    forest = RandomForestClassifier(oob_score=True, random_state=0).fit(X, labels)
    sets = forest.predict_set(NEW)
    assert sets.dtype == bool
    assert sets[np.arange(3000), new_labels].mean() == pytest.approx(0.91, abs=0.025)
    assert sets.sum(axis=1).mean() < 2.8
    assert (forest.predict_set(NEW, 0.01) == np.eye(4)[forest.predict(NEW)]).all()


@pytest.mark.parametrize("coverage", [0, 1, 90, "0.9", np.nan])
def test_bad_coverage(forest, coverage):
    with pytest.raises(ValueError, match="'coverage'"):
        forest.predict_interval(NEW, coverage)


@pytest.mark.parametrize(("oob_score", "y"), [(False, Y), (True, X)])
def test_intervals_need_oob_rows_and_one_output(oob_score, y):
    forest = RandomForestRegressor(30, oob_score=oob_score, random_state=0).fit(X[:50], y[:50])
    with pytest.raises(ValueError, match="oob_score=True, on one output"):
        forest.predict_interval(NEW)


def test_sets_by_class_cover_a_rare_class_as_often_as_a_common_one():
    random = np.random.default_rng(0)
    X = random.normal(size=(12_000, 3))
    y = (random.random(12_000) < 1 / (1 + np.exp(2 - 1.5 * X[:, 0]))).astype(int)
    forest = RandomForestClassifier(min_samples_leaf=10, oob_score=True, random_state=0)
    forest.fit(X[:5000], y[:5000])
    X, y = X[5000:], y[5000:]
    overall, by_class = (forest.predict_set(X, 0.85, by_class=flag) for flag in (False, True))
    assert overall[y == 1, 1].mean() < 0.7
    assert [by_class[y == c, c].mean() for c in (0, 1)] == pytest.approx([0.85, 0.85], abs=0.045)
    assert by_class.any(axis=1).all()


def test_a_class_with_too_few_rows_is_in_every_set():
    X, y = np.arange(200)[:, None], np.r_[[0] * 100, [1] * 97, [2] * 3]
    forest = RandomForestClassifier(40, oob_score=True, random_state=0).fit(X, y)
    with pytest.warns(UserWarning, match="every set holds 1 of the 3 classes"):
        assert forest.predict_set(X, by_class=True)[:, 2].all()


def test_quantile_intervals_miss_on_both_sides_and_keep_to_the_range():
    random = np.random.default_rng(0)
    X = random.normal(size=(8000, 3))
    y = np.exp(0.5 * X[:, 0] + random.normal(size=8000))
    forest = RandomForestRegressor(min_samples_leaf=5, oob_score=True, random_state=0)
    forest.fit(X[:3000], y[:3000])
    lower, upper = forest.predict_interval(X[3000:], 0.8, method="quantile").T
    assert [np.mean(y[3000:] < lower), np.mean(y[3000:] > upper)] == pytest.approx(
        [0.1] * 2, abs=0.03
    )
    assert y[:3000].min() <= lower.min() < upper.max() <= y[:3000].max()
    assert forest.predict_interval(X[3000:], 0.8, method="spread")[:, 0].min() < 0
    # No band has the rows for this coverage, so both ends go by the errors of all rows.
    widest = forest.predict_interval(X[:5], 0.999, method="quantile")
    assert (widest == forest.predict_interval(X[:5], 0.999, method="spread").clip(0)).all()
    with pytest.raises(ValueError, match="'spread', 'quantile'"):
        forest.predict_interval(X, method="skewed")


@pytest.mark.parametrize(("n_rows", "coverage"), [(12, 0.9), (25, 0.95), (120, 0.99), (110, 0.9)])
def test_the_default_intervals_cover_on_few_rows(n_rows, coverage):
    held = []
    for start in range(0, min(3000 - n_rows, 60 * n_rows), n_rows):
        rows = slice(start, start + n_rows)
        forest = RandomForestRegressor(40, oob_score=True, random_state=0).fit(X[rows], Y[rows])
        low, high = forest.predict_interval(NEW[:500], coverage).T
        held.append(np.mean((low <= NEW_Y[:500]) & (NEW_Y[:500] <= high)))
    assert np.mean(held) > 1 - 1.2 * (1 - coverage)


@pytest.mark.parametrize("n_rows", [30, 1000])
def test_the_default_intervals_of_counts_are_never_negative(n_rows):
    counts = np.random.default_rng(0).poisson(X[:n_rows, 0])
    forest = RandomForestRegressor(40, oob_score=True, random_state=0).fit(X[:n_rows], counts)
    assert forest.predict_interval(NEW).min() == 0
    assert (forest.predict_interval(NEW) == forest.predict_interval(NEW, method="quantile")).all()


@pytest.mark.filterwarnings("error")
def test_sets_by_class_are_useful_though_rows_of_a_rare_class_get_no_vote():
    random = np.random.default_rng(0)
    rows = random.normal(size=(9000, 4))
    labels = random.random(9000) < 1 / (1 + np.exp(4 - 1.7 * rows[:, 0]))
    forest = RandomForestClassifier(oob_score=True, random_state=0).fit(rows[:3000], labels[:3000])
    assert (forest.oob_decision_function_[labels[:3000], 1] == 0).mean() > 0.1
    sets = pickle.loads(pickle.dumps(forest)).predict_set(rows[3000:], by_class=True)
    assert min(sets[labels[3000:], 1].mean(), sets[~labels[3000:], 0].mean()) > 0.86
    assert sets.sum(axis=1).mean() < 1.5
