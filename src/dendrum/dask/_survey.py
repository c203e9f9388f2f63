"""Agreeing on the schema and the classes that a table in partitions would have as one table."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask.dataframe.dispatch import concat

from dendrum.fitting.calendar import offer_parts
from dendrum.fitting.spec import TableSpec
from dendrum.model.draw import Classes
from dendrum.schema.checks import check_features
from dendrum.schema.columns import Column
from dendrum.schema.limits import MAX_LEVELS, check_limit
from dendrum.schema.schema import Schema, learn_schema
from dendrum.schema.targets import encode_labels
from dendrum.schema.vectors import find_levels, to_factor


class Survey(NamedTuple):
    """``filled`` marks the columns with any value. ``sizes`` are the table's three counts.

    ``samples`` has some rows of each partition of a data frame, as they came.
    """

    schema: Schema
    classes: Classes
    filled: Any
    sizes: Any
    samples: list[pd.DataFrame]


def merge_surveys(whole: Survey, part: Survey) -> Survey:
    """What the earlier partitions and one more hold together."""
    names, new_names = whole.schema.display_names, part.schema.display_names
    if names != new_names:
        raise ValueError(f"X has the columns {new_names}, but earlier partitions have {names}.")
    columns = []
    for at, (old, new) in enumerate(zip(whole.schema.columns, part.schema.columns, strict=True)):
        # A column with no values may be of any type.
        if whole.filled[at] and part.filled[at]:
            columns.append(_merge_column(names[at], old, new))
        else:
            columns.append(new if part.filled[at] else old)
    labels = map(np.concatenate, zip(whole.classes, part.classes, strict=True))
    classes = [encode_labels(both, len(both))[0][0] for both in labels]
    schema = replace(whole.schema, columns=tuple(columns))
    sizes, samples = whole.sizes + part.sizes, whole.samples + part.samples
    return Survey(schema, classes, whole.filled | part.filled, sizes, samples)


def settle_kinds(whole: Survey, spec: TableSpec) -> Schema:
    """Find the numbers and dates in text, and the columns to leave out, as a local fit does.

    One partition can't tell those, so it goes by the types. A sample of all of them decides here.
    """
    if not whole.samples:
        return whole.schema
    sample = concat(whole.samples, ignore_order=True).reset_index(drop=True)
    judged, matrix = learn_schema(sample, spec.categorical_features)
    settled = (
        _settle(by_type, judged.columns[at], sample.iloc[:, at], whole.sizes[0])
        for at, by_type in enumerate(whole.schema.columns)
    )
    schema = Schema(tuple(settled))
    for notice in check_features(sample, schema, matrix, has_groups=True):
        notice.warn()
    return offer_parts(schema, spec.monotonic_cst) if spec.calendar else schema


def _settle(by_type: Column, by_cells: Column, cells: pd.Series, n_rows: int) -> Column:
    """One column, from what all the partitions hold and from how the sample of ``cells`` reads."""
    if by_type.ordered or cells.isna().all():
        return by_type
    if by_type.kind != "categorical":
        return by_type if by_cells.is_used else by_cells
    if len(cells) == n_rows:
        return by_cells
    if by_cells.kind == "categorical":
        gap_label = None if by_cells.gap_code is None else by_cells.levels[by_cells.gap_code]
        has_label = gap_label in by_type.levels
        return replace(by_type, gap_code=by_type.levels.index(gap_label) if has_label else None)
    # Levels that repeat in the table may look all different in a sample.
    seems_unique = 2 * cells.nunique() > len(cells) and 2 * len(by_type.levels) <= n_rows
    return replace(by_type, gap_code=None) if seems_unique and not by_cells.is_used else by_cells


def _merge_column(name: str, old: Column, new: Column) -> Column:
    if old == new:
        return old
    if old.kind != new.kind:
        raise ValueError(
            f"Column {name!r} is {new.kind}, but {old.kind} in earlier partitions. "
            "Give it one type in all of them."
        )
    if old.kind == "datetime":
        return max(old, new, key=lambda column: column.cell_format.last_year)
    if not (old.ordered or new.ordered):
        levels = find_levels(to_factor([*old.levels, *new.levels]))
        check_limit(f"Column {name!r}", len(levels), "levels", MAX_LEVELS)
        return replace(old, levels=levels)
    fewer, more = sorted([old, new], key=lambda column: len(column.levels))
    remaining = iter(more.levels)
    if old.ordered != new.ordered or not all(level in remaining for level in fewer.levels):
        raise ValueError(
            f"Column {name!r} orders its categories otherwise than in earlier partitions. "
            "Give it one CategoricalDtype in all of them."
        )
    return more
