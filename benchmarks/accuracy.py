"""Test scores of default forests beside scikit-learn's, on the same repeated 80/20 splits."""

import numpy as np

from benchmarks.libraries import DENDRUM, SKLEARN, make_forest
from benchmarks.measure import describe_setup, print_table
from benchmarks.tables import load_tables, table_parser


def split_scores(table, seed: int, options) -> list[float]:
    train, test = table.split(seed)
    settings = {"n_estimators": options.trees, "n_jobs": options.threads, "random_state": seed}
    forests = [make_forest(library, table.classify, **settings) for library in (DENDRUM, SKLEARN)]
    return [test.score(forest.fit(train.X, train.y).predict(test.X)) for forest in forests]


def rows(options):
    gaps, errors = [], []
    for table in load_tables(options):
        scores = [split_scores(table, seed, options) for seed in range(options.repeats)]
        ours, theirs = np.transpose(scores)
        gaps.append(np.mean(ours - theirs))
        errors.append(np.std(ours - theirs, ddof=1) / np.sqrt(options.repeats))
        means = [f"{ours.mean():.4f}", f"{theirs.mean():.4f}"]
        yield [table.name, f"{len(table.y):,}", *means, f"{gaps[-1]:+.4f}", f"{errors[-1]:.4f}"]
    error_of_mean = np.linalg.norm(errors) / len(errors)
    yield ["**mean**", "", "", "", f"{np.mean(gaps):+.4f}", f"{error_of_mean:.4f}"]
    yield ["worst", "", "", "", f"{min(gaps):+.4f}", ""]


def main() -> None:
    parser = table_parser(__doc__, max_rows=20_000)
    parser.add_argument("--repeats", type=int, default=3, help="splits of each table")
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    if options.repeats < 2:
        parser.error("--repeats must be at least 2, to give a standard error")

    print(describe_setup(SKLEARN))
    title = f"Accuracy or R² of {options.trees} trees, as the mean of {options.repeats} splits"
    header = ["table", "rows", DENDRUM, SKLEARN, "difference", "its standard error"]
    print_table(title, header, rows(options))


if __name__ == "__main__":
    main()
