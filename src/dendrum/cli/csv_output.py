"""Writing CSV that is safe to open in a spreadsheet or to show on a screen."""

import csv
import gzip
import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from dendrum._files import atomic_write
from dendrum.cli.terminal import harmless, is_terminal, write_output

# What a spreadsheet would run: a sign that starts a formula, unless it starts a plain number.
_FORMULA = re.compile(r"(?![+-](\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?\Z)(\s*[=+\-@]|[\t\r])")


def spreadsheet_text(text: str) -> str:
    """A cell that a spreadsheet shows and doesn't run. Negative numbers stay numbers."""
    # Some versions of Python don't quote a lone carriage return, which would start a new row.
    return ("'" if _FORMULA.match(text) else "") + re.sub("\r\n?", "\n", text)


def _on_screen(text: str) -> str:
    return harmless(spreadsheet_text(text))


def text_for(path: Path | None) -> Callable[[str], str]:
    """What makes a cell safe in a file, or else on standard output."""
    return _on_screen if path is None and is_terminal() else spreadsheet_text


@contextmanager
def open_csv(
    path: Path | None, separator: str = ","
) -> Iterator[Callable[[Iterable[Iterable[Any]]], None]]:
    """Yield a function that writes rows as UTF-8. A file appears only once it is complete."""
    is_packed = path is not None and path.suffix.lower() == ".gz"
    with nullcontext() if path is None else atomic_write(path) as file:

        def write(rows: Iterable[Iterable[Any]]) -> None:
            text = io.StringIO()
            csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
            if file is None:
                write_output(text.getvalue())
                return
            content = text.getvalue().encode()
            # Packed pieces, one after another, are a valid gzip file.
            file.write(gzip.compress(content, 6, mtime=0) if is_packed else content)

        yield write
