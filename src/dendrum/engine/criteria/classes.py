"""Gini impurity and entropy. The sums are the weights of the classes that a node has.

channel
    The index of a class among those of the node. Deep nodes have few, whatever the table has.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dendrum._arrays import Floats, Ints, Longs
from dendrum._jit import by_type, inline
from dendrum.engine.criteria import interface
from dendrum.engine.criteria.interface import COPIES, Summary
from dendrum.engine.simd import lanes

_NO_CHANNEL = -1


class Classes(NamedTuple):
    """``targets[output, row]`` is the column of a row's class. The other arrays are scratch."""

    targets: Ints
    weights: Longs
    channels: Ints
    channel_of_column: Ints
    column_of_channel: Ints
    column_weights: Longs
    x_log_x: Floats


class Gini(Classes):
    """The chance that two rows drawn from a node differ in class."""


class Entropy(Classes):
    """The bits it takes to name a row's class."""


def class_arrays(targets: Ints, n_columns: int) -> tuple[Any, ...]:
    """The fields of `Classes`, for one thread."""
    # Logarithms are most of entropy's cost, and most nodes count only a few rows.
    small = np.arange(min(targets.size, 4096), dtype=np.float64)
    n_places = lanes.padded(targets.shape[1])
    return (
        targets,
        np.empty(n_places, np.int64),
        np.empty((len(targets), n_places), np.int32),
        np.full(n_columns, _NO_CHANNEL, np.int32),
        np.empty(n_columns, np.int32),
        np.zeros(COPIES * n_columns, np.int64),
        small * np.log(np.maximum(small, 1)),
    )


@interface.load.register(Classes)
def _load(criterion: Classes, rows: Ints, weights: Longs, totals: Longs) -> Summary:
    n_outputs = len(criterion.targets)
    if len(criterion.channel_of_column) == 2 and n_outputs == 1:
        width, weight = _load_two_classes(criterion, rows, weights, totals)
    else:
        width, weight = _load_classes(criterion, rows, weights, totals)
    baseline, unit, perfect = _score_scale(criterion, totals, width, weight * n_outputs)
    return Summary(width, weight, width == n_outputs, baseline, unit, perfect, 0.0, 1.0)


@inline
def _load_two_classes(criterion: Classes, rows: Ints, weights: Longs, totals: Longs) -> Any:
    """Each class is its own channel, and the totals stay in registers."""
    both = seconds = lanes.full(0, np.int64)
    for first in range(0, len(rows), lanes.LANES):
        some = _load_weights(criterion, rows, weights, first)
        columns = lanes.gather(criterion.targets[0], rows, first)
        lanes.store(criterion.channels[0], first, columns)
        both += some
        seconds += lanes.where(columns > 0, some, 0)
    weight, second = lanes.total(both), lanes.total(seconds)
    totals[0], totals[1] = weight - second, second
    return 1 + (0 < second < weight), weight


@inline
def _load_classes(criterion: Classes, rows: Ints, weights: Longs, totals: Longs) -> Any:
    width = weight = 0
    for output in range(len(criterion.targets)):
        targets, channels = criterion.targets[output], criterion.channels[output]
        all_lanes = lanes.full(0, np.int64)
        for first in range(0, len(rows), lanes.LANES):
            all_lanes += _load_weights(criterion, rows, weights, first)
            present = lanes.first(len(rows) - first)
            columns = lanes.where(present, lanes.gather(targets, rows, first), targets[rows[0]])
            lanes.store(channels, first, columns)
            cells = columns * COPIES + (lanes.numbers() & (COPIES - 1))
            for lane in range(lanes.LANES):
                criterion.column_weights[np.uint32(cells[lane])] += criterion.weights[first + lane]

        # Classes get their channels in the order of their first rows.
        weight = unmet = lanes.total(all_lanes)
        place = 0
        while unmet:
            column = channels[place]
            if criterion.channel_of_column[column] == _NO_CHANNEL:
                criterion.channel_of_column[column] = width
                criterion.column_of_channel[width] = column
                totals[width] = _take_weight(criterion, column)
                unmet -= totals[width]
                width += 1
            place += 1
        for first in range(0, len(rows), lanes.LANES):
            lanes.store(channels, first, lanes.gather(criterion.channel_of_column, channels, first))
    for column in criterion.column_of_channel[:width]:
        criterion.channel_of_column[column] = _NO_CHANNEL
    return width, weight


@inline
def _take_weight(criterion: Classes, column: int) -> int:
    weight = 0
    for copy in range(COPIES):
        weight += criterion.column_weights[COPIES * column + copy]
        criterion.column_weights[COPIES * column + copy] = 0
    return weight


@inline
def _load_weights(criterion: Classes, rows: Ints, weights: Longs, first: int) -> Any:
    some = lanes.where(lanes.first(len(rows) - first), lanes.gather(weights, rows, first), 0)
    lanes.store(criterion.weights, first, some)
    return some


@interface.add.register(Classes)
def _add(criterion: Classes, sums: Longs, at: int, place: int, output: int) -> None:
    sums[at + criterion.channels[output, place]] += criterion.weights[place]


