"""New rows, in any form, as the matrix of a model's columns."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np

from dendrum.schema.array_source import Source
from dendrum.schema.cell_formats import PLAIN
from dendrum.schema.columns import (
    Column,
    Encoded,
    count_ticks,
    lost_level,
    refuse_shares,
    to_codes,
    to_numbers,
)
from dendrum.schema.libraries import is_pandas_frame, is_sparse
from dendrum.schema.limits import MAX_ROWS
from dendrum.schema.matrices import (
    READABLE,
    Matrix,
    check_shape,
    infinite_column,
    mark_missing,
    stack_columns,
)
from dendrum.schema.named_rows import as_dict, is_named_row, only_row, open_named_rows
from dendrum.schema.naming import describe_column, listing, match_columns, naming_errors
from dendrum.schema.notices import Notice
from dendrum.schema.row_encoder import Row, RowEncoder, stack_rows
from dendrum.schema.sources import open_source, refuse_sparse
from dendrum.schema.vectors import Factor, Vector, holds

# Up to this many rows, reading cell by cell beats asking a data frame for each of its columns.
_FEW_ROWS = 32
_FEW_CELLS = 500

UNSEEN_MESSAGE = (
    "Categories unseen in training count as typical ones in predicting a target, "
    "and as gaps in scoring outliers"
)


class Encoder:
    """Reads the columns that a model uses, and puts zeros in the places of the others."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._all = columns
        self._positions = [at for at, column in enumerate(columns) if column.is_used]
        self._columns = [columns[at] for at in self._positions]
        self._labels = None if columns[0].name is None else [str(c.name) for c in columns]
        self._needed = self._labels and [str(c.name) for c in columns if c.kind != "ignored"]
        self._is_full = len(self._columns) == len(columns)
        # Whether any table of numbers is already encoded.
        self._takes_matrix = all(c.is_plain for c in self._columns)
        # These columns need to know in which unit `read_table` gave their numbers.
        self._needs_attrs = any(c.cell_format.time == "seconds" for c in self._columns)

    def encode(self, X: Any) -> Matrix:
        """The matrix of some rows."""
        if self._is_matrix(X):
            return check_finite(X, self._all)
        if (matrix := self._encode_named_rows(X)) is not None:
            return self._widen(matrix)
        source, places = self.open(X)
        if is_sparse(source.table) and all(c.kind == "numeric" for c in self._columns):
            markers = {at: c.cell_format.marker_numbers for at, c in enumerate(self._all)}
            table = (source if places is None else source.select(places)).matrix()
            return check_finite(mark_missing(table, markers), self._all)
        refuse_sparse(source)
        if not self._columns:
            return np.zeros((source.shape[0], len(self._all)), np.float32)
        if not self._is_full:
            places = [at if places is None else places[at] for at in self._positions]
        return self._widen(self._encode_source(source, places))

    def open(self, X: Any) -> tuple[Source, list[int] | None]:
        """A table, and where the model's columns are in it. One that is left out may be absent."""
        source = open_named_rows(X, self._needed) or open_source(X, "X")
        return source, self.locate(source, self._needed)

    def locate(self, source: Source, needed: list[str] | None = None) -> list[int] | None:
        """The place of each of the model's columns in the source, or None if they line up."""
        check_shape(source.shape)
        places = None
        if self._labels is not None and source.labels is not None:
            places = match_columns(self._labels, source.labels, None if self._is_full else needed)
        if places is None and source.shape[1] != len(self._all):
            raise ValueError(
                f"X has {source.shape[1]} features, but Dendrum is expecting "
                f"{len(self._all)} features as input."
            )
        return places

    def _widen(self, matrix: Matrix) -> Matrix:
        if self._is_full:
            return matrix
        wide = np.zeros((matrix.shape[0], len(self._all)), matrix.dtype, "F")
        wide[:, self._positions] = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
        return wide

    def _is_matrix(self, X: Any) -> bool:
        """Whether X needs no conversion. Asking this first saves most of the time of one row."""
        return (
            type(X) is np.ndarray
            and self._takes_matrix
            and self._is_full
            and X.shape[1:] == (len(self._all),)
            and 0 < len(X) <= MAX_ROWS
            and X.dtype in READABLE
            and X.flags.aligned
        )

    @cached_property
    def _row_encoder(self) -> RowEncoder:
        return RowEncoder(self._columns)

    @cached_property
    def _pick_cells(self) -> Callable[[Any], Sequence[Any]] | None:
        """A function from a dict to its cells in the model's order, if names can tell them."""
        names = [column.name for column in self._columns]
        if not (self._labels and names) or len(set(self._labels)) < len(self._labels):
            return None
        return itemgetter(*names) if len(names) > 1 else lambda row: [row[names[0]]]

    def _encode_named_rows(self, X: Any) -> np.ndarray | None:
        """The quick way for a service's requests. It gives None for any X that needs more care."""
        if (pick := self._pick_cells) is None:
            return None
        if type(X) is not dict:
            if self._needs_attrs and getattr(X, "attrs", None):
                return None
            if is_pandas_frame(X):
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

    def _encode_source(self, source: Source, places: list[int] | None) -> Matrix:
        has_units = self._needs_attrs and bool(source.cell_formats())
        rows = [] if has_units else self._encode_rows(source, places)
        if rows and (matrix := stack_rows(rows)) is not None:
            return matrix
        is_labelled = source.labels is not None
        if self._takes_matrix and not has_units and not (rows if is_labelled else places):
            matrix = (source if places is None else source.select(places)).matrix()
            if matrix is not None:
                return check_finite(matrix, self._columns, self._positions)
        encoded = self._encode_columns(source, places or range(len(self._columns)), rows)
        values, lost = zip(*encoded, strict=True)
        matrix = check_finite(stack_columns(values), self._columns, self._positions)
        self._warn_lost(lost)
        return matrix

    def _encode_rows(self, source: Source, places: list[int] | None) -> list[Row]:
        """The rows of a small table, encoded cell by cell. A larger table gives an empty list."""
        n_rows, width = source.shape
        # A table of numbers has a quicker way, which also keeps float32 as it is.
        is_quicker = self._takes_matrix and (source.labels is None or n_rows * width > _FEW_CELLS)
        if n_rows > _FEW_ROWS or is_quicker:
            return []
        rows = source.rows()
        if places is not None:
            rows = [[row[place] for place in places] for row in rows]
        return list(map(self._row_encoder.encode, rows))

    def _encode_columns(
        self, source: Source, places: Sequence[int], rows: list[Row]
    ) -> Iterator[Encoded]:
        """Each column's numbers. Those that are complete in the ``rows`` are taken from there."""
        for at, (column, place) in enumerate(zip(self._columns, places, strict=True)):
            if rows and None not in (values := [row[at] for row in rows]):
                with naming_errors(column.name, place):
                    yield Encoded(np.array(values, np.float64))
                continue
            with naming_errors(column.name, place):
                yield _encode_column(column, source, place)

    def _warn_lost(self, counts: Sequence[int]) -> None:
        for kind, cells in (
            ("unseen_categories", UNSEEN_MESSAGE),
            ("invalid_cells", "Cells that hold no number or date are treated as missing"),
        ):
            lost = {
                describe_column(column.name, at): count
                for at, column, count in zip(self._positions, self._columns, counts, strict=True)
                if count and (column.kind == "categorical") == (kind == "unseen_categories")
            }
            if places := listing(f"{count} row(s) of {name}" for name, count in lost.items()):
                Notice(kind, f"{cells}: {places}.", figures=lost).warn()


