"""Giving each tree its own order of a category's levels, so that it splits them like numbers.

The order comes from the tree's own rows alone, which keeps out-of-bag scores honest. Levels are
ordered by their mean target, or by a random projection of it when the target has many columns.
"""

from typing import Any, NamedTuple

import numpy as np

from dendrum._arrays import Floats, Ints
from dendrum._jit import kernel
from dendrum.engine.binning.codes import BinnedData
from dendrum.engine.grow.columns import DenseColumns, gather
from dendrum.engine.grow.tree_buffer import TreeBuffer
from dendrum.engine.model.forest import UNSEEN
from dendrum.engine.randomness import LEVELS, random_fraction, start_stream

# The mean of fewer rows is mostly noise. Ordering by it would hand a tree its own targets, so
# that a column of many rare levels would beat every real feature.
_MIN_ROWS_FOR_A_MEAN = 30


class _Tallies(NamedTuple):
    rows: Floats
    weight: Floats
    total: Floats


class LevelSorter:
    """Orders the levels for one thread's trees. ``targets`` is laid out as a criterion's."""

    def __init__(
        self, binned: BinnedData, targets: Any, n_columns: int, scatter_rare: bool
    ) -> None:
        n_levels = np.diff(binned.level_starts)
        self._seen = np.flatnonzero(binned.seen)
        self._features = np.repeat(np.arange(len(n_levels)), n_levels)[self._seen]
        # Sorting by feature first leaves each feature's levels in the same stretch of the list.
        self._ranks = np.arange(len(self._seen)) - np.searchsorted(self._features, self._features)
        self._targets, self._n_columns = targets, n_columns
        self._min_rows = _MIN_ROWS_FOR_A_MEAN if scatter_rare else 1

    def order(self, columns: Any, tree: TreeBuffer, key: tuple[int, int]) -> None:
        """Set ``columns.positions`` for the tree of ``key``, by the weights of its rows."""
        numbers = np.empty(self._n_columns + len(self._seen))
        _fill_with_fractions(numbers, key, np.empty(1, np.uint64))
        direction, lots = numbers[: self._n_columns], numbers[self._n_columns :]
        if self._targets.dtype.kind == "i":
            direction = np.arange(2.0) if self._n_columns == 2 else direction
            projected = direction[self._targets].sum(axis=0)
        elif self._n_columns == 1:
            projected = self._targets[0]
        else:
            projected = ((direction - 0.5)[:, None] * self._targets).sum(axis=0)

        tallies = _Tallies(*np.zeros((3, len(columns.positions))))
        _tally(columns, tree, projected, tallies)
        rows, weight, total = (tally[self._seen] for tally in tallies)
        common = rows >= self._min_rows
        places = self._rank(np.where(common, total / np.maximum(weight, 1), np.inf))
        if not common.all():
            n_common = np.bincount(self._features, common)[self._features]
            places = self._rank(np.where(common, places + 1, lots * (n_common + 1)))
        columns.positions[:] = UNSEEN
        columns.positions[self._seen] = places

    def _rank(self, keys: Floats) -> Ints:
        binned = np.empty(len(keys), np.int32)
        binned[np.lexsort((keys, self._features))] = self._ranks
        return binned


@kernel
def _fill_with_fractions(numbers: Floats, key: Any, stream: Any) -> None:
    start_stream(stream, key[0], key[1], LEVELS)
    for i in range(len(numbers)):
        numbers[i] = random_fraction(stream)


@kernel
def _tally(columns: DenseColumns, tree: TreeBuffer, projected: Floats, tallies: _Tallies) -> None:
    n_rows = 0
    for row in range(len(tree.weights)):
        tree.rows[n_rows] = row
        n_rows += tree.weights[row] > 0
    rows, codes = tree.rows[:n_rows], tree.spare
    for feature in range(len(columns.widths)):
        first = columns.level_starts[feature]
        n_levels = columns.level_starts[feature + 1] - first
        if n_levels == 0:
            continue
        for level in range(n_levels):
            columns.positions[first + level] = level
        gather(columns, feature, rows, codes)
        for i in range(n_rows):
            if codes[i] < n_levels:
                level, weight = first + codes[i], tree.weights[rows[i]]
                tallies.rows[level] += 1
                tallies.weight[level] += weight
                tallies.total[level] += weight * projected[rows[i]]
