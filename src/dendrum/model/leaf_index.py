"""Which leaf each row reaches, and which rows each leaf holds.

A leaf is known by its payload, which is its row in the forest's statistics. If rows 0 and 2 reach
the first of a tree's two leaves, and row 1 the second, its index has the starts ``[0, 2, 3]`` and
the rows ``[0, 2, 1]``.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dendrum._arrays import Bools, Floats, Ints, Longs
from dendrum._jit import kernel
from dendrum._threads import ordered_map, thread_count
from dendrum.model.predict.traversal import find_leaves
from dendrum.model.trees.forest import Forest
from dendrum.schema.matrices import by_rows

# The (row, tree) pairs whose leaves are held at a time.
_BLOCK_CELLS = 2**20
_ALL_ROWS = np.empty((0, 0), np.bool_)


class LeafIndex(NamedTuple):
    """The leaf with payload ``r`` holds ``rows[starts[r]:starts[r + 1]]``, in ascending order."""

    starts: Longs
    rows: Ints

    @property
    def sizes(self) -> Longs:
        """The number of rows in each leaf."""
        return np.diff(self.starts)

    def totals(self, values: Floats) -> Floats:
        """The sum of ``values[row]`` over each leaf's rows."""
        from scipy.sparse import csr_array  # A service that only predicts does without.

        shape = len(self.starts) - 1, len(values)
        return csr_array((np.ones(len(self.rows)), self.rows, self.starts), shape=shape) @ values


def find_payloads(forest: Forest, matrix: Any, n_jobs: int | None) -> Iterator[tuple[slice, Longs]]:
    """Yield blocks of rows, with the payload of the leaf that each row reaches in each tree."""
    block_size = max(_BLOCK_CELLS // forest.n_trees, 1)
    for start in range(0, matrix.shape[0], block_size):
        rows = slice(start, start + block_size)
        yield rows, forest.payloads_of(find_leaves(forest, matrix[rows], n_jobs))


def index_leaves(
    forest: Forest, matrix: Any, n_jobs: int | None, chosen: Bools | None = None
) -> LeafIndex:
    """Sort the rows into the leaves of every tree, or only those with ``chosen[tree, row]``."""
    matrix = by_rows(matrix)
    n_rows, n_threads = matrix.shape[0], thread_count(n_jobs)
    n_chosen = np.full(forest.n_trees, n_rows) if chosen is None else chosen.sum(axis=1)
    firsts = np.r_[0, n_chosen.cumsum()]
    starts = np.full(forest.payload_starts[-1] + 1, firsts[-1], np.int64)
    rows = np.empty(firsts[-1], np.int32)
    batch_size = max(min(_BLOCK_CELLS // max(n_rows, 1), forest.n_trees // n_threads), 1)

    def fill(first: int) -> None:
        stop = min(first + batch_size, forest.n_trees)
        blocks = [block for _, block in find_payloads(forest.select(first, stop), matrix, 1)]
        payloads = np.ascontiguousarray(np.concatenate(blocks).T)
        own = starts[forest.payload_starts[first] : forest.payload_starts[stop]]
        kept = _ALL_ROWS if chosen is None else chosen[first:stop].copy()
        _sort_into_leaves(payloads, kept, int(firsts[first]), own, rows)

    for _ in ordered_map(fill, range(0, forest.n_trees, batch_size), n_threads):
        pass
    return LeafIndex(starts, rows)


@kernel
def _sort_into_leaves(
    payloads: Longs, chosen: Bools, first: int, starts: Longs, rows: Ints
) -> None:
    """A counting sort into ``rows[first:]``. Each leaf fills from its end, back to its start."""
    n_trees, n_rows = payloads.shape
    takes_all = len(chosen) == 0
    for leaf in range(len(starts)):
        starts[leaf] = 0
    for tree in range(n_trees):
        for row in range(n_rows):
            starts[payloads[tree, row]] += takes_all or chosen[tree, row]
    end = first
    for leaf in range(len(starts)):
        end += starts[leaf]
        starts[leaf] = end
    for tree in range(n_trees):
        for row in range(n_rows - 1, -1, -1):
            if takes_all or chosen[tree, row]:
                leaf = payloads[tree, row]
                starts[leaf] -= 1
                rows[starts[leaf]] = row
