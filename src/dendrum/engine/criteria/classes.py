"""The objectives for classes: Gini impurity and entropy.

The sums are the weights of the classes that a node has. Those classes are numbered from 0 in each
node, and that number is a class's *channel*. So a deep node with classes 3 and 17 has two sums,
however many classes the table has.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from dendrum._arrays import Floats, Ints, Longs
from dendrum._jit import by_type, inline
from dendrum.engine.criteria.objective import (
    COPIES,
    NodeStats,
    Sums,
    add,
    add_lanes,
    init_node,
    pair_lanes,
    proxy_gain,
    side_values,
    weight_of,
)
from dendrum.simd import lanes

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

    @classmethod
    def allocate(cls, targets: Ints, n_columns: int) -> Self:
        """One thread's arrays."""
        # Logarithms are most of entropy's cost, and most nodes count only a few rows.
        small = np.arange(min(targets.size, 4096), dtype=np.float64)
        length = lanes.padded(targets.shape[1])
        return cls(
            targets,
            weights=np.empty(length, np.int64),
            channels=np.empty((len(targets), length), np.int32),
            channel_of_column=np.full(n_columns, _NO_CHANNEL, np.int32),
            column_of_channel=np.empty(n_columns, np.int32),
            column_weights=np.zeros(COPIES * n_columns, np.int64),
            x_log_x=small * np.log(np.maximum(small, 1)),
        )

    @property
    def max_sums(self) -> int:
        """The most sums that a node can need."""
        return len(self.channel_of_column)


class Gini(Classes):
    """The chance that two rows drawn from a node differ in class."""


class Entropy(Classes):
    """The bits it takes to name a row's class."""


@init_node.register(Classes)
def _init_node(objective: Classes, rows: Ints, weights: Longs, totals: Longs) -> NodeStats:
    n_outputs = len(objective.targets)
    if len(objective.channel_of_column) == 2 and n_outputs == 1:
        n_sums, weight = _load_two_classes(objective, rows, weights, totals)
    else:
        n_sums, weight = _load_classes(objective, rows, weights, totals)
    baseline, unit, perfect = _gain_scale(objective, totals, n_sums, weight * n_outputs)
    return NodeStats(n_sums, weight, n_sums == n_outputs, baseline, unit, perfect, 0.0, 1.0)


@inline
def _load_two_classes(
    objective: Classes, rows: Ints, weights: Longs, totals: Longs
) -> tuple[int, int]:
    """Each class is its own channel, and the totals stay in registers."""
    both = seconds = lanes.full(0, np.int64)
    for first in range(0, len(rows), lanes.LANES):
        some = _load_weights(objective, rows, weights, first)
        columns = lanes.gather(objective.targets[0], rows, first)
        lanes.store(objective.channels[0], first, columns)
        both += some
        seconds += lanes.where(columns > 0, some, 0)
    weight, second = lanes.total(both), lanes.total(seconds)
    totals[0], totals[1] = weight - second, second
    return 1 + (0 < second < weight), weight


@inline
def _load_classes(objective: Classes, rows: Ints, weights: Longs, totals: Longs) -> tuple[int, int]:
    n_sums = weight = 0
    for output in range(len(objective.targets)):
        targets, channels = objective.targets[output], objective.channels[output]
        all_lanes = lanes.full(0, np.int64)
        for first in range(0, len(rows), lanes.LANES):
            all_lanes += _load_weights(objective, rows, weights, first)
            present = lanes.first(len(rows) - first)
            columns = lanes.where(present, lanes.gather(targets, rows, first), targets[rows[0]])
            lanes.store(channels, first, columns)
            cells = columns * COPIES + (lanes.numbers() & (COPIES - 1))
            for lane in range(lanes.LANES):
                objective.column_weights[np.uint32(cells[lane])] += objective.weights[first + lane]

        # Classes get their channels in the order of their first rows.
        weight = unmet = lanes.total(all_lanes)
        index = 0
        while unmet:
            column = channels[index]
            if objective.channel_of_column[column] == _NO_CHANNEL:
                objective.channel_of_column[column] = n_sums
                objective.column_of_channel[n_sums] = column
                totals[n_sums] = _take_weight(objective, column)
                unmet -= totals[n_sums]
                n_sums += 1
            index += 1
        for first in range(0, len(rows), lanes.LANES):
            lanes.store(channels, first, lanes.gather(objective.channel_of_column, channels, first))
    for column in objective.column_of_channel[:n_sums]:
        objective.channel_of_column[column] = _NO_CHANNEL
    return n_sums, weight


