"""From the sums of a feature's cuts to their gains."""

import math
from typing import NamedTuple

import numpy as np

from dendrum._arrays import Ints, Longs
from dendrum._jit import inline
from dendrum.engine.grow.cut_wise.sums import RUN_STEP
from dendrum.simd import lanes
from dendrum.simd.lanes import Lanes

# As a share of the weight outside the largest class.
_LITTLE = 1 / 8
_MANTISSA_BITS = 23
_ROOT_OF_HALF = int(np.float32(math.sqrt(0.5)).view(np.int32))


class Rules(NamedTuple):
    """How a node's cuts are judged, and the least that each side must have."""

    is_entropy: bool
    n_rows: int
    min_rows: int
    min_weight: int


@inline
def cut_gains(right: Ints, totals: Longs, rules: Rules, gap_weight: int) -> Lanes:
    """Each cut's proxy gain, or -1 if it isn't allowed.

    If the missing values were moved to the left, ``gap_weight`` is theirs. A cut with nothing else
    on that side is refused, since it only mirrors another.
    """
    gains = _entropy(right, totals) if rules.is_entropy else _gini(right, totals)
    if max(rules.min_rows, rules.min_weight) > 1 or gap_weight:
        left_spare, right_spare = spare_on_sides(right, totals, rules, gap_weight)
        gains = lanes.where((left_spare | right_spare) > -1, gains, -1)
    # A cut with an empty side has divided 0 by 0, and NaN is never the larger.
    return lanes.maximum(lanes.full_wide(-1, np.float32), gains)


@inline
def spare_on_sides(
    right: Ints, totals: Longs, rules: Rules, gap_weight: int
) -> tuple[Lanes, Lanes]:
    """For the left side and the right, a number that is negative where it has too little."""
    n_runs = len(totals)
    weight = lanes.load_wide(right, (n_runs - 1) * RUN_STEP)
    left_spare = (totals[n_runs - 1] - max(rules.min_weight, gap_weight + 1)) - weight
    right_spare = weight - rules.min_weight
    if rules.min_rows > 1:
        count = lanes.load_wide(right, n_runs * RUN_STEP)
        # The bits of two numbers, joined, are negative if either is.
        left_spare |= (rules.n_rows - rules.min_rows) - count
        right_spare |= count - rules.min_rows
    return left_spare, right_spare


@inline
def move_gaps_left(right: Ints, n_entries: int, top_lane: int, moved: Ints) -> None:
    """Copy each cut's sums without the missing values, which are all that a `TOP` cut has."""
    for at in range(0, n_entries * RUN_STEP, RUN_STEP):
        lanes.store(moved, at, lanes.load_wide(right, at) - right[at + top_lane])


@inline
def is_nearly_clean(right: Ints, totals: Longs) -> bool:
    """Whether the first lane's cut parts some weight, but little, from the rest of its class."""
    apart = largest = right_before = total_before = 0
    for run in range(len(totals)):
        there, total = right[run * RUN_STEP] - right_before, totals[run] - total_before
        apart, largest = apart + min(there, total - there), max(largest, total)
        right_before, total_before = right_before + there, totals[run]
    return 0 < apart <= _LITTLE * (total_before - largest)


@inline
def gain_unit(is_entropy: bool, n_runs: int, weight: int) -> float:
    """What a proxy gain is multiplied by, to give the fall in impurity times the weight."""
    return 1.0 if is_entropy else (2.0 if n_runs == 2 else 1.0) / weight


@inline
def _gini(right: Ints, totals: Longs) -> Lanes:
    """The sum over the classes of ``gap ** 2 / (left_weight * right_weight)``.

    A class's gap is the node's weight times how much more of it lies on the right than its share.
    """
    last = len(totals) - 1
    weight, all_right = np.float32(totals[last]), lanes.load_wide(right, last * RUN_STEP)
    there, here = _floats(all_right), _floats(totals[last] - all_right)
    so_far = lanes.load_wide(right, 0)
    gap = _floats(so_far) * weight - there * np.float32(totals[0])
    squares = gap * gap
    # The gaps of two classes differ only in their sign.
    run = 1 if last > 1 else 2
    while run <= last:
        before, so_far = so_far, lanes.load_wide(right, run * RUN_STEP)
        gap = _floats(so_far - before) * weight - there * np.float32(totals[run] - totals[run - 1])
        squares += gap * gap
        run += 1
    return squares / (here * there)


@inline
def _entropy(right: Ints, totals: Longs) -> Lanes:
    """The sum over the classes and sides of ``weight * log2(share on the side / share in all)``."""
    last = len(totals) - 1
    weight, all_right = np.float32(totals[last]), lanes.load_wide(right, last * RUN_STEP)
    per_there, per_here = weight / _floats(all_right), weight / _floats(totals[last] - all_right)
    bits, before, total_before = lanes.full_wide(0, np.float32), lanes.full_wide(0, np.int32), 0
    for run in range(last + 1):
        so_far, total = lanes.load_wide(right, run * RUN_STEP), totals[run] - total_before
        there, here = _floats(so_far - before), _floats(total - (so_far - before))
        per_total = np.float32(1) / np.float32(total)
        on_right = there * _log2(there * per_there * per_total)
        bits += on_right + here * _log2(here * per_here * per_total)
        before, total_before = so_far, totals[run]
    # Rounding can take a gain of 0 below that.
    return lanes.where(per_there + per_here > np.finfo(np.float32).max, -1, lanes.maximum(bits, 0))


@inline
def _log2(values: Lanes) -> Lanes:
    """Logarithms to seven digits, with the same bits on every processor. That of 0 is finite."""
    bits = lanes.bitcast(values, np.int32)
    exponent = (bits - _ROOT_OF_HALF) >> _MANTISSA_BITS
    near_one = lanes.bitcast(bits - (exponent << _MANTISSA_BITS), np.float32)
    # log((1 + z) / (1 - z)) is 2 (z + z^3 / 3 + z^5 / 5 + ...), and here z is below 0.18.
    z = (near_one - 1) / (near_one + 1)
    square, unit = z * z, 2 / math.log(2)
    series = unit + square * (unit / 3 + square * (unit / 5 + square * (unit / 7)))
    return _floats(exponent) + z * series


@inline
def _floats(integers: Lanes) -> Lanes:
    return lanes.convert(integers, np.float32)
