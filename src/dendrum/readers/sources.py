"""Delimited text, workbooks and Parquet, each as named columns that arrive in blocks of rows."""

import csv
import gzip
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TextIO

import numpy as np
import pyarrow as pa

from dendrum._parameters import ParameterError
from dendrum.readers.layout import (
    Expected,
    Layout,
    Notify,
    Row,
    find_layout,
    find_separator,
    is_total,
    split,
)
from dendrum.readers.options import Options, find_column, flag, quote

HEAD_ROWS = 100
BLOCK_CELLS = 400_000

Rows = Iterator[tuple[int, list[str]]]


class Block(NamedTuple):
    """Some rows, as one array a column, and the line on which each row starts."""

    arrays: list[pa.Array]
    lines: np.ndarray


class Source(NamedTuple):
    """An open file. It has at least one block, which may have no rows."""

    names: list[str]
    header: bool
    blocks: Iterator[Block]
    separator: str | None = None
    stores_types: bool = False


@contextmanager
def open_source(
    path: str | os.PathLike[str], options: Options, notify: Notify, expected: Expected | None = None
) -> Iterator[Source]:
    """Open a file by its extension."""
    suffix = Path(path).suffix.lower()
    try:
        if suffix in (".parquet", ".pq"):
            _refuse(options, "Parquet", "separator", "encoding", "header", "skip", "sheet")
            with open(path, "rb") as file:
                yield _parquet_source(file)
        elif suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
            _refuse(options, "a workbook", "separator", "encoding")
            yield _row_source(_sheet_rows(path, options, notify), options, notify, expected)
        else:
            _refuse(options, "a text file", "sheet")
            with _open_text(path, suffix, options.encoding) as text:
                lines = _decoded_lines(text, options.encoding)
                head = list(islice(lines, (options.skip or 0) + HEAD_ROWS))
                table = head[options.skip :]
                separator = options.separator or find_separator(table, options.decimal, notify)
                rows = _text_rows(chain(head, lines), separator, options.skip or 0, notify)
                yield _row_source(rows, options, notify, expected)._replace(separator=separator)
    except (pa.ArrowException, csv.Error, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise ValueError(f"Can't read {os.fspath(path)!r}: {error}") from error


def _refuse(options: Options, format_name: str, *names: str) -> None:
    for name in names:
        if (value := getattr(options, name)) is not None:
            raise ValueError(f"{flag(name, value)} doesn't apply to {format_name}.")


def _open_text(path: str | os.PathLike[str], suffix: str, encoding: str | None) -> TextIO:
    opener: Any = gzip.open if suffix == ".gz" else open
    try:
        return opener(path, "rt", encoding=encoding or "utf-8")
    except LookupError:
        raise ParameterError("encoding", "an encoding, such as 'cp1252'", encoding) from None


def _decoded_lines(text: TextIO, encoding: str | None) -> Iterator[str]:
    try:
        yield text.readline().removeprefix("\N{BYTE ORDER MARK}")
        yield from text
    except UnicodeError as error:
        raise ValueError(
            f"The file isn't {encoding or 'UTF-8'} text. Name its encoding, "
            f"such as {flag('encoding', 'cp1252')}, or save it as UTF-8."
        ) from error


def _text_rows(lines: Iterable[str], separator: str, skip: int, notify: Notify) -> Rows:
    reader = split(islice(lines, skip, None), separator)
    line, spanned = skip + 1, False
    try:
        for cells in reader:
            yield line, cells
            following = skip + reader.line_num + 1
            if following > line + 1 and not spanned:
                # Two stray quotes look just like this, and swallow the rows between them.
                notify(f"A quoted cell runs from line {line} to line {following - 1}.")
                spanned = True
            line = following
    except csv.Error as error:
        raise ValueError(
            f'Line {line} has a quote (") that is not closed at the end of its cell ({error}). '
            f"Mend it, or if {separator!r} isn't the separator, pass --separator (separator=)."
        ) from error


def _sheet_rows(path: str | os.PathLike[str], options: Options, notify: Notify) -> Rows:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    try:
        with open(path, "rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        names = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        if options.sheet is not None:
            names = [names[find_column(names, options.sheet, "sheet")]]
        sheet = max(map(book.get_sheet_by_name, names), key=lambda s: s.height * s.width)
    except CalamineError as error:
        raise ValueError(f"Can't read {os.fspath(path)!r} as a workbook: {error}") from error
    if len(names) > 1:
        other = next(name for name in names if name != sheet.name)
        notify(
            f"Read the largest sheet, {quote(sheet.name)}. {flag('sheet', other)} reads another."
        )

    def as_text(value: object) -> str:
        if isinstance(value, float):
            return repr(value).removesuffix(".0").replace(".", options.decimal or ".")
        return str(value) if str(value).strip() else ""

    rows = enumerate(sheet.to_python(skip_empty_area=False), start=1)
    return ((line, list(map(as_text, row))) for line, row in islice(rows, options.skip, None))


def _parquet_source(file: BinaryIO) -> Source:
    from pyarrow.parquet import ParquetFile

    parquet = ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
    schema = parquet.schema_arrow
    if not schema.names or len(set(schema.names)) < len(schema.names):
        raise ValueError("The file needs at least one column, and a different name for each.")

    def blocks() -> Iterator[Block]:
        done = 0
        for batch in parquet.iter_batches(max(1024, BLOCK_CELLS // len(schema))):
            yield Block(batch.columns, np.arange(done, done + len(batch)) + 1)
            done += len(batch)
        if not done:
            yield Block([pa.array([], field.type) for field in schema], np.arange(0))

    return Source(schema.names, True, blocks(), stores_types=True)


def _row_source(rows: Rows, options: Options, notify: Notify, expected: Expected | None) -> Source:
    rows = _without_empty(rows, notify)
    head = [Row(*row) for row in islice(rows, HEAD_ROWS)]
    if not head:
        raise ValueError(
            "The file is empty" + (" below the skipped lines." if options.skip else ".")
        )
    layout = find_layout(head, options, notify, expected)
    data = chain(dropwhile(lambda row: row[0] < layout.first_line, head), rows)
    return Source(layout.names, layout.header, _blocks(data, layout, notify))


def _without_empty(rows: Rows, notify: Notify) -> Rows:
    count = first = blank = 0
    for row in rows:
        if any(map(str.strip, row[1])):
            count += blank
            blank = 0
            yield row
        else:
            first = first or row[0]
            # Bare line ends at the end of a file were never rows.
            count, blank = (count + 1, blank) if len(row[1]) > 1 else (count, blank + 1)
    if count:
        notify(f"Skipped {count:,} empty row{'s' * (count > 1)}, from line {first} on.")


def _blocks(rows: Rows, layout: Layout, notify: Notify) -> Iterator[Block]:
    width = len(layout.names)
    # One flat list: a list for each row would keep the garbage collector busy.
    cells: list[str] = []
    lines: list[int] = []
    for line, row in rows:
        if len(row) != width:
            raise ValueError(
                f"Expected {width} cells but found {len(row)} on {Row(line, row)}. Mend that "
                "line (a cell that holds the separator needs quotes), or pass --separator "
                "(separator=) or --skip (skip=) if the table's layout was misjudged."
            )
        if len(cells) >= BLOCK_CELLS:
            yield _block(cells, lines, width)
            cells, lines = [], []
        cells += row
        lines.append(line)
    if len(lines) > 1 and is_total(last := Row(lines[-1], cells[-width:]), cells[:-width]):
        notify(f"Skipped {last}, which looks like a total.")
        del cells[-width:], lines[-1]
    yield _block(cells, lines, width)


def _block(cells: list[str], lines: list[int], width: int) -> Block:
    flat = pa.array(cells, pa.string())
    starts = np.arange(len(lines)) * width
    return Block([flat.take(starts + index) for index in range(width)], np.array(lines, np.int64))
