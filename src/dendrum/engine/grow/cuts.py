"""Finding one feature's best cut, by a histogram or by a sweep over sorted rows.

Both ways consider the same cuts and break ties alike, in favour of missing values to the right
and then of the lowest cut. So the way that is taken changes the time, and never the tree.
"""

from typing import Any, NamedTuple

import numpy as np

from dendrum._arrays import Ints, Longs
from dendrum._jit import inline, trailing_zeros
from dendrum.engine.criteria.interface import (
    COPIES,
    Summary,
    add,
    add_lanes,
    pair_lanes,
    predictions,
    score,
    weight_of,
)
from dendrum.engine.grow.bins import FEW_BUCKETS, MANY_BUCKETS, Buckets, bucket_of, last_code_in
from dendrum.engine.grow.columns import NO_CODE, Table, place_of
from dendrum.engine.simd import lanes
from dendrum.engine.sorting import SPARE_ROOM, key_of, make_entry, place_in, sort_entries

# Wider sums would push the histogram out of the cache.
_MAX_HISTOGRAM_WIDTH = 128


class Sums(NamedTuple):
    """Scratch for sums of rows. ``histogram`` and ``bucket_rows`` are zero between uses."""

    totals: Longs
    side: Longs
    histogram: Longs
    bucket_rows: Longs
    entries: Longs
    spare: Longs


def allocate_sums(n_rows: int, max_width: int) -> Sums:
    """One thread's scratch."""
    n_cells = COPIES * MANY_BUCKETS * min(max_width, _MAX_HISTOGRAM_WIDTH)
    return Sums(
        totals=np.empty(max_width, np.int64),
        side=np.empty(max_width, np.int64),
        histogram=np.zeros(n_cells, np.int64),
        bucket_rows=np.zeros(MANY_BUCKETS, np.int64),
        entries=np.empty(n_rows, np.int64),
        spare=np.empty(n_rows + SPARE_ROOM, np.int64),
    )


class Limits(NamedTuple):
    """What each side of a cut must meet. Unless ``active``, any cut does."""

    active: bool
    n_rows: int
    min_rows: int
    min_weight: float
    direction: int
    lower: float
    upper: float


class Cut(NamedTuple):
    """Buckets up to ``bucket`` go left. ``middle`` lies between a monotonic cut's predictions."""

    score: float
    bucket: int
    missing_left: bool
    middle: float


@inline
def no_cut() -> Cut:
    """A cut that any other beats."""
    return Cut(-np.inf, -1, False, 0.0)


@inline
def suits_histogram(buckets: Buckets, summary: Summary, n_rows: int) -> bool:
    """Whether a histogram can hold these buckets, and would be the quicker way."""
    room = MANY_BUCKETS if n_rows >= FEW_BUCKETS else FEW_BUCKETS
    return buckets.last < room and summary.width <= _MAX_HISTOGRAM_WIDTH and buckets.zero == NO_CODE


@inline
def histogram_cut(
    criterion: Any, sums: Sums, codes: Ints, buckets: Buckets, summary: Summary, limits: Limits
) -> Cut:
    """Sum the rows into their buckets, then move the buckets to the left side one by one."""
    histogram, side, width, last = sums.histogram, sums.side, summary.width, buckets.last
    is_plain = width == 2 and not (limits.active or buckets.has_missing)
    if is_plain and last == 1:
        return _only_cut(criterion, sums, codes, last_code_in(buckets, 0))
    in_use = _fill(criterion, histogram, codes, buckets, width)
    if is_plain:
        return _scan_pairs(criterion, sums, last, in_use)
    if limits.min_rows > 1:
        for code in codes:
            sums.bucket_rows[bucket_of(buckets, code)] += 1

    # A cut follows any bucket but the last, and missing values can't take the last place twice.
    top, best = last, no_cut()
    for missing_left in range(1 + buckets.has_missing):
        n_left = sums.bucket_rows[last] * missing_left
        for i in range(width):
            side[i] = histogram[last * width + i] * missing_left
        if missing_left:
            top = _previous_in_use(criterion, sums, last, width)
        # The last pass empties the buckets as it goes.
        keep = -1 if missing_left < buckets.has_missing else 0
        for first in range(0, top, FEW_BUCKETS):
            pending = _below(in_use, top - first)
            while pending:
                bucket = first + trailing_zeros(pending)
                pending &= pending - 1
                # A width that the compiler knows turns the loops over it into straight code.
                if width == 2:
                    candidate = _take_bucket(criterion, sums, bucket, 2, keep)
                elif width == 3:
                    candidate = _take_bucket(criterion, sums, bucket, 3, keep)
                elif width == 4:
                    candidate = _take_bucket(criterion, sums, bucket, 4, keep)
                else:
                    candidate = _take_bucket(criterion, sums, bucket, width, keep)
                cut = Cut(candidate, bucket, missing_left == 1, 0.0)
                if limits.active:
                    n_left += sums.bucket_rows[bucket]
                    sums.bucket_rows[bucket] &= keep
                    if candidate > best.score:
                        cut = _check(criterion, sums, summary, limits, cut, n_left, 1)
                best = cut if cut.score > best.score else best
    for i in range(width):
        histogram[top * width + i] = histogram[last * width + i] = 0
    sums.bucket_rows[top] = sums.bucket_rows[last] = 0
    return best


