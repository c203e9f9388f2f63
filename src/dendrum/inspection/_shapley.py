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
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre

from dendrum._arrays import Bools, Floats, Ints
from dendrum._jit import inline, kernel
from dendrum.engine.model.forest import LEAF
from dendrum.engine.model.tree import Tree

_MOST_LANES = 128
# Very deep trees, or very many classes, get fewer lanes.
_SCRATCH_CELLS = 2**24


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
    # The columns in which any leaf below has a value. Deep down, that is few of the classes.
    present: Bools


class _Scratch(NamedTuple):
    """The quadrature rule, and the state of a tour at each depth of its current path."""

    points: Floats
    weights: Floats
    # P, by depth, point and lane.
    chances: Floats
    # The sums of value * P over the leaves visited below, by depth, column, point and lane.
    sums: Floats
    # The o of an edge, and that of its earlier edge, by depth and lane.
    agrees: Floats
    agreed: Floats


def explain(tree: Tree, cells: Floats) -> Floats:
    """The Shapley values of some rows, by feature, column of the tree's values, and row."""
    n_nodes, n_columns = tree.values.shape
    edges = _Edges(
        parent=np.zeros(n_nodes, np.int32),
        earlier=np.zeros(n_nodes, np.int32),
        n_features=np.zeros(n_nodes, np.int32),
        low=np.full(n_nodes, -np.inf),
        high=np.full(n_nodes, np.inf),
        missing=np.ones(n_nodes, bool),
        cover=np.ones(n_nodes),
        present=(tree.values != 0) & (tree.left == LEAF)[:, np.newaxis],
    )
    _describe_edges(tree, edges)
    points, weights = _quadrature((int(edges.n_features.max()) + 1) // 2)
    n_depths = int(tree.depth.max()) + 1
    room = _SCRATCH_CELLS // (n_depths * len(points) * (n_columns + 1))
    n_lanes = min(len(cells), _MOST_LANES, max(room, 1))
    scratch = _Scratch(
        points,
        weights,
        np.ones((n_depths, len(points), n_lanes)),
        np.zeros((n_depths, n_columns, len(points), n_lanes)),
        *np.empty((2, n_depths, n_lanes)),
    )
    values = np.empty((cells.shape[1], n_columns, len(cells)))
    for start in range(0, len(cells), n_lanes):
        lanes = np.ascontiguousarray(cells[start : start + n_lanes].T)
        credits = np.zeros((len(lanes), n_columns, lanes.shape[1]))
        _tour(tree, edges, lanes, scratch, credits)
        values[:, :, start : start + n_lanes] = credits
    return values


@cache
def _quadrature(n_points: int) -> tuple[Floats, Floats]:
    points, weights = roots_legendre(n_points)
    return (points + 1) / 2, weights / 2


@kernel
def _describe_edges(tree: Tree, edges: _Edges) -> None:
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
    for node in range(len(tree.left) - 1, 0, -1):
        for column in range(edges.present.shape[1]):
            edges.present[edges.parent[node], column] |= edges.present[node, column]


@kernel
def _tour(tree: Tree, edges: _Edges, cells: Floats, scratch: _Scratch, credits: Floats) -> None:
    """Go down and back up every edge, depth first. ``cells`` is by feature and lane."""
    node = tree.left[0]
    while node:
        _descend(tree, edges, node, cells, scratch)
        if tree.left[node] != LEAF:
            node = tree.left[node]
            continue
        _reach_leaf(tree, node, cells.shape[1], scratch)
        while node:
            _ascend(tree, edges, node, scratch, credits)
            parent = edges.parent[node]
            if node == tree.left[parent]:
                node = tree.right[parent]
                break
            node = parent


@inline
def _descend(tree: Tree, edges: _Edges, node: int, cells: Floats, scratch: _Scratch) -> None:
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
def _reach_leaf(tree: Tree, leaf: int, n_lanes: int, scratch: _Scratch) -> None:
    depth = tree.depth[leaf]
    for column in range(tree.values.shape[1]):
        value = tree.values[leaf, column]
        if value:
            for point in range(len(scratch.points)):
                sums, chances = scratch.sums[depth, column, point], scratch.chances[depth, point]
                for lane in range(n_lanes):
                    sums[lane] = value * chances[lane]


@inline
def _ascend(tree: Tree, edges: _Edges, node: int, scratch: _Scratch, credits: Floats) -> None:
    """Credit the edge's feature with its change in h, and move the sums up to the parent."""
    depth, feature = tree.depth[node], tree.feature[edges.parent[node]]
    cover, earlier_cover = edges.cover[node], edges.cover[edges.earlier[node]]
    agrees, agreed = scratch.agrees[depth], scratch.agreed[depth]
    for column in range(tree.values.shape[1]):
        if not edges.present[node, column]:
            continue
        credit = credits[feature, column]
        for point, t in enumerate(scratch.points):
            weight = scratch.weights[point] / (1 - t)
            after, before = weight / (cover * (1 - t) + t), weight / (earlier_cover * (1 - t) + t)
            here, above = scratch.sums[depth, column, point], scratch.sums[depth - 1, column, point]
            for lane in range(len(credit)):
                below = here[lane]
                credit[lane] += below * (agrees[lane] * after - agreed[lane] * before)
                above[lane] += below
                here[lane] = 0.0
