"""Totals and headings among the rows. One whose sums add up is no data. Any other might be."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from dendrum.schema.notices import Notice, Option
from dendrum.tables.body import KEEP_ROWS
from dendrum.tables.file_column import FileColumn

# As in "Subtotal", "North total" and "Total for March".
_NAMES_TOTAL = r"(?i)\b((sub-? ?)?tota+l[es]?|sum|(zwischen)?summe|somme|suma|gesamt)\b"
_TOTAL = r"(?i)^(grand |sub-? ?)?totals?:?$"
# These are common labels too, so they count only in the last rows and nowhere above.
_AVERAGE = r"(?i)^(average|mean|median|sum):?$"
_LAST_ROWS = 3
_FEW_TERMS = 5
_MOST_LISTED = 10


def find_totals(columns: list[FileColumn], amounts: list[FileColumn]) -> np.ndarray:
    """A mask of the rows that hold the sums of others, in some of the ``amounts``.

    Those are the rows labelled as totals, or with no label as in a pivot table, each of the rows
    above or below it, and a first or last row of any label that sums up all the rest.
    """
    totals = np.zeros(len(columns[0].lines), bool)
    if not amounts:
        return totals
    numbers = np.nan_to_num([column.numbers[0] for column in amounts]).T
    suspects = [_rows_like(column, _NAMES_TOTAL) for column in columns]
    gaps = (_rows_like(column, "^$") for column in columns if column not in amounts)
    # One such row, or those among very few others, may add up by chance.
    suspects += [rows for rows in gaps if 2 < rows.sum() < len(rows) / _FEW_TERMS]
    for rows in filter(np.any, suspects):
        totals |= _adding_up(numbers, rows) | _adding_up(numbers[::-1], rows[::-1])[::-1]
    terms = numbers[~totals]
    for end in (0, -1) if len(terms) > _FEW_TERMS else ():
        # Without a label, it takes sums that can't be chance: of many terms, all of one sign, and
        # not of doses that double.
        total, rest = terms[end], np.delete(terms, end, axis=0)
        is_sum = _are_equal(total, rest.sum(axis=0)) & ~_are_equal(total, 2 * rest.max(axis=0))
        is_sum &= (rest.min(axis=0) >= 0) & (np.count_nonzero(rest, axis=0) >= _FEW_TERMS)
        totals[np.flatnonzero(~totals)[end]] |= 3 * is_sum.sum() >= len(amounts)
    return totals


def _adding_up(numbers: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """The labelled rows that sum up the rows since the last such row, or else all above them."""
    rows = np.flatnonzero(labelled)
    above = np.cumsum(np.where(labelled[:, None], 0, numbers), axis=0)[rows]
    since = np.diff(above, axis=0, prepend=0)
    matches = (_are_equal(numbers[rows], since) | _are_equal(numbers[rows], above)).any(axis=1)
    # A category called "Total" may add up by chance now and then, but not most of the time.
    totals = np.zeros(len(labelled), bool)
    totals[rows] = matches & (3 * matches.sum() > 2 * len(rows))
    return totals


def _are_equal(totals: np.ndarray, sums: np.ndarray) -> np.ndarray:
    # Published terms are rounded, so they need not add up exactly.
    return np.abs(totals - sums) < 1e-3 * np.abs(totals)


def describe_totals(column: FileColumn, totals: np.ndarray) -> Notice:
    """The notice for the rows that `find_totals` found."""
    first, *others = column.lines[totals].tolist()
    what = f" and {len(others):,} more, which hold" if others else ", which holds"
    problem = f"Skipped {column.noun} {first}{what} the totals of other rows."
    return Notice("rows_skipped", problem, KEEP_ROWS)


def describe_suspects(columns: list[FileColumn], frame: pd.DataFrame) -> Iterator[Notice]:
    """Point out the rows that are still labelled as totals, or that head others."""
    labels = [column for column in columns if frame[column.name].dtype.kind == "O"]
    totals = np.zeros(len(frame), bool)
    for column in labels:
        averages = _rows_like(column, _AVERAGE)
        are_last = not averages[: max(len(frame) - _LAST_ROWS, _FEW_TERMS)].any()
        totals |= _rows_like(column, _TOTAL) | (averages & are_last)
    if totals.any():
        yield _describe(columns[0], totals, "a total of other rows", "totals of other rows")
    if columns[0] in labels and (headings := _lone_labels(frame) & ~totals).any():
        yield _describe(columns[0], headings, "a heading or a note", "headings or notes")


def _describe(column: FileColumn, rows: np.ndarray, one: str, many: str) -> Notice:
    first, *others = places = column.lines[rows].tolist()
    likeness = f"and {len(others):,} more look like {many}" if others else f"looks like {one}"
    problem = f"{column.noun.capitalize()} {first} {likeness}."
    if len(places) > _MOST_LISTED:
        remedy = "They are read as data, so take them out of the file if they are not."
        return Notice("suspect_rows", problem, remedy)
    skip = Option("skip_lines", ",".join(map(str, places)))
    return Notice("suspect_rows", problem, ("If so, pass ", skip, "."))


def _lone_labels(frame: pd.DataFrame) -> np.ndarray:
    """The few rows that have a label of their own in the first column, and nothing else."""
    labels = frame.iloc[:, 0]
    is_lone = labels.notna().to_numpy() & (frame.shape[1] >= 3)
    for name in frame.columns[1:]:
        if not is_lone.any():
            return is_lone
        is_lone &= frame[name].isna().to_numpy()
    is_lone &= ~labels.isin(labels[~is_lone]).to_numpy()
    return is_lone & (is_lone.mean() < 0.25)


def _rows_like(column: FileColumn, pattern: str) -> np.ndarray:
    is_like = column.cells_like(pattern)
    return column.spread(is_like) if is_like.any() else np.zeros(len(column.lines), bool)
