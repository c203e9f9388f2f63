"""Two one-thread Dask workers beside two local threads, and the unit costs in docs/scale.md.

The table is the made-up one of benchmarks.scale. Starting the cluster and compiling are not timed.
"""

import argparse
import pickle
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from sklearn.base import clone

import dendrum
from benchmarks.measure import describe_setup, median_seconds, print_table, times
from benchmarks.scale import LEAF_ROWS, read_table, write_table

once = partial(median_seconds, repeats=1)


def compare(forest, X: np.ndarray, y: np.ndarray) -> list[list[str]]:
    local, remote = clone(forest), clone(forest)
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **quiet) as cluster,
        Client(cluster) as client,
    ):
        small = clone(forest).set_params(n_estimators=8).fit(X[:5000], y[:5000])
        for _ in range(2):
            dendrum.dask.fit(small, X[:5000], y[:5000], client)
        on_workers = once(partial(dendrum.dask.fit, remote, X, y, client))
    on_threads = once(partial(local.fit, X, y))
    same = np.array_equal(local.predict_proba(X[:5000]), remote.predict_proba(X[:5000]))
    return [
        ["2 local threads", f"{on_threads:.1f}", times(1), ""],
        ["2 workers", f"{on_workers:.1f}", times(on_workers / on_threads), "yes" if same else "NO"],
    ]


def unit_costs(forest, X: np.ndarray, y: np.ndarray, folder: Path) -> list[list[str]]:
    path, n_trees = folder / "rows.parquet", 3
    pd.DataFrame(X).rename(columns=str).assign(y=y).to_parquet(path)
    forest = clone(forest).set_params(n_estimators=n_trees, n_jobs=1)

    def read() -> None:
        frame = pd.read_parquet(path, use_threads=False)
        forest._read(frame.drop(columns="y"), frame["y"])

    data, jobs, grown = forest._read(X, y), [], []
    seconds = {
        "Reading Parquet and checking it": median_seconds(read),
        "Ranking": once(lambda: jobs.append(forest._prepare(data))),
        "Growing a tree": once(lambda: grown.append(forest._grow(jobs[0]))) / n_trees,
    }
    size = len(pickle.dumps(grown[0])) / n_trees
    rows = [[step, f"{1e6 * value / len(y):.2f} µs"] for step, value in seconds.items()]
    return [*rows, ["The size of that tree", f"{size / len(y):.1f} bytes"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10**6)
    parser.add_argument("--trees", type=int, default=160)
    options = parser.parse_args()

    print(describe_setup("dask", "distributed"))
    settings = {"min_samples_leaf": LEAF_ROWS, "n_jobs": 2, "random_state": 0}
    forest = dendrum.RandomForestClassifier(options.trees, **settings)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_table(folder, options.rows)
        table = read_table(folder, options.rows)
        X, y = np.array(table.X), np.array(table.y)
        title = f"{options.trees} trees with min_samples_leaf={LEAF_ROWS} on {options.rows:,} rows"
        header = ["on", "fit, s", "over the threads", "same predictions"]
        print_table(title, header, compare(forest, X, y))
        costs = unit_costs(forest, X, y, folder)
        print_table("Costs on one thread", ["step", "for each row"], costs)


if __name__ == "__main__":
    main()
