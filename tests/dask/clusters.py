"""Clusters that listen on loopback alone."""

import os
import signal
from contextlib import contextmanager

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask import delayed
from distributed import Client, LocalCluster

WORKER_BYTES = 800e6


@contextmanager
def start_cluster(n_workers=2, memory_limit=WORKER_BYTES, **settings):
    with (
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            memory_limit=memory_limit,
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            **settings,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def kill_workers(client, count):
    for process in list(client.run(os.getpid).values())[:count]:
        os.kill(process, signal.SIGTERM if os.name == "nt" else signal.SIGKILL)


def make_frame(n_rows, seed=0):
    """Three classes that depend on numbers with gaps, and on a category."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    town = random.integers(6, size=n_rows)
    signal = X["a"] + X["b"] / 2 + town + random.normal(scale=0.3, size=n_rows)
    X["town"] = np.array(["Ulm", "Bonn", "Kiel", "Jena", "Hof", "Gera"])[town]
    X.loc[random.random(n_rows) < 0.05, "b"] = np.nan
    return X, pd.Series(np.array(["low", "mid", "top"])[np.digitize(signal, [1.5, 3.5])])


def from_pieces(pieces):
    """A Dask collection with exactly these partitions, whatever their types."""
    blocks = [delayed(piece, pure=False, traverse=False) for piece in pieces]
    return dd.from_delayed(blocks, meta=pieces[0].iloc[:0], verify_meta=False)


def cut(table, ends):
    starts = [0, *ends]
    return from_pieces([table.iloc[a:b] for a, b in zip(starts, [*ends, None], strict=True)])


def assert_same_trees(first, second):
    assert first._record.schema == second._record.schema
    one, other = first._record.trees, second._record.trees
    assert one.nodes.tobytes() == other.nodes.tobytes()
    assert one.positions.tobytes() == other.positions.tobytes()
    for mine, theirs in zip(one.statistics, other.statistics, strict=True):
        assert mine.tobytes() == theirs.tobytes()
