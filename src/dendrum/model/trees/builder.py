"""Collecting trees into one forest as they arrive, without ever holding two copies of it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dendrum.model.trees.forest import Forest, Statistics

# Trees of one forest are much of a size. Room that stays untouched costs no memory.
_HEADROOM = 1.1


class _GrowingArray:
    """An array that is filled from its start."""

    def __init__(self, first: NDArray[Any]) -> None:
        self._array, self.length = first.copy(), len(first)

    def extend(self, values: NDArray[Any], share_to_come: float) -> NDArray[Any]:
        """Append values, and return their copy. Any new room is sized by what is still to come."""
        start, self.length = self.length, self.length + len(values)
        if self.length > len(self._array):
            room = self.length + int(self.length * share_to_come * _HEADROOM)
            old, self._array = self._array[:start], np.empty(room, self._array.dtype)
            self._array[:start] = old
        copy = self._array[start : self.length]
        # Bytes are copied several times as fast as a structured array's fields.
        copy.view(np.uint8)[:] = values.view(np.uint8)
        return copy

    @property
    def filled(self) -> NDArray[Any]:
        return self._array[: self.length]


def join(forests: Iterable[Forest], n_trees: int) -> Forest:
    """A copy, as one, of forests that share their features and outputs and total ``n_trees``."""
    arrays: list[_GrowingArray] = []
    n_so_far = 0
    for forest in forests:
        rows, weight, impurity, starts, columns, values = forest.statistics
        all_starts = forest.node_starts, forest.record_starts, starts
        plain: list[Any] = [forest.nodes, forest.positions.ravel(), rows, weight, impurity]
        plain += [columns, values]
        if not arrays:
            arrays = [_GrowingArray(each[:1]) for each in all_starts]
            arrays += [_GrowingArray(each[:0]) for each in plain]
        n_so_far += forest.n_trees
        share_to_come = n_trees / n_so_far - 1
        for array, more in zip(arrays, all_starts, strict=False):
            end = array.filled[-1]
            array.extend(more[1:], share_to_come)[:] += end
        for array, more in zip(arrays[len(all_starts) :], plain, strict=True):
            array.extend(more, share_to_come)
    node_starts, record_starts, starts, nodes, positions, *by_record, columns, values = (
        array.filled for array in arrays
    )
    return Forest(
        nodes,
        node_starts,
        Statistics._make([*by_record, starts, columns, values]),
        record_starts,
        positions.reshape(n_trees, forest.positions.shape[1]),
        forest.level_starts,
        forest.n_classes,
        forest.criterion,
    )
