"""Sorting a node's rows into those that go left and those that go right."""

import numpy as np

from dendrum._arrays import Ints
from dendrum._jit import inline
from dendrum.engine.grow.splits import Sides, Split
from dendrum.simd import lanes


@inline
def list_sides(
    split: Split, codes: Ints, rows: Ints, by_index: bool, lefts: Ints, rights: Ints
) -> Sides:
    """List the rows of each side in order, or ``by_index`` their indices in the node.

    ``lefts`` may be ``rows`` itself. Lanes spill past the end of both lists.
    """
    missing, n_left, n_right = split.missing, 0, 0
    cut = min(split.code, missing - 1)
    also_left = missing if split.missing_left else cut
    left_highs, right_lows = lanes.full(0, np.int32), lanes.full(missing, np.int32)
    for start in range(0, len(codes), lanes.LANES):
        present, some = lanes.first(len(codes) - start), lanes.load(codes, start)
        entries = lanes.numbers() + start if by_index else lanes.load(rows, start)
        low = present & (some <= cut)
        left = lanes.bits(low | (present & (some == also_left)))
        n_left = _append(lefts, n_left, left, entries)
        n_right = _append(rights, n_right, lanes.bits(present) ^ left, entries)
        left_highs = lanes.maximum(left_highs, lanes.where(low, some, 0))
        right_lows = lanes.minimum(right_lows, lanes.where(present ^ low, some, missing))
    return Sides(n_left, lanes.highest(left_highs), lanes.lowest(right_lows), split.threshold)


@inline
def _append(entries: Ints, end: int, chosen: int, some: lanes.Lanes) -> int:
    lanes.store(entries, end, lanes.to_front(chosen, some))
    return end + lanes.count(chosen)
