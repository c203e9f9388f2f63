"""Drawing a threshold in every lane at once, for extra trees.

A threshold is uniform between a node's lowest and highest *value*, which ranks don't show. So here
a value's code is the bits of the float32 at or above it, as an integer that sorts as the floats do.
A cut is drawn among floats, compared as an integer, and is then the threshold itself.

Two values that would share a float32 still need two codes, so the higher is moved up a step::

    value     1.0    1.00000001    1.00000002    2.0
    code      c      c + 1         c + 2         c + 2 ** 23

A cut just below such a code may not be below its value, and is then looked up in the bin edges.
"""

from typing import NamedTuple

import numpy as np

from dendrum._arrays import Ints
from dendrum._jit import inline, kernel, widen
from dendrum.engine.binning.codes import BinEdges
from dendrum.model.sampling.randomness import LANE_BITS, Stream, random_lanes
from dendrum.simd import lanes
from dendrum.simd.lanes import Lanes

_SIGN = -(2**31)
_LARGEST_VALUE = 1e38
# If a code is moved by more than this share of its column's codes, cuts are no longer uniform.
_MAX_MOVE = 1 / 256


class FloatCodes(NamedTuple):
    """The ``codes``, laid out as the edges are, and the most that each feature has moved any."""

    codes: Ints
    slack: Ints


RANKS = FloatCodes(np.empty(0, np.int32), np.empty(0, np.int32))


def float_codes(edges: BinEdges) -> FloatCodes | None:
    """The codes for random cuts, or None if float32 is too coarse or too narrow for a column."""
    if max(-edges.lows.min(initial=0), edges.highs.max(initial=0)) > _LARGEST_VALUE:
        return None
    n_codes = np.diff(edges.starts)
    floats = FloatCodes(np.empty(len(edges.lows), np.int32), np.zeros(len(n_codes), np.int32))
    moves = np.zeros(len(n_codes), np.int32)
    _fill_codes(edges, floats, moves)
    return floats if (moves <= _MAX_MOVE * n_codes).all() else None


@kernel
def _fill_codes(edges: BinEdges, floats: FloatCodes, moves: Ints) -> None:
    for feature in range(len(moves)):
        code = _SIGN
        for at in range(edges.starts[feature], edges.starts[feature + 1]):
            own = _code_of(edges.highs[at])
            floats.codes[at] = code = max(own, code + 1)
            moves[feature] = max(moves[feature], code - own)
            slack = min(code - _code_of(edges.lows[at]), -_SIGN - 1)
            floats.slack[feature] = max(floats.slack[feature], slack)


@inline
def _code_of(value: float) -> int:
    rounded = np.float32(value)
    bits = widen(rounded.view(np.int32))
    return (_SIGN - bits if bits < 0 else bits) + (np.float64(rounded) < value)


@inline
def value_of(code: int) -> float:
    """The float that a code or a cut stands for."""
    return np.float64(np.int32(_SIGN - code if code < 0 else code).view(np.float32))


@inline
def _flip_negatives(some: Lanes) -> Lanes:
    """From the bits of floats to codes, or back. Negative floats sort the wrong way round."""
    return lanes.where(some > -1, some, _SIGN - some)


@inline
def draw_cuts(low: Lanes, high: Lanes, stream: Stream) -> Lanes:
    """In each lane, a code from ``low`` up to but not including ``high``, if they differ."""
    share = lanes.convert(random_lanes(stream), np.float32) * 2.0**-LANE_BITS
    lowest = lanes.bitcast(_flip_negatives(low), np.float32)
    drawn = lowest + share * (lanes.bitcast(_flip_negatives(high), np.float32) - lowest)
    cuts = _flip_negatives(lanes.bitcast(drawn, np.int32))
    return lanes.maximum(lanes.minimum(cuts, high - 1), low)
