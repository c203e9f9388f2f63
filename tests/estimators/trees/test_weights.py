"""Weights act on the draw of an ensemble, and leave its out-of-bag score honest."""

import hashlib
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from dendrum import (
    Adaline,
    AutoForestClassifier,
    BaggingClassifier,
    BaggingRegressor,
    DecisionTreeClassifier,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    IsolationForest,
    QuantileForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    RandomSurvivalForest,
    load,
    save,
)
from dendrum.inspection import oob_curve
from dendrum.model.sampling.strata import plan_sampling

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(12_000, 4))
LABELS = RANDOM.random(12_000) < 1 / (1 + np.exp(3 - 1.5 * ROWS[:, 0]))
X, Y, NEW, NEW_Y = ROWS[:3000], LABELS[:3000], ROWS[3000:], LABELS[3000:]


def counts_of(model, n_rows):
    return np.array([np.bincount(rows, minlength=n_rows) for rows in model.estimators_samples_])


def test_the_rare_class_is_caught_more_often_and_the_score_stays_honest():
    recalls = []
    for weight in (None, "balanced", "balanced_subsample", {False: 1, True: 100}):
        forest = RandomForestClassifier(class_weight=weight, oob_score=True, random_state=0)
        recalls.append(forest.fit(X, Y).predict(NEW)[NEW_Y].mean())
        assert forest.oob_score_ == pytest.approx(forest.score(NEW, NEW_Y), abs=0.03)
        left_out = (counts_of(forest, len(X)) == 0).mean(axis=0)
        assert left_out[Y].mean() == pytest.approx(np.exp(-1), abs=0.02)
        assert left_out.min() > 0.15
    plain, balanced, by_tree, heavy = recalls
    assert plain + 0.08 < min(balanced, by_tree) < max(balanced, by_tree) < heavy - 0.2


def test_a_bag_draws_by_weight_too():
    bag = BaggingClassifier(n_estimators=20, random_state=0)
    plain, heavy = (bag.fit(X, Y, w).predict(NEW)[NEW_Y].mean() for w in (None, 1 + 99 * Y))
    assert heavy > plain + 0.3


def test_class_weights_equal_sample_weights_on_any_scale():
    by_class = RandomForestClassifier(5, class_weight={False: 1, True: 6}, random_state=0).fit(X, Y)
    for scale in (1, 1e-200, 1e200):
        by_row = RandomForestClassifier(5, random_state=0).fit(X, Y, (1 + 5 * Y) * scale)
        assert (by_row.predict_proba(X) == by_class.predict_proba(X)).all()


@pytest.mark.parametrize(("replace", "max_samples"), [(True, None), (True, 0.3), (False, 0.6)])
def test_expected_counts_follow_the_weights_and_add_up_to_the_draws(replace, max_samples):
    weights = np.tile([0, 0.1, 1, 2.5, 10], 200)
    even = plan_sampling(1000, replace=replace, max_samples=max_samples, kept=weights > 0)
    plan = even.weighted(weights, None, balance=False)
    counts = np.array([plan.counts(0, index) for index in range(3000)])
    assert (counts.sum(axis=1) == even.draws.sum()).all()
    shares = counts.reshape(-1, 5).sum(axis=0) / counts.sum()
    np.testing.assert_allclose(shares, weights[:5] / weights[:5].sum(), rtol=0.04)


def test_one_huge_weight_decides_and_leaves_the_other_rows_their_draw():
    weights = np.r_[1e300, np.full(49, 1e-300)]
    forest = RandomForestRegressor(30, random_state=0).fit(np.zeros((50, 1)), X[:50, 0], weights)
    assert forest.predict([[0]]) == pytest.approx(X[0, 0])
    assert (counts_of(forest, 50)[:, 1:] > 0).mean() == pytest.approx(0.632, abs=0.05)


