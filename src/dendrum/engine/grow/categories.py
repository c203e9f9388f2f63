"""Giving each tree its own order of a category's levels, so that it splits them like numbers.

The order comes from the tree's own rows alone, which keeps out-of-bag scores honest. Levels are
ordered by their mean target, or by a random projection of it when the target has many columns.

The mean of a few rows is mostly noise. Ordering many such levels by it would hand a tree its own
targets, and a column of IDs would beat every real feature. So an ensemble first estimates, by an
analysis of variance, what share of the target's variance the column truly explains. Each level is
then placed by a random draw from what its true mean could be. If the levels decide the target,
that is the level's own mean. If they are noise, it is a random place.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Bools, Floats, Ints, Longs
from dendrum._jit import inline, kernel
from dendrum.engine.binning.codes import BinnedData
from dendrum.engine.criteria.objective import COPIES
from dendrum.engine.grow.gathering import DenseColumns, gather_stored
from dendrum.engine.grow.tree_buffer import Batch, TreeBuffer, weigh_rows, weight_of_row
from dendrum.model.sampling.randomness import LEVELS, Stream, random_fraction, start_stream
from dendrum.model.trees.forest import UNSEEN
from dendrum.simd import lanes
from dendrum.simd.lanes import LANES

# So few levels can't fit much noise in any order. They go by their means, or if those differ no
# more than noise would, by their own order, which often means something, as in A, B, C.
_FEW_LEVELS = 12
_LEAST_SHARE = 1e-9
# The weight of a row or a level, its weighted targets, and its squared weights. One more number
# makes it half a vector, which one instruction adds.
_TALLY_SIZE = LANES // 2
_TALLY = np.dtype([(name, np.float64) for name in ("weight", "total", "squares", "unused")])


def first_positions(binned: BinnedData) -> tuple[Ints, Longs]:
    """The levels that were seen, in their own order, and the features that trees must reorder.

    Two levels can be split in only one way, so their order doesn't matter.
    """
    seen_before = np.concatenate([[0], np.cumsum(binned.seen)])
    by_feature = seen_before[binned.level_starts]
    ranks = seen_before[:-1] - np.repeat(by_feature[:-1], np.diff(binned.level_starts))
    positions = np.where(binned.seen, ranks, UNSEEN).astype(np.int32)
    return positions, np.flatnonzero(np.diff(by_feature) > 2)


class LevelSorter(NamedTuple):
    """The features to reorder, the targets as ``labels`` or as ``values``, and scratch.

    ``unit`` brings the values near 1, so that their squares neither overflow nor vanish. Unless
    ``row_weight`` is 0, a row that weighs three times that is as much evidence as three rows.
    ``of_rows`` and ``of_levels`` hold tallies as plain numbers, and ``tallies`` names the latter's.
    """

    features: Longs
    seen: Bools
    labels: Ints
    values: Floats
    unit: float
    scatter: bool
    row_weight: float
    direction: Floats
    of_rows: Floats
    of_levels: Floats
    tallies: NDArray[np.void]
    keys: Floats
    order: Ints

    @classmethod
    def allocate(
        cls, binned: BinnedData, targets: Any, n_columns: int, scatter: bool, row_weight: float
    ) -> Self:
        """One thread's arrays. ``targets`` is laid out as a criterion's."""
        labels, values, unit = targets, np.empty((0, 0)), 1.0
        if targets.dtype.kind == "f":
            labels, values = np.empty((0, 0), np.int32), targets
            unit = math.ldexp(1.0, min(-math.frexp(max(targets.max(), -targets.min()))[1], 1000))
        most = int(np.diff(binned.level_starts).max()) + 1
        of_levels = lanes.aligned((COPIES * most + 1) * _TALLY_SIZE, np.float64)
        return cls(
            first_positions(binned)[1],
            binned.seen,
            labels,
            values,
            unit,
            scatter,
            row_weight,
            direction=np.empty(n_columns),
            of_rows=np.zeros((targets.shape[1] + 1) * _TALLY_SIZE),
            of_levels=of_levels,
            tallies=of_levels.view(_TALLY),
            keys=np.empty(most),
            order=np.empty(most, np.int32),
        )


@kernel
def order_levels(
    sorter: LevelSorter, columns: DenseColumns, tree: TreeBuffer, batch: Batch, stream: Stream
) -> None:
    """Set ``batch.positions`` for each tree of a batch, by the weights of its rows."""
    for number in range(len(batch.counts)):
        start_stream(stream, batch.seed, batch.first + number, LEVELS)
        rows = tree.rows[: weigh_rows(tree, batch, number)[0]]
        variance = _project(sorter, tree, rows, stream)
        for feature in sorter.features:
            first, stop = columns.level_starts[feature], columns.level_starts[feature + 1]
            gather_stored(columns, feature, rows, tree.spare)
            _tally(sorter, tree.spare[: len(rows)], stop - first + 1)
            n_seen = 0
            for level in range(stop - first):
                sorter.order[n_seen] = level
                n_seen += sorter.seen[first + level]
            levels = sorter.order[:n_seen]
            _place(sorter, levels, variance, stream)
            _sort(levels, sorter.keys)
            for position, level in enumerate(levels):
                batch.positions[number, first + level] = position


@inline
def _project(sorter: LevelSorter, tree: TreeBuffer, rows: Ints, stream: Stream) -> float:
    """Reduce each row's targets to one number, and tally the row. Return their variance."""
    direction = sorter.direction
    is_plain = len(direction) == (2 if len(sorter.labels) else 1)
    for column in range(len(direction)):
        direction[column] = 1.0 - column if is_plain else random_fraction(stream) - 0.5
    weight = total = squares = 0.0
    origin = _projected(sorter, rows[0])
    for index, row in enumerate(rows):
        value = _projected(sorter, row)
        row_weight = weight_of_row(tree, row)
        at = index * _TALLY_SIZE
        sorter.of_rows[at], sorter.of_rows[at + 1] = row_weight, row_weight * value
        sorter.of_rows[at + 2] = row_weight * (sorter.row_weight or row_weight)
        weight += row_weight
        total += row_weight * (value - origin)
        squares += row_weight * (value - origin) ** 2
    return squares / weight - (total / weight) ** 2


