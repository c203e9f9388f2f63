"""Notices about rows that sum up other rows. They look like data, so they are never left out."""

from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from dendrum.readers.columns import FileColumn
from dendrum.readers.options import flag

_TOTAL = r"(?i)^(grand |sub-? ?)?totals?:?$"
# These are common labels too, so they count only in the last rows and nowhere above.
_AVERAGE = r"(?i)^(average|mean|median|sum):?$"
_LAST_ROWS = 3
_FEW_TERMS = 5
_MOST_LISTED = 10


def summary_doubts(
    columns: list[FileColumn], frame: pd.DataFrame, ignored: Collection[str]
) -> Iterator[str]:
    """Point out rows that are labelled as totals, or that hold the sums of the other rows."""
    lines, noun = columns[0].lines, columns[0].noun
    kinds = {name: dtype.kind for name, dtype in frame.dtypes.items()}
    amounts = [name for name, kind in kinds.items() if kind in "if" and name not in ignored]
    rows = _rows_of_sums([frame[name] for name in amounts])
    for column in columns:
        if kinds[column.name] == "O":
            rows.update(_labelled_rows(column))
    if not rows:
        return
    places = lines[sorted(rows)].tolist()
    more = f" and {len(rows) - 1:,} more look like totals" if len(rows) > 1 else ""
    notice = f"{noun.capitalize()} {places[0]}{more or ' looks like a total'} of other rows."
    if len(rows) > _MOST_LISTED:
        yield f"{notice} They are read as data, so take them out of the file if they are not."
    else:
        yield f"{notice} If so, pass {flag('skip_lines', ','.join(map(str, places)))}."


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
