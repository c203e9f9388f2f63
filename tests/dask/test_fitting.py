import socket
import sys
import time

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn.base import clone

import dendrum
from dendrum import (
    DecisionTreeClassifier,
    ExtraTreesClassifier,
    QuantileForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from dendrum.dask import _cluster, fit
from dendrum.model.holder import record_of
from tests.dask.clusters import assert_same_trees, kill_workers, make_frame, start_cluster

X, y = make_frame(600)


@pytest.mark.parametrize(
    "forest",
    [
        RandomForestClassifier(30, oob_score=True, class_weight="balanced"),
        RandomForestClassifier("auto", oob_score=True, voting="hard", sampling="stratified"),
        ExtraTreesClassifier(30, oob_score=True, max_samples=0.5),
    ],
)
def test_the_forest_and_its_oob_results_are_those_of_a_local_fit(client, forest):
    extras = {"sample_weight": np.arange(600) % 3, "groups": np.arange(600) // 2}
    local = clone(forest).set_params(random_state=1).fit(X, y, **extras)
    remote = clone(forest).set_params(random_state=1)
    assert fit(remote, X, y, client, **extras) is remote
    assert_same_trees(remote, local)
    assert remote.oob_score_ == local.oob_score_
    np.testing.assert_array_equal(remote.oob_decision_function_, local.oob_decision_function_)
    np.testing.assert_array_equal(remote.estimators_samples_[3], local.estimators_samples_[3])


def test_a_quantile_forest_predicts_as_a_local_one(client):
    forest, rows = QuantileForestRegressor(10, random_state=0), X.drop(columns="a")
    local = clone(forest).fit(rows, X["a"])
    fit(forest, rows, da.from_array(X["a"].to_numpy(), 100), client)
    np.testing.assert_array_equal(forest.predict(rows, [0.1, 0.9]), local.predict(rows, [0.1, 0.9]))


def test_partitions_choose_the_calendar_of_the_whole_table(client):
    rows = X.assign(when=pd.date_range("2024-01-01", periods=len(X), tz="Asia/Tokyo"))
    forest, weekend = RandomForestClassifier(5, random_state=0), rows["when"].dt.day_of_week > 4
    local = clone(forest).fit(rows, weekend)
    fit(forest, dd.from_pandas(rows, 7), weekend, client)
    assert (X.shape[1], "weekday") in record_of(forest).schema.calendar
    assert record_of(forest).schema.columns[-1].zone == "Asia/Tokyo"
    assert record_of(forest).schema == record_of(local).schema
    assert_same_trees(forest, local)


def test_a_warm_start_goes_on_from_local_trees(client):
    forest = RandomForestClassifier(3, warm_start=True, random_state=0).fit(X, y)
    fit(forest.set_params(n_estimators=8), X, y, client)
    assert_same_trees(forest, RandomForestClassifier(8, random_state=0).fit(X, y))


def test_an_address_or_the_current_client_will_do(client):
    local = RandomForestClassifier(4, random_state=0).fit(X, y)
    assert_same_trees(fit(clone(local), X, y, client.scheduler.address), local)
    with client.as_current():
        assert_same_trees(fit(clone(local), X, y), local)


def test_each_worker_receives_the_table_once(client):
    def transfers(dask_worker):
        return [key for entry in dask_worker.transfer_incoming_log for key in entry["keys"]]

    client.run(lambda dask_worker: dask_worker.transfer_incoming_log.clear())
    # If the client is slow to submit, Dask's memory manager drops the copy of a worker that idles.
    client.amm.stop()
    try:
        fit(RandomForestClassifier(40), X, y, client)
    finally:
        client.amm.start()
    # One is handed the table by the client, and the other fetches it from there.
    assert sorted(map(len, client.run(transfers).values())) == [0, 1]


def test_ctrl_c_leaves_the_forest_as_it_was_and_the_cluster_empty(client, after_first_batch):
    def interrupt():
        raise KeyboardInterrupt

    after_first_batch(interrupt)
    forest = RandomForestClassifier(200)
    with pytest.raises(KeyboardInterrupt) as _traceback_still_held:
        fit(forest, X, y, client)
    assert not hasattr(forest, "classes_")
    for _ in range(200):
        if not (tasks := len(client.cluster.scheduler.tasks)):
            break
        time.sleep(0.05)
    assert tasks == 0


@pytest.mark.parametrize("n_killed", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_workers_killed_in_mid_fit_change_nothing(client, after_first_batch, n_killed):
    local = RandomForestClassifier(200, oob_score=True, random_state=0).fit(X, y)
    pending = after_first_batch(lambda: kill_workers(client, n_killed))
    remote = fit(clone(local), X, y, client)
    assert not pending
    assert_same_trees(remote, local)
    assert remote.oob_score_ == local.oob_score_


@pytest.mark.slow
def test_workers_that_all_start_with_an_empty_kernel_cache(tmp_path):
    rows = X[["a", "b"]]
    local = RandomForestRegressor(8, random_state=0).fit(rows, X["c"])
    with start_cluster(env={"NUMBA_CACHE_DIR": str(tmp_path)}) as client:
        assert_same_trees(fit(clone(local), rows, X["c"], client), local)
    assert list(tmp_path.rglob("*grow*.nbc"))


def test_an_unreachable_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(_cluster, "CONNECT_SECONDS", 0.5)
    # A port that is bound but not listening refuses connections, and nobody else can take it.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"Can't reach a Dask scheduler at {address}"):
            fit(RandomForestClassifier(), X, y, address)


def test_a_cluster_without_workers_and_a_closed_client_are_named(monkeypatch):
    monkeypatch.setattr(_cluster, "WORKER_SECONDS", 0.1)
    with start_cluster(0) as client:
        with pytest.raises(ConnectionError, match="has no workers"):
            fit(RandomForestClassifier(), X, y, client.cluster)
        closed = Client(client.cluster, set_as_default=False)
        closed.close()
        with pytest.raises(ConnectionError, match="closed"):
            fit(RandomForestClassifier(), X, y, closed)


def test_an_adaptive_cluster_without_workers_starts_some(monkeypatch):
    # Its worker comes later than any other cluster's would have to.
    monkeypatch.setattr(_cluster, "WORKER_SECONDS", 0.01)
    local = RandomForestClassifier(4, random_state=0).fit(X, y)
    # A worker in this process starts sooner, but Dask would count all the tests' memory as its own.
    with start_cluster(0, processes=False, memory_limit=0) as client:
        client.cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=100)
        assert_same_trees(fit(clone(local), X, y, client), local)


def test_workers_that_dask_has_paused_are_not_awaited_for_ever(client, monkeypatch):
    async def set_limit(share, dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = share
        await dask_worker.memory_manager.memory_monitor(dask_worker)

    monkeypatch.setattr(_cluster, "WORKER_SECONDS", 0.3)
    client.run(set_limit, 0.01)
    try:
        with pytest.raises(MemoryError, match="paused workers"):
            fit(RandomForestClassifier(), da.zeros((600, 2)), y, client)
    finally:
        client.run(set_limit, 0.8)


def test_workers_with_another_version_are_refused(client, monkeypatch):
    monkeypatch.setattr(_cluster, "__version__", "0.1")
    with pytest.raises(ValueError, match=f"has Dendrum {dendrum.__version__}, not 0.1"):
        fit(RandomForestClassifier(), X, y, client)


def test_wrong_arguments_are_named(client):
    forest = RandomForestClassifier()
    with pytest.raises(TypeError, match="not DecisionTreeClassifier"):
        fit(DecisionTreeClassifier(), X, y, client)
    with pytest.raises(ValueError, match="no Dask cluster"):
        fit(forest, X, y)
    with pytest.raises(ValueError, match="'client' parameter"):
        fit(forest, X, y, 4)
    for address in ("127.0.0.1", "127.0.0.1:port", "http://127.0.0.1:8787", ""):
        with pytest.raises(ValueError, match="not a scheduler's address"):
            fit(forest, X, y, address)
    with pytest.raises(ValueError, match="'max_depth' parameter"):
        fit(RandomForestClassifier(max_depth=0), X, y, client)
    for budget in ("lots", 0, -1, [], float("inf"), float("nan")):
        with pytest.raises(ValueError, match="'memory_budget' parameter"):
            fit(forest, X, y, client, memory_budget=budget)


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match=r'pip install "dask\['):
        fit(RandomForestClassifier(), X, y)
