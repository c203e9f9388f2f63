"""What the commands print. Results go to standard output, and all else to standard error."""

import io
import json
import math
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

# Control characters, which a terminal would obey, and the marks that reorder what follows them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """Spell out whatever a terminal would not show as text on one line."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def show(line: str = "") -> None:
    """Print a line of the result."""
    print(harmless(line.rstrip()), flush=True)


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

    print(json.dumps(strict(result), indent=2))


def notify(text: str, label: str = "Note") -> None:
    """Tell the user something on the side."""
    if "=" in text:
        from dendrum.readers.options import without_keywords

        text = without_keywords(text)
    print(f"{label}: {harmless(text)}", file=sys.stderr, flush=True)


def complain(text: str) -> None:
    """Say, on one line, why a command failed."""
    notify(text.replace("\n", " "), "Error")


@contextmanager
def reporting(quiet: bool) -> Iterator[None]:
    """Turn the library's warnings into notices, and explain the wait for the compiler."""
    from numba.core import event

    class Announcer(event.Listener):
        is_due = not quiet

        def on_start(self, _: Any) -> None:
            if self.is_due:
                self.is_due = False
                notify("Compiling for this computer. Later runs of this kind won't have to wait.")

        def on_end(self, _: Any) -> None:
            pass

    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal's encoding lacks is no reason to lose a fit.
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings(), event.install_listener("numba:compile", Announcer()):
        warnings.showwarning = lambda message, *_, **__: notify(str(message), "Warning")
        yield
