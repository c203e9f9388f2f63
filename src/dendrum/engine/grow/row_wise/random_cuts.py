"""Drawing a threshold in every lane at once, for extra trees.

A threshold is uniform between a node's lowest and highest *value*, which ranks don't show. So the
codes are spread out in proportion to the values. Spread over 100 steps, the values
``[0.0, 0.1, 0.1001, 1.0]`` would get the codes ``[0, 11, 12, 103]``: each value's place in the
range, plus its rank, which keeps close values apart. A random integer is then a random threshold.
"""

import numpy as np

from dendrum._arrays import Ints
from dendrum._jit import inline, kernel
from dendrum.engine.binning.codes import BinEdges
from dendrum.engine.randomness import LANE_BITS, Stream, random_lanes
from dendrum.engine.simd import lanes
from dendrum.engine.simd.lanes import Lanes

_STEPS = 2**30
# With more codes, a place plus a rank would not fit in 32 bits.
MAX_SPREAD_CODES = 2**29


def spread_codes(edges: BinEdges) -> Ints:
    """The spread form of each code, laid out as the edges are."""
    spread = np.empty(len(edges.lows), np.int32)
    _spread(edges, spread)
    return spread


@kernel
def _spread(edges: BinEdges, spread: Ints) -> None:
    for feature in range(len(edges.starts) - 1):
        values = edges.lows[edges.starts[feature] : edges.starts[feature + 1]]
        for code in range(len(values)):
            # Halving first can't overflow.
            span = values[-1] / 2 - values[0] / 2
            place = int((values[code] / 2 - values[0] / 2) / span * _STEPS) if span else 0
            spread[edges.starts[feature] + code] = place + code


@inline
def draw_cuts(low: Lanes, high: Lanes, stream: Stream) -> Lanes:
    """In each lane, a code from ``low`` up to but not including ``high``, if they differ."""
    share = lanes.convert(random_lanes(stream), np.float32) * 2.0**-LANE_BITS
    offset = lanes.convert(share * lanes.convert(high - low, np.float32), np.int32)
    return lanes.maximum(lanes.minimum(low + offset, high - 1), low)
