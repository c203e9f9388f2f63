"""Where the table is in a file, judged by its first rows: its titles and its header."""

from collections.abc import Collection
from itertools import takewhile
from typing import NamedTuple

from dendrum.schema.cell_formats import is_value
from dendrum.schema.notices import InputError, Notice, Option, either
from dendrum.tables.body import Body, Notify, Row, describe_skipped
from dendrum.tables.options import Options, fold_name, quote

_MOST_ROWS_BELOW_HEADER = 5


class TableTop(NamedTuple):
    """The names of the columns, the header row if the file has one, and the first line of data.

    ``titles`` are the names as the header has them, where some may be empty or the same.
    """

    names: list[str]
    titles: list[str]
    header: Row | None
    first_line: int
    body: Body


class Expected(NamedTuple):
    """What a model needs of a file: its features, of which some are ``dates``, and its markers.

    ``header`` says whether its training file had one.
    """

    names: list[str]
    header: bool
    missing: Collection[str] = ()
    dates: Collection[str] = ()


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
            if_so, if_not = Option("skip", above.line), Option("skip", above.line - 1)
            raise InputError(
                "title_or_data",
                f"Can't tell if {above} is a title: it has fewer cells than the rows below.",
                ("If so, pass ", if_so, "; if not, ", if_not, "."),
            )
    if titles:
        more = f" and {start - 1} more" if start > 1 else ""
        notify(Notice("rows_skipped", f"Skipped {titles[0]}{more} above the table."))
    if not header:
        names = [f"column_{index + 1}" for index in range(body.width)]
        return TableTop(names, names, None, top.line, body)
    below = rows[start + 1 :]
    candidates = below[:-1][:_MOST_ROWS_BELOW_HEADER] if options.skipping.guess else []
    if extra := list(takewhile(body.describes_columns, candidates)):
        notify(
            describe_skipped(extra, "below the header, as units or other details of the columns")
        )
    cells = _find_titles(top, body, below[len(extra) :], notify)
    names = _distinct_names(cells, notify)
    return TableTop(names, cells, written[start], [top, *extra][-1].line + 1, body)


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
    if_data = ("If it is data, pass ", Option("header", False), ".")
    took_it = Notice("header_guessed", f"Took {row} as the header.", if_data)
    if words and (words >= values or len(row.cells) != body.width):
        return True
    if expected and not expected.header and not words:
        return False
    if body.is_numbered_header(row):
        notify(took_it)
        return True
    if words:
        choices = either(Option("header", True), Option("header", False))
        raise InputError(
            "header_or_data",
            f"Can't tell if {row} is the header: it mixes words and numbers.",
            ("Pass ", *choices, ". If the table starts further down, pass ", Option("skip"), "."),
        )
    recurring = body.recurring(row)
    if not values and 2 * sum(recurring) < len(recurring):
        if not body.typed and len(body.rows) > 1:
            notify(took_it)
        return True
    if_header = (f"If {row} is one, pass ", Option("header", True), ".")
    notify(Notice("header_guessed", "Found no header.", if_header))
    return False


def _find_titles(header: Row, body: Body, below: list[Row], notify: Notify) -> list[str]:
    """The header's cell for each column."""
    cells = header.cells
    if len(cells) == body.width - 1 and body.width - 1 not in body.used:
        cells = [*cells, ""]  # The data rows end with a separator.
    elif len(cells) == body.width - 1 and _has_row_names(below):
        problem = f"The header on line {header.line} is one name short: took column 1 as row names."
        notify(Notice("row_names", problem))
        cells = ["", *cells]
    elif not any(cells[body.width :]):
        cells = cells[: body.width]
    return cells


def _distinct_names(titles: list[str], notify: Notify) -> list[str]:
    names: dict[str, None] = {}
    for index, title in enumerate(titles):
        name, copy = title or f"Unnamed: {index}", 0
        while name in names:
            copy += 1
            name = f"{title}.{copy}"
        if copy:
            problem = f"The header repeats {quote(title)}: column {index + 1} is now {quote(name)}."
            notify(Notice("repeated_name", problem, column=name))
        names[name] = None
    return list(names)


def _has_row_names(rows: list[Row]) -> bool:
    """Whether rows start with their own number, for which R writes no name in the header."""
    return len(rows) > 1 and all(row.cells[0] == str(n) for n, row in enumerate(rows, start=1))
