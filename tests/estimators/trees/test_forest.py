import copy
import pickle
import signal
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.exceptions import NotFittedError
from sklearn.metrics import mean_absolute_error, r2_score

from dendrum import (
    DecisionTreeClassifier,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from dendrum.engine.grow import grower, training
from dendrum.model.sampling.plan import Sampling

X, LABELS = make_classification(400, 8, n_informative=4, n_classes=3, flip_y=0.1, random_state=0)
VALUES = X[:, 0] * X[:, 1] + LABELS
FORESTS = [RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor]


def fingerprint(forest):
    return [
        (tree.feature.tobytes(), tree.exact_threshold.tobytes(), tree.value.tobytes())
        for tree in (member.tree_ for member in forest)
    ]


@pytest.mark.parametrize("kind", FORESTS)
def test_threads_give_the_same_bits(kind, monkeypatch):
    # A fit this small would stay on one thread.
    monkeypatch.setattr(training, "_SMALL_FIT_CELLS", 0)
    threads, counts = set(), Sampling.batch_counts

    def count_in_company(*arguments):
        if threading.current_thread().name not in (*threads, "MainThread"):
            threads.add(threading.current_thread().name)
            everyone.wait(30)
        return counts(*arguments)

    monkeypatch.setattr(Sampling, "batch_counts", count_in_company)
    frame = pd.DataFrame(np.where(X > 2, np.nan, X)).add_prefix("x")
    frame["letter"] = list("abcde") * 80
    many = pd.concat([frame] * 20)
    results = []
    for n_jobs in (1, 3):
        threads.clear()
        everyone = threading.Barrier(n_jobs)
        forest = kind(30, bootstrap=True, oob_score=True, n_jobs=n_jobs, random_state=0)
        forest.fit(frame, LABELS, np.linspace(0, 1, 400))
        assert len(threads) == n_jobs
        predicted = getattr(forest, "predict_proba", forest.predict)(many)
        results.append((fingerprint(forest), predicted.tobytes(), forest.oob_score_))
    assert results[0] == results[1]


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_probabilities_are_the_mean_of_the_members(voting):
    forest = RandomForestClassifier(15, max_depth=3, voting=voting, random_state=0)
    names = np.array(["ant", "bee", "cat"])
    forest.fit(X, names[LABELS])
    shares = [t.predict_proba(X) if voting == "soft" else np.eye(3)[t.predict(X)] for t in forest]
    assert_allclose(forest.predict_proba(X), np.mean(shares, axis=0))
    assert_array_equal(forest.predict(X), names[forest.predict_proba(X).argmax(axis=1)])
    assert_allclose(np.exp(forest.predict_log_proba(X)), forest.predict_proba(X))


def test_members_are_fitted_trees_of_their_own_rows():
    forest = RandomForestRegressor(5, max_depth=4, max_features=3, random_state=0).fit(X, VALUES)
    assert len(forest) == forest.n_estimators_ == 5
    assert forest[-1] is forest.estimators_[4]
    assert forest.estimator_.max_depth == 4
    indicator, starts = forest.decision_path(X)
    for index, (tree, rows) in enumerate(zip(forest, forest.estimators_samples_, strict=True)):
        assert (tree.get_depth(), tree.max_features_, len(rows)) == (4, 3, 400)
        leaves = tree.apply(X)
        assert_array_equal(forest.apply(X)[:, index], leaves)
        means = pd.Series(VALUES[rows]).groupby(leaves[rows]).mean()
        assert_allclose(tree.predict(X), means[leaves])
        assert (indicator[:, starts[index] : starts[index + 1]] != tree.decision_path(X)).nnz == 0
    mean_importance = np.mean([tree.feature_importances_ for tree in forest], axis=0)
    assert_allclose(forest.feature_importances_, mean_importance)


def test_assigning_estimators_merges_or_trims_forests():
    y = np.array(["ant", "bee", "cat"])[LABELS]
    first, second = (RandomForestClassifier(4, random_state=seed).fit(X, y) for seed in (0, 1))
    expected = (first.predict_proba(X) + second.predict_proba(X)) / 2
    first.estimators_ += second.estimators_
    assert_allclose(first.predict_proba(X), expected)
    assert not hasattr(first, "estimators_samples_")
    first.estimators_ = copy.deepcopy(first.estimators_)[4:]
    assert_array_equal(first.predict(X), second.predict(X))
    with pytest.raises(TypeError, match="in place"):
        first.estimators_.pop()
    with pytest.raises(ValueError, match="same columns, categories and classes"):
        first.estimators_ += [DecisionTreeClassifier().fit(X, LABELS)]
    with pytest.raises(TypeError, match="fitted DecisionTreeClassifier"):
        first.estimators_ = [DecisionTreeClassifier()]


def test_oob_predictions_use_only_the_trees_that_missed_a_row():
    forest = RandomForestRegressor(40, oob_score=True, random_state=0).fit(X, VALUES)
    out = np.array([~np.isin(np.arange(400), rows) for rows in forest.estimators_samples_])
    expected = np.average([tree.predict(X) for tree in forest], axis=0, weights=out)
    assert_allclose(forest.oob_prediction_, expected)
    assert forest.oob_score_ == pytest.approx(r2_score(VALUES, expected))
    forest.set_params(oob_score=mean_absolute_error).fit(X, VALUES)
    assert forest.oob_score_ == pytest.approx(mean_absolute_error(VALUES, expected))


def test_monotonic_constraints_cannot_come_or_go_in_a_warm_start():
    forest = RandomForestRegressor(3, warm_start=True, random_state=0).fit(X, VALUES)
    with pytest.raises(ValueError, match="monotonic_cst"):
        forest.set_params(n_estimators=6, monotonic_cst=[1] * 8).fit(X, VALUES)


def test_a_refit_forgets_what_the_last_fit_left():
    frame = pd.DataFrame(X).add_prefix("x")
    forest = RandomForestRegressor(30, oob_score=True, random_state=0).fit(frame, VALUES)
    assert forest.predict_interval(frame).shape == (400, 2)
    assert len(forest.estimators_) == 30
    forest.set_params(oob_score=False, n_estimators=2).fit(X, VALUES)
    assert len(forest.estimators_) == 2
    assert not {"feature_names_in_", "oob_score_", "oob_prediction_"} & set(dir(forest))
    with pytest.raises(ValueError, match="oob_score=True"):
        forest.predict_interval(X)


def test_sets_hold_the_predicted_class():
    forest = RandomForestClassifier(oob_score=True, random_state=0).fit(X[:300], LABELS[:300])
    sets = forest.predict_set(X[300:], coverage=0.95)
    assert sets[np.arange(100), forest.predict(X[300:])].all()
    assert sets[np.arange(100), LABELS[300:]].mean() > 0.85


def test_sampling_and_balancing_shape_each_tree():
    y = np.arange(400) < 40
    for scheme, counts in [("stratified", [360, 40]), ("balanced", [40, 40])]:
        forest = RandomForestClassifier(3, sampling=scheme, random_state=0).fit(X, y)
        assert all(np.bincount(y[rows]).tolist() == counts for rows in forest.estimators_samples_)
    forest = RandomForestClassifier(30, class_weight="balanced_subsample", random_state=0)
    shares = [tree.tree_.value[0, 0, 0] for tree in forest.fit(X, y)]
    assert np.mean(shares) == pytest.approx(0.5, abs=0.02)
    for tree in forest.set_params(bootstrap=False, max_depth=3).fit(X, y, np.arange(1, 401)):
        assert_allclose(tree.tree_.value[0], 0.5)


@pytest.mark.parametrize("make_state", [int, np.random.RandomState, np.random.default_rng])
def test_warm_start_gives_the_forest_of_one_fit(make_state):
    cold = RandomForestClassifier(40, oob_score=True, random_state=make_state(5)).fit(X, LABELS)
    warm = RandomForestClassifier(7, warm_start=True, random_state=make_state(5)).fit(X, LABELS)
    warm.set_params(n_estimators=40, oob_score=True).fit(X, LABELS)
    assert fingerprint(warm) == fingerprint(cold)
    assert_array_equal(warm.oob_decision_function_, cold.oob_decision_function_)
    with pytest.warns(UserWarning, match="without increasing"):
        assert fingerprint(warm.fit(X, LABELS)) == fingerprint(cold)


def test_warm_start_on_new_rows_keeps_the_meaning_of_levels_and_classes():
    frame, y = pd.DataFrame({"pet": ["cat", "dog", "eel"] * 20}), np.array([1, 2, 3] * 20)
    forest = RandomForestClassifier(3, warm_start=True, random_state=0).fit(frame, y)
    forest.set_params(n_estimators=20).fit(frame[y > 1], y[y > 1])
    assert_array_equal(forest.predict_proba(frame[1:3]), [[0, 1, 0], [0, 0, 1]])
    assert not hasattr(forest, "estimators_samples_")


@pytest.mark.parametrize(
    ("change", "y", "message"),
    [
        ({"n_estimators": 2}, LABELS, "larger or equal"),
        ({}, LABELS + 1, r"classes .* \[3\]"),
        ({}, np.c_[LABELS, LABELS], "2 outputs"),
        ({"oob_score": True}, LABELS[::-1], "same rows"),
        ({"oob_score": True, "max_samples": 0.5}, LABELS, "sampling parameters"),
        ({"criterion": "entropy"}, LABELS, "criterion"),
    ],
)
def test_warm_start_refuses_what_would_be_wrong(change, y, message):
    forest = RandomForestClassifier(3, warm_start=True, random_state=0).fit(X, LABELS)
    before = fingerprint(forest)
    with pytest.raises(ValueError, match=message):
        forest.set_params(**{"n_estimators": 6, **change}).fit(X, y)
    assert fingerprint(forest) == before


def test_auto_grows_more_trees_where_they_help():
    easy = RandomForestClassifier("auto", random_state=0).fit(X[:, :1], X[:, 0] > 0)
    assert easy.n_estimators_ == 50
    rows, y = make_friedman1(400, noise=2, random_state=0)
    hard = RandomForestRegressor("auto", oob_score=True, random_state=0).fit(rows, y)
    assert 100 < hard.n_estimators_ < 1000
    assert len(clone(hard).set_params(n_jobs=2).fit(rows, y)) == hard.n_estimators_
    fixed = clone(hard).set_params(n_estimators=hard.n_estimators_).fit(rows, y)
    assert_array_equal(hard.oob_prediction_, fixed.oob_prediction_)
    assert hard.oob_score_ > fixed.set_params(n_estimators=1500).fit(rows, y).oob_score_ - 0.015


def test_auto_stops_on_a_constant_target():
    for kind in (RandomForestClassifier, RandomForestRegressor):
        assert len(kind("auto", random_state=0).fit(X, np.ones(400))) == 50


def test_each_output_keeps_its_own_classes():
    y = pd.DataFrame({"name": np.array(["ant", "bee", "cat"])[LABELS], "sign": X[:, 0] > 0})
    forest = ExtraTreesClassifier(5, random_state=0).fit(X, y)
    assert forest.n_classes_.tolist() == [3, 2]
    assert [shares.shape for shares in forest.predict_proba(X)] == [(400, 3), (400, 2)]
    assert forest.predict(X).tolist() == y.to_numpy().tolist()


def test_sparse_rows_predict_as_dense_ones_do():
    dense = np.where(np.abs(X) < 0.5, 0, X)
    forest = ExtraTreesClassifier(10, random_state=0).fit(sparse.csc_array(dense), LABELS)
    assert_array_equal(forest.predict(dense), LABELS)
    assert_array_equal(forest.predict_proba(sparse.coo_matrix(dense)), forest.predict_proba(dense))


def test_labels_of_many_rows_need_no_table_of_all_their_probabilities():
    rows = np.random.default_rng(0).normal(size=(60_000, 2))
    forest = RandomForestClassifier(2, random_state=0).fit(rows[:400], np.arange(400) % 100)
    shares = forest.predict_proba(rows)
    tracemalloc.start()
    labels = forest.predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(labels, shares.argmax(axis=1))
    assert peak < shares.nbytes / 5


def test_a_hundred_thousand_features():
    rows = np.zeros((20, 100_000), np.float32)
    rows[:, -1] = np.arange(20)
    forest = RandomForestClassifier(3, bootstrap=False, random_state=0).fit(rows, rows[:, -1] > 9)
    assert forest.score(rows, rows[:, -1] > 9) == 1
    assert forest.feature_importances_[-1] == 1


def test_a_pickle_holds_no_caches_and_predicts_the_same():
    forest = RandomForestClassifier(30, voting="hard", oob_score=True, random_state=0)
    size = len(pickle.dumps(forest.fit(X, LABELS)))
    trees = fingerprint(forest)
    assert len(pickle.dumps(forest)) == size
    twin = pickle.loads(pickle.dumps(forest))
    assert fingerprint(twin) == trees
    assert_array_equal(twin.predict_proba(X), forest.predict_proba(X))
    assert_array_equal(twin.predict_set(X), forest.predict_set(X))


def test_threads_can_predict_at_once():
    forest = RandomForestRegressor(20, n_jobs=2, random_state=0).fit(X, VALUES)
    expected = forest.predict(X)
    with ThreadPoolExecutor(8) as pool:
        for start, predicted in enumerate(pool.map(lambda n: forest.predict(X[n:]), range(400))):
            assert_array_equal(predicted, expected[start:])


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.usefixtures("ctrl_c_works")
def test_ctrl_c_stops_a_fit_and_leaves_the_last_one(monkeypatch):
    forest = RandomForestRegressor(3, random_state=0).fit(X, VALUES)
    before = fingerprint(forest)
    rows = np.random.default_rng(0).normal(size=(20_000, 50))
    grow, started = grower.grow_batch, []

    def grow_and_press_the_key(*arguments):
        started.append(True)
        if len(started) == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return grow(*arguments)

    monkeypatch.setattr(grower, "grow_batch", grow_and_press_the_key)
    forest.set_params(n_estimators=500)
    with pytest.raises(KeyboardInterrupt):
        forest.fit(rows, rows[:, 0])
    assert len(started) < 10
    assert (forest.n_features_in_, fingerprint(forest)) == (8, before)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("dendrum")]


