"""What ``fit`` and ``compare`` share: reading the data, and saying what was decided."""

import shutil
import textwrap
from argparse import Namespace
from typing import Any

from dendrum.cli.dataset import DataFile, Roles, read_data_file
from dendrum.cli.files import reading_options
from dendrum.cli.terminal import harmless, is_terminal, notify, show
from dendrum.evaluation.words import count, listing

_MOST_NAMES = 100


def read_data(flags: Namespace) -> DataFile:
    """Read the data, and say how before the long work starts."""
    return announce(read_data_file(flags.data, reading_options(flags), read_roles(flags)), flags)


def read_roles(flags: Namespace) -> Roles:
    """The parts that the flags give to columns."""
    return Roles(**{name: value for name, value in vars(flags).items() if name in Roles._fields})


def announce(file: DataFile, flags: Namespace) -> DataFile:
    """Say how the data was read."""
    for notice in file.data.origin.notices:
        notify(notice)
    if not flags.json:
        _show_decisions(file)
        return file
    for reason, number in file.data.origin.dropped.items():
        notify(f"Dropped {count(number, 'row')} with {reason}.")
    return file


def decisions(file: DataFile) -> dict[str, Any]:
    """What was decided about the data, for ``--json``."""
    origin, truth = file.data.origin, file.data.truth
    return {
        "task": truth.task,
        **origin.roles,
        **truth.facts(),
        "rows": file.n_rows,
        "dropped_rows": sum(origin.dropped.values()),
        "features": file.table.features,
        "ignored": origin.ignored,
    }


def show_fact(label: str, text: str) -> None:
    """Print one line of a summary."""
    line = f"{label:<13}{harmless(text)}"
    # A program that reads the output is better served by whole lines.
    width = shutil.get_terminal_size().columns if is_terminal() else len(line)
    for part in textwrap.wrap(line, width, subsequent_indent=" " * 13):
        show(part)


def _show_decisions(file: DataFile) -> None:
    table, origin = file.table, file.data.origin
    dropped = [f"{number:,} with {reason}" for reason, number in origin.dropped.items()]
    show_fact("Target", origin.roles["target"])
    show_fact("Task", f"{file.data.truth.task} ({origin.task_reason})")
    show_fact("Rows", f"{file.n_rows:,}" + (f" (dropped {listing(dropped)})" if dropped else ""))
    if "time" in origin.roles:
        show_fact("Time", f"{origin.roles['time']} (tested on later rows than it learns from)")
    for kind in ("numeric", "categorical", "datetime", "text"):
        if names := [name for name, found in table.features.items() if found == kind]:
            show_fact(kind.capitalize(), listing(names, _MOST_NAMES))
    if ignored := [f"{name} ({reason})" for name, reason in table.ignored.items()]:
        show_fact("Ignored", listing(ignored, _MOST_NAMES))
