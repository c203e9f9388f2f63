"""Sending a node's rows to its children."""

import numpy as np

from dendrum._arrays import Ints
from dendrum._jit import inline
from dendrum.engine.grow.columns import clamp_codes, gather_all
from dendrum.engine.grow.splits import Split, Workspace
from dendrum.engine.simd import lanes


@inline
def partition(work: Workspace, split: Split, rows: Ints, spare: Ints) -> tuple[int, int, int]:
    """Put the left rows first. Return their number, and the codes on either side of the cut."""
    edges, codes = work.edges, work.codes[: len(rows)]
    missing = edges.starts[split.feature + 1] - edges.starts[split.feature]
    gather_all(work.columns, split.feature, rows, codes)
    if split.missing_left:
        clamp_codes(codes, 0, missing, missing, 0)
    cut = min(split.code, missing - 1)

    # Both sides stay in order, which keeps later reads of a column moving forwards in memory.
    n_left = n_right = 0
    left_highs, right_lows = lanes.full(0, np.int32), lanes.full(missing, np.int32)
    # The last lanes spill over the next node's rows.
    next_rows = lanes.load(rows, len(rows))
    for start in range(0, len(rows), lanes.LANES):
        present = lanes.first(len(rows) - start)
        some_rows, some = lanes.load(rows, start), lanes.load(codes, start)
        left = present & (some <= cut)
        n_left = _append(rows, n_left, lanes.bits(left), some_rows)
        n_right = _append(spare, n_right, lanes.bits(present) ^ lanes.bits(left), some_rows)
        left_highs = lanes.maximum(left_highs, lanes.where(left, some, 0))
        right_lows = lanes.minimum(right_lows, lanes.where(present ^ left, some, missing))
    for start in range(0, n_right, lanes.LANES):
        lanes.store(rows, n_left + start, lanes.load(spare, start))
    lanes.store(rows, len(rows), next_rows)
    return n_left, lanes.highest(left_highs), lanes.lowest(right_lows)


@inline
def _append(rows: Ints, end: int, chosen: int, some_rows: lanes.Lanes) -> int:
    lanes.store(rows, end, lanes.to_front(chosen, some_rows))
    return end + lanes.count(chosen)