def test_a_row_is_not_out_of_bag_while_its_group_is_in():
    random = np.random.default_rng(0)
    rows, labels = np.repeat(X[:300], 5, axis=0), np.repeat(random.integers(2, size=300), 5)
    forest = RandomForestClassifier(40, oob_score=True, random_state=0)
    forest.fit(rows, labels, np.tile([1, 1, 1, 1, 4], 300), groups=np.arange(1500) // 5)
    # A light row is often dropped, and then its heavy copy would give its label away.
    assert (forest.oob_decision_function_.argmax(axis=1) == labels).mean() < 0.62


def test_without_a_draw_weights_multiply():
    forest = ExtraTreesRegressor(2).fit([[0], [0]], [0, 4], [3, 1])
    assert forest.predict([[0]]).tolist() == [1.0]


@pytest.mark.parametrize("weight", ["balanced", "balanced_subsample"])
def test_a_saved_model_keeps_its_weighted_draw(weight, tmp_path):
    forest = RandomForestClassifier(5, class_weight=weight, random_state=0).fit(X, Y)
    expected = oob_curve(forest, X, Y).tolist()
    save(forest.set_params(class_weight=None), tmp_path / "forest")
    for loaded in (load(tmp_path / "forest"), pickle.loads(pickle.dumps(forest))):
        assert oob_curve(loaded, X, Y).tolist() == expected


def test_the_weighted_draw_never_changes():
    # Saved models find their out-of-bag rows by drawing again.
    rows = np.arange(500)
    even = plan_sampling(500, replace=True, groups=rows // 2)
    plans = [even.weighted(1.0 + rows % 7, (rows % 7 == 6)[:, None] * 1, b) for b in (False, True)]
    counts = np.array([plan.counts(1, 2) for plan in plans], "<i4")
    assert hashlib.sha256(counts).hexdigest()[:16] == "3a3e49d36954ac2c"


@pytest.mark.parametrize("scale", [1, 1 / 2000, 1e6])
@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(),
        RandomForestClassifier(max_samples=0.5, bootstrap=False),
        RandomForestClassifier(calibrate=True),
        ExtraTreesClassifier(),
        BaggingClassifier(n_estimators=30),
        BaggingClassifier(make_pipeline(DecisionTreeClassifier()), 30),
    ],
)
def test_a_table_of_counts_gives_each_cell_its_rate(model, scale):
    weights = np.array([990, 10, 10, 990]) * scale
    model.set_params(random_state=0).fit([[0], [0], [1], [1]], [0, 1, 0, 1], weights)
    np.testing.assert_allclose(model.predict_proba([[0], [1]])[:, 1], [0.01, 0.99], atol=0.007)


def test_a_table_of_counts_is_fitted_and_scored_as_its_long_form_is():
    random = np.random.default_rng(0)
    cells = random.integers(4, size=(1500, 4))
    long = np.c_[cells, random.random(1500) < 0.2 + 0.2 * cells[:, 0]]
    short, counts = np.unique(long, axis=0, return_counts=True)
    forest = RandomForestClassifier(300, oob_score="neg_brier_score", random_state=0)
    expected, score = forest.fit(cells, long[:, -1]).predict_proba(cells), forest.oob_score_
    forest.fit(short[:, :-1], short[:, -1], counts)
    assert abs(forest.predict_proba(cells) - expected).mean() < 0.02
    assert forest.oob_score_ == pytest.approx(score, abs=0.005)


def test_whole_weights_that_are_not_counts_leave_the_score_honest():
    random = np.random.default_rng(0)
    rows, labels = random.integers(4, size=(1500, 4)), random.integers(2, size=1500)
    forest = RandomForestClassifier(oob_score=True, random_state=0)
    assert forest.fit(rows, labels, random.integers(100, 900, 1500)).oob_score_ < 0.56


@pytest.mark.parametrize("n_cells", [1, 40])
@pytest.mark.parametrize("model", [RandomForestRegressor(), BaggingRegressor()])
def test_a_heavy_row_gets_its_share(model, n_cells):
    cells, is_heavy = np.arange(1000)[:, None] % n_cells, np.arange(1000) < n_cells
    targets = is_heavy + X[:1000, 0] / 100
    model.set_params(random_state=0).fit(cells, targets, np.where(is_heavy, 9000 / n_cells - 9, 1))
    assert model.predict(cells).mean() == pytest.approx(0.9, abs=0.02)


def test_there_is_no_score_without_the_rows_that_hold_most_of_the_weight():
    with pytest.warns(UserWarning, match="90% of the sample weight"):
        forest = RandomForestClassifier(oob_score=True).fit(X[:99], Y[:99], np.r_[882, [1] * 98])
    assert np.isnan(forest.oob_score_)


@pytest.mark.parametrize("weight", ["balanced", "balanced_subsample"])
def test_classes_are_balanced_once(weight):
    forest = RandomForestClassifier(20, sampling="balanced", random_state=0)
    once = forest.fit(X, Y).predict_proba(NEW)
    assert (forest.set_params(class_weight=weight).fit(X, Y).predict_proba(NEW) == once).all()


def test_every_stratified_tree_has_the_rare_class_whatever_the_weights():
    forest = RandomForestClassifier(200, max_depth=1, sampling="stratified", random_state=0)
    forest.fit(X[:1000], np.arange(1000) < 3, np.random.default_rng(0).lognormal(size=1000))
    assert counts_of(forest, 1000)[:, :3].any(axis=1).all()


