"""A classifier's calibration and threshold as ONNX operators."""

from dendrum.export._graph import Graph
from dendrum.model.decision import Decision


def add_scaling(graph: Graph, votes: str, decision: Decision) -> str:
    """The operators of `Decision.probabilities`."""
    if decision.scaling is None:
        return votes
    slope, offset, biases = decision.scaling
    logs = graph.add("Log", graph.add("Add", votes, offset))
    return graph.add("Softmax", graph.add("Add", graph.add("Mul", logs, slope), biases), axis=1)


def add_choice(graph: Graph, probabilities: str, decision: Decision) -> str:
    """The operators of `Decision.choose`, whose result here is a column."""
    if decision.threshold is None:
        return graph.add("ArgMax", probabilities, axis=1)
    chances = graph.add("Gather", probabilities, [decision.threshold_class], axis=1)
    # The result is whether the class is the second.
    comparison = "GreaterOrEqual" if decision.threshold_class else "Less"
    return graph.whole_numbers(graph.add(comparison, chances, decision.threshold))
