"""What each row of a node adds to the sums of a cut.

The sums are 32-bit fixed-point numbers, called *channels*. They are stored in pairs, so that one
64-bit addition updates two of them. A row of weight 2 adds:

=======================================  =====================================================
One output, with a scaled target of 700  ``(2, 1400)``
Two classes, and the row has the second  ``(2, 2)``, as if its target were 1
Four classes, and the row has the last   ``(0, 0), (0, 2)``
=======================================  =====================================================

Each further output takes another pair. Where a leaf needs several rows, they are counted in the
lowest bits of the weight, or if there is no room for that, in channels of their own.
"""

from typing import NamedTuple, Self

import numpy as np

from dendrum._arrays import Floats, Ints, Longs
from dendrum._jit import by_type, inline, leading_zeros, trailing_zeros, widen
from dendrum.engine.criteria.means import scale_for
from dendrum.engine.criteria.objective import COPIES, NodeStats
from dendrum.engine.grow.row_wise.copies import RowCopies
from dendrum.simd import lanes
from dendrum.simd.lanes import LANES, WIDE, Lanes

# The most outputs or classes. With more, 16 bits could not address a histogram.
MAX_COLUMNS = 60
# The total weight of a node must be below 2 ** WEIGHT_BITS.
WEIGHT_BITS = 30
MERGED_BITS = 7
_LOW_HALF = 2**32 - 1


class Channels(NamedTuple):
    """Where a node's sums are, among the channels of its ``n_pairs`` pairs.

    The weighted targets are the channels ``range(first, 2 * n_pairs, step)``. The weight is the
    sum of ``range(0, weights_stop, step)``. The number of rows is in its lowest ``count_bits``
    bits, or is the sum of ``range(first_count, counts_stop, 2)``.

    Pair ``p`` of row ``i`` is ``pairs[p * stride + i]``. If ``stride`` is 0, a row has only the one
    pair that holds its class's channel. If the one pair ``is_merged``, its weights take only the
    lowest `MERGED_BITS` and its targets only the others, so that one number can sum both.
    """

    n_pairs: int
    first: int
    step: int
    weights_stop: int
    count_bits: int
    first_count: int
    counts_stop: int
    stride: int
    is_merged: bool


@inline
def one_pair(count_bits: int) -> Channels:
    """The usual layout: a weight and a weighted target."""
    return _pair_for_each_output(widen(1), count_bits, False, widen(1), False)


@inline
def _pair_for_each_output(
    n_pairs: int, count_bits: int, count_apart: bool, stride: int, is_merged: bool
) -> Channels:
    return Channels(
        n_pairs=n_pairs,
        first=1,
        step=2,
        weights_stop=1,
        count_bits=count_bits,
        first_count=2,
        counts_stop=3 * count_apart,
        stride=stride,
        is_merged=is_merged,
    )


class NodeRows(NamedTuple):
    """The rows' ``pairs``, also as ``halves``, and each channel's total over all of the rows.

    ``starts`` has 16 times the number of the pair that holds each row's class. For numbers it is
    scratch, or has each row's merged pair.
    """

    pairs: Longs
    halves: Ints
    starts: Ints
    totals: Longs

    @classmethod
    def allocate(cls, n_rows: int, pairs_of_row: int, n_pairs: int) -> Self:
        """One thread's arrays."""
        length = lanes.padded(n_rows)
        pairs = lanes.aligned(length * pairs_of_row, np.int64)
        starts = lanes.aligned(length, np.int32)
        return cls(pairs, pairs.view(np.int32), starts, np.zeros(2 * n_pairs, np.int64))


class Numbers(NamedTuple):
    """What a regression's targets need. ``deviations`` shares the memory of the pairs.

    If the search ``is_plain``, nothing depends on its gains or on a least weight, and it need not
    treat a weight of 3 as three rows. Small nodes then take shortcuts.
    """

    deviations: Floats
    is_plain: bool
    count_rows: bool
    rows: NodeRows

    @classmethod
    def allocate(cls, targets: Floats, n_outputs: int, count_rows: bool, is_plain: bool) -> Self:
        """One thread's arrays."""
        n_pairs = max(n_outputs, 1 + count_rows)
        rows = NodeRows.allocate(targets.shape[1], n_pairs, n_pairs)
        return cls(rows.pairs.view(np.float64), is_plain, count_rows, rows)


