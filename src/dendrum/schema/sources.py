"""The user's table behind one interface, whichever library it comes from."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow, is_pandas_dataframe, is_pandas_series
from scipy import sparse

from dendrum.schema.attributes import read_cell_formats
from dendrum.schema.cell_formats import CellFormat
from dendrum.schema.matrices import Matrix, as_array, canonical, readable
from dendrum.schema.pandas_cells import frame_rows, index_cells
from dendrum.schema.vectors import Factor, Vector, from_array

# Mixing any of these, Polars and Arrow choose a type that loses no more than float64 does.
_MIXABLE = {nw.Float32, nw.Float64, nw.Int8, nw.Int16, nw.Int32, nw.Int64, nw.UInt8, nw.UInt16}

# A frame is wide from this many columns on, unless it has this many times more rows.
_WIDE = 100


class Source:
    """An array. Subclasses hold other tables, and only those have labels."""

    labels: list[str] | None = None

    def __init__(self, table: Any) -> None:
        self.table = table
        self.shape: tuple[int, ...] = tuple(table.shape)

    def cell_formats(self) -> Mapping[str, CellFormat]:
        """How the file behind this table wrote its columns, if `read_table` read it."""
        return {}

    def select(self, positions: Sequence[int]) -> "Source":
        """Some of a labelled table's columns, in the given order."""
        raise NotImplementedError

    def native(self) -> Any:
        """The table, as its library holds it."""
        return nw.to_native(self.table, pass_through=True)

    def matrix(self) -> Matrix | None:
        """The whole table in one step, if it holds nothing but numbers."""
        return readable(self.table) if self.table.dtype.kind in "biuf" else None

    def rows(self) -> Sequence[Sequence[Any]]:
        """The rows as Python values. Only numbers and text are sure to be exact."""
        # NumPy would turn times in nanoseconds into integers.
        return self.table if self.table.dtype.kind in "mM" else self.table.tolist()

    def column(self, position: int) -> Any:
        """One column, as its library holds it."""
        return self.table[:, position]

    def vector(self, position: int) -> Vector:
        """One column, free of its library."""
        return from_array(self.column(position))


class _Sparse(Source):
    def matrix(self) -> Matrix:
        return canonical(self.table)


class _Pandas(Source):
    """Read without Narwhals, which is too slow for one row and refuses repeated names."""

    def __init__(self, table: Any) -> None:
        super().__init__(table)
        self.labels = list(map(str, index_cells(table.columns)))

    def cell_formats(self) -> Mapping[str, CellFormat]:
        return read_cell_formats(self.table.attrs)

    def select(self, positions: Sequence[int]) -> Source:
        return _Pandas(self.table.take(positions, axis=1))

    def matrix(self) -> Matrix | None:
        dtypes = set(self.table.dtypes.tolist())
        if all(map(_is_plain_number, dtypes)):
            return readable(self.table.to_numpy(np.result_type(*dtypes)))
        sparse_type = get_pandas().SparseDtype
        if all(isinstance(dtype, sparse_type) and dtype.fill_value == 0 for dtype in dtypes):
            common = np.result_type(*(dtype.subtype for dtype in dtypes))
            table = self.table if len(dtypes) == 1 else self.table.astype(sparse_type(common, 0))
            return canonical(table.sparse.to_coo())
        return None

    def rows(self) -> Sequence[Sequence[Any]]:
        return frame_rows(self.table)

    def column(self, position: int) -> Any:
        return self.table.iloc[:, position]

    def vector(self, position: int) -> Vector:
        if position in self._number_columns:
            return self._number_columns[position]
        pandas, series = get_pandas(), self.column(position)
        dtype = series.dtype
        if isinstance(dtype, np.dtype | pandas.SparseDtype):
            return from_array(series.to_numpy())
        if isinstance(dtype, pandas.CategoricalDtype):
            values = dtype.categories.tolist()
            return Factor(series.array.codes, values, bool(dtype.ordered), declared=True)
        if isinstance(dtype, pandas.ArrowDtype):
            return from_arrow(series.array)
        if isinstance(dtype, pandas.DatetimeTZDtype):
            return series.dt.tz_convert(None).to_numpy()
        if isinstance(dtype, pandas.PeriodDtype):
            return series.dt.to_timestamp().to_numpy()
        if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
            filled = series.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
            return np.ma.masked_array(filled, series.isna().to_numpy())
        if (factor := text_factor(series)) is not None:
            return factor
        codes, values = series.factorize()
        return Factor(codes, values.tolist())

    @cached_property
    def _number_columns(self) -> dict[int, np.ndarray]:
        """A wide frame's plain numbers, taken a type at a time since each request is slow."""
        if self.shape[1] < max(_WIDE, self.shape[0] / _WIDE):
            return {}
        places = defaultdict(list)
        for position, dtype in enumerate(self.table.dtypes):
            if _is_plain_number(dtype):
                places[dtype].append(position)
        columns: dict[int, np.ndarray] = {}
        for group in places.values():
            columns.update(zip(group, self.table.take(group, axis=1).to_numpy().T, strict=True))
        return columns


