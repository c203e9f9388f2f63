"""One member of a bag: its rows and columns of the user's table, its fit, and its opinion."""

import zlib
from collections import Counter
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.base import clone
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from dendrum._arrays import Floats, Longs
from dendrum.encoding.matrices import check_shape
from dendrum.encoding.naming import match_columns
from dendrum.encoding.sources import open_source

_FINGERPRINT_CELLS = 2**16


class Table:
    """The user's rows as they came. Only the members know what the columns may hold."""

    def __init__(self, X: Any) -> None:
        source = open_source(X, "X")
        check_shape(source.shape)
        self.labels, self.shape, self.data = source.labels, source.shape, source.table
        if issparse(X) and X.format not in ("csr", "csc"):
            self.data = X.tocsr()
        elif isinstance(self.data, nw.DataFrame):
            self.data = self.data.to_native()

    def aligned(self, labels: list[str] | None, n_features: int) -> "Table":
        """The table with a fit's columns alone, in that fit's order."""
        if labels and self.labels and (positions := match_columns(labels, self.labels)):
            return Table(self.take(features=np.array(positions)))
        if self.shape[1] != n_features:
            raise ValueError(
                f"X has {self.shape[1]} features, but Bagging is expecting {n_features} features "
                "as input."
            )
        # Columns that go by position must not show the members names they don't know.
        return self if self.labels in (None, labels) else Table(np.asarray(self.data))

    def take(self, rows: Longs | None = None, features: Longs | None = None) -> Any:
        """Some rows and features, in the user's own kind of table."""
        data = self.data
        if features is not None and np.array_equal(features, np.arange(self.shape[1])):
            features = None
        if self.labels is None:
            data = data if rows is None else data[rows]
            return data if features is None else data[:, features]
        names = [] if features is None else [self.labels[feature] for feature in features]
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


def takes(estimator: Any, parameter: str) -> bool:
    """Whether an estimator's ``fit`` accepts a parameter or, with routing on, asks for it."""
    if get_config()["enable_metadata_routing"]:
        return bool(get_routing_for_object(estimator).consumes("fit", [parameter]))
    return bool(has_fit_parameter(estimator, parameter))


def seeded_copy(estimator: Any, random: np.random.Generator) -> Any:
    """An unfitted copy with a seed of its own, as has every step inside it."""
    member = clone(estimator)
    names = sorted(name for name in member.get_params() if name.split("__")[-1] == "random_state")
    member.set_params(**{name: int(random.integers(2**31 - 1)) for name in names})
    return member


def fit_on_rows(
    member: Any, table: Table, y: NDArray[Any], rows: Longs, features: Longs, params: dict[str, Any]
) -> None:
    """Fit a member on copies of its rows, and of any metadata that has an entry for each row."""

    def for_rows(value: Any) -> Any:
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        if shape[:1] != table.shape[:1]:
            return value
        return Table(value).take(rows) if len(shape) == 2 else np.asarray(value)[rows]

    metadata = {name: for_rows(value) for name, value in params.items()}
    member.fit(table.take(rows, features), y[rows], **metadata)


def opinion(member: Any, method: str, X: Any, n_classes: int, params: dict[str, Any]) -> Floats:
    """A member's answer, with a column for each of the ensemble's classes or outputs."""
    answer = np.asarray(getattr(member, method)(X, **params))
    if not n_classes:
        return answer.reshape(X.shape[0], -1).astype(np.float64)
    known = np.asarray(getattr(member, "classes_", np.arange(n_classes)), dtype=np.intp)
    if method == "decision_function":
        if len(known) < n_classes:
            raise ValueError(
                "decision_function needs every member to know every class, but one drew only "
                f"{len(known)} of {n_classes}. Fit with sampling='stratified'."
            )
        return answer.astype(np.float64)
    columns = np.full((X.shape[0], n_classes), -np.inf if method == "predict_log_proba" else 0.0)
    if method == "predict":
        codes = answer.ravel()
        if not np.isin(codes, known).all():
            raise ValueError(f"The estimator must predict classes, but {member!r} doesn't.")
        columns[np.arange(len(codes)), codes.astype(np.intp)] = 1
    else:
        columns[:, known] = answer[:, : len(known)]
    return columns
