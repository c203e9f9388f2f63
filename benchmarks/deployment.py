"""Model files and prediction latency beside scikit-learn and ONNX Runtime, all on one thread.

ONNX Runtime runs scikit-learn's forest, as one float32 operator. (skl2onnx 1.20 doesn't import
beside scikit-learn 1.10.)
"""

import pickle
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

import dendrum
from benchmarks.libraries import DENDRUM, SKLEARN, make_forest
from benchmarks.measure import (
    MEGABYTE,
    describe_setup,
    median_seconds,
    print_table,
    take_turns,
    times,
)
from benchmarks.tables import Table, load_tables, read_frame, table_parser


def print_file(ours, theirs) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.dendrum")
        save_seconds = median_seconds(partial(dendrum.save, ours, path), 1)
        load_seconds = median_seconds(partial(dendrum.load, path))
        size, pickled = path.stat().st_size / MEGABYTE, len(pickle.dumps(theirs)) / MEGABYTE
    print(
        f"\nThe file has {size:.1f} MB, and scikit-learn's pickle {pickled:.0f} MB. "
        f"It is saved in {save_seconds:.2f} s and loaded in {load_seconds:.2f} s."
    )


def onnx_attributes(tree, number: int, n_trees: int) -> dict[str, np.ndarray]:
    """One of scikit-learn's trees. Of two classes, the second alone is predicted."""
    leaf, values = tree.children_left < 0, tree.value[:, 0]
    values = values[:, 1:] if values.shape[1] == 2 else values
    nodes, targets = np.nonzero(leaf[:, None] & ((values != 0) | (values.shape[1] == 1)))
    return {
        "nodes_treeids": np.full(len(leaf), number),
        "nodes_nodeids": np.arange(len(leaf)),
        "nodes_modes": np.where(leaf, b"LEAF", b"BRANCH_LEQ"),
        "nodes_featureids": np.maximum(tree.feature, 0),
        "nodes_values": tree.threshold,
        "nodes_truenodeids": np.maximum(tree.children_left, 0),
        "nodes_falsenodeids": np.maximum(tree.children_right, 0),
        "target_treeids": np.full(len(nodes), number),
        "target_nodeids": nodes,
        "target_ids": targets,
        "target_weights": values[nodes, targets] / n_trees,
    }


def onnx_session(forest) -> onnxruntime.InferenceSession:
    trees = [onnx_attributes(tree.tree_, at, len(forest)) for at, tree in enumerate(forest)]
    lists = {name: np.concatenate([tree[name] for tree in trees]).tolist() for name in trees[0]}
    lists["n_targets"] = max(lists["target_ids"]) + 1
    node = helper.make_node("TreeEnsembleRegressor", ["X"], ["Y"], domain="ai.onnx.ml", **lists)
    X, Y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None]) for name in "XY")
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 3)]
    graph = helper.make_graph([node], "forest", [X], [Y])
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def latencies(contestants: list[tuple], rounds: int = 7) -> list[float]:
    """Microseconds a call, for each pair of a function and its batches.

    Each call gets other rows, or the same nodes would stay in the cache.
    """
    rounds = min(rounds, len(contestants[0][1]))

    def turn(predict, all_batches: list, first: int) -> float:
        batches = all_batches[first::rounds]
        waiting = iter(batches)
        return median_seconds(lambda: predict(next(waiting)), len(batches), budget=0.25)

    timers = [partial(turn, *contestant) for contestant in contestants]
    return [1e6 * seconds for seconds in take_turns(timers, rounds)]


def latency_rows(table: Table, ours, theirs):
    method = "predict_proba" if table.classify else "predict"
    session = onnx_session(theirs)
    peers = getattr(theirs, method), lambda X: session.run(None, {"X": X})
    expected, found = (predict(table.X[:500]) for predict in peers)
    last = expected.reshape(len(expected), -1)[:, -1]
    assert np.isclose(found[0][:, -1], last, atol=1e-4).mean() > 0.9, "The conversion is wrong."
    random = np.random.default_rng(0)

    def row(label: str, our_call, our_batches: list, batches: list) -> list[str]:
        our_call(our_batches[0])
        ours, *others = latencies([(our_call, our_batches), *((peer, batches) for peer in peers)])
        cells = [f"{time:,.0f}" for time in (ours, *others)]
        return [label, *cells, *(times(time / ours) for time in others)]

    def draw(n_rows: int, n_calls: int) -> list:
        return list(table.X[random.integers(len(table.y), size=(n_calls, n_rows))])

    for n_rows, n_calls in ((1, 7000), (100, 200), (10_000, 3)):
        batches = draw(n_rows, n_calls)
        yield row(f"{n_rows:,}", getattr(ours, method), batches, batches)


def print_forms(frame, classify: bool) -> None:
    """The time for one row in each raw form that `predict` takes."""
    X, y = frame.iloc[:, :-1], frame.iloc[:, -1]
    predict = make_forest(DENDRUM, classify).fit(X, y).predict
    places = np.random.default_rng(0).integers(len(X), size=1400)
    forms = {
        "a dict": X.iloc[places].to_dict("records"),
        "a Series": [X.iloc[place] for place in places],
        "a data frame": [X.iloc[[place]] for place in places],
    }
    found = zip(forms, latencies([(predict, rows) for rows in forms.values()]), strict=True)
    print(
        "\nA raw row takes " + ", ".join(f"{time:.0f} µs as {form}" for form, time in found) + "."
    )


def main() -> None:
    options = table_parser(__doc__).parse_args()
    # With no missing values to route, both peers are at their fastest.
    table = next(load_tables(options, ["adult"])).filled()
    print(describe_setup(SKLEARN, "onnxruntime"))
    forests = [
        make_forest(name, table.classify).fit(table.X, table.y) for name in (DENDRUM, SKLEARN)
    ]
    print_file(*forests)
    peers = SKLEARN, "ONNX Runtime"
    print_table(
        f"Microseconds a call, for 100 full-depth trees on {table.name}",
        ["Rows", "Dendrum", *peers, *(f"Faster than {peer}" for peer in peers)],
        latency_rows(table, *forests),
    )
    print_forms(read_frame(table.name, options.folder), table.classify)


if __name__ == "__main__":
    main()
