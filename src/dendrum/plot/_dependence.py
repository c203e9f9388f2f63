"""The average prediction against one column."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from dendrum import inspection
from dendrum._arrays import Floats
from dendrum.inspection._dependence import has_classes
from dendrum.inspection._shap_values import find_output
from dendrum.plot import _style
from dendrum.plot._out_of_bag import is_model

_UNITS = {"days": "D", "hours": "h", "minutes": "m", "seconds": "s"}


def partial_dependence(
    model: Any,
    X: Any = None,
    feature: str | int | None = None,
    *,
    output: Any = None,
    resolution: int | None = None,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how the average prediction changes with one column.

    Numbers and times make a curve, with a dashed line for the rows' average when the value is
    missing. A category has a row of dots for each level.

    Parameters
    ----------
    model : estimator or PartialDependence
        A fitted model, or the result of `dendrum.inspection.partial_dependence`.
    X, feature, resolution, sample_weight
        As for that function. A result needs none of them.
    output : optional
        The class to show, or another of the result's ``output_names``. By default it is the second
        of two classes, or else the eight at most that change the most.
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
    if is_model(model, X, feature, resolution, sample_weight):
        options: Any = {} if resolution is None else {"resolution": resolution}
        options |= {"feature": feature, "sample_weight": sample_weight}
        found = inspection.partial_dependence(model, X, **options)
    if not isinstance(found, inspection.PartialDependence):
        kind = type(found).__name__
        raise TypeError(f"Pass a model or partial_dependence's result, not a {kind}.")
    averages = found.average.reshape(len(found.grid), -1)
    shown = _choose_outputs(found, averages, output)
    names, title = [found.output_names[i] for i in shown], _style.plain(found.feature_name)
    subject = "Average probability" if has_classes(found) else "Average prediction"
    if len(shown) == 1 and (has_classes(found) or len(found.output_names) > 1):
        subject += f" of {'' if has_classes(found) else 'output '}{_style.plain(names[0], 30)}"
    keys = [Line2D([], [], **_look(i)) for i in range(len(shown))] if len(shown) > 1 else []
    names = names[: len(keys)]
    if found.grid.dtype == object:
        ax = _draw_levels(found.grid, averages[:, shown], ax)
        ax.set(xlabel=subject, ylabel=title)
    else:
        grid, unit = _in_units(found.grid) if found.grid.dtype.kind == "m" else (found.grid, "")
        ax = _draw_curves(grid, averages[:, shown], ax)
        ax.set(xlabel=f"{title}, in {unit}" if unit else title, ylabel=subject)
        if np.isnan(found.grid[-1]):
            keys.append(Line2D([], [], color=_style.GREY, linestyle="--", linewidth=1))
            names.append("if missing")
    if keys:
        _style.legend(ax, keys, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def _choose_outputs(
    found: inspection.PartialDependence, averages: Floats, output: Any
) -> list[int]:
    if (column := find_output(found.output_names, output)) is not None:
        return [column]
    if has_classes(found) and len(found.output_names) == 2:
        return [1]
    by_change = np.argsort(-np.ptp(averages, axis=0), kind="stable")
    return sorted(by_change[: len(_style.PALETTE)].tolist())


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
