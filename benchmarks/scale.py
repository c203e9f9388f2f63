"""How time and memory grow with the rows, on a made-up table of 28 float32 columns.

The input is a read-only memory-mapped file, so any copy of it counts as added memory. Working
memory is the peak that the fit adds, less the finished forest's arrays.
"""

import argparse
import pickle
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.libraries import DENDRUM, make_forest, warm_up
from benchmarks.measure import (
    MEGABYTE,
    added_memory,
    describe_setup,
    forest_bytes,
    isolated,
    print_table,
    times,
)
from benchmarks.tables import Table

N_FEATURES = 28
LEAF_ROWS = 20


def make_table(n_rows: int) -> Table:
    """Two noisy classes that depend on a few columns and their products."""
    random = np.random.default_rng(0)
    X = random.standard_normal((n_rows, N_FEATURES), np.float32)
    signal = X[:, 0] + X[:, 1] * X[:, 2] + np.sin(2 * X[:, 3]) + X[:, 4:10].sum(axis=1) / 3
    return Table("", X, signal + random.standard_normal(n_rows) > 0, True)


def write_table(folder: Path, n_rows: int) -> None:
    table = make_table(n_rows)
    np.save(folder / "X.npy", table.X)
    np.save(folder / "y.npy", table.y)


def read_table(folder: Path, n_rows: int) -> Table:
    X, y = (np.load(folder / name, mmap_mode="r")[:n_rows] for name in ("X.npy", "y.npy"))
    return Table("", X, y, True)


def measure(folder: Path, n_rows: int, trees: int, threads: int) -> dict:
    table = read_table(folder, n_rows)
    settings = {"n_estimators": trees, "n_jobs": threads, "min_samples_leaf": LEAF_ROWS}
    warm_up(DENDRUM, table, **settings)
    forest = make_forest(DENDRUM, True, **settings)
    memory, seconds = added_memory(partial(forest.fit, table.X, table.y))
    size = forest_bytes(forest._record.trees) / MEGABYTE
    return {"fit": seconds, "size": size, "working": memory - size, "model": pickle.dumps(forest)}


def measure_prediction(folder: Path, n_rows: int, model: bytes) -> tuple[float, float]:
    X, forest = read_table(folder, n_rows).X, pickle.loads(model)
    forest.predict_proba(X[:20_000])
    return added_memory(partial(forest.predict_proba, X))


def rows(folder: Path, options, fit_seconds: dict[int, float]):
    previous = None
    for n_rows in options.rows:
        result = isolated(measure, folder, n_rows, options.trees, 2)
        memory, seconds = isolated(measure_prediction, folder, n_rows, result["model"])
        size = n_rows * N_FEATURES * 4 / MEGABYTE
        yield [
            f"{n_rows:,}",
            f"{result['fit']:.2f}" + (f" ({times(result['fit'] / previous)})" if previous else ""),
            f"{size:,.0f}",
            f"{result['size']:,.0f}",
            f"{result['working']:,.0f} ({times(result['working'] / size)})",
            f"{seconds:.2f}",
            f"{memory:,.0f} ({n_rows * 2 * 8 / MEGABYTE:,.0f})",
        ]
        previous = fit_seconds[n_rows] = result["fit"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[10**5, 10**6, 10**7])
    parser.add_argument("--trees", type=int, default=10)
    options = parser.parse_args()
    options.rows.sort()

    print(describe_setup())
    title = f"{options.trees} trees with min_samples_leaf={LEAF_ROWS}, on 2 threads"
    header = ["rows", "fit, s (over the last)", "input, MB", "model, MB"]
    header += ["working memory, MB (over the input)", "predict, s", "its memory, MB (its output)"]
    with tempfile.TemporaryDirectory() as name:
        folder, middle, fit_seconds = Path(name), options.rows[(len(options.rows) - 1) // 2], {}
        write_table(folder, options.rows[-1])
        # Many rows may need kernels that the warm-up's sample would leave uncompiled.
        isolated(measure, folder, options.rows[0], 2, 2)
        print_table(title, header, rows(folder, options, fit_seconds))
        gain = isolated(measure, folder, middle, options.trees, 1)["fit"] / fit_seconds[middle]
    print(f"\nOn {middle:,} rows, two threads fit {times(gain)} as fast as one.")


if __name__ == "__main__":
    main()