@inline
def _only_cut(criterion: Any, sums: Sums, codes: Ints, highest_left: int) -> Cut:
    """Two buckets, as in extra trees and yes-or-no columns, need no histogram."""
    firsts = seconds = lanes.full(0, np.int64)
    for first in range(0, len(codes), lanes.LANES):
        left, pair = lanes.load(codes, first) <= highest_left, pair_lanes(criterion, first)
        firsts += lanes.where(left, pair[0], 0)
        seconds += lanes.where(left, pair[1], 0)
    side, totals = (lanes.total(firsts), lanes.total(seconds)), (sums.totals[0], sums.totals[1])
    return Cut(score(criterion, side, totals, 2), 0, False, 0.0)


@inline
def _fill(criterion: Any, histogram: Longs, codes: Ints, buckets: Buckets, width: int) -> int:
    """Add each row to its bucket. Return a word with bit ``bucket % 64`` set for those in use."""
    n_cells = (buckets.last + 1) * width
    stride = n_cells if len(codes) >= COPIES * n_cells else 0
    copies, in_use = (lanes.numbers() & (COPIES - 1)) * stride, lanes.full(0, np.int64)
    # Lanes without a row add nothing, but would still hold up a bucket in use.
    elsewhere = (lanes.numbers() + FEW_BUCKETS) * width
    for output in range(len(criterion.targets)):
        for first in range(0, len(codes), lanes.LANES):
            bucket = (lanes.load(codes, first) - buckets.low) >> buckets.shift
            in_use |= 1 << lanes.convert(bucket & (FEW_BUCKETS - 1), np.int64)
            at = lanes.where(lanes.first(len(codes) - first), bucket * width + copies, elsewhere)
            add_lanes(criterion, histogram, at, first, output)
    for cell in range(stride):
        for copy in range(1, COPIES):
            histogram[cell] += histogram[copy * stride + cell]
            histogram[copy * stride + cell] = 0
    return lanes.union(in_use)


@inline
def _below(word: int, n_bits: int) -> int:
    return word if n_bits >= FEW_BUCKETS else word & ((1 << n_bits) - 1)


@inline
def _scan_pairs(criterion: Any, sums: Sums, last: int, in_use: int) -> Cut:
    """The usual case, two sums and nothing to check, runs in registers."""
    histogram, totals = sums.histogram, (sums.totals[0], sums.totals[1])
    side, best, best_bucket = (0, 0), -np.inf, -1
    for first in range(0, last, FEW_BUCKETS):
        pending = _below(in_use, last - first)
        while pending:
            bucket = first + trailing_zeros(pending)
            pending &= pending - 1
            side = side[0] + histogram[2 * bucket], side[1] + histogram[2 * bucket + 1]
            histogram[2 * bucket] = histogram[2 * bucket + 1] = 0
            candidate = score(criterion, side, totals, 2)
            best_bucket = bucket if candidate > best else best_bucket
            best = candidate if candidate > best else best
    histogram[2 * last] = histogram[2 * last + 1] = 0
    return Cut(best, best_bucket, False, 0.0)


