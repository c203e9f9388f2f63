"""The result of `shap_values`, and its conversion to a data frame and to shap's own result."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import issparse

from dendrum._arrays import Floats
from dendrum._parameters import ParameterError
from dendrum.inspection._rules import show_value
from dendrum.schema.schema import Schema

if TYPE_CHECKING:
    import pandas as pd
    import shap


@dataclass(frozen=True, eq=False)
class ShapValues:
    """What `shap_values` finds: ``base_values + values.sum(axis=1)`` is the prediction.

    The last axis has the classes, or the outputs of a regression, and is left out if a regression
    has only one. The classes of several outputs lie side by side.

    Attributes
    ----------
    values : ndarray of shape (n_samples, n_features) or (n_samples, n_features, n_classes)
        How far each feature moves each row's prediction.
    base_values : ndarray of shape (n_samples,) or (n_samples, n_classes)
        What the trees predict on average over their training rows. It is the same in every row.
    data : ndarray or sparse matrix of shape (n_samples, n_features)
        The rows as numbers, with codes for categories and seconds for dates.
    feature_names : list of str
        The column names, or "x0", "x1" and so on.
    output_names : list
        What the last axis holds: labels, the positions of a regression's outputs, or pairs of an
        output's position and a label.
    """

    values: Floats
    base_values: Floats
    data: Any
    feature_names: list[str]
    output_names: list[Any]
    _schema: Schema = field(repr=False)
    _classify: bool = field(repr=False)
    # The index of the rows, if they came in a pandas data frame.
    _index: Any = field(default=None, repr=False)

    def to_frame(self, output: Any = None) -> "pd.DataFrame":
        """The values as a pandas data frame, with the index and the column names of ``X``.

        Parameters
        ----------
        output : optional
            The class to explain, or another of `output_names`. By default it is the second of two
            classes. If there are more, the frame has them all, under two levels of column names,
            so that ``frame[label]`` is one class.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> from dendrum import DecisionTreeRegressor, inspection
        >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
        >>> tree = DecisionTreeRegressor().fit(X, [0, 2, 10, 12])
        >>> inspection.shap_values(tree, [[1, 0]]).to_frame()
            x0   x1
        0  5.0 -1.0
        """
        import pandas as pd

        values, column = np.atleast_3d(self.values), find_output(self.output_names, output)
        if column is None and len(self.output_names) <= 1 + self._classify:
            column = -1
        if column is not None:
            return pd.DataFrame(values[:, :, column], self._index, self.feature_names, copy=True)
        outputs = pd.Index(self.output_names, tupleize_cols=False)
        names = pd.MultiIndex.from_product([outputs, self.feature_names])
        side_by_side = values.transpose(0, 2, 1).reshape(len(values), -1)
        return pd.DataFrame(side_by_side, self._index, names, copy=True)

    def to_explanation(self) -> "shap.Explanation":
        """The values as the shap package's ``Explanation``, for its plots.

        Categories and times are shown as labels. As with shap's own result for a classifier, pick
        a class before plotting: ``explanation[:, :, 1]``, or ``explanation[:, :, "yes"]``.

        Returns
        -------
        shap.Explanation

        Examples
        --------
        >>> import pandas as pd
        >>> from dendrum import DecisionTreeRegressor, inspection
        >>> X = pd.DataFrame({"color": ["red", "blue"], "size": [1.5, 2.5]})
        >>> tree = DecisionTreeRegressor().fit(X, [10, 30])
        >>> inspection.shap_values(tree, X).to_explanation().display_data.tolist()
        [['red', 1.5], ['blue', 2.5]]
        """
        try:
            import shap
        except ImportError as error:
            message = "to_explanation needs shap. Install it with: pip install shap"
            raise ImportError(message, name="shap") from error

        data, shown = self._cells_for_shap()
        return shap.Explanation(
            self.values.copy(),
            self.base_values.copy(),
            data,
            shown,
            feature_names=list(self.feature_names),
            output_names=list(map(str, self.output_names)) if self.values.ndim == 3 else None,
        )

    def _cells_for_shap(self) -> tuple[Any, Any]:
        """The cells that shap places and colours its dots by, and those that it prints, if other.

        Dates and ordered categories stay numbers in the first, so that they keep their order.
        """
        numbers = np.array(self.data.toarray() if issparse(self.data) else self.data, np.float64)
        coded = {
            place: column
            for place, column in enumerate(self._schema.columns)
            if column.kind != "numeric" or column.cell_format.time == "seconds"
        }
        if not coded:
            return numbers, None
        shown = numbers.astype(object)
        for place, column in coded.items():
            distinct, rows = np.unique(numbers[:, place], return_inverse=True)
            shown[:, place] = np.array([show_value(x, column) for x in distinct], object)[rows]
        unordered = self._schema.n_levels > 0
        return np.where(unordered, shown, numbers) if unordered.any() else numbers, shown


def find_output(names: list[Any], output: Any) -> int | None:
    """The position of the class or output that a user asked for, or None if they named none."""
    if output is not None and output not in names:
        raise ParameterError("output", f"None or one of {names[:20]}", output)
    return None if output is None else names.index(output)


def schema_of(found: ShapValues) -> Schema:
    """The columns of the model that was explained."""
    return found._schema  # noqa: SLF001


def explains_classes(found: ShapValues) -> bool:
    """Whether the model that was explained is a classifier."""
    return found._classify  # noqa: SLF001
