"""What the grower asks of a splitter, which is a named tuple of one thread's arrays."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Ints, Longs
from dendrum._jit import by_type
from dendrum.engine.binning.codes import BinEdges
from dendrum.engine.criteria.objective import NodeStats
from dendrum.engine.grow.columns import Columns
from dendrum.engine.grow.tree_buffer import Node
from dendrum.engine.params import KernelParams
from dendrum.engine.randomness import Stream

# A cut at this code sends only the missing values to the right.
EVERY_CODE = 2**31


class Workspace(NamedTuple):
    """What any splitter works on. ``directions`` has each feature's monotonic constraint."""

    columns: Columns
    edges: BinEdges
    directions: NDArray[np.int8]
    features: Ints
    codes: Ints
    stream: Stream


class Splitter(Protocol):
    """A named tuple that registers a body for each function below."""


class Split(NamedTuple):
    """Rows go left if their code of ``feature`` is at most ``code``.

    ``feature`` is `LEAF` if no cut was allowed. ``threshold`` is NaN unless it was drawn at
    random. For a monotonic feature, ``middle`` lies between the values of the two sides.
    """

    feature: int
    code: int
    has_missing: bool
    missing_left: bool
    threshold: float
    gain: float
    middle: float


@by_type
def open_node(splitter: Splitter, rows: Ints, weights: Longs) -> NodeStats:
    """Get ready to search a node with these rows, and sum it up."""
    raise NotImplementedError


@by_type
def find_split(
    splitter: Splitter,
    work: Workspace,
    params: KernelParams,
    rows: Ints,
    stats: NodeStats,
    node: Node,
) -> Split:
    """Find the open node's best split among ``max_features`` random features.

    Features found constant are recorded in the node, so that its children skip them.
    """
    raise NotImplementedError
