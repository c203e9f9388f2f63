"""This checkout beside an earlier one: speed for each kind of work, accuracy, and models' sizes.

Ratios to other libraries move with the processor, so this is how to judge a change to the engine.
CHECKOUT is a folder with the earlier commit, such as `git worktree add` makes. Each side has a
process of its own. For speed they take turns, and a figure is the median of the turns' ratios.
To time AVX2 alone, set NUMBA_CPU_NAME=x86-64-v3 and NUMBA_CPU_FEATURES="".
"""

import multiprocessing
import statistics
import sys
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.features import text_table
from benchmarks.libraries import DENDRUM, make_forest
from benchmarks.measure import (
    MEGABYTE,
    describe_setup,
    forest_bytes,
    geometric_mean,
    print_table,
    times,
)
from benchmarks.scale import make_table
from benchmarks.tables import Table, read_frame, table_parser, to_table

TWO_CLASSES = (
    *("adult", "magic", "spambase", "bank_marketing", "higgs_7500", "Caravan", "cells", "HMDA"),
    *("CreditCard", "SwissLabor", "OJ", "Default", "attrition", "credit_data", "lending_club"),
)
MANY_CLASSES = (
    *("letter", "shuttle", "covertype_15k", "fashion_mnist_20k", "hpc_data", "khan_srbct"),
    *("Chile", "WVS", "BEPS", "Fishing", "Mode", "fgl"),
)
REGRESSION = (
    *("california_housing", "diamonds", "ames", "CPS1988", "Computers", "concrete", "meats"),
    *("Hitters", "Sacramento", "SaratogaHouses", "NMES1988", "College", "Carseats", "deliveries"),
)
SOME_CLASSES = ("adult", "magic", "letter", "shuttle", "credit_data", "OJ", "Chile")
MIXED = (*SOME_CLASSES, "california_housing", "ames", "concrete")
WORK = {
    "two classes": TWO_CLASSES,
    "many classes": MANY_CLASSES,
    "raw frames": ("adult", "bank_marketing", "hpc_data", "credit_data", "attrition", "Chile"),
    "regression": REGRESSION,
    "a million rows": ("made up",),
    "predict a batch": MIXED,
    "extra trees": MIXED,
    "leaves of 5": SOME_CLASSES,
    "depth 8": SOME_CLASSES,
    "all features": ("magic", "shuttle", "credit_data", "OJ", "Chile"),
    "sparse text": ("sms_spam",),
}
SETTINGS = {
    "raw frames": {"class_weight": "balanced"},
    "extra trees": {"family": "ExtraTrees"},
    "leaves of 5": {"min_samples_leaf": 5},
    "depth 8": {"max_depth": 8},
    "all features": {"max_features": None},
    "entropy": {"criterion": "entropy"},
}
# A turn repeats its call for this long, so that small jobs are timed as well as large ones.
TURN_SECONDS = 0.05
# Chance moves a small table's score most, and it is cheap, so it gets more splits.
SPLIT_CELLS, FEWEST_SPLITS, MOST_SPLITS = 500_000, 3, 30


@cache
def sample(name: str, folder: Path, max_rows: int) -> pd.DataFrame:
    frame = read_frame(name, folder)
    return frame.sample(min(len(frame), max_rows), random_state=0)


def load(name: str, options) -> Table:
    if name == "made up":
        return make_table(10**6)
    if name == "sms_spam":
        return text_table(options)
    return to_table(name, sample(name, options.folder, options.max_rows)).filled()


def forest_for(table: Table, options, **settings):
    usual = {"n_estimators": options.trees, "n_jobs": options.threads}
    return make_forest(DENDRUM, table.classify, **usual | settings)


def make_call(work: str, name: str, options) -> Callable[[], object]:
    table = load(name, options)
    forest = forest_for(table, options, **SETTINGS.get(work, {}))
    if work == "raw frames":
        X = sample(name, options.folder, options.max_rows).iloc[:, :-1]
        return partial(forest.fit, X.mask(np.random.default_rng(0).random(X.shape) < 0.05), table.y)
    if work == "predict a batch":
        train, test = table.split()
        forest.fit(train.X, train.y)
        return partial(forest.predict_proba if table.classify else forest.predict, test.X)
    return partial(forest.fit, table.X, table.y)


# These run in a side's own process.

_ready: dict[str, Callable[[], object]] = {}


def use_checkout(folder: Path) -> None:
    sys.path.insert(0, str(folder.resolve() / "src"))
    warnings.simplefilter("ignore")


def get_ready(works: list[str], name: str, options) -> None:
    _ready.clear()
    for work in works:
        _ready[work] = make_call(work, name, options)
        _ready[work]()


def take_turn(work: str) -> float:
    n_calls, start = 0, time.perf_counter()
    while (seconds := time.perf_counter() - start) < TURN_SECONDS:
        _ready[work]()
        n_calls += 1
    return seconds / n_calls


