"""Grouping a node's codes into the bins between which a cut may fall.

The three searches differ only here. Exact search gives each code a bin of its own, and random
search draws a threshold with one bin on each side.

In histogram search each node chooses its own bins. If its codes run from 1,000 to 1,255, then
``(code - 1000) >> 2`` gives 64 bins. Deeper nodes have narrower ranges, so their bins end up
exact, and the tails of a column are never lost in one wide bin.
"""

from typing import NamedTuple

import numpy as np

from dendrum._arrays import Floats, Ints
from dendrum._jit import inline, leading_zeros
from dendrum.engine.grow.gathering import NO_CODE, last_at_most
from dendrum.model.sampling.randomness import Stream, random_fraction
from dendrum.simd import lanes

# A small node has as many bins as one word has bits, to mark those in use.
FEW_BINS = 64
MANY_BINS = 256
# Looking up the values of this many codes is quicker than a binary search among all values.
_FEW_CODES = 128


class Bins(NamedTuple):
    """A code's bin is ``(code - low) >> shift``, up to ``last``.

    Missing values, if any, have the last bin to themselves. ``zero`` is the code of the rows
    that a sparse table doesn't list. ``threshold`` is NaN unless it was drawn at random.
    """

    low: int
    shift: int
    last: int
    has_missing: bool
    zero: int
    threshold: float


@inline
def highest_present(codes: Ints, zero: int, missing: int) -> int:
    """The highest code other than the missing one."""
    highs = lanes.full(zero, np.int32)
    for first in range(0, len(codes), lanes.LANES):
        some = lanes.load(codes, first)
        highs = lanes.maximum(highs, lanes.where(some == missing, NO_CODE, some))
    return lanes.highest(highs)


@inline
def even_bins(low: int, high: int, has_missing: bool, zero: int, limit: int) -> Bins:
    """The narrowest bins of which at most ``limit``, a power of two, hold the codes."""
    shift = max(0, leading_zeros(limit - 1) - leading_zeros((high - low) | 1))
    shift += ((high - low) >> shift) + has_missing >= limit
    return Bins(low, shift, ((high - low) >> shift) + has_missing, has_missing, zero, np.nan)


@inline
def random_bins(codes: Ints, exact: Bins, values: Floats, stream: Stream) -> Bins:
    """Draw a threshold within the node's range. The codes must then be clamped to its two sides."""
    low, high = exact.low, exact.low + exact.last - exact.has_missing
    if low == high:
        return exact
    share = random_fraction(stream)
    threshold = values[low] * (1 - share) + values[high] * share
    if not values[low] <= threshold < values[high]:
        threshold = values[low]
    if len(codes) > _FEW_CODES or exact.has_missing or exact.zero != NO_CODE:
        cut = last_at_most(values, low, high, threshold)
    else:
        below = lanes.full(low, np.int32)
        for first in range(0, len(codes), lanes.LANES):
            left = lanes.gather(values, codes, first) <= threshold
            below = lanes.maximum(below, lanes.where(left, lanes.load(codes, first), 0))
        cut = lanes.highest(below)
    zero = NO_CODE if exact.zero == NO_CODE else cut + (exact.zero > cut)
    return Bins(cut, 0, 1 + exact.has_missing, exact.has_missing, zero, threshold)


@inline
def bin_of(bins: Bins, code: int) -> int:
    """The bin that holds a code."""
    return (code - bins.low) >> (bins.shift & 63)


@inline
def last_code_in(bins: Bins, bin_idx: int) -> int:
    """The highest code that a bin could hold."""
    return bins.low + ((bin_idx + 1) << bins.shift) - 1
