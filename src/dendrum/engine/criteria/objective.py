"""The split objective: what the column-wise search asks of a criterion.

An objective is a named tuple of its own arrays, and registers a body for each function below. It
sums up any set of rows in a few integers. For Gini impurity those *sums* are the weight of each
class, and for squared error they are the weight and the weighted total of the targets.

The sums are in fixed point, so they add exactly and in any order. Equal cuts therefore tie
exactly, and the right side of a cut is the node's sums less the left side's. A row counts once for
each output, which makes every gain a mean over the outputs.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Ints, Longs
from dendrum._jit import by_type
from dendrum.simd import lanes
from dendrum.simd.lanes import Lanes

# An addition has to wait for the last one to the same address. So where many rows may share a bin,
# neighbouring rows add to different copies of the histogram.
COPIES = 4

# The hottest loops keep two sums in registers, as a tuple.
Sums = Longs | tuple[int, int]


class Objective(Protocol):
    """What every objective has. ``targets`` has a row for each output."""

    @property
    def targets(self) -> NDArray[Any]: ...  # noqa: D102

    @property
    def max_sums(self) -> int: ...  # noqa: D102


class NodeStats(NamedTuple):
    """What an objective knows of the current node.

    A cut's gain, the fall in impurity times weight, is ``(proxy_gain - baseline) * unit``, and no
    cut has a proxy gain above ``perfect``. A target ``y`` enters the ``n_sums`` sums as
    ``weight * (y - origin) * scale``.
    """

    n_sums: int
    weight: int
    pure: bool
    baseline: float
    unit: float
    perfect: float
    origin: float
    scale: float


@by_type
def init_node(objective: Objective, rows: Ints, weights: Longs, totals: Longs) -> NodeStats:
    """Copy the weights and targets of a node's rows side by side, and put their sums in ``totals``.

    The other functions then know each row by its index in ``rows``. The lanes after the last row
    get a weight of 0.
    """
    raise NotImplementedError


@by_type
def add(objective: Objective, sums: Longs, at: int, index: int, output: int) -> None:
    """Add one output of one of the node's rows to the sums that start at ``sums[at]``."""
    raise NotImplementedError


@by_type
def add_lanes(objective: Objective, sums: Longs, at: Lanes, first: int, output: int) -> None:
    """`add` the eight rows from ``first`` on, each at its own lane of ``at``."""
    for lane in range(lanes.LANES):
        add(objective, sums, np.uint32(at[lane]), first + lane, output)


@by_type
def pair_lanes(objective: Any, first: int) -> tuple[Lanes, Lanes]:
    """In a node with two sums, what the eight rows from ``first`` on add to each."""
    return lanes.load(objective.weights, first), lanes.load(objective.weighted[0], first)


@by_type
def proxy_gain(objective: Objective, side: Sums, totals: Sums, n_sums: int) -> float:
    """A number that orders the cuts of a node as their gains do, but costs less.

    ``side`` has the sums of one side of the cut. Either side gives the same bits.
    """
    raise NotImplementedError


@by_type
def weight_of(objective: Objective, sums: Longs, n_sums: int) -> int:
    """The weight in some sums, times the number of outputs."""
    return sums[0]


@by_type
def side_values(
    objective: Objective, side: Longs, totals: Longs, stats: NodeStats
) -> tuple[float, float]:
    """What ``side`` and the rest would predict, for one output or the second of two classes."""
    raise NotImplementedError
