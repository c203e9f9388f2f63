"""Squared error and Poisson deviance. The sums are a weight, then a total for each output.

amount
    A row's weight times its target, as a whole number. Each node picks its own origin and scale,
    so targets keep their precision however far from zero, and however close together, they are.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dendrum._arrays import Floats, Ints, Longs
from dendrum._jit import by_type, inline
from dendrum.engine.criteria import interface
from dendrum.engine.criteria.interface import Summary
from dendrum.engine.simd import lanes

_EXPONENT_BITS = 0x7FF << 52


class Means(NamedTuple):
    """``targets[output, row]``, and scratch for the loaded rows."""

    targets: Floats
    weights: Longs
    amounts: Longs
    origins: Floats


class SquaredError(Means):
    """The variance of the targets."""


class Poisson(Means):
    """Half the Poisson deviance of the targets, which are not negative."""


def mean_arrays(targets: Floats) -> tuple[Any, ...]:
    """The fields of `Means`, for one thread."""
    n_outputs, n_places = len(targets), lanes.padded(targets.shape[1])
    return (
        targets,
        np.empty(n_places, np.int64),
        np.empty((n_outputs, n_places), np.int64),
        np.empty(n_outputs),
    )


@inline
def survey(criterion: Any, rows: Ints, weights: Longs) -> tuple[int, float]:
    """Load the weights and each output's lowest target. Return the weight and the widest range."""
    weight, widest = 0, 0.0
    for output in range(len(criterion.targets)):
        weight, low, high = 0, np.inf, -np.inf
        for place in range(len(rows)):
            target, row_weight = criterion.targets[output, rows[place]], weights[rows[place]]
            criterion.weights[place] = row_weight
            weight += row_weight
            low = target if target < low else low
            high = target if target > high else high
        criterion.origins[output] = low
        widest = max(widest, high - low)
        lanes.store(criterion.amounts[output], len(rows), lanes.full(0, np.int64))
    lanes.store(criterion.weights, len(rows), lanes.full(0, np.int64))
    return weight, widest


@inline
def scale_for(largest_total: float) -> float:
    """The power of two, so that multiplying by it is exact, that fills 61 bits with a total."""
    bits = np.float64(max(largest_total, 1e-280)).view(np.int64)
    return 2.0**60 / np.int64(bits & _EXPONENT_BITS).view(np.float64)


@interface.load.register(Means)
def _load(criterion: Means, rows: Ints, weights: Longs, totals: Longs) -> Summary:
    n_outputs = len(criterion.targets)
    weight, widest = survey(criterion, rows, weights)
    if widest == 0:
        return Summary(1 + n_outputs, weight, True, 0.0, 0.0, 0.0, 0.0, 1.0)
    scale = scale_for(weight * _move_origins(criterion, widest))
    totals[0] = weight * n_outputs
    squares = 0.0
    for output in range(n_outputs):
        total, origin = 0, criterion.origins[output]
        for place in range(len(rows)):
            height = (criterion.targets[output, rows[place]] - origin) * scale
            amount = int(criterion.weights[place] * height)
            criterion.amounts[output, place] = amount
            total += amount
            squares += amount * height
        totals[1 + output] = total
    unit, perfect = _score_scale(criterion, totals, scale, squares)
    origin = criterion.origins[0]
    return Summary(1 + n_outputs, weight, False, 0.0, unit, perfect, origin, scale)


@by_type
def _move_origins(criterion: Any, widest: float) -> float:
    """Settle the origins, and return how far above its origin a target can be."""
    return widest


@_move_origins.register(Poisson)
def _keep_zero_as_origin(criterion: Poisson, widest: float) -> float:
    highest = 0.0
    for output in range(len(criterion.origins)):
        highest = max(highest, criterion.origins[output] + widest)
        criterion.origins[output] = 0.0
    return highest


@interface.add.register(Means)
def _add(criterion: Means, sums: Longs, at: int, place: int, output: int) -> None:
    weight, amount = criterion.weights[place], criterion.amounts[output, place]
    sums[at] += weight
    sums[at + 1 + output] += amount


@interface.score.register(SquaredError)
def _squared_score(criterion: SquaredError, side: Any, totals: Any, width: int) -> float:
    # Only the gap between the two sides' means matters, so squares of targets are never summed.
    weight, rest_weight = float(side[0]), float(totals[0] - side[0])
    squares = 0.0
    for i in range(1, width):
        gap = side[i] * rest_weight - (totals[i] - side[i]) * weight
        squares += gap * gap
    return squares / (weight * rest_weight)


@interface.score.register(Poisson)
def _poisson_score(criterion: Poisson, side: Any, totals: Any, width: int) -> float:
    likelihood = 0.0
    for i in range(1, width):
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
def _score_scale(criterion: Any, totals: Longs, scale: float, squares: float) -> Any:
    """The unit and perfect score of a `Summary`."""
    n_outputs = len(criterion.targets)
    error = squares
    for output in range(n_outputs):
        error -= float(totals[1 + output]) ** 2 * n_outputs / totals[0]
    # Rounding must not hide a perfect cut, nor pass off another as one.
    perfect = (error * (1 - 1e-10) + squares * 1e-13) * totals[0]
    return 1 / (totals[0] * scale * scale), perfect


@_score_scale.register(Poisson)
def _poisson_scale(criterion: Poisson, totals: Longs, scale: float, squares: float) -> Any:
    return 1 / (len(criterion.targets) * scale), np.inf


@interface.predictions.register(Means)
def _predictions(criterion: Means, side: Longs, totals: Longs, summary: Summary) -> Any:
    here, there = side[1] / side[0], (totals[1] - side[1]) / (totals[0] - side[0])
    return summary.origin + here / summary.scale, summary.origin + there / summary.scale


@interface.describe.register(Means)
def _describe(criterion: Means, rows: Ints, weights: Longs, columns: Ints, values: Floats) -> Any:
    n_outputs, impurity = len(criterion.targets), 0.0
    for output in range(n_outputs):
        targets = criterion.targets[output]
        # Measuring from one of the targets makes the mean of equal ones exactly their value.
        mean = targets[rows[0]]
        if len(rows) > 1:
            weight, total = 0.0, 0.0
            for row in rows:
                weight += weights[row]
                total += weights[row] * (targets[row] - mean)
            mean += total / weight
            for row in rows:
                impurity += weights[row] / weight * _loss(criterion, targets[row], mean)
        columns[output], values[output] = output, mean
    return n_outputs, impurity / n_outputs


@by_type
def _loss(criterion: Any, target: float, mean: float) -> float:
    return (target - mean) ** 2


@_loss.register(Poisson)
def _poisson_loss(criterion: Poisson, target: float, mean: float) -> float:
    return target * math.log(target / mean) if target > 0 else 0.0
