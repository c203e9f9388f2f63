"""Trees, forests and linear models as ONNX graphs."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Floats, Longs
from dendrum._fitted import record_of
from dendrum._version import __version__
from dendrum.encoding.schema import Schema
from dendrum.engine.model.forest import LEAF, UNSEEN, Forest
from dendrum.export._decisions import add_choice, add_scaling
from dendrum.export._graph import IR_VERSION, OPSETS, Graph
from dendrum.export._models import ExportError, describe, exportable, labels_of, refuse_quantiles
from dendrum.linear.encoded import EncodedLinear
from dendrum.trees.estimators.base import TreeModel

if TYPE_CHECKING:
    import onnx

# Protocol Buffers hold no more than this, and a branch with its leaf takes about this much.
_MOST_BYTES, _BRANCH_BYTES = 2**31, 45


def to_onnx(model: Any) -> "onnx.ModelProto":
    """Convert a tree, a forest or a linear model to ONNX.

    The input ``X`` has the float64 rows of `to_matrix`. A code that is no level's counts as
    missing. The outputs are ``prediction`` and, for a classifier, ``probabilities`` or a linear
    model's ``scores``. The metadata's ``features`` and ``classes`` say, in JSON, what the columns
    and the codes mean.

    Parameters
    ----------
    model : tree, forest, OOBSearch, Perceptron or Adaline
        Fitted. A quantile forest is refused, as are labels other than numbers, booleans or text.

    Returns
    -------
    onnx.ModelProto

    Examples
    --------
    >>> import numpy as np, onnxruntime
    >>> from dendrum import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"])
    >>> session = onnxruntime.InferenceSession(to_onnx(tree).SerializeToString())
    >>> [output.tolist() for output in session.run(None, {"X": np.array([[0.9]])})]
    [['yes'], [[0.0, 1.0]]]
    """
    model = exportable(model, "to_onnx", linear=True)
    refuse_quantiles(model, "ONNX")
    graph = Graph("dendrum")
    outputs = (_add_trees if isinstance(model, TreeModel) else _add_linear)(graph, model)
    helper = graph.onnx.helper
    result = helper.make_model(
        graph.finish([graph.declare("X", float, model.n_features_in_)], outputs),
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
        ir_version=IR_VERSION,
        producer_name="dendrum",
        producer_version=__version__,
    )
    helper.set_model_props(result, {key: json.dumps(part) for key, part in describe(model).items()})
    return result


def _add_trees(graph: Graph, model: TreeModel) -> list[Any]:
    forest, labels = record_of(model).voter, _plain_labels(model)
    means = graph.add(
        "Div", _sum_trees(graph, forest, record_of(model).schema), float(forest.n_trees)
    )
    n_outputs = len(forest.n_classes)
    shape = (n_outputs,) if n_outputs > 1 else ()
    if labels is None:
        graph.add("Reshape", means, [-1, *shape], output="prediction")
        return [graph.declare("prediction", float, *shape)]

    decision = record_of(model).decision
    means = graph.add("Identity", add_scaling(graph, means, decision), output="probabilities")
    winners, ends = [], np.cumsum(forest.n_classes)
    for start, stop in zip(ends - forest.n_classes, ends, strict=True):
        shares = graph.add("Slice", means, [start], [stop], [1])
        winners.append(graph.add("Add", add_choice(graph, shares, decision), start))
    places = graph.add("Reshape", graph.add("Concat", *winners, axis=1), [-1, *shape])
    graph.add("Gather", labels, places, output="prediction")
    return [
        graph.declare("prediction", labels.dtype, *shape),
        graph.declare("probabilities", float, forest.n_columns),
    ]


def _sum_trees(graph: Graph, forest: Forest, schema: Schema) -> str:
    """Add up the trees in order, so that no rounding can break a tie in another way than we do.

    ONNX's leaves are single numbers. Ours hold their row in a table of values.
    """
    table, rows = _tabulate_leaves(forest)
    inputs, features = _place_levels(graph, forest, schema)
    found = graph.add(
        "TreeEnsemble", inputs, domain="ai.onnx.ml", **_ensemble(graph, forest, features, rows)
    )
    by_tree = graph.add("Transpose", graph.whole_numbers(found))
    if forest.n_columns <= 2:
        sums = graph.add("CumSum", graph.add("Gather", table, by_tree), 0)
        return graph.add("Gather", sums, forest.n_trees - 1)

    # A loop is slower for one row, but never holds trees by rows by classes.
    step, width = Graph("step"), forest.n_columns
    values = step.add("Gather", graph.add("Identity", table), "leaves")
    step.add("Add", "before", values, output="after")
    body = step.finish(
        [step.declare("before", float, width), step.declare("leaves", np.int64)],
        [step.declare("after", float, width)],
    )
    shape = graph.add("Concat", graph.add("Shape", "X", end=1), [width], axis=0)
    zeros = graph.add("Expand", 0.0, shape)
    return graph.add("Scan", zeros, by_tree, body=body, num_scan_inputs=1)


def _tabulate_leaves(forest: Forest) -> tuple[Floats, Longs]:
    """The distinct values of each tree's leaves, and every leaf's row among them."""
    tables, rows, n_rows = [], [], 0
    for index in range(forest.n_trees):
        tree = forest.select(index, index + 1)
        records = tree.leaf_records()
        values = tree.values()[records[records >= 0]].toarray()
        # Rows sort far faster as bytes than as numbers.
        keys = values.view(f"V{values[0].nbytes}").ravel()
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        tables.append(values[firsts])
        rows.append(places + n_rows)
        n_rows += len(firsts)
        if n_rows * values[0].nbytes + len(forest.nodes) // 2 * _BRANCH_BYTES > _MOST_BYTES:
            raise ExportError(
                "This forest would exceed the 2 GB that an ONNX model can hold. Fit fewer trees, "
                "or raise min_samples_leaf."
            )
    return np.concatenate(tables), np.concatenate(rows)


def _place_levels(graph: Graph, forest: Forest, schema: Schema) -> tuple[str, Longs]:
    """The trees' inputs, and which of them each tree reads for each feature.

    Each tree gets its own copy of each category, as positions. Sets of levels at every branch
    would make the model grow with the number of levels.
    """
    features = np.tile(np.arange(forest.n_features), (forest.n_trees, 1))
    tables: dict[int, Floats] = {}
    for feature, column in enumerate(schema.columns):
        if column.ordered:
            places = np.tile(np.arange(len(column.levels), dtype=np.int32), (forest.n_trees, 1))
        elif column.kind == "categorical":
            places = forest.positions[:, slice(*forest.level_starts[feature : feature + 2])]
        else:
            continue
        features[:, feature] = forest.n_features + len(tables) * forest.n_trees
        features[:, feature] += np.arange(forest.n_trees)
        tables[feature] = np.where(places == UNSEEN, np.nan, places).T
    if not tables:
        return "X", features
    positions = graph.add("Flatten", _look_up(graph, tables, np.nan))
    return graph.add("Concat", "X", positions, axis=1), features


def _look_up(graph: Graph, tables: dict[int, Floats], unknown: float) -> str:
    """Rows by categories by values: each code's row of its table, or ``unknown`` if it has none."""
    sizes = np.array([len(table) for table in tables.values()], float)
    whole = np.concatenate(list(tables.values()))
    codes = graph.add("Gather", "X", list(tables), axis=1)
    # Only a level's code is left as it was by rounding and clipping, and NaN equals nothing.
    nearest = graph.add("Min", graph.add("Max", graph.add("Floor", codes), 0.0), sizes)
    known = graph.add("And", graph.add("Equal", codes, nearest), graph.add("Less", codes, sizes))
    places = graph.add("Where", known, graph.add("Add", codes, sizes.cumsum() - sizes), sizes.sum())
    whole = np.vstack([whole, np.full(whole.shape[1], unknown)])
    return graph.add("Gather", whole, graph.whole_numbers(places))


