"""Minimal cost-complexity pruning (Breiman, Friedman, Olshen and Stone, 1984)."""

import heapq

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Floats
from dendrum._jit import inline
from dendrum.model.trees.forest import LEAF
from dendrum.model.trees.tree import Tree

# A user passes back an alpha from the path, which was summed in another order than the gains.
_TOLERANCE = 1 + 1e-9


@inline
def prune(nodes: NDArray[np.void], gains: Floats, price: float) -> None:
    """Make a leaf of each growing node whose splits don't gain their ``price`` apiece."""
    for index in range(len(nodes) - 1, -1, -1):
        node = nodes[index]
        if node.child:
            # From here on, a node's gain is the profit of its best subtree.
            gains[index] += gains[node.child] + gains[node.child + 1] - price * _TOLERANCE
        if not node.child or gains[index] <= 0:
            node.child, gains[index] = 0, 0.0


def pruning_path(tree: Tree) -> tuple[Floats, Floats]:
    """The alphas at which the tree shrinks, from 0, and its leaves' total impurity at each."""
    cost = tree.impurity * tree.weight / tree.weight[0]
    branches = np.flatnonzero(tree.left != LEAF)[::-1]
    lefts, rights = tree.left[branches], tree.right[branches]
    gains = np.maximum(cost[branches] - cost[lefts] - cost[rights], 0)

    # Each subtree has a heap of its prunings: (-alpha, the gain lost, the splits lost).
    heaps: dict[int, list[tuple[float, float, int]]] = {}
    for node, left, right, gain in zip(*map(list, (branches, lefts, rights, gains)), strict=True):
        smaller, heap = sorted((heaps.pop(left, []), heaps.pop(right, [])), key=len)
        for pruning in smaller:
            heapq.heappush(heap, pruning)
        n_splits = 1
        # What would outlast this node goes with it instead.
        while heap and -heap[0][0] >= gain / n_splits:
            _, more_gain, more_splits = heapq.heappop(heap)
            gain, n_splits = gain + more_gain, n_splits + more_splits
        heapq.heappush(heap, (-gain / n_splits, gain, n_splits))
        heaps[node] = heap

    path = np.array([(0.0, 0.0, 0), *sorted(heaps.get(0, []), reverse=True)])
    return np.abs(path[:, 0]), cost[tree.left == LEAF].sum() + np.cumsum(path[:, 1])
