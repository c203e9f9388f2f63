"""The arguments of a bag's methods. Its members get the user's own kind of table."""

import zlib
from collections import Counter
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import is_classifier
from sklearn.exceptions import DataConversionWarning

from dendrum._arrays import Floats, Ints, Longs
from dendrum._fitted import record_of
from dendrum.model.draw import Classes, Digest, digest_training
from dendrum.schema.checks import check_alignment
from dendrum.schema.matrices import check_shape
from dendrum.schema.named_rows import open_named_rows
from dendrum.schema.naming import match_columns
from dendrum.schema.notices import warn
from dendrum.schema.sources import open_source
from dendrum.schema.targets import check_weights, encode_groups, encode_labels, encode_values

_FINGERPRINT_CELLS = 2**16


class RawTable:
    """The user's rows as they came. Only the members know what the columns may hold."""

    def __init__(self, X: Any) -> None:
        source = open_source(X, "X")
        check_shape(source.shape)
        self.labels, self.shape, self.data = source.labels, source.shape, source.table
        if issparse(X) and X.format not in ("csr", "csc"):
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


def align(bag: Any, X: Any) -> RawTable:
    """New rows with the columns that a fitted bag knows, in its order."""
    record = record_of(bag)
    if records := open_named_rows(X, record.names):
        X = records.to_frame()
    return RawTable(X).aligned(record.names, record.n_features)


class BagData(NamedTuple):
    """The checked arguments of a fit. A regression has no classes."""

    table: RawTable
    classes: Classes
    targets: NDArray[Any]
    weights: Floats | None
    groups: Ints | None

    @property
    def n_classes(self) -> tuple[int, ...]:
        """The classes of each output, or 0 for each output of a regression."""
        return tuple(map(len, self.classes)) or (0,) * self.targets.shape[1]

    def digest(self) -> Digest:
        """A checksum for each argument."""
        return digest_training(self.table.fingerprint(), self.targets, self.weights, self.groups)


def read_bag_data(bag: Any, table: RawTable, y: Any, sample_weight: Any, groups: Any) -> BagData:
    """Check and encode what comes with the rows."""
    n_rows = table.shape[0]
    classes, targets = (
        encode_labels(y, n_rows) if is_classifier(bag) else ([], encode_values(y, n_rows))
    )
    if len(classes) > 1:
        raise ValueError(
            f"y should be a 1d array, but has {len(classes)} columns. For several outputs, "
            "use a forest or wrap this model in scikit-learn's MultiOutputClassifier."
        )
    if classes and np.asarray(y).ndim == 2:
        warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning)
    weights = check_weights(sample_weight, n_rows)
    check_alignment(table.data, y=y, sample_weight=sample_weight, groups=groups)
    return BagData(table, classes, targets, weights, encode_groups(groups, n_rows))
