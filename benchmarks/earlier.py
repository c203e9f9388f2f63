"""This checkout's speed over an earlier one's, for each kind of work.

Ratios to other libraries move with the processor, so this is how to judge a change to the engine.
CHECKOUT is a folder with the earlier commit, such as `git worktree add` makes. Each side has a
process of its own, they take turns, and a figure is the median of the turns' ratios.
"""

import multiprocessing
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.features import text_table, with_two_outputs
from benchmarks.libraries import DENDRUM, make_forest
from benchmarks.measure import describe_setup, geometric_mean, print_table, times
from benchmarks.tables import read_frame, table_parser, to_table

REGRESSION = (
    *("california_housing", "diamonds", "ames", "CPS1988", "Computers"),
    *("concrete", "meats", "Hitters"),
)
TWO_CLASSES = ("adult", "magic", "spambase", "bank_marketing", "higgs_7500", "Caravan", "cells")
MANY_CLASSES = ("letter", "shuttle", "covertype_15k", "fashion_mnist_20k", "hpc_data")
MIXED = ("california_housing", "diamonds", "ames", "adult", "magic", "letter")
WORK = {
    "regression": REGRESSION,
    "raw frames": ("california_housing", "diamonds", "ames", "CPS1988", "Computers", "Hitters"),
    "two classes": TWO_CLASSES,
    "many classes": MANY_CLASSES,
    "extra trees": MIXED,
    "two outputs": ("california_housing", "diamonds", "ames", "concrete"),
    "leaves of 5": MIXED,
    "sparse text": ("sms_spam",),
    "wide": ("khan_srbct",),
    "predict a batch": MIXED,
    "predict a frame's row": ("adult", "california_housing"),
}
# A turn repeats its call for this long, so that small jobs are timed as well as large ones.
TURN_SECONDS = 0.1


def make_call(work: str, name: str, options) -> Callable[[], object]:
    if work == "sparse text":
        table = text_table(options)
    else:
        frame = read_frame(name, options.folder)
        frame = frame.sample(min(len(frame), options.max_rows), random_state=0)
        table = to_table(name, frame).filled()
    table = with_two_outputs(table) if work == "two outputs" else table
    forest = make_forest(
        DENDRUM,
        table.classify,
        "ExtraTrees" if work == "extra trees" else "RandomForest",
        n_estimators=options.trees,
        n_jobs=options.threads,
        min_samples_leaf=5 if work == "leaves of 5" else 1,
    )
    if work == "raw frames":
        random, X = np.random.default_rng(0), frame.iloc[:, :-1]
        X = X.mask(random.random(X.shape) < 0.05)
        return partial(forest.fit, X, table.y, random.uniform(0.5, 2, len(X)))
    if work == "predict a batch":
        train, test = table.split()
        forest.fit(train.X, train.y)
        return partial(forest.predict_proba if table.classify else forest.predict, test.X)
    if work == "predict a frame's row":
        return partial(forest.fit(frame.iloc[:, :-1], table.y).predict, frame.iloc[:1, :-1])
    return partial(forest.fit, table.X, table.y)


_ready: list[Callable[[], object]] = []


def get_ready(work: str, name: str, options) -> None:
    warnings.simplefilter("ignore")
    _ready[:] = [make_call(work, name, options)]
    _ready[0]()


def take_turn() -> float:
    n_calls, start = 0, time.perf_counter()
    while (seconds := time.perf_counter() - start) < TURN_SECONDS:
        _ready[0]()
        n_calls += 1
    return seconds / n_calls


def use_checkout(folder: Path) -> None:
    sys.path.insert(0, str(folder.resolve() / "src"))


def speed_up(sides: list[ProcessPoolExecutor], work: str, name: str, options) -> float:
    for waiting in [side.submit(get_ready, work, name, options) for side in sides]:
        waiting.result()
    turns = [[side.submit(take_turn).result() for side in sides] for _ in range(options.turns)]
    return statistics.median(earlier / now for earlier, now in turns)


def rows(sides: list[ProcessPoolExecutor], options):
    for work in options.work:
        names = [name for name in WORK[work] if name in (options.tables or WORK[work])]
        ratios = {name: speed_up(sides, work, name, options) for name in names}
        if ratios:
            each = ", ".join(f"{name} {ratio:.2f}" for name, ratio in ratios.items())
            yield [work, times(geometric_mean(ratios.values())), each]


def main() -> None:
    parser = table_parser(__doc__, max_rows=20_000)
    parser.add_argument("--checkout", type=Path, required=True)
    parser.add_argument("--work", nargs="+", choices=WORK, default=list(WORK))
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()

    print(describe_setup())
    context, here = multiprocessing.get_context("spawn"), Path(__file__).parents[1]
    with (
        ProcessPoolExecutor(1, context, use_checkout, (options.checkout,)) as earlier,
        ProcessPoolExecutor(1, context, use_checkout, (here,)) as now,
    ):
        title = (
            f"How many times faster {options.trees} trees are, on {options.threads} threads "
            f"and at most {options.max_rows:,} rows"
        )
        print_table(title, ["work", "geometric mean", "each table"], rows([earlier, now], options))


if __name__ == "__main__":
    main()
