"""Collecting trees into one forest as they arrive, without ever holding two copies of it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Ints, Longs
from dendrum.engine.model.forest import NODE, Forest, Statistics

# Trees of one forest are much of a size. Room that stays untouched costs no memory.
_HEADROOM = 1.25


class ForestBuilder:
    """Room for ``n_trees`` trees, sized by those so far."""

    def __init__(self, n_trees: int, level_starts: Longs) -> None:
        self._n_trees, self._level_starts = n_trees, level_starts
        self._positions = np.empty((n_trees, level_starts[-1]), np.int32)
        self._node_starts, self._record_starts = [0], [0]
        self._nodes = np.empty(0, NODE)
        # The fields of `Statistics`.
        types = np.int32, np.float64, np.float64, np.int64, np.int32, np.float64
        self._statistics: list[Any] = [np.zeros(1, dtype) for dtype in types]

    def room(self, n_nodes: int, n_records: int, n_entries: int) -> tuple[Any, Statistics]:
        """Where the next nodes and records go. Entries go on from the first of the ``starts``."""
        node, record = self._node_starts[-1], self._record_starts[-1]
        *by_record, columns, values = self._statistics
        entry = int(by_record[-1][record])
        if node + n_nodes > len(self._nodes):
            self._nodes = self._enlarged(self._nodes, node, n_nodes)
        if record + n_records >= len(by_record[0]):
            by_record = [self._enlarged(array, record + 1, n_records) for array in by_record]
        if entry + n_entries > len(values):
            columns, values = (self._enlarged(a, entry, n_entries) for a in (columns, values))
        self._statistics = [*by_record, columns, values]
        free = [array[record:] for array in by_record]
        return self._nodes[node:], Statistics._make([*free, columns, values])

    def keep(self, n_nodes: int, n_records: int, positions: Ints) -> None:
        """Count the tree that was just written to the `room`."""
        self._positions[len(self._node_starts) - 1] = positions
        self._node_starts.append(self._node_starts[-1] + n_nodes)
        self._record_starts.append(self._record_starts[-1] + n_records)

    def extend(self, forest: Forest) -> None:
        """Copy in the trees of a forest."""
        rows, weight, impurity, starts, columns, values = forest.statistics
        nodes, free = self.room(len(forest.nodes), len(rows), len(values))
        nodes.view(np.uint8)[: forest.nodes.nbytes] = forest.nodes.view(np.uint8)
        records, entries = slice(len(rows)), slice(free.starts[0], free.starts[0] + len(values))
        free.rows[records], free.weight[records], free.impurity[records] = rows, weight, impurity
        free.columns[entries], free.values[entries] = columns, values
        np.add(starts, entries.start, out=free.starts[: len(starts)])
        sizes = np.diff(forest.node_starts).tolist(), np.diff(forest.record_starts).tolist()
        for tree in zip(*sizes, forest.positions, strict=True):
            self.keep(*tree)

    def forest(self, n_classes: tuple[int, ...], criterion: str) -> Forest:
        """All the trees so far."""
        n_records = self._record_starts[-1]
        *by_record, starts, columns, values = self._statistics
        by_record = [array[:n_records] for array in by_record]
        entries = starts[: n_records + 1], columns[: starts[n_records]], values[: starts[n_records]]
        return Forest(
            self._nodes[: self._node_starts[-1]],
            np.array(self._node_starts, np.int64),
            Statistics._make([*by_record, *entries]),
            np.array(self._record_starts, np.int64),
            self._positions[: len(self._node_starts) - 1],
            # A forest freezes its arrays, and a frozen input would make the grower compile again.
            self._level_starts.copy(),
            n_classes,
            criterion,
        )

    def _enlarged(self, array: NDArray[Any], n_used: int, n_more: int) -> NDArray[Any]:
        n_so_far = len(self._node_starts) - 1
        a_tree = n_used / n_so_far if n_so_far else n_more
        larger = np.empty(
            n_used + n_more + int(a_tree * (self._n_trees - n_so_far - 1) * _HEADROOM), array.dtype
        )
        larger[:n_used] = array[:n_used]
        return larger


def join(forests: Iterable[Forest], n_trees: int) -> Forest:
    """One forest from several that share their features and outputs, and total ``n_trees``."""
    builder = None
    for forest in forests:
        if forest.n_trees == n_trees:
            return forest
        builder = builder or ForestBuilder(n_trees, forest.level_starts)
        builder.extend(forest)
    assert builder is not None
    return builder.forest(forest.n_classes, forest.criterion)
