"""Reading quantiles from the training rows in the leaves that a new row reaches.

Small leaves are read whole, which gives any number of quantiles at once. Large ones are bisected,
so that a row takes about as long however many training rows there were.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dendrum._arrays import Floats, Ints, Longs
from dendrum._jit import inline, kernel, trailing_zeros, widen


class LeafRows(NamedTuple):
    """The training rows of non-zero weight, and which of them reach each leaf.

    The leaf with record ``r`` holds ``rows[starts[r]:starts[r + 1]]``. Row ``i`` weighs
    ``weights[i]``, and its target in output ``k`` is ``targets[k, ranks[k, i]]``. Targets ascend.
    """

    starts: Longs
    rows: Ints
    weights: Floats
    ranks: Ints
    targets: Floats


class SortedLeaves(NamedTuple):
    """The ranks of one output in each leaf, in ascending order and in the places of ``rows``.

    ``shares`` has the share of a leaf's weight up to and with each rank. It is empty if all the
    rows weigh the same.
    """

    starts: Longs
    ranks: Ints
    shares: Floats


def sort_leaves(leaves: LeafRows, output: int) -> SortedLeaves:
    """Prepare an output for `bisect_leaves`. A plain fit's first output needs no copy."""
    starts, rows, weights, ranks, _ = leaves
    if np.ptp(weights) == 0 and np.array_equal(ranks[output], np.arange(len(weights))):
        return SortedLeaves(starts, rows, np.empty(0))
    table = csr_array((weights[rows], ranks[output, rows], starts), (len(starts) - 1, len(weights)))
    table.sort_indices()
    _accumulate_shares(starts, table.data)
    return SortedLeaves(starts, table.indices.astype(np.int32), table.data)


def read_leaves(leaves: LeafRows, records: Longs, goals: Floats) -> Floats:
    """The targets at which the masses reach each goal, as rows by outputs by goals."""
    n_outputs, n_ranks = leaves.targets.shape
    marks, summary = (np.zeros(n_ranks // size + 1, np.uint64) for size in (64, 64 * 64))
    found = np.empty((len(records), n_outputs, len(goals)))
    _read_quantiles(
        leaves, records, goals, _Masses(np.empty(64 * len(marks)), marks, summary), found
    )
    return found


def bisect_leaves(
    outputs: list[SortedLeaves], targets: Floats, records: Longs, goals: Floats
) -> Floats:
    """What `read_leaves` gives."""
    ranks = np.empty((len(outputs), len(records), len(goals)), np.int64)
    windows = np.empty((3, records.shape[1]), np.int64)
    for leaves, found in zip(outputs, ranks, strict=True):
        _bisect(leaves, targets.shape[1], records, goals, windows, found)
    return np.stack([own[found] for own, found in zip(targets, ranks, strict=True)], axis=1)


@kernel
def _accumulate_shares(starts: Longs, weights: Floats) -> None:
    for leaf in range(len(starts) - 1):
        total = 0.0
        for place in range(starts[leaf], starts[leaf + 1]):
            total += weights[place]
            weights[place] = total
        for place in range(starts[leaf], starts[leaf + 1]):
            weights[place] /= total


@kernel
def _bisect(
    leaves: SortedLeaves, n_ranks: int, records: Longs, goals: Floats, windows: Longs, out: Longs
) -> None:
    """Halve the range of ranks that holds each answer, and with it each leaf's part of that."""
    firsts, cuts, stops = windows[0], windows[1], windows[2]
    for row in range(len(records)):
        own = records[row]
        for level in range(len(goals)):
            for tree in range(len(own)):
                firsts[tree], stops[tree] = leaves.starts[own[tree]], leaves.starts[own[tree] + 1]
            low, high = 0, n_ranks - 1
            while low < high:
                middle, mass = (low + high) >> 1, 0.0
                for tree in range(len(own)):
                    cuts[tree] = _first_above(leaves.ranks, firsts[tree], stops[tree], middle)
                    mass += _share_before(leaves, own[tree], cuts[tree])
                if mass > 0 and mass >= goals[level]:
                    high, moved = middle, stops
                else:
                    low, moved = middle + 1, firsts
                for tree in range(len(own)):
                    moved[tree] = cuts[tree]
            out[row, level] = low


@inline
def _first_above(ranks: Ints, first: int, stop: int, rank: int) -> int:
    while first < stop:
        middle = (first + stop) >> 1
        is_above = ranks[middle] > rank
        first, stop = (first if is_above else middle + 1), (middle if is_above else stop)
    return first


@inline
def _share_before(leaves: SortedLeaves, record: int, place: int) -> float:
    start, stop = leaves.starts[record], leaves.starts[record + 1]
    if place == start:
        return 0.0
    return leaves.shares[place - 1] if len(leaves.shares) else (place - start) / (stop - start)


class _Masses(NamedTuple):
    """One row's distribution: the mass at each rank of the targets.

    A bit in ``marks`` stands for each rank with mass, and a bit in ``summary`` for each word of
    ``marks`` that isn't 0. So the ranks are read in order with no sorting, and a word's masses are
    cleared only when it gets its first bit.
    """

    masses: Floats
    marks: NDArray[np.uint64]
    summary: NDArray[np.uint64]


@kernel
def _read_quantiles(
    leaves: LeafRows, records: Longs, goals: Floats, table: _Masses, out: Floats
) -> None:
    """For each row, find the first target at which the masses so far reach each goal."""
    for row in range(len(records)):
        for output in range(len(leaves.ranks)):
            _add_masses(leaves, records[row], output, table)
            reached, so_far, rank = 0, 0.0, 0
            for block in range(len(table.summary)):
                while table.summary[block]:
                    word = _take_first(table.summary, block)
                    while table.marks[word]:
                        rank = _take_first(table.marks, word)
                        so_far += table.masses[rank]
                        while reached < len(goals) and so_far >= goals[reached]:
                            out[row, output, reached] = leaves.targets[output, rank]
                            reached += 1
            for level in range(reached, len(goals)):
                out[row, output, level] = leaves.targets[output, rank]


@inline
def _add_masses(leaves: LeafRows, records: Longs, output: int, table: _Masses) -> None:
    """Share out each leaf's unit of mass among its rows."""
    masses, marks, summary = table
    for record in records:
        members = leaves.rows[leaves.starts[record] : leaves.starts[record + 1]]
        total = 0.0
        for member in members:
            total += leaves.weights[member]
        for member in members:
            rank = widen(leaves.ranks[output, member])
            word = rank >> 6
            if not marks[word]:
                summary[word >> 6] |= np.uint64(1) << np.uint64(word & 63)
                for neighbor in range(64):
                    masses[64 * word + neighbor] = 0.0
            marks[word] |= np.uint64(1) << np.uint64(rank & 63)
            masses[rank] += leaves.weights[member] / total


@inline
def _take_first(bits: NDArray[np.uint64], word: int) -> int:
    """Clear the lowest set bit of a word, and return its place among all the bits."""
    place = 64 * word + widen(trailing_zeros(bits[word]))
    bits[word] &= bits[word] - np.uint64(1)
    return int(place)
