"""The rows that a bag hands to its members, in the user's own kind of table."""

import zlib
from collections import Counter
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from numpy.typing import NDArray
from scipy.sparse import issparse

from dendrum._arrays import Longs
from dendrum.schema.matrices import check_shape
from dendrum.schema.named_rows import NamedRows
from dendrum.schema.naming import match_columns
from dendrum.schema.sources import open_source

_FINGERPRINT_CELLS = 2**16


class RawTable:
    """The user's rows as they came. Only the members know what the columns may hold."""

    def __init__(self, X: Any) -> None:
        source = X if isinstance(X, NamedRows) else open_source(X, "X")
        check_shape(source.shape)
        self.labels, self.shape, self.data = source.labels, source.shape, source.table
        if isinstance(X, NamedRows):
            self.data = X
        elif issparse(X) and X.format not in ("csr", "csc"):
            self.data = X.tocsr()
        elif isinstance(self.data, nw.DataFrame):
            self.data = self.data.to_native()

    def aligned(self, labels: list[str] | None, n_features: int) -> "RawTable":
        """The table with a fit's columns alone, in that fit's order."""
        if labels and self.labels and (positions := match_columns(labels, self.labels)):
            return RawTable(self.take(features=np.array(positions)))
        if self.shape[1] != n_features:
            raise ValueError(
                f"X has {self.shape[1]} features, but Bagging is expecting {n_features} features "
                "as input."
            )
        # Columns that go by position must not show the members names they don't know.
        return self if self.labels in (None, labels) else RawTable(np.asarray(self.data))

    def take(self, rows: Longs | None = None, features: Longs | None = None) -> Any:
        """Some rows and features, in the user's own kind of table."""
        data = self.data
        if features is not None and np.array_equal(features, np.arange(self.shape[1])):
            features = None
        if self.labels is None:
            data = data if rows is None else data[rows]
            return data if features is None else data[:, features]
        names = [] if features is None else [self.labels[feature] for feature in features]
        if isinstance(data, NamedRows):
            return data if features is None else data.take(features.tolist(), _told_apart(names))
        if is_pandas_dataframe(data):
            data = data if rows is None else data.take(rows).reset_index(drop=True)
            data = data if features is None else data.take(features, axis=1)
            repeats = features is not None and len(set(features)) < len(features)
            return data.set_axis(_told_apart(names), axis=1) if repeats else data
        frame = nw.from_native(data) if rows is None else nw.from_native(data)[rows]
        if names:
            pairs = zip(names, _told_apart(names), strict=True)
            frame = frame.select(frame.get_column(name).alias(alias) for name, alias in pairs)
        return frame.to_native()

    def fingerprint(self) -> Any:
        """Numbers that stand for the table in a digest."""
        if self.labels is None and self.data.dtype.kind in "biuf":
            return self.data
        n_rows, n_features = self.shape
        step = -(-n_rows * n_features // _FINGERPRINT_CELLS)
        cells = np.asarray(self.take(np.arange(0, n_rows, step)))
        return _as_numbers(cells)

    def as_numbers(self) -> Any:
        """A matrix whose rows are equal where the table's are."""
        if self.labels is None:
            return self.data if issparse(self.data) else _as_numbers(self.data)
        columns = (self.take(features=np.array([feature])) for feature in range(self.shape[1]))
        return np.hstack([_as_numbers(np.asarray(column)) for column in columns])


def _as_numbers(cells: NDArray[Any]) -> NDArray[Any]:
    if cells.dtype.kind in "biuf":
        return cells
    return np.vectorize(lambda cell: zlib.crc32(ascii(cell).encode()), [np.int64])(cells)


def _told_apart(names: list[str]) -> list[str]:
    """Number the repeats of a name, since frames and estimators refuse them."""
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} (copy {seen[name]})")
    return unique
