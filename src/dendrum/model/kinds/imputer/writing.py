"""Writing filled cells into a copy of the user's table, in the types that its columns have."""

from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from numbers import Integral
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow, is_pandas_dataframe
from numpy.typing import NDArray

from dendrum._arrays import Floats, Longs
from dendrum.schema.array_source import Source
from dendrum.schema.calendar import DAY, find_zones, open_zone, wall_clock
from dendrum.schema.cells import is_missing
from dendrum.schema.columns import Column
from dendrum.schema.levels import UNSEEN
from dendrum.schema.vectors import Factor, Vector, holds, to_factor

# The rows to fill in a column, and their values.
Fills = tuple[Longs, NDArray[Any]]


class Form(NamedTuple):
    """The values that a column takes: ``origin`` plus a whole number of steps, if it has a step.

    ``held`` is how training held them: "boolean", "integer", or "local date" for the midnights of
    a time zone. A column of new rows that has only gaps can't tell.
    """

    step: float = 0.0
    origin: float = 0.0
    held: str = ""

    def round(self, values: Floats) -> Floats:
        """The nearest values of this form."""
        if not self.step:
            return values
        return np.round((values - self.origin) / self.step) * self.step + self.origin


def held_type(vector: Vector) -> str:
    """Whether all of a column's cells are of the type "boolean" or "integer", or else nothing."""
    if isinstance(vector, np.ndarray):
        return {"b": "boolean", "i": "integer", "u": "integer"}.get(vector.dtype.kind, "")
    types = {type(cell) for cell in _cells(vector) if not is_missing(cell)}
    if types and types <= {bool, np.bool_}:
        return "boolean"
    return "integer" if types and all(issubclass(held, Integral) for held in types) else ""


def find_zone(source: Source, position: int) -> tzinfo | None:
    """The time zone of a column's dates, if they all have the same."""
    zones = find_zones(source, position).values
    return zones[0] if len(zones) == 1 else None


def to_fills(column: Column, form: Form, source: Source, position: int, found: Fills) -> Fills:
    """The cells that some encoded numbers stand for, written like the others of their column."""
    (rows, numbers), vector = found, source.vector(position)
    if column.kind == "categorical":
        return _to_levels(column, to_factor(vector), rows, numbers)
    example = None if isinstance(vector, np.ndarray) else _example(vector)
    is_blank = source.labels is not None and len(rows) == source.shape[0]
    if column.kind == "datetime":
        zone = find_zone(source, position)
        if is_blank and column.zone and not zone:
            example = datetime.now(zone := open_zone(column.zone))
        if form.held == "local date" and zone:
            numbers = _nearest_midnights(numbers, zone)
        return rows, _like(example, _to_microseconds(numbers).view("M8[us]"))
    if holds(vector, dates=False):
        seconds = numbers / column.cell_format.from_seconds(np.ones(1))
        return rows, _like(example, _to_microseconds(seconds).view("m8[us]"))
    if isinstance(vector, np.ndarray) and held_type(vector):
        return rows, numbers.round().astype(vector.dtype)
    if isinstance(example, Decimal):
        return rows, np.array([Decimal(number).quantize(example) for number in numbers.tolist()])
    if isinstance(example, str) and not column.cell_format.time:
        return rows, np.array([_spell(number, column) for number in numbers.tolist()], object)
    held = form.held if is_blank or not isinstance(vector, np.ndarray) else ""
    if (held := held_type(vector) or held) and form.step:
        return rows, numbers.astype(bool if held == "boolean" else _integer_type(numbers))
    return rows, numbers


def _integer_type(numbers: Floats) -> type:
    return np.int64 if np.abs(numbers).max() < 2**63 else np.float64


def _spell(number: float, column: Column) -> str:
    """A number for a column that holds its numbers as text."""
    style = column.cell_format
    digits = np.format_float_positional(number, 12, fractional=False, trim="-")
    return digits.replace(".", style.decimal or ".") + ("%" if style.needs_percent else "")


def _nearest_midnights(instants: Floats, zone: tzinfo) -> Floats:
    """Summer time makes some days longer than others, so whole days don't lead to midnight."""
    midnights = np.round(wall_clock(instants, zone) / DAY) * DAY
    instants = instants + midnights - wall_clock(instants, zone)
    return instants + midnights - wall_clock(instants, zone)


def _to_levels(column: Column, factor: Factor, rows: Longs, codes: Floats) -> Fills:
    found = list(map(column.level_finder().find, factor.values))
    # A level that was not seen in training is encoded like a gap, but it is a known cell.
    is_gap = np.append(found, 0)[factor.codes[rows]] != UNSEEN
    cells = dict(enumerate(column.levels)) | dict(zip(found, factor.values, strict=True))
    return rows[is_gap], np.fromiter(map(cells.get, codes[is_gap].astype(int).tolist()), object)


def _cells(vector: Factor | list[Any]) -> list[Any]:
    return vector.values if isinstance(vector, Factor) else vector


def _example(vector: Factor | list[Any]) -> Any:
    return next((cell for cell in _cells(vector) if not is_missing(cell)), None)


def _to_microseconds(seconds: Floats) -> Longs:
    return np.round(seconds * 1e6).astype(np.int64)


def _like(example: Any, times: NDArray[Any]) -> NDArray[Any]:
    """NumPy's dates or durations as Python objects or ISO text, if the column holds such."""
    if isinstance(example, datetime) and example.tzinfo is not None:
        return np.array(
            [at.replace(tzinfo=UTC).astimezone(example.tzinfo) for at in times.tolist()]
        )
    if isinstance(example, str) and times.dtype.kind == "M":
        return np.datetime_as_string(times, "auto").astype(object)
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
    if frame.implementation.is_pyarrow():
        table = frame.to_native()
        for place, (rows, values) in fills.items():
            filled = _fill_arrow(table.column(place), rows, values)
            table = table.set_column(place, table.field(place).with_type(filled.type), filled)
        return table
    for place, (rows, values) in fills.items():
        series = frame.get_column(frame.columns[place])
        is_long = series.dtype in (nw.Int128, nw.UInt128)
        # Arrow has no integers of 128 bits, and doesn't tell Polars' two kinds of category apart.
        chunks = (series.cast(nw.String) if is_long else series).to_frame().to_arrow().column(0)
        values = np.array([f"{value:.0f}" for value in values]) if is_long else values
        table = get_pyarrow().table({series.name: _fill_arrow(chunks, rows, values)})
        filled = nw.from_arrow(table, backend=frame.implementation)[series.name]
        is_lost = is_long or series.dtype == nw.Enum
        frame = frame.with_columns(filled.cast(series.dtype) if is_lost else filled)
    return frame.to_native()


def _fill_arrow(chunks: Any, rows: Longs, values: Any) -> Any:
    arrow, array = get_pyarrow(), chunks.combine_chunks()
    kind, fills = array.type, arrow.array(values)
    is_untyped = arrow.types.is_floating(kind) and not arrow.types.is_floating(fills.type)
    if len(rows) == len(array) and (is_untyped or arrow.types.is_null(kind)):
        return fills
    if arrow.types.is_string_view(kind):
        # Few of Arrow's functions take views.
        return _fill_arrow(chunks.cast(arrow.large_string()), rows, values).cast(kind)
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
