"""`IsolationForest` beside scikit-learn's, on one thread and with the same defaults.

    python -m benchmarks.isolation [FOLDER] [--seeds 5]

The rows of a table's commonest class are the ordinary ones, and a sample of the others, a
twentieth as many, are the outliers. Time is for the fit and the scores of all those rows.
"""

import time

import numpy as np
from sklearn import ensemble
from sklearn.metrics import roc_auc_score

import dendrum
from benchmarks.measure import describe_setup, geometric_mean, print_table, times
from benchmarks.tables import Table, load_tables, table_parser

USUAL = ("letter", "spambase", "higgs_7500", "magic", "covertype_15k", "bank_marketing", "shuttle")


def plant_outliers(table: Table, seed: int) -> tuple[np.ndarray, np.ndarray]:
    is_other = table.y != np.bincount(table.y).argmax()
    ordinary, others = np.flatnonzero(~is_other), np.flatnonzero(is_other)
    outliers = np.random.default_rng(seed).permutation(others)[: len(ordinary) // 20]
    rows = np.sort(np.r_[ordinary, outliers])
    return table.X[rows], is_other[rows]


def run(kind, X: np.ndarray, is_outlier: np.ndarray, seed: int) -> tuple[float, float]:
    start = time.process_time()
    scores = kind(random_state=seed).fit(X).score_samples(X)
    return time.process_time() - start, roc_auc_score(is_outlier, -scores)


def rows(tables, n_seeds: int):
    kinds, ratios, leads = (dendrum.IsolationForest, ensemble.IsolationForest), [], []
    for table in (table for table in tables if table.classify):
        tasks = [(*plant_outliers(table, seed), seed) for seed in range(n_seeds)]
        run(kinds[0], *tasks[0])
        figures = np.array([[run(kind, *task) for kind in kinds] for task in tasks])
        seconds, aucs = np.median(figures[..., 0], axis=0), figures[..., 1].mean(axis=0)
        ratios.append(seconds[1] / seconds[0])
        leads.append(aucs[0] - aucs[1])
        size, scores = "{:,} x {}".format(*tasks[0][0].shape), "{:.3f} / {:.3f}".format(*aucs)
        yield table.name, size, f"{seconds[0] * 1e3:.0f}", times(ratios[-1]), scores
    yield "All", "", "", times(geometric_mean(ratios)), f"{np.mean(leads):+.3f}"


if __name__ == "__main__":
    parser = table_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    print(describe_setup("scikit-learn"))
    print_table(
        "Isolation forests. AUC is ours / scikit-learn's.",
        ["Table", "Size", "ms", "Faster", "AUC"],
        rows(load_tables(options, USUAL), options.seeds),
    )
