"""A tree in words: the condition that leads to each node, and what the node predicts."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dendrum._arrays import Floats
from dendrum._display import one_line
from dendrum._parameters import ParameterError, check_integer
from dendrum.estimators.trees.decision_tree import DecisionTree
from dendrum.estimators.trees.forest import BaseForest
from dendrum.inspection._models import fitted
from dendrum.interop.tree_view import TreeView
from dendrum.model.holder import record_of
from dendrum.model.kinds.trees import FittedTrees
from dendrum.model.trees.forest import LEAF
from dendrum.schema.decoding import show_number, show_value


class Condition(NamedTuple):
    """What a row must be like to go one way: ``levels`` for a category, or else a ``test``.

    Examples
    --------
    >>> Condition("town", "", ("Ayr", "Rye"), missing=True).words()
    'in {Ayr, Rye} or missing'
    """

    name: str
    test: str
    levels: tuple[Any, ...]
    missing: bool

    def words(self, separator: str = ", ") -> str:
        """The condition as it reads after the feature's name."""
        test, listed = self.test, separator.join(map(str, self.levels))
        if self.levels:
            test = f"= {listed}" if len(self.levels) == 1 else f"in {{{listed}}}"
        if self.missing:
            return f"{test} or missing" if test else "is missing"
        return test


class Rule(NamedTuple):
    """One node of a tree, as `tree_rules` gives it.

    Attributes
    ----------
    depth : int
        The splits above it.
    condition : Condition or None
        What leads to it from its parent. The root has none.
    prediction, support : str
        What it predicts, and then the predicted class's share and the training rows.
    values : ndarray of shape (n_classes,) or (1,)
        The shares of the classes, or a regression's value, for the first output.
    cut_off : bool
        Whether it has children that are left out.

    Examples
    --------
    >>> from dendrum import DecisionTreeClassifier
    >>> leaf = tree_rules(DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"]))[-1]
    >>> leaf.depth, leaf.prediction, leaf.support
    (1, 'yes', '100%, 1 row')
    """

    depth: int
    condition: Condition | None
    prediction: str
    support: str
    values: Floats
    cut_off: bool


def tree_rules(
    tree: DecisionTree,
    *,
    max_depth: int | None = None,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[Any] | None = None,
    precision: int = 6,
) -> list[Rule]:
    """The lines of `tree_text` as values: each node before its children, the left one first.

    Parameters
    ----------
    tree, max_depth, feature_names, class_names, precision
        As in `tree_text`.

    Returns
    -------
    list of Rule

    Examples
    --------
    >>> from dendrum import DecisionTreeRegressor
    >>> root, left, right = tree_rules(DecisionTreeRegressor().fit([[0], [1]], [10, 30]))
    >>> left.condition.name, left.condition.test, left.prediction
    ('x0', '<= 0.5', '10')
    """
    if isinstance(tree, BaseForest):
        raise TypeError("A forest has many trees. Pass one of them, such as forest[0].")
    record = record_of(fitted(tree, "Showing a tree", DecisionTree))
    return list(_Reader(record, feature_names, class_names, precision).down_to(max_depth))


def tree_text(
    tree: DecisionTree,
    *,
    max_depth: int | None = None,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[Any] | None = None,
    precision: int = 6,
) -> str:
    """A tree as indented text, with each node's condition, prediction and training rows.

    Parameters
    ----------
    tree : decision tree
        Fitted, or one of a forest's, such as ``forest[0]``.
    max_depth : int, optional
        The most splits to follow. A line that ends in "..." has more below it.
    feature_names, class_names : sequence, optional
        Names to show instead of the tree's own.
    precision : int, default=6
        The significant digits of a number. Large numbers keep two decimals whatever this is.

    Returns
    -------
    str

    Examples
    --------
    >>> from dendrum import DecisionTreeClassifier
    >>> X, y = [[1], [2], [8], [float("nan")]], ["low", "low", "high", "high"]
    >>> print(tree_text(DecisionTreeClassifier().fit(X, y), feature_names=["size"]))
    all: high (50%, 4 rows)
    |-- size <= 5: low (100%, 2 rows)
    |-- size > 5 or missing: high (100%, 2 rows)
    """
    lines = []
    for rule in tree_rules(
        tree,
        max_depth=max_depth,
        feature_names=feature_names,
        class_names=class_names,
        precision=precision,
    ):
        start = "all"
        if rule.condition:
            start = f"{'|   ' * (rule.depth - 1)}|-- {rule.condition.name} {rule.condition.words()}"
        line = f"{start}: {rule.prediction} ({rule.support}){' ...' if rule.cut_off else ''}"
        lines.append(one_line(line))
    return "\n".join(lines)


