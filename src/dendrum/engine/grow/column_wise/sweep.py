"""Finding a feature's best cut by sorting the node's rows, where a histogram doesn't suit."""

from typing import NamedTuple

from dendrum._arrays import Ints, Longs
from dendrum._jit import inline
from dendrum.engine.criteria.objective import (
    NodeStats,
    Objective,
    add,
    proxy_gain,
)
from dendrum.engine.grow.column_wise.bins import Bins, bin_of
from dendrum.engine.grow.column_wise.cuts import (
    Cut,
    SearchBuffers,
    SplitConstraints,
    constrain,
    no_cut,
)
from dendrum.engine.grow.gathering import NO_CODE, Columns, index_in_node
from dendrum.engine.sorting import index_of, key_of, make_entry, sort_entries


@inline
def sort_into_bins(columns: Columns, buffers: SearchBuffers, codes: Ints, bins: Bins) -> int:
    """Sort the rows into `SearchBuffers.entries`, except a sparse zero's bin. Count them."""
    zero = NO_CODE if bins.zero == NO_CODE else bin_of(bins, bins.zero)
    n_entries = 0
    for listed in range(len(codes)):
        bin_idx = bin_of(bins, codes[listed])
        buffers.entries[n_entries] = make_entry(bin_idx, index_in_node(columns, listed))
        n_entries += bin_idx != zero
    sort_entries(buffers.entries[:n_entries], buffers.spare, bins.last)
    return n_entries


@inline
def sweep_cut(
    objective: Objective,
    buffers: SearchBuffers,
    entries: Longs,
    bins: Bins,
    stats: NodeStats,
    constraints: SplitConstraints,
) -> Cut:
    """Move the sorted rows to one side, one by one, and keep the best cut on the way.

    In a sparse column, the left side grows up to the zeros and the right side down to them, so
    the zeros themselves are never touched.
    """
    order, best = _find_order(entries, bins), no_cut()
    for missing_left in range(1 + bins.has_missing):
        for downward in range(1 + (bins.zero != NO_CODE)):
            sweep = _Sweep(missing_left == 1, downward == 1)
            cut = _sweep(objective, buffers, order, sweep, stats, constraints)
            best = cut if cut.gain > best.gain else best
    return best


class _Order(NamedTuple):
    """Sorted entries: ``n_below`` under the bin of the zeros, and ``n_present`` not missing."""

    entries: Longs
    n_below: int
    n_present: int
    zero: int


class _Sweep(NamedTuple):
    """Where the missing values go, and whether the right side grows and not the left."""

    missing_left: bool
    downward: bool


@inline
def _find_order(entries: Longs, bins: Bins) -> _Order:
    n_present = len(entries)
    while bins.has_missing and n_present and key_of(entries[n_present - 1]) == bins.last:
        n_present -= 1
    n_below = n_present
    zero = bins.last if bins.zero == NO_CODE else bin_of(bins, bins.zero)
    while bins.zero != NO_CODE and n_below and key_of(entries[n_below - 1]) > zero:
        n_below -= 1
    return _Order(entries, n_below, n_present, zero)


@inline
def _sweep(
    objective: Objective,
    buffers: SearchBuffers,
    order: _Order,
    sweep: _Sweep,
    stats: NodeStats,
    constraints: SplitConstraints,
) -> Cut:
    entries, n_below, n_present, _ = order
    # If the missing values belong to the side that grows, they move first.
    n_missing = len(entries) - n_present if sweep.missing_left != sweep.downward else 0
    n_moves = n_missing + (n_present - n_below if sweep.downward else n_below)
    buffers.side[: stats.n_sums] = 0
    best = no_cut()
    for move in range(n_moves):
        at, last_bin, at_edge = _next_row(order, sweep.downward, n_missing, move)
        for output in range(len(objective.targets)):
            add(objective, buffers.side, 0, index_of(entries[at]), output)
        if not at_edge or move + 1 == constraints.n_rows:
            continue
        gain = proxy_gain(objective, buffers.side, buffers.totals, stats.n_sums)
        cut = Cut(gain, last_bin, sweep.missing_left, 0.0)
        if constraints.active and gain >= best.gain:
            sign = -1 if sweep.downward else 1
            cut = constrain(objective, buffers, stats, constraints, cut, move + 1, sign)
        if cut.gain > best.gain or (sweep.downward and cut.gain == best.gain):
            best = cut
    return best


@inline
def _next_row(order: _Order, downward: bool, n_missing: int, move: int) -> tuple[int, int, bool]:
    """The entry to move, the last bin of the left side after that, and whether a bin ends there."""
    entries, n_below, n_present, zero = order
    if downward:
        at = n_present + n_missing - 1 - move
        last_bin = zero if at == n_below else key_of(entries[at - 1])
        return at, last_bin, last_bin < key_of(entries[at])
    if move < n_missing:
        return n_present + move, 0, False
    at = move - n_missing
    last_bin = key_of(entries[at])
    return at, last_bin, at + 1 == n_below or key_of(entries[at + 1]) > last_bin
