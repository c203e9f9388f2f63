"""What small jobs cost: a fit on the 150 rows of iris, and a whole process that makes one."""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from sklearn.datasets import load_iris

from benchmarks.libraries import DENDRUM, SKLEARN, make_forest
from benchmarks.measure import describe_setup, median_seconds, print_table, take_turns, times

FIRST_FOREST = """
import time
from sklearn.datasets import load_iris
from {module} import RandomForestClassifier

X, y = load_iris(return_X_y=True)
start = time.perf_counter()
RandomForestClassifier(n_estimators={trees}).fit(X, y).predict(X)
print(time.perf_counter() - start)
"""


def run_python(code: str, cache: str) -> str:
    environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
    return subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)


def process_seconds(code: str, cache: str, _round: int) -> float:
    return median_seconds(partial(run_python, code, cache), repeats=1)


def fit_seconds(library: str, trees: int, threads: int) -> float:
    forest = make_forest(library, True, n_estimators=trees, n_jobs=threads)
    fit = partial(forest.fit, *load_iris(return_X_y=True))
    fit()
    return median_seconds(fit, repeats=100, budget=1)


def compared(case: str, ours: float, theirs: float) -> list[str]:
    return [case, f"{1000 * ours:,.1f}", f"{1000 * theirs:,.1f}", times(theirs / ours)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=7, help="processes with a full cache")
    options = parser.parse_args()

    print(describe_setup(SKLEARN))
    rows = [
        compared(
            f"fit on {threads} thread(s)",
            *(fit_seconds(library, options.trees, threads) for library in (DENDRUM, SKLEARN)),
        )
        for threads in (1, 2)
    ]
    scripts = [
        FIRST_FOREST.format(module=module, trees=options.trees)
        for module in ("dendrum", "sklearn.ensemble")
    ]
    with tempfile.TemporaryDirectory() as cache:
        run_python("import dendrum", cache)
        compiled = len(list(Path(cache).rglob("*.nbc")))
        first = float(run_python(scripts[0], cache))
        timers = [partial(process_seconds, script, cache) for script in scripts]
        whole = take_turns(timers, options.repeats)
    rows.append(compared("a process that imports, fits and predicts, cache full", *whole))
    title = f"Milliseconds for {options.trees} trees on 150 rows"
    print_table(title, ["case", DENDRUM, SKLEARN, "speed-up"], rows)
    print(f"\nWith an empty cache, the first fit and prediction take {first:.1f} s.")
    print(f"`import dendrum` compiles {compiled} kernels.")


if __name__ == "__main__":
    main()
