"""For commands that copy a table with a few changes: reading all of it, and writing it again."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from dendrum.cli.csv_output import open_csv, text_for
from dendrum.cli.files import reading_options
from dendrum.cli.terminal import notify
from dendrum.evaluation.words import listing
from dendrum.tables.options import quote
from dendrum.tables.training import TrainingTable, read_training

_BATCH_CELLS = 400_000


def read_whole(flags: Namespace) -> TrainingTable:
    """Read a file with no target, keeping its cells as they are written."""
    table = read_training(flags.data, reading_options(flags), keep_cells=True)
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


def write_cells(
    path: Path | None,
    table: TrainingTable,
    columns: dict[str, pa.Array],
    separator: str = ",",
    *,
    header: bool = True,
) -> None:
    """Write columns of text as CSV. Those that the ``table`` read as values stay as they are."""
    as_text, n_rows = text_for(path), len(table.lines)
    step = max(_BATCH_CELLS // len(columns), 1)

    def spell(name: str, rows: slice) -> Sequence[str]:
        cells = columns[name][rows].to_pylist()
        if table.features.get(name, "categorical") == "categorical":
            return list(map(as_text, cells))
        # A number such as -$5 is no formula. A stray cell among the numbers may be one.
        strays = table.cells[name].invalid(table.features[name])[rows]
        for row in np.flatnonzero(strays):
            cells[row] = as_text(cells[row])
        return cells

    with open_csv(path, separator) as write:
        if header:
            write([map(as_text, columns)])
        for start in range(0, n_rows, step):
            write(zip(*(spell(name, slice(start, start + step)) for name in columns), strict=True))
