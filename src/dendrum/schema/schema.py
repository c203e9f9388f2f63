"""What a model knows of its columns, and how any table becomes a matrix of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np
from narwhals.dependencies import get_pandas
from scipy import sparse

from dendrum.schema.cell_formats import PLAIN
from dendrum.schema.columns import (
    Column,
    Encoded,
    count_ticks,
    lost_level,
    to_codes,
    to_numbers,
)
from dendrum.schema.float32 import Precision
from dendrum.schema.learning import adopt_cell_format, learn_column
from dendrum.schema.levels import LevelFinder
from dendrum.schema.limits import MAX_ROWS
from dendrum.schema.matrices import (
    READABLE,
    Matrix,
    check_shape,
    float_type,
    infinite_column,
)
from dendrum.schema.named_rows import as_dict, is_named_row, open_named_rows
from dendrum.schema.naming import (
    are_positions,
    categorical_mask,
    describe_column,
    listing,
    match_columns,
    naming_errors,
)
from dendrum.schema.notices import DataWarning, warn
from dendrum.schema.pandas_cells import only_row
from dendrum.schema.row_encoder import Row, RowEncoder, stack_rows
from dendrum.schema.sources import Source, open_source
from dendrum.schema.vectors import Factor, Vector, holds

__all__ = ["Column", "Matrix", "Schema", "learn_schema"]

# Up to this many rows, reading cell by cell beats asking a data frame for each of its columns.
_FEW_ROWS = 32
_FEW_CELLS = 500


@dataclass(frozen=True)
class Schema:
    """The features that a model was fitted on, in their order.

    ``precision`` says how each fares in float32, if that is known. It matters only to other
    libraries.
    """

    columns: tuple[Column, ...]
    precision: Precision | None = field(default=None, compare=False, repr=False)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        # What is cached is left out, so a pickle is the same before and after a prediction.
        return Schema, (self.columns, self.precision)

    @cached_property
    def names(self) -> np.ndarray | None:
        """The features' names, or None if they had none but their positions."""
        if self._labels is None or are_positions(self._labels):
            return None
        return np.array(self._labels, dtype=object)

    @cached_property
    def display_names(self) -> list[str]:
        """A name for every feature, made up from its position if need be."""
        if self.names is None:
            return [f"x{position}" for position in range(len(self.columns))]
        return self.names.tolist()

    @cached_property
    def n_levels(self) -> np.ndarray:
        """The number of levels of each unordered category, and 0 for any other feature."""
        counts = [0 if column.ordered else len(column.levels) for column in self.columns]
        return np.array(counts, np.int64)

    def encode(self, X: Any) -> Matrix:
        """New rows as a matrix, with NaN for missing values and for levels not seen before."""
        if self._is_matrix(X):
            return self._finite(X)
        if (matrix := self._encode_named_rows(X)) is not None:
            return matrix
        source = open_named_rows(X, self._labels) or open_source(X, "X")
        places = self.locate(source)
        in_hours = self._find_hours(source)
        rows = [] if in_hours else self._encode_rows(source, places)
        if rows and (matrix := stack_rows(rows)) is not None:
            return matrix
        if self._takes_matrix and not in_hours and not (rows and source.labels):
            matrix = (source if places is None else source.select(places)).matrix()
            if matrix is not None:
                return self._finite(matrix)
        if sparse.issparse(source.table) and all(c.kind == "numeric" for c in self.columns):
            # A marker of missing values may be any number, even zero.
            source = open_source(source.table.toarray(), "X")
        _refuse_sparse(source)
        encoded = self._encode_columns(source, places or range(len(self.columns)), rows, in_hours)
        values, lost = zip(*encoded, strict=True)
        matrix = self._finite(_stack(values))
        if any(lost):
            self._warn_lost(lost)
        return matrix

    @cached_property
    def _labels(self) -> list[str] | None:
        unnamed = self.columns[0].name is None
        return None if unnamed else [str(column.name) for column in self.columns]

    @cached_property
    def _takes_matrix(self) -> bool:
        """Whether any table of numbers is already encoded."""
        return all(c.kind == "numeric" and not c.cell_format.missing for c in self.columns)

    @cached_property
    def _finders(self) -> list[LevelFinder | None]:
        return [c.level_finder() if c.kind == "categorical" else None for c in self.columns]

    @cached_property
    def _row_encoder(self) -> RowEncoder:
        return RowEncoder(self.columns, self._finders)

    @cached_property
    def _pick_cells(self) -> Callable[[Any], Sequence[Any]] | None:
        """A function from a dict to its cells in the model's order, if names can tell them."""
        names = self._labels
        if names is None or len(set(names)) < len(names):
            return None
        return itemgetter(*names) if len(names) > 1 else lambda row: [row[names[0]]]

    def _is_matrix(self, X: Any) -> bool:
        """Whether X needs no conversion. Asking this first saves most of the time of one row."""
        return (
            type(X) is np.ndarray
            and self._takes_matrix
            and X.shape[1:] == (len(self.columns),)
            and 0 < len(X) <= MAX_ROWS
            and X.dtype in READABLE
            and X.flags.aligned
        )

    def locate(self, source: Source) -> list[int] | None:
        """The place of each of the model's columns in the source, or None if they line up."""
        check_shape(source.shape)
        places = None
        if self._labels is not None and source.labels is not None:
            places = match_columns(self._labels, source.labels)
        if places is None and source.shape[1] != len(self.columns):
            raise ValueError(
                f"X has {source.shape[1]} features, but Dendrum is expecting "
                f"{len(self.columns)} features as input."
            )
        return places

    def _encode_named_rows(self, X: Any) -> np.ndarray | None:
        """The quick way for a service's requests. It gives None for any X that needs more care."""
        if (pick := self._pick_cells) is None:
            return None
        if type(X) is not dict and (pandas := get_pandas()):
            if self._in_seconds and getattr(X, "attrs", None):
                return None
            if isinstance(X, pandas.DataFrame):
                X = only_row(X)
            elif is_named_row(X, self._labels):
                X = as_dict(X)
        try:
            if type(X) is dict:
                return stack_rows([self._row_encoder.encode(pick(X))])
            if type(X) is list and set(map(type, X)) == {dict}:
                return stack_rows([self._row_encoder.encode(pick(row)) for row in X])
        except KeyError:
            pass
        return None

    def _encode_rows(self, source: Source, places: list[int] | None) -> list[Row]:
        """The rows of a small table, encoded cell by cell. A larger table gives an empty list."""
        n_rows, width = source.shape
        if n_rows > _FEW_ROWS or sparse.issparse(source.table):
            return []
        # A table of numbers has a quicker way, which also keeps float32 as it is.
        if self._takes_matrix and (source.labels is None or n_rows * width > _FEW_CELLS):
            return []
        rows = source.rows()
        if places is not None:
            rows = [[row[place] for place in places] for row in rows]
        return list(map(self._row_encoder.encode, rows))

    def _find_hours(self, source: Source) -> set[str]:
        """The columns that `read_table` gave as hours, and that this model counts in seconds."""
        if not (names := self._in_seconds) or not (cell_formats := source.cell_formats()):
            return set()
        return {name for name in names if cell_formats.get(name, PLAIN).time == "hours"}

    @cached_property
    def _in_seconds(self) -> list[str]:
        return [c.name for c in self.columns if c.name and c.cell_format.time == "seconds"]

    def _encode_columns(
        self, source: Source, places: Sequence[int], rows: list[Row], in_hours: set[str]
    ) -> Iterator[Encoded]:
        """Each column's numbers. Those that are complete in the ``rows`` are taken from there."""
        for at, (column, place) in enumerate(zip(self.columns, places, strict=True)):
            with naming_errors(column.name, place):
                if rows and None not in (values := [row[at] for row in rows]):
                    yield Encoded(np.array(values, np.float64))
                    continue
                vector = source.vector(place)
                if column.cell_format.time == "ticks" and holds(vector, dates=False):
                    vector = count_ticks(vector, describe_column(column.name, place))
                if (finder := self._finders[at]) is not None:
                    encoded = to_codes(vector, finder)
                    if level := lost_level(vector, encoded, finder):
                        _warn_of_lost_level(level, describe_column(column.name, place))
                    yield encoded
                    continue
                if column.name in in_hours and _holds_numbers(vector):
                    vector = np.round(np.asarray(vector) * 3600, 6)
                yield to_numbers(vector, column.cell_format, dates=column.kind == "datetime")

    def _finite(self, matrix: Matrix) -> Matrix:
        position = infinite_column(matrix)
        if position is not None:
            raise ValueError(
                f"X contains infinity in {describe_column(self.columns[position].name, position)}. "
                "Replace it with a finite number, or with NaN if the value is missing."
            )
        return matrix

    def _warn_lost(self, counts: tuple[int, ...]) -> None:
        for is_category, cells in (
            (True, "Categories unseen in training"),
            (False, "Cells that hold no number or date"),
        ):
            if places := listing(
                f"{count} row(s) of {describe_column(column.name, position)}"
                for position, (column, count) in enumerate(zip(self.columns, counts, strict=True))
                if count and (column.kind == "categorical") == is_category
            ):
                warn(f"{cells} are treated as missing: {places}.", DataWarning)


