"""The objectives for means: squared error and Poisson deviance.

The sums are a weight, then the weighted total of each output, in fixed point. Each node picks its
own origin and scale. With targets from 1e9 to 1e9 + 1, the origin is 1e9 and the scale spreads
that range of 1 over about 60 bits, so no precision is lost to the targets' distance from zero.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from dendrum._arrays import Floats, Ints, Longs
from dendrum._jit import by_type, inline
from dendrum.engine.criteria.objective import (
    NodeStats,
    Sums,
    add,
    init_node,
    proxy_gain,
    side_values,
)
from dendrum.simd import lanes

_EXPONENT_BITS = 0x7FF << 52


class Means(NamedTuple):
    """``targets[output, row]``, and the node's weights and weighted targets."""

    targets: Floats
    weights: Longs
    weighted: Longs
    origins: Floats

    @classmethod
    def allocate(cls, targets: Floats, n_outputs: int) -> Self:
        """One thread's arrays."""
        length = lanes.padded(targets.shape[1])
        weights, weighted = np.empty(length, np.int64), np.empty((n_outputs, length), np.int64)
        return cls(targets, weights, weighted, np.empty(n_outputs))

    @property
    def max_sums(self) -> int:
        """The most sums that a node can need."""
        return 1 + len(self.targets)


class SquaredError(Means):
    """The variance of the targets."""


class Poisson(Means):
    """Half the Poisson deviance of the targets, which are not negative."""


def check_counts(targets: Floats) -> None:
    """Refuse targets that have no Poisson deviance."""
    if targets.min() < 0:
        raise ValueError(
            "Some value(s) of y are negative which is not allowed for Poisson regression."
        )
    if not targets.any():
        raise ValueError("Sum of y is not positive which is necessary for Poisson regression.")


@inline
def survey(objective: Any, rows: Ints, weights: Longs) -> tuple[int, float]:
    """Load the weights and each output's lowest target. Return the weight and the widest range."""
    weight, widest = 0, 0.0
    for output in range(len(objective.targets)):
        weight, low, high = 0, np.inf, -np.inf
        for index in range(len(rows)):
            target, row_weight = objective.targets[output, rows[index]], weights[rows[index]]
            objective.weights[index] = row_weight
            weight += row_weight
            low = target if target < low else low
            high = target if target > high else high
        objective.origins[output] = low
        widest = max(widest, high - low)
        lanes.store(objective.weighted[output], len(rows), lanes.full(0, np.int64))
    lanes.store(objective.weights, len(rows), lanes.full(0, np.int64))
    return weight, widest


@inline
def scale_for(largest_total: float) -> float:
    """The power of two, so that multiplying by it is exact, that fills 61 bits with a total."""
    bits = np.float64(max(largest_total, 1e-280)).view(np.int64)
    return 2.0**60 / np.int64(bits & _EXPONENT_BITS).view(np.float64)


@init_node.register(Means)
def _init_node(objective: Means, rows: Ints, weights: Longs, totals: Longs) -> NodeStats:
    n_outputs = len(objective.targets)
    weight, widest = survey(objective, rows, weights)
    if widest == 0:
        return NodeStats(1 + n_outputs, weight, True, 0.0, 0.0, 0.0, 0.0, 1.0)
    scale = scale_for(weight * _move_origins(objective, widest))
    totals[0] = weight * n_outputs
    squares = 0.0
    for output in range(n_outputs):
        total, origin = 0, objective.origins[output]
        for index in range(len(rows)):
            height = (objective.targets[output, rows[index]] - origin) * scale
            amount = int(objective.weights[index] * height)
            objective.weighted[output, index] = amount
            total += amount
            squares += amount * height
        totals[1 + output] = total
    unit, perfect = _gain_scale(objective, totals, scale, squares)
    origin = objective.origins[0]
    return NodeStats(1 + n_outputs, weight, False, 0.0, unit, perfect, origin, scale)


@by_type
def _move_origins(objective: Means, widest: float) -> float:
    """Settle the origins, and return how far above its origin a target can be."""
    return widest


@_move_origins.register(Poisson)
def _keep_zero_as_origin(objective: Poisson, widest: float) -> float:
    highest = 0.0
    for output in range(len(objective.origins)):
        highest = max(highest, objective.origins[output] + widest)
        objective.origins[output] = 0.0
    return highest


@add.register(Means)
def _add(objective: Means, sums: Longs, at: int, index: int, output: int) -> None:
    weight, amount = objective.weights[index], objective.weighted[output, index]
    sums[at] += weight
    sums[at + 1 + output] += amount


@proxy_gain.register(SquaredError)
def _squared_gain(objective: SquaredError, side: Sums, totals: Sums, n_sums: int) -> float:
    # Only the gap between the two sides' means matters, so squares of targets are never summed.
    weight, rest_weight = float(side[0]), float(totals[0] - side[0])
    squares = 0.0
    for i in range(1, n_sums):
        gap = side[i] * rest_weight - (totals[i] - side[i]) * weight
        squares += gap * gap
    return squares / (weight * rest_weight)


@proxy_gain.register(Poisson)
def _poisson_gain(objective: Poisson, side: Sums, totals: Sums, n_sums: int) -> float:
    likelihood = 0.0
    for i in range(1, n_sums):
        here, there = side[i], totals[i] - side[i]
        if here == 0 or there == 0:
            # A side that predicts zero has infinite deviance on any new row above zero.
            return -np.inf
        mean = totals[i] / totals[0]
        likelihood += here * math.log(here / side[0] / mean) + there * math.log(
            there / (totals[0] - side[0]) / mean
        )
    return likelihood


@by_type
def _gain_scale(
    objective: Means, totals: Longs, scale: float, squares: float
) -> tuple[float, float]:
    """The unit and perfect proxy gain of a `NodeStats`."""
    n_outputs = len(objective.targets)
    error = squares
    for output in range(n_outputs):
        error -= float(totals[1 + output]) ** 2 * n_outputs / totals[0]
    # Rounding must not hide a perfect cut, nor pass off another as one.
    perfect = (error * (1 - 1e-10) + squares * 1e-13) * totals[0]
    return 1 / (totals[0] * scale * scale), perfect


@_gain_scale.register(Poisson)
def _poisson_scale(
    objective: Poisson, totals: Longs, scale: float, squares: float
) -> tuple[float, float]:
    return 1 / (len(objective.targets) * scale), np.inf


@side_values.register(Means)
def _side_values(
    objective: Means, side: Longs, totals: Longs, stats: NodeStats
) -> tuple[float, float]:
    here, there = side[1] / side[0], (totals[1] - side[1]) / (totals[0] - side[0])
    return stats.origin + here / stats.scale, stats.origin + there / stats.scale