class _Reader:
    """Puts the nodes of a tree into words."""

    def __init__(
        self, tree: FittedTrees, feature_names: Any, class_names: Any, precision: int
    ) -> None:
        self.view, self.columns = TreeView(tree.trees, tree.schema), tree.schema.features
        self.owners = tree.schema.owners
        self.precision = check_integer("precision", precision, 1)
        names = _renamed("feature_names", feature_names, tree.schema.display_names)
        parts = (part.as_column(names[part.column]).name for part in tree.schema.calendar)
        self.names = [*names, *parts]
        self.classes = [labels.tolist() for labels in tree.labels]
        if class_names is not None and len(self.classes) != 1:
            raise ValueError("class_names is only for a classifier with one output.")
        self.classes = [_renamed("class_names", class_names, labels) for labels in self.classes]

    def down_to(self, max_depth: int | None) -> Iterator[Rule]:
        """Each node before its children, and the left child first."""
        deepest = math.inf if max_depth is None else check_integer("max_depth", max_depth, 0)
        view = self.view
        # With each node come the last conditions on the way to it, by feature.
        pending: list[tuple[int, int, Condition | None, dict[int, Condition]]] = [(0, 0, None, {})]
        while pending:
            node, depth, condition, known = pending.pop()
            splits = view.children_left[node] != LEAF
            cut_off = bool(splits and depth == deepest)
            yield Rule(depth, condition, *self._outcome(node), view.value[node, 0], cut_off)
            if splits and not cut_off:
                feature = view.feature[node]
                left, right = self._conditions(node, known)
                for children, side in (view.children_right, right), (view.children_left, left):
                    pending.append((children[node], depth + 1, side, known | {feature: side}))

    def _outcome(self, node: int) -> tuple[str, str]:
        values, n_rows = self.view.value[node], int(self.view.n_node_samples[node])
        rows = f"{n_rows:,} row{'s' * (n_rows != 1)}"
        if not self.classes:
            return ", ".join(show_number(value, self.precision) for value in values[:, 0]), rows
        winners = zip(self.classes, values.argmax(axis=1), strict=True)
        labels = ", ".join(str(names[winner]) for names, winner in winners)
        return labels, ", ".join([*map(_percent, values.max(axis=1)), rows])

    def _conditions(self, node: int, known: dict[int, Condition]) -> tuple[Condition, Condition]:
        """The two sides of a split, without the values that an earlier one has ruled out."""
        feature, threshold = self.view.feature[node], self.view.exact_threshold[node]
        name, column = str(self.names[feature]), self.columns[feature]
        earlier, owner = known.get(feature), self.owners[feature]
        tests, left, right = ("", ""), (), ()
        if column.kind == "categorical":
            chosen = set(self.view.left_categories(node))
            levels = earlier.levels if earlier else column.levels
            left = tuple(level for level in levels if level in chosen)
            right = tuple(level for level in levels if level not in chosen)
        elif threshold == np.inf:
            tests = "is not missing", ""
        else:
            cut = show_value(threshold, column, self.precision)
            tests = f"<= {cut}", f"> {cut}"
        # A date and its parts are missing together.
        missing = all(one.missing for at, one in known.items() if self.owners[at] == owner)
        goes_left = self.view.missing_go_to_left[node] == 1
        return (
            Condition(name, tests[0], left, missing and goes_left),
            Condition(name, tests[1], right, missing and not goes_left),
        )


def _renamed(parameter: str, given: Any, own: list[Any]) -> list[Any]:
    if given is None:
        return own
    if np.ndim(given) != 1 or len(given) != len(own):
        raise ParameterError(parameter, f"None or a list of {len(own)} names", given)
    return list(given)


def _percent(share: float) -> str:
    """A share that is rounded to 100% only if it is all."""
    return ">99%" if 0.995 <= share < 1 - 1e-12 else f"{share:.0%}"
