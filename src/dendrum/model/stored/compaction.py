"""Storing each distinct cut and leaf once, in a table, since trees repeat them.

pick
    Which entry of a table a branch or a leaf has. Entries that are used twice or more come first,
    the commonest foremost, and pick k is the k-th of them. Pick 0 takes the next of the others.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Ints, Longs
from dendrum.model.stored.fields import require


def tabulate(fields: Sequence[NDArray[Any]]) -> tuple[Longs, Ints]:
    """One item for each entry of a table, and every item's pick. Like entries end up together."""
    order = _gather_alike(fields)
    changes = np.zeros(max(len(order) - 1, 0), bool)
    for field in fields:
        bits = _bits(field)[order]
        changes |= bits[1:] != bits[:-1]
    starts = np.flatnonzero(np.r_[len(order) > 0, changes])
    items, counts = order[starts], np.diff(starts, append=len(order))
    repeated = np.flatnonzero(counts > 1)
    rarity = -np.log2(counts[repeated]).astype(int)
    repeated = repeated[np.lexsort([*(field[items[repeated]] for field in fields), rarity])]
    pick_of_run, picks = np.zeros(len(items), np.int32), np.empty(len(order), np.int32)
    pick_of_run[repeated] = np.arange(1, len(repeated) + 1)
    picks[order] = np.repeat(pick_of_run, counts)
    return np.r_[items[repeated], np.flatnonzero(picks == 0)], picks


def _gather_alike(fields: Sequence[NDArray[Any]]) -> Longs:
    """An order with equal items side by side. A clash of hashes only costs some more entries."""
    # Sorting hashes that carry their place in their low bits is far faster than an argsort.
    keys = hash_items(fields).view(np.int64)
    places = 2 ** len(keys).bit_length() - 1
    return np.sort((keys & ~places) | np.arange(len(keys))) & places


def resolve_picks(picks: Ints, n_entries: int) -> Longs:
    """The entry that each pick stands for."""
    entries = np.subtract(picks, 1, dtype=np.int64)
    singles = np.flatnonzero(picks == 0)
    require(picks.max(initial=0) + len(singles) == n_entries, "a table doesn't match its uses")
    entries[singles] = np.arange(n_entries - len(singles), n_entries)
    return entries


def _bits(array: NDArray[Any]) -> NDArray[Any]:
    return array.view(f"u{array.itemsize}")


def same_bits(these: Sequence[NDArray[Any]], those: Sequence[NDArray[Any]]) -> bool:
    """Whether two lists of arrays are equal, bit for bit."""
    return all(map(np.array_equal, map(_bits, these), map(_bits, those)))


def hash_items(fields: Sequence[NDArray[Any]]) -> NDArray[np.uint64]:
    """A hash of each item, from its bits in all the fields."""
    keys = np.ones(len(fields[0]), np.uint64)
    for field in fields:
        keys += _bits(field)
        for _ in range(2):
            keys ^= keys >> np.uint64(31)
            keys *= np.uint64(0x9E3779B97F4A7C15)
    return keys
