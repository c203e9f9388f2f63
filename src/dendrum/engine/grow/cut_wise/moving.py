"""Parting a node's rows, so that each side still has the rows of each class together.

Those that go left fill the node's place from its start, and the others from its end, which only
turns their order around. Rows move eight at a time, so a node takes along enough of the rows before
it to make full lanes. Those count as going left, which puts them back where they were.
"""

from typing import NamedTuple, Self

import numpy as np

from dendrum._arrays import Ints
from dendrum._jit import inline, onward, widen
from dendrum.engine.grow.cut_wise.table import LOWEST, MISSING, CodeReader, Codes
from dendrum.engine.grow.splits import Sides, Split
from dendrum.engine.grow.tree_buffer import Node
from dendrum.simd import lanes
from dendrum.simd.lanes import LANES

_FARTHEST = 2**16 - 1


class Moving(NamedTuple):
    """Copies of the ``rows`` and ``tags`` that are about to move, and their ``codes``."""

    rows: Ints
    tags: Ints
    codes: Codes

    @classmethod
    def allocate(cls, n_rows: int) -> Self:
        """One thread's arrays."""
        rows, tags = np.empty((2, lanes.padded(n_rows)), np.int32)
        return cls(rows, tags, np.empty(lanes.padded(n_rows), np.int16))


@inline
def count_before(node: Node) -> int:
    """The number of rows before a node that fill its lanes."""
    return (node.start - node.stop) & (LANES - 1)


@inline
def pick_up(
    moving: Moving, rows: Ints, tags: Ints, node: Node, reader: CodeReader, feature: int
) -> None:
    """Copy a node's rows, and gather their codes of one feature."""
    column = onward(reader.codes, feature * reader.feature_step)
    # With a constant for the step, the loop is compiled without multiplying.
    if reader.row_step == 1:
        _pick_up(moving, rows, tags, node, column, 1)
    else:
        _pick_up(moving, rows, tags, node, column, reader.row_step)


@inline
def _pick_up(moving: Moving, rows: Ints, tags: Ints, node: Node, column: Codes, step: int) -> None:
    first, at = node.start - count_before(node), 0
    while True:
        lanes.store(moving.codes, at, lanes.pick(column, rows, first + at, step))
        lanes.store(moving.rows, at, lanes.load(rows, first + at))
        lanes.store(moving.tags, at, lanes.load(tags, first + at))
        at += LANES
        if first + at >= node.stop:
            break


@inline
def put_down(moving: Moving, rows: Ints, tags: Ints, node: Node, split: Split) -> Sides:
    """Put the rows that were picked up on the two sides of a cut."""
    # Distances above the cut wrap around. So the right side has the low ones, and the nearest code
    # on the left has the highest.
    first_right = split.code + 1
    last_right = lanes.full(MISSING - split.missing_left - first_right, np.uint16)
    nearest, farthest = lanes.full(_FARTHEST, np.uint16), lanes.full(0, np.uint16)
    n_before = count_before(node)
    before = lanes.convert((lanes.numbers() - n_before) >> 31, np.uint16)
    at, left, right = 0, node.start - n_before, widen(node.stop)
    while True:
        distance = lanes.convert(lanes.load(moving.codes, at), np.uint16) - first_right
        nearest = lanes.minimum(nearest, distance | before)
        farthest = lanes.maximum(farthest, distance & (before ^ _FARTHEST))
        lefts = lanes.bits((distance | before) > last_right)
        some_rows = lanes.to_front(lefts, lanes.load(moving.rows, at))
        some_tags = lanes.to_front(lefts, lanes.load(moving.tags, at))
        lanes.store(rows, left, some_rows)
        lanes.store(tags, left, some_tags)
        lanes.store(rows, right - LANES, some_rows)
        lanes.store(tags, right - LANES, some_tags)
        left += lanes.count(lefts)
        right -= LANES - lanes.count(lefts)
        at, before = at + LANES, before & 0
        if left >= right:
            break
    below = split.code + lanes.highest(farthest) - _FARTHEST
    return Sides(
        left - node.start, below - LOWEST, first_right + lanes.lowest(nearest) - LOWEST, np.nan
    )
