"""The loop that grows one tree, depth first or best first, with any splitter."""

import numpy as np

from dendrum._arrays import Bools
from dendrum._jit import inline, kernel
from dendrum.engine.criteria.objective import NodeStats
from dendrum.engine.grow.partition import partition
from dendrum.engine.grow.splits import Split, Splitter, Workspace, find_split, open_node
from dendrum.engine.grow.tree_buffer import TreeBuffer
from dendrum.engine.model.forest import LEAF
from dendrum.engine.params import KernelParams
from dendrum.engine.randomness import SPLITS, start_stream


@kernel
def grow(
    splitter: Splitter,
    work: Workspace,
    params: KernelParams,
    tree: TreeBuffer,
    key: tuple[int, int],
    stop: Bools,
) -> int:
    """Grow the tree of ``key``, a seed and an index, on the rows that have weight.

    Return the number of nodes. Another thread can end the work early by setting ``stop``.
    """
    nodes, pending = tree.nodes, tree.pending
    start_stream(work.stream, key[0], key[1], SPLITS)
    for feature in range(len(work.features)):
        work.features[feature] = feature
    n_rows = 0
    for row in range(len(tree.weights)):
        tree.rows[n_rows] = row
        n_rows += tree.weights[row] > 0
    root = nodes[0]
    root.start, root.stop, root.depth, root.n_constant, root.child = 0, n_rows, 0, 0, 0
    root.lower, root.upper = -np.inf, np.inf

    # With a limit on leaves, a split waits in a heap until it has the highest gain.
    best_first = params.max_leaves > 0
    pending[0] = 0
    n_nodes, n_pending, n_waiting, n_leaves = 1, 1, 0, 1
    while not stop[0]:
        if n_pending:
            n_pending -= 1
            index = pending[n_pending]
            if not _split_node(splitter, work, params, tree, index, n_nodes):
                continue
            n_nodes += 2
            if best_first:
                _push(tree, n_waiting, index)
                n_waiting += 1
                continue
        elif n_waiting and n_leaves < params.max_leaves:
            n_waiting -= 1
            index = _pop(tree, n_waiting)
        else:
            break
        pending[n_pending], pending[n_pending + 1] = nodes[index].child + 1, nodes[index].child
        n_pending += 2
        n_leaves += 1
    for i in range(n_waiting):
        nodes[tree.heap[i]].child = 0
    return n_nodes


@inline
def _split_node(
    splitter: Splitter,
    work: Workspace,
    params: KernelParams,
    tree: TreeBuffer,
    index: int,
    child: int,
) -> bool:
    """Split a node into ``child`` and the next, unless it should be a leaf."""
    node = tree.nodes[index]
    rows = tree.rows[node.start : node.stop]
    if len(rows) == 1:
        node.weight, node.pure = tree.weights[rows[0]], True
        return False
    stats = open_node(splitter, rows, tree.weights)
    node.weight, node.pure = stats.weight, stats.pure
    too_small = len(rows) < params.min_rows_split or stats.weight < 2 * params.min_weight_leaf
    if stats.pure or too_small or node.depth >= params.max_depth:
        return False
    split = find_split(splitter, work, params, rows, stats, node)
    if split.feature == LEAF or _gain(split, stats) < params.min_gain:
        return False

    n_left, node.below, node.above = partition(work, split, rows, tree.spare)
    node.threshold = split.threshold
    node.child, node.feature, node.gain = child, split.feature, _gain(split, stats)
    node.has_missing, node.missing_left = split.has_missing, split.missing_left
    direction = work.directions[split.feature]
    for side in range(2):
        new = tree.nodes[child + side]
        new.start = node.start + n_left if side else node.start
        new.stop = node.stop if side else node.start + n_left
        new.depth, new.child = node.depth + 1, 0
        # Out of depth-first order, other nodes have since shuffled the list of features.
        new.n_constant = 0 if params.max_leaves else node.n_constant
        rises = direction if side else -direction
        new.lower = split.middle if rises > 0 else node.lower
        new.upper = split.middle if rises < 0 else node.upper
    return True


@inline
def _gain(split: Split, stats: NodeStats) -> float:
    gain = (split.gain - stats.baseline) * stats.unit
    return gain if gain > 0 else 0.0


@inline
def _push(tree: TreeBuffer, size: int, index: int) -> None:
    nodes, heap, hole = tree.nodes, tree.heap, size
    while hole and nodes[heap[(hole - 1) >> 1]].gain < nodes[index].gain:
        heap[hole] = heap[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    heap[hole] = index


@inline
def _pop(tree: TreeBuffer, new_size: int) -> int:
    nodes, heap = tree.nodes, tree.heap
    best, moved, hole = heap[0], heap[new_size], 0
    while 2 * hole + 1 < new_size:
        below = 2 * hole + 1
        below += nodes[heap[below + 1]].gain > nodes[heap[below]].gain
        if nodes[heap[below]].gain <= nodes[moved].gain:
            break
        heap[hole], hole = heap[below], below
    heap[hole] = moved
    return best