class Labels(NamedTuple):
    """Room to number a node's classes, and to total their weights."""

    channel_of_class: Ints
    class_weights: Longs
    count_rows: bool
    rows: NodeRows
    is_plain: bool = False

    @classmethod
    def allocate(cls, targets: Ints, n_classes: int, count_rows: bool) -> Self:
        """One thread's arrays."""
        rows = NodeRows.allocate(targets.shape[1], 1, n_classes)
        weights = np.zeros(2 * COPIES * n_classes, np.int64)
        return cls(np.zeros(n_classes, np.int32), weights, count_rows, rows)


Targets = Numbers | Labels


@by_type
def load_rows(
    targets: Targets, copies: RowCopies, start: int, n_rows: int
) -> tuple[NodeStats, Channels]:
    """Fill ``targets.rows`` for a node, unless it is pure.

    A cut's proxy gain is the sum over the channels of the squared gap that `scan` describes,
    divided by the product of the two sides' weights.
    """
    raise NotImplementedError


@inline
def _stats(n_sums: int, weight: int, unit: float) -> NodeStats:
    return NodeStats(n_sums, weight, n_sums == 0, 0.0, unit / weight, np.inf, 0.0, 1.0)


@inline
def _weights_from(copies: RowCopies, first: int, stop: int) -> Lanes:
    return lanes.where(lanes.first(stop - first), lanes.load(copies.weights, first), 0)


@inline
def _count_bits(count_rows: bool, n_rows: int, weight: int) -> int:
    """The bits that it takes to count the rows below their weight, or 0 if they don't fit."""
    bits = 64 - leading_zeros(n_rows)
    return bits if count_rows and (weight << bits) < (1 << WEIGHT_BITS) else 0


@load_rows.register(Numbers)
def _load_numbers(
    numbers: Numbers, copies: RowCopies, start: int, n_rows: int
) -> tuple[NodeStats, Channels]:
    _, halves, merged, totals = numbers.rows
    n_outputs, stride = len(copies.targets), n_rows + LANES
    if n_rows == 2 and n_outputs == 1 and numbers.is_plain:
        # Two rows need no sums, since any cut that parts them is best.
        differ = copies.targets[0, start] != copies.targets[0, start + 1]
        weight = widen(copies.weights[start]) + copies.weights[start + 1]
        return _stats(widen(differ), weight, 0.0), one_pair(widen(0))
    weight, spread = 0, 0.0
    for output in range(n_outputs):
        weight, output_spread = _deviations(
            numbers.deviations[output * stride :], copies, output, start, n_rows
        )
        spread = max(spread, output_spread)
    if spread == 0:
        return _stats(0, weight, 0.0), one_pair(widen(0))

    # The absolute deviations add up to less than 2 ** 30, so no sum of them overflows. Scaling by
    # their total, and not by their range, keeps an outlier from blurring the other rows.
    scale = scale_for(spread) * 2.0**-31
    bits = _count_bits(numbers.count_rows, n_rows, weight)
    count_apart = numbers.count_rows and bits == 0
    n_pairs = max(n_outputs, 1 + count_apart)
    is_merged = numbers.is_plain and n_pairs == 1 and (weight << bits) + n_rows < 2**MERGED_BITS
    target_bits = -(2**MERGED_BITS) if is_merged else -1
    for pair in range(n_pairs):
        lows = highs = lanes.full(0, np.int32)
        per_weight = 1 << bits if pair == 0 else 0
        per_row = bits > 0 if pair == 0 else count_apart and pair == 1
        for first in range(0, n_rows, LANES):
            at, some = pair * stride + first, _weights_from(copies, start + first, start + n_rows)
            low, high = some * per_weight + lanes.minimum(some, per_row), lanes.full(0, np.int32)
            if pair < n_outputs:
                high = (
                    lanes.convert(lanes.load(numbers.deviations, at) * scale, np.int32)
                    & target_bits
                )
            lanes.store(halves, 2 * at, lanes.interleave(low, high))
            if is_merged:
                lanes.store(merged, first, low | high)
            lows += low
            highs += high
        totals[2 * pair], totals[2 * pair + 1] = lanes.total(lows), lanes.total(highs)
    stats = _stats(1 + n_outputs, weight, 1 / (scale * scale * n_outputs))
    return stats, _pair_for_each_output(n_pairs, bits, count_apart, stride, is_merged)


