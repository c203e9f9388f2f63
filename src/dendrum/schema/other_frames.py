"""Polars, Arrow and any other data frame that Narwhals knows."""

from collections.abc import Sequence
from datetime import datetime, timedelta, tzinfo
from typing import Any

import narwhals as nw
import numpy as np

from dendrum.schema.array_source import Source, arrow_factor, zone_named
from dendrum.schema.libraries import loaded
from dendrum.schema.matrices import Matrix, as_array, readable
from dendrum.schema.vectors import Factor, Vector

# Mixing any of these, Polars and Arrow choose a type that loses no more than float64 does.
_MIXABLE = {nw.Float32, nw.Float64, nw.Int8, nw.Int16, nw.Int32, nw.Int64, nw.UInt8, nw.UInt16}


class _Narwhals(Source):
    def __init__(self, table: Any) -> None:
        super().__init__(table)
        self.labels: list[str] = table.columns

    def native(self) -> Any:
        return self.table.to_native()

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

    def time_zone(self, position: int) -> tzinfo | None:
        name = getattr(self.table.schema[self.labels[position]], "time_zone", None)
        return zone_named(name) if name else None

    def vector(self, position: int) -> Vector:
        series = self.table.get_column(self.labels[position])
        dtype = series.dtype
        if dtype == nw.Categorical and series.implementation.is_pyarrow():
            # Unlike Narwhals' categories, Arrow's need not be text.
            return arrow_factor(series.to_native())._replace(declared=True)
        if dtype == nw.String and series.implementation.is_pyarrow():
            return arrow_factor(series.to_native().dictionary_encode())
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


def from_arrow(array: Any) -> Vector:
    """The vector for an Arrow array of any type."""
    return _Narwhals(nw.from_native(loaded("pyarrow").table({"values": array}))).vector(0)


def open_other(table: Any, name: str) -> Source:
    """Wrap a container that is not of Python, NumPy, SciPy or pandas."""
    arrow = loaded("pyarrow")
    if arrow and isinstance(table, arrow.RecordBatch):
        table = arrow.table(table)
    elif arrow and isinstance(getattr(table, "type", None), arrow.DictionaryType):
        # NumPy would be handed a real value in the place of each missing one.
        table = table.cast(table.type.value_type)
    frame = nw.from_native(table, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy data frame: collect or compute it first.")
    return _Narwhals(frame) if isinstance(frame, nw.DataFrame) else Source(as_array(table, name))
