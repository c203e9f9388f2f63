"""Delimited text, such as CSV, as rows of cells."""

import csv
import gzip
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, TextIO

from dendrum._parameters import ParameterError
from dendrum.schema.cell_formats import NO_VALUE, NUMBER, is_amount
from dendrum.schema.notices import InputError, Notice, Option, either
from dendrum.tables.blocks import HEAD_ROWS
from dendrum.tables.body import Notify, Rows
from dendrum.tables.options import Options

# The longest cell, in characters. It bounds what a quote that is never closed can swallow.
MAX_CELL = 2**24
_ENCODINGS = ("cp1252", "utf-16", "utf-16-le")
_COMMENT = re.compile(r"#+(\s|$)|#[-=*]{3}|\s*$")
# How the text of other formats starts, and the function of pandas that reads each.
_OTHER_FORMATS = {
    r'\{\s*".*\}\s*\n\s*(\{|$)': ("JSON Lines", "read_json(..., lines=True)"),
    r'\[\s*[\[{]|\{\s*"[^"]*"\s*:': ("JSON", "read_json"),
    r"(?i)<(!doctype html|html|table)\b": ("HTML", "read_html"),
    r"<\?xml\b": ("XML", "read_xml"),
}


@contextmanager
def open_text(
    path: str | os.PathLike[str], options: Options, notify: Notify
) -> Iterator[tuple[Rows, str]]:
    """The rows of a file, and the separator between their cells."""
    with _open(path, options.encoding) as text, _long_cells():
        lines = _decoded_lines(text, options.encoding)
        if options.skipping.ranges:
            covers = options.skipping.covers
            lines = ("\n" if covers(n) else line for n, line in enumerate(lines, start=1))
        skip = options.skip
        if skip is None:
            lines, skip = _count_comments(lines, notify)
        head = list(islice(lines, skip, skip + HEAD_ROWS))
        table = [line[: MAX_CELL // HEAD_ROWS] for line in head]
        if options.separator is None:
            _refuse_other_formats("".join(table[:3]).lstrip())
        separator = options.separator or _find_separator(table, options, notify)
        rows = _read_rows(chain(head, lines), skip, separator, options, notify)
        yield (_without_comments(rows, notify) if separator == " " else rows), separator


def _open(path: str | os.PathLike[str], encoding: str | None) -> TextIO:
    opener: Any = gzip.open if os.fspath(path).lower().endswith(".gz") else open
    try:
        return opener(path, "rt", encoding=encoding or "utf-8")
    except LookupError:
        raise ParameterError("encoding", "an encoding, such as 'cp1252'", encoding) from None


@contextmanager
def _long_cells() -> Iterator[None]:
    """Raise the csv module's limit on a cell, which is global, while a file is open."""
    before = csv.field_size_limit(MAX_CELL)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _decoded_lines(text: TextIO, encoding: str | None) -> Iterator[str]:
    try:
        first = text.readline().removeprefix("\N{BYTE ORDER MARK}")
        if "\0" in first:
            raise UnicodeError("No line of text holds a null character.")
        yield first
        yield from text
    except UnicodeError as error:
        others = either(*[Option("encoding", name) for name in _ENCODINGS if name != encoding][:2])
        raise InputError(
            "wrong_encoding",
            f"The file isn't {encoding or 'UTF-8'} text.",
            ("Pass ", *others, ", or save it as UTF-8. If it is an archive, unpack it."),
        ) from error


def _refuse_other_formats(start: str) -> None:
    for pattern, (name, function) in _OTHER_FORMATS.items():
        if re.match(pattern, start):
            raise ValueError(
                f"The file is {name}, but Dendrum reads delimited text, workbooks and Parquet. "
                f"Convert it first, as with pandas.{function}."
            )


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
        notify(Notice("rows_skipped", f"Skipped {skip:,} lines of comments above the table."))
    return chain(read, lines), skip


def _split(
    lines: Iterable[str], separator: str, *, strict: bool = True, quotes: bool = True
) -> Any:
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


def _find_separator(lines: list[str], options: Options, notify: Notify) -> str:
    """Choose the separator that cuts the most lines into the same number of cells."""
    decimal, quotes = options.decimal, options.quotes is not False
    if _is_column_of_decimals([line.strip() for line in lines], decimal):
        if decimal is None:
            remedy = ("If not, pass ", Option("separator", ","), ".")
            notify(Notice("separator_guessed", "Took the commas as decimal marks.", remedy))
        return ";"

    def agreement(separator: str) -> float:
        rows = _split(lines, separator, strict=False, quotes=quotes)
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


def _read_rows(
    lines: Iterable[str], skip: int, separator: str, options: Options, notify: Notify
) -> Rows:
    """The rows in some lines, above which ``skip`` others were left out."""
    reader = _split(lines, separator, quotes=options.quotes is not False)
    line, spanned = skip + 1, False
    try:
        for cells in reader:
            following = skip + reader.line_num + 1
            if following > line + 1 and options.quotes is None:
                span = f"A quoted cell runs from line {line} to line {following - 1}"
                _refuse_swallowed_rows(cells, separator, span)
                if not spanned:
                    notify(Notice("cell_of_several_lines", f"{span}."))
                spanned = True
            yield line, cells
            line = following
    except csv.Error as error:
        leave_out = (options.also_skip(line), " to leave that line out")
        if "field limit" in str(error) and skip + reader.line_num == line:
            raise InputError(
                "cell_too_long",
                f"Line {line} has a cell longer than the limit of {MAX_CELL:,} characters.",
                ("Shorten it, or pass ", *leave_out, "."),
            ) from error
        remedies = either(
            leave_out,
            (Option("quotes", False), " if the file never puts cells in quotes"),
            (Option("separator"), f" if {separator!r} isn't the separator"),
        )
        raise InputError(
            "unclosed_quote",
            f'Line {line} has a quote (") that is not closed at the end of its cell ({error}).',
            ("Mend it, or pass ", *remedies, "."),
        ) from error


def _refuse_swallowed_rows(cells: list[str], separator: str, span: str) -> None:
    """Refuse a cell between two stray quotes, such as ditto marks, whose lines are really rows."""
    lines = [line for line in separator.join(cells).split("\n") if line.strip()]
    between = None if separator == " " else separator
    n_rows = sum(len(line.split(between)) == len(cells) for line in lines)
    # An address or a comment has no quote that stands alone, and seldom has many such lines.
    is_ditto = any("\n" in cell and cell[0] in (separator, "\n") for cell in cells)
    if 2 * n_rows > len(lines) and (is_ditto or (n_rows > 2 and len(cells) > 2)):
        remedies = either(
            (Option("quotes", False), " if the file never puts cells in quotes"),
            (Option("quotes", True), " if it is one cell"),
        )
        raise InputError(
            "rows_in_one_cell",
            f'{span}, but those lines look like rows. The quotes (") may be ditto marks.',
            ("Write out what they stand for, or pass ", *remedies, "."),
        )


def _without_comments(rows: Rows, notify: Notify) -> Rows:
    """Between spaces, # is no cell. The comments that it starts at the top are left out.

    The last is the header if it has a word for each column, as NumPy writes one.
    """
    comments: list[tuple[int, list[str]]] = []
    for line, cells in rows:
        if any(cells) and not re.fullmatch("#+", cells[0]):
            fits = comments and len(comments[-1][1]) == len(cells)
            header = [comments.pop()] if fits and any(map(is_amount, cells)) else []
            if comments:
                problem = f"Skipped {len(comments)} line(s) of comments above the table."
                notify(Notice("rows_skipped", problem))
            yield from chain(header, [(line, cells)], rows)
        elif any(cells):
            comments.append((line, cells[1:]))
