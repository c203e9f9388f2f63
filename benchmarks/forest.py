"""Fit time, prediction time, memory and test score of default forests, beside the peers.

Each library meets each table in a new process, after a warm-up. It trains on 80% of the rows and
predicts the rest. Missing values are filled with medians, because scikit-learn-intelex hands a
table that has any to scikit-learn. Where it does hand over, it is marked and left out of the means.
"""

import json
import statistics
import sys
from functools import partial
from pathlib import Path

from benchmarks.libraries import DENDRUM, INTELEX, PEERS, IntelexLog, make_forest, warm_up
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

# A fit that takes longer than this is timed once.
LONG_SECONDS = 10.0
STEPS = {"fit": "fit", "predict": "predict", "shares": "predict probabilities"}


def measure(library, train, test, options) -> dict:
    settings = {"n_estimators": options.trees, "n_jobs": options.threads}
    warm_up(library, train, **settings)
    log = IntelexLog()
    forest = make_forest(library, train.classify, **settings)
    fit = partial(forest.fit, train.X, train.y)
    memory, seconds = added_memory(fit)
    if seconds < LONG_SECONDS and options.repeats > 1:
        seconds = median_seconds(fit, options.repeats, LONG_SECONDS)
    score = test.score(forest.predict(test.X))
    calls = {"predict": forest.predict}
    if train.classify:
        # Dendrum can skip trees for a label, but not for its probability.
        calls["shares"] = forest.predict_proba
    return {
        "fit": seconds,
        **{
            step: median_seconds(partial(call, test.X), options.repeats, budget=1)
            for step, call in calls.items()
        },
        "memory": memory,
        "score": score,
        "own_code": library != INTELEX or log.ran_own_code(),
    }


def measure_all(options) -> dict:
    """Each table's figures for each library."""
    results = {}
    for table in load_tables(options):
        train, test = (table if options.keep_missing else table.filled()).split()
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
        if row[peer]["own_code"] and step in row[peer]
    }


def print_times(results: dict, step: str, peers: list[str]) -> None:
    ratios = {peer: speed_ups(results, step, peer) for peer in peers}

    def cell(name, peer):
        ratio = times(ratios[peer][name]) if name in ratios[peer] else "ran scikit-learn"
        return f"{1000 * results[name][peer][step]:,.1f} ({ratio})"

    rows = [
        [name, f"{1000 * row[DENDRUM][step]:,.1f}", *(cell(name, peer) for peer in peers)]
        for name, row in results.items()
        if step in row[DENDRUM]
    ]
    for label, summary in (("**geometric mean**", geometric_mean), ("least", min)):
        cells = [times(summary(each.values())) if each else "" for each in ratios.values()]
        rows.append([label, "", *cells])
    title = f"Milliseconds to {STEPS[step]}, and how many times faster Dendrum is"
    print_table(title, ["table", DENDRUM, *peers], rows)


def print_figures(results: dict, figure: str, title: str, style: str) -> None:
    libraries = list(next(iter(results.values())))
    table = {name: [row[each][figure] for each in libraries] for name, row in results.items()}
    table["**mean**"] = [statistics.mean(column) for column in zip(*table.values(), strict=True)]
    rows = [[name, *(format(value, style) for value in row)] for name, row in table.items()]
    print_table(title, ["table", *libraries], rows)


def main() -> None:
    parser = table_parser(__doc__)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=5, help="at most; slow fits run fewer times")
    parser.add_argument("--keep-missing", action="store_true", help="leave missing values in")
    parser.add_argument("--json", type=Path, help="also write the figures here, for the chart")
    options = parser.parse_args()

    setup = describe_setup(*options.peers)
    settings = f"{options.trees} full-depth trees, {options.threads} threads"
    if options.max_rows:
        settings += f", at most {options.max_rows:,} rows"
    print(f"{setup}\n\n{settings}.", flush=True)
    results = measure_all(options)
    for step in STEPS:
        print_times(results, step, options.peers)
    print_figures(results, "memory", "Peak megabytes added by the fit", ",.0f")
    print_figures(results, "score", "Test score (accuracy, or R²)", ".4f")
    if options.json:
        record = {"setup": setup, "settings": settings, "results": results}
        options.json.write_text(json.dumps(record, indent=1) + "\n")


if __name__ == "__main__":
    main()