@inline
def _projected(sorter: LevelSorter, row: int) -> float:
    if len(sorter.labels) == 1:
        return -sorter.direction[sorter.labels[0, row]]
    value = 0.0
    for output in range(len(sorter.labels)):
        value -= sorter.direction[sorter.labels[output, row]]
    for output in range(len(sorter.values)):
        value += sorter.direction[output] * sorter.values[output, row] * sorter.unit
    return value


@inline
def _tally(sorter: LevelSorter, codes: Ints, n_codes: int) -> None:
    """Add up the rows of each level."""
    sums, stride = sorter.of_levels, n_codes if len(codes) > 16 * n_codes else 0
    for at in range((n_codes + (COPIES - 1) * stride) * _TALLY_SIZE):
        sums[at] = 0.0
    for index in range(len(codes)):
        _add_tally(sums, codes[index] + (index & (COPIES - 1)) * stride, sorter.of_rows, index)
    for copy in range(1, COPIES):
        for code in range(stride):
            _add_tally(sums, code, sums, copy * stride + code)


@inline
def _add_tally(sums: Floats, target: int, others: Floats, source: int) -> None:
    own = lanes.lower_half(lanes.load(sums, target * _TALLY_SIZE))
    more = lanes.lower_half(lanes.load(others, source * _TALLY_SIZE))
    lanes.store(sums, target * _TALLY_SIZE, own + more)


@inline
def _place(sorter: LevelSorter, levels: Ints, variance: float, stream: Stream) -> None:
    """Give each level the key that it is sorted by."""
    mean, share = _explained_share(sorter.tallies, levels, variance)
    by_means = not sorter.scatter or len(levels) <= _FEW_LEVELS
    if sorter.scatter and by_means and share == _LEAST_SHARE:
        for level in levels:
            sorter.keys[level] = level
        return
    for level in levels:
        tally, trust, own = sorter.tallies[level], 0.0, mean
        if tally.weight > 0:
            n_rows, own = tally.weight**2 / tally.squares, tally.total / tally.weight
            trust = 1.0 if by_means else share / (share + (1 - share) / n_rows)
        # A uniform number of variance 1.
        noise = (random_fraction(stream) - 0.5) * math.sqrt(12)
        doubt = math.sqrt(max(share * variance * (1 - trust), 0.0))
        sorter.keys[level] = own if trust == 1 else mean + trust * (own - mean) + doubt * noise


@inline
def _explained_share(tallies: Any, levels: Ints, variance: float) -> tuple[float, float]:
    """The mean target, and the share of its variance that the levels explain beyond doubt."""
    weight = total = squares = by_chance = between = 0.0
    for level in levels:
        weight += tallies[level].weight
        total += tallies[level].total
    mean, n_levels = total / weight if weight else 0.0, 0
    for level in levels:
        tally = tallies[level]
        if tally.weight > 0:
            n_levels += 1
            squares += tally.squares
            by_chance += tally.squares / tally.weight
            between += tally.weight * (tally.total / tally.weight - mean) ** 2
    if n_levels < 2 or not variance > 0:
        return mean, _LEAST_SHARE
    # Noise would put `by_chance` variances between the levels, give or take `error`.
    by_chance -= squares / weight
    error = by_chance * math.sqrt(2 / n_levels * max(1 - by_chance / weight, 0.0))
    share = (between / variance - by_chance - 2 * error) / (weight - by_chance)
    return mean, min(share, 1.0) if share > _LEAST_SHARE else _LEAST_SHARE


@inline
def _sort(levels: Ints, keys: Floats) -> None:
    """Shell's sort, which needs no memory."""
    gap = len(levels)
    while gap > 1:
        gap = max(gap * 5 // 11, 1)
        for index in range(gap, len(levels)):
            level, hole = levels[index], index
            while hole >= gap and keys[levels[hole - gap]] > keys[level]:
                levels[hole] = levels[hole - gap]
                hole -= gap
            levels[hole] = level
