"""Trees, forests and linear models as ONNX graphs."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dendrum._fitted import record_of
from dendrum._version import __version__
from dendrum.estimators.auto.estimators import AutoForest
from dendrum.estimators.linear.encoded import EncodedLinear
from dendrum.estimators.trees.base import TreeModel
from dendrum.export._auto import add_blend
from dendrum.export._decisions import add_choice, add_scaling
from dendrum.export._ensembles import look_up, sum_trees
from dendrum.export._graph import IR_VERSION, OPSETS, Graph
from dendrum.export._models import ExportError, describe, exportable, labels_of, refuse_quantiles
from dendrum.model.holder import decision_of

if TYPE_CHECKING:
    import onnx


def to_onnx(model: Any) -> "onnx.ModelProto":
    """Convert a tree, a forest or a linear model to ONNX.

    The input ``X`` has the float64 rows of `to_matrix`. A code that is no level's counts as
    missing. The outputs are ``prediction`` and, for a classifier, ``probabilities`` or a linear
    model's ``scores``. The metadata's ``features`` and ``classes`` say, in JSON, what the columns
    and the codes mean.

    Parameters
    ----------
    model : tree, forest, AutoForest, OOBSearch, Perceptron or Adaline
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
    model = exportable(model, "to_onnx", every_kind=True)
    refuse_quantiles(model, "ONNX")
    graph = Graph("dendrum")
    outputs = (_add_trees if isinstance(model, TreeModel | AutoForest) else _add_linear)(
        graph, model
    )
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


def _add_trees(graph: Graph, model: TreeModel | AutoForest) -> list[Any]:
    labels = _plain_labels(model)
    if isinstance(model, AutoForest):
        forest, means = record_of(model).members[0].trees, add_blend(graph, record_of(model))
    else:
        forest, schema = record_of(model).voter, record_of(model).schema
        means = graph.add("Div", sum_trees(graph, forest, schema), float(forest.n_trees))
    n_outputs = len(forest.n_classes)
    shape = (n_outputs,) if n_outputs > 1 else ()
    if labels is None:
        graph.add("Reshape", means, [-1, *shape], output="prediction")
        return [graph.declare("prediction", float, *shape)]

    decision = decision_of(model)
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
        parts.append(graph.add("ReduceSum", look_up(graph, tables, 0.0), [1], keepdims=0))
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
