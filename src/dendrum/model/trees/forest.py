"""The fitted form: the flat, frozen arrays that training writes and everything else reads.

node
    A branch or a leaf. A tree's nodes are numbered from 0, level by level, so the children of
    its k-th branch are nodes 2k + 1 and 2k + 2. A row goes left if its value <= the threshold.
payload
    The statistics of a node. A tree has one for each leaf, in node order, and a branch's follow
    from its leaves'. Medians and clipped values don't add up, so trees that hold them have a
    payload for every node instead.
column
    One of the numbers a tree predicts: an output of a regression, or the share of a class. The
    classes of several outputs lie side by side.
position
    Where a tree puts a category's level in its own order. Thresholds on a category cut positions.
"""

import itertools
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Bools, Floats, Ints, Longs
from dendrum.model.trees.statistics import PackedStatistics, Statistics, pack_statistics

if TYPE_CHECKING:
    from scipy.sparse import csr_array

LEAF = -1
# The position of a level that no training row had. It goes where missing values go.
UNSEEN = -1
# The threshold of a branch that parts the missing values, to the right, from all the others.
ANY_VALUE = float(np.finfo(np.float64).max)

# A node as prediction reads it. `slot` is 2 * feature, plus 1 if missing values go right. A leaf
# is its own `child` and its threshold is a NaN, so a row that has arrived stays without a test.
# That NaN's spare bits hold the leaf's payload number.
NODE = np.dtype([("threshold", np.float64), ("slot", np.int32), ("child", np.int32)])
NAN_BITS = 0x7FF8 << 48


class Routing(NamedTuple):
    """Where each node sends a row. At a leaf, ``feature`` is `LEAF` and the rest is 0."""

    feature: Ints
    threshold: Floats
    missing_left: Bools