def _ensemble(graph: Graph, forest: Forest, features: Longs, rows: Longs) -> dict[str, Any]:
    """TreeEnsemble's attributes. It numbers branches and leaves apart, across all the trees."""
    feature, threshold, missing_left = forest.routing()
    sizes, leaf = np.diff(forest.node_starts), feature == LEAF
    tree = np.repeat(np.arange(forest.n_trees), sizes)
    # A root must be a branch, so a tree that is one leaf gets one that leads there either way.
    lone = sizes[tree] == 1
    branch = ~leaf | lone
    branch_numbers = branch.cumsum() - 1
    numbers = np.where(leaf, leaf.cumsum() - 1, branch_numbers)
    # The children of a tree's k-th branch are its nodes 2k + 1 and 2k + 2.
    first = forest.node_starts[tree]
    left = np.where(lone, first, first + 2 * (branch_numbers - branch_numbers[first]) + 1)[branch]
    right = left + ~lone[branch]
    integers = {
        "tree_roots": branch_numbers[forest.node_starts[:-1]],
        "nodes_featureids": features[tree[branch], feature[branch]],
        "nodes_missing_value_tracks_true": missing_left[branch],
        "nodes_truenodeids": numbers[left],
        "nodes_trueleafs": leaf[left],
        "nodes_falsenodeids": numbers[right],
        "nodes_falseleafs": leaf[right],
        "leaf_targetids": tree[leaf],
    }
    return {
        **{name: array.astype(np.int64).tolist() for name, array in integers.items()},
        "n_targets": forest.n_trees,
        # Mode 0 is "at most".
        "nodes_modes": graph.tensor(np.zeros(len(left), np.uint8)),
        "nodes_splits": graph.tensor(threshold[branch]),
        "leaf_weights": graph.tensor(rows.astype(float)),
    }


