"""A file's columns as typed values. `dendrum.schema.kinds` has the rules for those of text."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dendrum.schema import kinds
from dendrum.schema.cell_formats import DASHES, MISSING
from dendrum.schema.levels import LevelFinder, without_case_variants
from dendrum.schema.vectors import Factor
from dendrum.tables.ambiguities import describe_labels
from dendrum.tables.body import Notify
from dendrum.tables.file_column import FileColumn

# Beside such codes, NA is North America or Namibia.
_CAPITAL_CODE = re.compile("(?!(YES|TRUE|FALSE|LOW|HIGH|MALE)$)[A-Z]{2,5}")


def find_kind(cells: FileColumn) -> str:
    """The kind that Parquet's type gives a column, or else the one that its text shows."""
    if cells.stores_numbers or cells.stores_dates:
        return "numeric" if cells.stores_numbers else "datetime"
    if pa.types.is_dictionary(cells.array.type):
        return "categorical"
    return "ignored" if pa.types.is_nested(cells.array.type) else kinds.find_kind(cells)


def missing_words(cells: FileColumn, markers: Collection[str]) -> frozenset[str]:
    """The words that mean "missing" in a category, if numbers and dates have these ``markers``."""
    codes = list(map(_CAPITAL_CODE.fullmatch, cells.sample))
    among_codes = "NA" not in markers and bool(codes) and all(codes)
    # A file that leaves its gaps empty means something by NA too, such as "no alley".
    has_label = among_codes or set(markers) == {""}
    return (MISSING | DASHES.intersection(markers)) - ({"NA"} if has_label else set())


def is_whole(numbers: np.ndarray) -> bool:
    """Whether numbers are all integers that a float holds exactly."""
    return bool(np.all((numbers == np.floor(numbers)) & (np.abs(numbers) < 2**53)))


def read_values(cells: FileColumn, kind: str, missing: Collection[str]) -> pd.Series:
    """Read a column as a kind. Among categories, the ``missing`` words are gaps."""
    values: Any
    if kind in ("text", "ignored"):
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
        if kind == "datetime":
            values = cells.with_zones(values)
        elif cells.stores_durations:
            values = cells.array.to_pandas()
        elif is_whole(values):
            values = values.astype(np.int64)
        elif pa.types.is_integer(cells.array.type) and not np.isnan(values).any():
            values = cells.array.to_numpy()  # Too large for a float.
    return pd.Series(values, name=cells.name)


def read_labels(cells: FileColumn, missing: Collection[str], notify: Notify) -> pd.Series:
    """Read a category. Unless it is declared, words such as "Yes" and "yes" become one label."""
    values = read_values(cells, "categorical", missing)
    if cells.is_declared or pa.types.is_dictionary(cells.array.type):
        return values
    labels, merged = values.cat.categories.tolist(), {}
    levels = without_case_variants(Factor(values.cat.codes.to_numpy(), labels), tuple(labels))
    if len(levels) < len(labels):
        finder = LevelFinder(levels)
        merged = {old: levels[finder.find(old)] for old in labels if old not in finder.codes}
        values = values.map(lambda label: merged.get(label, label), "ignore").astype("category")
    for notice in describe_labels(cells, values, merged):
        notify(notice)
    return values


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
    if kind == "datetime" or values.dtype.kind == "m":
        return None
    return kinds.reason_to_leave_out(name, position, values.to_numpy())
