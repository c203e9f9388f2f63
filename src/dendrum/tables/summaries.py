"""Notices about totals and headings among the rows. They could be data, so they are kept."""

from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from dendrum.tables.file_column import FileColumn
from dendrum.tables.options import flag

_TOTAL = r"(?i)^(grand |sub-? ?)?totals?:?$"
# These are common labels too, so they count only in the last rows and nowhere above.
_AVERAGE = r"(?i)^(average|mean|median|sum):?$"
_LAST_ROWS = 3
_FEW_TERMS = 5
_MOST_LISTED = 10


def summary_doubts(
    columns: list[FileColumn], frame: pd.DataFrame, ignored: Collection[str]
) -> Iterator[str]:
    """Point out rows that are labelled as totals, hold the sums of the others, or head them."""
    kinds = {name: dtype.kind for name, dtype in frame.dtypes.items()}
    amounts = [name for name, kind in kinds.items() if kind in "if" and name not in ignored]
    totals = _rows_of_sums([frame[name] for name in amounts])
    for column in columns:
        if kinds[column.name] == "O":
            totals.update(_labelled_rows(column))
    if totals:
        yield _describe(columns[0], totals, "a total of other rows", "totals of other rows")
    if kinds[columns[0].name] == "O" and (headings := _lone_labels(frame) - totals):
        yield _describe(columns[0], headings, "a heading or a note", "headings or notes")


def _describe(column: FileColumn, rows: set[int], one: str, many: str) -> str:
    places = column.lines[sorted(rows)].tolist()
    likeness = f"and {len(rows) - 1:,} more look like {many}" if places[1:] else f"looks like {one}"
    notice = f"{column.noun.capitalize()} {places[0]} {likeness}."
    if len(rows) > _MOST_LISTED:
        return f"{notice} They are read as data, so take them out of the file if they are not."
    return f"{notice} If so, pass {flag('skip_lines', ','.join(map(str, places)))}."


def _lone_labels(frame: pd.DataFrame) -> set[int]:
    """The few rows that have a label of their own in the first column, and nothing else."""
    if frame.shape[1] < 3:
        return set()
    labels = frame.iloc[:, 0]
    is_lone = labels.notna().to_numpy(copy=True)
    for name in frame.columns[1:]:
        is_lone &= frame[name].isna().to_numpy()
        if not is_lone.any():
            return set()
    is_lone &= ~labels.isin(labels[~is_lone]).to_numpy()
    return set(np.flatnonzero(is_lone).tolist()) if is_lone.mean() < 0.25 else set()


def _rows_of_sums(columns: list[pd.Series]) -> set[int]:
    """The row that holds the sum of all the others in at least a third of the columns."""
    votes = Counter[int]()
    for column in columns:
        values = column.to_numpy(np.float64, na_value=0)
        row = int(values.argmax())
        # Published terms are rounded, so they need not add up exactly.
        is_sum = abs(values.sum() - 2 * values[row]) < 1e-3 * values[row]
        votes[row] += bool(is_sum and values.min() >= 0 and np.count_nonzero(values) > _FEW_TERMS)
    return {row for row, count in votes.items() if 3 * count >= len(columns)}


def _labelled_rows(column: FileColumn) -> list[int]:
    def rows_like(pattern: str) -> np.ndarray:
        is_like = np.asarray(pc.match_substring_regex(column.distinct, pattern))
        return np.flatnonzero(column.spread(is_like) if is_like.any() else ())

    averages = rows_like(_AVERAGE)
    are_last = (averages >= max(len(column.lines) - _LAST_ROWS, _FEW_TERMS)).all()
    return [*rows_like(_TOTAL).tolist(), *(averages.tolist() if are_last else ())]
