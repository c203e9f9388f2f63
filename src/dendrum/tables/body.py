"""Telling the rows of data from the rows round them.

A row is not data if it has no number or date where the table has them, and doesn't repeat the
table's labels either. Such rows are skipped, with a notice, right below the header and at the end
of the file. Anywhere else they may be broken data, so they are an error.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from itertools import islice, pairwise
from statistics import median_high
from typing import NamedTuple

from dendrum.schema.cell_formats import DASHES, NO_VALUE, is_amount, is_value, tidy
from dendrum.schema.notices import Notice, Option
from dendrum.tables.options import quote

Notify = Callable[[Notice], None]
# The line on which each row starts, and its cells.
Rows = Iterator[tuple[int, list[str]]]

KEEP_ROWS = ("If that is data, pass ", Option("skip_lines", "none"), ".")

_MOST_NOTES = 50
_RULE = re.compile(r"[-=_*~+#:|.` \N{EN DASH}\N{EM DASH}]{3,}")
_NOTE_START = re.compile(
    r"[*©†¹²³]|[#(\[].*[a-z]|\w[)/] [a-z]|(notes?|sources?|copyright)\b", re.IGNORECASE
)


class Row(NamedTuple):
    """The cells of a row that isn't empty, and the line on which it starts."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        """The cells that hold something."""
        return [cell for cell in self.cells if cell]

    @property
    def is_rule(self) -> bool:
        """Whether the row draws a line across the table."""
        return all(map(_RULE.fullmatch, self.filled))

    def tidied(self) -> "Row":
        """The row without spaces round its cells."""
        return Row(self.line, [tidy(cell) for cell in self.cells])

    def __str__(self) -> str:
        return f"line {self.line} ({quote(' | '.join(self.filled))})"


