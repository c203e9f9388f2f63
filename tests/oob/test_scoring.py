import multiprocessing
import os
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import sklearn
from sklearn import metrics
from sklearn.datasets import load_diabetes, load_iris, make_classification

from dendrum import BaggingClassifier, OOBSearch, RandomForestClassifier, RandomForestRegressor
from dendrum.oob.blas import taking_turns

X, CODES = make_classification(300, 6, flip_y=0.2, weights=[0.7], random_state=0)
Y = np.array(["no", "yes"])[CODES]
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, 300)


def forest(oob_score=True, **parameters):
    return RandomForestClassifier(40, oob_score=oob_score, random_state=0, **parameters)


@pytest.mark.parametrize(
    ("scoring", "expected"),
    [
        ("roc_auc", metrics.roc_auc_score),
        ("average_precision", metrics.average_precision_score),
        ("neg_log_loss", lambda y, p, **w: -metrics.log_loss(y, p, **w)),
        ("neg_brier_score", lambda y, p, **w: -metrics.brier_score_loss(y, p, **w)),
        ("f1", lambda y, p, **w: metrics.f1_score(y, p > 0.5, **w)),
        ("adjusted_rand_score", lambda y, p, **w: metrics.adjusted_rand_score(y, p > 0.5)),
        (metrics.get_scorer("roc_auc"), metrics.roc_auc_score),
        (
            metrics.make_scorer(metrics.recall_score, pos_label="no"),
            lambda y, p, **w: metrics.recall_score(y, p > 0.5, pos_label=0, **w),
        ),
        (lambda model, X, y: model.predict_proba(X)[:, 1].sum(), lambda y, p, **w: p.sum()),
    ],
)
def test_a_scorer_gets_what_it_needs(scoring, expected):
    model = forest(scoring).fit(X, Y, WEIGHTS)
    chances = model.oob_decision_function_[:, 1]
    assert model.oob_score_ == pytest.approx(expected(CODES, chances, sample_weight=WEIGHTS))


def test_bags_regressions_and_several_outputs_take_scorers():
    bag = BaggingClassifier(n_estimators=30, oob_score="roc_auc", random_state=0).fit(X, Y)
    assert bag.oob_score_ == metrics.roc_auc_score(Y, bag.oob_decision_function_[:, 1])

    rows, amounts = load_diabetes(return_X_y=True)
    model = RandomForestRegressor(40, oob_score="neg_mean_absolute_error", random_state=0)
    model.fit(rows, amounts)
    assert model.oob_score_ == pytest.approx(-abs(model.oob_prediction_ - amounts).mean())

    both = np.c_[CODES, X[:, 0] > 0]
    model = forest("roc_auc").fit(X, both)
    assert model.oob_score_ == metrics.roc_auc_score(both, model.oob_decision_function_[:, 1])


def test_a_class_without_scored_rows_does_not_stop_the_log_loss():
    rows, labels = load_iris(return_X_y=True)
    model = forest("neg_log_loss", min_samples_leaf=5, sampling="stratified")
    with pytest.warns(UserWarning, match="1 of 101 rows"):
        shares = model.fit(rows[49:], labels[49:]).oob_decision_function_[1:]
    expected = metrics.log_loss(labels[50:], shares, labels=[0, 1, 2])
    assert model.oob_score_ == pytest.approx(-expected)


@pytest.mark.parametrize(
    "metric",
    [metrics.roc_auc_score, partial(metrics.average_precision_score), metrics.log_loss],
)
def test_a_metric_of_probabilities_gets_them(metric):
    model = forest(metric).fit(X, Y)
    assert model.oob_score_ == metric(CODES, model.oob_decision_function_[:, 1])


