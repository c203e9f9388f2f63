"""Which class a model gives to each point of a plane."""

from typing import Any

import narwhals as nw
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils.validation import column_or_1d

from dendrum._parameters import check_integer
from dendrum.interop.any_model import classes_of, feature_names_of, own_record, winner
from dendrum.plot import _style
from dendrum.schema.checks import check_alignment

_MARGIN = 0.08
_REGION_OPACITY = 0.22


def decision_regions(
    model: BaseEstimator,
    X: Any,
    y: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
    resolution: int = 400,
) -> Axes:
    """Colour the plane of two features by the class that a model predicts there.

    Parameters
    ----------
    model : classifier
        Any classifier or pipeline that was fitted on two numeric columns.
    X : array or data frame of shape (rows, 2)
        The rows that the picture must cover. A data frame names the axes, and may hold other
        columns too if the model knows the names of its own.
    y : array of shape (rows,), optional
        With their labels, the rows are drawn on top of the regions.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.
    resolution : int, default=400
        The number of grid points along each axis.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from dendrum import Perceptron, plot
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["off", "off", "off", "on"]
    >>> ax = plot.decision_regions(Perceptron().fit(X, y), X, y)
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['off', 'on']
    """
    if isinstance(model, BaseEstimator) and is_regressor(model):
        raise ValueError(f"Decision regions need a classifier; {type(model).__name__} is not one.")
    plane = Plane(model, X, y, resolution)
    predictions = model.predict(plane.grid)
    ax = _style.axes(ax)
    plane.draw_regions(ax, predictions)
    plane.draw_rows(ax)
    return ax


class Plane:
    """Two columns of a table, a grid that covers them, and a number for each class."""

    def __init__(self, model: BaseEstimator, X: Any, y: ArrayLike | None, resolution: int) -> None:
        check_integer("resolution", resolution, 2)
        check_alignment(X, y=y)
        names = feature_names_of(model)
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            names = names if names and set(names) <= set(frame.columns) else frame.columns
            columns = [frame.get_column(name).to_numpy() for name in names]
        else:
            columns = list(np.atleast_2d(X.toarray() if issparse(X) else X).T)
        if len(columns) != 2:
            raise ValueError(
                f"A plane has room for 2 columns, but X has {len(columns)}. "
                "Fit the model on two columns, or on two components from PCA."
            )
        self.names = names or ["x0", "x1"]
        self.columns = [_numbers(*pair) for pair in zip(self.names, columns, strict=False)]
        record = own_record(winner(model))
        if record and record.attributes().get("is_categorical_") is not None:
            raise ValueError("A category can't be an axis: there is nothing between its levels.")
        self.ticks = [_cover(column, resolution) for column in self.columns]

        across, up = (part.ravel() for part in np.meshgrid(*self.ticks))
        # The model gets the kind of table that the caller uses, since pipelines pick by name.
        self.grid: Any = np.column_stack([across, up])
        if isinstance(frame, nw.DataFrame):
            named = dict(zip(names, (across, up), strict=True))
            self.grid = nw.from_dict(named, backend=frame.implementation).to_native()

        self.numbers: dict[Any, int] = {}
        for labels in classes_of(model)[:1]:
            self._number(labels)
        self.classes = None if y is None else self._number(y)
        if self.classes is not None and len(self.classes) != len(columns[0]):
            raise ValueError(f"X has {len(columns[0])} rows, but y has {len(self.classes)}.")

    def draw_regions(self, ax: Axes, predictions: ArrayLike) -> list[Artist]:
        """Fill and outline the region of each class, given a prediction for each grid point."""
        classes = self._number(predictions).reshape(len(self.ticks[0]), -1)
        drawn: list[Artist] = []
        for number in np.unique(classes):
            inside = (*self.ticks, (classes == number).astype(float))
            color = [_style.color(number)]
            drawn.append(ax.contourf(*inside, [0.5, 1.5], colors=color, alpha=_REGION_OPACITY))
            drawn.append(ax.contour(*inside, [0.5], colors=_style.GREY, linewidths=0.6))
        return drawn

    def draw_rows(self, ax: Axes) -> None:
        """Add the labelled rows, the legend and the names of the axes."""
        handles: list[Artist] = []
        size = float(np.clip(8000 / len(self.columns[0]), 9, 32))
        for number in self.numbers.values():
            color = _style.color(number)
            if self.classes is None:
                handles.append(Patch(color=color, alpha=2 * _REGION_OPACITY))
                continue
            across, up = (column[self.classes == number] for column in self.columns)
            look: dict[str, Any] = {"edgecolors": "white", "linewidths": 0.4, "zorder": 3}
            handles.append(
                ax.scatter(across, up, size, color=color, marker=_style.marker(number), **look)
            )
        _style.legend(ax, handles, self.numbers, markerscale=(32 / size) ** 0.5)
        ax.set(xlabel=_style.plain(self.names[0]), xlim=self.ticks[0][[0, -1]])
        ax.set(ylabel=_style.plain(self.names[1]), ylim=self.ticks[1][[0, -1]])

    def _number(self, labels: Any) -> NDArray[np.intp]:
        """Each label's number, which settles its colour. A new label gets the next one."""
        known = self.numbers
        flat = column_or_1d(labels).tolist()
        return np.array([known.setdefault(label, len(known)) for label in flat], dtype=np.intp)


def _numbers(name: object, column: NDArray[Any]) -> NDArray[np.float64]:
    try:
        values = column.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {name!r} can't be an axis: it is not numeric.") from error
    if column.dtype.kind in "mM" or not np.isfinite(values).any():
        raise ValueError(f"Column {name!r} can't be an axis: it holds no numbers.")
    return values


def _cover(column: NDArray[np.float64], resolution: int) -> NDArray[np.float64]:
    """Evenly spaced values that reach a little past the column's own, whatever its scale."""
    finite = column[np.isfinite(column)]
    low, high = finite.min(), finite.max()
    margin = _MARGIN * (high - low or abs(high) or 1.0)
    return np.linspace(low - margin, high + margin, resolution)
