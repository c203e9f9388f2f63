"""Checks of training data for mistakes that would otherwise give a misleading model in silence.

Python shows each finding as a `DataWarning`, and the command line as a caution. The checks look at
the schema and at samples, so that they take next to no time.
"""

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from dendrum.schema.cell_formats import NO_VALUE, find_affix, is_amount, is_date, is_like_unit
from dendrum.schema.cells import Level
from dendrum.schema.columns import Column
from dendrum.schema.matrices import Matrix
from dendrum.schema.naming import SUBJECTS, listing, names_subjects
from dendrum.schema.notices import InputError, Notice, Option
from dendrum.schema.schema import Schema
from dendrum.schema.sources import open_source
from dendrum.schema.times import holds_times
from dendrum.schema.vectors import Factor

# With fewer levels than this, a category is harmless whatever its levels are.
_MANY_LEVELS = 20
_SAMPLE_LEVELS = 20
_SAMPLE_ROWS = 2000
_ALMOST_ALL = 0.95
# One output's standard deviation may be this many times another's. Splits go by its square.
_MOST_SCALE_RATIO = 100
_FEW_GROUPS = 10
# With errors="coerce" alone, pandas would lose "$1,200" and might swap days and months.
_CONVERSIONS = {
    "numbers": "pandas.to_numeric, after removing any units and marks between thousands",
    "dates": "pandas.to_datetime and its format",
    "times": "pandas.to_timedelta",
}
_AS_GROUPS = "it as groups, to a forest's fit or to GroupKFold, and take it out of X"
# A quick test that lets most names skip the exact one.
_MAY_NAME_GROUPS = re.compile(rf"id|{SUBJECTS}")


Finding = Notice


def check_features(
    X: Any, schema: Schema, matrix: Matrix, *, typed_by_user: bool, has_groups: bool
) -> Iterator[Notice]:
    """Run every check of the columns. With ``typed_by_user``, each category is meant as one."""
    alike: dict[str, list[Notice]] = {}
    for finding in _check_categories(X, schema, matrix, typed_by_user):
        alike.setdefault(finding.kind, []).append(finding)
    # A file that was read as text has the same mistake in every column, and one warning will do.
    for first, *others in alike.values():
        if names := listing(repr(finding.column) for finding in others):
            first = replace(first, problem=f"{first.problem} The same goes for {names}.")
        yield first
    if not has_groups:
        yield from _check_groups(schema, matrix)


