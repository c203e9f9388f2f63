"""Descent that finds its own rate: conjugate gradients (Hestenes and Stiefel, 1952).

Each epoch goes to the lowest point on its line, in a direction that undoes none of the earlier
steps. So it reaches the least-squares weights in at most as many epochs as there are weights, and
comes close far sooner. Descent at a fixed rate zigzags where columns are correlated.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dendrum._arrays import Floats
from dendrum.estimators.linear.lesson import Lesson, net_inputs, weighted_sums

# A unit has arrived once its squared gradient is this small. Further steps would follow rounding.
_FLAT = 1e-26
# The most numbers to keep of earlier gradients.
_REMEMBERED = 2**22


class Step(NamedTuple):
    """The loss before an epoch, the units after it, and the lowest rate that a unit used."""

    loss: float
    units: Floats
    rate: float


def conjugate_steps(lesson: Lesson, units: Floats) -> Iterator[Step]:
    """Descend from these units, for as many epochs as are asked for."""
    losses, downhill = _survey(lesson, units)
    direction, slope = downhill, _dot(downhill, downhill)
    earlier: list[Floats] = []
    while True:
        moves = slope > _FLAT
        bend = times_curvature(lesson, direction) if moves.any() else direction
        rate = _ratio(slope, _dot(direction, bend), moves)
        units = units + rate * direction
        yield Step(float(losses.mean()), units, float(rate.min()))
        losses = np.maximum(losses - rate * slope / 2, 0)
        if moves.any() and (len(earlier) + 1) * units.size <= _REMEMBERED:
            earlier.append(_ratio(downhill, np.sqrt(slope), moves))
        downhill = downhill - rate * bend
        # But for rounding, each gradient would be at right angles to all the earlier ones.
        for axis in earlier if moves.any() else ():
            downhill -= _dot(downhill, axis) * axis
        before, slope = slope, _dot(downhill, downhill)
        direction = downhill + _ratio(slope, before, moves) * direction


def _survey(lesson: Lesson, units: Floats) -> tuple[Floats, Floats]:
    """Each unit's loss, and minus its gradient."""
    squares, downhill = np.zeros((len(units), 1)), np.zeros_like(units)
    for block in lesson.blocks():
        errors = block.targets(len(units)) - net_inputs(units, block.X)
        squares += _dot(errors * block.weights, errors)
        downhill += weighted_sums(errors * block.weights, block.X)
    return squares / (2 * lesson.total_weight), downhill / lesson.total_weight


def times_curvature(lesson: Lesson, directions: Floats) -> Floats:
    """How the gradient changes along each direction: ``[X 1]ᵀ[X 1] / n`` times it."""
    sums = (weighted_sums(net_inputs(directions, X) * w, X) for X, _, w in lesson.blocks())
    return np.asarray(sum(sums)) / lesson.total_weight


def _dot(these: Floats, those: Floats) -> Floats:
    return np.einsum("uf,uf->u", these, those)[:, None]


def _ratio(above: Floats, below: Floats, where: np.ndarray) -> Floats:
    return np.divide(above, below, out=np.zeros_like(above), where=where & (below > 0))
