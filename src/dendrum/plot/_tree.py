"""A tree as boxes, from left to right, so that long names and many leaves both have room."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from dendrum._arrays import Floats
from dendrum.estimators.trees.decision_tree import DecisionTree
from dendrum.inspection import Rule, tree_rules
from dendrum.plot import _style

_FONT_SIZE = 9
_LINE_INCHES = 0.155
_GAP_INCHES = 0.45
_MOST_LETTERS = 36
_MOST_LEVELS = 5
_MOST_LEAVES = 256


def tree(
    tree: DecisionTree,
    *,
    max_depth: int | None = 3,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[Any] | None = None,
    precision: int = 6,
    ax: Axes | None = None,
) -> Axes:
    """Draw a tree. Each box has the condition that leads to it, its prediction and its rows.

    A box has the colour of its class, and is paler where that is less sure. In a regression it is
    paler where the value is lower. `dendrum.inspection.tree_text` gives the same as text, and
    shortens no name or set of categories.

    Parameters
    ----------
    tree : decision tree
        Fitted, or one of a forest's, such as ``forest[0]``.
    max_depth : int or None, default=3
        The most splits to follow. Dots after a box say that there is more.
    feature_names, class_names, precision
        As in `dendrum.inspection.tree_text`.
    ax : matplotlib.axes.Axes, optional
        Where to draw, with the text made smaller if need be. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from dendrum import DecisionTreeClassifier, plot
    >>> ax = plot.tree(DecisionTreeClassifier().fit([[1], [2], [9]], list("aab")))
    >>> ax.texts[-1].get_text().splitlines()
    ['x0 > 5.5', 'b (100%, 1 row)']
    """
    rules = tree_rules(
        tree,
        max_depth=max_depth,
        feature_names=feature_names,
        class_names=class_names,
        precision=precision,
    )
    if len(rules) >= 2 * _MOST_LEAVES:
        raise ValueError(
            f"A picture has room for {_MOST_LEAVES} leaves, not {(len(rules) + 1) // 2:,}. Lower "
            "max_depth, or use dendrum.inspection.tree_text."
        )
    boxes = ["\n".join(_lines(rule)).split("\n") for rule in rules]
    depths = np.array([rule.depth for rule in rules])
    widths = np.zeros(depths.max() + 1)
    np.maximum.at(widths, depths, [_style.text_inches(box, _FONT_SIZE) for box in boxes])
    edges = np.cumsum([_GAP_INCHES / 2, *(widths + _GAP_INCHES)])
    heights, children, height = _arrange(rules, [len(box) for box in boxes])

    given, ax = ax, _style.axes(ax, (edges[-1] + 0.1, height + 0.1))
    room = np.divide(ax.get_window_extent().size, ax.figure.dpi)
    scale = 1 if given is None else min(1, *(room / (edges[-1], height)))
    for rule, box, y, color in zip(rules, boxes, heights, _colors(rules), strict=True):
        frame = {"boxstyle": "round", "facecolor": color, "edgecolor": _style.GREY, "lw": 0.6}
        size = _FONT_SIZE * scale
        ax.text(edges[rule.depth], y, "\n".join(box), va="center", fontsize=size, bbox=frame)
        if rule.cut_off:
            ax.plot([edges[-2], edges[-1] - 0.1], [y, y], ":", color=_style.GREY)
    for parent, (first, second) in children.items():
        start, end = edges[depths[parent] : depths[parent] + 2]
        fork, above, below = end - _GAP_INCHES / 2, heights[first], heights[second]
        xs = [start, fork, np.nan, end, fork, fork, end]
        ys = [heights[parent], heights[parent], np.nan, above, above, below, below]
        ax.plot(xs, ys, color=_style.GREY, linewidth=0.8)
    ax.set(xlim=(0, edges[-1]), ylim=(height, 0))
    ax.set_axis_off()
    return ax


def _lines(rule: Rule) -> list[str]:
    outcome = f"{_style.plain(rule.prediction, _MOST_LETTERS)} ({rule.support})"
    if rule.condition is None:
        return ["all", outcome]
    levels = [_style.plain(level, _MOST_LETTERS) for level in rule.condition.levels]
    if len(levels) > _MOST_LEVELS:
        levels[_MOST_LEVELS - 1 :] = [f"… {len(levels) - _MOST_LEVELS + 1:,} more"]
    condition = rule.condition._replace(levels=tuple(levels))
    name, words = _style.plain(condition.name, _MOST_LETTERS), condition.words()
    if len(name) + len(words) < _MOST_LETTERS:
        return [f"{name} {words}", outcome]
    return [name, words if len(words) <= _MOST_LETTERS else condition.words(",\n     "), outcome]


def _arrange(rules: list[Rule], n_lines: list[int]) -> tuple[Floats, dict[int, list[int]], float]:
    """The height of each box, the children of each branch, and the height of the whole.

    A branch lies midway between its children. Every leaf gets the room of the tallest box, so no
    boxes can meet.
    """
    children: dict[int, list[int]] = {}
    path: list[int] = []
    for node, rule in enumerate(rules):
        path[rule.depth :] = [node]
        if rule.depth:
            children.setdefault(path[-2], []).append(node)
    leaves = [node for node in range(len(rules)) if node not in children]
    heights, step = np.empty(len(rules)), (max(n_lines) + 1) * _LINE_INCHES
    heights[leaves] = (np.arange(len(leaves)) + 0.5) * step
    for parent in sorted(children, reverse=True):
        heights[parent] = heights[children[parent]].mean()
    return heights, children, len(leaves) * step


def _colors(rules: list[Rule]) -> Floats:
    """The tint of each box, by the first output."""
    values = np.array([rule.values for rule in rules])
    if (n_classes := values.shape[1]) > 1:
        chance = 1 / n_classes
        strengths = (values.max(axis=1, keepdims=True) - chance) / (1 - chance)
    else:
        strengths = (values - values.min()) / (np.ptp(values) or 1)
    hues = np.array([to_rgb(_style.color(likeliest)) for likeliest in values.argmax(axis=1)])
    return 1 - 0.5 * strengths.clip(0, 1) * (1 - hues)
