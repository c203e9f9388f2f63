"""What the grower asks of a criterion. Each criterion is a named tuple of its own arrays.

place
    The index of a row within its node.
sums
    The ``width`` whole numbers that sum up a set of rows. Whole numbers add exactly and in any
    order, so equal cuts tie exactly, and the right side is the node's sums less the left's.
    A row counts once for each output, which makes every score a mean over the outputs.
score
    A number that orders the cuts of one node as their gains do, but costs less.
gain
    The fall in impurity times weight.
"""

from typing import Any, NamedTuple

import numpy as np

from dendrum._arrays import Floats, Ints, Longs
from dendrum._jit import by_type
from dendrum.engine.simd import lanes

# An addition has to wait for the last one to the same place. So where many rows may fall together,
# neighbouring rows add to different copies of the sums.
COPIES = 4


class Summary(NamedTuple):
    """What a criterion learnt of a node. A cut's gain is ``(score - baseline) * unit``.

    ``perfect`` is a score that no cut can beat. A target ``y`` enters the sums as
    ``weight * (y - origin) * scale``.
    """

    width: int
    weight: int
    pure: bool
    baseline: float
    unit: float
    perfect: float
    origin: float
    scale: float


@by_type
def load(criterion: Any, rows: Ints, weights: Longs, totals: Longs) -> Summary:
    """Copy a node's weights and targets into the criterion by place, and total its sums.

    The places that fill the last lanes get no weight.
    """
    raise NotImplementedError


@by_type
def add(criterion: Any, sums: Longs, at: int, place: int, output: int) -> None:
    """Add one output of a loaded row to the sums that start at ``sums[at]``."""
    raise NotImplementedError


@by_type
def add_lanes(criterion: Any, sums: Longs, at: Any, first: int, output: int) -> None:
    """`add` the rows from the place ``first`` on, one for each of the lanes ``at``."""
    for lane in range(lanes.LANES):
        add(criterion, sums, np.uint32(at[lane]), first + lane, output)


@by_type
def pair_lanes(criterion: Any, first: int) -> Any:
    """With a width of 2: what the rows from the place ``first`` on add to each sum, as lanes."""
    return lanes.load(criterion.weights, first), lanes.load(criterion.amounts[0], first)


@by_type
def score(criterion: Any, side: Any, totals: Any, width: int) -> float:
    """Score the cut that parts ``side`` from the rest. Either side gives the same bits."""
    raise NotImplementedError


@by_type
def weight_of(criterion: Any, sums: Longs, width: int) -> int:
    """The weight in some sums, times the number of outputs."""
    return sums[0]


@by_type
def predictions(
    criterion: Any, side: Longs, totals: Longs, summary: Summary
) -> tuple[float, float]:
    """What ``side`` and the rest would predict, for one output or the second of two classes."""
    raise NotImplementedError


@by_type
def describe(criterion: Any, rows: Ints, weights: Longs, columns: Ints, values: Floats) -> Any:
    """Write a record's entries for some rows. Return how many there are, and the impurity."""
    raise NotImplementedError
