"""``dendrum outliers``: each row's outlier score, and the cells that made it stand out."""

from argparse import Namespace

import numpy as np
import pyarrow as pa

from dendrum._arrays import Floats
from dendrum.cli.files import check_outputs, check_suffix
from dendrum.cli.terminal import is_terminal, show
from dendrum.cli.whole_table import header_of, read_whole, write_cells
from dendrum.estimators.isolation.forest import IsolationForest
from dendrum.evaluation.words import count
from dendrum.tables.options import quote
from dendrum.tables.training import TrainingTable

# An average row scores about this.
_ORDINARY = 0.5
# A column is a reason if it does this share of what the row's first reason does.
_LEAST_SHARE = 0.25
_BLOCK_CELLS = 2**22
_SHOWN_ROWS = 10


def run(flags: Namespace) -> None:
    """Run the command."""
    check_outputs([flags.output], [flags.data])
    check_suffix(flags.output, "CSV", ".csv")
    table = read_whole(flags)
    X = table.frame[list(table.features)]
    added = [f"reason_{rank + 1}" for rank in range(min(flags.reasons, X.shape[1]))]
    if taken := [name for name in ("outlier_score", *added) if name in table.cells]:
        raise ValueError(f"The output would have two columns {quote(taken[0])}. Rename the file's.")
    forest = IsolationForest(n_estimators=flags.trees, n_jobs=flags.jobs, random_state=flags.seed)
    scores = -forest.fit(X).score_samples(X)
    reasons = _find_reasons(forest, table, np.flatnonzero(scores > _ORDINARY), len(added))

    if flags.output or not is_terminal():
        names = header_of(table) or list(table.cells)
        columns = [cells.text for cells in table.cells.values()]
        columns += [pa.array(scores.round(6)).cast(pa.string()), *map(pa.array, reasons.T)]
        write_cells(flags.output, [*names, "outlier_score", *added], columns)
    if flags.output or is_terminal():
        _show_top(table, scores, reasons)
        show()
        done = f"Wrote {count(len(scores), 'row')} to {flags.output}"
        show(done if flags.output else "Add -o FILE to save the score of every row.")


def _find_reasons(
    forest: IsolationForest, table: TrainingTable, rows: np.ndarray, n_reasons: int
) -> np.ndarray:
    """For each of some rows, cells such as ``mass = 9100``, the weightiest first."""
    names, X = list(table.features), table.frame[list(table.features)]
    reasons = np.full((len(X), n_reasons), "", object)
    step = max(_BLOCK_CELLS // len(names), 1)
    for block in (rows[start : start + step] for start in range(0, len(rows), step)):
        savings, gaps = forest.explain(X.iloc[block]), X.iloc[block].isna().to_numpy()
        ranked = np.argsort(-savings, axis=1, kind="stable")[:, :n_reasons]
        sizes = np.take_along_axis(savings, ranked, axis=1)
        matters = (sizes > 0) & (sizes >= _LEAST_SHARE * sizes[:, :1])
        for at, rank in zip(*np.nonzero(matters), strict=True):
            name, row = names[ranked[at, rank]], int(block[at])
            is_gap, cell = gaps[at, ranked[at, rank]], table.cells[name].cell(row)
            reasons[row, rank] = f"{name} is missing" if is_gap else f"{name} = {cell}"
    return reasons


def _show_top(table: TrainingTable, scores: Floats, reasons: np.ndarray) -> None:
    show(f"The rows that stand out most, of {len(scores):,}. An ordinary row scores 0.5 or less.")
    show()
    width = max(len(str(table.lines.max())), len(table.noun))
    show(f"{table.noun.capitalize():>{width}}   Score   Why")
    for row in np.argsort(-scores, kind="stable")[:_SHOWN_ROWS]:
        why = "; ".join(filter(None, reasons[row]))
        show(f"{table.lines[row]:>{width}}   {scores[row]:.3f}   {why}")
