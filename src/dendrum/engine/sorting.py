"""Sorting a node's rows by an integer key, with no allocation."""

from typing import NamedTuple, Self

import numpy as np

from dendrum._arrays import Floats, Ints, Longs
from dendrum._jit import inline, kernel

_DIGIT_BITS = 8
# The spare array needs this much room beyond the entries, for counting digits.
SPARE_ROOM = 2**_DIGIT_BITS
_FEW = 32


@inline
def make_entry(key: int, index: int) -> int:
    """A key and the index of its row, as one number that sorts by the key."""
    return (key << 32) | index


@inline
def key_of(entry: int) -> int:
    """The key of an entry."""
    return entry >> 32


@inline
def index_of(entry: int) -> int:
    """The index of an entry's row."""
    return entry & 0xFFFFFFFF


@kernel
def sort_entries(entries: Longs, spare: Longs, highest_key: int) -> None:
    """Sort entries by key: a few by insertion, more by radix."""
    n = len(entries)
    if n <= _FEW:
        for i in range(1, n):
            entry, hole = entries[i], i
            while hole > 0 and entries[hole - 1] > entry:
                entries[hole] = entries[hole - 1]
                hole -= 1
            entries[hole] = entry
        return
    shift = 0
    while highest_key >> shift:
        for digit in range(SPARE_ROOM):
            spare[digit] = 0
        for i in range(n):
            spare[(key_of(entries[i]) >> shift) % SPARE_ROOM] += 1
        start = SPARE_ROOM
        for digit in range(SPARE_ROOM):
            spare[digit], start = start, start + spare[digit]
        for i in range(n):
            digit = (key_of(entries[i]) >> shift) % SPARE_ROOM
            spare[spare[digit]] = entries[i]
            spare[digit] += 1
        for i in range(n):
            entries[i] = spare[SPARE_ROOM + i]
        shift += _DIGIT_BITS


class RowSorter(NamedTuple):
    """The rank of each row's target in each output, and room to sort rows by it."""

    ranks: Ints
    entries: Longs
    spare: Longs

    @classmethod
    def allocate(cls, targets: Floats) -> Self:
        """One thread's arrays, for targets with a row for each output."""
        n_rows = targets.shape[1]
        ranks = np.array([np.unique(row, return_inverse=True)[1] for row in targets], np.int32)
        return cls(ranks, np.empty(n_rows, np.int64), np.empty(n_rows + SPARE_ROOM, np.int64))


@inline
def sort_by_target(sorter: RowSorter, rows: Ints, output: int) -> None:
    """Put an entry for each of the rows in ``sorter.entries``, in the order of their targets."""
    entries = sorter.entries[: len(rows)]
    for index in range(len(rows)):
        entries[index] = make_entry(sorter.ranks[output, rows[index]], index)
    sort_entries(entries, sorter.spare, len(sorter.entries))
