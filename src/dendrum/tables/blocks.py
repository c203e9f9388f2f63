"""From the rows of a text file or a sheet to the table among them, in blocks of columns."""

from collections import deque
from collections.abc import Iterator
from itertools import chain, dropwhile, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dendrum.schema.notices import InputError, Notice, Option, either
from dendrum.tables.body import Notify, Row, Rows, without_footer
from dendrum.tables.header import Expected, TableTop, find_top
from dendrum.tables.options import Options, Skipping

HEAD_ROWS = 100
BLOCK_CELLS = 400_000


class Block(NamedTuple):
    """Some rows, as one array a column, and the line on which each row starts."""

    arrays: list[pa.Array]
    lines: np.ndarray


class OpenFile(NamedTuple):
    """An open file. It has at least one block, which may have no rows.

    `TableTop` explains ``titles``. ``noun`` is what messages call a row's place in the file.
    """

    names: list[str]
    titles: list[str]
    header: bool
    blocks: Iterator[Block]
    separator: str | None = None
    stores_types: bool = False
    noun: str = "row"


def find_table(
    rows: Rows, options: Options, notify: Notify, expected: Expected | None, *, keep_empty: bool
) -> OpenFile:
    """Find the table among some rows. With ``keep_empty``, a row of empty cells is one of gaps."""
    empty = _EmptyRows(options.skipping)
    rows = empty.remove(rows)
    head = [Row(*row) for row in islice(rows, HEAD_ROWS)]
    if not head:
        raise ValueError(
            "The file is empty" + " below the skipped lines" * bool(options.skip) + "."
        )
    top = find_top(head, options, notify, expected)
    data: Rows = chain(dropwhile(lambda row: row[0] < top.first_line, head), rows)
    if options.skipping.guess:
        data = without_footer(data, top.body, notify)
    if keep_empty:
        data = empty.restore(data, top, notify)
    blocks = _blocks(empty.report(data, notify), top, options, notify)
    return OpenFile(top.names, top.titles, top.header is not None, blocks)


class _EmptyRows:
    """Holds back the rows with nothing in them, which say nothing of where the table is."""

    def __init__(self, skipping: Skipping) -> None:
        self._skipping = skipping
        # The line of each, and its number of cells.
        self._held = deque[tuple[int, int]]()
        self._skipped: list[int] = []
        self._last_filled = 0

    def remove(self, rows: Rows) -> Rows:
        for line, cells in rows:
            if any(map(str.strip, cells)):
                self._last_filled = line
                yield line, cells
            elif not self._skipping.covers(line):
                self._held.append((line, len(cells)))
        # Bare line ends at the end of a file were never rows.
        while self._held and self._held[-1][0] > self._last_filled and not self._held[-1][1]:
            self._held.pop()

    def restore(self, rows: Rows, top: TableTop, notify: Notify) -> Rows:
        width, kept = len(top.names), []

        def held_above(end: float) -> Rows:
            while self._held and self._held[0][0] < end:
                line, n_cells = self._held.popleft()
                if line >= top.first_line and max(n_cells, 1) == width:
                    kept.append(line)
                    yield line, [""] * width
                else:
                    self._skipped.append(line)

        line = top.first_line - 1
        for line, cells in rows:
            if self._held:
                yield from held_above(line)
            yield line, cells
        # Several at the end are a spreadsheet's spare rows, and one above notes sets them apart.
        if len(self._held) == 1 and line >= self._last_filled:
            yield from held_above(np.inf)
        if kept:
            notify(Notice("empty_rows", f"Read {_from_line(kept, 'empty row')}, as gaps."))

    def report(self, rows: Rows, notify: Notify) -> Rows:
        yield from rows
        if skipped := self._skipped + [line for line, _ in self._held]:
            notify(Notice("rows_skipped", f"Skipped {_from_line(skipped, 'empty row')}."))


def _from_line(lines: list[int], noun: str, what: str = "") -> str:
    return f"{len(lines):,} {noun}{'s' * (len(lines) > 1)}{what}, from line {lines[0]} on"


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
        if row[-1] == last_name and _repeats(Row(line, row), header, top):
            repeats.append(line)
        elif len(row) != width and skipping.ragged:
            ragged.append(line)
        elif len(row) != width:
            raise _ragged(Row(line, row), width, options)
        else:
            if len(cells) >= BLOCK_CELLS:
                yield _block(cells, lines, width)
                cells, lines = [], []
            cells += row
            lines.append(line)
    for skipped, reason in ((ragged, f" without {width} cells"), (repeats, " like the header")):
        if skipped:
            notify(Notice("rows_skipped", f"Skipped {_from_line(skipped, 'line', reason)}."))
    yield _block(cells, lines, width)


def _repeats(row: Row, header: list[str], top: TableTop) -> bool:
    """Whether a row is the header again, perhaps after the byte-order mark of a joined file."""
    first, *others = row.cells
    starts_alike = first == header[0] or first.startswith("\N{BYTE ORDER MARK}")
    return starts_alike and others == header[1:] and top.body.has_only_words(row.tidied())


def _ragged(row: Row, width: int, options: Options) -> InputError:
    # Details above a table may be many, but are seldom as wide as it is.
    skip = Option("skip", row.line - 1 if len(row.cells) > 1.5 * width else None)
    remedy = (
        "Mend that line (a cell that holds the separator needs quotes), or pass ",
        options.also_skip("ragged"),
        " to leave out all such lines. If the table's layout was misjudged, pass ",
        *either(Option("separator"), skip),
        ".",
    )
    problem = f"Expected {width} cells but found {len(row.cells)} on {row}."
    return InputError("ragged_row", problem, remedy)


def _block(cells: list[str], lines: list[int], width: int) -> Block:
    flat = pa.array(cells, pa.string())
    starts = np.arange(len(lines)) * width
    return Block([flat.take(starts + index) for index in range(width)], np.array(lines, np.int64))
