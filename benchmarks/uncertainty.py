"""Coverage and size of intervals and sets, and quantiles beside the quantile-forest package."""

import numpy as np
from quantile_forest import RandomForestQuantileRegressor
from sklearn.metrics import mean_pinball_loss

from benchmarks.measure import describe_setup, median_seconds, print_table, times
from benchmarks.tables import Table, load_tables, table_parser
from dendrum import QuantileForestRegressor, RandomForestClassifier, RandomForestRegressor

COVERAGE = 0.9
# The coverage of a class with fewer test rows would be mostly luck.
FEWEST_OF_A_CLASS = 50
QUANTILES = [0.05, 0.25, 0.5, 0.75, 0.95]
SETTINGS = {"n_estimators": 100, "n_jobs": 2, "random_state": 0}


def intervals(table: Table) -> list[str]:
    train, test = table.split()
    forest = RandomForestRegressor(oob_score=True, **SETTINGS).fit(train.X, train.y)
    lower, upper = forest.predict_interval(test.X, COVERAGE, method="spread").T
    constant = 2 * np.nanquantile(np.abs(forest.oob_prediction_ - train.y), COVERAGE)
    covered = (lower <= test.y) & (test.y <= upper)
    width = np.mean(upper - lower)
    cells = [table.name, f"{covered.mean():.3f}", f"{width / constant:.2f}"]
    lower, upper = forest.predict_interval(test.X, COVERAGE, method="quantile").T
    misses = [f"{np.mean(missed):.3f}" for missed in (test.y < lower, test.y > upper)]
    return [*cells, *misses, f"{np.mean(upper - lower) / constant:.2f}"]


def sets(table: Table, coverages: tuple[float, ...]) -> list[str]:
    train, test = table.split()
    forest = RandomForestClassifier(oob_score=True, **SETTINGS).fit(train.X, train.y)
    truth = test.y[:, None] == forest.classes_
    cells = [table.name, f"{test.score(forest.predict(test.X)):.3f}"]
    for coverage in coverages:
        chosen = forest.predict_set(test.X, coverage)
        cells += [f"{(chosen & truth).any(axis=1).mean():.3f}", f"{chosen.sum(axis=1).mean():.2f}"]
    common = truth.sum(axis=0) >= FEWEST_OF_A_CLASS
    for by_class in (False, True):
        chosen = forest.predict_set(test.X, COVERAGE, by_class=by_class)
        cells.append(f"{min((chosen & truth).sum(axis=0)[common] / truth.sum(axis=0)[common]):.3f}")
    return [*cells, f"{chosen.sum(axis=1).mean():.2f}"]


def loss_and_seconds(kind: type, train: Table, test: Table) -> tuple[float, float]:
    answers = []

    def work() -> None:
        answers.append(
            kind(**SETTINGS, min_samples_leaf=10)
            .fit(train.X, train.y)
            .predict(test.X, quantiles=QUANTILES)
        )

    seconds = median_seconds(work)
    columns = zip(QUANTILES, answers[-1].T, strict=True)
    return np.mean([mean_pinball_loss(test.y, found, alpha=q) for q, found in columns]), seconds


def quantiles(table: Table) -> list[str]:
    train, test = table.filled().split()
    # The kernels are loaded before the clock starts.
    QuantileForestRegressor(2).fit(train.X, train.y).predict(test.X)
    loss, seconds = loss_and_seconds(QuantileForestRegressor, train, test)
    their_loss, their_seconds = loss_and_seconds(RandomForestQuantileRegressor, train, test)
    ratios = f"{loss / their_loss:.3f}", times(their_seconds / seconds)
    return [table.name, f"{loss:.4g}", f"{seconds:.2f}", *ratios]


def main() -> None:
    tables = list(load_tables(table_parser(__doc__, max_rows=60_000).parse_args()))
    regressions = [table for table in tables if not table.classify]
    print(describe_setup("quantile-forest", "scikit-learn"))
    print_table(
        f"Intervals for a coverage of {COVERAGE}, on held-out rows. Widths are over a constant one",
        ["Table", "Covered", "Width", '"quantile": below', "Above", "Width"],
        map(intervals, regressions),
    )
    print_table(
        "Sets, on held-out rows",
        [
            *("Table", "Accuracy", "Covered at 0.9", "Mean size", "Covered at 0.99", "Mean size"),
            *("Least covered class at 0.9", "With by_class", "Mean size"),
        ],
        (sets(table, (0.9, 0.99)) for table in tables if table.classify),
    )
    print_table(
        f"Quantiles {QUANTILES}: fit plus predict, beside quantile-forest",
        ["Table", "Pinball loss", "Seconds", "Loss over theirs", "Speed-up"],
        map(quantiles, regressions),
    )


if __name__ == "__main__":
    main()
