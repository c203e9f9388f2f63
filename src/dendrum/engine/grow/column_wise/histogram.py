"""Finding a feature's best cut from a histogram of the node's rows."""

import numpy as np

from dendrum._arrays import Ints, Longs
from dendrum._jit import inline, trailing_zeros
from dendrum.engine.criteria.objective import (
    COPIES,
    NodeStats,
    Objective,
    add_lanes,
    pair_lanes,
    proxy_gain,
    weight_of,
)
from dendrum.engine.grow.column_wise.bins import FEW_BINS, MANY_BINS, Bins, bin_of, last_code_in
from dendrum.engine.grow.column_wise.cuts import (
    MAX_HISTOGRAM_SUMS,
    Cut,
    SearchBuffers,
    SplitConstraints,
    constrain,
    no_cut,
)
from dendrum.engine.grow.gathering import NO_CODE
from dendrum.simd import lanes


@inline
def suits_histogram(bins: Bins, stats: NodeStats, n_rows: int) -> bool:
    """Whether a histogram can hold these bins, and would be the quicker way."""
    room = MANY_BINS if n_rows >= FEW_BINS else FEW_BINS
    return bins.last < room and stats.n_sums <= MAX_HISTOGRAM_SUMS and bins.zero == NO_CODE


@inline
def histogram_cut(
    objective: Objective,
    buffers: SearchBuffers,
    codes: Ints,
    bins: Bins,
    stats: NodeStats,
    constraints: SplitConstraints,
) -> Cut:
    """Sum the rows into their bins, then move the bins to the left side one by one."""
    is_plain = stats.n_sums == 2 and not (constraints.active or bins.has_missing)
    if is_plain and bins.last == 1:
        return _only_cut(objective, buffers, codes, last_code_in(bins, 0))
    in_use = _fill(objective, buffers.histogram, codes, bins, stats.n_sums)
    if is_plain:
        return _scan_pairs(objective, buffers, bins.last, in_use)
    if constraints.min_rows > 1:
        for code in codes:
            buffers.bin_rows[bin_of(bins, code)] += 1
    return _scan(objective, buffers, bins, in_use, stats, constraints)


@inline
def _scan(
    objective: Objective,
    buffers: SearchBuffers,
    bins: Bins,
    in_use: int,
    stats: NodeStats,
    constraints: SplitConstraints,
) -> Cut:
    """Try a cut after each bin, with missing values on either side, and empty the histogram."""
    histogram, n_sums, last = buffers.histogram, stats.n_sums, bins.last
    # The bin `top` always stays on the right, so that side is never empty.
    top, best = last, no_cut()
    for missing_left in range(1 + bins.has_missing):
        n_left = buffers.bin_rows[last] * missing_left
        for i in range(n_sums):
            buffers.side[i] = histogram[last * n_sums + i] * missing_left
        if missing_left:
            top = _previous_in_use(objective, buffers, last, n_sums)
        # The last pass empties the bins as it goes.
        keep = -1 if missing_left < bins.has_missing else 0
        for first in range(0, top, FEW_BINS):
            pending = _below(in_use, top - first)
            while pending:
                bin_idx = first + trailing_zeros(pending)
                pending &= pending - 1
                gain = _take_bin(objective, buffers, bin_idx, n_sums, keep)
                cut = Cut(gain, bin_idx, missing_left == 1, 0.0)
                if constraints.active:
                    n_left += buffers.bin_rows[bin_idx]
                    buffers.bin_rows[bin_idx] &= keep
                    if gain > best.gain:
                        cut = constrain(objective, buffers, stats, constraints, cut, n_left, 1)
                best = cut if cut.gain > best.gain else best
    for i in range(n_sums):
        histogram[top * n_sums + i] = histogram[last * n_sums + i] = 0
    buffers.bin_rows[top] = buffers.bin_rows[last] = 0
    return best