@inline
def _deviations(
    out: Floats, copies: RowCopies, output: int, start: int, n_rows: int
) -> tuple[int, float]:
    """Store each row's weight times its distance from a typical target. Total that and weights."""
    targets = copies.targets[output, start:]
    a, b, c = targets[0], targets[n_rows >> 1], targets[n_rows - 1]
    # The median of three rows costs nothing, and is seldom an outlier.
    origin = max(min(a, b), min(max(a, b), c))
    weight, spread = lanes.full(0, np.int32), lanes.full(0, np.float64)
    for first in range(0, n_rows, LANES):
        some = _weights_from(copies, start + first, start + n_rows)
        deviations = (lanes.load(targets, first) - origin) * lanes.convert(some, np.float64)
        lanes.store(out, first, deviations)
        weight += some
        spread += lanes.maximum(deviations, 0 - deviations)
    return lanes.total(weight), lanes.total(spread)


@load_rows.register(Labels)
def _load_labels(
    labels: Labels, copies: RowCopies, start: int, n_rows: int
) -> tuple[NodeStats, Channels]:
    _, halves, _, totals = labels.rows
    weights = others = seen = seen_above = lanes.full(0, np.int32)
    classes = copies.targets[0, start:]
    one = classes[0]
    for first in range(0, n_rows, LANES):
        some = _weights_from(copies, start + first, start + n_rows)
        found = lanes.load(classes, first)
        # Each class has a bit, and those from 32 on are in a second word.
        bit = lanes.minimum(some, 1) << (found & 31)
        seen |= lanes.where(found > 31, 0, bit)
        seen_above |= lanes.where(found > 31, bit, 0)
        # In case the node has two classes, which is the rule deep in any tree.
        other = lanes.where(found == one, 0, some)
        lanes.store(halves, 2 * first, lanes.interleave(some, other))
        weights += some
        others += other
    present = (lanes.union(seen_above) << 32) | (lanes.union(seen) & _LOW_HALF)
    n_classes, weight = lanes.count(present), lanes.total(weights)
    if n_classes == 1:
        return _stats(0, weight, 0.0), one_pair(widen(0))
    bits = _count_bits(labels.count_rows, n_rows, weight)
    if n_classes > 2 or (labels.count_rows and bits == 0):
        return _stats(n_classes, weight, 1.0), _channel_for_each_class(
            labels, classes[:n_rows], present
        )
    for index in range(n_rows if bits else 0):
        halves[2 * index] = (halves[2 * index] << bits) | 1
    totals[0], totals[1] = (weight << bits) | (n_rows * (bits > 0)), lanes.total(others)
    return _stats(2, weight, 2.0), one_pair(bits)


@inline
def _channel_for_each_class(labels: Labels, classes: Ints, present: int) -> Channels:
    """Number the classes that are present, and move each row's weight to its class's channel."""
    _, halves, starts, totals = labels.rows
    n_rows, counted, n_channels = len(classes), widen(labels.count_rows), 0
    while present:
        labels.channel_of_class[trailing_zeros(present)] = n_channels
        present &= present - 1
        n_channels += 1 + counted
    n_channels += n_channels & 1
    for first in range(0, n_rows, LANES):
        weights = lanes.load_every(halves, 2 * first, 2)
        found = lanes.where(weights > 0, lanes.gather(labels.channel_of_class, classes, first), 0)
        is_odd, counts = (found & 1) == 1, lanes.minimum(weights, counted)
        low, high = lanes.where(is_odd, 0, weights), lanes.where(is_odd, weights, counts)
        lanes.store(halves, 2 * first, lanes.interleave(low, high))
        lanes.store(starts, first, (found >> 1) * WIDE)
        cells = found * COPIES + (lanes.numbers() & (COPIES - 1))
        for lane in range(LANES):
            labels.class_weights[cells[lane]] += weights[lane]
    for channel in range(n_channels):
        total = 0
        for at in range(COPIES * channel, COPIES * channel + COPIES):
            total += labels.class_weights[at]
            labels.class_weights[at] = 0
        totals[channel] = total
    # Only the sum of the counts is ever used, so one channel may hold all of their total.
    totals[1] += n_rows * counted
    return Channels(
        n_pairs=n_channels >> 1,
        first=0,
        step=1 + counted,
        weights_stop=n_channels,
        count_bits=0,
        first_count=1,
        counts_stop=n_channels * counted,
        stride=0,
        is_merged=False,
    )


class NodeSums(NamedTuple):
    """A node's rows and totals, and the least that each side of a cut must have."""

    rows: NodeRows
    layout: Channels
    weight: int
    n_rows: int
    min_weight: int
    min_rows: int
