"""Grouping a node's codes into the buckets between which a cut may fall.

The three searches differ only here. Exact search gives each code a bucket. Histogram search fits
a few dozen buckets to the node's own range of codes, so deep nodes get exact cuts and tails
survive. Random search draws a threshold, with a bucket on each side.
"""

from typing import NamedTuple

import numpy as np

from dendrum._arrays import Floats, Ints
from dendrum._jit import inline, leading_zeros
from dendrum.engine.grow.columns import NO_CODE, last_at_most
from dendrum.engine.randomness import Stream, random_fraction
from dendrum.engine.simd import lanes

SEARCHES = ("histogram", "exact", "random")
HISTOGRAM, EXACT, RANDOM = range(3)

# A small node has as many buckets as one word has bits, to mark those in use.
FEW_BUCKETS = 64
MANY_BUCKETS = 256
# Looking up the values of this many codes is quicker than a binary search among all values.
_FEW_CODES = 128


class Buckets(NamedTuple):
    """A code's bucket is ``(code - low) >> shift``, up to ``last``.

    Missing values, if any, have the last bucket to themselves. ``zero`` is the code of the rows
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
def even_buckets(low: int, high: int, has_missing: bool, zero: int, limit: int) -> Buckets:
    """The narrowest buckets of which at most ``limit``, a power of two, hold the codes."""
    shift = max(0, leading_zeros(limit - 1) - leading_zeros((high - low) | 1))
    shift += ((high - low) >> shift) + has_missing >= limit
    return Buckets(low, shift, ((high - low) >> shift) + has_missing, has_missing, zero, np.nan)


@inline
def random_buckets(codes: Ints, exact: Buckets, values: Floats, stream: Stream) -> Buckets:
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
    return Buckets(cut, 0, 1 + exact.has_missing, exact.has_missing, zero, threshold)


@inline
def clamp_codes(codes: Ints, low: int, high: int, missing: int, for_missing: int) -> None:
    """Bring the codes into a range, except the missing one, which becomes ``for_missing``."""
    for first in range(0, len(codes), lanes.LANES):
        some = lanes.load(codes, first)
        clamped = lanes.minimum(lanes.maximum(some, low), high)
        lanes.store(codes, first, lanes.where(some == missing, for_missing, clamped))


@inline
def bucket_of(buckets: Buckets, code: int) -> int:
    """The bucket that holds a code."""
    return (code - buckets.low) >> (buckets.shift & 63)


@inline
def last_code_in(buckets: Buckets, bucket: int) -> int:
    """The highest code that a bucket could hold."""
    return buckets.low + ((bucket + 1) << buckets.shift) - 1