@inline
def _take_weight(objective: Classes, column: int) -> int:
    weight = 0
    for copy in range(COPIES):
        weight += objective.column_weights[COPIES * column + copy]
        objective.column_weights[COPIES * column + copy] = 0
    return weight


@inline
def _load_weights(objective: Classes, rows: Ints, weights: Longs, first: int) -> lanes.Lanes:
    some = lanes.where(lanes.first(len(rows) - first), lanes.gather(weights, rows, first), 0)
    lanes.store(objective.weights, first, some)
    return some


@add.register(Classes)
def _add(objective: Classes, sums: Longs, at: int, index: int, output: int) -> None:
    sums[at + objective.channels[output, index]] += objective.weights[index]


@add_lanes.register(Classes)
def _add_lanes(objective: Classes, sums: Longs, at: lanes.Lanes, first: int, output: int) -> None:
    cells = at + lanes.load(objective.channels[output], first)
    for lane in range(lanes.LANES):
        sums[np.uint32(cells[lane])] += objective.weights[first + lane]


@pair_lanes.register(Classes)
def _pair_lanes(objective: Classes, first: int) -> tuple[lanes.Lanes, lanes.Lanes]:
    weights = lanes.load(objective.weights, first)
    seconds = lanes.where(lanes.load(objective.channels[0], first) > 0, weights, 0)
    return weights - seconds, seconds


@weight_of.register(Classes)
def _weight_of(objective: Classes, sums: Longs, n_sums: int) -> int:
    weight = 0
    for channel in range(n_sums):
        weight += sums[channel]
    return weight


@proxy_gain.register(Gini)
def _gini_gain(objective: Gini, side: Sums, totals: Sums, n_sums: int) -> float:
    if n_sums == 2:
        # The impurity of two classes is a variance, so only the gap between the sides matters.
        first, second = np.float64(side[0]), np.float64(side[1])
        rest_first, rest_second = np.float64(totals[0] - side[0]), np.float64(totals[1] - side[1])
        gap = first * rest_second - second * rest_first
        return gap * gap / ((first + second) * (rest_first + rest_second))
    # A side's weight times its impurity is weight - squares / weight, and the weights are fixed.
    weight = squares = rest_weight = rest_squares = 0.0
    for channel in range(n_sums):
        here, there = np.float64(side[channel]), np.float64(totals[channel] - side[channel])
        weight += here
        squares += here * here
        rest_weight += there
        rest_squares += there * there
    return (squares * rest_weight + rest_squares * weight) / (weight * rest_weight)


@proxy_gain.register(Entropy)
def _entropy_gain(objective: Entropy, side: Sums, totals: Sums, n_sums: int) -> float:
    weight = rest_weight = 0
    nats = rest_nats = 0.0
    for channel in range(n_sums):
        here, there = side[channel], totals[channel] - side[channel]
        weight += here
        nats += _x_log_x(objective.x_log_x, here)
        rest_weight += there
        rest_nats += _x_log_x(objective.x_log_x, there)
    nats -= _x_log_x(objective.x_log_x, weight)
    rest_nats -= _x_log_x(objective.x_log_x, rest_weight)
    return nats + rest_nats


@inline
def _x_log_x(table: Floats, x: int) -> float:
    return table[x] if x < len(table) else x * math.log(x)


@by_type
def _gain_scale(
    objective: Classes, totals: Longs, n_sums: int, weight: int
) -> tuple[float, float, float]:
    """The baseline, unit and perfect proxy gain of a `NodeStats`."""
    if n_sums == 2:
        return 0.0, 2 / weight, np.float64(totals[0]) * totals[1] * (1 - 1e-12)
    n_outputs, squares = len(objective.targets), 0.0
    for channel in range(n_sums):
        squares += np.float64(totals[channel]) ** 2
    return squares / weight, 1.0, weight / n_outputs * (1 - 1e-12)


@_gain_scale.register(Entropy)
def _entropy_scale(
    objective: Entropy, totals: Longs, n_sums: int, weight: int
) -> tuple[float, float, float]:
    n_outputs, nats = len(objective.targets), -_x_log_x(objective.x_log_x, weight)
    for channel in range(n_sums):
        nats += _x_log_x(objective.x_log_x, totals[channel])
    return nats, 1 / (n_outputs * math.log(2)), 0.0


@side_values.register(Classes)
def _side_values(
    objective: Classes, side: Longs, totals: Longs, stats: NodeStats
) -> tuple[float, float]:
    weight = side[0] + side[1]
    return side[1] / weight, (totals[1] - side[1]) / (stats.weight - weight)
