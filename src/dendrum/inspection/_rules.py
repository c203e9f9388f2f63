"""A tree in words: the condition that leads to each node, and what the node predicts."""

import math
import re
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from dendrum._fitted import record_of
from dendrum._parameters import ParameterError, check_integer
from dendrum.estimators.trees.decision_tree import DecisionTree
from dendrum.estimators.trees.forest import BaseForest
from dendrum.inspection._models import fitted
from dendrum.interop.tree_view import TreeView
from dendrum.model.trees.forest import LEAF
from dendrum.schema.schema import Column

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Condition(NamedTuple):
    """What a row must be like to go one way: ``levels`` for a category, or else a ``test``."""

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
    """One node. ``support`` has the predicted class's share and the rows. ``values`` is raw."""

    depth: int
    condition: Condition | None
    prediction: str
    support: str
    values: Any
    # Whether it has children that aren't shown.
    cut_off: bool


def tree_text(
    tree: Any,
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
    for rule in Rules(tree, feature_names, class_names, precision).down_to(max_depth):
        start = "all"
        if rule.condition:
            start = f"{'|   ' * (rule.depth - 1)}|-- {rule.condition.name} {rule.condition.words()}"
        line = f"{start}: {rule.prediction} ({rule.support}){' ...' if rule.cut_off else ''}"
        # A name must not break its line or steer a terminal.
        lines.append(_CONTROL.sub(" ", line))
    return "\n".join(lines)


class Rules:
    """The nodes of a fitted tree, as `tree_text` and the plot show them."""

    def __init__(self, tree: Any, feature_names: Any, class_names: Any, precision: int) -> None:
        if isinstance(tree, BaseForest):
            raise TypeError("A forest has many trees. Pass one of them, such as forest[0].")
        model = fitted(tree, "Showing a tree", DecisionTree)
        schema = record_of(model).schema
        self.view, self.columns = TreeView(record_of(model).trees, schema), schema.columns
        self.precision = check_integer("precision", precision, 1)
        self.names = _renamed("feature_names", feature_names, record_of(model).schema.display_names)
        self.classes = [labels.tolist() for labels in record_of(model).labels]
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
            yield Rule(depth, condition, *self._outcome(node), view.value[node], cut_off)
            if splits and not cut_off:
                feature = view.feature[node]
                left, right = self._conditions(node, known.get(feature))
                for children, side in (view.children_right, right), (view.children_left, left):
                    pending.append((children[node], depth + 1, side, known | {feature: side}))

    def _outcome(self, node: int) -> tuple[str, str]:
        values, n_rows = self.view.value[node], int(self.view.n_node_samples[node])
        rows = f"{n_rows:,} row{'s' * (n_rows != 1)}"
        if not self.classes:
            return ", ".join(_number(value, self.precision) for value in values[:, 0]), rows
        winners = zip(self.classes, values.argmax(axis=1), strict=True)
        labels = ", ".join(str(names[winner]) for names, winner in winners)
        return labels, ", ".join([*map(_percent, values.max(axis=1)), rows])

    def _conditions(self, node: int, earlier: Condition | None) -> tuple[Condition, Condition]:
        """The two sides of a split, without the values that an earlier one has ruled out."""
        feature, threshold = self.view.feature[node], self.view.exact_threshold[node]
        name, column = str(self.names[feature]), self.columns[feature]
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
        missing, goes_left = not earlier or earlier.missing, self.view.missing_go_to_left[node] == 1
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


def show_value(value: float, column: Column, precision: int = 6) -> str:
    """A cell of an encoded matrix as the user knows it."""
    if math.isnan(value):
        return "missing"
    if column.kind == "categorical":
        return str(column.levels[int(value)])
    # Microseconds in 64 bits reach some 290,000 years from 1970.
    if column.kind == "datetime" and abs(value) < 9e12:
        moment = np.datetime64(round(float(value) * 1e6), "us")
        return str(np.datetime_as_string(moment, unit="auto")).replace("T", " ")
    if column.cell_format.time == "seconds":
        return _duration(value, precision)
    return _number(value, precision)


def _duration(seconds: float, precision: int) -> str:
    """As "48 days", "1 day, 2:30:00" or "13:05:00", which also suits a time of day."""
    if not 60 <= abs(seconds) < 9e12:
        return f"{_number(seconds, precision)} s"
    text = str(timedelta(seconds=float(_number(abs(seconds), precision))))
    text = text.rstrip("0") if "." in text else text.removesuffix(", 0:00:00")
    return "-" * bool(seconds < 0) + text


def _number(value: float, precision: int) -> str:
    whole_digits = len(str(int(abs(value)))) if 1 <= abs(value) < 1e15 else 0
    return f"{value + 0.0:.{max(precision, whole_digits + 2 * bool(whole_digits))}g}"


def _percent(share: float) -> str:
    """A share that is rounded to 100% only if it is all."""
    return ">99%" if 0.995 <= share < 1 - 1e-12 else f"{share:.0%}"
