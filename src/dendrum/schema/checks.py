"""Checks of training data for mistakes that would otherwise give a misleading model in silence.

They look at the schema and at samples, so that they take next to no time.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from dendrum.schema.columns import to_codes
from dendrum.schema.kinds import ON_REQUEST
from dendrum.schema.levels import LevelFinder
from dendrum.schema.libraries import is_pandas_frame, is_pandas_series
from dendrum.schema.matrices import Matrix
from dendrum.schema.named_rows import align_series, open_table
from dendrum.schema.naming import SUBJECTS, names_subjects
from dendrum.schema.notices import InputError, Notice, Option
from dendrum.schema.schema import Schema, describe_left_out
from dendrum.schema.vectors import find_levels, to_factor

_MANY_CLASSES = 20
_SAMPLE_ROWS = 2000
_FEW_GROUPS = 10
_AS_GROUPS = "it as groups, to a forest's fit or to GroupKFold, and take it out of X"
# A quick test that lets most names skip the exact one.
_MAY_NAME_GROUPS = re.compile(rf"id|{SUBJECTS}")


def check_features(X: Any, schema: Schema, matrix: Matrix, *, has_groups: bool) -> Iterator[Notice]:
    """Tell of the columns that are left out, and of one that ties rows together."""
    if any(column.kind == "ignored" and column.reason != ON_REQUEST for column in schema.columns):
        names, remedy = describe_left_out(schema)
        problem = f"These columns are left out, since a model could only memorise them: {names}."
        yield Notice("columns_left_out", problem, remedy)
    if not has_groups and schema.names is not None and isinstance(matrix, np.ndarray):
        yield from _check_groups(X, schema, matrix)


def _check_groups(X: Any, schema: Schema, matrix: np.ndarray) -> Iterator[Notice]:
    """Find a column that ties rows together, whether the model sees it or not."""
    names = schema.display_names
    if not _MAY_NAME_GROUPS.search("\n".join(names).lower()):
        return
    for position, name in enumerate(names):
        if _MAY_NAME_GROUPS.search(name.lower()) and names_subjects(name):
            codes = matrix[:, position]
            if not schema.used[position]:
                factor = to_factor(open_table(X).vector(position))
                codes = to_codes(factor, LevelFinder(find_levels(factor), exact=True)).values
            yield from check_repeats(name, codes)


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
    if type(X) is dict:
        X = next(filter(is_pandas_series, align_series(X).values()), None)
    indexes = {
        name: value.index
        for name, value in {"X": X, **others}.items()
        if is_pandas_frame(value) or is_pandas_series(value)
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


def check_classes(classes: Sequence[np.ndarray], n_rows: int) -> Iterator[Notice]:
    """Find a classifier's target whose classes are so many that it must be an amount or a name."""
    n_classes = max(map(len, classes))
    if n_classes > max(n_rows / 2, _MANY_CLASSES):
        yield Notice(
            "almost_as_many_classes_as_rows",
            f"y has {n_classes:,} classes in {n_rows:,} rows, so most classes can't be learnt.",
            "If y is an amount, use a regressor.",
        )


def _is_shuffled(first: Any, second: Any) -> bool:
    """Whether two indexes differ, but only in their order."""
    if len(first) != len(second) or first.equals(second):
        return False
    if first.nlevels != second.nlevels or not first[:_SAMPLE_ROWS].isin(second).all():
        return False
    return bool(first.isin(second).all() and second.isin(first).all())
