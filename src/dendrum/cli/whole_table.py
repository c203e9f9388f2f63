"""For commands that copy a table with a few changes: reading all of it, and writing it again."""

import re
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from dendrum.cli.csv_output import open_csv, text_for
from dendrum.cli.files import reading_options
from dendrum.cli.terminal import notify
from dendrum.evaluation.words import listing
from dendrum.tables.options import quote
from dendrum.tables.training import TrainingTable, read_training

_BATCH_CELLS = 400_000
# A number with a currency or a unit, such as -$1,200.50 or -3 km/h. It can start with a sign, but
# has no operator, bracket or reference that would make a formula of it.
_AMOUNT = re.compile(
    r"[+-]? ?[$€£¥₹]? ?[.,]?\d[\d.,:' \xa0\u202f]*(?:[eE][+-]?\d+)?"
    r" ?(?:[%‰$€£¥₹°]|[^\W\d_])*(?:/[^\W\d_]+)?"
)


def read_whole(flags: Namespace, targets: Sequence[str] = ()) -> TrainingTable:
    """Read a file, keeping its cells as they are written. Any ``targets`` are not used."""
    options = reading_options(flags)
    options = replace(options, kinds={**options.kinds, **dict.fromkeys(targets, "ignored")})
    table = read_training(flags.data, options, keep_cells=True)
    table.ignored |= dict.fromkeys(map(table.find, targets), "the target")
    for notice in table.notices:
        notify(notice)
    ignored = listing([f"{quote(name)} ({why})" for name, why in table.ignored.items()], 10)
    if not table.features:
        raise ValueError(
            f"No column is left to work with: {ignored}. --numeric COLUMN or --categorical COLUMN "
            "keeps one."
        )
    if ignored:
        notify(f"Copied but not used: {ignored}.")
    return table


def header_of(table: TrainingTable) -> list[str] | None:
    """The names as the file has them, even if they are empty or repeat."""
    return [cells.title for cells in table.cells.values()] if table.layout["header"] else None


def write_cells(
    path: Path | None,
    header: Sequence[str] | None,
    columns: Sequence[pa.Array],
    separator: str = ",",
) -> None:
    """Write columns of text as CSV. Only cells that a spreadsheet might run are changed."""
    as_text, step = text_for(path), max(_BATCH_CELLS // len(columns), 1)

    def spell(cell: str) -> str:
        return cell if _AMOUNT.fullmatch(cell) else as_text(cell)

    with open_csv(path, separator) as write:
        if header is not None:
            write([map(as_text, header)])
        for start in range(0, len(columns[0]), step):
            batch = (map(spell, column[start : start + step].to_pylist()) for column in columns)
            write(zip(*batch, strict=True))
