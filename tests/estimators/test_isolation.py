"""Isolation forests against hand-worked paths and scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import ensemble

from dendrum import DataWarning, IsolationForest
from dendrum.model.kinds.isolation.paths import average_path

X = np.random.default_rng(0).normal(size=(600, 4))


def make(**parameters):
    return IsolationForest(**{"n_estimators": 40, "random_state": 0} | parameters)


def test_cuts_are_uniform_in_the_values_and_skip_constants():
    forest = make(n_estimators=200).fit([[0, 7], [1, 7], [2, 7], [100, 7]])
    roots = [tree.tree_.exact_threshold[0] for tree in forest.estimators_]
    assert stats.kstest(roots, stats.uniform(0, 100).cdf).pvalue > 1e-3


@pytest.mark.parametrize(("shift", "gross"), [(0, 1e9), (1.7e9, 0)])
def test_cuts_stay_uniform_beside_a_gross_value_and_in_long_numbers(shift, gross):
    column = np.r_[gross, np.random.default_rng(0).exponential(size=999) ** 2] + shift
    forest = make(n_estimators=200, max_samples=16).fit(column[:, None])
    samples = column[np.array(forest.estimators_samples_)]
    roots = [tree.tree_.exact_threshold[0] for tree in forest]
    shares = (roots - samples.min(axis=1)) / np.ptp(samples, axis=1)
    assert stats.kstest(shares, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("max_features", [1.0, 2])
def test_a_score_follows_from_the_members_paths(max_features):
    rows, forest = X[:100], make(n_estimators=5, max_features=max_features).fit(X[:100])
    lengths = []
    for tree, features in zip(forest.estimators_, forest.estimators_features_, strict=True):
        leaves, nodes = tree.apply(rows[:, features]), tree.tree_
        assert_array_equal(np.bincount(leaves)[leaves], nodes.n_node_samples[leaves])
        assert ((nodes.n_node_samples == 1) | (nodes.compute_node_depths() == 8))[leaves].all()
        lengths += [(nodes.compute_node_depths() - 1 + average_path(nodes.n_node_samples))[leaves]]
    assert_allclose(forest.score_samples(rows), -(2 ** -(np.mean(lengths, 0) / 8.364671030072245)))


def test_it_agrees_with_scikit_learn():
    ours, theirs = (
        kind(n_estimators=150, random_state=0).fit(X).score_samples(X)
        for kind in (IsolationForest, ensemble.IsolationForest)
    )
    assert np.corrcoef(ours, theirs)[0, 1] > 0.95
    assert ours.mean() == pytest.approx(theirs.mean(), abs=0.01)


def test_the_further_out_the_lower_the_score():
    forest = make().fit(np.c_[X, np.ones(600)])
    scores = forest.score_samples([[x, 0, 0, 0, 1] for x in (0, 4, 10, 1e308)])
    assert (np.diff(scores) < 0).all()
    assert forest.score_samples([[0, 0, 0, 0, 2]]) < scores[0]
    assert forest.predict([[np.nan, 0, 0, 0, 1]]) == 1


def test_a_gross_error_in_a_long_and_wide_table_comes_first():
    table = np.random.default_rng(0).normal(size=(3000, 50))
    table[7, 3] = 100
    assert make().fit(table).score_samples(table).argmin() == 7


def test_rare_and_unseen_levels_stand_out():
    table = pd.DataFrame({"x": X[:, 0], "kind": ["a", "z"] * 298 + ["m"] * 4})
    forest = make().fit(table)
    with pytest.warns(DataWarning, match="unseen.*as gaps in scoring outliers"):
        common, rare, new = forest.score_samples(pd.DataFrame({"x": 0, "kind": ["a", "m", "new"]}))
    assert new < rare < forest.offset_ < -0.5 < common


def test_equally_common_levels_score_alike():
    shop = np.repeat(np.arange(20), [100] * 19 + [130])
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(2030, 2)), columns=["a", "b"])
    table["shop"] = pd.Categorical(shop)
    flagged = shop[make(contamination=0.02).fit_predict(table) == -1]
    assert len(flagged) == 41
    assert np.bincount(flagged).max() <= 8


def test_a_value_that_is_odd_for_its_level_stands_out():
    table = pd.DataFrame({"pet": ["cat", "dog"] * 300, "kg": np.tile([4, 30], 300) + X[:, 0]})
    new = pd.DataFrame({"pet": ["cat", "dog"], "kg": 30})
    odd, usual = make().fit(table).score_samples(new)
    assert odd < usual - 0.05


def test_members_read_their_own_categories():
    table = pd.DataFrame({"a": list("xyz") * 20, "n": X[:60, 0], "b": list("pqrs") * 15})
    forest = make(n_estimators=6, max_features=2).fit(table)
    for tree, features in zip(forest, forest.estimators_features_, strict=True):
        leaves = tree.apply(table.iloc[:, features].to_numpy())
        assert_array_equal(np.bincount(leaves)[leaves], tree.tree_.n_node_samples[leaves])


@pytest.mark.parametrize("width", [1, 2, 5, 30])
@pytest.mark.parametrize("shape", ["normal", "uniform", "correlated"])
def test_a_clean_table_has_few_outliers(shape, width):
    random = np.random.default_rng(width)
    rows = getattr(random, shape, random.normal)(size=(3000, width))
    rows = rows / 4 + rows[:, :1] if shape == "correlated" else rows
    forest = make(n_estimators=100).fit(rows[:1000])
    assert np.mean(forest.predict(rows) == -1) < 0.02
    assert forest.predict(rows.mean(axis=0, keepdims=True) + 6 * rows.std(axis=0)) == -1


def test_a_far_cluster_is_flagged_whole():
    rows = X + 8 * (np.arange(600) < 18)[:, None]
    verdicts = make(n_estimators=100).fit_predict(rows)
    assert (verdicts[:18] == -1).all()
    assert np.mean(verdicts[18:] == -1) < 0.02


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("n_rows", [60, 300, 3000])
@pytest.mark.parametrize("n_ones", [0, 3])
@pytest.mark.parametrize("others", ["normal", "nearly always 0"])
def test_a_gross_error_among_zeros_comes_first(others, n_ones, n_rows, form):
    random = np.random.default_rng(0)
    table = random.normal(size=(n_rows, 30))
    if others != "normal":
        table *= random.random(table.shape) < 2 / n_rows
    table[:, 3] = np.arange(n_rows) < n_ones
    table[7, 3] = 1e9
    forest = make().fit(form(table))
    assert forest.score_samples(form(table)).argmin() == 7
    assert forest.predict(table[[7]]) == -1
    assert forest.explain(table[[7]]).argmax() == 3


def test_counts_act_like_repeated_rows():
    cells, counts = np.arange(8.0)[:, None], np.array([400, 300, 200, 3, 200, 300, 400, 500])
    short = make(n_estimators=200).fit(cells, sample_weight=counts).score_samples(cells)
    long = make(n_estimators=200).fit(cells.repeat(counts, axis=0)).score_samples(cells)
    assert_allclose(short, long, atol=0.03)


def test_explanations_add_up_and_name_the_column():
    forest, rows = make().fit(X), np.diag([3, -3, 50, -50.0])
    savings, usual = forest.explain(rows), average_path(256)
    assert savings.argmax(axis=1).tolist() == [0, 1, 2, 3]
    assert_allclose(-(2 ** ((savings.sum(axis=1) - usual) / usual)), forest.score_samples(rows))


def test_contamination_weights_and_samples():
    assert np.count_nonzero(make(contamination=0.1).fit_predict(X) == -1) == 60
    forest = make(max_samples=0.1).fit(X, sample_weight=np.arange(600) % 3)
    counts = np.bincount(np.concatenate(forest.estimators_samples_) % 3)
    assert (forest.max_samples_, counts[0]) == (40, 0)
    assert counts[2] > 1.5 * counts[1]
    # Here the trees draw from a pool of the rows.
    forest = make(max_samples=8, n_estimators=130).fit(X)
    for tree, rows in list(zip(forest, forest.estimators_samples_, strict=True))[::43]:
        leaves = tree.apply(X[rows])
        assert_array_equal(np.bincount(leaves)[leaves], tree.tree_.n_node_samples[leaves])


@pytest.mark.parametrize("max_features", [1.0, 0.5])
def test_threads_warm_starts_and_sparse_rows_change_nothing(max_features):
    rows = X + np.array([9, 0, 0, 0])
    forest, new = make(max_features=max_features), np.where(X > 0, 3 * rows, 0)
    scores = forest.fit(rows).score_samples(new)
    assert_allclose(forest.score_samples(sparse.csc_array(new)), scores)
    forest = make(max_features=max_features, n_estimators=7, n_jobs=2, warm_start=True).fit(rows)
    assert_array_equal(forest.set_params(n_estimators=40).fit(rows).score_samples(new), scores)
    with pytest.raises(ValueError, match="as many rows"):
        forest.set_params(n_estimators=50).fit(rows[:100])


@pytest.mark.parametrize("rows", [[[1.0, np.nan]], [[1.0, np.nan]] * 9, [[1.0, 2]] * 120])
def test_equal_rows_are_no_outliers(rows):
    assert make().fit_predict(rows).tolist() == [1] * len(rows)


@pytest.mark.parametrize(
    "wrong", [{"contamination": 0.6}, {"max_samples": 1.5}, {"max_features": 5}, {"bootstrap": 1}]
)
def test_wrong_parameters(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        make(**wrong).fit(X)