@pytest.mark.parametrize("loss", [metrics.mean_squared_error, lambda y, p: abs(y - p).mean()])
def test_a_search_minimises_a_loss(loss):
    model = RandomForestRegressor(30, oob_score=loss, random_state=0)
    search = OOBSearch(model, {"max_depth": [1, 2, None]}).fit(X, X[:, 0])
    assert search.best_params_ == {"max_depth": None}
    assert search.best_score_ == loss(X[:, 0], search.best_estimator_.oob_prediction_)


def test_a_threshold_minimises_a_loss():
    def cost(truth, predicted):
        return np.mean(9 * (truth > predicted) + (truth < predicted))

    assert forest(threshold=cost).fit(X, Y).threshold_ < 0.3


def test_scorers_are_called_as_in_cross_validation():
    def optional_y(estimator, X, y=None):
        return estimator.score(X, y)

    def keywords(estimator, X, y, **options):
        return estimator.score(X, y, **options)

    model = forest(optional_y).fit(X, Y, WEIGHTS)
    right = model.oob_decision_function_.argmax(axis=1) == CODES
    assert model.oob_score_ == pytest.approx(right.mean())
    weighted = pytest.approx(np.average(right, weights=WEIGHTS), abs=1e-12)
    assert forest(keywords).fit(X, Y, WEIGHTS).oob_score_ == weighted
    with sklearn.config_context(enable_metadata_routing=True):
        for wanted, expected in ((False, right.mean()), (True, weighted)):
            scorer = metrics.get_scorer("accuracy").set_score_request(sample_weight=wanted)
            assert forest(scorer).fit(X, Y, WEIGHTS).oob_score_ == expected


@pytest.mark.filterwarnings("error")
def test_tuning_thresholds_on_threads_neither_warns_nor_touches_the_filters():
    def fit(scoring):
        return forest(threshold=scoring, max_depth=1).fit(X, X[:, 0] > 2).threshold_

    fit("f1")  # Importing scikit-learn's metrics may add filters.
    before, interval = list(warnings.filters), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(fit, ["f1", partial(metrics.fbeta_score, beta=0.5)] * 2))
    finally:
        sys.setswitchinterval(interval)
    assert warnings.filters == before
    assert found[:2] == found[2:]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="There is no fork here.")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_fits_while_another_thread_has_its_turn():
    model, held, done = forest(calibrate=True).fit(X, Y), threading.Event(), threading.Event()

    def hold():
        with taking_turns():
            held.set()
            done.wait(60)

    threading.Thread(target=hold).start()
    held.wait(60)
    child = multiprocessing.get_context("fork").Process(target=model.fit, args=(X, Y), daemon=True)
    child.start()
    done.set()
    child.join(60)
    assert child.exitcode == 0


def test_a_search_maximises_its_scoring():
    grid = {"min_samples_leaf": [1, 10]}
    search = OOBSearch(forest(), grid, scoring="neg_log_loss").fit(X, Y)
    alone = [forest("neg_log_loss", min_samples_leaf=size).fit(X, Y) for size in (1, 10)]
    assert search.results_["oob_score"] == [model.oob_score_ for model in alone]
    assert search.best_score_ == max(search.results_["oob_score"])
    assert search.score(X, Y) == pytest.approx(-metrics.log_loss(Y, search.predict_proba(X)))


def test_a_search_judges_each_candidate_with_its_threshold():
    search = OOBSearch(forest(), {"threshold": [0.99, 0.4]}, scoring="f1").fit(X, Y)
    assert search.threshold_ == 0.4
    assert search.best_score_ == search.best_estimator_.oob_score_


def test_the_auc_of_a_few_rows_is_not_biased():
    random, labels = np.random.default_rng(0), np.arange(20) % 4 // 3
    model = RandomForestClassifier(oob_score=metrics.roc_auc_score, random_state=random)
    noise = [model.fit(random.random((20, 10)), labels).oob_score_ for _ in range(150)]
    assert np.mean(noise) == pytest.approx(0.5, abs=0.045)
    assert model.fit(labels[:, None], labels).oob_score_ == 1
    assert model.fit(np.zeros((20, 1)), labels).oob_score_ == 0.5
