"""Learning what each column of a training table is: its kind, its levels and its cell format."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dendrum.schema.cell_formats import (
    GAPS_TO_PANDAS,
    PLAIN,
    USUAL_LAST_YEAR,
    CellFormat,
    last_year_for,
    sample_of,
)
from dendrum.schema.cells import is_missing
from dendrum.schema.columns import Column, marker_instants, to_codes, to_numbers
from dendrum.schema.kinds import (
    DECLARED_TEXT,
    FREE_TEXT,
    MAY_NAME_ROWS,
    MOST_STEPS,
    ON_REQUEST,
    ROW_INDEX,
    find_kind,
    is_row_index,
    reason_to_leave_out,
)
from dendrum.schema.levels import LevelFinder, without_case_variants
from dendrum.schema.limits import MAX_LEVELS, check_limit
from dendrum.schema.matrices import Matrix, stack_columns
from dendrum.schema.naming import naming_errors
from dendrum.schema.sources import Source, refuse_sparse
from dendrum.schema.vectors import Factor, Kind, Vector, find_levels, holds, kind_of_type, to_factor

_IF_CODES = (
    "If it is a category, say so with astype('category') or categorical_features. Otherwise mend "
    "that cell, or read the file with dendrum.read_table, which has options for such cells."
)


class Declared(NamedTuple):
    """What the user says of the columns: a mask of the categories and one of the free text.

    None leaves that to the columns themselves. Free text that is found so is kept if ``finds_text``
    and otherwise left out. With ``by_type``, only the types count: text is always a category.
    ``advice`` ends the error about a column that is declared to be no category, and isn't numbers.
    """

    categorical: list[bool] | None
    text: list[bool] | None
    finds_text: bool
    by_type: bool
    advice: str


def learn_columns(source: Source, declared: Declared) -> tuple[list[Column], Matrix]:
    """The columns of a table, and their numbers. One that is not used holds only zeros."""
    names: Sequence[str | None] = source.labels or [None] * source.shape[1]
    is_plain = not any(declared.categorical or ()) and not any(declared.text or ())
    if is_plain and (matrix := source.matrix()) is not None:
        if source.labels is None:
            return [Column(None, "numeric")] * len(names), matrix
        columns = [Column(name, "numeric") for name in names]
    else:
        refuse_sparse(source)
        columns, values = _read_columns(source, names, declared)
        matrix = stack_columns(values)
    if cell_formats := source.cell_formats():
        columns = [
            _adopt_format(column, cell_formats.get(column.name or "", PLAIN), matrix, position)
            for position, column in enumerate(columns)
        ]
    if not declared.by_type and isinstance(matrix, np.ndarray):
        matrix = _leave_out_numbers(columns, matrix)
    return columns, matrix


def _read_columns(
    source: Source, names: Sequence[str | None], declared: Declared
) -> tuple[list[Column], list[np.ndarray]]:
    vectors: list[Vector] = []
    kinds: list[Kind | None] = []
    for position, name in enumerate(names):
        with naming_errors(name, position):
            vector = source.vector(position)
            kinds.append(_given_kind(vector, source, position, declared))
            vectors.append(to_factor(vector) if kinds[-1] is None else vector)
    unknown = {at: to_factor(vectors[at]) for at, kind in enumerate(kinds) if kind is None}
    found = _read_text(unknown, names)
    columns, values = [], []
    for position, (name, vector) in enumerate(zip(names, vectors, strict=True)):
        kind, style = found.get(position, (kinds[position], PLAIN))
        advice = _IF_CODES if position in found else declared.advice
        column, numbers = Column(name, "text"), np.zeros(source.shape[0], np.float32)
        if kind in ("numeric", "datetime"):
            try:
                with naming_errors(name, position, advice):
                    column, numbers = _learn_values(name, vector, kind, style)
            except ValueError:
                # As a few categories, cells such as 4, 6 and "rotary" need no decision.
                if position not in found or len(unknown[position].values) > MOST_STEPS:
                    raise
                column, numbers = _learn_labels(name, position, vector, None, declared)
        elif kind == "ignored":
            column = Column(name, kind, reason=source.left_out()[str(name)])
        elif kind != "text":
            column, numbers = _learn_labels(name, position, vector, kinds[position], declared)
        columns.append(column)
        values.append(numbers)
    return columns, values


def _given_kind(vector: Vector, source: Source, position: int, declared: Declared) -> Kind | None:
    """The kind that the user or the column's type gives it, or None if only its cells can tell."""
    if declared.text and declared.text[position]:
        return "text"
    if declared.categorical and declared.categorical[position]:
        return "categorical"
    kind = kind_of_type(vector) or ("categorical" if declared.by_type else None)
    if kind == "categorical" and declared.categorical is not None:
        return "datetime" if holds(vector, dates=True) else "numeric"
    # The user may have changed the cells since `read_table` judged them, so its guesses don't hold.
    reason = source.left_out().get(source.labels[position]) if source.labels else None
    if kind is None and reason in (ON_REQUEST, DECLARED_TEXT):
        return "text" if reason == DECLARED_TEXT and declared.finds_text else "ignored"
    return kind


