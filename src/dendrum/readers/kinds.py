"""What a column is: its kind, whether it is worth learning from, and the task it sets."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from dendrum.readers.cells import SAMPLE_SIZE, Cells, level_key
from dendrum.readers.options import flag, kind_flag, quote
from dendrum.readers.parsing import is_date_in_some_order
from dendrum.readers.spelling import CLOCK, DASHES, MISSING, is_amount, is_date, is_month

ROW_INDEX = "saved row index"
MOST_CLASSES = 20

_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)*|__index_level_\d+__|__null_dask_index__")
_COUNTER_NAME = re.compile(r"index|idx|level 0|row ?(names?|num|number)?")
_ID_NAME = re.compile(r"^id\b|\b(id|uuid|guid|identifier)$")
# These also name measurements ("price index"), so they count only if no value repeats.
_SERIAL_NAME = re.compile(
    r"^(index|idx|level 0|row ?(names?|num)?|order|serial|#|\.+1)$"
    r"|\b(no|nr|number|key|code|phone)\.?$|^(p|u|user|customer|cust|order|row|record|item)id$"
)
_DATE_NAME = re.compile(r"\b(date|day|time|timestamp|when|at)\b")
_NOTE_NAME = re.compile(r"\b(comment|note|remark|description|text|message|review)s?$")


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]|\.(?=[A-Za-z])", " ", name).lower()


def find_kind(cells: Cells, stores_types: bool) -> str:
    """Decide between numbers, dates and categories. A few strays don't change the answer."""
    if cells.stores_numbers or cells.stores_dates:
        return "numeric" if cells.stores_numbers else "datetime"
    if pa.types.is_dictionary(cells.array.type):
        return "categorical"
    if pa.types.is_nested(cells.array.type):
        return "text"
    sample = cells.sample
    if not sample:
        return "numeric" if cells.markers <= MISSING | {*cells.spelling.missing} else "categorical"
    # All of them, since seasons such as 2010-11 and 2012-13 are no months.
    if all(map(is_month, sample)) and not cells.dates[1].any():
        return "datetime"
    if 2 * sum(map(is_date, sample)) >= len(sample):
        shaped = [cell for cell in sample if is_date(cell)][:9]
        if 2 * sum(map(is_date_in_some_order, shaped)) >= len(shaped):
            return "datetime"
    # Where numbers have a type of their own, a few numbers stored as text are codes.
    has_numbers = cells.spelling.unit or any(map(is_amount, sample))
    if not has_numbers or (stores_types and len(sample) < SAMPLE_SIZE / 2):
        return "categorical"
    numbers, stray = cells.numbers
    if not stray.any():
        return "numeric"
    strays = cells.text.filter(stray).unique()
    if cells.spelling.decimal is None and all(
        re.fullmatch(r"-?[\d,]+", cell.strip()) and is_amount(cell.strip())
        for cell in strays[:20].to_pylist()
    ):
        return "numeric"  # Such as 1,234: reading it will ask for the decimal mark.
    readable = numbers[~np.isnan(numbers)]
    are_rare = stray.sum() <= max(1, 0.05 * len(readable)) < len(readable)
    are_markers = len(pd.unique(readable)) > 15 * len(strays)
    return "numeric" if are_rare or are_markers else "categorical"


def missing_words(valued: list[Cells]) -> frozenset[str]:
    """Decide which words mean "missing" among categories, from the columns of numbers and dates."""
    used = set().union(*(cells.markers for cells in valued))
    if used == {""}:
        # A file that leaves its gaps empty means something by NA: "no alley", or Namibia.
        return MISSING - {"NA"}
    return MISSING | (used & DASHES)


def is_whole(numbers: np.ndarray) -> bool:
    """Whether numbers are all integers that a float holds exactly."""
    return bool(np.all((numbers == np.floor(numbers)) & (np.abs(numbers) < 2**53)))


def zero_padded(cells: Cells) -> str | None:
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
    name = _words(str(values.name))
    is_id, is_serial = _ID_NAME.search(name), _SERIAL_NAME.search(name)
    if kind == "datetime" or (kind == "numeric" and np.any(present.to_numpy() % 1)):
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


def doubts(cells: Cells, values: pd.Series, kind: str) -> Iterator[str]:
    """Say what a user might not expect about the way in which a column was read."""
    column = f"Column {quote(cells.name)}"
    as_categories = kind_flag(cells.name, "categorical")
    if kind == "numeric":
        if cells.spelling.unit == CLOCK:
            yield f"{column} is read as numbers, so that 1:30 is 1.5."
        elif cells.spelling.unit:
            yield f"{column} is read as numbers, without the {quote(cells.spelling.unit)}."
        elif code := zero_padded(cells):
            yield f"{column} is read as numbers. If {code} is a code, pass {as_categories}."
        elif _may_be_serial_dates(cells.name, values):
            yield f"{column} is read as numbers, though they may be a spreadsheet's dates."
    if kind != "categorical" or pa.types.is_dictionary(cells.array.type):
        return
    if 2 * sum(map(is_amount, cells.sample)) >= len(cells.sample) > 0 and cells.numbers[1].any():
        row = int(cells.numbers[1].argmax())
        yield (
            f"{column} is read as categories, because of cells such as {cells.show(row)}. "
            f"If that means missing, pass {flag('missing', cells.cell(row))}."
        )
    seen: dict[object, str] = {}
    for level in map(str, values.cat.categories[:1000]):
        if (twin := seen.setdefault(level_key(level), level)) != level:
            yield f"{column} has both {quote(twin)} and {quote(level)}, as separate categories."
            break


def _may_be_serial_dates(name: str, values: pd.Series) -> bool:
    """Whether numbers could count days from 1900, as spreadsheets do."""
    if _DATE_NAME.search(_words(name)):
        return bool(20_000 < values.min() <= values.max() < 70_000)
    # With no hint from the name, only the years 2000 to 2036, which few amounts stay within.
    return bool(36_526 <= values.min() <= values.max() < 50_000) and values.nunique() >= 10


def suspect_marker(frame: pd.DataFrame) -> Iterator[str]:
    """Point out a number such as -999 that lies far below the rest of its columns."""
    suspects: dict[int, list[str]] = {}
    for name, column in frame.items():
        if column.dtype.kind in "if" and (low := column.min()) <= -99 and low % 1 == 0:
            rest = column[column > low]
            if (column == low).sum() > 1 and rest.min() > low / 2:
                suspects.setdefault(int(low), []).append(str(name))
    for low, names in suspects.items():
        more = f" and {len(names) - 1} more" if len(names) > 1 else ""
        yield (
            f"{low} lies far below the other values of column {quote(names[0])}{more}. "
            f"If it means missing, pass {flag('missing', str(low))}."
        )
