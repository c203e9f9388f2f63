"""`ShadowSelector` beside BorutaPy with scikit-learn's forest, on one thread.

    pip install boruta
    python -m benchmarks.selection [--trees 100] [--seeds 3] [--noise-runs 100]

Both get forests of the same size, with depth 5 as BorutaPy advises. Each table has 500 rows and 20
columns, of which the first few are planted and the others are noise.
"""

import argparse
import time
import warnings

import numpy as np
from sklearn import ensemble

import dendrum
from benchmarks.measure import describe_setup, geometric_mean, print_table, times

N_ROWS, N_COLUMNS, DEPTH = 500, 20, 5
# The number of planted columns in each table.
PLANTED = {"Friedman 1": 5, "Two columns and an XOR": 4, "Noise": 0}


def make_table(name: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(seed)
    X, noise = random.random((N_ROWS, N_COLUMNS)), random.normal(size=N_ROWS)
    a, b, c, d, e = X.T[:5]
    if name == "Friedman 1":
        return X, 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + noise
    if name == "Noise":
        return X, noise > 0
    return X, 1.5 * ((a > 0.5) ^ (b > 0.5)) + 2 * (c + d) + noise / 5 > 2.75


def make_forest(library, y: np.ndarray, n_trees: int):
    kind = library.RandomForestClassifier if y.dtype == bool else library.RandomForestRegressor
    return kind(n_trees, max_depth=DEPTH)


def ours(y: np.ndarray, n_trees: int, seed: int):
    return dendrum.ShadowSelector(make_forest(dendrum, y, n_trees), random_state=seed)


def theirs(y: np.ndarray, n_trees: int, seed: int):
    from boruta import BorutaPy

    return BorutaPy(make_forest(ensemble, y, n_trees), n_estimators=n_trees, random_state=seed)


def run(make_selector, name: str, n_trees: int, seed: int) -> tuple[float, int, int]:
    """The seconds, the planted columns that were found, and the noise that was selected."""
    (X, y), start = make_table(name, seed), time.process_time()
    with warnings.catch_warnings(action="ignore"):
        support = make_selector(y, n_trees, seed).fit(X, y).support_
    found, wrong = (int(part.sum()) for part in np.split(support, [PLANTED[name]]))
    return time.process_time() - start, found, wrong


def rows(n_trees: int, n_seeds: int):
    ratios = []
    for name, n_planted in PLANTED.items():
        run(ours, name, 2, 0)
        runs = [[run(one, name, n_trees, s) for one in (ours, theirs)] for s in range(n_seeds)]
        seconds, found, wrong = np.sum(runs, axis=0).T
        ratios.append(seconds[1] / seconds[0])
        yield (
            *(name, f"{seconds[0] / n_seeds:.2f}", times(ratios[-1])),
            "{:.0f} / {:.0f} of {}".format(*found, n_planted * n_seeds),
            "{:.0f} / {:.0f}".format(*wrong),
        )
    yield "All", "", times(geometric_mean(ratios)), "", ""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--noise-runs", type=int, default=100)
    options = parser.parse_args()
    print(describe_setup("scikit-learn", "boruta"))
    print_table(
        f"Selection with {options.trees} trees. Counts are ours / BorutaPy's, over all seeds.",
        ["Table", "Seconds", "Faster", "Planted columns found", "Noise selected"],
        rows(options.trees, options.seeds),
    )
    noise = [run(ours, "Noise", options.trees, seed)[2] for seed in range(options.noise_runs)]
    print(f"\nOn pure noise, we selected any in {np.count_nonzero(noise)} of {len(noise)} runs.")
