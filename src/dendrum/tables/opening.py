"""Delimited text, workbooks and Parquet, each as named columns that arrive in blocks of rows."""

import csv
import gzip
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TextIO

import numpy as np
import pyarrow as pa

from dendrum._parameters import ParameterError
from dendrum.tables.body import Notify, Row, Rows, is_total, without_footer
from dendrum.tables.header import Expected, TableTop, find_separator, find_top, split
from dendrum.tables.options import Options, Skipping, find_column, flag, quote

HEAD_ROWS = 100
BLOCK_CELLS = 400_000
# The longest cell, in characters. It bounds what a quote that is never closed can swallow.
MAX_CELL = 2**24
_BYTE_ORDER_MARK = "\N{BYTE ORDER MARK}"
_ENCODINGS = ("cp1252", "utf-16", "utf-16-le")
_COMMENT = re.compile(r"#+(\s|$)|#[-=*]{3}|\s*$")


class Block(NamedTuple):
    """Some rows, as one array a column, and the line on which each row starts."""

    arrays: list[pa.Array]
    lines: np.ndarray


class OpenFile(NamedTuple):
    """An open file. It has at least one block, which may have no rows."""

    names: list[str]
    header: bool
    blocks: Iterator[Block]
    separator: str | None = None
    stores_types: bool = False


