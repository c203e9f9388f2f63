"""The user's table behind one interface, whichever library it comes from."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import tzinfo
from functools import cached_property
from typing import Any

import numpy as np

from dendrum.schema.array_source import Source, arrow_factor, zone_named
from dendrum.schema.attributes import read_cell_formats
from dendrum.schema.cell_formats import CellFormat
from dendrum.schema.libraries import is_pandas_frame, is_pandas_series, is_sparse, loaded
from dendrum.schema.matrices import Matrix, as_array, canonical, readable
from dendrum.schema.vectors import Factor, Vector, from_array

# A frame is wide from this many columns on, unless it has this many times more rows.
_WIDE = 100


class _Sparse(Source):
    def matrix(self) -> Matrix:
        return canonical(self.table)


class _Pandas(Source):
    """Read without Narwhals, which is too slow for one row and refuses repeated names."""

    def __init__(self, table: Any) -> None:
        super().__init__(table)
        keys = table.columns.tolist()
        self.labels: list[str] = list(map(str, keys))
        self._goes_by_name = keys == self.labels and table.columns.is_unique

    def cell_formats(self) -> Mapping[str, CellFormat]:
        return read_cell_formats(self.table.attrs)

    def left_out(self) -> Mapping[str, str]:
        ignored = self.table.attrs.get("ignored")
        return ignored if isinstance(ignored, dict) else {}

    def select(self, positions: Sequence[int]) -> Source:
        return _Pandas(self.table.take(positions, axis=1))

    def matrix(self) -> Matrix | None:
        dtypes = set(self.table.dtypes.tolist())
        if all(map(_is_plain_number, dtypes)):
            return readable(self.table.to_numpy(np.result_type(*dtypes)))
        sparse_type = loaded("pandas").SparseDtype
        if all(isinstance(dtype, sparse_type) and dtype.fill_value == 0 for dtype in dtypes):
            common = np.result_type(*(dtype.subtype for dtype in dtypes))
            table = self.table if len(dtypes) == 1 else self.table.astype(sparse_type(common, 0))
            return canonical(table.sparse.to_coo())
        return None

    def rows(self) -> Sequence[Sequence[Any]]:
        return self.table.to_numpy(object).tolist()

    def column(self, position: int) -> Any:
        if self._goes_by_name:  # That takes a third of the time.
            return self.table[self.labels[position]]
        return self.table.iloc[:, position]

    def time_zone(self, position: int) -> tzinfo | None:
        dtype = self.column(position).dtype
        zone = getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None)
        return zone_named(zone) if isinstance(zone, str) else zone

    def vector(self, position: int) -> Vector:
        if position in self._number_columns:
            return self._number_columns[position]
        pandas, series = loaded("pandas"), self.column(position)
        dtype = series.dtype
        if isinstance(dtype, np.dtype | pandas.SparseDtype):
            return from_array(np.asarray(series.values))
        if _is_arrow_text(dtype):
            return _text_factor(series)
        if isinstance(dtype, pandas.CategoricalDtype):
            values = dtype.categories.tolist()
            return Factor(series.array.codes, values, bool(dtype.ordered), declared=True)
        if isinstance(dtype, pandas.ArrowDtype):
            from dendrum.schema.other_frames import from_arrow

            return from_arrow(series.array)
        if isinstance(dtype, pandas.DatetimeTZDtype):
            return series.dt.tz_convert(None).to_numpy()
        if isinstance(dtype, pandas.PeriodDtype):
            return series.dt.to_timestamp().to_numpy()
        if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
            filled = series.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
            return np.ma.masked_array(filled, series.isna().to_numpy())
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


def _is_plain_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _is_arrow_text(dtype: Any) -> bool:
    return isinstance(dtype, loaded("pandas").StringDtype) and dtype.storage != "python"


def text_factor(values: Any) -> Factor | None:
    """A pandas Series of text as a factor, without making an object for each row, or else None."""
    is_text = is_pandas_series(values) and _is_arrow_text(values.dtype)
    return _text_factor(values) if is_text else None


def _text_factor(series: Any) -> Factor:
    return arrow_factor(series.array.__arrow_array__().dictionary_encode())


def open_source(table: Any, name: str) -> Source:
    """Wrap the argument called ``name``, which may not yet have two dimensions."""
    if is_pandas_frame(table):
        return _Pandas(table)
    if is_sparse(table):
        return _Sparse(table)
    if isinstance(table, np.ndarray | list | tuple) or is_pandas_series(table):
        return Source(as_array(table, name))
    from dendrum.schema.other_frames import open_other

    return open_other(table, name)


def refuse_sparse(source: Source) -> None:
    """Refuse a sparse table, for a model whose columns are not all numbers."""
    if is_sparse(source.table):
        raise NotImplementedError(
            "Categorical features not supported with sparse X, nor are dates: "
            "pass a dense table, or fit with categorical_features=None."
        )