def learn_schema(
    X: Any,
    categorical_features: Any = "from_dtype",
    advice: str = "If it is a category, list it in categorical_features.",
) -> tuple[Schema, Matrix]:
    """Find what each column of a training table is, and encode the table.

    ``advice`` ends the error about a column that should hold numbers and doesn't.
    """
    source = open_source(X, "X")
    check_shape(source.shape)
    width = source.shape[1]
    mask = categorical_mask(categorical_features, source.labels, width)
    if not (mask and any(mask)) and (matrix := source.matrix()) is not None:
        if source.labels is None:
            columns = (Column(None, "numeric"),) * width
        else:
            columns = tuple(Column(label, "numeric") for label in source.labels)
    else:
        _refuse_sparse(source)
        learnt = [learn_column(source, position, mask, advice) for position in range(width)]
        columns, values = zip(*learnt, strict=True)
        matrix = _stack(values)
    if cell_formats := source.cell_formats():
        columns = tuple(
            adopt_cell_format(column, cell_formats.get(column.name or "", PLAIN), matrix, position)
            for position, column in enumerate(columns)
        )
    schema = Schema(columns)
    return schema, schema._finite(matrix)  # noqa: SLF001


def _warn_of_lost_level(level: object, column: str) -> None:
    warn(
        f"In training, {level!r} was a category of {column}, but these rows have only gaps. "
        f"pandas.read_csv reads {level!r} as a gap unless it is given keep_default_na=False.",
        DataWarning,
    )


def _holds_numbers(vector: Vector) -> bool:
    return not isinstance(vector, Factor) and np.asarray(vector).dtype.kind in "fi"


def _stack(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Arrays of numbers side by side."""
    dtypes = {column.dtype for column in columns}
    return np.array(columns, float_type(*dtypes)).T


def _refuse_sparse(source: Source) -> None:
    if sparse.issparse(source.table):
        raise NotImplementedError(
            "Categorical features not supported with sparse X, nor are dates: "
            "pass a dense table, or fit with categorical_features=None."
        )
