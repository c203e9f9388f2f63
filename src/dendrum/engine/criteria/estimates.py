"""The leaf estimate: what a leaf stores about its rows, whichever objective chose the splits.

An estimate is a named tuple of its own arrays, and registers a body for `node_value`.
"""

import math
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Floats, Ints, Longs
from dendrum._jit import by_type, inline
from dendrum.engine.sorting import RowSorter, index_of, sort_by_target


class Estimate(Protocol):
    """What every estimate has. ``targets`` has a row for each output."""

    @property
    def targets(self) -> NDArray[Any]: ...  # noqa: D102


@by_type
def node_value(
    estimate: Estimate, rows: Ints, weights: Longs, columns: Ints, values: Floats
) -> tuple[int, float]:
    """Write what a node with these rows predicts. Return the number of values, and the impurity.

    ``values[i]`` belongs to the output or class ``columns[i]``, and those left out are 0.
    """
    raise NotImplementedError


@by_type
def class_of(estimate: Estimate, row: int) -> int:
    """A row's class, in a table with one output of classes."""
    return 0


class ClassShares(NamedTuple):
    """The share of the weight that each class has, with their Gini impurity or entropy in bits.

    ``class_weights`` is zero between uses.
    """

    targets: Ints
    class_weights: Longs
    is_entropy: bool

    @classmethod
    def allocate(cls, targets: Ints, n_columns: int, is_entropy: bool = False) -> Self:
        """One thread's arrays."""
        return cls(targets, np.zeros(n_columns, np.int64), is_entropy)


@class_of.register(ClassShares)
def _class_of(estimate: ClassShares, row: int) -> int:
    return estimate.targets[0, row]


@node_value.register(ClassShares)
def _class_shares(
    estimate: ClassShares, rows: Ints, weights: Longs, columns: Ints, values: Floats
) -> tuple[int, float]:
    n_outputs, n_columns = len(estimate.targets), len(estimate.class_weights)
    if len(rows) == 1 and n_columns > 2:
        for output in range(n_outputs):
            columns[output], values[output] = estimate.targets[output, rows[0]], 1.0
        return n_outputs, 0.0

    weight = 0
    for row in rows:
        weight += weights[row]
        for output in range(n_outputs):
            estimate.class_weights[estimate.targets[output, row]] += weights[row]
    return list_shares(estimate, weight, columns, values)


@inline
def list_shares(
    estimate: ClassShares, weight: int, columns: Ints, values: Floats
) -> tuple[int, float]:
    """The `node_value` of rows whose ``class_weights`` have been added up."""
    n_outputs, n_columns = len(estimate.targets), len(estimate.class_weights)
    n_values, impurity = 0, 0.0
    for column in range(n_columns):
        if estimate.class_weights[column] or n_columns <= 2:
            share = estimate.class_weights[column] / weight
            estimate.class_weights[column] = 0
            columns[n_values], values[n_values] = column, share
            n_values += 1
            impurity += _impurity_term(share, estimate.is_entropy)
    return n_values, impurity / n_outputs


@inline
def _impurity_term(share: float, is_entropy: bool) -> float:
    if not is_entropy:
        return share * (1 - share)
    return -share * math.log2(share) if 0 < share < 1 else 0.0


class Mean(NamedTuple):
    """The weighted mean of each output, with the variance around it."""

    targets: Floats

    @classmethod
    def allocate(cls, targets: Floats, _: int) -> Self:
        """One thread's arrays."""
        return cls(targets)


class PoissonMean(Mean):
    """The weighted mean, with half the Poisson deviance around it."""


@node_value.register(Mean)
def _mean(
    estimate: Mean, rows: Ints, weights: Longs, columns: Ints, values: Floats
) -> tuple[int, float]:
    n_outputs, impurity = len(estimate.targets), 0.0
    for output in range(n_outputs):
        targets = estimate.targets[output]
        # Measuring from one of the targets makes the mean of equal ones exactly their value.
        mean = targets[rows[0]]
        if len(rows) > 1:
            weight, total = 0.0, 0.0
            for row in rows:
                weight += weights[row]
                total += weights[row] * (targets[row] - mean)
            mean += total / weight
            for row in rows:
                impurity += weights[row] / weight * _loss(estimate, targets[row], mean)
        columns[output], values[output] = output, mean
    return n_outputs, impurity / n_outputs


@by_type
def _loss(estimate: Mean, target: float, mean: float) -> float:
    return (target - mean) ** 2


@_loss.register(PoissonMean)
def _poisson_loss(estimate: PoissonMean, target: float, mean: float) -> float:
    return target * math.log(target / mean) if target > 0 else 0.0


class Median(NamedTuple):
    """The weighted median of each output, with the mean absolute error around it."""

    targets: Floats
    sorter: RowSorter

    @classmethod
    def allocate(cls, targets: Floats, _: int) -> Self:
        """One thread's arrays."""
        return cls(targets, RowSorter.allocate(targets))


@node_value.register(Median)
def _median(
    estimate: Median, rows: Ints, weights: Longs, columns: Ints, values: Floats
) -> tuple[int, float]:
    n_outputs, weight, impurity = len(estimate.targets), 0, 0.0
    for row in rows:
        weight += weights[row]
    for output in range(n_outputs):
        targets, entries = estimate.targets[output], estimate.sorter.entries
        sort_by_target(estimate.sorter, rows, output)
        rank = reached = 0
        while 2 * reached < weight:
            reached += weights[rows[index_of(entries[rank])]]
            rank += 1
        median = targets[rows[index_of(entries[rank - 1])]]
        if 2 * reached == weight:
            median = (median + targets[rows[index_of(entries[rank])]]) / 2
        for row in rows:
            impurity += weights[row] * abs(targets[row] - median)
        columns[output], values[output] = output, median
    return n_outputs, impurity / weight / n_outputs
