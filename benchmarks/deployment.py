"""Model files and prediction latency beside scikit-learn and ONNX Runtime, all on one thread.

ONNX Runtime runs scikit-learn's forest, as skl2onnx converts it.
"""

import pickle
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from skl2onnx import to_onnx

import dendrum
from benchmarks.libraries import DENDRUM, SKLEARN, make_forest, warm_up
from benchmarks.measure import MEGABYTE, describe_setup, median_seconds, print_table, times
from benchmarks.tables import Table, load_tables, read_frame, table_parser

# The first table is also the one for latency.
USUAL = ("adult", "magic", "california_housing")
LEAF_SIZES = (1, 5)


def fit_both(table: Table, **settings):
    """Both libraries' forests, and the seconds that scikit-learn's fit took."""
    ours, theirs = (make_forest(name, table.classify, **settings) for name in (DENDRUM, SKLEARN))
    return (
        ours.fit(table.X, table.y),
        theirs,
        median_seconds(partial(theirs.fit, table.X, table.y), 1),
    )


def file_row(name: str, ours, theirs, fit_seconds: float) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.dendrum")
        save_seconds = median_seconds(partial(dendrum.save, ours, path), 1)
        load_seconds = median_seconds(partial(dendrum.load, path))
        size, pickled = path.stat().st_size, len(pickle.dumps(theirs))
    return [
        name,
        str(ours.min_samples_leaf),
        f"{size / MEGABYTE:.2f}",
        f"{pickled / MEGABYTE:.1f}",
        times(pickled / size),
        f"{save_seconds:.2f}",
        f"{load_seconds:.3f}",
        f"{load_seconds / fit_seconds:.1%}",
    ]


def latency(predict, batches: list) -> float:
    """Microseconds a call. Each call gets other rows, or the same nodes would stay in the cache."""
    waiting = iter(batches)
    return 1e6 * median_seconds(lambda: predict(next(waiting)), len(batches), budget=1.5)


def latency_rows(table: Table, frame, ours, theirs):
    method = "predict_proba" if table.classify else "predict"
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    converted = to_onnx(theirs, table.X[:1], options={"zipmap": False} if table.classify else None)
    session = onnxruntime.InferenceSession(converted.SerializeToString(), options)
    peers = getattr(theirs, method), lambda X: session.run(None, {"X": X})
    random = np.random.default_rng(0)

    def row(label: str, our_time: float, peer_times: list[float]) -> list[str]:
        cells = [f"{time:,.0f}" for time in (our_time, *peer_times)]
        return [label, *cells, *(times(time / our_time) for time in peer_times)]

    getattr(ours, method)(table.X[:1]), getattr(ours, method)(table.X[:100])
    peer_times = {}
    for n_rows, n_calls in ((1, 2000), (100, 200), (100_000, 3)):
        batches = list(table.X[random.integers(len(table.y), size=(n_calls, n_rows))])
        peer_times[n_rows] = [latency(predict, batches) for predict in peers]
        yield row(f"{n_rows:,}", latency(getattr(ours, method), batches), peer_times[n_rows])

    on_frames = make_forest(DENDRUM, table.classify).fit(frame.iloc[:, :-1], frame.iloc[:, -1])
    frames = [frame.iloc[[place], :-1] for place in random.integers(len(frame), size=500)]
    our_time = latency(getattr(on_frames, method), frames)
    yield row("1, as a data frame (peers: an array)", our_time, peer_times[1])


def main() -> None:
    options = table_parser(__doc__).parse_args()
    # Converted trees don't send missing values where scikit-learn's do, so there are none.
    tables = [table.filled() for table in load_tables(options, USUAL)][
        : None if options.tables else 3
    ]
    print(describe_setup(SKLEARN, "onnxruntime"))
    first = []

    def file_rows():
        for table in tables:
            warm_up(DENDRUM, table)
            for leaf in LEAF_SIZES:
                # A third of the features keeps scikit-learn's regressions to a few seconds.
                settings = {} if table.classify else {"max_features": 1 / 3}
                fitted = fit_both(table, min_samples_leaf=leaf, **settings)
                first[:] = first or fitted[:2]
                yield file_row(table.name, *fitted)

    header = ["Table", "Rows a leaf", "File, MB", "Pickle, MB", "Smaller", "Save, s", "Load, s"]
    print_table("100 trees saved", [*header, "Load / scikit-learn's fit"], file_rows())
    table, peers = tables[0], (SKLEARN, "ONNX Runtime")
    print_table(
        f"Microseconds a call, for 100 full-depth trees on {table.name}",
        ["Rows", "Dendrum", *peers, *(f"Faster than {peer}" for peer in peers)],
        latency_rows(table, read_frame(table.name, options.folder), *first),
    )


if __name__ == "__main__":
    main()
