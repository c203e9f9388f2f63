"""From the left sums of some cuts to the best cut of each lane, and of all lanes.

A cut lowers the squared error by ``gap ** 2 / (left_weight * right_weight * weight)``, where
``gap`` is ``left_sum * right_weight - right_sum * left_weight``. With targets 1, 1 | 4, 6 the gap
is 2 * 2 - 10 * 2 = -16, and the gain is 256 / (2 * 2 * 4) = 16. This form rounds alike for either
side, so two features that part the rows alike tie exactly.
"""

from typing import NamedTuple

import numpy as np

from dendrum._arrays import Ints
from dendrum._jit import inline, widen
from dendrum.engine.grow.row_wise.blocks import Ranges
from dendrum.engine.grow.row_wise.targets import Channels, NodeSums, one_pair
from dendrum.model.sampling.randomness import Stream, random_lots
from dendrum.simd import lanes
from dendrum.simd.lanes import WIDE, Lanes

# Gains that differ only in this many last bits are equal but for rounding.
_ROUNDING_BITS = 4
_LOT_BITS = 16


class Winner(NamedTuple):
    """The best of the cuts: its lane, its index among them, and its proxy gain.

    ``key`` orders winners as their gains do, and is negative if no cut is allowed. ``n_light``
    counts each lane's cuts that leave too little on their left.
    """

    key: int
    lane: int
    cut: int
    missing_left: bool
    gain: float
    n_light: Lanes


@inline
def best_cut(left: Ints, n_cuts: int, ranges: Ranges, node: NodeSums, stream: Stream) -> Winner:
    """Try missing values on either side of each cut. If there are any, the last cut parts them."""
    gain, cut = lanes.full_wide(-1, np.float32), lanes.full_wide(0, np.int32)
    n_light, to_left = cut, 0
    for missing_left in range(2 if ranges.gaps & ranges.active else 1):
        if missing_left:
            _move_missing_left(left, n_cuts, node)
        # A layout that the compiler knows turns the loops over channels into straight code.
        if node.layout.n_pairs == 1:
            found = _scan(left, n_cuts, node, one_pair(node.layout.count_bits))
        else:
            found = _scan(left, n_cuts, node, node.layout)
        better = found[0] > gain
        gain, cut = lanes.where(better, found[0], gain), lanes.where(better, found[1], cut)
        n_light, to_left = (n_light, lanes.bits(better)) if missing_left else (found[2], 0)

    rounded = lanes.bitcast(gain, np.int32) >> _ROUNDING_BITS
    rounded = lanes.where(lanes.mask_wide(ranges.active), rounded, -1)
    top = lanes.highest(rounded)
    # Ties are broken at random, or small nodes, where they are the rule, would favour some lanes.
    lot = lanes.highest(lanes.where(rounded == top, random_lots(stream), 0))
    key, lane = (top << _LOT_BITS) | lot, lot & (WIDE - 1)
    missing_left = ((to_left >> lane) & 1) == 1
    return Winner(key, lane, widen(cut[lane]), missing_left, np.float64(gain[lane]), n_light)


@inline
def _scan(left: Ints, n_cuts: int, node: NodeSums, layout: Channels) -> tuple[Lanes, Lanes, Lanes]:
    """Each lane's best gain or -1, the first cut that has it, and the number that are too light."""
    best = lanes.full_wide(-1, np.float32)
    best_cut = n_light = lanes.full_wide(0, np.int32)
    totals, n_channels = node.rows.totals, 2 * layout.n_pairs
    first_total, is_limited = totals[layout.first], max(node.min_weight, node.min_rows) > 1
    for cut in range(n_cuts):
        at = cut * n_channels * WIDE
        weight = _add_channels(left, at, 0, layout.weights_stop, layout.step)
        here = lanes.convert(weight, np.float32)
        if is_limited:
            weight, left_spare, right_spare = _check_limits(left, at, weight, node, layout)
            n_light -= left_spare >> 31
            allowed = (left_spare | right_spare) > -1
            here = lanes.where(allowed, lanes.convert(weight, np.float32), np.nan)
        there = lanes.convert(node.weight - weight, np.float32)
        squares = _squared_gap(left, at + layout.first * WIDE, first_total, here, there)
        channel = layout.first + layout.step
        while channel < n_channels:
            squares += _squared_gap(left, at + channel * WIDE, totals[channel], here, there)
            channel += layout.step
        # A cut that is not allowed, or that has an empty side, gets NaN and never wins. Joining
        # masks would say the same, but is slow without AVX-512.
        gain = squares / (here * there)
        best, best_cut = lanes.maximum(best, gain), lanes.where(gain > best, cut, best_cut)
    return best, best_cut, n_light


@inline
def _check_limits(
    left: Ints, at: int, weight: Lanes, node: NodeSums, layout: Channels
) -> tuple[Lanes, Lanes, Lanes]:
    """The left weight without the count, and for each side a number below 0 if it is too small."""
    count, weight = weight & ((1 << layout.count_bits) - 1), weight >> layout.count_bits
    if layout.counts_stop:
        count = _add_channels(left, at, layout.first_count, layout.counts_stop, 2)
    # Rows are counted only if a side needs more than one.
    min_rows = node.min_rows * (node.min_rows > 1)
    # The bits of two numbers, joined, are negative if either is.
    left_spare = (weight - node.min_weight) | (count - min_rows)
    right_spare = (node.weight - node.min_weight - weight) | (node.n_rows - min_rows - count)
    return weight, left_spare, right_spare


@inline
def _add_channels(left: Ints, at: int, channel: int, stop: int, step: int) -> Lanes:
    total = lanes.load_wide(left, at + channel * WIDE)
    while channel + step < stop:
        channel += step
        total += lanes.load_wide(left, at + channel * WIDE)
    return total


@inline
def _squared_gap(left: Ints, at: int, total: int, here: Lanes, there: Lanes) -> Lanes:
    sums = lanes.load_wide(left, at)
    gap = lanes.convert(sums, np.float32) * there - lanes.convert(total - sums, np.float32) * here
    return gap * gap


@inline
def _move_missing_left(left: Ints, n_cuts: int, node: NodeSums) -> None:
    """Add the missing values to each cut's left sums. They are all that the last cut leaves out."""
    step = 2 * node.layout.n_pairs * WIDE
    for channel in range(2 * node.layout.n_pairs):
        present = lanes.load_wide(left, (n_cuts - 1) * step + channel * WIDE)
        missing = node.rows.totals[channel] - present
        for cut in range(n_cuts):
            at = cut * step + channel * WIDE
            lanes.store(left, at, lanes.load_wide(left, at) + missing)