@inline
def _only_cut(objective: Objective, buffers: SearchBuffers, codes: Ints, highest_left: int) -> Cut:
    """Two bins, as in extra trees and yes-or-no columns, need no histogram."""
    firsts = seconds = lanes.full(0, np.int64)
    for first in range(0, len(codes), lanes.LANES):
        left, pair = lanes.load(codes, first) <= highest_left, pair_lanes(objective, first)
        firsts += lanes.where(left, pair[0], 0)
        seconds += lanes.where(left, pair[1], 0)
    side = (lanes.total(firsts), lanes.total(seconds))
    totals = (buffers.totals[0], buffers.totals[1])
    return Cut(proxy_gain(objective, side, totals, 2), 0, False, 0.0)


@inline
def _fill(objective: Objective, histogram: Longs, codes: Ints, bins: Bins, n_sums: int) -> int:
    """Add each row to its bin. Return a word with bit ``bin_idx % 64`` set for those in use."""
    n_cells = (bins.last + 1) * n_sums
    stride = n_cells if len(codes) >= COPIES * n_cells else 0
    copies, in_use = (lanes.numbers() & (COPIES - 1)) * stride, lanes.full(0, np.int64)
    # Lanes without a row add nothing, but would still hold up a bin in use.
    elsewhere = (lanes.numbers() + FEW_BINS) * n_sums
    for output in range(len(objective.targets)):
        for first in range(0, len(codes), lanes.LANES):
            bin_idx = (lanes.load(codes, first) - bins.low) >> bins.shift
            in_use |= 1 << lanes.convert(bin_idx & (FEW_BINS - 1), np.int64)
            at = lanes.where(lanes.first(len(codes) - first), bin_idx * n_sums + copies, elsewhere)
            add_lanes(objective, histogram, at, first, output)
    for cell in range(stride):
        for copy in range(1, COPIES):
            histogram[cell] += histogram[copy * stride + cell]
            histogram[copy * stride + cell] = 0
    return lanes.union(in_use)


@inline
def _below(word: int, n_bits: int) -> int:
    return word if n_bits >= FEW_BINS else word & ((1 << n_bits) - 1)


@inline
def _scan_pairs(objective: Objective, buffers: SearchBuffers, last: int, in_use: int) -> Cut:
    """The usual case, two sums and nothing to check, runs in registers."""
    histogram, totals = buffers.histogram, (buffers.totals[0], buffers.totals[1])
    side, best, best_bin = (0, 0), -np.inf, -1
    for first in range(0, last, FEW_BINS):
        pending = _below(in_use, last - first)
        while pending:
            bin_idx = first + trailing_zeros(pending)
            pending &= pending - 1
            side = side[0] + histogram[2 * bin_idx], side[1] + histogram[2 * bin_idx + 1]
            histogram[2 * bin_idx] = histogram[2 * bin_idx + 1] = 0
            candidate = proxy_gain(objective, side, totals, 2)
            best_bin = bin_idx if candidate > best else best_bin
            best = candidate if candidate > best else best
    histogram[2 * last] = histogram[2 * last + 1] = 0
    return Cut(best, best_bin, False, 0.0)


@inline
def _take_bin(
    objective: Objective, buffers: SearchBuffers, bin_idx: int, n_sums: int, keep: int
) -> float:
    """Move a bin to the left side, and return the proxy gain of the cut after it."""
    # A number of sums that the compiler knows turns the loops over them into straight code.
    if n_sums == 2:
        return _take_sums(objective, buffers, bin_idx, 2, keep)
    if n_sums == 3:
        return _take_sums(objective, buffers, bin_idx, 3, keep)
    if n_sums == 4:
        return _take_sums(objective, buffers, bin_idx, 4, keep)
    return _take_sums(objective, buffers, bin_idx, n_sums, keep)


@inline
def _take_sums(
    objective: Objective, buffers: SearchBuffers, bin_idx: int, n_sums: int, keep: int
) -> float:
    for i in range(n_sums):
        amount = buffers.histogram[bin_idx * n_sums + i]
        buffers.side[i] += amount
        buffers.histogram[bin_idx * n_sums + i] = amount & keep
    return proxy_gain(objective, buffers.side, buffers.totals, n_sums)


@inline
def _previous_in_use(
    objective: Objective, buffers: SearchBuffers, bin_idx: int, n_sums: int
) -> int:
    bin_idx -= 1
    while weight_of(objective, buffers.histogram[bin_idx * n_sums :], n_sums) == 0:
        bin_idx -= 1
    return bin_idx