def _encode_column(column: Column, source: Source, place: int) -> Encoded:
    vector, style = source.vector(place), column.cell_format
    if style.time == "ticks" and holds(vector, dates=False):
        vector = count_ticks(vector, describe_column(column.name, place))
    if column.kind == "categorical":
        encoded = to_codes(vector, column.finder)
        if level := lost_level(vector, encoded, column.finder):
            Notice(
                "category_read_as_gaps",
                f"In training, {level!r} was a category of {describe_column(column.name, place)}, "
                "but these rows have only gaps.",
                f"pandas.read_csv reads {level!r} as a gap without keep_default_na=False.",
                column.name,
            ).warn()
        return encoded
    read_as = source.cell_formats().get(column.name or "", PLAIN)
    if style.time == "seconds" and read_as.time == "hours" and _holds_numbers(vector):
        vector = np.round(np.asarray(vector) * 3600, 6)
    encoded = to_numbers(vector, style, dates=column.kind == "datetime")
    if style.needs_percent and source.labels is not None and read_as.unit != "%":
        refuse_shares(vector, encoded.values)
    return encoded


def _holds_numbers(vector: Vector) -> bool:
    return not isinstance(vector, Factor) and np.asarray(vector).dtype.kind in "fi"


def check_finite(
    matrix: Matrix, columns: Sequence[Column], positions: Sequence[int] | None = None
) -> Matrix:
    """Refuse a matrix with infinity. ``positions`` are those of its columns in the table."""
    if (at := infinite_column(matrix)) is not None:
        column = describe_column(columns[at].name, at if positions is None else positions[at])
        raise ValueError(
            f"X contains infinity in {column}. "
            "Replace it with a finite number, or with NaN if the value is missing."
        )
    return matrix
