"""Where the table is in a file, judged by its first rows: the separator, titles and the header."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import takewhile
from typing import Any, NamedTuple

from dendrum.schema.cell_formats import NO_VALUE, NUMBER, is_amount, is_value
from dendrum.tables.body import Body, Notify, Row, describe_skipped
from dendrum.tables.options import Options, flag, fold_name, quote

_MOST_ROWS_BELOW_HEADER = 5


class TableTop(NamedTuple):
    """The names of the columns, the header row if the file has one, and the first line of data."""

    names: list[str]
    header: Row | None
    first_line: int
    body: Body


class Expected(NamedTuple):
    """A model's features, whether its training file had a header, and its missing markers."""

    names: list[str]
    header: bool
    missing: Collection[str] = ()


def split(lines: Iterable[str], separator: str, *, strict: bool = True, quotes: bool = True) -> Any:
    """Return a `csv.reader`. A space as the separator stands for any run of spaces and tabs."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    elif quotes:  # The reader allows spaces before a quoted cell, but not after it.
        padding = re.compile(f'" +(?={re.escape(separator)}|$)')
        lines = (padding.sub('"', line) if '" ' in line else line for line in lines)
    quoting: Any = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    return csv.reader(
        lines, delimiter=separator, skipinitialspace=True, strict=strict, quoting=quoting
    )


def find_separator(lines: list[str], options: Options, notify: Notify) -> str:
    """Choose the separator that cuts the most lines into the same number of cells."""
    decimal, quotes = options.decimal, options.quotes is not False
    if _is_column_of_decimals([line.strip() for line in lines], decimal):
        if decimal is None:
            notify(f"Took the commas as decimal marks. If not, pass {flag('separator', ',')}.")
        return ";"

    def agreement(separator: str) -> float:
        rows = split(lines, separator, strict=False, quotes=quotes)
        widths = Counter(len(row) for row in rows if any(row))
        agreed = max((count for width, count in widths.items() if width > 1), default=0)
        return agreed / max(widths.total(), 1)

    filled = [line for line in lines if line.strip()] or [""]
    # A line from the second half is below any titles, and above any notes.
    typical = filled[-1] if len(filled) < 8 else filled[len(filled) * 2 // 3]
    # The comma loses ties, since it also stands inside numbers and sentences.
    best = max("\t;|,", key=lambda separator: (agreement(separator), separator in typical))
    fit = agreement(best)
    is_aligned = best == "\t" and re.search(r"[\d.] {2,}[-\d]", typical)
    # Without a number among them, words set apart by spaces are one column of phrases.
    has_number = any(map(is_amount, typical.split()))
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


def find_top(
    rows: list[Row], options: Options, notify: Notify, expected: Expected | None
) -> TableTop:
    """Find the header and the first row of data. A row with ``expected`` names is the header."""
    written, rows = rows, [row.tidied() for row in rows]
    body = Body(rows, [*options.missing, *(expected.missing if expected else ())])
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
        return TableTop(
            [f"column_{index + 1}" for index in range(body.width)], None, top.line, body
        )
    below = rows[start + 1 :]
    candidates = below[:-1][:_MOST_ROWS_BELOW_HEADER] if options.skipping.guess else []
    if extra := list(takewhile(body.describes_columns, candidates)):
        notify(
            describe_skipped(extra, "below the header, as units or other details of the columns")
        )
    names = _name_columns(top, body, below[len(extra) :], notify)
    return TableTop(names, written[start], [top, *extra][-1].line + 1, body)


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
