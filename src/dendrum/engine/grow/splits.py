"""What the grower asks of a splitter, which is a named tuple of one thread's arrays."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Floats, Ints
from dendrum._jit import by_type, inline, span
from dendrum.engine.binning.codes import BinEdges
from dendrum.engine.criteria.estimates import Estimate, node_value
from dendrum.engine.criteria.objective import NodeStats
from dendrum.engine.grow.tree_buffer import Node, TreeBuffer, to_fixed_point, weight_of_row
from dendrum.model.sampling.randomness import Stream
from dendrum.model.trees.forest import LEAF

# A cut at this code sends only the missing values to the right.
EVERY_CODE = 2**31
_VALUE_BITS = 60


class Workspace(NamedTuple):
    """What any splitter works on. ``columns`` are dense or sparse `Columns`.

    ``directions`` has each feature's monotonic constraint.
    """

    columns: Any
    edges: BinEdges
    directions: NDArray[np.int8]
    features: Ints
    codes: Ints
    stream: Stream


class Splitter(Protocol):
    """A named tuple that registers a body for each function below."""


class Limits(NamedTuple):
    """What a node's search must keep to. ``min_weight`` is in the node's fixed-point units.

    Unless ``needs_gain``, nothing depends on the gain of the split that is found.
    """

    search: int
    max_features: int
    min_rows: int
    min_weight: float
    lower: float
    upper: float
    needs_gain: bool


class Split(NamedTuple):
    """Rows go left if their code of ``feature`` is at most ``code``.

    ``feature`` is `LEAF` if no cut was allowed. ``missing`` is the code of its missing values.
    ``threshold`` is NaN unless it was drawn at random. For a monotonic feature, ``middle`` lies
    between the values of the two sides. ``right_weight`` is for a splitter's own `apply_split`.
    """

    feature: int
    code: int
    missing: int
    has_missing: bool
    missing_left: bool
    threshold: float
    gain: float
    middle: float
    right_weight: float


class Sides(NamedTuple):
    """How many rows go left, and the nearest codes on either side of the cut.

    ``drawn`` is the threshold if that was drawn at random, or else NaN. If it can be stored as it
    is, both codes may be `NO_CODE`.
    """

    n_left: int
    below: int
    above: int
    drawn: float


@inline
def no_split() -> Split:
    """A split that any other beats."""
    return Split(LEAF, 0, 0, False, False, np.nan, -np.inf, 0.0, 0.0)


@by_type
def start_tree(splitter: Splitter, work: Workspace, tree: TreeBuffer, n_rows: int) -> int:
    """Get ready for a tree of the first ``n_rows`` in its list. Return where they now start."""
    return 0


@by_type
def weigh_if_pure(splitter: Splitter, tree: TreeBuffer, node: Node) -> bool:
    """Whether a new node is known to have a single target. If so, weigh it: it is not opened."""
    node.weight = weight_of_row(tree, tree.rows[node.start])
    return node.stop - node.start == 1


@by_type
def open_node(splitter: Splitter, tree: TreeBuffer, node: Node) -> tuple[NodeStats, Any]:
    """Sum up a node. Whatever the splitter returns beside that is handed to `find_split`."""
    raise NotImplementedError


@by_type
def find_split(
    splitter: Splitter,
    work: Workspace,
    limits: Limits,
    tree: TreeBuffer,
    opened: tuple[NodeStats, Any],
    node: Node,
) -> Split:
    """Find the open node's best split among ``max_features`` random features.

    A splitter may keep the rows' codes of that feature for `apply_split`. It may also note in the
    node which features it found constant, so that the children skip them.
    """
    raise NotImplementedError


@by_type
def apply_split(
    splitter: Splitter, work: Workspace, tree: TreeBuffer, node: Node, split: Split
) -> Sides:
    """Reorder the node's rows, so that those which go left come first."""
    raise NotImplementedError


@by_type
def leaf_value(
    splitter: Splitter,
    estimate: Estimate,
    tree: TreeBuffer,
    node: Node,
    columns: Ints,
    values: Floats,
) -> tuple[int, float]:
    """The `node_value` of a grown node. A splitter may have its rows' targets nearer at hand."""
    return value_of_rows(estimate, tree, node, columns, values)


@inline
def value_of_rows(
    estimate: Estimate, tree: TreeBuffer, node: Node, columns: Ints, values: Floats
) -> tuple[int, float]:
    """The `node_value` of a grown node, from the table's own targets and weights."""
    rows = span(tree.rows, node.start, node.start + 1 if node.pure else node.stop)
    if len(tree.fractions):
        to_fixed_point(tree, rows, _VALUE_BITS)
    return node_value(estimate, rows, tree.weights, columns, values)


@inline
def threshold_between(low: float, high: float, drawn: float, exact: bool) -> float:
    """The threshold to store between two values: the drawn one, or else the middle.

    A new value halfway goes left, whatever its last bits are. Such values are common in a column
    with even steps, and tools that round them to float32 can only send them all one way.
    """
    # Halving first can't overflow.
    threshold = low / 2 + high / 2 if np.isnan(drawn) else drawn
    # Digits far finer than the gap say nothing, and would be most of a model file.
    rounded = np.float64(np.float32(threshold))
    rounded = np.float64(np.float32(rounded + abs(rounded) * 2.0**-23 * (rounded < threshold)))
    harmless = (rounded - threshold < (high - low) / 1024) | (not np.isnan(drawn))
    if harmless & (low < rounded) & (rounded < high) & (not exact):
        return rounded
    threshold = _tidy_middle(threshold, low, high) if np.isnan(drawn) else drawn
    # Neighbouring floats have nothing between them.
    return threshold if low <= threshold < high else low


@inline
def _tidy_middle(middle: float, low: float, high: float) -> float:
    """Between 0.1 and 0.7 this is 0.4, and not 0.39999999999999997."""
    if np.float64(np.float32(low)) == low and np.float64(np.float32(high)) == high:
        return middle
    slack, decimal = (high / 2 - low / 2) * 2.0**-36, np.rint(middle * 1e6) / 1e6
    is_decimal = np.rint(low * 1e6) / 1e6 == low and abs(decimal - middle) <= slack
    return decimal if is_decimal else middle + slack
