"""Writing a grown tree into the arrays of a `Forest`."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Floats, Longs
from dendrum._jit import inline, widen
from dendrum.engine.criteria.estimates import Estimate, node_value
from dendrum.engine.grow.tree_buffer import TreeBuffer, to_fixed_point
from dendrum.model.trees.forest import NAN_BITS, NODE, Statistics


class WriteOptions(NamedTuple):
    """What a weight of 1 stands for, and whether branches get statistics too."""

    weight_unit: float
    record_branches: bool


class Output(NamedTuple):
    """The first arrays of a `Forest`, with room for a batch of trees."""

    nodes: NDArray[np.void]
    node_starts: Longs
    statistics: Statistics
    record_starts: Longs

    @classmethod
    def allocate(cls, n_trees: int, n_nodes: int, n_records: int, n_entries: int) -> Self:
        """Room for trees that each have at most these sizes. Only what is used costs memory."""
        statistics = Statistics.allocate(n_trees * n_records, n_trees * n_entries)
        node_starts, record_starts = np.zeros((2, n_trees + 1), np.int64)
        return cls(np.empty(n_trees * n_nodes, NODE), node_starts, statistics, record_starts)


@inline
def write_tree(
    tree: TreeBuffer, estimate: Estimate, options: WriteOptions, output: Output, number: int
) -> None:
    """Write a tree's nodes and their statistics, after the ``number`` trees before it."""
    nodes, node_starts, statistics, record_starts = output
    n_nodes, n_records = _write_nodes(tree, options.record_branches, nodes[node_starts[number] :])
    node_starts[number + 1] = node_starts[number] + n_nodes
    record_starts[number + 1] = record_starts[number] + n_records
    record = record_starts[number]
    first = statistics.starts[record]
    for index in tree.heap[:n_records]:
        node = tree.nodes[index]
        columns, values = statistics.columns[first:], statistics.values[first:]
        rows = tree.rows[node.start : node.start + 1 if node.pure else node.stop]
        if len(tree.fractions):
            to_fixed_point(tree, rows, 60)
        n_values, impurity = node_value(estimate, rows, tree.weights, columns, values)
        if len(tree.bounds):
            _clip(values[:n_values], tree.bounds[index, 0], tree.bounds[index, 1])
        statistics.rows[record] = node.stop - node.start
        statistics.weight[record] = node.weight * options.weight_unit
        statistics.impurity[record] = impurity
        record, first = record + 1, first + n_values
        statistics.starts[record] = first


@inline
def _write_nodes(
    tree: TreeBuffer, record_branches: bool, nodes: NDArray[np.void]
) -> tuple[int, int]:
    """Number the nodes level by level, and list in ``tree.heap`` those that get statistics.

    Whether the next node is a leaf can't be predicted, so masks choose between the two cases.
    """
    queue = tree.pending
    queue[0] = 0
    number, n_nodes, n_records = 0, 1, 0
    while number < n_nodes:
        source, node = tree.nodes[queue[number]], nodes[number]
        child = source.child + 0
        branch = -widen(child != 0)
        # With no missing value to learn from, one that comes later joins the majority.
        heavier_left = tree.nodes[child].weight > tree.nodes[child + 1].weight
        missing_left = source.missing_left & source.has_missing | heavier_left & ~source.has_missing
        bits = np.float64(source.threshold).view(np.int64) & branch | NAN_BITS + n_records & ~branch
        node.threshold = np.int64(bits).view(np.float64)
        node.slot = 2 * source.feature + 1 - missing_left & branch
        node.child = n_nodes & branch | number & ~branch
        tree.heap[n_records] = queue[number]
        queue[n_nodes], queue[n_nodes + 1] = child, child + 1
        n_nodes += 2 & branch
        n_records += record_branches | (child == 0)
        number += 1
    return n_nodes, n_records


@inline
def _clip(values: Floats, lower: float, upper: float) -> None:
    """Bound the last value, which is the only output or the share of the second class."""
    free = values[len(values) - 1]
    if not lower <= free <= upper:
        values[len(values) - 1] = bounded = min(max(free, lower), upper)
        values[0] = 1 - bounded if len(values) == 2 else bounded