class Body:
    """What the data rows look like, judged by the first rows of a file.

    ``missing`` are the user's own markers of a missing value.
    """

    def __init__(self, rows: list[Row], missing: Collection[str] = ()) -> None:
        self._no_value = NO_VALUE | {marker.lower() for marker in missing}
        rows = _without_last_words(rows)
        lower = rows[len(rows) // 2 :]
        widths = Counter(len(row.cells) for row in rows)
        self.width = max((len(row.cells) for row in lower), key=widths.__getitem__)
        self.rows = [row for row in rows if len(row.cells) == self.width]
        lower = [row for row in lower if len(row.cells) == self.width][-25:]
        self.filled = median_high(len(row.filled) for row in lower)
        # The columns of numbers or dates, of a few labels, of sentences, and of anything at all.
        self.typed: list[int] = []
        self.labelled: list[int] = []
        self.prose: list[int] = []
        self.used: list[int] = []
        for index, cells in enumerate(zip(*(row.cells for row in lower), strict=True)):
            present = [cell for cell in cells if cell.lower() not in self._no_value]
            if present and 2 * sum(map(is_value, present)) >= len(present):
                self.typed.append(index)
            elif present and 2 * len(set(present)) <= len(present):
                self.labelled.append(index)
            if 4 * sum(map(_is_prose, present)) > len(present):
                self.prose.append(index)
            if any(cells):
                self.used.append(index)

    def count(self, row: Row) -> tuple[int, int]:
        """Count the values and the words that a row has where values belong."""
        cells = [row.cells[index] for index in self.typed if index < len(row.cells)]
        present = [cell for cell in cells if cell.lower() not in self._no_value]
        values = sum(map(is_value, present))
        return values, len(present) - values

    def has_only_words(self, row: Row) -> bool:
        """Whether a row has words, and nothing else, where values belong."""
        values, words = self.count(row)
        return words > 0 and values == 0

    def recurring(self, row: Row) -> list[bool]:
        """For each filled cell of a row, whether it comes again further down its column."""
        below = [other.cells for other in self.rows if other.line > row.line]
        return [
            any(cells[index] == cell for cells in below)
            for index, cell in enumerate(row.cells[: self.width])
            if cell
        ]

    def is_title(self, row: Row) -> bool:
        """Whether a row is too short to be the header or the first row of data."""
        if len(row.cells) != self.width and row.cells[0].startswith("#"):
            return True
        if len(row.cells) == self.width == 2 and not row.cells[0]:
            return False  # A saved row index and one column.
        return 2 * len(row.filled) <= self.filled

    def is_numbered_header(self, row: Row) -> bool:
        """Whether a row names its columns 0, 1, 2, as pandas does, or by successive years."""
        numbers = [int(cell) for cell in row.cells if re.fullmatch(r"\d{1,4}", cell)]
        if len(numbers) < max(2, self.count(row)[0]) or 0 < numbers[0] < 1900:
            return False
        new = self.recurring(row).count(False)
        # Years may be five or ten apart.
        step = numbers[1] - numbers[0] if numbers[0] and len(numbers) > 2 else 1
        counts_up = 0 < step <= 10 and all(b - a == step for a, b in pairwise(numbers))
        return counts_up and len(self.rows) > 1 and new >= 3

    def describes_columns(self, row: Row) -> bool:
        """Whether a row below the header holds units, a survey's questions, tags or a rule."""
        if self.width > 1 and row.is_rule:
            return True
        if not 1 < len(row.cells) == self.width:
            return False
        filled = {index: cell for index, cell in enumerate(row.cells) if cell}
        in_typed = [cell for index, cell in filled.items() if index in self.typed]
        if len(in_typed) == len(filled) < self.width and {*in_typed} <= DASHES:
            return True
        values, words = self.count(row)
        if values or any(cell[0].isdigit() and not _is_prose(cell) for cell in in_typed):
            return False
        if words and len(in_typed) == len(filled):
            return True
        # Each cell that is unlike its column speaks for it, and one like its column rules it out.
        unlike = words + sum(
            index in self.labelled and cell.lower() not in self._no_value
            for index, cell in filled.items()
        )
        if not words and (unlike < 3 or len(self.rows) < 20):
            return False
        return unlike >= 2 and 2 * unlike >= len(filled) and not any(self.recurring(row))

    def could_be_data(self, row: Row) -> bool:
        """Whether a row is as wide as the table, and has a value or most of its cells."""
        values, words = self.count(row)
        is_full = 2 * len(row.filled) > self.filled and not words and not row.is_rule
        return len(row.cells) == self.width and (values > 0 or is_full)

    def starts_notes(self, row: Row, after_gap: bool) -> bool:
        """Whether a row that can't be data is plainly no broken or half-empty row of it either."""
        position = next(index for index, cell in enumerate(row.cells) if cell)
        fits = len(row.cells) == self.width
        # A wider row after a gap is more likely to head the real table.
        if row.is_rule or (after_gap and len(row.cells) < self.width):
            return True
        if position in self.prose and (fits or len(row.filled) > 1):
            return False
        is_alone = len(row.filled) == 1 and self.filled > 1
        is_prose = _is_prose(row.filled[0]) and (is_alone or not fits or self.count(row)[1] > 1)
        return is_prose or (is_alone and after_gap and (position in self.typed or self.filled > 2))


def _is_prose(cell: str) -> bool:
    """Whether a cell is a sentence or a note, as opposed to a name such as "Costa Rica"."""
    n_words = cell.count(" ") + 1
    is_marked = n_words > 1 and (cell[-1] in ".?" or ": " in cell)
    is_note = bool(_NOTE_START.match(cell)) and cell.lower() not in NO_VALUE
    return n_words > 4 or (is_marked and n_words > 2) or ": " in cell or is_note


def _without_last_words(rows: list[Row]) -> list[Row]:
    """Leave out the notes that end a short file, or they would pass for its typical rows."""
    end = len(rows)
    while end and len(rows[end - 1].filled) <= 2:
        last = rows[end - 1]
        if not (last.is_rule or (_is_prose(last.filled[0]) and len(last.filled) == 1)):
            break
        end -= 1
    return rows[:end] if sum(len(row.filled) > 1 for row in rows[:end]) >= 3 else rows


def without_footer(rows: Rows, body: Body, notify: Notify) -> Rows:
    """Yield all rows but the total and the notes that end the file. The last few wait till then."""
    held = list(islice(rows, 2 * _MOST_NOTES))
    while more := list(islice(rows, _MOST_NOTES)):
        yield from held[:-_MOST_NOTES]
        held = held[-_MOST_NOTES:] + more
    end = len(held)
    for index in range(len(held) - 1, 0, -1):
        row = Row(*held[index]).tidied()
        if body.could_be_data(row) and not _is_total(row):
            break
        line_above, cells_above = held[index - 1]
        after_gap = row.line > line_above + 1 + "".join(cells_above).count("\n")
        if not body.could_be_data(row) and body.starts_notes(row, after_gap):
            end = index
    if end < len(held):
        notify(describe_skipped([Row(*row) for row in held[end:]], "below the table"))
    if end > 1 and _is_total(last := Row(*held[end - 1])):
        is_category = any(last.filled[0] in cells for _, cells in held[: end - 1])
        if not is_category:
            notify(describe_skipped([last], "as a total"))
            end -= 1
    yield from held[:end]


def describe_skipped(rows: list[Row], where: str) -> Notice:
    """The notice for rows that were taken not to be data."""
    more = f" and {len(rows) - 1} more" if len(rows) > 1 else ""
    return Notice("rows_skipped", f"Skipped {rows[0]}{more} {where}.", KEEP_ROWS)


def _is_total(row: Row) -> bool:
    label, *others = [tidy(cell) for cell in row.filled]
    is_label = re.fullmatch(r"(grand )?(totals?|sum):?", label, re.IGNORECASE)
    return bool(is_label and others and all(map(is_amount, others)))
