"""Two one-thread Dask workers beside two local threads, and the unit costs in docs/scale.md.

The table is the made-up one of benchmarks.scale. Starting the cluster and compiling are not timed.
"""

import argparse
import operator
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from sklearn.base import clone

import dendrum
from benchmarks.measure import describe_setup, forest_bytes, median_seconds, print_table, times
from benchmarks.scale import LEAF_ROWS, make_table
from dendrum.export import to_matrix

LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
}
COST_TREES = 5
COST_TASKS = 2000

once = partial(median_seconds, repeats=1)


def compare(forest, X: np.ndarray, y: np.ndarray, client: Client) -> Iterator[list[str]]:
    local, remote = clone(forest), clone(forest)
    on_threads = once(partial(local.fit, X, y))
    yield ["2 local threads", f"{on_threads:.1f}", times(1), ""]
    on_workers = once(partial(dendrum.dask.fit, remote, X, y, client))
    same = np.array_equal(local.predict_proba(X[:5000]), remote.predict_proba(X[:5000]))
    yield ["2 workers", f"{on_workers:.1f}", times(on_workers / on_threads), str(same)]


def unit_costs(forest, X: np.ndarray, y: np.ndarray, path: Path) -> Iterator[list[str]]:
    """What a row costs one thread in each step."""
    pd.DataFrame(X).rename(columns=str).assign(y=y).to_parquet(path)
    # A stump is next to no work, so its fit is all ranking.
    stump = clone(forest).set_params(n_estimators=1, n_jobs=1, max_depth=1)
    few = clone(forest).set_params(n_estimators=COST_TREES, n_jobs=1)
    ranking, fitting = (once(partial(model.fit, X, y)) for model in (stump, few))

    def read() -> None:
        to_matrix(few, pd.read_parquet(path, use_threads=False).drop(columns="y").to_numpy())

    seconds = {
        "Reading Parquet and checking it": median_seconds(read, 3),
        "Ranking": ranking,
        "Growing a tree": (fitting - ranking) / COST_TREES,
        "Predicting with a tree": median_seconds(partial(few.predict_proba, X), 3) / COST_TREES,
    }
    for step, value in seconds.items():
        yield [f"{step}, for each row", f"{1e6 * value / len(y):.2f} µs"]
    size = forest_bytes(few._record.trees) / COST_TREES / len(y)
    yield ["A tree in memory, for each row", f"{size:.1f} bytes"]


def task_cost(client: Client) -> list[str]:
    seconds = once(lambda: client.gather(client.map(operator.neg, range(COST_TASKS))))
    return ["An empty Dask task", f"{1e3 * seconds / COST_TASKS:.2f} ms"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10**6)
    parser.add_argument("--trees", type=int, default=20)
    options = parser.parse_args()

    print(describe_setup("dask", "distributed"))
    forest = dendrum.RandomForestClassifier(8, min_samples_leaf=LEAF_ROWS, n_jobs=2, random_state=0)
    with (
        tempfile.TemporaryDirectory() as name,
        LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster) as client,
    ):
        folder = Path(name)
        _, X, y, _ = make_table(options.rows)
        few = X[:100_000], y[:100_000]
        forest.fit(*few).predict_proba(few[0])
        dendrum.dask.fit(forest, *few, client)

        forest.set_params(n_estimators=options.trees)
        title = f"{options.trees} trees with min_samples_leaf={LEAF_ROWS} on {len(y):,} rows"
        header = ["on", "fit, s", "over the threads", "same predictions"]
        print_table(title, header, compare(forest, X, y, client))
        costs = [*unit_costs(forest, X, y, folder / "rows.parquet"), task_cost(client)]
        print_table("Unit costs, on one thread", ["step", "cost"], costs)


if __name__ == "__main__":
    main()
