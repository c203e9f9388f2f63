"""Gini impurity and entropy. The sums are the weights of the classes that a node has.

channel
    The index of a class among those of the node. Deep nodes have few, whatever the table has.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dendrum._jit import by_type, inline
from dendrum.engine.criteria import interface
from dendrum.engine.criteria.interface import Summary
from dendrum.engine.nodes import Floats, Ints, Longs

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
    return (
        targets,
        np.empty(targets.shape[1], np.int64),
        np.empty_like(targets),
        np.full(n_columns, _NO_CHANNEL, np.int32),
        np.empty(n_columns, np.int32),
        np.zeros(n_columns, np.int64),
        small * np.log(np.maximum(small, 1)),
    )


@interface.load.register(Classes)
def _load(criterion: Classes, rows: Ints, weights: Longs, totals: Longs) -> Summary:
    n_outputs = len(criterion.targets)
    if len(criterion.column_weights) == 2 and n_outputs == 1:
        width, weight = _load_two_classes(criterion, rows, weights, totals)
    else:
        width, weight = _load_classes(criterion, rows, weights, totals)
    baseline, unit, perfect = _score_scale(criterion, totals, width, weight * n_outputs)
    return Summary(width, weight, width == n_outputs, baseline, unit, perfect, 0.0, 1.0)


@inline
def _load_two_classes(criterion: Classes, rows: Ints, weights: Longs, totals: Longs) -> Any:
    """Each class is its own channel, and the totals stay in registers."""
    weight = second = 0
    for place in range(len(rows)):
        column, row_weight = criterion.targets[0, rows[place]], weights[rows[place]]
        criterion.channels[0, place], criterion.weights[place] = column, row_weight
        weight += row_weight
        second += row_weight * column
    totals[0], totals[1] = weight - second, second
    return 1 + (0 < second < weight), weight


@inline
def _load_classes(criterion: Classes, rows: Ints, weights: Longs, totals: Longs) -> Any:
    width = weight = 0
    for output in range(len(criterion.targets)):
        weight = 0
        for place in range(len(rows)):
            column, row_weight = criterion.targets[output, rows[place]], weights[rows[place]]
            channel = criterion.channel_of_column[column]
            if channel == _NO_CHANNEL:
                channel = criterion.channel_of_column[column] = width
                criterion.column_of_channel[channel] = column
                totals[channel] = 0
                width += 1
            criterion.channels[output, place] = channel
            criterion.weights[place] = row_weight
            totals[channel] += row_weight
            weight += row_weight
    for channel in range(width):
        criterion.channel_of_column[criterion.column_of_channel[channel]] = _NO_CHANNEL
    return width, weight


@interface.add.register(Classes)
def _add(criterion: Classes, sums: Longs, at: int, place: int, output: int) -> None:
    sums[at + criterion.channels[output, place]] += criterion.weights[place]


@interface.weight_of.register(Classes)
def _weight_of(criterion: Classes, sums: Longs, width: int) -> int:
    weight = 0
    for channel in range(width):
        weight += sums[channel]
    return weight


@interface.score.register(Gini)
def _gini_score(criterion: Gini, side: Longs, totals: Longs, width: int) -> float:
    # A side's weight times its impurity is weight - squares / weight, and the weights are fixed.
    weight = squares = rest_weight = rest_squares = 0.0
    for channel in range(width):
        here, there = float(side[channel]), float(totals[channel] - side[channel])
        weight += here
        squares += here * here
        rest_weight += there
        rest_squares += there * there
    return (squares * rest_weight + rest_squares * weight) / (weight * rest_weight)


@interface.score.register(Entropy)
def _entropy_score(criterion: Entropy, side: Longs, totals: Longs, width: int) -> float:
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
    n_outputs, squares = len(criterion.targets), 0.0
    for channel in range(width):
        squares += float(totals[channel]) ** 2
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
    n_outputs, n_columns = len(criterion.targets), len(criterion.column_weights)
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
