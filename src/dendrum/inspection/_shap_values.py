"""The result of `shap_values`, and its conversion to a data frame and to shap's own result."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dendrum._arrays import Floats
from dendrum._display import MOST_ROWS, Display, Displayed, show_cell
from dendrum._parameters import ParameterError, is_integer
from dendrum.interop.any_model import Outputs
from dendrum.model.kinds.auto.text import TextRidge
from dendrum.model.kinds.auto.vocabulary import Texts
from dendrum.schema.decoding import show_value
from dendrum.schema.matrices import dense
from dendrum.schema.schema import Schema

if TYPE_CHECKING:
    import pandas as pd
    import shap

_WORDS_SHOWN = 3


class Effect(NamedTuple):
    """How far one feature's ``value`` moves one row's prediction."""

    feature: str
    value: str
    size: float


@dataclass(frozen=True, eq=False, repr=False)
class ShapValues(Displayed):
    """What `shap_values` finds: ``base_values + values.sum(axis=1)`` is the prediction.

    The last axis has the classes, or the outputs of a regression, and is left out if a regression
    has only one. The classes of several outputs lie side by side. It shows itself as a table of the
    features with the largest effects.

    Attributes
    ----------
    values : ndarray of shape (n_samples, n_features) or (n_samples, n_features, n_classes)
        How far each feature moves each row's prediction.
    base_values : ndarray of shape (n_samples,) or (n_samples, n_classes)
        What the trees predict on average over their training rows. It is the same in every row.
    data : ndarray or sparse matrix of shape (n_samples, n_features)
        The rows as numbers, with codes for categories, seconds for dates and lengths for texts.
    feature_names : list of str
        The column names, or "x0", "x1" and so on.
    output_names : list
        What the last axis holds: labels, the positions of a regression's outputs, or pairs of an
        output's position and a label.
    schema, outputs, index, texts
        What is needed to show the values: the model's columns, its classes or outputs, the
        index of the rows if they came in a pandas data frame, and any columns of free text.

    Examples
    --------
    >>> from dendrum import DecisionTreeRegressor, inspection
    >>> found = inspection.shap_values(DecisionTreeRegressor().fit([[1], [2]], [10, 30]), [[2]])
    >>> (found.base_values + found.values.sum(axis=1)).round(9).tolist()
    [30.0]
    """

    values: Floats
    base_values: Floats
    data: Any
    schema: Schema
    outputs: Outputs
    index: Any = None
    texts: Mapping[int, tuple[TextRidge, Texts]] = field(default_factory=dict)

    @property
    def feature_names(self) -> list[str]:
        """The column names."""
        return list(self.schema.display_names)

    @property
    def output_names(self) -> list[Any]:
        """What the last axis holds."""
        return self.outputs.names

    def explain_row(self, row: int, output: Any = None) -> tuple[str, float, list[Effect]]:
        """What is explained for one row, its average, and the features' effects, largest first.

        Of many classes, the row's likeliest is explained unless ``output`` names another.

        Examples
        --------
        >>> from dendrum import DecisionTreeRegressor, inspection
        >>> tree = DecisionTreeRegressor().fit([[0], [1]], [10, 30])
        >>> inspection.shap_values(tree, [[1]]).explain_row(0)
        ('prediction', 20.0, [Effect(feature='x0', value='1', size=10.0)])
        """
        row, column = check_row(row, len(self.values)), self.outputs.find(output)
        values, bases = np.atleast_3d(self.values)[row], np.atleast_1d(self.base_values[row])
        if column is None:
            column = int((bases + values.sum(axis=0)).argmax()) if self.outputs.are_classes else 0
        shown = list(map(show_value, dense(self.data[[row]])[0], self.schema.columns))
        for feature in self.texts:
            shown[feature] = self.show_words(row, feature, column) or shown[feature]
        effects = list(map(Effect, self.feature_names, shown, values[:, column].tolist()))
        effects.sort(key=lambda effect: -abs(effect.size))
        return self.outputs.subject(column), float(bases[column]), effects

    def show_words(self, row: int, feature: int, column: int) -> str:
        """The words that do most for a text's effect on one of the outputs. Empty if none do."""
        if feature not in self.texts:
            return ""
        (ridge, texts), push = self.texts[feature], np.atleast_3d(self.values)[row, feature, column]
        return ", ".join(ridge.words_behind(texts[row], column, push, _WORDS_SHOWN))

    def to_frame(self, output: Any = None) -> "pd.DataFrame":
        """The values as a pandas data frame, with the index and the column names of ``X``.

        Parameters
        ----------
        output : optional
            The class to explain, or another of `output_names`. By default it is the positive one
            of two classes. If there are more, the frame has them all, under two levels of column
            names, so that ``frame[label]`` is one class.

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

        values, column = np.atleast_3d(self.values), self.outputs.find(output)
        if column is not None:
            return pd.DataFrame(values[:, :, column], self.index, self.feature_names, copy=True)
        outputs = pd.Index(self.output_names, tupleize_cols=False)
        names = pd.MultiIndex.from_product([outputs, self.feature_names])
        side_by_side = values.transpose(0, 2, 1).reshape(len(values), -1)
        return pd.DataFrame(side_by_side, self.index, names, copy=True)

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
        numbers = dense(self.data).copy()
        coded = {
            place: column
            for place, column in enumerate(self.schema.columns)
            if column.kind != "numeric" or column.cell_format.time == "seconds"
        }
        if not coded:
            return numbers, None
        shown = numbers.astype(object)
        for place, column in coded.items():
            distinct, rows = np.unique(numbers[:, place], return_inverse=True)
            shown[:, place] = np.array([show_value(x, column) for x in distinct], object)[rows]
        unordered = self.schema.n_levels[: len(self.schema.columns)] > 0
        return np.where(unordered, shown, numbers) if unordered.any() else numbers, shown

    def _display(self) -> Display:
        n_rows, n_features = self.values.shape[:2]
        note = f"to_frame() has all {n_features:,} features." if n_features > MOST_ROWS else ""
        if n_rows == 1:
            subject, base, effects = self.explain_row(0)
            end = base + sum(effect.size for effect in effects)
            title = f"The {subject}: from {show_cell(base)} on average to {show_cell(end)}"
            return Display(title, ["feature", "value", "effect"], effects[:MOST_ROWS], note)
        values, column = np.atleast_3d(self.values), self.outputs.find(None)
        subject = "probabilities" if self.outputs.are_classes else "predictions"
        if column is not None:
            values, subject = values[:, :, [column]], self.outputs.subject(column)
        names, sizes = self.feature_names, abs(values).mean(axis=(0, 2))
        rows = [
            [names[at], sizes[at], values[:, at].min(), values[:, at].max()]
            for at in np.argsort(-sizes, kind="stable")[:MOST_ROWS]
        ]
        header = ["feature", "mean size", "lowest", "highest"]
        return Display(f"Effects on the {subject}, over {n_rows:,} rows", header, rows, note)


def check_row(row: Any, n_rows: int) -> int:
    """The position of one of so many rows. It may count from the end."""
    if not is_integer(row) or not -n_rows <= row < n_rows:
        raise ParameterError("row", f"None or the position of one of the {n_rows} rows", row)
    return int(row)
