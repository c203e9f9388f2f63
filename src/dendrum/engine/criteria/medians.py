"""Absolute error, whose best prediction is the weighted median.

The sums are a weight, then for each output a Fenwick tree over the node's rows in order of their
targets. Its cell ``k``, from 1, holds the weight and the amount of the ``k & -k`` rows that end at
rank ``k``. Adding a row and finding a median each take about log2(rows) steps.
"""

from typing import Any, NamedTuple

import numpy as np

from dendrum._arrays import Floats, Ints, Longs
from dendrum._jit import inline, leading_zeros
from dendrum.engine.criteria import interface
from dendrum.engine.criteria.interface import Summary
from dendrum.engine.criteria.means import mean_arrays, scale_for, survey
from dendrum.engine.simd.lanes import padded
from dendrum.engine.sorting import SPARE_ROOM, make_entry, place_in, sort_entries


class AbsoluteError(NamedTuple):
    """The fields of `Means`, the targets' codes for sorting, and more scratch."""

    targets: Floats
    weights: Longs
    amounts: Longs
    origins: Floats
    target_codes: Ints
    rank_of_place: Ints
    height_of_rank: Floats
    entries: Longs
    spare: Longs
    n_loaded: Longs


def median_arrays(targets: Floats) -> tuple[Any, ...]:
    """The fields of `AbsoluteError`, for one thread."""
    n_rows = targets.shape[1]
    codes = np.array([np.unique(output, return_inverse=True)[1] for output in targets], np.int32)
    sorting = np.empty(n_rows, np.int64), np.empty(n_rows + SPARE_ROOM, np.int64)
    by_row = np.zeros((len(targets), padded(n_rows)), np.int32), np.empty_like(targets)
    return *mean_arrays(targets), codes, *by_row, *sorting, np.zeros(1, np.int64)


@inline
def _sort_by_target(criterion: AbsoluteError, rows: Ints, output: int) -> None:
    entries = criterion.entries[: len(rows)]
    for place in range(len(rows)):
        entries[place] = make_entry(criterion.target_codes[output, rows[place]], place)
    sort_entries(entries, criterion.spare, len(criterion.entries))


@interface.load.register(AbsoluteError)
def _load(criterion: AbsoluteError, rows: Ints, weights: Longs, totals: Longs) -> Summary:
    n_outputs = len(criterion.targets)
    width = 1 + 2 * len(rows) * n_outputs
    weight, widest = survey(criterion, rows, weights)
    if widest == 0:
        return Summary(width, weight, True, 0.0, 0.0, 0.0, 0.0, 1.0)
    scale = scale_for(weight * widest)
    criterion.n_loaded[0] = len(rows)
    totals[:width] = 0
    error = 0.0
    for output in range(n_outputs):
        _sort_by_target(criterion, rows, output)
        for rank in range(len(rows)):
            place = place_in(criterion.entries[rank])
            height = (criterion.targets[output, rows[place]] - criterion.origins[output]) * scale
            criterion.rank_of_place[output, place] = rank
            criterion.height_of_rank[output, rank] = height
            criterion.amounts[output, place] = int(criterion.weights[place] * height)
            interface.add(criterion, totals, 0, place, output)
        error += _median(criterion, totals, totals, False, output)[1]
    unit = 1 / (scale * n_outputs)
    return Summary(width, weight, False, -error, unit, np.inf, criterion.origins[0], scale)


@interface.add.register(AbsoluteError)
def _add(criterion: AbsoluteError, sums: Longs, at: int, place: int, output: int) -> None:
    n_rows = criterion.n_loaded[0]
    weight, amount = criterion.weights[place], criterion.amounts[output, place]
    sums[at] += weight
    at += 2 * n_rows * output
    cell = criterion.rank_of_place[output, place] + 1
    while cell <= n_rows:
        sums[at + 2 * cell - 1] += weight
        sums[at + 2 * cell] += amount
        cell += cell & -cell


@inline
def _median(criterion: AbsoluteError, side: Longs, totals: Longs, rest: bool, output: int) -> Any:
    """The height of the median of ``side``, or of the ``rest``, and the errors' sum around it."""
    n_rows = criterion.n_loaded[0]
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
    height = criterion.height_of_rank[output, rank]
    return height, amount - 2 * amount_below + height * (2 * weight_below - weight)


@inline
def _read(side: Longs, totals: Longs, rest: bool, index: int) -> int:
    return totals[index] - side[index] if rest else side[index]


@interface.score.register(AbsoluteError)
def _score(criterion: AbsoluteError, side: Any, totals: Any, width: int) -> float:
    error = 0.0
    for output in range(len(criterion.targets)):
        here = _median(criterion, side, totals, False, output)
        there = _median(criterion, side, totals, True, output)
        error += here[1] + there[1]
    return -error


@interface.predictions.register(AbsoluteError)
def _predictions(criterion: AbsoluteError, side: Longs, totals: Longs, summary: Summary) -> Any:
    here = _median(criterion, side, totals, False, 0)[0]
    there = _median(criterion, side, totals, True, 0)[0]
    return summary.origin + here / summary.scale, summary.origin + there / summary.scale


@interface.describe.register(AbsoluteError)
def _describe(
    criterion: AbsoluteError, rows: Ints, weights: Longs, columns: Ints, values: Floats
) -> Any:
    n_outputs, weight, impurity = len(criterion.targets), 0, 0.0
    for row in rows:
        weight += weights[row]
    for output in range(n_outputs):
        targets, entries = criterion.targets[output], criterion.entries
        _sort_by_target(criterion, rows, output)
        rank = reached = 0
        while 2 * reached < weight:
            reached += weights[rows[place_in(entries[rank])]]
            rank += 1
        median = targets[rows[place_in(entries[rank - 1])]]
        if 2 * reached == weight:
            median = (median + targets[rows[place_in(entries[rank])]]) / 2
        for row in rows:
            impurity += weights[row] * abs(targets[row] - median)
        columns[output], values[output] = output, median
    return n_outputs, impurity / weight / n_outputs
