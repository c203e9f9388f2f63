"""The one grower: from a draw of the rows to the draft of a tree.

draft
    A tree as it grows. Each node owns the rows from ``start`` up to ``stop`` of one shared list.
    A branch's children are ``child`` and ``child + 1``, and a leaf's ``child`` is 0. Its
    cut lies between the codes ``below`` and ``above``, at ``threshold`` if that was drawn.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Bools, Ints, Longs
from dendrum._jit import inline, kernel
from dendrum.engine.criteria.interface import Summary, load
from dendrum.engine.grow.partition import partition
from dendrum.engine.grow.splitter import Rules, Split, Splitter, find_split
from dendrum.engine.model.forest import LEAF
from dendrum.engine.randomness import SPLITS, start_stream

DRAFT_NODE = np.dtype(
    [(name, np.int32) for name in ("start", "stop", "depth", "n_constant", "child")]
    + [(name, np.int32) for name in ("feature", "below", "above")]
    + [(name, np.bool_) for name in ("pure", "has_missing", "missing_left")]
    + [(name, np.float64) for name in ("weight", "threshold", "gain", "lower", "upper")],
    align=True,
)


class Draft(NamedTuple):
    """A draft's nodes and rows, each row's whole-number weight, and scratch."""

    nodes: NDArray[np.void]
    rows: Ints
    weights: Longs
    spare: Ints
    pending: Ints
    heap: Ints


@kernel
def grow(
    splitter: Splitter, criterion: Any, rules: Rules, draft: Draft, key: Any, stop: Bools
) -> int:
    """Grow the tree of ``key``, a seed and an index, on the rows that have weight.

    Return the number of draft nodes. Another thread can end the work early by setting ``stop``.
    """
    nodes, pending = draft.nodes, draft.pending
    start_stream(splitter.stream, key[0], key[1], SPLITS)
    for feature in range(len(splitter.features)):
        splitter.features[feature] = feature
    n_rows = 0
    for row in range(len(draft.weights)):
        draft.rows[n_rows] = row
        n_rows += draft.weights[row] > 0
    root = nodes[0]
    root.start, root.stop, root.depth, root.n_constant, root.child = 0, n_rows, 0, 0, 0
    root.lower, root.upper = -np.inf, np.inf

    # With a limit on leaves, a split waits in a heap until it has the highest gain.
    best_first = rules.max_leaves > 0
    pending[0] = 0
    n_nodes, n_pending, n_waiting, n_leaves = 1, 1, 0, 1
    while not stop[0]:
        if n_pending:
            n_pending -= 1
            index = pending[n_pending]
            if not _split_node(splitter, criterion, rules, draft, index, n_nodes):
                continue
            n_nodes += 2
            if best_first:
                _push(draft, n_waiting, index)
                n_waiting += 1
                continue
        elif n_waiting and n_leaves < rules.max_leaves:
            n_waiting -= 1
            index = _pop(draft, n_waiting)
        else:
            break
        pending[n_pending], pending[n_pending + 1] = nodes[index].child + 1, nodes[index].child
        n_pending += 2
        n_leaves += 1
    for i in range(n_waiting):
        nodes[draft.heap[i]].child = 0
    return n_nodes


@inline
def _split_node(
    splitter: Splitter, criterion: Any, rules: Rules, draft: Draft, index: int, child: int
) -> bool:
    """Split a node into ``child`` and the next, unless it should be a leaf."""
    node = draft.nodes[index]
    rows = draft.rows[node.start : node.stop]
    if len(rows) == 1:
        node.weight, node.pure = draft.weights[rows[0]], True
        return False
    summary = load(criterion, rows, draft.weights, splitter.sums.totals)
    node.weight, node.pure = summary.weight, summary.pure
    too_small = len(rows) < rules.min_rows_split or summary.weight < 2 * rules.min_weight_leaf
    if summary.pure or too_small or node.depth >= rules.max_depth:
        return False
    split = find_split(splitter, criterion, rules, rows, summary, node)
    if split.feature == LEAF or _gain(split, summary) < rules.min_gain:
        return False

    n_left, node.below, node.above = partition(splitter, split, rows, draft.spare)
    node.threshold = split.threshold
    node.child, node.feature, node.gain = child, split.feature, _gain(split, summary)
    node.has_missing, node.missing_left = split.has_missing, split.cut.missing_left
    direction = splitter.directions[split.feature]
    for side in range(2):
        new = draft.nodes[child + side]
        new.start = node.start + n_left if side else node.start
        new.stop = node.stop if side else node.start + n_left
        new.depth, new.child = node.depth + 1, 0
        # Out of depth-first order, other nodes have since shuffled the list of features.
        new.n_constant = 0 if rules.max_leaves else node.n_constant
        rises = direction if side else -direction
        new.lower = split.cut.middle if rises > 0 else node.lower
        new.upper = split.cut.middle if rises < 0 else node.upper
    return True


@inline
def _gain(split: Split, summary: Summary) -> float:
    gain = (split.cut.score - summary.baseline) * summary.unit
    return gain if gain > 0 else 0.0


@inline
def _push(draft: Draft, size: int, index: int) -> None:
    nodes, heap, hole = draft.nodes, draft.heap, size
    while hole and nodes[heap[(hole - 1) >> 1]].gain < nodes[index].gain:
        heap[hole] = heap[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    heap[hole] = index


@inline
def _pop(draft: Draft, new_size: int) -> int:
    nodes, heap = draft.nodes, draft.heap
    best, moved, hole = heap[0], heap[new_size], 0
    while 2 * hole + 1 < new_size:
        below = 2 * hole + 1
        below += nodes[heap[below + 1]].gain > nodes[heap[below]].gain
        if nodes[heap[below]].gain <= nodes[moved].gain:
            break
        heap[hole], hole = heap[below], below
    heap[hole] = moved
    return best