class _Narwhals(Source):
    """Polars, Arrow, and any other data frame that Narwhals knows."""

    def __init__(self, table: Any) -> None:
        super().__init__(table)
        self.labels: list[str] = table.columns

    def select(self, positions: Sequence[int]) -> Source:
        return _Narwhals(self.table[:, list(positions)])

    def matrix(self) -> Matrix | None:
        mixable = all(type(dtype) in _MIXABLE for dtype in self.table.schema.values())
        return readable(self.table.to_numpy()) if mixable else None

    def rows(self) -> Sequence[Sequence[Any]]:
        # Polars cuts nanoseconds off here, so each time is left to be read from its column.
        return [
            [... if type(cell) in (datetime, timedelta) else cell for cell in row]
            for row in self.table.rows()
        ]

    def column(self, position: int) -> Any:
        return self.table.get_column(self.labels[position]).to_native()

    def vector(self, position: int) -> Vector:
        series = self.table.get_column(self.labels[position])
        dtype = series.dtype
        if dtype == nw.Categorical and series.implementation.is_pyarrow():
            # Unlike Narwhals' categories, Arrow's need not be text.
            return _arrow_factor(series.to_native())._replace(declared=True)
        if dtype == nw.String and series.implementation.is_pyarrow():
            return _arrow_factor(series.to_native().dictionary_encode())
        if dtype in (nw.String, nw.Categorical, nw.Enum):
            return _narwhals_factor(series)
        if dtype in (nw.Date, nw.Datetime, nw.Duration) or dtype.is_float():
            return series.to_numpy()
        if dtype in (nw.Int128, nw.UInt128):
            series = series.cast(nw.Float64)
        elif not (dtype.is_integer() or dtype == nw.Boolean):
            return series.to_list()
        filled = series.fill_null(False if dtype == nw.Boolean else 0)
        return np.ma.masked_array(filled.to_numpy(), series.is_null().to_numpy())


def _is_plain_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _is_arrow_text(dtype: Any) -> bool:
    return isinstance(dtype, get_pandas().StringDtype) and dtype.storage != "python"


def text_factor(values: Any) -> Factor | None:
    """A pandas Series of text as a factor, without making an object for each row, or else None."""
    is_text = is_pandas_series(values) and _is_arrow_text(values.dtype)
    return _arrow_factor(values.array.__arrow_array__().dictionary_encode()) if is_text else None


def from_arrow(array: Any) -> Vector:
    """The vector for an Arrow array of any type."""
    return _Narwhals(nw.from_native(get_pyarrow().table({"values": array}))).vector(0)


def _arrow_factor(chunks: Any) -> Factor:
    array = chunks.combine_chunks()
    indices = array.indices
    codes = (indices.cast("int64").fill_null(-1) if indices.null_count else indices).to_numpy()
    return Factor(codes, array.dictionary.to_pylist(), array.type.ordered)


def _narwhals_factor(series: Any) -> Factor:
    ordered, declared = series.dtype == nw.Enum, series.dtype != nw.String
    text = series.cast(nw.String)
    values = list(series.dtype.categories) if ordered else text.drop_nulls().unique().to_list()
    if not values:
        return Factor(np.full(len(text), -1), [], ordered, declared)
    codes = text.fill_null(values[0]).replace_strict(
        values, list(range(len(values))), return_dtype=nw.Int64
    )
    codes = np.where(text.is_null().to_numpy(), -1, codes.to_numpy())
    return Factor(codes, values, ordered, declared)


def open_source(table: Any, name: str) -> Source:
    """Wrap the argument called ``name``, which may not yet have two dimensions."""
    if is_pandas_dataframe(table):
        return _Pandas(table)
    if sparse.issparse(table):
        return _Sparse(table)
    if not isinstance(table, np.ndarray | list | tuple):
        table = _plain_arrow(table)
        frame = nw.from_native(table, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            return _Narwhals(frame)
        if isinstance(frame, nw.LazyFrame):
            raise TypeError(f"{name} is a lazy data frame: collect or compute it first.")
    return Source(as_array(table, name))


def _plain_arrow(values: Any) -> Any:
    """Arrow's containers in forms that Narwhals and NumPy read, and anything else unchanged."""
    arrow = get_pyarrow()
    if arrow and isinstance(values, arrow.RecordBatch):
        return arrow.table(values)
    if arrow and isinstance(getattr(values, "type", None), arrow.DictionaryType):
        # NumPy would be handed a real value in the place of each missing one.
        return values.cast(values.type.value_type)
    return values
