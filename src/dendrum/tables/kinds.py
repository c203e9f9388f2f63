"""What a column is: its kind, whether it is worth learning from, and the task it sets."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dendrum.schema.cell_formats import DASHES, MISSING, is_amount, is_date, is_month
from dendrum.schema.naming import is_id_name, name_words, names_subjects
from dendrum.schema.parsing import is_date_in_some_order
from dendrum.schema.text import SAMPLE_SIZE
from dendrum.tables.file_column import FileColumn

ROW_INDEX = "saved row index"
MOST_CLASSES = 20

_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)*|__index_level_\d+__|__null_dask_index__")
_COUNTER_NAME = re.compile(r"index|idx|level 0|row ?(names?|num|number)?")
# These also name measurements ("price index"), so they count only if no value repeats.
_SERIAL_NAME = re.compile(
    r"^(index|idx|level 0|row ?(names?|num)?|order|serial|#|\.+1)$"
    r"|\b(no|nr|number|key|code|phone)\.?$|^(p|u|user|customer|cust|order|row|record|item)id$"
)
_NOTE_NAME = re.compile(r"\b(comment|note|remark|description|text|message|review)s?$")
_LEADING_NUMBER = re.compile(r"[-+<>~\u2264\u2265$€£(]? ?\.?\d")


def find_kind(cells: FileColumn, stores_types: bool) -> str:
    """Decide between numbers, dates and categories. A few stray cells don't change the answer."""
    if cells.stores_numbers or cells.stores_dates:
        return "numeric" if cells.stores_numbers else "datetime"
    if pa.types.is_dictionary(cells.array.type):
        return "categorical"
    if pa.types.is_nested(cells.array.type):
        return "text"
    sample = cells.sample
    if not sample:
        return (
            "numeric" if cells.markers <= MISSING | {*cells.cell_format.missing} else "categorical"
        )
    # All of them, since seasons such as 2010-11 and 2012-13 are no months.
    if all(map(is_month, sample)) and not cells.dates[1].any():
        return "datetime"
    if 2 * sum(map(is_date, sample)) >= len(sample):
        shaped = [cell for cell in sample if is_date(cell)][:9]
        if 2 * sum(map(is_date_in_some_order, shaped)) >= len(shaped):
            return "datetime"
    # Where numbers have a type of their own, a few numbers stored as text are codes.
    has_numbers = cells.cell_format.unit or cells.cell_format.time or any(map(is_amount, sample))
    is_stored_text = stores_types and not pa.types.is_time(cells.array.type)
    if not has_numbers or (is_stored_text and len(sample) < SAMPLE_SIZE / 2):
        return "categorical"
    if cells.cell_format.decimal is None and any("," in cell for cell in sample):
        # 1,234 is a number with either mark. Reading the column will ask which it is.
        cells = cells.with_decimal(".")
    numbers, invalid = cells.numbers
    if not invalid.any():
        return "numeric"
    strays = cells.text.filter(invalid).unique()
    if _are_labels(cells, strays):
        return "categorical"
    readable = numbers[~np.isnan(numbers)]
    are_rare = invalid.sum() <= max(1, 0.05 * len(readable)) < len(readable)
    are_markers = len(pd.unique(readable)) > 15 * len(strays)
    return "numeric" if are_rare or are_markers or _are_measurements(cells) else "categorical"


def _are_labels(cells: FileColumn, strays: pa.Array) -> bool:
    """Whether strays such as "15A" among IDs, or "10+ years" on a short scale, are labels too."""
    is_scale = len(cells.distinct) <= MOST_CLASSES and cells.cell_format.unit.isalpha()
    have_digits = pc.all(pc.match_substring_regex(strays, r"\d")).as_py()
    return have_digits and (is_scale or names_subjects(cells.name))


def _are_measurements(cells: FileColumn) -> bool:
    """Whether cells that are too varied for categories are amounts, some with a note or a range.

    As categories they would be ignored, as if they were identifiers.
    """
    numbers, invalid = cells.numbers
    n_numbers, n_invalid = int(np.sum(~np.isnan(numbers))), int(invalid.sum())
    is_varied = len(cells.distinct) >= 10 and 2 * len(cells.distinct) > n_numbers + n_invalid
    if not is_varied or is_named_as_id(cells.name) or n_invalid > n_numbers:
        return False
    strays = cells.text.filter(invalid).unique()[:SAMPLE_SIZE].to_pylist()
    return 4 * n_invalid <= n_numbers or all(starts_with_number(cell.strip()) for cell in strays)


def is_named_as_id(name: str) -> bool:
    """Whether a name is like "customer_id" or "invoice no"."""
    return is_id_name(name) or bool(_SERIAL_NAME.search(name_words(name)))


def starts_with_number(cell: str) -> bool:
    """Whether a cell is like "123456 p", "2100 - 2850" or "<5"."""
    return bool(_LEADING_NUMBER.match(cell))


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


def zero_padded(cells: FileColumn) -> str | None:
    """Return a cell like 007, if the column has one."""
    return next((cell for cell in cells.sample if re.fullmatch(r"0\d\d+", cell)), None)


def is_row_index(name: str, position: int) -> bool:
    """Whether a name is what pandas, R or a spreadsheet leaves above a saved row index."""
    return bool(_INDEX_NAME.fullmatch(name)) or (position == 0 and name.startswith("Unnamed: "))


def reason_to_ignore(values: pd.Series, kind: str) -> str | None:
    """Say why a model should not learn from a column, if it shouldn't."""
    present = values.dropna()
    if present.empty:
        return "empty"
    name = name_words(str(values.name))
    is_id, is_serial = is_id_name(str(values.name)), _SERIAL_NAME.search(name)
    if values.dtype.kind in "mM" or (kind == "numeric" and np.any(present.to_numpy() % 1)):
        return None
    if kind == "numeric":
        numbers = present.to_numpy()
        # Tables that were stacked count afresh now and then, so the name has to vouch for it.
        share = 0.8 if _COUNTER_NAME.fullmatch(name) else 1
        if len(numbers) >= 10 and numbers[0] in (0, 1) and np.mean(np.diff(numbers) == 1) >= share:
            return "identifier" if is_id else ROW_INDEX
        if not (is_id or is_serial):
            return None
    n_distinct = present.nunique()
    mostly_distinct, all_distinct = 2 * n_distinct > len(present), n_distinct == len(present)
    if n_distinct > 2 and ((is_id and mostly_distinct) or (is_serial and all_distinct)):
        return "identifier"
    if kind == "numeric":
        return None
    words = np.mean([len(str(level).split()) for level in values.cat.categories[:1000]])
    if (mostly_distinct and n_distinct >= 30) or (all_distinct and n_distinct >= 10):
        return "free text" if words >= 2 else "identifier"
    return "free text" if words >= 4 and _NOTE_NAME.search(name) else None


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