@dataclass(frozen=True, eq=False)
class Forest:
    """One tree or many, in the same arrays.

    Attributes
    ----------
    nodes, node_starts
        Tree ``t`` is ``nodes[node_starts[t]:node_starts[t + 1]]``.
    packed, payload_starts
        Its payloads are those from ``payload_starts[t]`` up to ``payload_starts[t + 1]``.
    positions, level_starts
        It puts level ``v`` of feature ``f`` at ``positions[t, level_starts[f] + v]``. A feature
        with no levels is a number.
    n_classes
        The classes of each output, or 0 for each output of a regression.
    criterion
        What the impurity measures.
    """

    nodes: NDArray[np.void]
    node_starts: Longs
    packed: PackedStatistics
    payload_starts: Longs
    positions: Ints
    level_starts: Longs
    n_classes: tuple[int, ...]
    criterion: str

    def __post_init__(self) -> None:
        # Unpickling leaves structured arrays in the byte order of the machine that wrote them.
        object.__setattr__(self, "nodes", self.nodes.astype(NODE, copy=False))
        for part in (*vars(self).values(), *self.packed):
            if isinstance(part, np.ndarray):
                part.flags.writeable = False

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        # Through the constructor, so that a copy is frozen too and runs the same compiled code.
        return Forest, tuple(vars(self).values())

    @property
    def n_trees(self) -> int:
        """The number of trees."""
        return len(self.node_starts) - 1

    @property
    def n_features(self) -> int:
        """The number of features in a row."""
        return len(self.level_starts) - 1

    @property
    def n_columns(self) -> int:
        """The number of values predicted for a row."""
        return sum(self.n_classes) or len(self.n_classes)

    @property
    def n_leaves(self) -> int:
        """The number of leaves. Each tree has one more than it has branches."""
        return (len(self.nodes) + self.n_trees) // 2

    @property
    def n_payloads(self) -> int:
        """The number of payloads."""
        return len(self.packed.rows)

    @property
    def branches_have_payloads(self) -> bool:
        """Whether branches have payloads too."""
        return self.n_payloads == len(self.nodes)

    @property
    def statistics(self) -> Statistics:
        """The payloads, unpacked. That takes a pass over the whole forest."""
        return self.packed.unpack(self.n_columns)

    def routing(self) -> Routing:
        """The nodes of all trees, unpacked."""
        threshold, slot = self.nodes["threshold"], self.nodes["slot"]
        leaf = np.isnan(threshold)
        feature = np.where(leaf, np.int32(LEAF), slot >> 1)
        return Routing(feature, np.where(leaf, 0.0, threshold), ~leaf & ((slot & 1) == 0))

    def leaf_payloads(self) -> Longs:
        """For each node of each tree, its row in `statistics` if it is a leaf, or else -1."""
        threshold = self.nodes["threshold"]
        first = np.repeat(self.payload_starts[:-1], np.diff(self.node_starts))
        return np.where(np.isnan(threshold), threshold.view(np.int64) - NAN_BITS + first, -1)

    def payloads_of(self, leaves: Ints) -> Longs:
        """The payload of each of ``leaves[row, tree]``, which are numbered within their trees."""
        marks = self.nodes["threshold"][leaves + self.node_starts[:-1]].view(np.int64)
        return marks + (self.payload_starts[:-1] - NAN_BITS)

    def values(self) -> "csr_array":
        """What each payload predicts, as a matrix of payloads by columns."""
        from scipy.sparse import csr_array  # A service that only predicts does without.

        starts, columns, values = self.packed.predictions(self.n_columns)
        return csr_array((values, columns, starts), shape=(self.n_payloads, self.n_columns))

    def select(self, start: int, stop: int) -> Self:
        """The trees from ``start`` up to ``stop``."""
        node_starts = self.node_starts[start : stop + 1]
        payload_starts = self.payload_starts[start : stop + 1]
        first, last = int(payload_starts[0]), int(payload_starts[-1])
        return replace(
            self,
            nodes=self.nodes[node_starts[0] : node_starts[-1]],
            node_starts=node_starts - node_starts[0],
            packed=self.packed.select(first, last, self.n_columns),
            payload_starts=payload_starts - first,
            positions=self.positions[start:stop],
        )

    def predicting(self, values: "Floats | csr_array") -> Self:
        """The same trees as a regression whose payloads predict the rows of ``values``."""
        if isinstance(values, np.ndarray):
            starts, columns, numbers = [], [], values
        else:
            starts, columns, numbers = values.indptr, values.indices, values.data
        packed = self.packed._replace(
            picks=np.empty(0, np.int32),
            starts=np.array(starts, np.int64),
            columns=np.array(columns, np.int32),
            values=np.array(numbers, np.float64, order="C").ravel(),
        )
        return replace(self, packed=packed, n_classes=(0,) * values.shape[1])

    def voting(self) -> Self:
        """The same trees, each payload giving all its share to its first most likely class."""
        statistics = self.statistics
        starts, columns, shares = statistics.starts, statistics.columns, statistics.values
        n_outputs = len(self.n_classes)
        output = np.repeat(np.arange(n_outputs), self.n_classes)[columns]
        ballot = np.repeat(np.arange(len(starts) - 1) * n_outputs, np.diff(starts)) + output
        firsts = np.flatnonzero(np.diff(ballot, prepend=-1))
        leaders = np.flatnonzero(shares == np.maximum.reduceat(shares, firsts)[ballot])
        votes = np.zeros(len(shares))
        votes[leaders[np.diff(ballot[leaders], prepend=-1) > 0]] = 1.0
        return replace(
            self, packed=pack_statistics(statistics._replace(values=votes), self.n_classes)
        )


def pack(routing: Routing, node_starts: Longs, branches_have_payloads: bool) -> NDArray[np.void]:
    """The reverse of `Forest.routing`. The caller vouches that each tree is a whole one."""
    nodes = np.empty(len(routing.feature), NODE)
    for start, stop in itertools.pairwise(node_starts):
        feature, threshold = routing.feature[start:stop], routing.threshold[start:stop]
        leaf = feature == LEAF
        number = np.arange(stop - start)
        branches_so_far = np.cumsum(~leaf)
        payload = number if branches_have_payloads else number - branches_so_far
        tree = nodes[start:stop]
        tree["threshold"] = np.where(leaf, (NAN_BITS + payload).view(np.float64), threshold)
        tree["slot"] = np.where(leaf, 0, 2 * feature + ~routing.missing_left[start:stop])
        tree["child"] = np.where(leaf, number, 2 * branches_so_far - 1)
    return nodes
