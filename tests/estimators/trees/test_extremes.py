"""Very many classes or trees, and targets on extreme scales."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dendrum import DecisionTreeClassifier, OOBSearch, RandomForestClassifier, RandomForestRegressor
from dendrum.inspection import oob_importance, shap_values

RANDOM = np.random.default_rng(0)
X = RANDOM.random((2000, 3))
LABELS = RANDOM.permutation(2000) % 1000


def peak_bytes(work):
    work()  # Compiling takes memory too.
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "work",
    [
        lambda forest: forest.feature_importances_,
        lambda forest: forest[0].get_depth(),
        lambda forest: shap_values(forest, X[:1]),
    ],
    ids=["importances", "depth", "shap"],
)
def test_many_classes_need_no_table_of_nodes_by_classes(work):
    forest = RandomForestClassifier(1, random_state=0).fit(X, LABELS)
    table = 2 * forest[0].get_n_leaves() * 1000 * 8
    assert peak_bytes(lambda: work(forest)) < table / 10


@pytest.mark.parametrize(
    "make",
    [
        lambda: RandomForestRegressor(480, max_features="sqrt", random_state=0),
        lambda: RandomForestRegressor("auto", random_state=0),
        lambda: OOBSearch(RandomForestRegressor(200, random_state=0), {"max_features": [1, 2, 3]}),
    ],
    ids=["many trees", "auto", "search"],
)
def test_a_fit_takes_at_most_three_times_the_memory_of_its_model(make):
    rows, y = X[:400], X[400:800, 0]
    make().fit(rows[:50], y[:50])
    tracemalloc.start()
    try:
        _model = make().fit(rows, y)
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 3 * kept


@pytest.mark.parametrize("min_samples_leaf", [1, 9])
def test_many_classes_are_explained_exactly(min_samples_leaf):
    model = DecisionTreeClassifier(min_samples_leaf=min_samples_leaf, random_state=0)
    tree = model.fit(X[:300], LABELS[:300] % 70).tree_
    found = shap_values(model, X[300:305])
    total = found.base_values + found.values.sum(axis=1)
    assert_allclose(total, model.predict_proba(X[300:305]), atol=1e-12)
    assert_allclose(tree.impurity, 1 - (tree.value**2).sum(axis=(1, 2)), atol=1e-12)
    falls = tree.compute_feature_importances(normalize=False)
    assert_allclose(model.feature_importances_, falls / falls.sum())
    assert model.get_depth() == tree.max_depth


@pytest.mark.parametrize("scale", [2.0**-600, 2.0**400])
def test_the_scale_of_a_target_changes_no_importance(scale):
    rows, y = X[:100], X[:100] @ [3, 1, 0]
    plain, scaled = (
        RandomForestRegressor(30, oob_score=True, random_state=0).fit(rows, y * factor)
        for factor in (1, scale)
    )
    assert_allclose(scaled.feature_importances_, plain.feature_importances_)
    assert_allclose(scaled.oob_score_, plain.oob_score_)
    assert_allclose(np.divide(scaled.predict_interval(rows), scale), plain.predict_interval(rows))
    falls = oob_importance(scaled, rows, y * scale), oob_importance(plain, rows, y)
    assert_allclose(falls[0].importances, falls[1].importances, atol=1e-12)
    monotonic = RandomForestRegressor(3, monotonic_cst=[1, 0, 0]).fit(rows, y * scale)
    assert monotonic.feature_importances_[0] > 0.5
