"""Learning what each column of a training table is: its kind, its levels and its cell format."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dendrum.schema.array_source import Source
from dendrum.schema.calendar import find_zones, name_zone
from dendrum.schema.cell_formats import (
    GAPS_TO_PANDAS,
    PLAIN,
    USUAL_LAST_YEAR,
    CellFormat,
    last_year_for,
    may_group_thousands,
)
from dendrum.schema.cells import decoded, is_missing, to_seconds
from dendrum.schema.columns import Column, marker_instants, to_codes, to_numbers
from dendrum.schema.kinds import (
    DECLARED_TEXT,
    FREE_TEXT,
    MOST_STEPS,
    ON_REQUEST,
    ROW_INDEX,
    find_kind,
    is_row_index,
    may_hold_values,
    may_name_rows,
    reason_to_leave_out,
)
from dendrum.schema.levels import LevelFinder, without_case_variants
from dendrum.schema.limits import MAX_LEVELS, check_limit
from dendrum.schema.matrices import Matrix, stack_columns
from dendrum.schema.naming import describe_column, naming_errors
from dendrum.schema.notices import Notice
from dendrum.schema.sources import refuse_sparse
from dendrum.schema.vectors import Factor, Kind, Vector, find_levels, holds, kind_of_type, to_factor

if TYPE_CHECKING:
    from dendrum.schema.text import TextColumn

# A column, and its numbers.
Learnt = tuple[Column, np.ndarray]

_IF_CODES = "If the column is a category, say so with astype('category') or categorical_features."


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
    if source.labels and not declared.by_type and isinstance(matrix, np.ndarray):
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
    found = _find_values(unknown, names)
    columns, values = [], []
    for position, (name, vector, kind) in enumerate(zip(names, vectors, kinds, strict=True)):
        if position in found:
            column, numbers = found[position]
        elif kind in ("numeric", "datetime"):
            with naming_errors(name, position, declared.advice):
                column, numbers = _learn_values(name, vector, kind)
        elif kind in ("text", "ignored"):
            reason = source.left_out()[str(name)] if kind == "ignored" else ""
            column, numbers = Column(name, kind, reason=reason), np.zeros(source.shape[0], "f")
        else:
            column, numbers = _learn_labels(name, position, vector, kind, declared)
        if column.kind == "datetime":
            column = replace(column, zone=name_zone(find_zones(source, position)))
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


def _find_values(factors: dict[int, Factor], names: Sequence[str | None]) -> dict[int, Learnt]:
    """Learn those columns of text or objects that hold numbers or dates."""
    factors = {at: factor for at, factor in factors.items() if may_hold_values(factor.values)}
    if not factors:
        return {}
    from dendrum.schema.conventions import settle_century, settle_formats
    from dendrum.schema.text import TextColumn

    columns = [
        TextColumn.from_codes(names[at] or "", list(map(_as_text, factor.values)), factor.codes)
        for at, factor in factors.items()
    ]
    settle_formats(columns, ",", PLAIN)
    found = {}
    for (at, factor), cells in zip(factors.items(), columns, strict=True):
        if (kind := find_kind(cells)) == "datetime":
            settle_century(cells)
        with naming_errors(names[at], at, _IF_CODES):
            if kind != "categorical" and (learnt := _read_text(names[at], at, factor, cells, kind)):
                found[at] = learnt
    return found


def _read_text(
    name: str | None, position: int, factor: Factor, cells: "TextColumn", kind: Kind
) -> Learnt | None:
    """The numbers or dates in some text.

    Where a file's reader would stop and ask about a cell, a fit has no options to answer with. So
    a few values, such as 4, 6 and "rotary", stay labels, and among many that cell is missing.
    """
    style, dates = cells.cell_format.for_kind(kind), kind == "datetime"
    is_doubtful = not (dates or style.decimal) and may_group_thousands(cells.sample)
    if is_doubtful or cells.invalid(kind).any():
        if len(factor.values) <= MOST_STEPS:
            return None
        style = style._replace(drop_invalid=True)
    elif all(isinstance(cell, str) or is_missing(cell) for cell in factor.values):
        values = to_seconds(cells.dates[0]) if dates else cells.numbers[0]
        return _with_century(Column(name, kind, cell_format=style), values)
    values, n_invalid = to_numbers(factor, style, dates=dates)
    if n_invalid:
        Notice(
            "invalid_cells",
            f"In {describe_column(name, position)}, {n_invalid:,} cell(s) such as "
            f"{cells.cells_in(cells.invalid(kind))[0][:60]!r} are not "
            f"{'dates' if dates else 'numbers'}, and count as missing.",
            _IF_CODES,
            name,
        ).warn()
    return _with_century(Column(name, kind, cell_format=style), values)


def _as_text(cell: object) -> str:
    if isinstance(cell, str):
        return cell if cell.isascii() else cell.encode(errors="replace").decode()
    return "" if is_missing(cell) else str(decoded(cell))


def _learn_values(name: str | None, vector: Vector, kind: Kind) -> Learnt:
    if kind == "numeric" and type(vector) is np.ndarray and vector.dtype.kind in "biuf":
        return Column(name, kind), vector
    style = CellFormat(time="seconds") if holds(vector, dates=False) else PLAIN
    values = to_numbers(vector, style, dates=kind == "datetime").values
    return _with_century(Column(name, kind, cell_format=style), values)


def _learn_labels(
    name: str | None, position: int, vector: Vector, given: Kind | None, declared: Declared
) -> Learnt:
    """A category, or else a column of labels that is to be read as free text or left out."""
    with naming_errors(name, position):
        factor = to_factor(vector)
        levels = find_levels(factor)
        codes = to_codes(factor, LevelFinder(levels, exact=True)).values
    reason = None if given else reason_to_leave_out(name, position, codes, levels)
    if not given and declared.categorical is not None:
        try:  # The user has listed the categories, so even 007 is a number.
            with naming_errors(name, position, declared.advice):
                return _learn_values(name, vector, "numeric")
        except ValueError:
            if reason is None:
                raise
    if reason is not None:
        is_text = reason == FREE_TEXT and declared.finds_text
        column = Column(name, "text") if is_text else Column(name, "ignored", reason=reason)
        return column, np.zeros(len(codes), np.float32)
    if not given and (fewer := without_case_variants(factor, levels)) != levels:
        levels, codes = fewer, to_codes(factor, LevelFinder(fewer, missing=())).values
    with naming_errors(name, position):
        check_limit("It", len(levels), "levels", MAX_LEVELS)
    lost = [levels.index(word) for word in GAPS_TO_PANDAS.intersection(levels)]
    gap_code = lost[0] if len(lost) == 1 and not np.isnan(codes).any() else None
    return Column(name, "categorical", levels, factor.ordered, gap_code=gap_code), codes


def _leave_out_numbers(columns: list[Column], matrix: np.ndarray) -> np.ndarray:
    """Mark the columns whose numbers only tell the rows apart, and return a matrix without them."""
    reasons = {
        position: reason
        for position in may_name_rows([column.name or "" for column in columns])
        # `read_table` lets invalid cells through in the columns that are declared numeric.
        if (column := columns[position]).kind == "numeric" and not column.cell_format.drop_invalid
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


def _with_century(column: Column, values: np.ndarray) -> Learnt:
    """Let a column of dates say in which century new data's two-digit years lie."""
    style = column.cell_format
    if column.kind != "datetime" or style.last_year != USUAL_LAST_YEAR or np.isnan(values).all():
        return column, values
    ends = np.array([np.nanmin(values), np.nanmax(values)])
    earliest, latest = (ends.astype("M8[s]").astype("M8[Y]").astype(np.int64) + 1970).tolist()
    style = style._replace(last_year=last_year_for(earliest, latest))
    return replace(column, cell_format=style), values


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
