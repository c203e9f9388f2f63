"""Finding the best cut in one block, by whichever way suits the node."""

from typing import NamedTuple, Self

import numpy as np

from dendrum._arrays import Ints
from dendrum._jit import by_type, inline, widen
from dendrum.engine.grow.row_wise.blocks import Block, Ranges, load_part
from dendrum.engine.grow.row_wise.comparing import sum_by_comparing
from dendrum.engine.grow.row_wise.histograms import (
    MAX_CUTS,
    ONE_TO_ONE,
    Histograms,
    codes_around,
    fit_bins,
    last_code_in,
    sum_by_histogram,
)
from dendrum.engine.grow.row_wise.random_cuts import draw_cuts
from dendrum.engine.grow.row_wise.scan import best_cut
from dendrum.engine.grow.row_wise.targets import NodeSums
from dendrum.model.sampling.randomness import Stream
from dendrum.simd import lanes
from dendrum.simd.lanes import WIDE

# Up to this many rows, trying each row as the cut is quicker than a histogram.
FEW_ROWS = 24
# With so few rows, it is not worth asking whether they have fewer values.
_FEWEST_ROWS = 6


class BlockSearch(NamedTuple):
    """Room for the ``cuts`` to try, for their ``left`` sums, and for histograms."""

    cuts: Ints
    left: Ints
    histograms: Histograms

    @classmethod
    def allocate(cls, n_pairs: int) -> Self:
        """One thread's arrays."""
        left = lanes.aligned(MAX_CUTS * 2 * n_pairs * WIDE, np.int32)
        return cls(lanes.aligned(MAX_CUTS * WIDE, np.int32), left, Histograms.allocate(n_pairs))


class RandomSearch(BlockSearch):
    """The search of extra trees, which tries one random cut of each feature."""


class LaneCut(NamedTuple):
    """In one lane, codes up to ``code`` go left. ``key`` and ``gain`` are a `Winner`'s."""

    key: int
    lane: int
    code: int
    missing_left: bool
    gain: float


@by_type
def search_block(
    search: BlockSearch, block: Block, ranges: Ranges, node: NodeSums, stream: Stream
) -> LaneCut:
    """The best cut among the active lanes."""
    spans = lanes.where(lanes.mask_wide(ranges.active), ranges.high - ranges.low, 0)
    widest = lanes.highest(spans) if node.n_rows > _FEWEST_ROWS else node.n_rows
    # Comparing costs about as much for each cut as a histogram does for each lane.
    few_values = widest <= lanes.count(ranges.active)
    if node.n_rows > FEW_ROWS and not few_values:
        return _search_histograms(search, block, ranges, node, stream)
    if widest < node.n_rows:
        for index in range(widest):
            lanes.store(search.cuts, index * WIDE, ranges.low + lanes.minimum(spans, index))
    else:
        part = load_part(block, widen(0), True)
        for row in range(node.n_rows):
            lanes.store(search.cuts, row * WIDE, lanes.load_wide(part.codes, row * WIDE))
    return _search_cuts(search, min(widest, node.n_rows), block, ranges, node, stream)


@search_block.register(RandomSearch)
def _search_at_random(
    search: RandomSearch, block: Block, ranges: Ranges, node: NodeSums, stream: Stream
) -> LaneCut:
    lanes.store(search.cuts, 0, draw_cuts(ranges.low, ranges.high, stream))
    return _search_cuts(search, widen(1), block, ranges, node, stream)


@inline
def _search_cuts(
    search: BlockSearch,
    n_cuts: int,
    block: Block,
    ranges: Ranges,
    node: NodeSums,
    stream: Stream,
) -> LaneCut:
    """Try the listed cuts, and one more that parts the missing values from all the others."""
    cuts, left, _ = search
    lanes.store(cuts, n_cuts * WIDE, ranges.high)
    n_cuts += (ranges.gaps & ranges.active) != 0
    sum_by_comparing(left, cuts, n_cuts, block, node)
    key, lane, index, missing_left, gain, _ = best_cut(left, n_cuts, ranges, node, stream)
    return LaneCut(key, lane, widen(cuts[index * WIDE + lane]), missing_left, gain)


@inline
def _search_histograms(
    search: BlockSearch, block: Block, ranges: Ranges, node: NodeSums, stream: Stream
) -> LaneCut:
    """Try a cut after each bin."""
    low, high = ranges.low, ranges.high
    while True:
        bins = fit_bins(low, high, ranges.active, node)
        sum_by_histogram(search.left, search.histograms, bins, block, ranges, node)
        n_cuts = bins.last + ((ranges.gaps & ranges.active) != 0)
        winner = best_cut(search.left, n_cuts, ranges, node, stream)
        # If no cut is allowed, an outlier may have crowded the other rows into one bin. So lanes
        # whose bins have several codes are searched again, where their left sides get heavy enough.
        coarse = lanes.bits(bins.scale != ONE_TO_ONE) & ranges.active
        if winner.key >= 0 or not coarse:
            is_bin = winner.cut < bins.last
            code = last_code_in(bins, winner.lane, winner.cut) if is_bin else ranges.missing
            return LaneCut(winner.key, winner.lane, code, winner.missing_left, winner.gain)
        low, high = codes_around(bins, winner.n_light, ranges)
        ranges = Ranges(coarse, ranges.gaps, ranges.low, ranges.high, ranges.missing)
