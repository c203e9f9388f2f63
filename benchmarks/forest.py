"""Fit time, prediction time, memory and test error of default forests, beside the peers.

Each library meets each table in a new process, after a warm-up. It trains on 80% of the rows and
predicts probabilities or values for the rest. Missing values are filled with medians, because
pyfru refuses them and scikit-learn-intelex hands such a table to scikit-learn. Where it does hand
over, it is marked and left out of the means.
"""

import json
import math
import statistics
import sys
from functools import partial
from pathlib import Path

from benchmarks.libraries import DENDRUM, INTELEX, PEERS, IntelexLog, inputs, make_forest, warm_up
from benchmarks.measure import (
    added_memory,
    describe_setup,
    geometric_mean,
    isolated,
    median_seconds,
    print_table,
    times,
)
from benchmarks.tables import load_tables, table_parser

# A call is repeated until it has had this long, so a slower one is timed once.
BUDGET_SECONDS = 1.0
STEPS = {"fit": "fit", "predict": "predict probabilities or values"}


def measure(library, train, test, options) -> dict:
    settings = {"n_estimators": options.trees, "n_jobs": options.threads}
    warm_up(library, train, n_rows=500, **settings)
    log = IntelexLog()
    forest = make_forest(library, train.classify, **settings)
    fit, (X, _) = partial(forest.fit, *inputs(library, train)), inputs(library, test)
    memory, seconds = added_memory(fit)
    if seconds < BUDGET_SECONDS:
        seconds = median_seconds(fit, options.repeats, BUDGET_SECONDS)
    # This comes first, since a library may prepare its trees in the first prediction.
    error = 1 - test.score(forest.predict(X))
    # Labels aren't timed, since Dendrum skips the trees that can't change one.
    predict = partial(forest.predict_proba if train.classify else forest.predict, X)
    return {
        "fit": seconds,
        "predict": median_seconds(predict, options.repeats, BUDGET_SECONDS / 2),
        "memory": memory,
        "error": error,
        "own_code": library != INTELEX or log.ran_own_code(),
    }


def measure_all(options) -> dict:
    """Each table's figures for each library."""
    results = {}
    for table in load_tables(options):
        train, test = table.filled().split()
        # The whole table may need kernels that the warm-up's sample would leave uncompiled.
        isolated(partial(warm_up, n_jobs=options.threads), DENDRUM, train, None)
        results[table.name] = {}
        for library in (DENDRUM, *options.peers):
            results[table.name][library] = isolated(measure, library, train, test, options)
            print(table.name, library, results[table.name][library], file=sys.stderr)
    return results


def speed_ups(results: dict, step: str, peer: str) -> dict[str, float]:
    """How many times faster Dendrum is, on each table where the peer ran its own code."""
    return {
        name: row[peer][step] / row[DENDRUM][step]
        for name, row in results.items()
        if row[peer]["own_code"]
    }


def percent(error: float) -> str:
    """A peer that predicts NaN has no error to show."""
    return f"{error:.2%}" if math.isfinite(error) else "none"


def summary(results: dict, library: str) -> list[str]:
    cells = []
    for step in STEPS:
        ratios = speed_ups(results, step, library).values()
        is_peer = ratios and library != DENDRUM
        cells.append(f"{times(geometric_mean(ratios))} ({times(min(ratios))})" if is_peer else "")
    error, memory = (
        statistics.mean(row[library][figure] for row in results.values())
        for figure in ("error", "memory")
    )
    return [library, *cells, percent(error), f"{memory:,.0f}"]


def print_times(results: dict, step: str, peers: list[str]) -> None:
    ratios = [speed_ups(results, step, peer) for peer in peers]
    rows = [
        [
            name,
            f"{1000 * row[DENDRUM][step]:,.1f}",
            *(times(each[name]) if name in each else "ran scikit-learn" for each in ratios),
        ]
        for name, row in results.items()
    ]
    title = f"Dendrum's milliseconds to {STEPS[step]}, and how many times as long each peer takes:"
    print_table(title, ["table", DENDRUM, *peers], rows)


def print_results(results: dict, peers: list[str]) -> None:
    libraries = [DENDRUM, *peers]
    print_table(
        "How many times as fast Dendrum is, as the geometric mean (and on its worst table):",
        ["library", "fit", "predict", "mean test error", "mean peak MB of a fit"],
        (summary(results, library) for library in libraries),
    )
    for step in STEPS:
        print_times(results, step, peers)
    print_table(
        "Test error, which is the share of wrong labels, or 1 - R²:",
        ["table", *libraries],
        ([name, *(percent(one["error"]) for one in row.values())] for name, row in results.items()),
    )


def main() -> None:
    parser = table_parser(__doc__, max_rows=100_000)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=5, help="at most; slow fits run fewer times")
    parser.add_argument("--json", type=Path, help="also write the figures here, for the chart")
    options = parser.parse_args()

    setup = describe_setup(*(peer.split()[0] for peer in options.peers))
    settings = f"{options.trees} full-depth trees, {options.threads} threads"
    if options.max_rows:
        settings += f", at most {options.max_rows:,} rows"
    print(f"{setup}\n\n{settings}.", flush=True)
    results = measure_all(options)
    print_results(results, options.peers)
    if options.json:
        record = {"setup": setup, "settings": settings, "results": results}
        options.json.write_text(json.dumps(record, indent=1) + "\n")


if __name__ == "__main__":
    main()
