"""A tree as it grows."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Floats, Ints, Longs
from dendrum._jit import inline
from dendrum.engine.criteria.means import scale_for
from dendrum.simd import lanes
from dendrum.simd.lanes import LANES, WIDE, padded

# A node owns the rows from `start` up to `stop` of the buffer's list. A branch's children are
# `child` and `child + 1`, and a leaf's `child` is 0. A branch cuts between the codes `below` and
# `above`.
GROWING_NODE = np.dtype(
    [(name, np.float64) for name in ("weight", "threshold")]
    + [(name, np.int32) for name in ("start", "stop", "depth", "n_constant", "child", "feature")]
    + [(name, np.int32) for name in ("below", "above")]
    + [(name, np.bool_) for name in ("pure", "has_missing", "missing_left")],
    align=True,
)

# One element of an array of `GROWING_NODE`. NumPy has no type that knows its fields.
Node = Any


class Batch(NamedTuple):
    """Some trees of a forest, from index ``first`` on, with a row of the arrays for each.

    A row of the table weighs its count, times its entry in ``factors`` unless that is empty.
    """

    seed: int
    first: int
    counts: Ints
    factors: Floats
    positions: Ints


class TreeBuffer(NamedTuple):
    """The nodes so far, the rows in node order, their weights, and scratch.

    ``weights`` are integers. Weights that aren't are in ``fractions``, which is otherwise empty,
    and are turned into integers for each node by `to_fixed_point`. ``gains`` has each branch's
    gain, and ``bounds`` the range that monotonic constraints leave for each node's value. Each of
    these two is empty unless it is needed. ``parents`` lists the branches.
    """

    nodes: NDArray[np.void]
    rows: Ints
    weights: Longs
    fractions: Floats
    gains: Floats
    bounds: Floats
    parents: Ints
    spare: Ints
    pending: Ints
    heap: Ints

    @classmethod
    def allocate(
        cls, n_rows: int, max_nodes: int, *, fractions: bool, gains: bool, bounds: bool
    ) -> Self:
        """Room for the largest tree there could be. What a tree doesn't reach costs no memory."""
        return cls(
            nodes=np.empty(max_nodes, GROWING_NODE),
            rows=np.zeros(padded(n_rows + WIDE), np.int32),
            weights=np.empty(n_rows, np.int64),
            fractions=np.empty(n_rows * fractions),
            gains=np.empty(max_nodes * gains),
            bounds=np.empty((max_nodes * bounds, 2)),
            parents=np.empty(max_nodes // 2, np.int32),
            spare=np.empty(padded(n_rows), np.int32),
            pending=np.empty(max_nodes + 2, np.int32),
            heap=np.empty(max_nodes, np.int32),
        )


@inline
def weigh_rows(tree: TreeBuffer, batch: Batch, number: int) -> tuple[int, float]:
    """List and weigh the rows of one tree of a batch. Return their number and total weight."""
    counts, n_rows, all_lanes = batch.counts[number], 0, lanes.full(0, np.int32)
    in_full_lanes = len(counts) & -LANES
    for first in range(0, in_full_lanes, LANES):
        some = lanes.load(counts, first)
        drawn = lanes.bits(some > 0)
        lanes.store(tree.weights, first, some)
        lanes.store(tree.rows, n_rows, lanes.to_front(drawn, lanes.numbers() + first))
        n_rows, all_lanes = n_rows + lanes.count(drawn), all_lanes + some
    n_draws = lanes.total(all_lanes)
    for row in range(in_full_lanes, len(counts)):
        tree.rows[n_rows], tree.weights[row] = row, counts[row]
        n_rows, n_draws = n_rows + (counts[row] > 0), n_draws + counts[row]
    total = 0.0
    for row in range(len(tree.fractions)):
        tree.fractions[row] = counts[row] * batch.factors[row]
        total += tree.fractions[row]
    return n_rows, total if len(tree.fractions) else np.float64(n_draws)


@inline
def weight_of_row(tree: TreeBuffer, row: int) -> float:
    """A row's true weight, whichever array holds it."""
    return tree.fractions[row] if len(tree.fractions) else np.float64(tree.weights[row])


@inline
def to_fixed_point(tree: TreeBuffer, rows: Ints, bits: int) -> tuple[float, float]:
    """Scale some rows' ``fractions`` to ``weights`` whose total nearly fills ``bits`` bits.

    Return their true total, and what a weight of 1 stands for. Every node has its own scale, so
    light rows keep their proportions once a heavy one has gone another way.
    """
    total = 0.0
    for row in rows:
        total += tree.fractions[row]
    scale = scale_for(total) / (1 << (62 - bits))
    for row in rows:
        tree.weights[row] = max(int(tree.fractions[row] * scale), 1)
    return total, 1 / scale
