"""A tree as it grows."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Ints, Longs
from dendrum.engine.simd.lanes import padded

# A node owns the rows from `start` up to `stop` of the buffer's list. A branch's children are
# `child` and `child + 1`, and a leaf's `child` is 0. Its cut lies between the codes `below` and
# `above`, at `threshold` if that was drawn at random. Monotonic constraints keep its value between
# `lower` and `upper`.
GROWING_NODE = np.dtype(
    [(name, np.int32) for name in ("start", "stop", "depth", "n_constant", "child")]
    + [(name, np.int32) for name in ("feature", "below", "above")]
    + [(name, np.bool_) for name in ("pure", "has_missing", "missing_left")]
    + [(name, np.float64) for name in ("weight", "threshold", "gain", "lower", "upper")],
    align=True,
)

# One element of an array of `GROWING_NODE`. NumPy has no type that knows its fields.
Node = Any


class TreeBuffer(NamedTuple):
    """The nodes so far, the rows in node order, each row's fixed-point weight, and scratch."""

    nodes: NDArray[np.void]
    rows: Ints
    weights: Longs
    spare: Ints
    pending: Ints
    heap: Ints

    @classmethod
    def allocate(cls, n_rows: int, min_rows_leaf: int) -> Self:
        """Room for the largest tree there could be. What a tree doesn't reach costs no memory."""
        max_nodes = 2 * max(1, n_rows // min_rows_leaf)
        return cls(
            nodes=np.empty(max_nodes, GROWING_NODE),
            rows=np.zeros(padded(n_rows), np.int32),
            weights=np.empty(n_rows, np.int64),
            spare=np.empty(padded(n_rows), np.int32),
            pending=np.empty(max_nodes, np.int32),
            heap=np.empty(max_nodes, np.int32),
        )
