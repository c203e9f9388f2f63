"""``dendrum impute``: a copy of a table with its gaps filled.

Each gap gets a copy of the known cell of its column that is nearest to the prediction. So a fill
is written as the file writes its values, whatever their units, decimals or form of date.
"""

from argparse import Namespace
from pathlib import Path

import numpy as np
import pyarrow as pa

from dendrum._arrays import Floats, Longs
from dendrum._files import atomic_write
from dendrum.cli.files import check_outputs, check_suffix
from dendrum.cli.terminal import harmless, show, show_table
from dendrum.cli.whole_table import header_of, read_whole, write_cells
from dendrum.estimators.imputation.imputer import ForestImputer
from dendrum.evaluation.words import count, percent
from dendrum.model.holder import record_of
from dendrum.tables.training import TrainingTable


def run(flags: Namespace) -> None:
    """Run the command."""
    check_outputs([flags.output], [flags.data])
    suffix = flags.output.suffix.lower()
    as_parquet = suffix == flags.data.suffix.lower() == ".parquet"
    if not as_parquet and ".tsv" not in map(str.lower, flags.output.suffixes):
        check_suffix(flags.output, "CSV", ".csv")
    if not (flags.target or flags.no_target):
        raise ValueError(
            "Pass --target COLUMN if a model will be trained on this table, or else --no-target. "
            "Gaps that are filled from the target give its answers away."
        )
    table = read_whole(flags, flags.target)
    X = table.frame[list(table.features)]
    settings = {"donors": flags.donors, "n_jobs": flags.jobs, "random_state": flags.seed}
    imputer = ForestImputer({"n_estimators": flags.trees}, skip_complete=True, **settings).fit(X)
    record = record_of(imputer)
    before, after = (record.schema.encode(one).T for one in (X, imputer.transform(X)))
    sources = dict(zip(table.features, map(_nearest_known, before, after), strict=True))

    columns = {name: one.array if as_parquet else one.text for name, one in table.cells.items()}
    columns |= {name: columns[name].take(rows) for name, rows in sources.items()}
    if as_parquet:
        from pyarrow.parquet import read_schema, write_table

        with atomic_write(flags.output) as file:
            write_table(pa.table(columns, metadata=read_schema(flags.data).metadata), file)
    else:
        separator = _choose_separator(flags.output, table.layout["separator"])
        write_cells(flags.output, header_of(table), list(columns.values()), separator)
    n_gaps = np.isnan(before).sum(axis=1)
    _show_errors(table, n_gaps, record.errors)
    show(f"Filled {count(int(n_gaps.sum()), 'gap')}, and wrote the table to {flags.output}")


def _nearest_known(before: Floats, after: Floats) -> Longs:
    """For each row of a column, the row to copy: itself, unless it is a gap."""
    sources, gaps = np.arange(len(before)), np.isnan(before)
    values, firsts = np.unique(before[~gaps], return_index=True)
    nearest = np.searchsorted(values[:-1] / 2 + values[1:] / 2, after[gaps])
    sources[gaps] = np.flatnonzero(~gaps)[firsts[nearest]]
    return sources


def _choose_separator(path: Path, original: str | None) -> str:
    if ".tsv" in map(str.lower, path.suffixes):
        return "\t"
    return original if original in (";", "|") else ","


def _show_errors(table: TrainingTable, n_gaps: Longs, errors: Floats) -> None:
    rows = [["Column", "Gaps", "On hidden cells"]]
    for (name, kind), gaps, error in zip(table.features.items(), n_gaps, errors, strict=True):
        if gaps:
            is_level = kind == "categorical"
            score = f"{percent(1 - error)} right" if is_level else f"R² {1 - error:z.3f}"
            rows.append([harmless(name), f"{gaps:,}", score])
    if len(rows) > 1:
        show_table(rows)
        show()
