"""Where the table is in a file, judged by its first rows: the separator, titles and the header."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from itertools import takewhile
from statistics import median_high
from typing import Any, NamedTuple

from dendrum.readers.options import Options, flag, fold_name, quote, tidy
from dendrum.readers.spelling import DASHES, NO_VALUE, NUMBER, is_amount, is_value

Notify = Callable[[str], None]


class Row(NamedTuple):
    """The cells of a row that isn't empty, and the line on which it starts."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        """The cells that hold something."""
        return [cell for cell in self.cells if cell]

    def __str__(self) -> str:
        return f"line {self.line} ({quote(' | '.join(self.filled))})"


class Layout(NamedTuple):
    """The names of the columns, whether the file gave them, and the first line of data."""

    names: list[str]
    header: bool
    first_line: int


class Expected(NamedTuple):
    """The names of a model's features, and whether its training file had a header."""

    names: list[str]
    header: bool


def split(lines: Iterable[str], separator: str, *, strict: bool = True) -> Any:
    """Return a `csv.reader`. A space as the separator stands for any run of spaces and tabs."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    else:  # The reader allows spaces before a quoted cell, but not after it.
        padding = re.compile(f'" +(?={re.escape(separator)}|$)')
        lines = (padding.sub('"', line) if '" ' in line else line for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def find_separator(lines: list[str], decimal: str | None, notify: Notify) -> str:
    """Choose the separator that cuts the most lines into the same number of cells."""
    if _is_column_of_decimals([line.strip() for line in lines], decimal):
        if decimal is None:
            notify(f"Took the commas as decimal marks. If not, pass {flag('separator', ',')}.")
        return ";"

    def agreement(separator: str) -> float:
        widths = Counter(len(row) for row in split(lines, separator, strict=False) if any(row))
        agreed = max((count for width, count in widths.items() if width > 1), default=0)
        return agreed / max(widths.total(), 1)

    last = next((line for line in reversed(lines) if line.strip()), "")
    # The comma loses ties, since it also stands inside numbers and sentences.
    best = max("\t;|,", key=lambda separator: (agreement(separator), separator in last))
    fit = agreement(best)
    is_aligned = best == "\t" and re.search(r"[\d.] {2,}[-\d]", last)
    # Without a number among them, words set apart by spaces are one column of phrases.
    has_number = any(map(is_amount, last.split()))
    if (fit < 0.5 or is_aligned) and has_number and agreement(" ") >= max(fit, 0.6):
        return " "
    return best if fit > 0.1 else ","


def _is_column_of_decimals(lines: list[str], decimal: str | None) -> bool:
    """Whether lines such as 1,5 are one column: they stand right below one name, or were told."""
    start = next((index for index, line in enumerate(lines) if is_amount(line)), 0)
    above, below = lines[:start], [line for line in lines[start:] if line.lower() not in NO_VALUE]
    has_name = bool(above) and re.fullmatch(r"[^#,;|\t][^,;|\t]*", above[-1]) is not None
    are_decimals = all(re.fullmatch(NUMBER[","], line) for line in below) and "," in "".join(below)
    return are_decimals and (decimal == "," or (decimal is None and has_name))


class Body:
    """What the data rows look like, so that other rows can be told from them."""

    def __init__(self, rows: list[Row]) -> None:
        lower = rows[len(rows) // 2 :]
        widths = Counter(len(row.cells) for row in rows)
        self.width = max((len(row.cells) for row in lower), key=widths.__getitem__)
        self.rows = [row for row in rows if len(row.cells) == self.width]
        lower = [row for row in lower if len(row.cells) == self.width][-25:]
        self.filled = median_high(len(row.filled) for row in lower)
        self.typed = []  # The columns of numbers or dates.
        self.used = []
        for index, cells in enumerate(zip(*(row.cells for row in lower), strict=True)):
            present = [cell for cell in cells if cell.lower() not in NO_VALUE]
            if present and 2 * sum(map(is_value, present)) >= len(present):
                self.typed.append(index)
            if any(cells):
                self.used.append(index)

    def count(self, row: Row) -> tuple[int, int]:
        """Count the values and the words that a row has where values belong."""
        cells = [row.cells[index] for index in self.typed if index < len(row.cells)]
        present = [cell for cell in cells if cell.lower() not in NO_VALUE]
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
        counts_up = numbers == list(range(numbers[0], numbers[0] + len(numbers)))
        return counts_up and len(self.rows) > 1 and new >= 3


def find_layout(
    rows: list[Row], options: Options, notify: Notify, expected: Expected | None
) -> Layout:
    """Find the header and the first row of data. A row with ``expected`` names is the header."""
    rows = [Row(row.line, [tidy(cell) for cell in row.cells]) for row in rows]
    body = Body(rows)
    named = _find_names(rows, expected.names) if expected and options.header is not False else None
    start = 0
    if options.skip is None:
        start = _count_titles(rows, body) if named is None else named
    top, titles = rows[start], rows[:start]
    header = options.header
    if header is None:
        header = named is not None or _is_header(top, body, notify, expected)
    if not header and titles and not titles[-1].cells[0].startswith("#"):
        above = titles[-1]
        if len(above.filled) > 1 or is_value(above.filled[0]):
            raise ValueError(
                f"Can't tell if {above} is a title: it has fewer cells than the rows below. "
                f"If so, pass {flag('skip', above.line)}; if not, {flag('skip', above.line - 1)}."
            )
    if titles:
        more = f" and {start - 1} more" if start > 1 else ""
        notify(f"Skipped {titles[0]}{more} above the table.")
    if not header:
        return Layout([f"column_{index + 1}" for index in range(body.width)], False, top.line)
    first_line = top.line + 1
    if len(rows) > start + 2 and _is_units(rows[start + 1], body):
        notify(f"Skipped {rows[start + 1]}, which looks like the units of the columns.")
        first_line = rows[start + 1].line + 1
    return Layout(_name_columns(top, body, rows[start + 1 :], notify), True, first_line)


def _find_names(rows: list[Row], expected: Collection[str]) -> int | None:
    wanted = set(map(fold_name, expected))
    for index, row in enumerate(rows):
        found = wanted.intersection(map(fold_name, row.cells))
        if found == wanted or 2 * sum(not is_value(name) for name in found) > len(wanted):
            return index
    return None


def _count_titles(rows: list[Row], body: Body) -> int:
    start = len(list(takewhile(body.is_title, rows[:-1])))
    # Longer titles, export details and group names give way to a better header below them.
    for index in range(start + 1, min(start + 10, len(rows) - 1)):
        if _outdoes(rows[index], rows[start:index], body):
            start = index
    return start


def _outdoes(row: Row, above: list[Row], body: Body) -> bool:
    """Whether a row makes a better header than any of the rows above it."""
    if len(row.cells) != body.width or not body.has_only_words(row) or any(body.recurring(row)):
        return False
    if all(len(other.filled) < len(row.filled) for other in above):
        return True
    if len(above) > 1 or body.is_numbered_header(above[0]):
        return False
    (other,) = above
    stands_apart = other.line + 1 < row.line or other.cells[0].startswith("# ")
    is_mixed = min(body.count(other)) > 0  # Such as "Report, 2024".
    return is_mixed or len(other.cells) != body.width or (stands_apart and row.filled == row.cells)


def _is_header(row: Row, body: Body, notify: Notify, expected: Expected | None) -> bool:
    values, words = body.count(row)
    if words and (words >= values or len(row.cells) != body.width):
        return True
    if expected and not expected.header and not words:
        return False
    if body.is_numbered_header(row):
        notify(f"Took {row} as the header. If it is data, pass {flag('header', False)}.")
        return True
    if words:
        raise ValueError(
            f"Can't tell if {row} is the header: it mixes words and numbers. "
            f"Pass {flag('header', True)} or {flag('header', False)}."
        )
    recurring = body.recurring(row)
    if not values and 2 * sum(recurring) < len(recurring):
        if not body.typed and len(body.rows) > 1:
            notify(f"Took {row} as the header. If it is data, pass {flag('header', False)}.")
        return True
    notify(f"Found no header. If {row} is one, pass {flag('header', True)}.")
    return False


def _is_units(row: Row, body: Body) -> bool:
    has_units = body.has_only_words(row) or (
        len(row.filled) < body.width and {*row.filled} <= DASHES
    )
    has_digits = any(cell[0].isdigit() for cell in row.filled)
    if not 1 < len(row.cells) == body.width or has_digits or not has_units:
        return False
    return all(index in body.typed for index, cell in enumerate(row.cells) if cell)


def _name_columns(header: Row, body: Body, below: list[Row], notify: Notify) -> list[str]:
    cells = header.cells
    if len(cells) == body.width - 1 and body.width - 1 not in body.used:
        cells = [*cells, ""]  # The data rows end with a separator.
    elif len(cells) == body.width - 1 and _has_row_names(below):
        notify(f"The header on line {header.line} is one name short: took column 1 as row names.")
        cells = ["", *cells]
    elif not any(cells[body.width :]):
        cells = cells[: body.width]
    names: dict[str, None] = {}
    for index, cell in enumerate(cells):
        name, copy = cell or f"Unnamed: {index}", 0
        while name in names:
            copy += 1
            name = f"{cell}.{copy}"
        if copy:
            notify(f"The header repeats {quote(cell)}: column {index + 1} is now {quote(name)}.")
        names[name] = None
    return list(names)


def _has_row_names(rows: list[Row]) -> bool:
    """Whether rows start with their own number, for which R writes no name in the header."""
    return len(rows) > 1 and all(row.cells[0] == str(n) for n, row in enumerate(rows, start=1))


def is_total(row: Row, above: Collection[str]) -> bool:
    """Whether the last row sums up the others. ``above`` holds the cells that came before it."""
    label, *others = [tidy(cell) for cell in row.filled]
    is_label = re.fullmatch(r"(grand )?(totals?|sum):?", label, re.IGNORECASE)
    return bool(is_label and others and all(map(is_amount, others)) and row.filled[0] not in above)
