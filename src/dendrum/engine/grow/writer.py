"""Writing a grown tree into the arrays of a `Forest`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrum._jit import inline, kernel
from dendrum.engine.binning.codes import BinEdges
from dendrum.engine.criteria.estimates import Estimate, node_value
from dendrum.engine.grow.tree_buffer import Node, TreeBuffer
from dendrum.engine.model.forest import ANY_VALUE, NAN_BITS, Statistics


class WriteOptions(NamedTuple):
    """What a tree's codes and weights stand for, and how fully to write it down."""

    edges: BinEdges
    weight_unit: float
    record_branches: bool
    exact: bool


@kernel
def write_tree(
    tree: TreeBuffer,
    estimate: Estimate,
    options: WriteOptions,
    nodes: NDArray[np.void],
    statistics: Statistics,
) -> tuple[int, int]:
    """Number a tree's nodes level by level, and write them and their records.

    The entries go on from ``statistics.starts[0]``. Return the numbers of nodes and of records.
    """
    queue = tree.pending
    queue[0] = 0
    number, n_nodes, n_records = 0, 1, 0
    while number < n_nodes:
        source, node = tree.nodes[queue[number]], nodes[number]
        if source.child:
            left, right = tree.nodes[source.child], tree.nodes[source.child + 1]
            # With no missing value to learn from, one that comes later joins the majority.
            missing_left = source.missing_left if source.has_missing else left.weight > right.weight
            node.threshold, node.child = _threshold(source, options), n_nodes
            node.slot = 2 * source.feature + (not missing_left)
            queue[n_nodes], queue[n_nodes + 1] = source.child, source.child + 1
            n_nodes += 2
        else:
            node.threshold = np.int64(NAN_BITS + n_records).view(np.float64)
            node.slot, node.child = 0, number
        number += 1
        if source.child and not options.record_branches:
            continue

        first = statistics.starts[n_records]
        columns, values = statistics.columns[first:], statistics.values[first:]
        rows = tree.rows[source.start : source.start + 1 if source.pure else source.stop]
        n_entries, impurity = node_value(estimate, rows, tree.weights, columns, values)
        # A monotonic bound applies to the last column: the only output, or the second class.
        free = values[n_entries - 1]
        if not source.lower <= free <= source.upper:
            values[n_entries - 1] = bounded = min(max(free, source.lower), source.upper)
            values[0] = 1 - bounded if n_entries == 2 else bounded
        statistics.rows[n_records] = source.stop - source.start
        statistics.weight[n_records] = source.weight * options.weight_unit
        statistics.impurity[n_records] = impurity
        n_records += 1
        statistics.starts[n_records] = first + n_entries
    return n_nodes, n_records


@inline
def _threshold(branch: Node, options: WriteOptions) -> float:
    starts, lows, highs = options.edges
    first = starts[branch.feature]
    if first + branch.above == starts[branch.feature + 1]:
        return ANY_VALUE
    low, high = highs[first + branch.below], lows[first + branch.above]
    # Halving first can't overflow.
    threshold = low / 2 + high / 2 if np.isnan(branch.threshold) else branch.threshold
    # Digits far finer than the gap say nothing, and would be most of a model file.
    rounded = np.float64(np.float32(threshold))
    if not options.exact and abs(rounded - threshold) < (high - low) / 1024:
        threshold = rounded
    # Neighbouring floats have nothing between them.
    return threshold if low <= threshold < high else low