@interface.add_lanes.register(Classes)
def _add_lanes(criterion: Classes, sums: Longs, at: Any, first: int, output: int) -> None:
    cells = at + lanes.load(criterion.channels[output], first)
    for lane in range(lanes.LANES):
        sums[np.uint32(cells[lane])] += criterion.weights[first + lane]


@interface.pair_lanes.register(Classes)
def _pair_lanes(criterion: Classes, first: int) -> Any:
    weights = lanes.load(criterion.weights, first)
    seconds = lanes.where(lanes.load(criterion.channels[0], first) > 0, weights, 0)
    return weights - seconds, seconds


@interface.weight_of.register(Classes)
def _weight_of(criterion: Classes, sums: Longs, width: int) -> int:
    weight = 0
    for channel in range(width):
        weight += sums[channel]
    return weight


@interface.score.register(Gini)
def _gini_score(criterion: Gini, side: Any, totals: Any, width: int) -> float:
    if width == 2:
        # The impurity of two classes is a variance, so only the gap between the sides matters.
        first, second = np.float64(side[0]), np.float64(side[1])
        rest_first, rest_second = np.float64(totals[0] - side[0]), np.float64(totals[1] - side[1])
        gap = first * rest_second - second * rest_first
        return gap * gap / ((first + second) * (rest_first + rest_second))
    # A side's weight times its impurity is weight - squares / weight, and the weights are fixed.
    weight = squares = rest_weight = rest_squares = 0.0
    for channel in range(width):
        here, there = np.float64(side[channel]), np.float64(totals[channel] - side[channel])
        weight += here
        squares += here * here
        rest_weight += there
        rest_squares += there * there
    return (squares * rest_weight + rest_squares * weight) / (weight * rest_weight)


@interface.score.register(Entropy)
def _entropy_score(criterion: Entropy, side: Any, totals: Any, width: int) -> float:
    weight = rest_weight = 0
    nats = rest_nats = 0.0
    for channel in range(width):
        here, there = side[channel], totals[channel] - side[channel]
        weight += here
        nats += _x_log_x(criterion.x_log_x, here)
        rest_weight += there
        rest_nats += _x_log_x(criterion.x_log_x, there)
    nats -= _x_log_x(criterion.x_log_x, weight)
    rest_nats -= _x_log_x(criterion.x_log_x, rest_weight)
    return nats + rest_nats


@inline
def _x_log_x(table: Floats, x: int) -> float:
    return table[x] if x < len(table) else x * math.log(x)


@by_type
def _score_scale(criterion: Any, totals: Longs, width: int, weight: int) -> Any:
    """The baseline, unit and perfect score of a `Summary`."""
    if width == 2:
        return 0.0, 2 / weight, np.float64(totals[0]) * totals[1] * (1 - 1e-12)
    n_outputs, squares = len(criterion.targets), 0.0
    for channel in range(width):
        squares += np.float64(totals[channel]) ** 2
    return squares / weight, 1.0, weight / n_outputs * (1 - 1e-12)


@_score_scale.register(Entropy)
def _entropy_scale(criterion: Entropy, totals: Longs, width: int, weight: int) -> Any:
    n_outputs, nats = len(criterion.targets), -_x_log_x(criterion.x_log_x, weight)
    for channel in range(width):
        nats += _x_log_x(criterion.x_log_x, totals[channel])
    return nats, 1 / (n_outputs * math.log(2)), 0.0


@interface.predictions.register(Classes)
def _predictions(criterion: Classes, side: Longs, totals: Longs, summary: Summary) -> Any:
    weight = side[0] + side[1]
    return side[1] / weight, (totals[1] - side[1]) / (summary.weight - weight)


@interface.describe.register(Classes)
def _describe(criterion: Classes, rows: Ints, weights: Longs, columns: Ints, values: Floats) -> Any:
    n_outputs, n_columns = len(criterion.targets), len(criterion.channel_of_column)
    if len(rows) == 1 and n_columns > 2:
        for output in range(n_outputs):
            columns[output], values[output] = criterion.targets[output, rows[0]], 1.0
        return n_outputs, 0.0

    weight = 0
    for row in rows:
        weight += weights[row]
        for output in range(n_outputs):
            criterion.column_weights[criterion.targets[output, row]] += weights[row]
    n_entries, impurity = 0, 0.0
    for column in range(n_columns):
        if criterion.column_weights[column] or n_columns <= 2:
            share = criterion.column_weights[column] / weight
            criterion.column_weights[column] = 0
            columns[n_entries], values[n_entries] = column, share
            n_entries += 1
            impurity += _impurity_term(criterion, share)
    return n_entries, impurity / n_outputs


@by_type
def _impurity_term(criterion: Any, share: float) -> float:
    return share * (1 - share)


@_impurity_term.register(Entropy)
def _entropy_term(criterion: Entropy, share: float) -> float:
    return -share * math.log2(share) if 0 < share < 1 else 0.0
