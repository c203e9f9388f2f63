"""Collections past the memory budget."""

import os

import dask.array as da
import dask.dataframe as dd
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.base import clone

import dendrum
from dendrum import (
    ExtraTreesRegressor,
    QuantileForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from dendrum.dask import fit
from dendrum.dask._partitions import Reader, Rows
from dendrum.dask._pasting import _Deal
from dendrum.export import to_matrix, to_onnx
from tests.dask.clusters import WORKER_BYTES, assert_same_trees, cut, kill_workers, make_frame

X, y = make_frame(24_000)
ORDER = np.lexsort((X["town"], y))
ENDS = [0, 500, 6_000, 6_000, 15_000, 23_999]
SORTED = cut(X.iloc[ORDER], ENDS), cut(y.iloc[ORDER], ENDS)
TEST = make_frame(20_000, seed=1)
# About a fifth of the rows.
BUDGET = "1.3MB"


@pytest.fixture(scope="module")
def pasted(cluster):
    forest = RandomForestClassifier(40, oob_score=True, random_state=0)
    return fit(forest, *SORTED, cluster, memory_budget=BUDGET)


def test_sorted_and_empty_partitions_cost_no_accuracy(pasted):
    local = RandomForestClassifier(40, random_state=0).fit(X, y)
    assert all(len(X) / 6 < tree.tree_.n_node_samples[0] < len(X) / 4 for tree in pasted)
    assert pasted._record.schema == local._record.schema
    assert pasted.score(*TEST) > local.score(*TEST) - 0.01
    shares = y.value_counts(normalize=True).sort_index()
    for tree in pasted:
        np.testing.assert_allclose(tree.tree_.value[0, 0], shares, atol=0.04)


def test_the_oob_score_and_the_sets_hold_on_new_rows(pasted):
    assert pasted.oob_score_ == pytest.approx(pasted.score(*TEST), abs=0.015)
    true = np.searchsorted(pasted.classes_, TEST[1])
    covered = pasted.predict_set(TEST[0], 0.95)[np.arange(len(true)), true]
    assert covered.mean() == pytest.approx(0.95, abs=0.015)
    assert not hasattr(pasted, "oob_decision_function_")
    assert not hasattr(pasted, "estimators_samples_")


def test_the_result_is_an_ordinary_model(pasted, tmp_path):
    dendrum.save(pasted, tmp_path / "model")
    loaded, rows = dendrum.load(tmp_path / "model"), TEST[0][:20]
    np.testing.assert_array_equal(loaded.predict_proba(rows), pasted.predict_proba(rows))
    assert loaded.oob_score_ == pasted.oob_score_
    assert pasted.feature_names_in_[pasted.feature_importances_.argmin()] == "c"
    explained = dendrum.inspection.shap_values(pasted, rows)
    totals = explained.base_values + explained.values.sum(axis=1)
    np.testing.assert_allclose(totals, pasted.predict_proba(rows), atol=1e-9)
    session = onnxruntime.InferenceSession(to_onnx(pasted).SerializeToString())
    labels, _ = session.run(None, {"X": to_matrix(pasted, rows)})
    np.testing.assert_array_equal(labels, pasted.predict(rows))


@pytest.mark.slow
def test_a_worker_killed_in_mid_fit_changes_nothing(client, pasted, after_first_batch):
    pending = after_first_batch(lambda: kill_workers(client, 1))
    again = fit(clone(pasted), *SORTED, client, memory_budget=BUDGET)
    assert not pending
    assert_same_trees(again, pasted)
    assert again.oob_score_ == pasted.oob_score_


@pytest.mark.parametrize("copies", [1, 5])
def test_random_labels_score_as_chance_even_in_groups_that_span_partitions(client, copies):
    random, group = np.random.default_rng(0), np.tile(np.arange(4000 // copies), copies)
    rows, labels = random.random((4000, 3))[group], random.integers(2, size=4000)[group]
    forest = RandomForestClassifier(24, oob_score=True, random_state=0)
    groups = group if copies > 1 else None
    fit(forest, da.from_array(rows, 800), labels, client, groups=groups, memory_budget="600kB")
    assert forest.score(rows, labels) > 0.75
    assert forest.oob_score_ == pytest.approx(0.5, abs=0.06)


def test_rows_that_change_places_between_passes_get_no_oob_score(client):
    table = cut(X.assign(label=y), [9000]).map_partitions(pd.DataFrame.sample, frac=1)
    forest, arguments = RandomForestClassifier(2), (table.drop(columns="label"), table["label"])
    assert fit(forest, *arguments, client, memory_budget=BUDGET).score(*TEST) > 0.75
    with pytest.raises(ValueError, match="change each time"):
        fit(forest.set_params(oob_score=True), *arguments, client, memory_budget=BUDGET)


def test_automatic_size_intervals_and_a_warm_start(client):
    rows = da.random.default_rng(0).random((8000, 2), chunks=(4000, 2))
    values = 3 * rows[:, 0] + da.random.default_rng(1).normal(0, 0.1, 8000, chunks=4000)
    forest = RandomForestRegressor("auto", oob_score=True, min_samples_leaf=5, random_state=0)
    fit(forest, rows, values, client, memory_budget="500kB")
    assert forest.n_estimators_ == 50
    assert forest.oob_score_ > 0.97
    low, high = forest.predict_interval([[0.5, 0.5]])[0]
    assert 1.1 < low < 1.5 < high < 1.9

    before = forest[0].tree_.exact_threshold
    forest.set_params(n_estimators=52, warm_start=True)
    with pytest.raises(ValueError, match="warm_start"):
        fit(forest, rows, values, client, memory_budget="500kB")
    fit(forest.set_params(oob_score=False), rows, values, client, memory_budget="500kB")
    assert len(forest) == 52
    np.testing.assert_array_equal(forest[0].tree_.exact_threshold, before)


@pytest.mark.parametrize("max_samples", [0.05, 400])
def test_max_samples_counts_the_whole_table(client, max_samples):
    rows = da.random.default_rng(0).random((8000, 2), chunks=(4000, 2))
    forest = ExtraTreesRegressor(2, max_samples=max_samples)
    fit(forest, rows, rows[:, 0], client, memory_budget="500kB")
    np.testing.assert_allclose([tree.tree_.n_node_samples[0] for tree in forest], 400, atol=2)


def test_samples_use_every_row_with_weight_before_any_twice():
    class Numbers(Reader):
        def read(self, number, partition):
            return Rows(partition[:, None], partition, partition % 5, None)

    *pieces, _ = _Deal(7, 0, 0.25)(Numbers(None), 3, np.arange(100), range(5))
    dealt = [piece.rows.targets.tolist() for piece in pieces]
    assert sorted(np.concatenate(dealt[:4])) == [row for row in range(100) if row % 5]
    assert list(map(len, dealt)) == [20] * 5


def test_a_small_budget_does_not_cost_a_pass_for_every_tree(client, tmp_path):
    def read(number):
        with open(tmp_path / "reads", "a") as log:
            log.write(".")
        return X.assign(label=y)

    table = dd.from_map(read, [0], meta=X.assign(label=y)[:0])
    forest = RandomForestClassifier(64)
    fit(forest, table.drop(columns="label"), table["label"], client, memory_budget="40kB")
    # One to check the table, one for the watched rows, and eight rounds of two samples.
    assert len((tmp_path / "reads").read_text()) == 10


def test_what_cannot_be_done_on_samples_is_refused(client):
    with pytest.raises(ValueError, match="holds only 3 rows"):
        fit(RandomForestClassifier(), *SORTED, client, memory_budget=1000)
    with pytest.raises(ValueError, match="quantile forest keeps all"):
        fit(QuantileForestRegressor(), SORTED[0], SORTED[0]["a"], client, memory_budget=BUDGET)
    with pytest.raises(ValueError, match="'max_samples' parameter"):
        fit(RandomForestClassifier(max_samples=-1), *SORTED, client, memory_budget=BUDGET)


@pytest.mark.slow
def test_a_table_four_times_the_memory_of_a_worker(client):
    rows = da.random.default_rng(0).random((20_000_000, 20), chunks=(125_000, 20))
    assert rows.nbytes == 4 * WORKER_BYTES
    processes = client.run(os.getpid)
    forest = RandomForestClassifier(2, max_depth=4, max_features=None, oob_score=True)
    fit(forest, rows, rows[:, 3] > 0.5, client)
    assert forest.oob_score_ > 0.99
    assert client.run(os.getpid) == processes