def _check_categories(
    X: Any, schema: Schema, matrix: Matrix, typed_by_user: bool
) -> Iterator[Notice]:
    """Find categories that are really numbers, dates or identifiers."""
    for position in np.flatnonzero(schema.n_levels > _FEW_GROUPS).tolist():
        column = schema.columns[position]
        name = column.name or schema.display_names[position]
        held = _find_disguise(column)
        if held and not typed_by_user and not _is_declared(X, position):
            example = column.levels[len(column.levels) // 2]
            yield Notice(
                f"{held}_held_as_text",
                f"Column {name!r} holds {held} as text or objects, such as {example!r}, so each "
                "is a category of its own and their order is lost.",
                f"Read its file with dendrum.read_table, or convert it with {_CONVERSIONS[held]}. "
                "If these are codes, say so with astype('category').",
                name,
            )
        elif _is_all_different(column, matrix[:, position]):
            yield Notice(
                "a_different_value_in_every_row",
                f"Column {name!r} has a different value in almost every row, as an identifier or "
                "free text does. Trees can only memorise it, and it may still look important.",
                ("Leave it out with ", Option("kinds", {name: "text"}, "drop(columns=...)"), "."),
                name,
            )


def _check_groups(schema: Schema, matrix: Matrix) -> Iterator[Notice]:
    """Find a column that ties rows together, in a fit that was given no groups."""
    if schema.names is None or not isinstance(matrix, np.ndarray):
        return
    names = schema.display_names
    if _MAY_NAME_GROUPS.search("\n".join(names).lower()):
        for position, name in enumerate(names):
            if _MAY_NAME_GROUPS.search(name.lower()) and names_subjects(name):
                yield from check_repeats(name, matrix[:, position])


def check_repeats(name: str, codes: np.ndarray) -> Iterator[Notice]:
    """Find out whether many of a column's identifiers, given as numbers, stand in several rows."""
    if codes.dtype.kind == "f":
        if (codes[:_SAMPLE_ROWS] % 1 > 0).any():
            return
        codes = codes[~np.isnan(codes)]
    ordered = np.sort(codes)
    n_distinct = int(np.count_nonzero(ordered[1:] != ordered[:-1])) + 1
    if _FEW_GROUPS <= n_distinct <= 0.9 * len(codes):
        yield Notice(
            "related_rows",
            f"Column {name!r} looks like an identifier, and its {n_distinct:,} values repeat over "
            f"{len(codes):,} rows. A row that is tested after its relatives were learnt from "
            "gets too good a score.",
            ("To score on new ones, pass ", Option("groups", name, _AS_GROUPS), "."),
            name,
            {"n_groups": n_distinct, "n_rows": len(codes)},
        )


def check_alignment(X: Any, **others: Any) -> None:
    """Refuse pandas arguments, such as y, whose rows are those of another one in another order.

    Pairing them by label would be no safer than by position, since programs rely on both.
    """
    if (pandas := sys.modules.get("pandas")) is None:
        return
    indexes = {
        name: value.index
        for name, value in {"X": X, **others}.items()
        if isinstance(value, pandas.DataFrame | pandas.Series)
    }
    for (first, index), (name, other) in combinations(indexes.items(), 2):
        if _is_shuffled(index, other):
            raise InputError(
                "rows_in_another_order",
                f"The indexes of {first} and {name} hold the same labels in another order, so it "
                "isn't clear which rows belong together.",
                f"To pair them by label, pass {name}.loc[{first}.index]. If the positions are "
                f"right, pass {name}.to_numpy().",
            )


def check_scales(y: Any, values: np.ndarray) -> Iterator[Notice]:
    """Find a regression's output that is too small, beside another, to have a say in the splits."""
    if values.shape[1] == 1:
        return
    spreads = values[:: len(values) // _SAMPLE_ROWS + 1].std(axis=0)
    # An output that is constant in the sample has nothing to lose.
    small, large = np.where(spreads > 0, spreads, np.inf).argmin(), spreads.argmax()
    if spreads[large] > _MOST_SCALE_RATIO * spreads[small] > 0:
        names = open_source(y, "y").labels or range(values.shape[1])
        yield Notice(
            "outputs_on_different_scales",
            f"Output {names[large]!r} of y varies {spreads[large] / spreads[small]:.3g} times as "
            f"much as output {names[small]!r}. Splits follow the larger scale, so the smaller "
            "output is predicted poorly.",
            "Standardise the outputs, as with TransformedTargetRegressor, or fit a model for each.",
        )


def check_classes(classes: Sequence[np.ndarray], n_rows: int) -> Iterator[Notice]:
    """Find a classifier's target whose classes are so many that it must be an amount or a name."""
    n_classes = max(map(len, classes))
    if n_classes > max(n_rows / 2, _MANY_LEVELS):
        yield Notice(
            "almost_as_many_classes_as_rows",
            f"y has {n_classes:,} classes in {n_rows:,} rows, so most classes can't be learnt.",
            "If y is an amount, use a regressor.",
        )


def _find_disguise(column: Column) -> str | None:
    """Return "numbers", "dates" or "times" if a category's levels are mostly those."""
    step = max(len(column.levels) // _SAMPLE_LEVELS, 1)
    # Sorted text starts with its digits, so this spares most categories any further work.
    middle = column.levels[len(column.levels) // 2]
    if isinstance(middle, str) and not re.search(r"\d", middle):
        return None
    cells = _as_text(column.levels[::step])
    is_many = len(column.levels) > _MANY_LEVELS
    if is_many and sum(map(is_date, cells)) >= 0.8 * len(cells):
        return "dates"
    if is_many and holds_times(cells):
        return "times"
    if is_like_unit(unit := find_affix(cells)):
        cells = [cell.removesuffix(unit) for cell in cells]
    # A zero in front marks a code, such as a postcode.
    numbers = [cell for cell in cells if is_amount(cell) and not re.match(r"0\d", cell)]
    are_codes = any(re.fullmatch(r"0\d+", cell) for cell in cells)
    has_fractions = any(re.search(r"\d[.,]\d", cell) for cell in numbers)
    if len(numbers) >= 0.8 * len(cells) and not are_codes and (is_many or has_fractions):
        return "numbers"
    return None


def _as_text(levels: Sequence[Level]) -> list[str]:
    cells = (str(level).strip() for level in levels)
    return [cell for cell in cells if cell.lower() not in NO_VALUE]


def _is_declared(X: Any, position: int) -> bool:
    """Whether the user's table has a type for categories in this column."""
    vector = open_source(X, "X").vector(position)
    return isinstance(vector, Factor) and vector.declared


def _is_all_different(column: Column, codes: np.ndarray) -> bool:
    n_levels = len(column.levels)
    if n_levels < _MANY_LEVELS:
        return False
    # Most categories are settled by their first rows, which already hold more values than levels.
    if _ALMOST_ALL * np.count_nonzero(~np.isnan(codes[: 2 * n_levels])) > n_levels:
        return False
    return n_levels >= _ALMOST_ALL * int(np.count_nonzero(~np.isnan(codes)))


def _is_shuffled(first: Any, second: Any) -> bool:
    """Whether two indexes differ, but only in their order."""
    if len(first) != len(second) or first.equals(second):
        return False
    if first.nlevels != second.nlevels or not first[:_SAMPLE_ROWS].isin(second).all():
        return False
    return bool(first.isin(second).all() and second.isin(first).all())
