"""What a column is. A file, a data frame, a dict and an array of text all go by these rules.

`find_kind` tells numbers and dates from categories, in a column of text. `reason_to_leave_out`
finds the columns that a model could only memorise. Neither is asked about a declared column.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from dendrum.schema.cell_formats import (
    MISSING,
    find_affix,
    is_amount,
    is_date,
    is_like_unit,
    is_month,
    sample_of,
    tidy,
)
from dendrum.schema.cells import Level, decoded
from dendrum.schema.naming import is_id_name, name_words, names_subjects
from dendrum.schema.parsing import date_orders
from dendrum.schema.times import holds_times
from dendrum.schema.vectors import Kind

if TYPE_CHECKING:
    from dendrum.schema.text import TextColumn

# Why a column is left out.
ROW_INDEX, IDENTIFIER, FREE_TEXT = "saved row index", "identifier", "free text"
ON_REQUEST, DECLARED_TEXT = "dropped on request", "declared as text"
# AutoForest uses the columns that other models leave out for these.
TEXT_REASONS = (FREE_TEXT, DECLARED_TEXT)

# A short scale has at most this many steps.
MOST_STEPS = 20
_FEW_ROWS, _MANY_LEVELS = 10, 30
_LONGEST_VALUE = 80
_DIGIT = re.compile(r"\d")
_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)*|__index_level_\d+__|__null_dask_index__")
_COUNTER_NAME = re.compile(r"index|idx|level 0|row ?(names?|num|number)?")
# The other names that say no more than "this row", and those that a file without a header gets.
_LINE_NAME = re.compile(
    r"column \d+|#|\.+1|order|"
    r"(s|sl|sr|serial|line|record|case|obs|sample|invoice|order)?\.? ?(no|nr|num|number)?\.?"
)
# These also name measurements ("price index"), so they count only if no value repeats.
_SERIAL_NAME = re.compile(
    r"^(index|idx|level 0|row ?(names?|num)?|order|serial|#|\.+1)$"
    r"|\b(no|nr|number|key|code|phone)\.?$|^(p|u|user|customer|cust|order|row|record|item)id$"
)
# A "Reynolds number" may be a measure, but these are numbered only to tell them apart.
_RECORD_NAME = re.compile(
    r"\b(account|acct|application|booking|card|claim|contract|emp|employee|invoice|loan|member"
    r"|order|policy|receipt|record|ref|reference|serial|student|ticket|transaction|key"
    r"|case|id|identification|item|licen[cs]e|mobile|part|passport|(tele)?phone|registration"
    r"|roll|security|tracking)\b|id$"
)
# Any name that may mark numbers as an index or an identifier has one of these in it, or is one
# of the initials for "serial".
_PARTS_OF_ROW_NAMES = (
    *("id", "index", "unnamed", "level", "row", "order", "serial", "#", ".1", "no", "nr", "num"),
    *("key", "code", "phone", "column", "line", "record", "case", "obs", "sample", "invoice"),
)
_INITIALS = ("", "s", "sl", "sr")
_NOTE_NAME = re.compile(r"\b(comment|note|remark|description|text|message|review)s?$")
_LEADING_NUMBER = re.compile(r"[-+<>~\u2264\u2265$€£(]? ?\.?\d")
_OPEN_END = re.compile(r"^[<>\u2264\u2265]=? ?\d|\d ?(\+|plus|(or )?more)")
_ADDRESS = re.compile(r"[^@\s]+@[^@\s.]+\.[^@\s]+")
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_LETTERS_IN_UNSPACED_WORD = 3


def find_kind(cells: "TextColumn") -> Kind:
    """Decide between numbers, dates and categories. A few invalid cells don't change the answer."""
    sample, style = cells.sample, cells.cell_format
    if not sample:
        return "numeric" if cells.markers <= {*MISSING, *style.missing} else "categorical"
    # All of them, since seasons such as 2010-11 and 2012-13 are no months.
    if all(map(is_month, sample)) and not cells.invalid("datetime").any():
        return "datetime"
    if 2 * sum(map(is_date, sample)) >= len(sample):
        shaped = [cell for cell in sample if is_date(cell)][:9]
        if 2 * sum(bool(date_orders(cell)) for cell in shaped) >= len(shaped):
            return "datetime"
    if not (style.unit or style.time or any(map(is_amount, sample))) or find_code(cells):
        return "categorical"
    if style.decimal is None and any("," in cell for cell in sample):
        # 1,234 is a number with either mark. Reading the column will ask which it is.
        cells = cells.with_decimal(".")
    return "numeric" if _holds_numbers(cells) else "categorical"


