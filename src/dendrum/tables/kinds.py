"""A file's columns as typed values. `dendrum.schema.kinds` has the rules for those of text."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dendrum.schema import kinds
from dendrum.schema.cell_formats import DASHES, MISSING
from dendrum.tables.file_column import FileColumn

MOST_CLASSES = 20


def find_kind(cells: FileColumn) -> str:
    """The kind that Parquet's type gives a column, or else the one that its text shows."""
    if cells.stores_numbers or cells.stores_dates:
        return "numeric" if cells.stores_numbers else "datetime"
    if pa.types.is_dictionary(cells.array.type):
        return "categorical"
    return "text" if pa.types.is_nested(cells.array.type) else kinds.find_kind(cells)


def missing_words(valued: list[FileColumn]) -> frozenset[str]:
    """Decide which words mean "missing" among categories, from the columns of numbers and dates."""
    used = set().union(*(cells.markers for cells in valued))
    if used == {""}:
        # A file that leaves its gaps empty means something by NA: "no alley", or Namibia.
        return MISSING - {"NA"}
    return MISSING | (used & DASHES)


def is_whole(numbers: np.ndarray) -> bool:
    """Whether numbers are all integers that a float holds exactly."""
    return bool(np.all((numbers == np.floor(numbers)) & (np.abs(numbers) < 2**53)))


def read_values(cells: FileColumn, kind: str, missing: Collection[str]) -> pd.Series:
    """Read a column as a kind. Among categories, the ``missing`` words are gaps."""
    values: Any
    if kind == "text":
        values = cells.text.to_pandas().replace("", None)
    elif kind == "categorical" and pa.types.is_dictionary(cells.array.type):
        values = cells.array.to_pandas()
        values = values.cat.remove_categories(
            values.cat.categories.intersection(cells.cell_format.missing)
        )
    elif kind == "categorical":
        values = cells.categories(missing, (False, True) if cells.is_boolean else ())
    else:
        values = cells.read(kind, may_retype=True)
        if kind == "numeric" and cells.stores_durations:
            values = cells.array.to_pandas()
        elif kind == "numeric" and is_whole(values):
            values = values.astype(np.int64)
        elif (
            kind == "numeric"
            and pa.types.is_integer(cells.array.type)
            and not np.isnan(values).any()
        ):
            values = cells.array.to_numpy()  # Too large for a float.
    return pd.Series(values, name=cells.name)


def reason_to_leave_out(values: pd.Series, kind: str, position: int) -> str | None:
    """Say why a model should not learn from a column, if it shouldn't."""
    name = str(values.name)
    if kinds.is_row_index(name, position):
        return kinds.ROW_INDEX
    if values.isna().all():
        return "empty"
    if kind == "categorical":
        codes = values.cat.codes.where(values.notna()).to_numpy(np.float64)
        return kinds.reason_to_leave_out(name, position, codes, values.cat.categories)
    if values.dtype.kind in "mM":
        return None
    return kinds.reason_to_leave_out(name, position, values.to_numpy())


def find_task(values: pd.Series, kind: str) -> tuple[str, str]:
    """Decide what a target asks for, and say why."""
    present = values.dropna()
    n_distinct = present.nunique()
    if kind == "categorical":
        return "classification", f"it has {n_distinct:,} labels"
    if not is_whole(present.to_numpy(float)):
        return "regression", "it holds fractional numbers"
    span = float(present.max()) - float(present.min())
    # Codes of classes are few, close together and repeated; prices and counts are not.
    are_codes = n_distinct <= min(MOST_CLASSES, len(present) / 2) and span <= 1.5 * MOST_CLASSES
    if are_codes or (n_distinct == 2 and (len(present) > 2 or span == 1)):
        return "classification", f"it holds only {n_distinct} different whole numbers"
    return "regression", f"it holds {n_distinct:,} whole numbers that look like amounts"
