"""What a model knows of its columns, and how any table becomes a matrix of them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from dendrum.encoding.cells import Level, is_missing
from dendrum.encoding.limits import MAX_LEVELS, MAX_ROWS, check_limit
from dendrum.encoding.matrices import (
    READABLE,
    Matrix,
    check_shape,
    float_type,
    infinite_column,
)
from dendrum.encoding.naming import are_positions, categorical_mask, listing, match_columns
from dendrum.encoding.notices import warn
from dendrum.encoding.sources import Source, open_source
from dendrum.encoding.vectors import (
    Kind,
    Vector,
    find_levels,
    holds_dates,
    infer_kind,
    to_codes,
    to_factor,
    to_numbers,
)

__all__ = ["Column", "Matrix", "Schema", "learn_schema"]

# Up to this many rows, reading cell by cell beats asking a data frame for each of its columns.
_FEW_ROWS = 32
_PLAIN_TYPES = frozenset({float, bool, *(dtype.type for dtype in READABLE)})


@dataclass(frozen=True)
class Column:
    """One feature. A category's code is the position of its level, and dates are seconds."""

    name: str | None
    kind: Kind
    levels: tuple[Level, ...] = ()
    ordered: bool = False


@dataclass(frozen=True)
class Schema:
    """The features that a model was fitted on, in their order."""

    columns: tuple[Column, ...]

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        # What is cached is left out, so a pickle is the same before and after a prediction.
        return Schema, (self.columns,)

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
        source = open_source(X, "X")
        places = self._locate(source)
        if self._all_numeric:
            matrix = (source if places is None else source.select(places)).matrix()
            if matrix is not None:
                return self._finite(matrix)
        _refuse_sparse(source)
        encoded = self._encode_columns(source, places or range(len(self.columns)))
        values, unseen = zip(*encoded, strict=True)
        matrix = self._finite(_stack(values))
        if any(unseen):
            self._warn_unseen(unseen)
        return matrix

    @cached_property
    def _labels(self) -> list[str] | None:
        unnamed = self.columns[0].name is None
        return None if unnamed else [str(column.name) for column in self.columns]

    @cached_property
    def _all_numeric(self) -> bool:
        return all(column.kind == "numeric" for column in self.columns)

    @cached_property
    def _codes(self) -> list[dict[Level, int]]:
        return [_number_levels(column.levels) for column in self.columns]

    def _is_matrix(self, X: Any) -> bool:
        """Whether X needs no conversion. Asking this first saves most of the time of one row."""
        return (
            type(X) is np.ndarray
            and self._all_numeric
            and X.shape[1:] == (len(self.columns),)
            and 0 < len(X) <= MAX_ROWS
            and X.dtype in READABLE
            and X.flags.aligned
        )

    def _locate(self, source: Source) -> list[int] | None:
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

    def _encode_columns(self, source: Source, places: Sequence[int]) -> Iterator[tuple[Any, int]]:
        """Each column's numbers, and how many of its rows hold an unseen level."""
        rows = source.rows() if source.shape[0] <= _FEW_ROWS else ()
        for column, codes, place in zip(self.columns, self._codes, places, strict=True):
            values = [_plain_value(row[place], column.kind, codes) for row in rows]
            if values and None not in values:
                yield values, 0
                continue
            with _naming_errors(column.name, place):
                vector = source.vector(place)
                if column.kind == "categorical":
                    yield to_codes(vector, codes)
                else:
                    yield to_numbers(vector, dates=column.kind == "datetime"), 0

    def _finite(self, matrix: Matrix) -> Matrix:
        position = infinite_column(matrix)
        if position is not None:
            raise ValueError(
                f"X contains infinity in {_describe(self.columns[position].name, position)}. "
                "Replace it with a finite number, or with NaN if the value is missing."
            )
        return matrix

    def _warn_unseen(self, counts: tuple[int, ...]) -> None:
        places = listing(
            f"{count} row(s) of {_describe(column.name, position)}"
            for position, (column, count) in enumerate(zip(self.columns, counts, strict=True))
            if count
        )
        warn(f"Categories unseen in training are treated as missing: {places}.")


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
        learnt = [_learn_column(source, position, mask, advice) for position in range(width)]
        columns, values = zip(*learnt, strict=True)
        matrix = _stack(values)
    schema = Schema(columns)
    return schema, schema._finite(matrix)  # noqa: SLF001


def _learn_column(
    source: Source, position: int, mask: list[bool] | None, advice: str
) -> tuple[Column, np.ndarray]:
    name = None if source.labels is None else source.labels[position]
    with _naming_errors(name, position):
        vector = source.vector(position)
        if mask is None and name is not None:
            kind = infer_kind(vector)
        elif mask is not None and mask[position]:
            kind = "categorical"
        else:
            kind = "datetime" if holds_dates(vector) else "numeric"
        if kind == "categorical":
            return _learn_category(name, vector)
    with _naming_errors(name, position, f" {advice}"):
        return Column(name, kind), to_numbers(vector, dates=kind == "datetime")


def _learn_category(name: str | None, vector: Vector) -> tuple[Column, np.ndarray]:
    factor = to_factor(vector)
    levels = find_levels(factor)
    check_limit("It", len(levels), "levels", MAX_LEVELS)
    codes, _ = to_codes(factor, _number_levels(levels))
    return Column(name, "categorical", levels, factor.ordered), codes


def _number_levels(levels: tuple[Level, ...]) -> dict[Level, int]:
    return {level: code for code, level in enumerate(levels)}


def _plain_value(cell: Any, kind: Kind, codes: dict[Level, int]) -> float | None:
    """The number for a cell whose meaning is beyond doubt, and None for any other."""
    held = type(cell)
    if held is str:
        return codes.get(cell)
    if held in _PLAIN_TYPES or (held is int and abs(cell) < 2**64):
        if cell != cell:
            return math.nan
        return cell if kind == "numeric" else codes.get(cell)
    return math.nan if is_missing(cell) else None


def _stack(columns: tuple[Any, ...]) -> np.ndarray:
    """Arrays or lists of numbers side by side."""
    dtypes = {getattr(column, "dtype", float) for column in columns}
    return np.array(columns, float_type(*dtypes)).T


def _refuse_sparse(source: Source) -> None:
    if sparse.issparse(source.table):
        raise NotImplementedError(
            "Categorical features not supported with sparse X, nor are dates: "
            "pass a dense table, or fit with categorical_features=None."
        )


def _describe(name: str | None, position: int) -> str:
    return f"column {position if name is None else name!r}"


@contextmanager
def _naming_errors(name: str | None, position: int, advice: str = "") -> Iterator[None]:
    """Say which column an error comes from."""
    try:
        yield
    except (TypeError, ValueError, OverflowError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        reason = str(error).rstrip(".")
        raise kind(f"Cannot use {_describe(name, position)} of X. {reason}.{advice}") from None
