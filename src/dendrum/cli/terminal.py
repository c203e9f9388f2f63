"""What the commands print. Results go to standard output, and all else to standard error."""

import errno
import io
import json
import logging
import math
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, suppress
from typing import Any, TextIO, cast

from dendrum.cli.wording import word
from dendrum.schema.notices import Notice

# Control characters, which a terminal would obey, and the marks that reorder what follows them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """Spell out whatever a terminal would not show as text on one line."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def is_terminal() -> bool:
    """Whether standard output is a screen."""
    return sys.stdout is not None and sys.stdout.isatty()


def write_output(text: str) -> None:
    """Write data to standard output, as UTF-8. Raise BrokenPipeError once nobody reads it."""
    if sys.stdout is None:
        raise OSError("Standard output is closed. Name a file with -o.")
    with _noticing_closed_pipe(sys.stdout):
        # A notebook's output, or a StringIO, takes text alone.
        if hasattr(sys.stdout, "buffer"):
            sys.stdout.flush()
            sys.stdout.buffer.write(text.encode())
        else:
            sys.stdout.write(text)
        sys.stdout.flush()


def show(line: str = "") -> None:
    """Print a line of the result."""
    _print(harmless(line.rstrip()))


def show_table(rows: Sequence[Sequence[str]]) -> None:
    """Print words on the left and numbers on the right, in aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        show("   ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]))


def show_json(result: dict[str, Any]) -> None:
    """Print a result as strict JSON, in which a number that doesn't exist is null."""

    def strict(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: strict(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(strict, value))
        return None if isinstance(value, float) and not math.isfinite(value) else value

    _print(json.dumps(strict(result), indent=2))


def notify(message: Notice | str, label: str = "Note") -> None:
    """Tell the user something on the side."""
    print(f"{label}: {harmless(word(message))}", file=_SideChannel(sys.stderr), flush=True)


def complain(text: str) -> None:
    """Say, on one line, why a command failed."""
    notify(text.replace("\n", " "), "Error")


def _print(line: str) -> None:
    """Print a line, if anyone is reading. The command goes on, since it may have files to write."""
    with suppress(BrokenPipeError), _noticing_closed_pipe(sys.stdout):
        print(line, flush=True)


class _SideChannel:
    """Standard error, which may be closed in any way without harm to the command."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream or io.StringIO()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def isatty(self) -> bool:
        return not self._stream.closed and self._stream.isatty()

    def write(self, text: str) -> int:
        with suppress(OSError, ValueError), _noticing_closed_pipe(self._stream):
            self._stream.write(text)
            self._stream.flush()
        return len(text)

    def flush(self) -> None:
        """Do nothing, since every write is flushed."""


@contextmanager
def _noticing_closed_pipe(stream: TextIO) -> Iterator[None]:
    """Raise BrokenPipeError when the stream's reader has gone, and discard all later output."""
    try:
        yield
    except OSError as error:
        # Windows reports a closed pipe as an invalid argument.
        if error.errno not in (errno.EPIPE, errno.EINVAL):
            raise
        # Python flushes the stream once more on exit, and would print the error then.
        with suppress(OSError), open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from error


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    # What the checks before a fit find is among the cautions, with flags for remedies.
    notice = getattr(message, "notice", None)
    if notice is None or notice.kind not in ("related_rows", "unseen_categories"):
        notify(notice or str(message), "Warning")


class _LogNotices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notify(record.getMessage())


@contextmanager
def _showing_log(quiet: bool) -> Iterator[None]:
    """The library logs only that it is compiling, which counts as progress."""
    logger = logging.getLogger("dendrum")
    handler = logging.NullHandler() if quiet else _LogNotices()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def reporting(quiet: bool) -> Iterator[None]:
    """Turn the library's warnings, and what it logs, into notices."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal's encoding lacks is no reason to lose a fit.
        sys.stdout.reconfigure(errors="backslashreplace")
    with (
        warnings.catch_warnings(),
        _showing_log(quiet),
        redirect_stderr(cast(TextIO, _SideChannel(sys.stderr))),  # For progress bars.
    ):
        warnings.showwarning = _show_warning
        yield
