"""Weights act on the draw of an ensemble, and leave its out-of-bag score honest."""

import hashlib
import pickle

import numpy as np
import pytest

from dendrum import (
    BaggingClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    load,
    save,
)
from dendrum.engine.strata import plan_sampling
from dendrum.inspection import oob_curve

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


def test_one_huge_weight_leaves_no_tree_empty():
    weights = np.r_[1e300, np.full(49, 1e-300)]
    forest = RandomForestRegressor(30, random_state=0).fit(X[:50], X[:50, 0], weights)
    counts = counts_of(forest, 50)
    assert (counts.sum(axis=1) == 50).all()
    assert set(counts[:, 0]) == {0, 50}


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
