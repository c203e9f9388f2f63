"""What a tree loses when each feature is shuffled, for all the features in one pass.

donor
    The row whose value a row gets when a feature is shuffled: the next one, in a ring.
detour
    The walk of a row with one feature from its donor, from the node where that first sends it
    another way. Most features cause none, so all of them together cost a few predictions.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dendrum._arrays import Bools, Floats, Ints, Longs
from dendrum._jit import inline, kernel
from dendrum.model.narrow_tree import UsedColumns
from dendrum.model.trees.forest import LEAF, Forest
from dendrum.schema.matrices import Matrix

# Rows that walk in step, so that none waits for memory or for a mispredicted branch.
_N_LANES = 128
_TILE_CELLS = 2**19
# Losses are added up in this many blocks of rows, whose spread gives their error.
N_BLOCKS = 64


class Truth(NamedTuple):
    """What predictions are scored against, once they are divided by ``scale``.

    A class's target is its column in the predictions, and its loss is minus its probability. A
    number's loss is its squared error. Each row is in one of the ``blocks``.
    """

    targets: Floats
    weights: Floats
    blocks: Ints
    scale: Floats
    classify: bool

    def take(self, rows: Longs) -> "Truth":
        """The truth about some of the rows."""
        targets, weights, blocks = self.targets.take(rows, 0), self.weights[rows], self.blocks[rows]
        return self._replace(targets=targets, weights=weights, blocks=blocks)

    def block_weights(self) -> Floats:
        """The weight of each block, counted once for every output."""
        return np.bincount(self.blocks, self.weights, N_BLOCKS) * self.targets.shape[1]

    def losses(self, predictions: Floats) -> Floats:
        """Each row's loss, summed over the outputs."""
        if self.classify:
            return -np.take_along_axis(predictions, self.targets.astype(np.intp), 1).sum(axis=1)
        return np.square(predictions / self.scale - self.targets).sum(axis=1)

    def by_block(self, losses: Floats) -> Floats:
        """The weighted sum of the rows' losses in each block."""
        return np.bincount(self.blocks, self.weights * losses, N_BLOCKS).astype(np.float64)


class Losses(NamedTuple):
    """Shuffling ``features[f]`` adds ``rises[b, f]`` to the loss of block ``b``.

    ``weights`` are those of `Truth.block_weights`.
    """

    features: Longs
    rises: Floats
    weights: Floats


class _Nodes(NamedTuple):
    """A leaf is its own ``child`` and sends nothing right, so a walk that has ended stays.

    A leaf's values are as in a `SparseTree`. A branch's ``starts`` and ``stops`` mean nothing.
    Features with the same ``owner``, as a date and its parts, are shuffled together.
    """

    child: Ints
    feature: Ints
    owner: Ints
    threshold: Floats
    missing_right: Bools
    starts: Longs
    stops: Longs
    columns: Ints
    values: Floats


class _Walks(NamedTuple):
    """Room for the walks of the rows in step. Their own come first, and then their detours."""

    row: Ints
    node: Ints
    shuffled: Ints
    moving: Ints
    # For each lane and owner, the last row that had a detour for it.
    detoured: Ints


class WalkedTree(NamedTuple):
    """A tree whose ``nodes.feature`` counts among its ``columns``, and likewise its ``owners``."""

    nodes: _Nodes
    columns: UsedColumns
    owners: Longs


def unpack_trees(forest: Forest, owners: Longs, batch: range, truth: Truth) -> Iterator[WalkedTree]:
    """Yield some of a forest's trees. Unpacked one by one, small ones cost more than walking."""
    forest = forest.select(batch.start, batch.stop)
    (feature, threshold, missing_left), payloads = forest.routing(), forest.leaf_payloads()
    leaf, (starts, columns, values) = feature == LEAF, forest.statistics[3:]
    child, threshold = forest.nodes["child"].copy(), np.where(leaf, np.inf, threshold)
    others = threshold, ~(leaf | missing_left), starts[payloads], starts[payloads + 1]
    leaves = columns.copy(), values.copy() if truth.classify else values / truth.scale[columns]
    for index, (start, stop) in enumerate(pairwise(forest.node_starts.tolist())):
        used = UsedColumns(forest, index, feature[start:stop])
        own = np.unique(owners[used.features])
        # The spare entry serves a tree that is one leaf.
        places = np.searchsorted(own, np.append(owners[used.features], 0)).astype(np.int32)
        routes = child[start:stop], used.places, places[used.places]
        parts = *routes, *(part[start:stop] for part in others), *leaves
        yield WalkedTree(_Nodes._make(parts), used, own)


