"""Our trees and forests inside scikit-learn's checks and tools."""

import threading

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.ensemble import AdaBoostClassifier, StackingClassifier
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.feature_selection import SelectFromModel
from sklearn.impute import IterativeImputer
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_html_repr
from sklearn.utils.estimator_checks import check_estimator

from dendrum import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

X = np.random.default_rng(0).normal(size=(300, 5))
Y = (X[:, 0] + X[:, 1] > 0).astype(int)
FRAME = pd.DataFrame(X, columns=list("abcde")).assign(kind=["x", "y", "z"] * 100)


@pytest.fixture
def forest():
    return RandomForestClassifier(20, random_state=0)


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        DecisionTreeRegressor(),
        RandomForestClassifier(5),
        RandomForestRegressor(5),
        ExtraTreesClassifier(5),
        ExtraTreesRegressor(5),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore")
def test_check_estimator(model):
    expected = {}
    if getattr(model, "bootstrap", False):
        reason = "A repeated row is drawn more often, as in scikit-learn's own forests."
        expected = {
            f"check_sample_weight_equivalence_on_{k}_data": reason for k in ("dense", "sparse")
        }
    results = check_estimator(model, expected_failed_checks=expected, on_fail=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_a_grid_search_over_a_pipeline_in_two_processes(forest):
    grid = {"randomforestclassifier__min_samples_leaf": [1, 150]}
    search = GridSearchCV(make_pipeline(StandardScaler(), forest), grid, cv=2, n_jobs=2).fit(X, Y)
    assert search.best_estimator_[-1].min_samples_leaf == 1
    assert search.best_score_ > 0.85


def test_cross_validation_of_a_table(forest):
    assert cross_val_score(forest, FRAME, Y, cv=3, scoring="roc_auc").min() > 0.9


def test_calibration(forest):
    assert CalibratedClassifierCV(forest, cv=2).fit(X, Y).score(X, Y) > 0.9


def test_feature_selection(forest):
    selector = SelectFromModel(forest).fit(FRAME.drop(columns="kind"), Y)
    assert selector.get_feature_names_out().tolist() == ["a", "b"]


def test_permutation_importance(forest):
    result = permutation_importance(forest.fit(FRAME, Y), FRAME, Y, n_repeats=2, random_state=0)
    assert set(result.importances_mean.argsort()[-2:]) == {0, 1}


@pytest.mark.parametrize("kind", [DecisionTreeRegressor, RandomForestRegressor])
def test_partial_dependence(kind):
    result = partial_dependence(kind().fit(FRAME, 3 * X[:, 0]), FRAME, ["a"], grid_resolution=5)
    assert_allclose(result.average[0], 3 * result.grid_values[0], atol=0.2)


def test_stacking(forest):
    members = [("forest", forest), ("extra", ExtraTreesClassifier(10, random_state=0))]
    assert StackingClassifier(members, cv=2).fit(X[:200], Y[:200]).score(X[200:], Y[200:]) > 0.85


def test_boosting_our_stumps_equals_boosting_scikit_learns():
    rows, y = make_classification(200, 6, flip_y=0.1, random_state=0)
    ours, theirs = (
        AdaBoostClassifier(stump, n_estimators=15, random_state=0).fit(rows, y)
        for stump in (DecisionTreeClassifier(max_depth=1), tree.DecisionTreeClassifier(max_depth=1))
    )
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_iterative_imputation():
    rows = np.c_[X[:, 0], 2 * X[:, 0]]
    rows[:20, 1] = np.nan
    imputer = IterativeImputer(RandomForestRegressor(10, random_state=0), max_iter=2)
    assert np.abs(imputer.fit_transform(rows)[:20, 1] - 2 * X[:20, 0]).mean() < 0.1


def test_export_graphviz_draws_what_it_draws_for_scikit_learn():
    # Counts would be printed as ints or floats by the luck of the last bit, so it shows shares.
    ours, theirs = (
        tree.export_graphviz(kind(max_depth=1).fit(X, Y), filled=True, proportion=True)
        for kind in (DecisionTreeClassifier, tree.DecisionTreeClassifier)
    )
    assert ours == theirs


def test_metadata_routing_passes_groups_only_on_request(forest):
    groups, weights = np.arange(300) // 10, np.where(np.arange(300) % 10 == 0, 0.0, 1.0)

    def rows_per_group_in_a_tree():
        params = {"groups": groups, "sample_weight": weights}
        done = cross_validate(forest, X, Y, cv=GroupKFold(2), params=params, return_estimator=True)
        return set(np.bincount(np.unique(done["estimator"][0].estimators_samples_[0]) // 10))

    with config_context(enable_metadata_routing=True):
        forest.set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        assert rows_per_group_in_a_tree() - {0, 9}
        forest.set_fit_request(groups=True)
        assert rows_per_group_in_a_tree() == {0, 9}
        assert "check_input" not in str(DecisionTreeClassifier().get_metadata_routing())


def test_joblib_can_set_the_number_of_threads(forest):
    rows, y = make_classification(5000, random_state=0)
    expected = forest.fit(rows, y).predict_proba(rows)
    names = set()
    threading.setprofile(lambda *_: names.add(threading.current_thread().name))
    try:
        with joblib.parallel_config(n_jobs=2):
            forest.fit(rows, y)
    finally:
        threading.setprofile(None)
    assert "dendrum_1" in names
    assert_array_equal(forest.predict_proba(rows), expected)


def test_a_memory_mapped_joblib_file(forest, tmp_path):
    joblib.dump(forest.fit(FRAME, Y), tmp_path / "forest")
    loaded = joblib.load(tmp_path / "forest", mmap_mode="r")
    assert_array_equal(loaded.predict_proba(FRAME), forest.predict_proba(FRAME))


def test_a_notebook_can_show_a_forest(forest):
    assert "RandomForestClassifier" in estimator_html_repr(forest.fit(FRAME, Y))
