"""Permutation importance on each tree's out-of-bag rows (Breiman, 2001).

donor
    The row whose value a row gets when a feature is shuffled. A tree's rows are put in a random
    order, and each one's donor is the next.
detour
    The walk of a row with one feature from its donor, from the node where that first sends it
    another way. Most features cause none, so all of them together cost a few predictions.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dendrum._jit import inline, kernel
from dendrum._threads import ordered_map, thread_count
from dendrum.engine.nodes import LEAF, Bools, Floats, Ints, Longs
from dendrum.inspection._models import fitted
from dendrum.inspection._narrow import NarrowTree, by_rows
from dendrum.inspection._validation import first_columns
from dendrum.trees.data import Data
from dendrum.trees.ensemble import draw_seed, require_rows_left_out
from dendrum.trees.forest import BaseForest

# Rows that walk in step, so that none waits for memory or for a mispredicted branch.
_N_LANES = 128
_TILE_CELLS = 2**19


@dataclass(frozen=True, eq=False)
class Importance:
    """What `oob_importance` finds.

    Attributes
    ----------
    importances_mean, importances_std : ndarray of shape (n_features,)
        The mean and the standard deviation over the trees.
    importances : ndarray of shape (n_features, n_trees)
        How far each tree's score falls. Trees with under two out-of-bag rows are left out.
    feature_names : list of str
        The column names, or "x0", "x1" and so on.
    metric : str
        The score that falls, in words.
    """

    importances_mean: Floats
    importances_std: Floats
    importances: Floats
    feature_names: list[str]
    metric: str


def oob_importance(
    forest: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    random_state: Any = None,
) -> Importance:
    """How far a tree's score on its out-of-bag rows falls when each feature is shuffled.

    Unlike ``feature_importances_``, this gives noise nothing, however many values it has. The
    score is R², or the probability given to the true class. The latter is a fully grown tree's
    accuracy, and still moves where a rare class never wins a leaf.

    Parameters
    ----------
    forest : forest
        Fitted, with or without ``oob_score``.
    X, y, sample_weight, groups
        What it was fitted with. Anything else is refused.
    random_state : int, RandomState or Generator, optional
        The source of the shuffles. By default they follow from the forest's own seed.

    Returns
    -------
    Importance

    Examples
    --------
    >>> import numpy as np
    >>> from dendrum import RandomForestClassifier
    >>> X = np.random.default_rng(0).random((2000, 2))
    >>> y = X[:, 0] > 0.5
    >>> forest = RandomForestClassifier(random_state=0).fit(X, y)
    >>> abs(oob_importance(forest, X, y).importances_mean).round(1).tolist()
    [0.5, 0.0]
    """
    model = fitted(forest, "oob_importance", BaseForest)
    seed = model._seed if random_state is None else draw_seed(random_state)
    data, sampling = model._reread(X, y, sample_weight, groups)
    require_rows_left_out(sampling, "oob_importance")
    scorer = _Scorer(data)

    def measure(index: int) -> Floats | None:
        rows = np.flatnonzero((sampling.counts(model._seed, index) == 0) & (scorer.weights > 0))
        if len(rows) < 2:
            return None
        np.random.default_rng([seed, index]).shuffle(rows)
        return scorer.falls(NarrowTree(model._voter, index), rows)

    measured = ordered_map(measure, range(len(model)), thread_count(model.n_jobs))
    falls = np.array([tree for tree in measured if tree is not None]).T
    if falls.size == 0:
        raise ValueError("No tree left two rows out, so oob_importance has nothing to shuffle.")
    metric = "probability of the true class" if data.classes else "R²"
    return Importance(falls.mean(1), falls.std(1), falls, list(data.schema.display_names), metric)


class _Nodes(NamedTuple):
    """A leaf is its own ``child`` and sends nothing right, so a walk that has ended stays."""

    child: Ints
    feature: Ints
    threshold: Floats
    missing_right: Bools
    values: Floats


class _Rows(NamedTuple):
    """``cells`` ends with the last row's donor. A class's target is its column in the values."""

    cells: Floats
    targets: Floats
    weights: Floats
    classify: bool


class _Walks(NamedTuple):
    """Room for the walks of the rows in step. Their own come first, and then their detours."""

    row: Ints
    node: Ints
    shuffled: Ints
    moving: Ints
    # For each lane and feature, the last row that had a detour for it.
    detoured: Ints


class _Scorer:
    """The training rows, with targets in such units that a loss is a fall in the score."""

    def __init__(self, data: Data) -> None:
        self.matrix, self.classify = by_rows(data.matrix), bool(data.classes)
        self.weights = np.ones(len(data.targets)) if data.weights is None else data.weights
        if self.classify:
            self.targets = data.targets + first_columns(data.n_classes).astype(np.float64)
            self.scale: Any = 1.0
            return
        kept = self.weights > 0
        targets, weights = data.targets[kept], self.weights[kept]
        spans = np.ptp(targets, axis=0)
        deviations = (targets - np.average(targets, 0, weights)) / np.where(spans, spans, 1)
        self.scale = np.where(spans, spans * np.average(deviations**2, 0, weights) ** 0.5, np.inf)
        self.targets = data.targets / self.scale

    def falls(self, tree: NarrowTree, rows: Longs) -> Floats:
        """How far the tree's score on these rows falls, for each feature of the forest."""
        falls, n_used = np.zeros(self.matrix.shape[1]), len(tree.features)
        if n_used == 0:
            return falls
        source, leaf = tree.nodes, tree.nodes.left == LEAF
        nodes = _Nodes(
            np.where(leaf, np.arange(len(leaf)), source.left).astype(np.int32),
            source.feature,
            np.where(leaf, np.inf, source.threshold),
            ~(leaf | source.missing_left),
            source.values / self.scale,
        )
        most_walks = _N_LANES * (min(n_used, source.depth.max()) + 2)
        row, node, shuffled, moving = np.empty((4, most_walks), np.int32)
        losses, ring = np.zeros(n_used), np.append(rows, rows[0])
        tile_size = max(_TILE_CELLS // n_used, _N_LANES)
        for start in range(0, len(rows), tile_size):
            own = rows[start : start + tile_size]
            cells = tree.read(self.matrix, ring[start : start + tile_size + 1])
            tile = _Rows(cells, self.targets.take(own, 0), self.weights[own], self.classify)
            walks = _Walks(row, node, shuffled, moving, np.full((_N_LANES, n_used), -1, np.int32))
            _add_losses(nodes, tile, walks, losses)
        falls[tree.features] = losses / self.weights[rows].sum() / self.targets.shape[1]
        return falls


@kernel
def _add_losses(nodes: _Nodes, rows: _Rows, walks: _Walks, losses: Floats) -> None:
    """Add to each feature what the rows lose when they take its value from their donors."""
    for first in range(0, len(rows.weights), _N_LANES):
        n_rows = min(_N_LANES, len(rows.weights) - first)
        n_walks = _find_detours(nodes, rows.cells, walks, first, n_rows)
        _finish_detours(nodes, rows.cells, walks, n_rows, n_walks)
        for walk in range(n_rows, n_walks):
            row = walks.row[walk]
            before = _loss(nodes, rows, walks.node[row - first], row)
            after = _loss(nodes, rows, walks.node[walk], row)
            losses[walks.shuffled[walk]] += rows.weights[row] * (after - before)


@inline
def _find_detours(nodes: _Nodes, cells: Floats, walks: _Walks, first: int, n_rows: int) -> int:
    """Take the rows to their leaves, noting where detours start. Returns the number of walks."""
    for lane in range(n_rows):
        walks.node[lane], walks.moving[lane] = 0, lane
    n_moving = n_walks = n_rows
    while n_moving:
        n_left = 0
        for i in range(n_moving):
            lane = walks.moving[i]
            row, node = first + lane, walks.node[lane]
            feature = nodes.feature[node]
            own = _step(nodes, node, cells[row, feature])
            donors = _step(nodes, node, cells[row + 1, feature])
            # A detour is always written, and counted only if it is one, which saves a branch.
            walks.row[n_walks], walks.node[n_walks], walks.shuffled[n_walks] = row, donors, feature
            last = walks.detoured[lane, feature]
            n_walks += (own != donors) & (last != row)
            walks.detoured[lane, feature] = last + (row - last) * (own != donors)
            walks.node[lane], walks.moving[n_left] = own, lane
            n_left += own != node
        n_moving = n_left
    return n_walks


@inline
def _finish_detours(nodes: _Nodes, cells: Floats, walks: _Walks, start: int, stop: int) -> None:
    n_moving = stop - start
    for i in range(n_moving):
        walks.moving[i] = start + i
    while n_moving:
        n_left = 0
        for i in range(n_moving):
            walk = walks.moving[i]
            node = walks.node[walk]
            feature = nodes.feature[node]
            row = walks.row[walk] + (feature == walks.shuffled[walk])
            walks.node[walk] = child = _step(nodes, node, cells[row, feature])
            walks.moving[n_left] = walk
            n_left += child != node
        n_moving = n_left


@inline
def _step(nodes: _Nodes, node: int, value: float) -> int:
    goes_right = (value > nodes.threshold[node]) | (np.isnan(value) & nodes.missing_right[node])
    return nodes.child[node] + goes_right


@inline
def _loss(nodes: _Nodes, rows: _Rows, leaf: int, row: int) -> float:
    loss = 0.0
    for output in range(rows.targets.shape[1]):
        target = rows.targets[row, output]
        if rows.classify:
            loss -= nodes.values[leaf, int(target)]
        else:
            loss += (nodes.values[leaf, output] - target) ** 2
    return loss