def may_hold_values(cells: Sequence[object]) -> bool:
    """Whether some distinct cells could be numbers or dates: a quick test before `find_kind`."""
    texts = (str(decoded(cell)) for cell in cells[:: len(cells) // _FEW_ROWS + 1])
    sample = [tidy(text[:_LONGEST_VALUE]) for text in texts if _DIGIT.search(text)]
    if not sample:
        return False
    if any(is_amount(cell) or is_date(cell) or is_month(cell) for cell in sample):
        return True
    return holds_times(sample) or is_like_unit(find_affix(sample))


def find_code(cells: "TextColumn") -> str | None:
    """A cell that shows a column's digits to be codes: 007, or one that a float would round."""
    if not all(cell.isalnum() for cell in cells.sample) or cells.cell_format.unit:
        return None
    suspects = cells.distinct.filter(cells.cells_like(r"^(0\d+|\d{16,})$")).to_pylist()
    suspects = sorted(set(suspects) - {*cells.cell_format.missing})
    if suspects and suspects[0][0] == "0":
        return str(suspects[0])
    return next((one for one, other in pairwise(suspects) if float(one) == float(other)), None)


def _holds_numbers(cells: "TextColumn") -> bool:
    numbers, is_invalid = cells.numbers
    if not is_invalid.any():
        return True
    invalid, n_invalid = cells.cells_in(is_invalid), int(is_invalid.sum())
    if _are_labels(cells, invalid):
        return False
    readable = numbers[~np.isnan(numbers)]
    are_rare = n_invalid <= max(1, 0.05 * len(readable)) < len(readable)
    are_markers = len(np.unique(readable)) > 15 * len(invalid)
    if are_rare or are_markers:
        return True
    # Cells that are too varied for categories are amounts, some with a note or a range.
    is_varied = len(cells.distinct) >= 10 and 2 * len(cells.distinct) > len(readable) + n_invalid
    if not is_varied or is_named_as_id(cells.name) or n_invalid > len(readable):
        return False
    return 4 * n_invalid <= len(readable) or all(map(starts_with_number, sample_of(invalid)))


def _are_labels(cells: "TextColumn", invalid: list[str]) -> bool:
    """Whether cells such as "15A" among IDs, or "10+" on a short scale, are labels too."""
    if not all(re.search(r"\d", cell) for cell in invalid):
        return False
    is_scale = cells.cell_format.unit.isalpha() or all(map(_OPEN_END.search, invalid))
    return (is_scale and len(cells.distinct) <= MOST_STEPS) or names_subjects(cells.name)


def may_name_rows(names: Sequence[str]) -> list[int]:
    """The positions of the few names that `reason_to_leave_out` could hold against numbers."""
    names = [name.lower() for name in names]
    together = " ".join(names)
    parts = [part for part in _PARTS_OF_ROW_NAMES if part in together]
    found = {at for part in parts for at, name in enumerate(names) if part in name}
    return sorted(found.union(at for at, name in enumerate(names) if name.strip(".") in _INITIALS))


def is_named_as_id(name: str) -> bool:
    """Whether a name is like "customer_id" or "invoice no"."""
    return is_id_name(name) or bool(_SERIAL_NAME.search(name_words(name)))


def starts_with_number(cell: str) -> bool:
    """Whether a cell is like "123456 p", "2100 - 2850" or "<5"."""
    return bool(_LEADING_NUMBER.match(cell))


def is_row_index(name: str, position: int) -> bool:
    """Whether a name is what pandas, R or a spreadsheet leaves above a saved row index."""
    is_blank = not name or name.startswith("Unnamed: ")
    return bool(_INDEX_NAME.fullmatch(name)) or (position == 0 and is_blank)


def reason_to_leave_out(
    name: str | None, position: int, values: np.ndarray, levels: Sequence[Level] | None = None
) -> str | None:
    """Say why a model should not learn from a column, if it shouldn't.

    ``values`` are its numbers, with NaN for gaps, or the codes of a category with these ``levels``.
    """
    if name is not None and is_row_index(name, position):
        return ROW_INDEX
    if levels is not None:
        return _judge_category(name or "", levels, int(np.count_nonzero(~np.isnan(values))))
    return _judge_numbers(name, values) if name else None


def _judge_numbers(name: str, values: np.ndarray) -> str | None:
    """Numbers are left out only if their name agrees: 1, 2, 3 may as well be doses or days."""
    words = name_words(name)
    names_rows = _COUNTER_NAME.fullmatch(words) or _LINE_NAME.fullmatch(words)
    if not (names_rows or is_named_as_id(name)) or values.dtype.kind == "b":
        return None
    numbers = values[~np.isnan(values)]
    if (numbers[:1000] % 1).any() or (numbers % 1).any():
        return None
    if len(numbers) >= _FEW_ROWS and not is_id_name(name):
        # Tables that were stacked count afresh now and then.
        share = 0.8 if _COUNTER_NAME.fullmatch(words) else 1
        if names_rows and numbers[0] in (0, 1) and np.mean(np.diff(numbers) == 1) >= share:
            return ROW_INDEX
        # Such as "week no" in any order, or a quantity whose own name ends in "number".
        may_measure = words.endswith("number") or np.ptp(numbers) + 1 == len(numbers)
        if may_measure and not (names_rows or names_subjects(name) or _RECORD_NAME.search(words)):
            return None
    return IDENTIFIER if _identifies(name, len(np.unique(numbers)), len(numbers)) else None


def _judge_category(name: str, levels: Sequence[Level], n_rows: int) -> str | None:
    n_levels = len(levels)
    if _identifies(name, n_levels, n_rows):
        return IDENTIFIER
    sample = list(map(str, sample_of(levels)))
    n_addresses = sum(bool(_ADDRESS.fullmatch(cell)) for cell in sample if "@" in cell)
    if n_levels >= _FEW_ROWS and 2 * n_addresses > len(sample):
        return IDENTIFIER
    is_varied = (2 * n_levels > n_rows and n_levels >= _MANY_LEVELS) or n_levels == n_rows
    is_varied = is_varied and n_levels >= _FEW_ROWS
    if not (is_varied or (sample and _NOTE_NAME.search(name_words(name)))):
        return None
    n_words = np.mean(list(map(_count_words, sample)))
    if is_varied:
        return FREE_TEXT if n_words >= 2 else IDENTIFIER
    return FREE_TEXT if n_words >= 4 else None


def _identifies(name: str, n_distinct: int, n_rows: int) -> bool:
    if is_id_name(name):
        return n_distinct > 2 and 2 * n_distinct > n_rows
    return 2 < n_distinct == n_rows and is_named_as_id(name)


def _count_words(text: str) -> float:
    return max(len(text.split()), len(_UNSPACED.findall(text)) / _LETTERS_IN_UNSPACED_WORD)
