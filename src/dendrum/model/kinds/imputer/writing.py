"""Writing filled cells into a copy of the user's table, in the types that its columns have."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow, is_pandas_dataframe
from numpy.typing import NDArray

from dendrum._arrays import Floats, Longs
from dendrum.schema.array_source import Source
from dendrum.schema.cells import is_missing
from dendrum.schema.levels import UNSEEN
from dendrum.schema.schema import Column
from dendrum.schema.vectors import Factor, Vector, holds, to_factor

# The rows to fill in a column, and their values.
Fills = tuple[Longs, NDArray[Any]]


def is_whole(vector: Vector) -> bool:
    """Whether a column's type holds only integers or booleans."""
    if isinstance(vector, np.ndarray):
        return vector.dtype.kind in "biu"
    return isinstance(_example(vector), Integral | np.bool_)


def to_fills(column: Column, vector: Vector, rows: Longs, numbers: Floats) -> Fills:
    """The cells that some encoded ``numbers`` stand for, written like those of the ``vector``."""
    if column.kind == "categorical":
        return _to_levels(column, to_factor(vector), rows, numbers)
    example = None if isinstance(vector, np.ndarray) else _example(vector)
    if column.kind == "datetime":
        return rows, _like(example, _to_microseconds(numbers).view("M8[us]"))
    if holds(vector, dates=False):
        seconds = numbers / column.cell_format.from_seconds(np.ones(1))
        return rows, _like(example, _to_microseconds(seconds).view("m8[us]"))
    if is_whole(vector):
        kind = vector.dtype if isinstance(vector, np.ndarray) else type(example)
        return rows, numbers.round().astype(kind)
    if isinstance(example, Decimal):
        return rows, np.array([Decimal(number).quantize(example) for number in numbers.tolist()])
    return rows, numbers


def _to_levels(column: Column, factor: Factor, rows: Longs, codes: Floats) -> Fills:
    found = list(map(column.level_finder().find, factor.values))
    # A level that was not seen in training is encoded like a gap, but it is a known cell.
    is_gap = np.append(found, 0)[factor.codes[rows]] != UNSEEN
    cells = dict(enumerate(column.levels)) | dict(zip(found, factor.values, strict=True))
    return rows[is_gap], np.fromiter(map(cells.get, codes[is_gap].astype(int).tolist()), object)


def _example(vector: Factor | list[Any]) -> Any:
    cells = vector.values if isinstance(vector, Factor) else vector
    return next((cell for cell in cells if not is_missing(cell)), None)


def _to_microseconds(seconds: Floats) -> Longs:
    return np.round(seconds * 1e6).astype(np.int64)


def _like(example: Any, times: NDArray[Any]) -> NDArray[Any]:
    """NumPy's dates or durations as Python objects, if the column holds such."""
    if isinstance(example, datetime) and example.tzinfo is not None:
        return np.array(
            [at.replace(tzinfo=UTC).astimezone(example.tzinfo) for at in times.tolist()]
        )
    if isinstance(example, time):
        return np.array([(datetime.min + span).time() for span in times.tolist()])
    if isinstance(example, datetime | timedelta):
        return times.astype(object)
    return times.astype("M8[D]").astype(object) if isinstance(example, date) else times


def write_fills(source: Source, fills: dict[int, Fills]) -> Any:
    """A copy of a table with new values in the columns at some positions."""
    table = source.table
    if isinstance(table, nw.DataFrame):
        return _fill_frame(table, fills)
    if is_pandas_dataframe(table):
        table = table.copy()
        for place, (rows, values) in fills.items():
            table.isetitem(place, _fill_series(table.iloc[:, place], rows, values))
        return table
    # Text of a fixed width may be too narrow.
    table = np.array(table, object if table.dtype.kind in "US" else None)
    for place, (rows, values) in fills.items():
        if table.dtype.kind in "biu":
            values = values.astype(np.float64).round()
        table[rows, place] = values
    return table


def _fill_series(series: Any, rows: Longs, values: Any) -> Any:
    pandas, dtype = get_pandas(), series.dtype
    if isinstance(dtype, pandas.ArrowDtype):
        filled = _fill_arrow(series.array.__arrow_array__(), rows, values)
        return pandas.Series(pandas.arrays.ArrowExtensionArray(filled), series.index)
    if isinstance(dtype, pandas.SparseDtype):
        return _fill_series(series.sparse.to_dense(), rows, values).astype(dtype)
    values = pandas.Series(values).infer_objects()
    if isinstance(dtype, pandas.CategoricalDtype):
        series = series.cat.add_categories(values[~values.isin(dtype.categories)].unique())
    elif isinstance(dtype, pandas.PeriodDtype):
        values = values.dt.to_period(dtype.freq)
    elif dtype.kind in "mM" and values.dtype.kind == dtype.kind:
        values = values.dt.as_unit(series.dt.unit)
        if getattr(dtype, "tz", None) and values.dt.tz is None:
            values = values.dt.tz_localize(UTC)
    elif dtype.kind == values.dtype.kind == "f":
        values = values.astype(dtype)
    elif len(rows) == len(series) and dtype in (object, float):
        # pandas gives these types to a column that has no value at all.
        return values.set_axis(series.index)
    series = series.copy()
    try:
        series.iloc[rows] = values.array
    except (TypeError, ValueError):
        # The column is of another type than in training, such as numbers held as text.
        series = series.astype(object)
        series.iloc[rows] = values.array
    return series


def _fill_frame(frame: Any, fills: dict[int, Fills]) -> Any:
    """Fill an Arrow table, or any other frame by way of Arrow."""
    table = frame.to_arrow()
    for place, (rows, values) in fills.items():
        filled = _fill_arrow(table.column(place), rows, values)
        table = table.set_column(place, table.field(place).with_type(filled.type), filled)
    if frame.implementation.is_pyarrow():
        return table
    columns = nw.from_arrow(table.select(list(fills)), backend=frame.implementation).iter_columns()
    # Arrow doesn't tell Polars' two kinds of category apart.
    kinds = {name: dtype for name, dtype in frame.schema.items() if dtype == nw.Enum}
    columns = (one.cast(kinds[one.name]) if one.name in kinds else one for one in columns)
    return frame.with_columns(*columns).to_native()


def _fill_arrow(chunks: Any, rows: Longs, values: Any) -> Any:
    arrow, array = get_pyarrow(), chunks.combine_chunks()
    kind, fills = array.type, arrow.array(values)
    is_untyped = arrow.types.is_floating(kind) and not arrow.types.is_floating(fills.type)
    if len(rows) == len(array) and (is_untyped or arrow.types.is_null(kind)):
        return fills
    if arrow.types.is_dictionary(kind):
        fills = fills.cast(kind.value_type)
        levels = arrow.concat_arrays([array.dictionary, fills]).unique()
        codes = {level: code for code, level in enumerate(levels.to_pylist())}
        codes_by_row = np.array([codes[level] for level in fills.to_pylist()])
        indices = _fill_arrow(arrow.chunked_array([array.indices]), rows, codes_by_row)
        return arrow.DictionaryArray.from_arrays(indices, levels, ordered=kind.ordered)
    places = np.arange(len(array))
    places[rows] = len(array) + np.arange(len(rows))
    return arrow.concat_arrays([array, fills.cast(kind, safe=False)]).take(places)