def _read_text(
    factors: dict[int, Factor], names: Sequence[str | None]
) -> dict[int, tuple[Kind, CellFormat]]:
    """Find the columns of text or objects that hold numbers or dates, and how they write them."""
    with_digits = {
        position: factor
        for position, factor in factors.items()
        if any(re.search(r"\d", str(cell)) for cell in sample_of(factor.values))
    }
    if not with_digits:
        return {}
    from dendrum.schema.conventions import settle_century, settle_formats
    from dendrum.schema.text import TextColumn

    columns = [
        TextColumn.from_codes(names[at] or "", list(map(_as_text, factor.values)), factor.codes)
        for at, factor in with_digits.items()
    ]
    settle_formats(columns, ",", PLAIN)
    found = {}
    for position, cells in zip(with_digits, columns, strict=True):
        if (kind := find_kind(cells)) == "datetime":
            settle_century(cells)
        if kind != "categorical":
            found[position] = kind, cells.cell_format.for_kind(kind)
    return found


def _as_text(cell: object) -> str:
    if isinstance(cell, str):
        return cell if cell.isascii() else cell.encode(errors="replace").decode()
    return "" if is_missing(cell) else str(cell)


def _learn_values(
    name: str | None, vector: Vector, kind: Kind, style: CellFormat
) -> tuple[Column, np.ndarray]:
    if kind == "numeric" and holds(vector, dates=False):
        style = CellFormat(time="seconds")
    values = to_numbers(vector, style, dates=kind == "datetime").values
    if kind == "datetime" and style.last_year == USUAL_LAST_YEAR:
        style = style._replace(last_year=_find_last_year(values))
    return Column(name, kind, cell_format=style), values


def _learn_labels(
    name: str | None, position: int, vector: Vector, given: Kind | None, declared: Declared
) -> tuple[Column, np.ndarray]:
    """A category, or else a column of labels that is to be read as free text or left out."""
    with naming_errors(name, position):
        factor = to_factor(vector)
        levels = find_levels(factor) if given else without_case_variants(factor)
        codes = to_codes(factor, LevelFinder(levels, missing=(), exact=bool(given))).values
    reason = None if given else reason_to_leave_out(name, position, codes, levels)
    if not given and declared.categorical is not None:
        try:  # The user has listed the categories, so even 007 is a number.
            with naming_errors(name, position, declared.advice):
                return _learn_values(name, vector, "numeric", PLAIN)
        except ValueError:
            if reason is None:
                raise
    if reason is not None:
        is_text = reason == FREE_TEXT and declared.finds_text
        column = Column(name, "text") if is_text else Column(name, "ignored", reason=reason)
        return column, np.zeros(len(codes), np.float32)
    with naming_errors(name, position):
        check_limit("It", len(levels), "levels", MAX_LEVELS)
    lost = [levels.index(word) for word in GAPS_TO_PANDAS.intersection(levels)]
    gap_code = lost[0] if len(lost) == 1 and not np.isnan(codes).any() else None
    return Column(name, "categorical", levels, factor.ordered, gap_code=gap_code), codes


def _leave_out_numbers(columns: list[Column], matrix: np.ndarray) -> np.ndarray:
    """Mark the columns whose numbers only tell the rows apart, and return a matrix without them."""
    reasons = {
        position: reason
        for position, column in enumerate(columns)
        if column.name is not None and MAY_NAME_ROWS.search(column.name)
        # `read_table` lets invalid cells through in just those columns that are declared numeric.
        if column.kind == "numeric" and not column.cell_format.drop_invalid
        if (reason := reason_to_leave_out(column.name, position, matrix[:, position]))
    }
    if len(reasons) == sum(column.kind != "ignored" for column in columns):
        # With nothing beside it, a counter is the time of a series.
        reasons = {
            position: reason
            for position, reason in reasons.items()
            if reason != ROW_INDEX or is_row_index(columns[position].name or "", position)
        }
    if reasons:
        matrix = matrix.copy("K")  # It may be the user's own memory.
        matrix[:, list(reasons)] = 0
    for position, reason in reasons.items():
        columns[position] = Column(columns[position].name, "ignored", reason=reason)
    return matrix


def _find_last_year(seconds: np.ndarray) -> int:
    ends = np.array([np.fmin.reduce(seconds), np.fmax.reduce(seconds)])
    if np.isnan(ends).any():
        return USUAL_LAST_YEAR
    earliest, latest = ends.astype("M8[s]").astype("M8[Y]").astype(np.int64) + 1970
    return last_year_for(int(earliest), int(latest))


def _adopt_format(column: Column, style: CellFormat, matrix: Matrix, position: int) -> Column:
    """Give a column the rules by which `read_table` read it, where they still fit its values."""
    own = column.cell_format
    # A column that came as text has just shown its own rules.
    if not column.is_used or own._replace(time="", last_year=USUAL_LAST_YEAR) != PLAIN:
        return column
    if own.time:
        style = style._replace(time=own.time, unit="")
    if style.last_year == USUAL_LAST_YEAR:
        style = style._replace(last_year=own.last_year)
    if style.missing and column.kind != "categorical" and isinstance(matrix, np.ndarray):
        markers = marker_instants(style) if column.kind == "datetime" else style.marker_numbers
        if np.isin(matrix[:, position], markers).any():
            # The user has put the marker back, as with fillna(-999), so it is a value now.
            style = style._replace(missing=())
    return replace(column, cell_format=style)
