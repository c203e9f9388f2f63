"""The column to predict: finding it, and reading it as labels or as amounts."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from dendrum._parameters import check_choice
from dendrum.schema.cell_formats import tidy
from dendrum.schema.naming import name_words
from dendrum.schema.notices import InputError, Notice, Option, Words, either
from dendrum.tables import ambiguities
from dendrum.tables.blocks import HEAD_ROWS
from dendrum.tables.body import Notify
from dendrum.tables.file_column import FileColumn
from dendrum.tables.options import as_kind, find_column, fold_name, quote
from dendrum.tables.values import is_whole, read_labels, read_values

_MOST_CLASSES, _MOST_SPARSE_CODES = 20, 10
_CODE_NAME = re.compile(r"\b(code|status|class|label|category|type)$")


class Target(NamedTuple):
    """The column to predict, with its gaps, and the task that it sets and why."""

    name: str
    values: pd.Series
    task: str
    reason: str


def find_target(columns: list[FileColumn], key: str | int, has_header: bool) -> str:
    """The name of the column that the user means."""
    names = [cells.name for cells in columns]
    try:
        return names[find_column(names, key)]
    except ValueError as error:
        problem = str(error)
    remedy: Words = ()
    if line := _find_name_below(columns, str(key)):
        skip = Option("skip", line - 1)
        remedy = (f"If the table starts on {columns[0].noun} {line}, pass ", skip, ".")
    elif len(names) == 1:
        remedy = ("If the file has more than one, pass ", Option("separator"), ".")
        remedy += (" If there is text above the table, pass ", Option("skip"), ".")
    elif not has_header:
        no_header = "The file seems to have no header, so give a position, such as -1 for the last "
        remedy = (
            no_header,
            "column, or pass ",
            *either(Option("header", True), Option("skip")),
            ".",
        )
    raise InputError("no_such_column", problem, remedy)


def _find_name_below(columns: list[FileColumn], name: str) -> int | None:
    """The last line near the top with this name as a cell, or as a word in a lone column."""
    for row in reversed(range(min(HEAD_ROWS, len(columns[0].lines)))):
        cells = [column.cell(row) for column in columns if column.sample]
        words = cells[0].split() if len(cells) == 1 else cells
        if not name.lstrip("-").isdigit() and fold_name(name) in map(fold_name, words):
            return int(columns[0].lines[row])
    return None


def read_target(
    cells: FileColumn, kind: str, task: str | None, missing: Collection[str], notify: Notify
) -> Target:
    """Read the target, and decide the task unless it is given."""
    if task is not None:
        check_choice("task", task, ("classification", "regression"))
    name = cells.name
    if kind in ("text", "ignored"):
        raise ValueError(f"The target {quote(name)} can't be dropped, or hold free text or lists.")
    if kind == "datetime":
        remedy = (
            "Choose another, or pass ",
            as_kind(name, "categorical"),
            " to treat it as labels.",
        )
        raise InputError("target_of_dates", f"The target {quote(name)} holds dates.", remedy, name)
    if task == "regression" and kind == "categorical" and np.isnan(cells.numbers[0]).all():
        row = int(cells.numbers[1].argmax())
        raise ValueError(f"A regression needs numbers, but {quote(name)} has {cells.show(row)}.")
    if kind == "categorical" and task != "regression":
        values = _spell_booleans(cells, read_labels(cells, missing, notify))
    else:
        values = read_values(cells, "numeric", missing)
    if values.isna().all():
        raise ValueError(f"The target {quote(name)} has no values.")
    if values.dtype.kind == "m":
        values = pd.Series(cells.read("numeric"), name=name)
    if values.dtype.kind in "if" and task != "classification" and not cells.is_declared:
        _refuse_marker(cells, values)
    task, reason = (task, "as asked") if task else _find_task(cells, values)
    if task == "regression":
        for notice in ambiguities.describe_numbers(cells, values):
            notify(notice)
    elif kind != "categorical":
        values = _as_labels(cells, values, missing, notify)
    return Target(name, values, task, reason)


def _refuse_marker(cells: FileColumn, values: pd.Series) -> None:
    """A tree can set -999 aside in a feature, but in the target it would drag every mean down."""
    if marker := ambiguities.find_marker(values):
        rows = (values == marker).to_numpy()
        remedies = either(
            (Option("missing", [str(marker)]), " if it means missing"),
            (as_kind(cells.name, "numeric"), " if it is a real value"),
        )
        raise InputError(
            "suspect_marker",
            f"The target {quote(cells.name)} has {marker}, far from its other values, in "
            f"{rows.sum():,} row(s), first on {cells.noun} {cells.lines[rows.argmax()]}.",
            ("Pass ", *remedies, "."),
            cells.name,
        )


def _find_task(cells: FileColumn, values: pd.Series) -> tuple[str, str]:
    """Decide what a target asks for, and say why."""
    if values.dtype.kind == "O":
        return "classification", f"it has {values.nunique():,} labels"
    if cells.cell_format.time:
        return "regression", "it holds times"
    numbers, counts = np.unique(values.dropna().to_numpy(float), return_counts=True)
    if not is_whole(numbers):
        return "regression", "it holds fractional numbers"
    if _are_codes(cells, numbers, counts):
        return "classification", f"it holds only {len(numbers)} different whole numbers"
    return "regression", f"it holds {len(numbers):,} whole numbers that look like amounts"


def _are_codes(cells: FileColumn, numbers: np.ndarray, counts: np.ndarray) -> bool:
    """Whether some whole numbers, each in so many rows, stand for classes."""
    n_rows, span = counts.sum(), np.ptp(numbers)
    if len(numbers) == 2 and (n_rows > 2 or span == 1):
        return True
    if len(numbers) > min(_MOST_CLASSES, n_rows / 2):
        return False
    if span <= 1.5 * _MOST_CLASSES or _CODE_NAME.search(name_words(cells.name)):
        return True
    # Far apart, as 200, 404 and 500 are. Prices are round or have a unit, and counts start low.
    are_amounts = cells.cell_format.unit or not (numbers % 10).any() or {0, 1, 2} <= set(numbers)
    all_repeat = n_rows >= 5 * len(numbers) and np.count_nonzero(counts == 1) <= 1
    return len(numbers) <= _MOST_SPARSE_CODES and bool(all_repeat) and not are_amounts


def _spell_booleans(cells: FileColumn, values: pd.Series) -> pd.Series:
    """Spell true and false as the file does, so that predictions can be set beside it."""
    if not cells.is_boolean or cells.array.type == pa.bool_():
        return values
    spelt = {cell.lower() == "true": cell for cell in reversed(cells.sample)}
    return values.cat.rename_categories(spelt)


def _as_labels(
    cells: FileColumn, values: pd.Series, missing: Collection[str], notify: Notify
) -> pd.Series:
    """Numbers as classes. Labels such as 0.5, 007, "3 stars" and None stay text."""
    nones = {"None", "none"}
    is_padded = any(cell[0] == "0" and cell[1:].isdigit() for cell in cells.sample)
    is_plain = not (is_padded or cells.cell_format.unit or cells.markers & nones)
    if is_plain and is_whole(values.dropna().to_numpy(float)):
        return values.astype("Int64" if values.isna().any() else np.int64)
    invalid = cells.text.filter(cells.invalid("numeric")).unique().to_pylist()
    gaps = {"nan", *missing, *cells.markers, *map(tidy, invalid)} - nones
    values = read_values(cells, "categorical", gaps)
    if "None" in values.cat.categories:
        remedy = ("If it means missing, pass ", Option("missing", ["None"]), ".")
        notify(Notice("suspect_marker", "'None' is a label.", remedy, cells.name))
    return values
