"""What small jobs cost: a fit on the 150 rows of iris, and whole processes on the penguins.

Run it with Dendrum installed from a wheel. Each process is then a user's first run.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_iris

import dendrum
from benchmarks.libraries import DENDRUM, SKLEARN, make_forest
from benchmarks.measure import describe_setup, median_seconds, print_table, take_turns, times

PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"
FIT = """
import numpy
from {module} import RandomForest{task} as Forest
{read}
forest = Forest({trees}).fit(X, y)
forest.predict(X)
"""
ARRAY = "table = numpy.load('table.npy'); X, y = table[:, :-1], table[:, -1]"
FRAME = "import pandas; X = pandas.read_csv('penguins.csv'); y = X.pop({target!r})"
# scikit-learn takes gaps, but not text.
ENCODE = "; X = pandas.get_dummies(X)"
SAVE = {
    DENDRUM: "import dendrum; dendrum.save(forest, 'forest.dendrum')",
    SKLEARN: "import pickle; pickle.dump(forest, open('forest.pkl', 'wb'))",
}
LOAD = {
    DENDRUM: "import dendrum; forest = dendrum.load('forest.dendrum')",
    SKLEARN: "import pickle; forest = pickle.load(open('forest.pkl', 'rb'))",
}
SERVE = {
    DENDRUM: "import dendrum; dendrum.load_predictor('served.dendrum').predict(ROW)",
    SKLEARN: "import pickle; pickle.load(open('served.pkl', 'rb')).predict([list(ROW.values())])",
}
ROW = {"bill_length_mm": 39.1, "bill_depth_mm": 18.7, "flipper_length_mm": 181, "body_mass_g": 3750}
MODULES = {DENDRUM: "dendrum", SKLEARN: "sklearn.ensemble"}


def write_inputs(folder: Path, trees: int) -> None:
    table = pd.read_csv(PENGUINS).dropna(subset="body_mass_g")
    table.to_csv(folder / "penguins.csv", index=False)
    species, _ = table["species"].factorize()
    X = table[list(ROW)]
    dendrum.save(
        make_forest(DENDRUM, True, n_estimators=trees).fit(X, species), folder / "served.dendrum"
    )
    theirs = make_forest(SKLEARN, True, n_estimators=trees).fit(X.to_numpy(), species)
    (folder / "served.pkl").write_bytes(pickle.dumps(theirs))
    np.save(folder / "table.npy", np.c_[table.select_dtypes("number"), species])


def scripts(library: str, trees: int) -> dict[str, str]:
    fit = partial(FIT.format, module=MODULES[library], trees=trees)
    frame = FRAME + (ENCODE if library == SKLEARN else "")
    return {
        "classifier, array": fit(task="Classifier", read=ARRAY),
        "regressor, raw frame": fit(task="Regressor", read=frame.format(target="body_mass_g")),
        "load and predict": f"import numpy; {LOAD[library]}; {ARRAY}; forest.predict(X)",
        "serve one row": f"ROW = {ROW}; {SERVE[library]}",
    }


def process_seconds(code: str, folder: Path, _round: int = 0) -> float:
    homes = {"HOME": str(folder / "home"), "NUMBA_CACHE_DIR": str(folder / "compiled")}
    command = [sys.executable, "-c", code]
    run = partial(subprocess.check_call, command, cwd=folder, env=os.environ | homes)
    return median_seconds(run, repeats=1)


def time_processes(folder: Path, trees: int, repeats: int) -> Iterator[list[str]]:
    write_inputs(folder, trees)
    ours, theirs = scripts(DENDRUM, trees), scripts(SKLEARN, trees)
    for library, cases in ((DENDRUM, ours), (SKLEARN, theirs)):
        process_seconds(cases["classifier, array"] + SAVE[library], folder)
    for case in ours:
        timers = [partial(process_seconds, cases[case], folder) for cases in (ours, theirs)]
        our_time, their_time = take_turns(timers, repeats)
        yield [case, f"{our_time:.2f}", f"{their_time:.2f}", times(our_time / their_time)]


def fit_seconds(library: str, trees: int, threads: int) -> float:
    forest = make_forest(library, True, n_estimators=trees, n_jobs=threads)
    fit = partial(forest.fit, *load_iris(return_X_y=True))
    fit()
    return median_seconds(fit, repeats=100, budget=1)


def time_fits(trees: int) -> Iterator[list[object]]:
    for threads in (1, 2):
        ours, theirs = (fit_seconds(library, trees, threads) for library in (DENDRUM, SKLEARN))
        yield [threads, f"{1000 * ours:,.1f}", f"{1000 * theirs:,.1f}", times(theirs / ours)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=5, help="processes for each case")
    options = parser.parse_args()

    print(describe_setup(SKLEARN))
    print_table(
        f"Milliseconds to fit {options.trees} trees on 150 rows:",
        ["threads", DENDRUM, SKLEARN, "speed-up"],
        time_fits(options.trees),
    )
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            "Seconds for a process that imports, fits or loads, and predicts:",
            ["case", DENDRUM, SKLEARN, "ratio"],
            time_processes(Path(folder), options.trees, options.repeats),
        )
        print(f"\nThose processes compiled {len(list(Path(folder).rglob('*.nbc')))} kernels.")


if __name__ == "__main__":
    main()
