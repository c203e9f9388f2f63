"""The loop that grows one tree, depth first or best first, with any splitter."""

import numpy as np

from dendrum._arrays import Bools
from dendrum._jit import inline, span, widen
from dendrum.engine.binning.codes import BinEdges
from dendrum.engine.grow.gathering import NO_CODE
from dendrum.engine.grow.splits import (
    Limits,
    Split,
    Splitter,
    Workspace,
    apply_split,
    find_split,
    open_node,
    start_tree,
    threshold_between,
    weigh_if_pure,
)
from dendrum.engine.grow.tree_buffer import TreeBuffer, to_fixed_point
from dendrum.engine.params import EXACT, KernelParams
from dendrum.model.trees.forest import ANY_VALUE, LEAF


@inline
def grow(
    splitter: Splitter,
    work: Workspace,
    params: KernelParams,
    tree: TreeBuffer,
    root: tuple[int, float],
    stop: Bools,
) -> int:
    """Grow a tree whose root has this many rows and this weight. Return the number of nodes.

    Another thread can end the work early by setting ``stop``.
    """
    nodes, pending = tree.nodes, tree.pending
    start = start_tree(splitter, work, tree, root[0])
    _add_node(tree, widen(0), start, start + root[0], widen(0), widen(0))
    nodes[0].weight = root[1]
    if len(tree.bounds):
        tree.bounds[0, 0], tree.bounds[0, 1] = -np.inf, np.inf

    # With a limit on leaves, a split waits in a heap until it has the highest gain.
    pending[0] = 0
    n_nodes, n_waiting, n_leaves = 1, 0, 1
    n_pending = widen(not weigh_if_pure(splitter, tree, nodes[0]))
    while not stop[0]:
        if n_pending:
            n_pending -= 1
            index = widen(pending[n_pending])
            if not _split_node(splitter, work, params, tree, index, n_nodes, root[1]):
                continue
            n_nodes += 2
            if params.max_leaves:
                _push(tree, n_waiting, index)
                n_waiting += 1
                continue
        elif n_waiting and n_leaves < params.max_leaves:
            n_waiting -= 1
            index = _pop(tree, n_waiting)
        else:
            break
        n_leaves += 1
        left = widen(nodes[index].child)
        for child in (left + 1, left):
            pending[n_pending] = child
            n_pending += not weigh_if_pure(splitter, tree, nodes[child])
    for i in range(n_waiting):
        nodes[tree.heap[i]].child = 0
    _find_thresholds(tree, n_nodes, work.edges, params.search == EXACT)
    return n_nodes


@inline
def _find_thresholds(tree: TreeBuffer, n_nodes: int, edges: BinEdges, exact: bool) -> None:
    """Turn each cut into a value, in a loop of its own so that the waits for memory overlap."""
    for index in tree.parents[: n_nodes >> 1]:
        node = tree.nodes[index]
        first = edges.starts[node.feature]
        if first + node.above >= edges.starts[node.feature + 1]:
            node.threshold = ANY_VALUE
        elif node.above != NO_CODE:
            low, high = edges.highs[first + node.below], edges.lows[first + node.above]
            node.threshold = threshold_between(low, high, node.threshold, exact)


@inline
def _add_node(
    tree: TreeBuffer, index: int, start: int, stop: int, depth: int, n_constant: int
) -> None:
    """Add a node as if it were a pure leaf. Unless it is known to be, it is looked at again."""
    node = tree.nodes[index]
    node.start, node.stop, node.depth, node.n_constant = start, stop, depth, n_constant
    node.child, node.pure = 0, True


@inline
def _split_node(
    splitter: Splitter,
    work: Workspace,
    params: KernelParams,
    tree: TreeBuffer,
    index: int,
    child: int,
    total_weight: float,
) -> bool:
    """Split a node into ``child`` and the next, unless it should be a leaf."""
    node = tree.nodes[index]
    rows = span(tree.rows, node.start, node.stop)
    weight, unit, min_weight = 0.0, 1.0, params.min_weight_leaf * total_weight
    if len(tree.fractions):
        weight, unit = to_fixed_point(tree, rows, params.weight_bits)
    opened = open_node(splitter, tree, node)
    stats = opened[0]
    node.weight, node.pure = weight if len(tree.fractions) else stats.weight, stats.pure
    too_small = len(rows) < params.min_rows_split or node.weight < 2 * min_weight
    if stats.pure or too_small or node.depth >= params.max_depth:
        return False

    lower = upper = 0.0
    if len(tree.bounds):
        lower, upper = tree.bounds[index, 0], tree.bounds[index, 1]
    least, needs_gain = params.min_rows_leaf, len(tree.gains) > 0 or params.min_gain > 0
    limits = Limits(
        params.search, params.max_features, least, min_weight / unit, lower, upper, needs_gain
    )
    split = find_split(splitter, work, limits, tree, opened, node)
    gain = (split.gain - stats.baseline) * stats.unit * unit
    gain = gain if gain > 0 else 0.0
    if split.feature == LEAF or gain < params.min_gain * total_weight:
        return False

    tree.parents[child >> 1] = index
    node.child, node.feature = child, split.feature
    node.has_missing, node.missing_left = split.has_missing, split.missing_left
    n_left, node.below, node.above, node.threshold = apply_split(splitter, work, tree, node, split)
    # Out of depth-first order, other nodes will have shuffled the list of features.
    n_constant = 0 if params.max_leaves else widen(node.n_constant)
    middle, depth = node.start + n_left, node.depth + 1
    _add_node(tree, child, widen(node.start), middle, depth, n_constant)
    _add_node(tree, child + 1, middle, widen(node.stop), depth, n_constant)
    if len(tree.gains):
        tree.gains[index] = gain
    if len(tree.bounds):
        _bound_children(tree, child, limits, split, work.directions[split.feature])
    return True


@inline
def _bound_children(
    tree: TreeBuffer, child: int, limits: Limits, split: Split, direction: int
) -> None:
    """Keep every value below a monotonic split on its own side of the middle."""
    for side in range(2):
        rises = direction if side else -direction
        tree.bounds[child + side, 0] = split.middle if rises > 0 else limits.lower
        tree.bounds[child + side, 1] = split.middle if rises < 0 else limits.upper


@inline
def _push(tree: TreeBuffer, size: int, index: int) -> None:
    gains, heap, hole = tree.gains, tree.heap, size
    while hole and gains[heap[(hole - 1) >> 1]] < gains[index]:
        heap[hole] = heap[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    heap[hole] = index


@inline
def _pop(tree: TreeBuffer, new_size: int) -> int:
    gains, heap = tree.gains, tree.heap
    best, moved, hole = heap[0], heap[new_size], 0
    while 2 * hole + 1 < new_size:
        below = 2 * hole + 1
        below += gains[heap[below + 1]] > gains[heap[below]]
        if gains[heap[below]] <= gains[moved]:
            break
        heap[hole], hole = heap[below], below
    heap[hole] = moved
    return best
