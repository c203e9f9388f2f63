"""Exact path-dependent Shapley values of one tree, by quadrature.

Let a row keep each feature with chance t. At a split on a feature that it has lost, it goes each
way in proportion to the training weight. For a feature, let z be the product of those proportions
on the path to a leaf, and o be 1 if the row agrees with all those splits, or else 0. The leaf's
chance P(t) is then the product over the features of

    g(t) = z (1 - t) + o t.

A feature's Shapley value is the integral over t, from 0 to 1, of what keeping it adds to the
expected prediction. That is the sum over the leaves of value * P(t) * h(t), where

    h(t) = (o - z) / g(t) = (o / (z (1 - t) + t) - 1) / (1 - t).

The integrand is a polynomial of a degree below the number of features on the path, so half as many
Gauss-Legendre points give it exactly. And h changes only at the feature's own splits, so each edge
adds its change in h times the sum of value * P over the leaves below it: one tour of the tree does
everything. Nothing is ever divided out of P again, which is where the usual algorithm loses its
precision on deep trees.

edge
    The step into a node, which has that node's number. Edge 0, into the root, asks nothing.
lane
    One of the rows that make the tour together, as the elements of a vector.
slot
    One of the columns of the tree's values that a tour explains. Many classes take several tours.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre

from dendrum._arrays import Bools, Floats, Ints, Longs
from dendrum._jit import inline, kernel, trailing_zeros, widen
from dendrum.model.trees.forest import LEAF
from dendrum.model.trees.tree import SparseTree

_MOST_LANES = 128
# A tour's slots are the bits of one integer.
_MOST_SLOTS = 32
# Very deep trees get fewer lanes.
_SCRATCH_CELLS = 2**20


class _Edges(NamedTuple):
    """What the path down to each node asks of the feature of its last split."""

    parent: Ints
    # The edge above that last tested the same feature, or 0.
    earlier: Ints
    # The number of different features on the path.
    n_features: Ints
    # A row agrees if low < value <= high, or if its value is missing and ``missing`` is true.
    low: Floats
    high: Floats
    missing: Bools
    # The z of the formulas.
    cover: Floats
    # A bit for each slot in which any leaf below has a value. Deep down, those are few.
    present: Longs


class _Scratch(NamedTuple):
    """The quadrature rule, and the state of a tour at each depth of its current path."""

    points: Floats
    weights: Floats
    # P, by depth, point and lane.
    chances: Floats
    # The sums of value * P over the leaves visited below, by depth, slot, point and lane.
    sums: Floats
    # The o of an edge, and that of its earlier edge, by depth and lane.
    agrees: Floats
    agreed: Floats


def mean_values(tree: SparseTree, n_columns: int) -> Floats:
    """What the tree predicts for a row that has lost every feature."""
    leaves = np.flatnonzero(tree.left == LEAF)
    sizes = (tree.stops - tree.starts)[leaves]
    entries = np.arange(sizes.sum()) + np.repeat(tree.stops[leaves] - sizes.cumsum(), sizes)
    shares = np.repeat(tree.weight[leaves] / tree.weight[leaves].sum(), sizes)
    means = np.bincount(tree.columns[entries], shares * tree.values[entries], n_columns)
    return np.asarray(means, np.float64)


def explain(tree: SparseTree, columns: range, cells: Floats) -> Floats:
    """The Shapley values of some rows, by feature, each of these columns of the values, and row."""
    n_nodes, n_slots = len(tree.left), min(len(columns), _MOST_SLOTS)
    edges = _Edges(
        parent=np.zeros(n_nodes, np.int32),
        earlier=np.zeros(n_nodes, np.int32),
        n_features=np.zeros(n_nodes, np.int32),
        low=np.full(n_nodes, -np.inf),
        high=np.full(n_nodes, np.inf),
        missing=np.ones(n_nodes, bool),
        cover=np.ones(n_nodes),
        present=np.empty(n_nodes, np.int64),
    )
    _describe_edges(tree, edges)
    points, weights = _quadrature((int(edges.n_features.max()) + 1) // 2)
    n_depths = int(tree.depth.max()) + 1
    room = _SCRATCH_CELLS // (n_depths * len(points) * (n_slots + 1))
    n_lanes = min(len(cells), _MOST_LANES, max(room, 1))
    scratch = _Scratch(
        points,
        weights,
        np.ones((n_depths, len(points), n_lanes)),
        np.zeros((n_depths, n_slots, len(points), n_lanes)),
        *np.empty((2, n_depths, n_lanes)),
    )
    values = np.empty((cells.shape[1], len(columns), len(cells)))
    for first in range(0, len(columns), n_slots):
        block = columns[first : first + n_slots]
        _find_present(tree, block.start, len(block), edges.present)
        for start in range(0, len(cells), n_lanes):
            lanes = np.ascontiguousarray(cells[start : start + n_lanes].T)
            credits = np.zeros((len(lanes), len(block), lanes.shape[1]))
            _tour(tree, edges, block.start, lanes, scratch, credits)
            values[:, first : first + n_slots, start : start + n_lanes] = credits
    return values


@cache
def _quadrature(n_points: int) -> tuple[Floats, Floats]:
    points, weights = roots_legendre(n_points)
    return (points + 1) / 2, weights / 2


@kernel
def _describe_edges(tree: SparseTree, edges: _Edges) -> None:
    for node in range(len(tree.left)):
        left, right = tree.left[node], tree.right[node]
        if left == LEAF:
            continue
        earlier = node
        while earlier and tree.feature[edges.parent[earlier]] != tree.feature[node]:
            earlier = edges.parent[earlier]
        for child in (left, right):
            edges.parent[child], edges.earlier[child] = node, earlier
            edges.n_features[child] = edges.n_features[node] + (earlier == 0)
            edges.cover[child] = edges.cover[earlier] * (tree.weight[child] / tree.weight[node])
            takes_missing = tree.missing_left[node] == (child == left)
            edges.missing[child] = edges.missing[earlier] and takes_missing
        low, cut, high = edges.low[earlier], tree.threshold[node], edges.high[earlier]
        edges.low[left], edges.high[left] = low, min(cut, high)
        edges.low[right], edges.high[right] = max(cut, low), high


@kernel
def _find_present(tree: SparseTree, first_column: int, n_slots: int, present: Longs) -> None:
    for node in range(len(tree.left) - 1, -1, -1):
        left, right = tree.left[node], tree.right[node]
        present[node] = 0 if left == LEAF else present[left] | present[right]
        for entry in range(tree.starts[node], tree.stops[node]):
            slot = widen(tree.columns[entry]) - first_column
            if 0 <= slot < n_slots and tree.values[entry]:
                present[node] |= 1 << slot


@kernel
def _tour(
    tree: SparseTree,
    edges: _Edges,
    first_column: int,
    cells: Floats,
    scratch: _Scratch,
    credits: Floats,
) -> None:
    """Go down and back up every edge that leads to a value. ``cells`` is by feature and lane."""
    node = tree.left[0]
    while node:
        if edges.present[node]:
            _descend(tree, edges, node, cells, scratch)
            if tree.left[node] != LEAF:
                node = tree.left[node]
                continue
            _reach_leaf(tree, node, first_column, credits, scratch)
        while node:
            _ascend(tree, edges, node, scratch, credits)
            parent = edges.parent[node]
            if node == tree.left[parent]:
                node = tree.right[parent]
                break
            node = parent


@inline
def _descend(tree: SparseTree, edges: _Edges, node: int, cells: Floats, scratch: _Scratch) -> None:
    """Multiply P by the edge's g over its earlier edge's g."""
    depth, parent, earlier = tree.depth[node], edges.parent[node], edges.earlier[node]
    values = cells[tree.feature[parent]]
    agrees, agreed = scratch.agrees[depth], scratch.agreed[depth]
    _test(edges, node, values, agrees)
    _test(edges, earlier, values, agreed)
    # Once a row has disagreed, only the z in its g changes.
    share = tree.weight[node] / tree.weight[parent]
    for point, t in enumerate(scratch.points):
        before, lost = edges.cover[earlier] * (1 - t) + t, edges.cover[node] * (1 - t)
        staying, leaving = (lost + t) / before, lost / before
        above, here = scratch.chances[depth - 1, point], scratch.chances[depth, point]
        for lane in range(len(values)):
            factor = leaving if agreed[lane] else share
            here[lane] = above[lane] * (staying if agrees[lane] else factor)


@inline
def _test(edges: _Edges, edge: int, values: Floats, agrees: Floats) -> None:
    low, high, missing = edges.low[edge], edges.high[edge], edges.missing[edge]
    for lane in range(len(values)):
        value = values[lane]
        agrees[lane] = ((low < value) & (value <= high)) | (np.isnan(value) & missing)


@inline
def _reach_leaf(
    tree: SparseTree, leaf: int, first_column: int, credits: Floats, scratch: _Scratch
) -> None:
    depth, (_, n_slots, n_lanes) = tree.depth[leaf], credits.shape
    for entry in range(tree.starts[leaf], tree.stops[leaf]):
        slot, value = tree.columns[entry] - first_column, tree.values[entry]
        if 0 <= slot < n_slots and value:
            for point in range(len(scratch.points)):
                sums, chances = scratch.sums[depth, slot, point], scratch.chances[depth, point]
                for lane in range(n_lanes):
                    sums[lane] = value * chances[lane]


@inline
def _ascend(tree: SparseTree, edges: _Edges, node: int, scratch: _Scratch, credits: Floats) -> None:
    """Credit the edge's feature with its change in h, and move the sums up to the parent."""
    depth, feature = tree.depth[node], tree.feature[edges.parent[node]]
    cover, earlier_cover = edges.cover[node], edges.cover[edges.earlier[node]]
    agrees, agreed = scratch.agrees[depth], scratch.agreed[depth]
    slots = edges.present[node]
    while slots:
        slot = trailing_zeros(slots)
        slots &= slots - 1
        credit = credits[feature, slot]
        for point, t in enumerate(scratch.points):
            weight = scratch.weights[point] / (1 - t)
            after, before = weight / (cover * (1 - t) + t), weight / (earlier_cover * (1 - t) + t)
            here, above = scratch.sums[depth, slot, point], scratch.sums[depth - 1, slot, point]
            for lane in range(len(credit)):
                below = here[lane]
                credit[lane] += below * (agrees[lane] * after - agreed[lane] * before)
                above[lane] += below
                here[lane] = 0.0
