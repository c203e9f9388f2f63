import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.utils.estimator_checks import parametrize_with_checks

from dendrum import QuantileForestRegressor, RandomForestRegressor

RANDOM = np.random.default_rng(0)
X, NEW = RANDOM.random((2, 150, 3))
Y = X[:, 0] + RANDOM.normal(0, 0.3, 150)
LEVELS = [0.9, 0, 0.123, 0.5, 1]


def by_definition(forest, X, y, weights, new):
    masses = (forest.apply(new)[:, None] == forest.apply(X)) * weights[:, None]
    masses = (masses / masses.sum(axis=1, keepdims=True)).mean(axis=2)
    levels = np.array(LEVELS) * (1 - 1e-12)
    return [
        np.quantile(y[mass > 0], levels, weights=mass[mass > 0], method="inverted_cdf")
        for mass in masses
    ]


@parametrize_with_checks(
    [QuantileForestRegressor(5)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "Repeated rows change the draw."
        for kind in ("dense", "sparse")
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("weights", [np.ones(150), np.arange(150) % 4 / 7])
@pytest.mark.parametrize("options", [{}, {"min_samples_leaf": 8}, {"criterion": "absolute_error"}])
def test_quantiles_follow_the_definition(weights, options):
    forest = QuantileForestRegressor(7, random_state=0, **options).fit(X, Y, weights)
    assert (forest.predict(NEW, LEVELS) == by_definition(forest, X, Y, weights, NEW)).all()


def test_categories_missing_values_and_several_outputs():
    frame = pd.DataFrame({"a": np.where(X[:, 1] < 0.2, np.nan, X[:, 0]), "b": list("xyz") * 50})
    y = np.column_stack([Y, -Y.round(1)])
    forest = QuantileForestRegressor(5, random_state=0).fit(frame, y)
    found = forest.predict(frame, quantiles=LEVELS)
    assert forest.predict(frame).shape == (150, 2)
    for output in range(2):
        expected = by_definition(forest, frame, y[:, output], np.ones(150), frame)
        assert (found[:, output] == expected).all()


def test_quantiles_approach_the_true_ones():
    random = np.random.default_rng(1)
    x = random.integers(1, 4, size=(6000, 1))
    forest = QuantileForestRegressor(5, random_state=0).fit(x, random.normal(0, x[:, 0]))
    expected = np.outer([1, 2, 3], stats.norm.ppf([0.1, 0.5, 0.9]))
    assert forest.predict([[1], [2], [3]], [0.1, 0.5, 0.9]) == pytest.approx(expected, abs=0.25)


def test_shapes_the_median_and_the_mean():
    forest = QuantileForestRegressor(5, random_state=0).fit(X, Y)
    assert forest.predict(NEW, [0.5]).shape == (150, 1)
    assert forest.predict(NEW).tolist() == forest.predict(NEW, LEVELS)[:, 3].tolist()
    plain = RandomForestRegressor(5, min_samples_leaf="auto", random_state=0).fit(X, Y)
    assert (forest.predict(NEW, "mean") == plain.predict(NEW)).all()


def test_threads_sparse_rows_warm_starts_and_pickles_change_nothing():
    new = np.tile(NEW, (8, 1))
    expected = QuantileForestRegressor(6, random_state=0).fit(X, Y).predict(new, LEVELS)
    forest = QuantileForestRegressor(2, random_state=0, warm_start=True, n_jobs=2).fit(X, Y)
    forest = pickle.loads(pickle.dumps(forest.set_params(n_estimators=6).fit(X, Y)))
    assert (forest.predict(sparse.csc_array(new), LEVELS) == expected).all()


def test_leaves_without_their_rows_are_refused():
    forest = QuantileForestRegressor(2, random_state=0, warm_start=True).fit(X, Y)
    with pytest.raises(ValueError, match="rows of earlier fits"):
        forest.set_params(n_estimators=3).fit(X[:3], Y[:3])
    forest.estimators_ = forest.estimators_[:1]
    with pytest.raises(ValueError, match="need the training rows"):
        forest.predict(NEW)


@pytest.mark.parametrize("quantiles", [-0.1, [0.5, 50], np.nan, [], [[0.5]], "median", [None]])
def test_bad_quantiles(quantiles):
    with pytest.raises(ValueError, match="'quantiles'"):
        QuantileForestRegressor(1).fit(X, Y).predict(NEW, quantiles)


def test_monotonic_constraints_are_refused():
    with pytest.raises(ValueError, match=r"monotonic_cst.*quantiles wouldn't follow"):
        QuantileForestRegressor(monotonic_cst=[1]).fit(X[:, :1], Y)


@pytest.mark.filterwarnings("error")
def test_the_default_band_holds_about_what_it_should():
    random = np.random.default_rng(0)
    rows = random.random((4000, 3))
    targets = 3 * rows[:, 0] + random.normal(size=4000)
    forest = QuantileForestRegressor(random_state=0).fit(rows[:1000], targets[:1000])
    low, high = forest.predict(rows[1000:], [0.05, 0.95]).T
    held = (low <= targets[1000:]) & (targets[1000:] <= high)
    assert held.mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("weighted", [False, True])
def test_bisecting_large_leaves_gives_what_reading_them_does(weighted, monkeypatch):
    random = np.random.default_rng(0)
    rows, targets = random.random((600, 2)), random.normal(size=(600, 2)).round(1)
    weights = random.integers(4, size=600) if weighted else None
    forest = QuantileForestRegressor(8, min_samples_leaf=20).fit(rows, targets, weights)
    found = []
    for limit in (0, 10**6):
        monkeypatch.setattr("dendrum.model.kinds.quantiles._BISECTED_ROWS", limit)
        found.append(forest.predict(rows[:100], [1, 0, 0.05, 0.25, 0.5, 0.9]))
    assert (found[0] == found[1]).all()


def test_the_default_leaves_let_a_small_table_be_split():
    rows = np.linspace(0, 1, 20)[:, None]
    forest = QuantileForestRegressor(30, random_state=0).fit(rows, rows[:, 0])
    assert forest.score(rows, rows[:, 0]) > 0.8