@contextmanager
def open_file(
    path: str | os.PathLike[str], options: Options, notify: Notify, expected: Expected | None = None
) -> Iterator[OpenFile]:
    """Open a file by its extension."""
    suffix = Path(path).suffix.lower()
    try:
        if suffix in (".parquet", ".pq"):
            _refuse(options, "Parquet", "separator", "encoding", "quotes", "sheet")
            _refuse(options, "Parquet", "header", "skip", "skip_lines")
            with open(path, "rb") as file:
                yield _parquet_source(file)
        elif suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
            _refuse(options, "a workbook", "separator", "encoding", "quotes")
            yield _row_source(_sheet_rows(path, options, notify), options, notify, expected)
        else:
            _refuse(options, "a text file", "sheet")
            with _open_text(path, suffix, options.encoding) as text, _long_cells():
                lines = _decoded_lines(text, options.encoding)
                if options.skipping.ranges:
                    covers = options.skipping.covers
                    lines = ("\n" if covers(n) else line for n, line in enumerate(lines, start=1))
                skip = options.skip
                if skip is None:
                    lines, skip = _count_comments(lines, notify)
                head = list(islice(lines, skip, skip + HEAD_ROWS))
                table = [line[: MAX_CELL // HEAD_ROWS] for line in head]
                separator = options.separator or find_separator(table, options, notify)
                rows = _text_rows(chain(head, lines), skip, separator, options, notify)
                yield _row_source(rows, options, notify, expected)._replace(separator=separator)
    except (pa.ArrowException, csv.Error, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise ValueError(f"Can't read {os.fspath(path)!r}: {error}") from error


def _refuse(options: Options, format_name: str, *names: str) -> None:
    for name in names:
        if (value := getattr(options, name)) is not None:
            raise ValueError(f"{flag(name, value)} doesn't apply to {format_name}.")


@contextmanager
def _long_cells() -> Iterator[None]:
    """Raise the csv module's limit on a cell, which is global, while a file is open."""
    before = csv.field_size_limit(MAX_CELL)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _open_text(path: str | os.PathLike[str], suffix: str, encoding: str | None) -> TextIO:
    opener: Any = gzip.open if suffix == ".gz" else open
    try:
        return opener(path, "rt", encoding=encoding or "utf-8")
    except LookupError:
        raise ParameterError("encoding", "an encoding, such as 'cp1252'", encoding) from None


def _decoded_lines(text: TextIO, encoding: str | None) -> Iterator[str]:
    try:
        first = text.readline().removeprefix(_BYTE_ORDER_MARK)
        if "\0" in first:
            raise UnicodeError("No line of text holds a null character.")
        yield first
        yield from text
    except UnicodeError as error:
        others = [flag("encoding", name) for name in _ENCODINGS if name != encoding]
        raise ValueError(
            f"The file isn't {encoding or 'UTF-8'} text. Name its encoding, such as "
            f"{' or '.join(others[:2])}, or save it as UTF-8. If it is an archive, unpack it."
        ) from error


def _count_comments(lines: Iterator[str], notify: Notify) -> tuple[Iterator[str], int]:
    """The same lines, and how many to skip so that opening comments don't pass for the table."""
    read = []
    for line in lines:
        read.append(line)
        if not _COMMENT.match(line):
            break
    # The last comment stays, since it may be the header.
    comments = [index for index, line in enumerate(read[:-1]) if line.strip()]
    skip = comments[-1] if len(comments) > HEAD_ROWS // 4 else 0
    if skip:
        notify(f"Skipped {skip:,} lines of comments above the table.")
    return chain(read, lines), skip


def _text_rows(
    lines: Iterable[str], skip: int, separator: str, options: Options, notify: Notify
) -> Rows:
    """The rows in some lines, above which ``skip`` others were left out."""
    reader = split(lines, separator, quotes=options.quotes is not False)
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
        leave_out = f"{_also_skip(options, line)} to leave that line out"
        if "field limit" in str(error) and skip + reader.line_num == line:
            raise ValueError(
                f"Line {line} has a cell longer than the limit of {MAX_CELL:,} characters. "
                f"Shorten it, or pass {leave_out}."
            ) from error
        raise ValueError(
            f'Line {line} has a quote (") that is not closed at the end of its cell ({error}). '
            f"Mend it, or pass {leave_out}, or {flag('quotes', False)} if the file never puts "
            f"cells in quotes. If {separator!r} isn't the separator, pass --separator (separator=)."
        ) from error


def _also_skip(options: Options, lines: int | str) -> str:
    """The option that leaves out these lines, as well as those that are left out already."""
    given = options.skip_lines
    if given is None:
        return flag("skip_lines", lines)
    listed = [given] if isinstance(given, str | int) else given
    return flag("skip_lines", ",".join(map(str, [*listed, lines])))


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
    return (
        (line, list(map(as_text, row)))
        for line, row in islice(rows, options.skip, None)
        if not options.skipping.covers(line)
    )


def _parquet_source(file: BinaryIO) -> OpenFile:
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

    return OpenFile(schema.names, True, blocks(), stores_types=True)


def _row_source(
    rows: Rows, options: Options, notify: Notify, expected: Expected | None
) -> OpenFile:
    rows = _without_empty(rows, options.skipping, notify)
    head = [Row(*row) for row in islice(rows, HEAD_ROWS)]
    if not head:
        raise ValueError(
            "The file is empty" + (" below the skipped lines." if options.skip else ".")
        )
    top = find_top(head, options, notify, expected)
    data: Rows = chain(dropwhile(lambda row: row[0] < top.first_line, head), rows)
    if options.skipping.guess:
        data = without_footer(data, top.body, notify)
    return OpenFile(top.names, top.header is not None, _blocks(data, top, options, notify))


def _without_empty(rows: Rows, skipping: Skipping, notify: Notify) -> Rows:
    count = first = blank = 0
    for row in rows:
        if any(map(str.strip, row[1])):
            count += blank
            blank = 0
            yield row
        elif not skipping.covers(row[0]):
            first = first or row[0]
            # Bare line ends at the end of a file were never rows.
            count, blank = (count + 1, blank) if len(row[1]) > 1 else (count, blank + 1)
    if count:
        notify(f"Skipped {count:,} empty row{'s' * (count > 1)}, from line {first} on.")


def _blocks(rows: Rows, top: TableTop, options: Options, notify: Notify) -> Iterator[Block]:
    width, skipping = len(top.names), options.skipping
    # Files that were joined end to end repeat their header. In one column, that may be a label.
    header = top.header.cells if top.header and skipping.guess and width > 1 else []
    last_name = header[-1] if header else None
    ragged: list[int] = []
    repeats: list[int] = []
    # One flat list: a list for each row would keep the garbage collector busy.
    cells: list[str] = []
    lines: list[int] = []
    for line, row in rows:
        if (
            row[-1] == last_name
            and _repeats(row, header)
            and top.body.has_only_words(Row(line, row).tidied())
        ):
            repeats.append(line)
            continue
        if len(row) != width and skipping.ragged:
            ragged.append(line)
            continue
        if len(row) != width:
            # Details above a table may be many, but are seldom as wide as it is.
            skip = flag("skip", line - 1) if len(row) > 1.5 * width else "--skip (skip=)"
            raise ValueError(
                f"Expected {width} cells but found {len(row)} on {Row(line, row)}. Mend that "
                "line (a cell that holds the separator needs quotes), or pass "
                f"{_also_skip(options, 'ragged')} to leave out all such lines. If the table's "
                f"layout was misjudged, pass --separator (separator=) or {skip}."
            )
        if len(cells) >= BLOCK_CELLS:
            yield _block(cells, lines, width)
            cells, lines = [], []
        cells += row
        lines.append(line)
    for skipped, reason in ((ragged, f"without {width} cells"), (repeats, "like the header")):
        if count := len(skipped):
            notify(
                f"Skipped {count:,} line{'s' * (count > 1)} {reason}, from line {skipped[0]} on."
            )
    may_end_in_total = skipping.guess and len(lines) > 1
    if may_end_in_total and is_total(last := Row(lines[-1], cells[-width:]), cells[:-width]):
        notify(f"Skipped {last}, which looks like a total.")
        del cells[-width:], lines[-1]
    yield _block(cells, lines, width)


def _repeats(row: list[str], header: list[str]) -> bool:
    """Whether a row is the header again, perhaps after the byte-order mark of a joined file."""
    return row[1:] == header[1:] and (row[0] == header[0] or row[0].startswith(_BYTE_ORDER_MARK))


def _block(cells: list[str], lines: list[int], width: int) -> Block:
    flat = pa.array(cells, pa.string())
    starts = np.arange(len(lines)) * width
    return Block([flat.take(starts + index) for index in range(width)], np.array(lines, np.int64))
