"""The result of `partial_dependence`."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Floats, Longs
from dendrum._display import MOST_ROWS, Display, Displayed
from dendrum.interop.any_model import Outputs

_MOST_COLUMNS = 6


class Axis(NamedTuple):
    """A column that was varied, the values that it was given, and each of them as text."""

    name: str
    values: NDArray[Any]
    labels: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class PartialDependence(Displayed):
    """What `partial_dependence` finds. It shows itself as a table.

    Attributes
    ----------
    grid : ndarray of shape (n_values,), or a pair of them for two columns
        The values that were tried: numbers, dates or durations in ascending order, or a category's
        labels. If the column has gaps, the last one is missing: NaN, NaT or None.
    average : ndarray of shape (n_values,) or (n_values, n_classes)
        The average prediction at each, with an axis for each of two columns. The last axis has the
        probabilities of the classes, or the outputs of a regression, and is left out if a
        regression has only one.
    feature_name : str, or a pair of them
        The column's name, or "x0", "x1" and so on.
    output_names : list
        What the last axis holds, as in `ShapValues`.
    axes, outputs
        What is needed to show it: each column's name, values and their labels, and the model's
        classes or outputs.

    Examples
    --------
    >>> from dendrum import DecisionTreeRegressor, inspection
    >>> X = [[1], [2]]
    >>> found = inspection.partial_dependence(DecisionTreeRegressor().fit(X, [10, 30]), X, 0)
    >>> found.feature_name, found.grid.tolist(), found.average.tolist()
    ('x0', [1.0, 2.0], [10.0, 30.0])
    """

    average: Floats
    axes: tuple[Axis, ...]
    outputs: Outputs

    @property
    def grid(self) -> Any:
        """The values that were tried."""
        grids = tuple(axis.values for axis in self.axes)
        return grids[0] if len(grids) == 1 else grids

    @property
    def feature_name(self) -> Any:
        """The column that was varied, or the two."""
        names = tuple(axis.name for axis in self.axes)
        return names[0] if len(names) == 1 else names

    @property
    def output_names(self) -> list[Any]:
        """What the last axis holds."""
        return self.outputs.names

    def by_output(self, output: Any = None, most: int = 8) -> dict[int, Floats]:
        """The averages of one class or output, or of the ``most`` that change most, by position.

        Examples
        --------
        >>> from dendrum import DecisionTreeClassifier, inspection
        >>> tree = DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"])
        >>> inspection.partial_dependence(tree, [[0], [1]], 0).by_output("no")
        {0: array([1., 0.])}
        """
        averages = self.average.reshape(*(len(axis.values) for axis in self.axes), -1)
        changes = np.ptp(averages.reshape(-1, averages.shape[-1]), axis=0)
        column, by_change = self.outputs.find(output), np.argsort(-changes, kind="stable")
        shown = sorted(by_change[:most].tolist()) if column is None else [column]
        return {at: averages[..., at] for at in shown}

    def _display(self) -> Display:
        first, *second = self.axes
        shown = self.by_output(most=1 if second else _MOST_COLUMNS)
        subject = self.outputs.subject(next(iter(shown))) if len(shown) == 1 else "predictions"
        table = np.column_stack(list(shown.values()))
        header = ["average"] if len(shown) == 1 else [self.output_names[at] for at in shown]
        if second:
            header, subject = second[0].labels, f"{subject}, with {second[0].name} across"
        down, across = _evenly(len(table), MOST_ROWS), _evenly(len(header), _MOST_COLUMNS)
        rows = [[first.labels[at], *table[at, across]] for at in down]
        note = (
            "grid and average have all the values." if len(down) * len(across) < table.size else ""
        )
        return Display(
            f"Average {subject}", [first.name, *(header[at] for at in across)], rows, note
        )


def _evenly(length: int, most: int) -> Longs:
    """At most so many positions, from the first to the last."""
    return np.linspace(0, length - 1, min(length, most)).round().astype(np.int64)