def tree_losses(tree: WalkedTree, matrix: Matrix, rows: Longs, truth: Truth) -> Losses:
    """For each column that the tree uses, how far shuffling it raises the rows' weighted loss."""
    nodes, used, owners = tree
    truth, n_used = truth.take(rows), len(owners)
    losses = Losses(owners, np.zeros((N_BLOCKS, n_used)), truth.block_weights())
    if n_used == 0:
        return losses
    # A row has at most one detour for each feature.
    most_walks = _N_LANES * (n_used + 2)
    row, node, shuffled, moving = np.empty((4, most_walks), np.int32)
    ring = np.append(rows, rows[0])
    tile_size = max(_TILE_CELLS // matrix.shape[1], _N_LANES)
    for start in range(0, len(rows), tile_size):
        cells = used.read(matrix, ring[start : start + tile_size + 1])
        walks = _Walks(row, node, shuffled, moving, np.full((_N_LANES, n_used), -1, np.int32))
        tile = truth.take(np.arange(start, min(start + tile_size, len(rows))))
        _add_losses(nodes, cells, tile, walks, losses.rises)
    return losses


@kernel
def _add_losses(nodes: _Nodes, cells: Floats, truth: Truth, walks: _Walks, rises: Floats) -> None:
    """``cells`` has one row more than the truth: the last row's donor."""
    for first in range(0, len(truth.weights), _N_LANES):
        n_rows = min(_N_LANES, len(truth.weights) - first)
        n_walks = _find_detours(nodes, cells, walks, first, n_rows)
        _finish_detours(nodes, cells, walks, n_rows, n_walks)
        for walk in range(n_rows, n_walks):
            row = walks.row[walk]
            before = _loss(nodes, truth, walks.node[row - first], row)
            after = _loss(nodes, truth, walks.node[walk], row)
            rises[truth.blocks[row], walks.shuffled[walk]] += truth.weights[row] * (after - before)


@inline
def _find_detours(nodes: _Nodes, cells: Floats, walks: _Walks, first: int, n_rows: int) -> int:
    """Take the rows to their leaves, noting where detours start. Returns the number of walks."""
    for lane in range(n_rows):
        walks.node[lane], walks.moving[lane] = 0, lane
    n_moving = n_walks = n_rows
    while n_moving:
        n_still_moving = 0
        for i in range(n_moving):
            lane = walks.moving[i]
            row, node = first + lane, walks.node[lane]
            feature, owner = nodes.feature[node], nodes.owner[node]
            own_child = _step(nodes, node, cells[row, feature])
            donors_child = _step(nodes, node, cells[row + 1, feature])
            parts_here = own_child != donors_child
            is_first_parting = parts_here & (walks.detoured[lane, owner] != row)
            # Which way a row goes can't be predicted, so no `if` depends on it: each entry is
            # written at the end of its list, and the list grows only if the entry counts.
            walks.row[n_walks] = row
            walks.node[n_walks] = donors_child
            walks.shuffled[n_walks] = owner
            n_walks += is_first_parting
            # This becomes the row if it parts here, and otherwise stays.
            walks.detoured[lane, owner] += (row - walks.detoured[lane, owner]) * parts_here
            walks.node[lane] = own_child
            walks.moving[n_still_moving] = lane
            n_still_moving += own_child != node
        n_moving = n_still_moving
    return n_walks


@inline
def _finish_detours(nodes: _Nodes, cells: Floats, walks: _Walks, start: int, stop: int) -> None:
    n_moving = stop - start
    for i in range(n_moving):
        walks.moving[i] = start + i
    while n_moving:
        n_still_moving = 0
        for i in range(n_moving):
            walk = walks.moving[i]
            node = walks.node[walk]
            feature = nodes.feature[node]
            takes_donors = nodes.owner[node] == walks.shuffled[walk]
            row = walks.row[walk] + takes_donors
            walks.node[walk] = child = _step(nodes, node, cells[row, feature])
            walks.moving[n_still_moving] = walk
            n_still_moving += child != node
        n_moving = n_still_moving


@inline
def _step(nodes: _Nodes, node: int, value: float) -> int:
    goes_right = (value > nodes.threshold[node]) | (np.isnan(value) & nodes.missing_right[node])
    return nodes.child[node] + goes_right


@inline
def _loss(nodes: _Nodes, truth: Truth, leaf: int, row: int) -> float:
    loss, entry, stop = 0.0, nodes.starts[leaf], nodes.stops[leaf]
    for output in range(truth.targets.shape[1]):
        target = truth.targets[row, output]
        if truth.classify:
            # A leaf lists only the classes that it holds, in ascending order.
            while entry < stop - 1 and nodes.columns[entry] < target:
                entry += 1
            loss -= nodes.values[entry] * (nodes.columns[entry] == target)
        else:
            loss += (nodes.values[entry + output] - target) ** 2
    return loss
