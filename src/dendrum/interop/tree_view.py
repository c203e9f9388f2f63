"""One fitted tree under the names of scikit-learn's ``tree_``.

A tool learns all that it knows of a tree from these arrays. So an array that would lead it to a
wrong answer raises an error instead, whoever reads it.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Floats, Longs
from dendrum.interop.paths import trace_paths
from dendrum.interop.private import loaded_tree_class
from dendrum.interop.thresholds import find_obstacles, precision_of, round_for_float32
from dendrum.model.predict.traversal import find_leaves
from dendrum.model.trees.forest import ANY_VALUE, LEAF, UNSEEN, Forest
from dendrum.model.trees.tree import feature_importances, unpack_tree
from dendrum.schema.schema import Schema

# What scikit-learn puts in a leaf's feature and threshold.
UNDEFINED = -2
_COUNTERPARTS = (
    "Dendrum's own are exact: inspection.shap_values, inspection.tree_text, plot.tree, "
    "export.to_onnx, export.to_treelite, and tree_.exact_threshold with tree_.left_categories."
)


class TreeView:
    """The nodes of a fitted tree as read-only arrays, numbered level by level from the root.

    Attributes
    ----------
    children_left, children_right : ndarray of shape (node_count,)
        The children of each node, or -1 at a leaf.
    feature, exact_threshold : ndarray of shape (node_count,)
        A row goes left if its feature is at most the threshold. Both are -2 at a leaf. Dates are
        seconds since 1970, and their parts follow the last column. An unordered category shows
        NaN: see `left_categories`.
    threshold : ndarray of shape (node_count,)
        The same, moved by less than a step of float32 so that they also hold for rows that are
        rounded to it. If no such thresholds can express the splits, this raises a ``ValueError``.
    split_kind : ndarray of shape (node_count,)
        0 for a threshold, 1 for a set of categories, and -1 at a leaf.
    missing_go_to_left : ndarray of shape (node_count,)
        1 where missing values go left. It raises a ``ValueError`` in a member of a forest that
        isn't the mean of its trees, which stops the tools that would take it for that.
    n_node_samples, weighted_n_node_samples, impurity : ndarray of shape (node_count,)
        The training rows that reached each node: their number, their weight and their impurity.
    value : ndarray of shape (node_count, n_outputs, max_n_classes)
        What each node predicts: the shares of the classes, or a regression's value.
    n_classes : ndarray of shape (n_outputs,)
        The classes of each output, or 1 in a regression.
    node_count, capacity, n_leaves, max_depth, n_features, n_outputs, max_n_classes : int
        Its sizes.

    Examples
    --------
    >>> from dendrum import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor().fit([[0], [1]], [10, 30]).tree_
    >>> tree.threshold.tolist(), tree.value.ravel().tolist()
    ([0.5, -2.0, -2.0], [20.0, 10.0, 30.0])
    """

    def __init__(
        self, forest: Forest, schema: Schema, votes: bool = False, refusal: str = ""
    ) -> None:
        """If the tree ``votes``, each leaf gives all its share to one class.

        ``refusal`` says why a tool must not predict from the trees of this one's forest.
        """
        tree = unpack_tree(forest, 0)
        leaf = tree.left == LEAF
        by_set = ~leaf & (schema.n_levels[tree.feature] > 0)
        self.children_left = tree.left.astype(np.intp)
        self.children_right = tree.right.astype(np.intp)
        self.feature = np.where(leaf, UNDEFINED, tree.feature).astype(np.intp)
        self.exact_threshold = np.select(
            [leaf, by_set, tree.threshold == ANY_VALUE], [UNDEFINED, np.nan, np.inf], tree.threshold
        )
        self.split_kind = np.where(leaf, LEAF, by_set).astype(np.int8)
        self._missing_left = tree.missing_left.astype(np.uint8)
        self.n_node_samples = tree.rows.astype(np.intp)
        self.weighted_n_node_samples = tree.weight
        self.impurity = tree.impurity
        self.n_classes = np.maximum(forest.n_classes, 1)
        values = unpack_tree(forest.voting(), 0).values if votes else tree.values
        self.value = _stack_outputs(values, self.n_classes)
        self.node_count, self.n_outputs, self.max_n_classes = self.value.shape
        self.capacity = self.node_count
        self.n_leaves = int(leaf.sum())
        self.max_depth = int(tree.depth.max())
        self.n_features = forest.n_features
        self._votes, self._refusal = votes, refusal
        self._depth, self._forest, self._schema = tree.depth, forest, schema
        for part in vars(self).values():
            if isinstance(part, np.ndarray):
                part.flags.writeable = False

    def __setattr__(self, name: str, value: object) -> None:
        if hasattr(self, "_schema"):
            raise AttributeError(f"tree_ is read-only, so its {name!r} can't be set.")
        super().__setattr__(name, value)

    def __reduce__(self) -> tuple[type, tuple[Forest, Schema, bool]]:
        return TreeView, (self._forest, self._schema, self._votes)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        # shap asks `isinstance`, and then reads only the arrays. Cython classes have no `register`.
        return loaded_tree_class() or TreeView

    @cached_property
    def threshold(self) -> Floats:
        """The thresholds as scikit-learn's tools need them."""
        if reason := find_obstacles(self._forest, self._schema).explain(_COUNTERPARTS):
            raise ValueError(reason)
        thresholds, branch = self.exact_threshold.copy(), self.feature != UNDEFINED
        precision = precision_of(self._schema)[self.feature[branch]]
        thresholds[branch] = round_for_float32(thresholds[branch], precision)
        thresholds.flags.writeable = False
        return thresholds

    @property
    def missing_go_to_left(self) -> NDArray[np.uint8]:
        """1 where missing values go left."""
        # Tools that predict from a forest's arrays need this one, and those that draw a tree don't.
        if self._refusal:
            raise ValueError(self._refusal)
        return self._missing_left

    def left_categories(self, node: int) -> list[Any]:
        """The levels that go left at a node that splits a category, ordered or not."""
        feature = self.feature[node]
        if feature == UNDEFINED or self._schema.features[feature].kind != "categorical":
            raise ValueError(f"Node {node} doesn't split a categorical feature.")
        levels = self._schema.features[feature].levels
        positions = np.arange(len(levels))
        if self.split_kind[node]:
            positions = self._forest.positions[0, self._forest.level_starts[feature] + positions]
        below = positions <= self._forest.nodes["threshold"][node]
        goes_left = np.where(positions == UNSEEN, self._missing_left[node], below)
        return [levels[code] for code in np.flatnonzero(goes_left)]

    def apply(self, X: Any) -> Longs:
        """The leaf that each row reaches."""
        return find_leaves(self._forest, self._schema.encode(X), 1)[:, 0].astype(np.intp)

    def predict(self, X: Any) -> Floats:
        """The `value` of each row's leaf, without the axis of outputs if there is only one."""
        values = self.value[self.apply(X)]
        return values[:, 0] if self.n_outputs == 1 else values

    def decision_path(self, X: Any) -> Any:
        """A sparse matrix of rows by nodes, with 1 where the row passes through the node."""
        return trace_paths(self._forest, self.apply(X)[:, np.newaxis])

    def compute_node_depths(self) -> Longs:
        """The depth of each node, counting the root as 1."""
        return self._depth.astype(np.intp) + 1

    def compute_feature_importances(self, normalize: bool = True) -> Floats:
        """How far each feature lowers the impurity, as a share of the total if ``normalize``."""
        if normalize:
            return feature_importances(self._forest)
        branch = self.feature != UNDEFINED
        cost = self.impurity * (self.weighted_n_node_samples / self.weighted_n_node_samples[0])
        gain = cost - cost[self.children_left] - cost[self.children_right]
        gains = np.zeros(self.n_features)
        np.add.at(gains, self.feature[branch], gain[branch])
        return gains


def _stack_outputs(values: Floats, widths: Longs) -> Floats:
    stacked = np.zeros((len(values), len(widths), widths.max()))
    stacked[:, np.arange(widths.max()) < widths[:, np.newaxis]] = values
    return stacked
