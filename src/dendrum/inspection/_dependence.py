"""Partial dependence (Friedman, 2001): the average prediction as a column or two are varied.

The model is only asked to predict copies of the user's own table. So any model works, pipelines
too, and the curve is always that of its real predictions.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from dendrum._arrays import Floats, Longs
from dendrum._parameters import ParameterError, check_integer, is_integer
from dendrum.inspection._dependence_result import Axis, PartialDependence
from dendrum.interop.any_model import (
    feature_names_of,
    outputs_of,
    own_record,
    predict_values,
    winner,
)
from dendrum.model.kinds.bag.voting import FittedBag
from dendrum.schema.checks import check_alignment
from dendrum.schema.columns import Column
from dendrum.schema.decoding import decode, show_value
from dendrum.schema.matrices import as_array, check_shape, dense
from dendrum.schema.naming import listing, match_columns
from dendrum.schema.schema import learn_schema
from dendrum.schema.targets import check_weights

# A few extreme values would otherwise squeeze the rest of the curve into a corner.
_TAIL = 0.02


def partial_dependence(
    model: BaseEstimator,
    X: Any,
    feature: str | int | Sequence[str | int],
    *,
    resolution: int = 20,
    sample_weight: Any = None,
) -> PartialDependence:
    """Give every row the same value of one column, and average the predictions, value by value.

    Only values that occur in ``X`` are tried, so integers stay integers and dates stay dates.

    Parameters
    ----------
    model : estimator
        Any fitted classifier or regressor, or a pipeline that ends in one. Of a classifier that
        gives no probabilities, the share of the rows predicted as each class is found.
    X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        The rows to average over. Each is predicted once for every value.
    feature : str or int, or a pair of them
        The column's name, or its position in ``X``. Of two columns, every pair of values is tried.
    resolution : int, default=20
        The most values to try of a column, not counting "missing". If it has more, they are its
        quantiles from 2% to 98%, or a category's commonest levels.
    sample_weight : array-like of shape (n_samples,), optional
        How much each row counts in the average.

    Returns
    -------
    PartialDependence

    Examples
    --------
    >>> import pandas as pd
    >>> from dendrum import DecisionTreeRegressor
    >>> X = pd.DataFrame({"town": ["Ayr", "Ayr", "Rye", "Rye"], "rooms": [1, 2, 1, 2]})
    >>> tree = DecisionTreeRegressor().fit(X, [100, 120, 200, 220])
    >>> found = partial_dependence(tree, X, "town")
    >>> found.grid.tolist(), found.average.tolist()
    (['Ayr', 'Rye'], [110.0, 210.0])
    >>> partial_dependence(tree, X, ["town", "rooms"]).average.tolist()
    [[100.0, 120.0], [200.0, 220.0]]
    """
    check_is_fitted(model)
    resolution = check_integer("resolution", resolution, 2)
    check_alignment(X, sample_weight=sample_weight)
    model, table = winner(model), _as_table(X)
    weights, names = check_weights(sample_weight, table.shape[0]), _column_names(model, table)
    axes, choices = [], []
    for position in _find_features(feature, names):
        column, cells = _read_column(model, table, position)
        rows = _choose_rows(cells, column, resolution)
        axes.append(_make_axis(names[position], column, cells[rows]))
        choices.append([(position, row) for row in rows])
    averages = np.array(
        [
            np.average(predict_values(model, _spread(table, sources)), axis=0, weights=weights)
            for sources in product(*choices)
        ]
    )
    average = averages.reshape(*map(len, choices), *averages.shape[1:])
    return PartialDependence(average, tuple(axes), outputs_of(model, averages[0].size))


def _make_axis(name: str, column: Column, cells: Floats) -> Axis:
    values = decode(cells, column)
    if column.cell_format.time == "seconds":
        values = np.round(values * 1e6) * np.timedelta64(1, "us")
    return Axis(name, values, [show_value(cell, column, 4) for cell in cells])


def _as_table(X: Any) -> Any:
    """A pandas data frame, an array or a CSC matrix, in which a column can be replaced."""
    if sparse.issparse(X):
        X = sparse.csc_array(X)
    elif isinstance(X, dict) or (isinstance(X, list) and X and isinstance(X[0], dict)):
        import pandas as pd

        X = pd.DataFrame(X)
    elif not is_pandas_dataframe(X):
        frame = nw.from_native(X, pass_through=True)
        X = frame.to_pandas() if isinstance(frame, nw.DataFrame) else as_array(X, "X")
    check_shape(X.shape)
    return X


def _column_names(model: BaseEstimator, table: Any) -> list[str]:
    if is_pandas_dataframe(table):
        return list(map(str, table.columns))
    known = feature_names_of(model)
    return known if len(known) == table.shape[1] else [f"x{i}" for i in range(table.shape[1])]


def _find_features(feature: Any, names: list[str]) -> list[int]:
    given = feature if isinstance(feature, list | tuple | np.ndarray) else [feature]
    positions = [_find_feature(one, names) for one in given]
    if not 1 <= len(set(positions)) == len(positions) <= 2:
        raise ParameterError("feature", "one column, or two different ones", feature)
    return positions


def _find_feature(feature: Any, names: list[str]) -> int:
    if is_integer(feature) and 0 <= feature < len(names):
        return int(feature)
    if isinstance(feature, str) and names.count(feature) == 1:
        return names.index(feature)
    expected = f"the position or the name of one column of X ({listing(map(repr, names))})"
    raise ParameterError("feature", expected, feature)


def _read_column(model: BaseEstimator, table: Any, position: int) -> tuple[Column, Floats]:
    """One column, encoded as the model does it, or else as a Dendrum model would."""
    is_frame = is_pandas_dataframe(table)
    record = own_record(model)
    # A bag's members may be of any kind, and read a column in ways that it doesn't know.
    if record is None or isinstance(record, FittedBag):
        alone = table.iloc[:, [position]] if is_frame else table[:, [position]]
        has_text = not is_frame and alone.dtype.kind in "OUS" and _has_text(alone)
        schema, matrix = learn_schema(alone, [0] if has_text else "from_dtype", by_type=True)
        position = 0
    else:
        schema, matrix = record.schema, record.schema.encode(table)
        if is_frame and schema.names is not None:
            labels = _column_names(model, table)
            places = match_columns(schema.display_names, labels) or list(range(len(labels)))
            if position not in places:
                raise ValueError(f"The model wasn't fitted on the column {labels[position]!r}.")
            position = places.index(position)
        name, kind = schema.display_names[position], schema.columns[position].kind
        if kind == "ignored":
            raise ValueError(f"The model left out the column {name!r}, so nothing depends on it.")
        if kind == "text":
            raise ValueError(f"Column {name!r} is free text. top_words shows what matters in it.")
    return schema.columns[position], dense(matrix[:, [position]]).ravel()


def _has_text(array: NDArray[Any]) -> bool:
    return any(isinstance(cell, str | bytes) for cell in array.flat)


def _choose_rows(cells: Floats, column: Column, resolution: int) -> Longs:
    """For each value to try, a row that has it. A row with a gap, if any, comes last."""
    distinct, rows, counts = np.unique(cells, return_index=True, return_counts=True)
    present = ~np.isnan(distinct)
    gap, rows, counts = rows[~present], rows[present], counts[present]
    if len(rows) <= resolution:
        return np.r_[rows, gap]
    if column.kind == "categorical":
        return np.r_[rows[np.sort(np.argsort(-counts, kind="stable")[:resolution])], gap]
    shares = np.linspace(_TAIL, 1 - _TAIL, resolution)
    chosen = np.unique(np.searchsorted(counts.cumsum(), shares * counts.sum()))
    # Quantiles coincide in a column that is nearly always 0, so its other values fill the grid.
    spare = np.linspace(0, 1 - _TAIL, resolution - len(chosen)) * (len(rows) - 1)
    return np.r_[rows[np.union1d(chosen, spare.astype(np.int64))], gap]


def _spread(table: Any, sources: Sequence[tuple[int, int]]) -> Any:
    """A copy of the table in which some columns each hold one row's value throughout."""
    for position, row in sources:
        table = _spread_column(table, position, row)
    return table


def _spread_column(table: Any, position: int, row: int) -> Any:
    everywhere = np.full(table.shape[0], row)
    if sparse.issparse(table):
        same = table[:, [position]].tocsr()[everywhere]
        return sparse.hstack([table[:, :position], same, table[:, position + 1 :]], "csr")
    if is_pandas_dataframe(table):
        copy = table.copy(deep=False)
        copy.isetitem(position, table.iloc[everywhere, position].set_axis(table.index))
    else:
        copy = table.copy()
        copy[:, position] = table[everywhere, position]
    return copy