@pytest.mark.parametrize(("by_class", "by_row"), [("balanced", None), (None, 1 + 4 * Y)])
def test_weights_raise_the_recall_of_extra_trees(by_class, by_row):
    forest = ExtraTreesClassifier(random_state=0)
    plain = forest.fit(X, Y).predict(NEW)[NEW_Y].mean()
    forest.set_params(class_weight=by_class).fit(X, Y, by_row)
    assert forest.predict(NEW)[NEW_Y].mean() > plain + 0.08


def test_calibration_undoes_a_balanced_draw_of_a_very_rare_class():
    labels = np.random.default_rng(1).random(12_000) < 1 / (1 + np.exp(7.9 - 1.5 * ROWS[:, 0]))
    forest = RandomForestClassifier(sampling="balanced", calibrate=True, random_state=0)
    rate = forest.fit(ROWS, labels).predict_proba(ROWS[::-1, [0, 2, 3, 1]])[:, 1].mean()
    assert rate == pytest.approx(labels.mean(), rel=0.2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "model", [DecisionTreeClassifier(), RandomForestClassifier(), BaggingClassifier()]
)
def test_a_row_of_weight_zero_leaves_no_trace(model):
    table = pd.DataFrame({"town": ["Aberdeen", *"bcdefgh" * 7, "z"], "x": X[:51, 0]})
    labels, weights = ["Ailing", *["no", "yes"] * 25], np.arange(51) > 0
    model.set_params(random_state=0).fit(table, labels, weights)
    assert b"Aberdeen" not in (stored := pickle.dumps(model))
    assert b"Ailing" not in stored
    without = clone(model).fit(table[1:], labels[1:])
    np.testing.assert_allclose(model.predict_proba(table[1:]), without.predict_proba(table[1:]))
    if isinstance(model, RandomForestClassifier):
        assert 0 < oob_curve(model, table, labels, sample_weight=weights)[-1] < 1


def test_nor_does_it_in_an_isolation_forest_or_a_linear_model():
    towns, weights = ["Aberdeen", *"bc" * 25], np.arange(51) > 0
    isolation = IsolationForest().fit(pd.DataFrame({"town": towns}), sample_weight=weights)
    assert b"Aberdeen" not in pickle.dumps(isolation)
    assert Adaline().fit(X[:51], towns, weights).classes_.tolist() == ["b", "c"]


@pytest.mark.filterwarnings("error")
def test_the_limits_on_leaves_count_the_individuals_of_a_table_of_counts():
    cells, outcomes, counts = [[0], [0], [1], [1]], [0, 1, 0, 1], [990, 10, 10, 990]
    quantiles = QuantileForestRegressor(20).fit(cells, outcomes, counts)
    assert quantiles.predict([[0], [1]], [0.05, 0.95]).tolist() == [[0, 0], [1, 1]]
    survival = RandomSurvivalForest(20).fit(cells, [[1, 1], [0, 2]] * 2, counts)
    found = survival.predict_survival_function([[0], [1]], times=[1.5])
    np.testing.assert_allclose(found.ravel(), [0.01, 0.99], atol=0.007)
    too_large = RandomForestRegressor(20, min_samples_leaf=1500).fit(
        cells, outcomes, [1990, 10, 10, 990]
    )
    assert np.ptp(too_large.predict(cells)) == 0


def test_scikit_learns_ensembles_get_every_class_despite_weights_of_zero():
    labels = np.array(["few", "few", *np.where(X[2:60, 0] > 0, "up", "down")])
    voters = ensemble.VotingClassifier([("a", RandomForestClassifier(20))], voting="soft")
    voters.fit(X[:60], labels, sample_weight=labels != "few")
    assert voters.score(X[2:60], labels[2:]) > 0.9
    bag = ensemble.BaggingClassifier(DecisionTreeClassifier(), 30, oob_score=True, random_state=0)
    assert bag.fit(X[:60], labels).oob_score_ > 0.8


@pytest.mark.parametrize("model", [RandomForestClassifier(oob_score=True), AutoForestClassifier()])
def test_sets_count_the_individuals_of_a_table_of_counts(model):
    cells, outcomes, counts = [[0], [0], [1], [1]], [0, 1, 0, 1], [970, 30, 300, 700]
    model = clone(model).set_params(random_state=0).fit(cells, outcomes, counts)
    # The likeliest outcomes cover 83.5% of the individuals, and the second cell's other one 15%.
    assert model.predict_set([[0], [1]], 0.8).tolist() == [[True, False], [False, True]]
    assert model.predict_set([[0], [1]], 0.95)[0].tolist() == [True, False]
