"""Writing a grown tree into the arrays of a `Forest`."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Floats, Longs
from dendrum._jit import inline, onward, widen
from dendrum.engine.criteria.estimates import Estimate, class_of
from dendrum.engine.grow.splits import Splitter, leaf_value
from dendrum.engine.grow.tree_buffer import TreeBuffer
from dendrum.model.trees.forest import NAN_BITS, NODE
from dendrum.model.trees.statistics import PackedStatistics, narrow
from dendrum.simd import lanes


class WriteOptions(NamedTuple):
    """What a weight of 1 stands for, and whether branches get statistics too."""

    weight_unit: float
    with_branches: bool


class Output(NamedTuple):
    """The first arrays of a `Forest`, with room for a batch of trees.

    ``used[t]`` counts the impure payloads, the listings and the values of the first ``t`` trees.
    """

    nodes: NDArray[np.void]
    node_starts: Longs
    packed: PackedStatistics
    payload_starts: Longs
    used: Longs

    @classmethod
    def allocate(
        cls, n_trees: int, n_nodes: int, n_payloads: int, n_entries: int, n_classes: tuple[int, ...]
    ) -> Self:
        """Room for trees that each have at most these sizes. Only what is used costs memory."""
        packed = PackedStatistics.allocate(n_trees * n_payloads, n_trees * n_entries, n_classes)
        node_starts, payload_starts = np.zeros((2, n_trees + 1), np.int64)
        used = np.zeros((n_trees + 1, 3), np.int64)
        return cls(np.empty(n_trees * n_nodes, NODE), node_starts, packed, payload_starts, used)

    def written(self, n_trees: int) -> tuple[NDArray[np.void], Longs, PackedStatistics, Longs]:
        """The part of each array that the first trees fill."""
        rows, weight, impure, impurity, picks, starts, columns, values = self.packed
        n_payloads = self.payload_starts[n_trees]
        n_impure, n_listings, n_values = self.used[n_trees]
        packed = PackedStatistics(
            narrow(rows[:n_payloads]),
            narrow(weight[:n_payloads]),
            impure[:n_impure],
            impurity[:n_impure],
            picks[:n_payloads],
            starts[: n_listings + 1],
            columns[: n_values if len(starts) else 0],
            values[:n_values],
        )
        nodes = self.nodes[: self.node_starts[n_trees]]
        return nodes, self.node_starts[: n_trees + 1], packed, self.payload_starts[: n_trees + 1]


@inline
def write_tree(
    splitter: Splitter,
    tree: TreeBuffer,
    estimate: Estimate,
    options: WriteOptions,
    output: Output,
    number: int,
) -> None:
    """Write a tree's nodes and their statistics, after the ``number`` trees before it."""
    nodes, node_starts, packed, payload_starts, used = output
    n_nodes, n_payloads = _write_nodes(tree, options.with_branches, nodes[node_starts[number] :])
    node_starts[number + 1] = node_starts[number] + n_nodes
    payload_starts[number + 1] = payload_starts[number] + n_payloads
    n_impure, n_listings, n_values = used[number, 0], used[number, 1], used[number, 2]
    first = payload_starts[number]
    # With no branch in this loop, its waits for memory overlap, and spare the next loop its own.
    for payload in range(first, first + n_payloads):
        node = tree.nodes[tree.heap[payload - first]]
        packed.rows[payload] = node.stop - node.start
        packed.weight[payload] = node.weight * options.weight_unit
        lanes.touch(estimate.targets[0], tree.rows[node.start])
    for payload in range(first, first + n_payloads):
        index = tree.heap[payload - first]
        node = tree.nodes[index]
        if len(packed.picks):
            if node.pure and len(tree.bounds) == 0:
                packed.picks[payload] = ~widen(class_of(estimate, tree.rows[node.start]))
                continue
            packed.picks[payload] = n_listings

        columns = onward(packed.columns, n_values if len(packed.starts) else 0)
        values = onward(packed.values, n_values)
        length, impurity = leaf_value(splitter, estimate, tree, node, columns, values)
        if len(tree.bounds):
            _clip(values[:length], tree.bounds[index, 0], tree.bounds[index, 1])
        packed.impure[n_impure], packed.impurity[n_impure] = payload, impurity
        n_impure += impurity != 0
        n_listings += 1
        n_values += length
        if len(packed.starts):
            packed.starts[n_listings] = n_values
    used[number + 1, 0], used[number + 1, 1], used[number + 1, 2] = n_impure, n_listings, n_values


@inline
def _write_nodes(tree: TreeBuffer, with_branches: bool, nodes: NDArray[np.void]) -> tuple[int, int]:
    """Number the nodes level by level, and list in ``tree.heap`` those that get statistics."""
    queue = tree.pending
    queue[0] = 0
    number, n_nodes, n_payloads = 0, 1, 0
    while number < n_nodes:
        source, node = tree.nodes[queue[number]], nodes[number]
        child = widen(source.child)
        is_branch = child != 0
        # With no missing value to learn from, one that comes later joins the majority.
        heavier_left = tree.nodes[child].weight > tree.nodes[child + 1].weight
        missing_left = _either(source.has_missing, widen(source.missing_left), widen(heavier_left))
        bits = _either(
            is_branch, widen(np.float64(source.threshold).view(np.int64)), NAN_BITS + n_payloads
        )
        node.threshold = np.int64(bits).view(np.float64)
        node.slot = _either(is_branch, 2 * source.feature + (1 - missing_left), widen(0))
        node.child = _either(is_branch, n_nodes, number)
        tree.heap[n_payloads] = queue[number]
        queue[n_nodes], queue[n_nodes + 1] = child, child + 1
        n_nodes += 2 * is_branch
        n_payloads += with_branches | (child == 0)
        number += 1
    return n_nodes, n_payloads


@inline
def _either(condition: bool, if_true: int, if_false: int) -> int:
    """A choice by a mask. Whether the next node is a leaf can't be predicted, so a jump is slow."""
    mask = -widen(condition)
    return (if_true & mask) | (if_false & ~mask)


@inline
def _clip(values: Floats, lower: float, upper: float) -> None:
    """Bound the last value, which is the only output or the share of the second class."""
    free = values[len(values) - 1]
    if not lower <= free <= upper:
        values[len(values) - 1] = bounded = min(max(free, lower), upper)
        values[0] = 1 - bounded if len(values) == 2 else bounded
