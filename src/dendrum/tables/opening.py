"""Delimited text, workbooks and Parquet, each as named columns that arrive in blocks of rows."""

import csv
import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa

from dendrum.schema.notices import InputError, Notice, Option
from dendrum.tables import blocks
from dendrum.tables.blocks import Block, OpenFile, find_table
from dendrum.tables.body import Notify, Rows
from dendrum.tables.delimited import open_text
from dendrum.tables.header import Expected
from dendrum.tables.options import Options, find_column, quote

PARQUET_SUFFIXES = (".parquet", ".pq")


@contextmanager
def open_file(
    path: str | os.PathLike[str],
    options: Options,
    notify: Notify,
    expected: Expected | None = None,
    *,
    keep_empty: bool = False,
) -> Iterator[OpenFile]:
    """Open a file by its extension. With ``keep_empty``, a row of empty cells is one of gaps."""
    suffix = Path(path).suffix.lower()
    try:
        if suffix in PARQUET_SUFFIXES:
            _refuse(options, "Parquet", "separator", "encoding", "quotes", "sheet")
            _refuse(options, "Parquet", "header", "skip", "skip_lines")
            with open(path, "rb") as file:
                yield _parquet_table(file, expected)
        elif suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
            _refuse(options, "a workbook", "separator", "encoding", "quotes")
            rows = _sheet_rows(path, options, notify)
            # A sheet's empty row is mostly a spacer. It needs a prediction beside it, but no fills.
            yield find_table(rows, options, notify, expected, keep_empty=expected is not None)
        else:
            _refuse(options, "a text file", "sheet")
            with open_text(path, options, notify) as (rows, separator):
                table = find_table(rows, options, notify, expected, keep_empty=keep_empty)
                yield table._replace(separator=separator, noun="line")
    except (pa.ArrowException, csv.Error, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise ValueError(f"Can't read {os.fspath(path)!r}: {error}") from error


def _refuse(options: Options, format_name: str, *names: str) -> None:
    for name in names:
        if (value := getattr(options, name)) is not None:
            remedy = (Option(name, value), " doesn't apply to it.")
            raise InputError("needless_option", f"The file is {format_name}.", remedy)


def _sheet_rows(path: str | os.PathLike[str], options: Options, notify: Notify) -> Rows:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        with open(path, "rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        names = [sheet.name for sheet in sheets]
        if options.sheet is not None:
            names = [names[find_column(names, options.sheet, "sheet")]]
        else:
            names = [one.name for one in sheets if one.visible == SheetVisibleEnum.Visible] or names
        sheet = max(map(book.get_sheet_by_name, names), key=lambda s: s.height * s.width)
    except CalamineError as error:
        raise ValueError(f"Can't read {os.fspath(path)!r} as a workbook: {error}") from error
    if len(names) > 1:
        other = Option("sheet", next(name for name in names if name != sheet.name))
        problem = f"Read the largest sheet, {quote(sheet.name)}."
        notify(Notice("sheet_guessed", problem, (other, " reads another.")))

    def as_text(value: object) -> str:
        if isinstance(value, float):
            return repr(value).removesuffix(".0").replace(".", options.decimal or ".")
        return str(value) if str(value).strip() else ""

    rows = enumerate(sheet.to_python(skip_empty_area=False), start=1)
    return (
        (line, list(map(as_text, row)))
        for line, row in islice(rows, options.skip, None)
        if not options.skipping.covers(line)
    )


def open_parquet(source: Path | BinaryIO) -> Any:
    """A Parquet file that is read in little memory."""
    from pyarrow.parquet import ParquetFile

    # Spark's timestamps reach the year 9999, and in nanoseconds they would overflow in silence.
    return ParquetFile(
        source, buffer_size=1 << 16, pre_buffer=False, coerce_int96_timestamp_unit="us"
    )


def find_periods(schema: pa.Schema) -> dict[str, str]:
    """The columns in which pandas stored periods, as numbers, each with its type in pandas."""
    columns = (schema.pandas_metadata or {}).get("columns", ())
    types = {column.get("field_name"): str(column.get("numpy_type")) for column in columns}
    return {name: types[name] for name in schema.names if types.get(name, "").startswith("period[")}


def with_dates(table: pa.Table, periods: dict[str, str]) -> pa.Table:
    """A table with the first instant of each period in the place of its number."""
    for name in periods.keys() & set(table.column_names):
        stored = table[name].combine_chunks()
        numbers = getattr(stored, "storage", stored).fill_null(np.iinfo(np.int64).min).to_numpy()
        starts = pd.arrays.PeriodArray(numbers, pd.PeriodDtype(periods[name])).to_timestamp()
        table = table.set_column(table.column_names.index(name), name, pa.array(np.asarray(starts)))
    return table


def _parquet_table(file: BinaryIO, expected: Expected | None) -> OpenFile:
    parquet = open_parquet(file)
    schema = parquet.schema_arrow
    if not schema.names or len(set(schema.names)) < len(schema.names):
        raise ValueError("The file needs at least one column, and a different name for each.")
    periods = find_periods(schema)
    if expected:  # A saved model may have learnt the periods' numbers.
        periods = {name: dtype for name, dtype in periods.items() if name in expected.dates}

    def read_blocks() -> Iterator[Block]:
        done = 0
        for batch in parquet.iter_batches(max(1024, blocks.BLOCK_CELLS // len(schema))):
            table = with_dates(pa.table(batch), periods)
            arrays = [column.combine_chunks() for column in table.columns]
            yield Block(arrays, np.arange(done, done + len(batch)) + 1)
            done += len(batch)
        if not done:
            yield Block([pa.array([], field.type) for field in schema], np.arange(0))

    return OpenFile(schema.names, schema.names, True, read_blocks(), stores_types=True)
