"""The default OOBSearch, final fit included, beside one untuned fit of scikit-learn's forest."""

import time
from collections.abc import Iterable, Iterator

import numpy as np
from sklearn import ensemble

import dendrum
from benchmarks.measure import describe_setup, geometric_mean, print_table
from benchmarks.tables import Table, load_tables, table_parser

TUNED = ("max_features", "min_samples_leaf", "max_samples")


def seconds_and_error(model, train: Table, test: Table) -> tuple[float, float]:
    """The time of a fit, and the test error: the error rate, or the mean squared error."""
    start = time.perf_counter()
    model.fit(train.X, train.y)
    seconds = time.perf_counter() - start
    # Half a mistake is added, so that a table with none still has a ratio.
    slack = 0.5 / len(test.y) if test.classify else 0
    return seconds, 1 - test.score(model.predict(test.X)) + slack


def compare(tables: Iterable[Table], n_splits: int) -> Iterator[list[str]]:
    ratios = []
    for table in tables:
        name = "RandomForestClassifier" if table.classify else "RandomForestRegressor"
        # The kernels are loaded before the clock starts.
        dendrum.OOBSearch(getattr(dendrum, name)(30)).fit(table.X[:300], table.y[:300])
        ours, theirs = [], []
        for seed in range(n_splits):
            search = dendrum.OOBSearch(getattr(dendrum, name)(n_jobs=2, random_state=seed))
            untuned = getattr(ensemble, name)(n_jobs=2, random_state=seed)
            ours.append(seconds_and_error(search, *table.split(seed)))
            theirs.append(seconds_and_error(untuned, *table.split(seed)))
        ratios.append(np.mean(ours, axis=0) / np.mean(theirs, axis=0))
        chosen = ", ".join(str(getattr(search.best_estimator_, name)) for name in TUNED)
        seconds = f"{np.mean(ours, axis=0)[0]:.2f}"
        yield [table.name, chosen, seconds, *(f"{ratio:.3f}" for ratio in ratios[-1])]
    means = (geometric_mean(column) for column in zip(*ratios, strict=True))
    yield ["Geometric mean", "", "", *(f"{mean:.3f}" for mean in means)]


def main() -> None:
    parser = table_parser(__doc__, max_rows=60_000)
    parser.add_argument("--splits", type=int, default=1, help="random splits to average over")
    options = parser.parse_args()
    print(describe_setup("scikit-learn"))
    print_table(
        "OOBSearch over an untuned scikit-learn forest (lower is better)",
        ["Table", ", ".join(TUNED), "Seconds", "Time", "Test error"],
        compare(load_tables(options), options.splits),
    )


if __name__ == "__main__":
    main()
