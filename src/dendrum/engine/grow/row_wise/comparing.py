"""Summing the rows on the left of a few cuts, by comparing every row with every cut.

In a small node, each row is tried as the cut. Take three rows and two features::

            codes    weight        cuts     left weight
    row 0   [7, 2]     1          [7, 2]      [4, 1]
    row 1   [3, 5]     2    ->    [3, 5]      [2, 3]
    row 2   [4, 9]     1          [4, 9]      [3, 4]

That takes one comparison and two masked additions for each pair of rows, with no sorting, and
every cut is exact. It also serves features with few values, and the single cuts of extra trees.
"""

import numpy as np

from dendrum._arrays import Ints
from dendrum._jit import inline, onward, processor_has
from dendrum.engine.grow.row_wise.blocks import Block, Part, load_part
from dendrum.engine.grow.row_wise.targets import MERGED_BITS, NodeSums
from dendrum.simd import lanes
from dendrum.simd.lanes import WIDE, Lanes

# Only with AVX-512 is a mask of 16-bit lanes quick to apply to 32-bit sums.
_NARROW_MASKS = processor_has("avx512bw")


@inline
def sum_by_comparing(left: Ints, cuts: Ints, n_cuts: int, block: Block, node: NodeSums) -> None:
    """Put channel ``k`` of the cut at ``cuts[16 * c]`` at ``left[16 * (c * n_channels + k)]``."""
    first = 0
    while first < node.n_rows:
        part = load_part(block, first, True)
        if node.layout.is_merged:
            _take_merged(left, cuts, n_cuts, part, node)
        elif node.layout.stride:
            _take_pairs(left, cuts, n_cuts, part, node)
        else:
            _take_classes(left, cuts, n_cuts, part, node)
        first += part.n_rows


# All start from the totals and take away the rows on the right. Written the other way around,
# the compiler makes two instructions of each masked addition.


@inline
def _take_merged(left: Ints, cuts: Ints, n_cuts: int, part: Part, node: NodeSums) -> None:
    """As `_take_pairs`, in half the additions. So light a node is all one part."""
    merged, weight_bits = node.rows.starts, 2**MERGED_BITS - 1
    everything = lanes.full_wide(node.rows.totals[0] | node.rows.totals[1], np.int32)
    for index in range(0, n_cuts, 2):
        cut, next_cut = _load_cut(cuts, index, part), _load_cut(cuts, index + 1, part)
        sums = next_sums = everything
        for row in range(part.n_rows):
            codes = lanes.load_wide(part.codes, row * WIDE)
            sums = lanes.where(codes > cut, sums - merged[row], sums)
            next_sums = lanes.where(codes > next_cut, next_sums - merged[row], next_sums)
        out = onward(left, 2 * index * WIDE)
        lanes.store(out, 0, sums & weight_bits)
        lanes.store(out, WIDE, sums & ~weight_bits)
        lanes.store(out, 2 * WIDE, next_sums & weight_bits)
        lanes.store(out, 3 * WIDE, next_sums & ~weight_bits)


@inline
def _take_pairs(left: Ints, cuts: Ints, n_cuts: int, part: Part, node: NodeSums) -> None:
    """Every row has a share in every channel. Two cuts at a time keep the processor busy."""
    step, totals = 2 * node.layout.n_pairs * WIDE, node.rows.totals
    for pair in range(node.layout.n_pairs):
        halves = node.rows.halves[2 * (pair * node.layout.stride + part.first) :]
        all_low = lanes.full_wide(totals[2 * pair], np.int32)
        all_high = lanes.full_wide(totals[2 * pair + 1], np.int32)
        for index in range(0, n_cuts, 2):
            cut = _load_cut(cuts, index, part)
            next_cut = _load_cut(cuts, index + 1, part)
            at = index * step + 2 * pair * WIDE
            low, high, next_low, next_high = all_low, all_high, all_low, all_high
            if part.first:
                low, high = lanes.load_wide(left, at), lanes.load_wide(left, at + WIDE)
                next_low = lanes.load_wide(left, at + step)
                next_high = lanes.load_wide(left, at + step + WIDE)
            if n_cuts == 1:
                for row in range(part.n_rows):
                    low, high = _take_row(part, halves, row, cut, low, high)
            else:
                for row in range(part.n_rows):
                    low, high = _take_row(part, halves, row, cut, low, high)
                    next_low, next_high = _take_row(
                        part, halves, row, next_cut, next_low, next_high
                    )
            lanes.store(left, at, low)
            lanes.store(left, at + WIDE, high)
            lanes.store(left, at + step, next_low)
            lanes.store(left, at + step + WIDE, next_high)


@inline
def _load_cut(cuts: Ints, index: int, part: Part) -> Lanes:
    cut = lanes.load_wide(cuts, index * WIDE)
    if _NARROW_MASKS:
        return lanes.convert(cut, part.codes.dtype)
    return cut


@inline
def _take_row(
    part: Part, halves: Ints, row: int, cut: Lanes, low: Lanes, high: Lanes
) -> tuple[Lanes, Lanes]:
    right = lanes.load_wide(part.codes, row * WIDE) > cut
    low = lanes.where(right, low - halves[2 * row], low)
    return low, lanes.where(right, high - halves[2 * row + 1], high)


@inline
def _take_classes(left: Ints, cuts: Ints, n_cuts: int, part: Part, node: NodeSums) -> None:
    """A row is only in its class's channel, and in the next one if that counts the rows."""
    step = 2 * node.layout.n_pairs * WIDE
    for channel in range(0 if part.first else 2 * node.layout.n_pairs):
        total = lanes.full_wide(node.rows.totals[channel], np.int32)
        for index in range(n_cuts):
            lanes.store(left, index * step + channel * WIDE, total)
    for offset in range(node.layout.step):
        for row in range(part.n_rows):
            codes = lanes.load_wide(part.codes, row * WIDE)
            low = 2 * (part.first + row)
            half = offset + (node.rows.halves[low] == 0)
            start, amount = 2 * node.rows.starts[part.first + row], node.rows.halves[low + half]
            for index in range(n_cuts):
                at, cut = index * step + start + half * WIDE, lanes.load_wide(cuts, index * WIDE)
                sums = lanes.load_wide(left, at)
                lanes.store(left, at, lanes.where(codes > cut, sums - amount, sums))
