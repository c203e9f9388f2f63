"""Trees, forests and linear models as ONNX graphs."""

import json
from functools import singledispatch
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from dendrum._version import __version__
from dendrum.export._auto import add_blend
from dendrum.export._decisions import add_choice, add_scaling
from dendrum.export._ensembles import look_up, sum_trees
from dendrum.export._graph import IR_VERSION, OPSETS, Graph
from dendrum.export._models import ExportError, describe, record_to_export, refuse_quantiles
from dendrum.model.base import FittedModel
from dendrum.model.holder import record_of
from dendrum.model.kinds.auto.blend import FittedAuto
from dendrum.model.kinds.encoded_linear import Coding, FittedEncodedLinear
from dendrum.model.kinds.linear import FittedLinear
from dendrum.model.kinds.trees import FittedTrees
from dendrum.model.trees.forest import Forest

if TYPE_CHECKING:
    import onnx


def to_onnx(model: BaseEstimator) -> "onnx.ModelProto":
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
    record = record_to_export(model, "to_onnx")
    refuse_quantiles(record, "ONNX")
    graph = Graph("dendrum")
    outputs = _add_model(record, graph)
    helper = graph.onnx.helper
    result = helper.make_model(
        graph.finish([graph.declare("X", float, len(record.schema.features))], outputs),
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
        ir_version=IR_VERSION,
        producer_name="dendrum",
        producer_version=__version__,
    )
    helper.set_model_props(
        result, {key: json.dumps(part) for key, part in describe(record).items()}
    )
    return result


@singledispatch
def _add_model(record: FittedModel, graph: Graph) -> list[Any]:
    """Add the operators of one kind of model, and declare its outputs."""
    raise NotImplementedError(record.kind)


@_add_model.register
def _(record: FittedTrees, graph: Graph) -> list[Any]:
    sums = sum_trees(graph, record.voter, record.schema)
    means = graph.add("Div", sums, float(record.voter.n_trees))
    return _add_predictions(graph, record, record.voter, means)


@_add_model.register
def _(record: FittedAuto, graph: Graph) -> list[Any]:
    return _add_predictions(graph, record, record.members[0].trees, add_blend(graph, record))


@_add_model.register
def _(record: FittedLinear, graph: Graph) -> list[Any]:
    return _add_scores(graph, record, graph.add("MatMul", "X", np.array(record.coef, float).T))


@_add_model.register
def _(record: FittedEncodedLinear, graph: Graph) -> list[Any]:
    linear = record_of(record.estimator)
    return _add_scores(graph, linear, _weigh_table(graph, record.coding, linear))


def _add_predictions(graph: Graph, record: FittedModel, forest: Forest, means: str) -> list[Any]:
    """From the mean of a forest's trees to its values, or its probabilities and labels."""
    labels = _plain_labels(record)
    n_outputs = len(forest.n_classes)
    shape = (n_outputs,) if n_outputs > 1 else ()
    if labels is None:
        graph.add("Reshape", means, [-1, *shape], output="prediction")
        return [graph.declare("prediction", float, *shape)]

    decision = record.decision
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


def _add_scores(graph: Graph, record: FittedLinear, products: str) -> list[Any]:
    """From the weighted sums of a linear model's inputs to its scores and labels."""
    labels = _plain_labels(record)
    assert labels is not None
    scores = graph.add("Add", products, np.array(record.intercept, float))
    if len(record.coef) > 1:
        shape: tuple[int, ...] = (len(labels),)
        graph.add("Identity", scores, output="scores")
        winners = graph.add("ArgMax", scores, axis=1, keepdims=0)
    else:
        shape, labels = (), labels[[0, -1]]
        graph.add("Reshape", scores, [-1], output="scores")
        winners = graph.whole_numbers(graph.add("GreaterOrEqual", "scores", 0.0))
    graph.add("Gather", labels, winners, output="prediction")
    return [graph.declare("prediction", labels.dtype), graph.declare("scores", float, *shape)]


def _weigh_table(graph: Graph, coding: Coding, linear: FittedLinear) -> str:
    """Fill in, scale and weigh the numbers, and add the weights of the categories' levels."""
    blocks = np.split(linear.coef.T, coding.starts()[1:-1])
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


def _plain_labels(record: FittedModel) -> NDArray[Any] | None:
    """The classes of all outputs side by side, in one type that ONNX has."""
    classes = record.classes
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
