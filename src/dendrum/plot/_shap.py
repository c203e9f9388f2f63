"""SHAP values: of all the rows together, or of one."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Patch
from scipy.stats import rankdata
from sklearn.base import BaseEstimator

from dendrum._arrays import Floats, Longs
from dendrum._parameters import check_integer
from dendrum.inspection import ShapValues, shap_values
from dendrum.plot import _style
from dendrum.plot._arguments import has_data
from dendrum.schema.matrices import dense

_LOW_TO_HIGH = LinearSegmentedColormap.from_list("value", [_style.BLUE, _style.PINK, _style.ORANGE])
_MOST_DOTS = 2000
_SWARM_BINS = 80


def shap(
    forest: BaseEstimator | ShapValues,
    X: Any = None,
    *,
    row: int | None = None,
    output: Any = None,
    top: int = 12,
    ax: Axes | None = None,
) -> Axes:
    """Draw how the features move the predictions of all the rows, or of one.

    All the rows make a swarm with a dot for each row and feature, or stacked bars if several
    classes or outputs are shown. One row makes a waterfall from the average to its prediction.

    Parameters
    ----------
    forest : tree, forest or ShapValues
        A fitted model, or the result of `dendrum.inspection.shap_values`.
    X : array-like, data frame or sparse matrix, optional
        The rows to explain. A result needs none.
    row : int, optional
        The position of the one row to show. By default, all are.
    output : optional
        The class to explain, or another of the result's ``output_names``. By default it is the
        positive one of two classes, or the class predicted for one row, or else all of them.
    top : int, default=12
        The most features to show.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from dendrum import DecisionTreeRegressor, plot
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> ax = plot.shap(DecisionTreeRegressor().fit(X, [0, 2, 10, 12]), X, row=2)
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['x0 = 1', 'x1 = 0']
    """
    top, found = check_integer("top", top, 1), forest
    if has_data(forest, X):
        found, row = shap_values(forest, X, row=row), None
    if not isinstance(found, ShapValues):
        raise TypeError(f"Pass a model or shap_values' result, not a {type(found).__name__}.")
    if row is not None or len(found.values) == 1:
        return _waterfall(found, 0 if row is None else row, output, top, ax)
    column = found.outputs.find(output)
    return _stacked_bars(found, top, ax) if column is None else _swarm(found, column, top, ax)


def _largest(sizes: Floats, top: int) -> Longs:
    return np.argsort(-sizes, kind="stable")[:top]


def _feature_axes(found: ShapValues, shown: Longs, ax: Axes | None, width: float) -> Axes:
    ax = _style.row_axes(ax, [_style.plain(found.feature_names[i], 40) for i in shown], width)
    _style.tell_top(ax, len(shown), len(found.feature_names))
    return ax


def _swarm(found: ShapValues, column: int, top: int, ax: Axes | None) -> Axes:
    values = np.atleast_3d(found.values)[:, :, column]
    shown = _largest(np.abs(values).mean(axis=0), top)
    # In a random order, so that sorted rows don't paint one colour over the other.
    rows = np.random.default_rng(0).permutation(len(values))[:_MOST_DOTS]
    effects, cells = values[np.ix_(rows, shown)], dense(found.data[rows][:, shown])
    heights = np.arange(len(shown)) + np.column_stack([_spread(one) for one in effects.T])
    ranks = rankdata(cells, axis=0, nan_policy="omit")
    low, high = np.fmin.reduce(ranks), np.fmax.reduce(ranks)
    shades = (ranks - (low + high) / 2) / np.fmax(high - low, 1)
    unordered = np.isnan(cells) | (found.schema.n_levels[shown] > 0)

    ax = _feature_axes(found, shown, ax, 6.0)
    ax.axvline(0, color=_style.GREY, linewidth=0.8, zorder=0)
    style: dict[str, Any] = {"s": 9, "linewidths": 0}
    scale = {"c": shades[~unordered], "cmap": _LOW_TO_HIGH, "vmin": -0.5, "vmax": 0.5}
    dots = ax.scatter(effects[~unordered], heights[~unordered], **style, **scale)
    key = "The feature's value"
    if unordered.any():
        ax.scatter(effects[unordered], heights[unordered], color="#999999", **style)
        key += "\n(grey: category or missing)"
    bar = ax.figure.colorbar(dots, ax=ax, aspect=30, pad=0.02)
    bar.set_ticks([-0.5, 0.5], labels=["low", "high"])
    bar.set_label(key, labelpad=-12, fontsize="small")
    ax.set_xlabel(f"Effect on the {_style.plain(found.outputs.subject(column))}")
    return ax


def _spread(effects: Floats) -> Floats:
    """Offsets that fan out dots of nearly the same effect, to either side in turn."""
    bins = np.round((effects - effects.min()) / (np.ptp(effects) or 1) * _SWARM_BINS)
    place = rankdata(bins, "ordinal") - rankdata(bins, "min")
    return 0.38 * np.ceil(place / 2) * (-1.0) ** place / max(np.ceil(place.max() / 2), 4)


def _stacked_bars(found: ShapValues, top: int, ax: Axes | None) -> Axes:
    sizes = np.abs(found.values).mean(axis=0)
    shown = _largest(sizes.sum(axis=1), top)
    sizes, names = sizes[shown], list(found.output_names)
    if len(names) > len(_style.PALETTE):
        # The palette ends in grey, which suits the rest.
        own = _largest(sizes.sum(axis=0), len(_style.PALETTE) - 1)
        sizes = np.column_stack([sizes[:, own], np.delete(sizes, own, axis=1).sum(axis=1)])
        names = [*(names[i] for i in own), f"{len(names) - len(own)} others"]
    width = 5.5 + _style.text_inches(_style.plain(name) for name in names)
    ax = _feature_axes(found, shown, ax, width)
    for i, (bars, ends) in enumerate(zip(sizes.T, sizes.cumsum(axis=1).T, strict=True)):
        ax.barh(range(len(shown)), bars, 0.7, left=ends - bars, color=_style.color(i))
    keys = [Patch(color=_style.color(i)) for i in range(len(names))]
    beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    _style.legend(ax, keys, names, fontsize="small", **beside)
    parts = "classes" if found.outputs.are_classes else "outputs"
    ax.set(xlabel=f"Mean size of the effect, stacked over the {parts}", xlim=(0, None))
    return ax


def _waterfall(found: ShapValues, row: int, output: Any, top: int, ax: Axes | None) -> Axes:
    subject, base, effects = found.explain_row(row, output)
    steps, labels = np.array([effect.size for effect in effects[:top]]), []
    for feature, value, _ in effects[:top]:
        verb = "is" if value == "missing" else "="
        labels.append(f"{_style.plain(feature, 30)} {verb} {_style.plain(value, 26)}")
    if others := effects[top:]:
        steps = np.append(steps, sum(effect.size for effect in others))
        labels.append(f"{len(others):,} other feature{'s' * (len(others) > 1)}")
    ends = base + steps.cumsum()
    # Three digits of the largest step, and as many decimals for every other number.
    decimals = max(2 - int(np.floor(np.log10(np.abs(steps).max() or 1))), 0)

    ax = _style.row_axes(ax, labels, 5.5)
    ax.use_sticky_edges = False
    colors = np.where(steps > 0, _style.ORANGE, _style.BLUE).tolist()
    bars = ax.barh(range(len(steps)), steps, 0.7, left=ends - steps, color=colors)
    ax.bar_label(bars, [f"{step:+z,.{decimals}f}" for step in steps], padding=3, fontsize="small")
    line: dict[str, Any] = {"color": _style.GREY, "linewidth": 0.8}
    ax.vlines(ends, np.arange(len(ends)) + 0.35, np.arange(len(ends)) + 0.65, **line)
    ax.axvline(base, linestyle=":", zorder=0, **line)
    ax.margins(x=0.15)
    title = f"From {base:z,.{decimals}f} on average to {ends[-1]:z,.{decimals}f} for this row"
    ax.set_title(title, fontsize="medium")
    ax.set_xlabel(_style.plain(subject[0].upper() + subject[1:]))
    return ax
