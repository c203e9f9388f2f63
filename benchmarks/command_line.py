"""The command line as whole processes: `fit` on a CSV file, its report, and `predict`'s memory."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import psutil

from benchmarks.libraries import SKLEARN
from benchmarks.measure import MEGABYTE, describe_setup, print_table, times
from benchmarks.tables import read_frame, table_parser, to_table

# What an analyst would write: the same forest on every core, and its out-of-bag score.
SCRIPT = """
import sys
import pandas as pd
from sklearn.ensemble import RandomForest{kind}

X = pd.read_csv(sys.argv[1])
y = X.pop("target")
for name in X.select_dtypes(exclude=["number", "bool"]):
    X[name] = X[name].astype("category").cat.codes
print(RandomForest{kind}({trees}, oob_score=True, n_jobs=-1, random_state=0).fit(X, y).oob_score_)
"""
# The shorter file to predict has this many cells: several batches, so that memory has levelled.
PREDICTED_CELLS = 1_000_000


class Run(NamedTuple):
    output: str
    seconds: float
    megabytes: float


def run_python(*arguments: object) -> Run:
    """Run a process to its end, sampling its memory."""
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=output)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
        seconds = time.perf_counter() - start
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        output.seek(0)
        return Run(output.read(), seconds, peak / MEGABYTE)


def dendrum(*arguments: object) -> Run:
    return run_python("-m", "dendrum", *arguments, "--quiet")


def measure(name: str, frame: pd.DataFrame, trees: int, folder: Path) -> None:
    data, model, report = folder / "data.csv", folder / "model.dendrum", folder / "report.html"
    classify = to_table(name, frame).classify
    task = "classification" if classify else "regression"
    fit = ("fit", data, "--target", "target", "--task", task, "--trees", trees, "--json")
    # A small first run compiles whatever the cache lacks.
    frame.sample(min(len(frame), 500), random_state=0).to_csv(data, index=False)
    dendrum(*fit, "--report", report)
    frame.to_csv(data, index=False)

    script = SCRIPT.format(kind="Classifier" if classify else "Regressor", trees=trees)
    theirs = run_python("-c", script, data)
    cases = [("pandas and scikit-learn", theirs, float(theirs.output))]
    for extra in ((), ("--report", report), ("-o", model)):
        ours = dendrum(*fit, *extra)
        case = " ".join(("dendrum fit", *extra[:1]))
        cases.append((case, ours, json.loads(ours.output)["score"]))
    print_table(
        f"From CSV to an out-of-bag score: {name}, {len(frame):,} rows, {trees} trees",
        ["process", "seconds", "speed-up", "peak MB", "score"],
        (
            [case, f"{s:.1f}", times(theirs.seconds / s), f"{megabytes:,.0f}", f"{score:.4f}"]
            for case, (_, s, megabytes), score in cases
        ),
    )

    n_rows = min(PREDICTED_CELLS // frame.shape[1], len(frame))
    header, body = frame[:0].to_csv(index=False), frame[:n_rows].to_csv(index=False, header=False)
    rows = []
    for copies in (1, 10):
        data.write_bytes((header + body * copies).encode())
        run = dendrum("predict", model, data, "-o", folder / "predictions.csv")
        rows.append([f"{n_rows * copies:,}", f"{run.seconds:.1f}", f"{run.megabytes:,.0f}"])
    print_table("dendrum predict", ["rows", "seconds", "peak MB"], rows)


def main() -> None:
    parser = table_parser(__doc__)
    parser.add_argument("--trees", type=int, default=100)
    options = parser.parse_args()

    print(describe_setup(SKLEARN, "pandas"))
    for name in options.tables or ["flights" if options.folder else "Fertility"]:
        frame = read_frame(name, options.folder)
        frame = frame.rename(columns={frame.columns[-1]: "target"})
        if options.max_rows and len(frame) > options.max_rows:
            frame = frame.sample(options.max_rows, random_state=0)
        with tempfile.TemporaryDirectory() as folder:
            measure(name, frame, options.trees, Path(folder))
    print(f"\n`dendrum --help` takes {run_python('-m', 'dendrum', '--help').seconds:.2f} s.")


if __name__ == "__main__":
    main()
