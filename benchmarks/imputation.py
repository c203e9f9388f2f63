"""`ForestImputer` beside `IterativeImputer` with scikit-learn's forest, on one thread.

    python -m benchmarks.imputation [FOLDER] [--trees 100] [--max-rows 1000]

A fifth of the cells are hidden at random. Both get the same numbers, the same number of trees and
otherwise their defaults. The error is 1 - R² on the hidden cells, averaged over the columns.
"""

import time
import warnings

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import dendrum
from benchmarks.measure import describe_setup, geometric_mean, print_table, times
from benchmarks.tables import load_tables, table_parser

USUAL = ("glass", "diabetes", "boston", "abalone", "vowel", "ecoli", "liver")


def hide(whole: np.ndarray) -> np.ndarray:
    return np.where(np.random.default_rng(0).random(whole.shape) < 0.2, np.nan, whole)


def run(imputer, whole: np.ndarray) -> tuple[float, float]:
    table, start = hide(whole), time.process_time()
    with warnings.catch_warnings(action="ignore"):
        filled = imputer.fit_transform(table)
    seconds, hidden = time.process_time() - start, np.isnan(table) & ~np.isnan(whole)
    errors, variances = np.mean((filled - whole) ** 2, 0, where=hidden), np.nanvar(whole, 0)
    return seconds, float(np.mean(errors[variances > 0] / variances[variances > 0]))


def run_peer(whole: np.ndarray, n_trees: int) -> tuple[float, float]:
    return run(IterativeImputer(RandomForestRegressor(n_trees, random_state=0)), whole)


def rows(tables, n_trees: int):
    speeds, errors = [], []
    for table in tables:
        whole = table.X.astype(np.float64)
        run(dendrum.ForestImputer({"n_estimators": 2}, max_iter=1), whole)
        imputer = dendrum.ForestImputer({"n_estimators": n_trees}, random_state=0)
        (seconds, error), theirs = run(imputer, whole), run_peer(whole, n_trees)
        speeds.append(theirs[0] / seconds)
        errors.append(error / theirs[1])
        yield (
            *(table.name, "{:,} x {}".format(*whole.shape), f"{seconds:.2f}", times(speeds[-1])),
            *(f"{error:.3f} / {theirs[1]:.3f}", f"{imputer.oob_error_.mean():.3f}"),
        )
    yield "All", "", "", times(geometric_mean(speeds)), times(geometric_mean(errors)), ""


if __name__ == "__main__":
    parser = table_parser(__doc__, max_rows=1000)
    parser.add_argument("--trees", type=int, default=100)
    options = parser.parse_args()
    print(describe_setup("scikit-learn"))
    print_table(
        f"Filling gaps, with {options.trees} trees. Errors are ours / IterativeImputer's.",
        ["Table", "Size", "Seconds", "Faster", "Error", "Our `oob_error_`"],
        rows(load_tables(options, USUAL), options.trees),
    )