@inline
def _take_bucket(criterion: Any, sums: Sums, bucket: int, width: int, keep: int) -> float:
    """Move a bucket to the left side, and score the cut after it."""
    for i in range(width):
        amount = sums.histogram[bucket * width + i]
        sums.side[i] += amount
        sums.histogram[bucket * width + i] = amount & keep
    return score(criterion, sums.side, sums.totals, width)


@inline
def _previous_in_use(criterion: Any, sums: Sums, bucket: int, width: int) -> int:
    bucket -= 1
    while weight_of(criterion, sums.histogram[bucket * width :], width) == 0:
        bucket -= 1
    return bucket


@inline
def sort_into_buckets(table: Table, sums: Sums, codes: Ints, buckets: Buckets) -> int:
    """Sort the rows into `Sums.entries`, except a sparse zero's bucket. Count them."""
    zero = NO_CODE if buckets.zero == NO_CODE else bucket_of(buckets, buckets.zero)
    n_entries = 0
    for listed in range(len(codes)):
        bucket = bucket_of(buckets, codes[listed])
        sums.entries[n_entries] = make_entry(bucket, place_of(table, listed))
        n_entries += bucket != zero
    sort_entries(sums.entries[:n_entries], sums.spare, buckets.last)
    return n_entries


@inline
def sweep_cut(
    criterion: Any, sums: Sums, entries: Longs, buckets: Buckets, summary: Summary, limits: Limits
) -> Cut:
    """Move sorted rows to one side, one by one.

    In a sparse column, the left side grows up to the zeros and the right side down to them, so
    the zeros themselves are never touched.
    """
    n_present = len(entries)
    while buckets.has_missing and n_present and key_of(entries[n_present - 1]) == buckets.last:
        n_present -= 1
    n_below = n_present
    zero = buckets.last if buckets.zero == NO_CODE else bucket_of(buckets, buckets.zero)
    while buckets.zero != NO_CODE and n_below and key_of(entries[n_below - 1]) > zero:
        n_below -= 1

    best = no_cut()
    for missing_left in range(1 + buckets.has_missing):
        for downward in range(1 + (buckets.zero != NO_CODE)):
            n_missing = len(entries) - n_present if missing_left != downward else 0
            n_moves = n_missing + (n_present - n_below if downward else n_below)
            sums.side[: summary.width] = 0
            best_here = no_cut()
            for move in range(n_moves):
                if downward:
                    at = n_present + n_missing - 1 - move
                    bucket = zero if at == n_below else key_of(entries[at - 1])
                    at_edge = bucket < key_of(entries[at])
                else:
                    at = move - n_missing if move >= n_missing else n_present + move
                    bucket = key_of(entries[at])
                    at_edge = move >= n_missing and move + 1 < limits.n_rows
                    at_edge = at_edge and (at + 1 == n_below or key_of(entries[at + 1]) > bucket)
                for output in range(len(criterion.targets)):
                    add(criterion, sums.side, 0, place_in(entries[at]), output)
                if not at_edge:
                    continue
                candidate = score(criterion, sums.side, sums.totals, summary.width)
                cut = Cut(candidate, bucket, missing_left == 1, 0.0)
                if limits.active and candidate >= best_here.score:
                    cut = _check(criterion, sums, summary, limits, cut, move + 1, 1 - 2 * downward)
                if cut.score > best_here.score or (downward and cut.score == best_here.score):
                    best_here = cut
            best = best_here if best_here.score > best.score else best
    return best


@inline
def _check(
    criterion: Any, sums: Sums, summary: Summary, limits: Limits, cut: Cut, n_side: int, sign: int
) -> Cut:
    """The cut, if the limits allow it. ``sign`` is 1 if `Sums.side` is the left side, or -1."""
    if limits.min_rows > 1 and min(n_side, limits.n_rows - n_side) < limits.min_rows:
        return no_cut()
    if limits.min_weight > 0:
        weight = weight_of(criterion, sums.side, summary.width) // len(criterion.targets)
        if min(weight, summary.weight - weight) < limits.min_weight:
            return no_cut()
    if limits.direction == 0:
        return cut
    here, there = predictions(criterion, sums.side, sums.totals, summary)
    in_bounds = limits.lower <= min(here, there) and max(here, there) <= limits.upper
    if not in_bounds or (there - here) * sign * limits.direction < 0:
        return no_cut()
    return Cut(cut.score, cut.bucket, cut.missing_left, (here + there) / 2)