def split_scores(name: str, options) -> np.ndarray:
    """For each split: accuracy or R², and the Brier score or the mean squared error."""
    table, scores = load(name, options), []
    for seed in range(np.clip(SPLIT_CELLS // table.X.size, FEWEST_SPLITS, MOST_SPLITS)):
        train, test = table.split(seed)
        forest = forest_for(table, options, random_state=seed).fit(train.X, train.y)
        predicted = forest.predict(test.X)
        if table.classify:
            misses = forest.predict_proba(test.X) - (test.y[:, None] == forest.classes_)
        else:
            misses = predicted - test.y
        scores.append([test.score(predicted), np.square(misses).sum() / len(misses)])
    return np.array(scores)


def bytes_a_node(name: str, options) -> float:
    table = load(name, options)
    trees = forest_for(table, options).fit(table.X, table.y)._record.trees
    return forest_bytes(trees) / len(trees.nodes)


def auto_forest_size(options) -> tuple[float, float, float]:
    """The megabytes of its file and of the loaded model, and its RMSE."""
    import dendrum

    frame = sample("california_housing", options.folder, options.max_rows)
    X, y, n_train = frame.iloc[:, :-1], frame.iloc[:, -1], round(0.8 * len(frame))
    model = dendrum.AutoForestRegressor(random_state=0, n_jobs=options.threads)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.dendrum")
        dendrum.save(model.fit(X[:n_train], y[:n_train]), path)
        # The first load also imports code, which is no part of the model.
        dendrum.load(path)
        tracemalloc.start()
        model = dendrum.load(path)
        memory, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        error = np.sqrt(np.mean((model.predict(X[n_train:]) - y[n_train:]) ** 2))
        return path.stat().st_size / MEGABYTE, memory / MEGABYTE, error


# These compare the sides: the earlier one first.


def on_each(sides: list[ProcessPoolExecutor], function: Callable, *arguments) -> list:
    return [waiting.result() for waiting in [side.submit(function, *arguments) for side in sides]]


def chosen(names: tuple[str, ...], options) -> list[str]:
    return [name for name in names if name in (options.tables or names)]


def time_ratio(contestants: list[tuple[ProcessPoolExecutor, str]], n_turns: int) -> float:
    """The time of the first side's work over the second's."""
    turns = [
        [side.submit(take_turn, work).result() for side, work in contestants]
        for _ in range(n_turns)
    ]
    return statistics.median(first / second for first, second in turns)


def speed_rows(sides: list[ProcessPoolExecutor], options):
    def row(label: str, names: tuple[str, ...], contestants: list) -> list[list[str]]:
        ratios, works = {}, list(dict.fromkeys(work for _, work in contestants))
        for name in chosen(names, options):
            on_each(list({side for side, _ in contestants}), get_ready, works, name, options)
            ratios[name] = time_ratio(contestants, options.turns)
        each = ", ".join(f"{name} {ratio:.2f}" for name, ratio in ratios.items())
        return [[label, times(geometric_mean(ratios.values())), each]] if ratios else []

    for work in options.work:
        yield from row(work, WORK[work], [(side, work) for side in sides])
    both = [(sides[-1], "entropy"), (sides[-1], "two classes")]
    yield from row("entropy's time over Gini's, both now", SOME_CLASSES, both)


def print_speed(sides: list[ProcessPoolExecutor], options) -> None:
    header = ["work", "geometric mean", "each table"]
    print_table("How many times as fast as earlier", header, speed_rows(sides, options))


def accuracy_rows(sides: list[ProcessPoolExecutor], names: list[str], options):
    gaps, ratios = [], []
    for name in names:
        earlier, now = on_each(sides, split_scores, name, options)
        differences = now[:, 0] - earlier[:, 0]
        gaps.append(differences.mean())
        ratios.append(now[:, 1].sum() / earlier[:, 1].sum())
        noise = differences.std(ddof=1) / np.sqrt(len(now))
        cells = f"{now[:, 0].mean():.4f}", f"{gaps[-1]:+.4f}", f"{noise:.4f}", f"{ratios[-1]:.3f}"
        yield [name, len(now), *cells]
    yield ["**mean**", "", "", f"{np.mean(gaps):+.4f}", "", f"{geometric_mean(ratios):.3f}"]
    yield ["worst", "", "", f"{min(gaps):+.4f}", "", f"{max(ratios):.3f}"]


def print_accuracy(sides: list[ProcessPoolExecutor], options) -> None:
    for tables, score, loss in (
        (TWO_CLASSES + MANY_CLASSES, "accuracy", "Brier score"),
        (REGRESSION, "R²", "squared error"),
    ):
        if names := chosen(tables, options):
            header = ["table", "splits", score, "less earlier", "its standard error"]
            header.append(f"{loss} over earlier")
            print_table("Over repeated splits", header, accuracy_rows(sides, names, options))


def print_nodes(sides: list[ProcessPoolExecutor], options) -> None:
    rows = (
        [name, *(f"{size:.1f}" for size in on_each(sides, bytes_a_node, name, options))]
        for name in chosen(MIXED, options)
    )
    print_table("Bytes a node that a default forest keeps", ["table", "earlier", "now"], rows)


def print_auto(sides: list[ProcessPoolExecutor], options) -> None:
    figures = zip(
        ("file, MB", "memory, MB", "RMSE"), *on_each(sides, auto_forest_size, options), strict=True
    )
    rows = ([name, f"{old:,.1f}", f"{new:,.1f}", f"{new / old:.3f}"] for name, old, new in figures)
    print_table("An AutoForest of california_housing", ["", "earlier", "now", "ratio"], rows)


PARTS = {"speed": print_speed, "accuracy": print_accuracy, "nodes": print_nodes, "auto": print_auto}


def main() -> None:
    parser = table_parser(__doc__, max_rows=20_000)
    parser.add_argument("--checkout", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--work", nargs="*", choices=WORK, default=list(WORK), help="for speed")
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    if options.folder is None:
        parser.error("give a FOLDER with the tables that docs/benchmarks.md lists")

    print(describe_setup())
    print(f"{options.trees} trees, {options.threads} threads, at most {options.max_rows:,} rows.")
    context, here = multiprocessing.get_context("spawn"), Path(__file__).parents[1]
    with (
        ProcessPoolExecutor(1, context, use_checkout, (options.checkout,)) as earlier,
        ProcessPoolExecutor(1, context, use_checkout, (here,)) as now,
    ):
        for part in options.parts:
            PARTS[part]([earlier, now], options)


if __name__ == "__main__":
    main()
