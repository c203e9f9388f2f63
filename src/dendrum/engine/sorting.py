"""Sorting a node's rows by a whole-number key, with no allocation."""

from dendrum._arrays import Longs
from dendrum._jit import inline, kernel

_DIGIT_BITS = 8
# The spare array needs this much room beyond the entries, for counting digits.
SPARE_ROOM = 2**_DIGIT_BITS
_FEW = 32


@inline
def make_entry(key: int, place: int) -> int:
    """A key and the place of its row, as one number that sorts by the key."""
    return key << 32 | place


@inline
def key_of(entry: int) -> int:
    """The key of an entry."""
    return entry >> 32


@inline
def place_in(entry: int) -> int:
    """The place of an entry's row."""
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
