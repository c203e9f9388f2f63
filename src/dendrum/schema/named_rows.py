"""Rows that name their own cells: dicts, pandas Series and named tuples, or a dict of columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dendrum.schema.array_source import Source
from dendrum.schema.attributes import read_cell_formats
from dendrum.schema.cell_formats import CellFormat
from dendrum.schema.libraries import is_pandas_series, is_sparse, loaded
from dendrum.schema.naming import are_positions, listing
from dendrum.schema.sources import open_source
from dendrum.schema.vectors import Vector

_LONG = 10_000


class NamedRows(Source):
    """The cells that a model needs, as a list for each of its columns."""

    def __init__(self, labels: list[str], columns: list[list[Any]], attrs: Any = None) -> None:
        self.labels, self.table, self._attrs = labels, columns, attrs or {}
        self.shape = len(columns[0]), len(columns)

    def cell_formats(self) -> Mapping[str, CellFormat]:
        """The cell formats that a Series has from its frame."""
        return read_cell_formats(self._attrs)

    def matrix(self) -> None:
        """Nothing, since any cell may be of any type."""

    def rows(self) -> Sequence[Sequence[Any]]:
        """The rows as Python values."""
        return list(zip(*self.table, strict=True))

    def vector(self, position: int) -> Vector:
        """One column."""
        return self.table[position]

    def take(self, positions: Sequence[int], labels: list[str]) -> "NamedRows":
        """Some of the columns, under new names."""
        return NamedRows(labels, [self.table[at] for at in positions], self._attrs)

    def to_frame(self) -> Any:
        """A pandas data frame, for estimators of other libraries."""
        import pandas as pd

        return pd.DataFrame(dict(zip(self.labels or (), self.table, strict=True)))


def as_dict(series: Any) -> dict[Any, Any]:
    """A pandas Series that holds one row, keyed by its index."""
    row = dict(zip(series.index.tolist(), series.tolist(), strict=True))
    if len(row) < len(series):
        raise ValueError("X is a Series whose index repeats a name, so it can't be one row.")
    return row


def only_row(frame: Any) -> dict[Any, Any] | None:
    """The cells of a pandas frame by name, if it has exactly one row and no name twice."""
    if len(frame.index) != 1:
        return None
    cells = frame.to_numpy(object)[0].tolist()
    row = dict(zip(frame.columns.tolist(), cells, strict=True))
    return row if len(row) == len(cells) else None


def is_named_row(X: Any, names: list[str] | None) -> bool:
    """Whether X is a pandas Series with any of these names in its index. Others are 1D arrays."""
    if not is_pandas_series(X) or names is None or are_positions(names):
        return False
    # A long Series is a column, whose labels need not all be looked at.
    index = X.index if len(X) <= _LONG else X.index[: _LONG + len(names)]
    return not set(names).isdisjoint(map(str, index.tolist()))


def open_named_rows(X: Any, names: list[str] | None) -> NamedRows | None:
    """The columns called ``names``, or None if X is another kind of table."""
    if isinstance(X, NamedRows):
        return X
    attrs = None
    if is_named_row(X, names):
        X, attrs = as_dict(X), X.attrs
    is_list = isinstance(X, list | tuple) and len(X) > 0
    if is_list and is_named_row(X[0], names):
        X, attrs = [as_dict(row) if is_pandas_series(row) else row for row in X], X[0].attrs
    elif is_list and names and set(names) <= set(getattr(X[0], "_fields", ())):
        X = [row._asdict() if hasattr(row, "_asdict") else row for row in X]
    is_list = is_list and isinstance(X[0], Mapping)
    # One of SciPy's sparse formats is a dict.
    if not (is_list or isinstance(X, Mapping)) or is_sparse(X):
        return None
    if names is None:
        raise ValueError(
            "X has its values in a dict, but the model was fitted on columns with no names. "
            "Pass a list of rows, or fit on a data frame."
        )
    if len(set(names)) < len(names):
        raise ValueError("The model's columns repeat a name, so a dict can't hold them.")
    if is_list:
        rows = [_pick(row, names, f"Row {at} of X") for at, row in enumerate(X)]
        return NamedRows(names, [list(column) for column in zip(*rows, strict=True)], attrs)
    values = _pick(align_series(X), names, "X")
    lengths = {len(value) if _is_column(value) else None for value in values}
    if len(lengths) > 1:
        raise ValueError("X is a dict, so its values must be single cells, or lists of one length.")
    return NamedRows(names, [_cells(value) for value in values], attrs)


def open_table(X: Any) -> Source:
    """All the columns of a training table, which may also be a dict, or a list of dicts."""
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        names = list(dict.fromkeys(key for row in X for key in row))
        X = {name: [row.get(name) for row in X] for name in names}
    if not isinstance(X, Mapping) or is_sparse(X) or not X:
        return open_source(X, "X")
    if any(map(is_pandas_series, X.values())):
        X = loaded("pandas").DataFrame(X)  # It knows the declared categories.
        return open_source(X, "X")
    return open_named_rows(X, list(map(str, X))) or open_source(X, "X")


def align_series(columns: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """A dict whose pandas Series are paired by their labels, as ``DataFrame(dict)`` pairs them."""
    indexes = [column.index for column in columns.values() if is_pandas_series(column)]
    if all(index.equals(indexes[0]) for index in indexes[1:]):
        return columns
    return dict(loaded("pandas").DataFrame(columns).items())


def _pick(row: Any, names: list[str], subject: str) -> list[Any]:
    if not isinstance(row, Mapping):
        raise TypeError(f"{subject} is a {type(row).__name__}, but the first row names its cells.")
    # A frame's labels may be numbers, which a model remembers as text.
    keys = {str(key): key for key in row}
    if absent := [name for name in names if name not in keys]:
        raise ValueError(
            f"{subject} is missing {len(absent)} column(s) that the model was fitted on: "
            f"{listing(map(repr, absent))}. Its keys are {listing(map(repr, row)) or 'none'}. "
            "For a value that is not known, pass None."
        )
    return [row[keys[name]] for name in names]


def _is_column(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping)


def _cells(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    # NumPy would drop the zone of a Polars or an Arrow column of times.
    if getattr(getattr(value, "dtype", None), "time_zone", None):
        return value.to_list()
    if getattr(getattr(value, "type", None), "tz", None):
        return value.to_pylist()
    return list(open_source(value, "X").table) if _is_column(value) else [value]
