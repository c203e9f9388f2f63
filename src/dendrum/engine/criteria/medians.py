"""The objective of absolute error, whose best prediction is the weighted median.

The sums are a weight, then for each output a Fenwick tree over the node's rows in order of their
targets. Its cell ``k``, from 1, holds the weight and the weighted targets of the ``k & -k`` rows
that end at rank ``k``. Adding a row and finding a median each take about log2(rows) steps.
"""

from typing import NamedTuple, Self

import numpy as np

from dendrum._arrays import Floats, Ints, Longs
from dendrum._jit import inline, leading_zeros
from dendrum.engine.criteria.means import Means, scale_for, survey
from dendrum.engine.criteria.objective import (
    NodeStats,
    Sums,
    add,
    init_node,
    proxy_gain,
    side_values,
)
from dendrum.engine.sorting import RowSorter, index_of, sort_by_target
from dendrum.simd.lanes import padded


class AbsoluteError(NamedTuple):
    """The fields of `Means`, and the order of the node's rows by each output's targets."""

    targets: Floats
    weights: Longs
    weighted: Longs
    origins: Floats
    sorter: RowSorter
    rank_of_index: Ints
    height_of_rank: Floats
    n_loaded: Longs

    @classmethod
    def allocate(cls, targets: Floats, n_outputs: int) -> Self:
        """One thread's arrays."""
        ranks = np.zeros((n_outputs, padded(targets.shape[1])), np.int32)
        means, sorter = Means.allocate(targets, n_outputs), RowSorter.allocate(targets)
        return cls(*means, sorter, ranks, np.empty_like(targets), np.zeros(1, np.int64))

    @property
    def max_sums(self) -> int:
        """The most sums that a node can need."""
        return 1 + 2 * self.targets.size


@init_node.register(AbsoluteError)
def _init_node(objective: AbsoluteError, rows: Ints, weights: Longs, totals: Longs) -> NodeStats:
    n_outputs = len(objective.targets)
    n_sums = 1 + 2 * len(rows) * n_outputs
    weight, widest = survey(objective, rows, weights)
    if widest == 0:
        return NodeStats(n_sums, weight, True, 0.0, 0.0, 0.0, 0.0, 1.0)
    scale = scale_for(weight * widest)
    objective.n_loaded[0] = len(rows)
    totals[:n_sums] = 0
    error = 0.0
    for output in range(n_outputs):
        sort_by_target(objective.sorter, rows, output)
        for rank in range(len(rows)):
            index = index_of(objective.sorter.entries[rank])
            height = (objective.targets[output, rows[index]] - objective.origins[output]) * scale
            objective.rank_of_index[output, index] = rank
            objective.height_of_rank[output, rank] = height
            objective.weighted[output, index] = int(objective.weights[index] * height)
            add(objective, totals, 0, index, output)
        error += _median(objective, totals, totals, False, output)[1]
    unit = 1 / (scale * n_outputs)
    return NodeStats(n_sums, weight, False, -error, unit, np.inf, objective.origins[0], scale)


@add.register(AbsoluteError)
def _add(objective: AbsoluteError, sums: Longs, at: int, index: int, output: int) -> None:
    n_rows = objective.n_loaded[0]
    weight, amount = objective.weights[index], objective.weighted[output, index]
    sums[at] += weight
    at += 2 * n_rows * output
    cell = objective.rank_of_index[output, index] + 1
    while cell <= n_rows:
        sums[at + 2 * cell - 1] += weight
        sums[at + 2 * cell] += amount
        cell += cell & -cell


@inline
def _median(
    objective: AbsoluteError, side: Sums, totals: Sums, rest: bool, output: int
) -> tuple[float, float]:
    """The height of the median of ``side``, or of the ``rest``, and the errors' sum around it."""
    n_rows = objective.n_loaded[0]
    at = 2 * n_rows * output
    weight = amount = 0
    cell = n_rows
    while cell:
        weight += _read(side, totals, rest, at + 2 * cell - 1)
        amount += _read(side, totals, rest, at + 2 * cell)
        cell &= cell - 1
    rank = weight_below = amount_below = 0
    step = 1 << (63 - leading_zeros(n_rows))
    while step:
        if rank + step <= n_rows:
            cell = at + 2 * (rank + step)
            reached = weight_below + _read(side, totals, rest, cell - 1)
            if 2 * reached < weight:
                rank, weight_below = rank + step, reached
                amount_below += _read(side, totals, rest, cell)
        step >>= 1
    height = objective.height_of_rank[output, rank]
    return height, amount - 2 * amount_below + height * (2 * weight_below - weight)


@inline
def _read(side: Sums, totals: Sums, rest: bool, index: int) -> int:
    return totals[index] - side[index] if rest else side[index]


@proxy_gain.register(AbsoluteError)
def _proxy_gain(objective: AbsoluteError, side: Sums, totals: Sums, n_sums: int) -> float:
    error = 0.0
    for output in range(len(objective.targets)):
        here = _median(objective, side, totals, False, output)
        there = _median(objective, side, totals, True, output)
        error += here[1] + there[1]
    return -error


@side_values.register(AbsoluteError)
def _side_values(
    objective: AbsoluteError, side: Longs, totals: Longs, stats: NodeStats
) -> tuple[float, float]:
    here = _median(objective, side, totals, False, 0)[0]
    there = _median(objective, side, totals, True, 0)[0]
    return stats.origin + here / stats.scale, stats.origin + there / stats.scale
