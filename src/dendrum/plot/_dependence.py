"""The average prediction against one column, or two."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from dendrum import inspection
from dendrum._arrays import Floats
from dendrum.plot import _style
from dendrum.plot._arguments import has_data

_MOST_TICKS = 12
_UNITS = {"days": "D", "hours": "h", "minutes": "m", "seconds": "s"}


def partial_dependence(
    model: BaseEstimator | inspection.PartialDependence,
    X: Any = None,
    feature: str | int | Sequence[str | int] | None = None,
    *,
    output: Any = None,
    resolution: int | None = None,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how the average prediction changes with one column, or with two.

    Numbers and times make a curve, with a dashed line for the rows' average when the value is
    missing. A category has a row of dots for each level. Two columns make a heat map, with a cell
    for each pair of values.

    Parameters
    ----------
    model : estimator or PartialDependence
        A fitted model, or the result of `dendrum.inspection.partial_dependence`.
    X, feature, resolution, sample_weight
        As for that function. A result needs none of them.
    output : optional
        The class to show, or another of the result's ``output_names``. By default it is the
        positive one of two classes, or else the eight that change the most, or in a heat map one.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from dendrum import DecisionTreeRegressor, plot
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> ax = plot.partial_dependence(DecisionTreeRegressor().fit(X, [0, 2, 10, 12]), X, 0)
    >>> ax.lines[0].get_ydata().tolist()
    [1.0, 11.0]
    """
    found = model
    if has_data(model, X, feature, resolution, sample_weight):
        options: Any = {} if resolution is None else {"resolution": resolution}
        options |= {"feature": feature, "sample_weight": sample_weight}
        found = inspection.partial_dependence(model, X, **options)
    if not isinstance(found, inspection.PartialDependence):
        kind = type(found).__name__
        raise TypeError(f"Pass a model or partial_dependence's result, not a {kind}.")
    shown = found.by_output(output, len(_style.PALETTE) if len(found.axes) == 1 else 1)
    subject = "Average probability" if found.outputs.are_classes else "Average prediction"
    if len(shown) == 1:
        subject = _style.plain(f"Average {found.outputs.subject(next(iter(shown)))}")
    if len(found.axes) == 2:
        return _draw_heat_map(found, next(iter(shown.values())), subject, ax)

    averages, title = np.column_stack(list(shown.values())), _style.plain(found.feature_name)
    names = [found.output_names[at] for at in shown] if len(shown) > 1 else []
    keys = [Line2D([], [], **_look(i)) for i in range(len(names))]
    if found.grid.dtype == object:
        ax = _draw_levels(found.grid, averages, ax)
        ax.set(xlabel=subject, ylabel=title)
    else:
        grid, unit = _in_units(found.grid) if found.grid.dtype.kind == "m" else (found.grid, "")
        ax = _draw_curves(grid, averages, ax)
        ax.set(xlabel=f"{title}, in {unit}" if unit else title, ylabel=subject)
        if np.isnan(found.grid[-1]):
            keys.append(Line2D([], [], color=_style.GREY, linestyle="--", linewidth=1))
            names.append("if missing")
    if keys:
        _style.legend(ax, keys, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def _draw_heat_map(
    found: inspection.PartialDependence, averages: Floats, subject: str, ax: Axes | None
) -> Axes:
    """The first column goes across, and the second up."""
    ax = _style.axes(ax, (6.8, 4.8))
    image = ax.imshow(averages.T, cmap="viridis", origin="lower", aspect="auto")
    for side, (name, values, labels) in zip((ax.xaxis, ax.yaxis), found.axes, strict=True):
        # Every level needs its name. Other ticks count back from the last, which may be "missing".
        step = 1 if values.dtype == object else -(-len(labels) // _MOST_TICKS)
        places = range(len(labels))[::-step][::-1]
        side.set_ticks(places, [_style.plain(labels[at], 24) for at in places])
        side.set_label_text(_style.plain(name))
    for label in ax.get_xticklabels():
        label.set(rotation=45, horizontalalignment="right", rotation_mode="anchor")
    ax.figure.colorbar(image, ax=ax, label=subject, aspect=30, pad=0.03)
    return ax


def _in_units(durations: NDArray[Any]) -> tuple[Floats, str]:
    """Durations as numbers of the largest unit that the longest has three of, and that unit."""
    counts = {name: durations / np.array(1, f"m8[{code}]") for name, code in _UNITS.items()}
    unit = next((name for name in counts if (abs(counts[name]) >= 3).any()), "seconds")
    return counts[unit], unit


def _look(index: int, size: int = 4) -> dict[str, Any]:
    return {"color": _style.color(index), "marker": _style.marker(index), "markersize": size}


def _draw_levels(levels: NDArray[Any], averages: Floats, ax: Axes | None) -> Axes:
    labels = ["(missing)" if level is None else _style.plain(level, 40) for level in levels]
    ax = _style.row_axes(ax, labels, 5.5)
    for index, values in enumerate(averages.T):
        ax.plot(values, range(len(levels)), linestyle="", **_look(index, 7))
    # The axis is short, and prices are long.
    ax.locator_params(axis="x", nbins=5)
    ax.grid(axis="y", alpha=0.25)
    return ax


def _draw_curves(grid: NDArray[Any], averages: Floats, ax: Axes | None) -> Axes:
    ax, present = _style.axes(ax, (6.5, 3.8)), ~np.isnan(grid)
    for index, values in enumerate(averages.T):
        ax.plot(grid[present], values[present], **_look(index))
        if not present[-1]:
            ax.axhline(values[-1], color=_style.color(index), linestyle="--", linewidth=1)
    if grid.dtype.kind == "M":
        ax.xaxis.set_major_locator(locator := AutoDateLocator())
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    elif (grid[present] % 1 == 0).all():
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5]))
        ax.ticklabel_format(axis="x", useOffset=False)
    ax.grid(axis="y", alpha=0.25)
    return ax
