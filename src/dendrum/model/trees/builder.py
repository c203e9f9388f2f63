"""Collecting trees into one forest as they arrive, without ever holding two copies of it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dendrum.model.trees.forest import Forest
from dendrum.model.trees.statistics import PackedStatistics, narrow

# Trees of one forest are much of a size. Room that stays untouched costs no memory.
_HEADROOM = 1.1


class _GrowingArray:
    """An array that is filled from its start, and takes a wider type when it needs one."""

    def __init__(self) -> None:
        self._array: NDArray[Any] = np.empty(0)
        self.length = 0

    def extend(self, values: NDArray[Any], share_to_come: float) -> None:
        """Append values. Any new room is sized by what is still to come."""
        start, self.length, dtype = self.length, self.length + len(values), values.dtype
        if start and dtype != self._array.dtype:
            dtype = np.promote_types(dtype, self._array.dtype)
            values = values.astype(dtype, copy=False)
        if self.length > len(self._array) or dtype != self._array.dtype:
            room = self.length + int(self.length * share_to_come * _HEADROOM)
            old, self._array = self._array[:start], np.empty(room, dtype)
            if start:
                self._array[:start] = old
        # Bytes are copied several times as fast as a structured array's fields.
        self._array[start : self.length].view(np.uint8)[:] = values.view(np.uint8)

    def finish(self) -> NDArray[Any]:
        """The array, with the room that was left over given back."""
        self._array.resize(self.length, refcheck=False)
        return self._array


def join(forests: Iterable[Forest], n_trees: int) -> Forest:
    """A copy, as one, of forests that share their features and outputs and total ``n_trees``."""
    arrays: dict[str, _GrowingArray] = defaultdict(_GrowingArray)
    n_so_far = n_listings = 0
    for forest in forests:
        packed, n_payloads = forest.packed, arrays["rows"].length
        # Every array of starts begins with a 0, which only the first forest keeps.
        skip = min(n_so_far, 1)
        parts = packed._asdict() | {
            "nodes": forest.nodes,
            "positions": forest.positions.ravel(),
            "node_starts": forest.node_starts[skip:] + arrays["nodes"].length,
            "payload_starts": forest.payload_starts[skip:] + n_payloads,
            "starts": packed.starts[skip:] + arrays["values"].length,
            "impure": narrow(packed.impure + np.int64(n_payloads)),
        }
        if n_listings and len(packed.picks):
            parts["picks"] = np.where(packed.picks < 0, packed.picks, packed.picks + n_listings)
        n_so_far += forest.n_trees
        n_listings += packed.n_listings(forest.n_columns)
        for name, part in parts.items():
            arrays[name].extend(part, n_trees / n_so_far - 1)
    joined = {name: array.finish() for name, array in arrays.items()}
    return replace(
        forest,
        nodes=joined["nodes"],
        node_starts=joined["node_starts"],
        packed=PackedStatistics._make(joined[name] for name in PackedStatistics._fields),
        payload_starts=joined["payload_starts"],
        positions=joined["positions"].reshape(n_trees, forest.positions.shape[1]),
    )
