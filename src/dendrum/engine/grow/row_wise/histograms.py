"""Summing the rows on the left of evenly spaced cuts, with a histogram for each lane.

Each node fits its own bins. If a lane's codes run from 1,000 to 1,639, then 64 bins take about ten
codes each. Deeper nodes have narrower ranges, so their bins end up with one code each, which is
exact. One pass over the rows fills the histograms of all lanes, and their running totals are the
left sums of the cut after each bin.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Ints, Longs
from dendrum._jit import inline, trailing_zeros, widen
from dendrum.engine.grow.row_wise.blocks import Block, Ranges, load_part
from dendrum.engine.grow.row_wise.copies import Codes
from dendrum.engine.grow.row_wise.targets import NodeSums
from dendrum.simd import lanes
from dendrum.simd.lanes import LANES, WIDE, Lanes

MAX_BINS = 256
# Rounding may add a bin, and the missing values have one of their own.
MAX_CUTS = MAX_BINS + 2
# The scale that gives each code a bin of its own.
ONE_TO_ONE = 2**16 - 1
_ROWS_AT_ONCE = 128


class Histograms(NamedTuple):
    """Bin ``b`` has pair ``p`` of its lanes at ``sums[16 * (b * n_pairs + p)]``.

    The sums are zero between uses. ``cells`` has the index there of each lane of some rows.
    """

    sums: Longs
    cells: NDArray[np.uint16]

    @classmethod
    def allocate(cls, n_pairs: int) -> Self:
        """One thread's arrays."""
        sums = lanes.aligned(MAX_CUTS * n_pairs * WIDE, np.int64)
        return cls(sums, lanes.aligned(_ROWS_AT_ONCE * WIDE, np.uint16))


class Bins(NamedTuple):
    """In each lane, a code's bin is ``(code - low + 1) * scale >> 16``, from 0 up to ``last``."""

    low: Lanes
    scale: Lanes
    last: int


@inline
def fit_bins(low: Lanes, high: Lanes, active: int, node: NodeSums) -> Bins:
    """Bins that cover the codes from ``low`` to ``high`` in each active lane."""
    # Scanning a bin costs as much as adding a row, so smaller nodes get fewer bins.
    n_pairs = node.layout.n_pairs
    n_bins = 32 if node.n_rows < 128 else 64
    n_bins = MAX_BINS if node.n_rows >= 2048 * n_pairs and n_pairs <= 8 else n_bins
    n_codes = lanes.convert(lanes.where(lanes.mask_wide(active), high - low, 0), np.int32) + 1
    scale = lanes.convert(n_bins * 2.0**16 / lanes.convert(n_codes + 1, np.float32), np.int32)
    scale = lanes.where(n_codes > n_bins, scale, ONE_TO_ONE)
    return Bins(low, lanes.convert(scale, np.uint16), lanes.highest(n_codes * scale) >> 16)


@inline
def last_code_in(bins: Bins, lane: int, bin_idx: int) -> int:
    """The highest code that a bin could hold."""
    return widen(bins.low[lane]) - 1 + (((bin_idx + 1) << 16) - 1) // widen(bins.scale[lane])


@inline
def codes_around(bins: Bins, cut: Lanes, ranges: Ranges) -> tuple[Lanes, Lanes]:
    """The range of the two bins beside a cut, with a margin for rounding."""
    low, high = lanes.convert(bins.low, np.int32), lanes.convert(ranges.high, np.int32)
    width, before = 2.0**16 / lanes.convert(bins.scale, np.float32), lanes.convert(cut, np.float32)
    start = lanes.minimum(low + lanes.maximum(lanes.convert(before * width, np.int32) - 2, 0), high)
    stop = lanes.minimum(low + lanes.convert((before + 2) * width, np.int32) + 1, high)
    return lanes.convert(start, np.uint16), lanes.convert(stop, np.uint16)


@inline
def sum_by_histogram(
    left: Ints, histograms: Histograms, bins: Bins, block: Block, ranges: Ranges, node: NodeSums
) -> None:
    """Put channel ``k`` of the cut after bin ``b`` at ``left[16 * (b * n_channels + k)]``."""
    sums, step, first = histograms.sums, node.layout.n_pairs * WIDE, 0
    while first < node.n_rows:
        part = load_part(block, first, True)
        for start in range(0, part.n_rows, _ROWS_AT_ONCE):
            in_full_lanes = (part.n_rows - start + LANES - 1) & -LANES
            cells = histograms.cells[: min(in_full_lanes, _ROWS_AT_ONCE) * WIDE]
            _find_cells(cells, bins, ranges, part.codes[start * WIDE :], step)
            _add_rows(sums, cells, node, first + start, ranges.active)
        first += part.n_rows

    empty = lanes.full_wide(0, np.int64)
    for pair in range(0, step, WIDE):
        low = high = lanes.full_wide(0, np.int32)
        for bin_idx in range(bins.last + 1):
            at = bin_idx * step + pair
            both = lanes.load_wide(sums, at)
            lanes.store(sums, at, empty)
            low += lanes.convert(both, np.int32)
            high += lanes.convert(both >> 32, np.int32)
            lanes.store(left, 2 * at, low)
            lanes.store(left, 2 * at + WIDE, high)
        # The missing values have the bin after the last, and their sums follow from the totals.
        lanes.store(sums, (bins.last + 1) * step + pair, empty)


@inline
def _find_cells(cells: Codes, bins: Bins, ranges: Ranges, codes: Codes, step: int) -> None:
    low, scale = lanes.doubled(bins.low), lanes.doubled(bins.scale)
    for at in range(0, len(cells), 2 * WIDE):
        heights = lanes.maximum(lanes.load_double(codes, at), low) - (low - 1)
        lanes.store(cells, at, lanes.minimum(lanes.multiply_high(heights, scale), bins.last) * step)
    if ranges.gaps & ranges.active:
        for at in range(0, len(cells), 2 * WIDE):
            present = lanes.load_double(codes, at) != ranges.missing
            found = lanes.where(present, lanes.load_double(cells, at), (bins.last + 1) * step)
            lanes.store(cells, at, found)


@inline
def _add_rows(sums: Longs, cells: Codes, node: NodeSums, first: int, active: int) -> None:
    """Add the rows from ``first`` on to their cells."""
    stride, n_rows = node.layout.stride, len(cells) // WIDE
    for pair in range(node.layout.n_pairs):
        pair_sums, pairs = sums[pair * WIDE :], node.rows.pairs[pair * stride + first :]
        for row in range(0, n_rows, LANES):
            _add_eight(pair_sums, cells[row * WIDE :], pairs[row:], active)


@inline
def _add_eight(sums: Longs, cells: Codes, pairs: Longs, active: int) -> None:
    # Read once, these stay in registers for all the lanes.
    some = pairs[0], pairs[1], pairs[2], pairs[3], pairs[4], pairs[5], pairs[6], pairs[7]
    while active:
        lane = trailing_zeros(active)
        active &= active - 1
        lane_sums, lane_cells = sums[lane:], cells[lane:]
        for row in range(LANES):
            lane_sums[lane_cells[row * WIDE]] += some[row]