def test_a_fit_that_fails_at_its_last_step_leaves_no_trace():
    forest = RandomForestRegressor(30, oob_score=lambda *_: 1 / 0, random_state=0)
    before = dict(vars(forest))
    with pytest.raises(ZeroDivisionError):
        forest.fit(X, VALUES)
    assert vars(forest) == before


def test_an_unfitted_forest_says_so():
    forest = RandomForestClassifier()
    assert forest
    for method in ("predict", "predict_proba", "predict_set", "apply", "decision_path"):
        with pytest.raises(NotFittedError):
            getattr(forest, method)(X)
    for name in ("estimators_", "estimator_", "estimators_samples_", "feature_importances_"):
        with pytest.raises(NotFittedError):
            getattr(forest, name)


def test_verbose_shows_progress_on_standard_error(capsys):
    RandomForestClassifier(7, verbose=1).fit(X, LABELS)
    shown = capsys.readouterr()
    assert "7/7" in shown.err
    assert not shown.out


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, {"split_search": "exact"}])
def test_outputs_have_the_same_say_whatever_their_scales(options):
    forest = RandomForestRegressor(20, random_state=0, **options)
    alike = forest.fit(X[:300], X[:300, :2]).predict(X[300:])
    unlike = forest.fit(X[:300], X[:300, :2] * [1, 1000]).predict(X[300:]) / [1, 1000]
    errors = [np.square(found - X[300:, :2]).mean(axis=0) for found in (unlike, alike)]
    assert_allclose(*errors, atol=0.02)