def _add_linear(graph: Graph, model: Any) -> list[Any]:
    labels = _plain_labels(model)
    assert labels is not None
    if isinstance(model, EncodedLinear):
        model, products = model.estimator_, _weigh_table(graph, model)
    else:
        products = graph.add("MatMul", "X", np.array(model.coef_, float).T)
    scores = graph.add("Add", products, np.array(model.intercept_, float))
    if len(model.coef_) > 1:
        shape: tuple[int, ...] = (len(labels),)
        graph.add("Identity", scores, output="scores")
        winners = graph.add("ArgMax", scores, axis=1, keepdims=0)
    else:
        shape, labels = (), labels[[0, -1]]
        graph.add("Reshape", scores, [-1], output="scores")
        winners = graph.whole_numbers(graph.add("GreaterOrEqual", "scores", 0.0))
    graph.add("Gather", labels, winners, output="prediction")
    return [graph.declare("prediction", labels.dtype), graph.declare("scores", float, *shape)]


def _weigh_table(graph: Graph, model: EncodedLinear) -> str:
    """Fill in, scale and weigh the numbers, and add the weights of the categories' levels."""
    coding = record_of(model)
    blocks = np.split(model.estimator_.coef_.T, coding.starts()[1:-1])
    kinds = [column.kind for column in coding.schema.columns]
    tables = {at: blocks[at] for at, kind in enumerate(kinds) if kind == "categorical"}
    numbers = [at for at in range(len(kinds)) if at not in tables]
    parts = []
    if numbers:
        values = graph.add("Gather", "X", numbers, axis=1)
        values = graph.add("Where", graph.add("IsNaN", values), coding.fill[numbers], values)
        values = graph.add("Sub", values, coding.center[numbers])
        values = graph.add("Div", values, coding.scale[numbers])
        parts.append(graph.add("MatMul", values, np.concatenate([blocks[at] for at in numbers])))
    if tables:
        parts.append(graph.add("ReduceSum", _look_up(graph, tables, 0.0), [1], keepdims=0))
    return graph.add("Sum", *parts)


def _plain_labels(model: Any) -> NDArray[Any] | None:
    """The classes of all outputs side by side, in one type that ONNX has."""
    classes = labels_of(model)
    if not classes:
        return None
    if all(isinstance(label, str) for labels in classes for label in labels):
        return np.array([str(label) for labels in classes for label in labels], object)
    kinds = {labels.dtype.kind for labels in classes}
    if len(kinds) > 1 or not kinds <= set("biuf"):
        raise ExportError(
            "ONNX predicts labels that are all text, all booleans, all integers or all floats, but "
            f"these begin {[labels[:3].tolist() for labels in classes]}. Convert y before the fit."
        )
    return np.concatenate(classes)
