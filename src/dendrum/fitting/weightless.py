"""Leaving no trace of rows of weight zero: a level or a label that only they have is dropped."""

from dataclasses import replace
from typing import Any

import numpy as np

from dendrum._arrays import Bools, Floats, Ints
from dendrum.model.draw import Classes
from dendrum.schema.columns import Column
from dendrum.schema.notices import collecting
from dendrum.schema.schema import Schema


class DrawCounts(np.ndarray):
    """A bag's weights for one member. A zero is a row that wasn't drawn, but may be asked about."""


def rows_that_count(sample_weight: Any, weights: Floats | None) -> Bools | None:
    """The rows that a model may know of, or None if it may know of all."""
    if weights is None or weights.all() or isinstance(sample_weight, DrawCounts):
        return None
    return weights > 0


def drop_labels(classes: Classes, codes: Ints, kept: Bools) -> tuple[Classes, Ints]:
    """The classes that the ``kept`` rows have. Any other becomes the first of those.

    The codes 0, 1, 2 and so on all stay. They give nothing away, and scikit-learn's ensembles,
    which pass such codes to their members, count on a column of probabilities for each.
    """
    left, recoded = [], np.empty_like(codes)
    for output, labels in enumerate(classes):
        is_left = np.bincount(codes[kept, output], minlength=len(labels)) > 0
        is_left |= np.array_equal(labels, np.arange(len(labels)))
        left.append(labels[is_left])
        recoded[:, output] = ((is_left.cumsum() - 1) * is_left)[codes[:, output]]
    return left, recoded


def drop_levels(schema: Schema, X: Any, matrix: Any, kept: Bools) -> tuple[Schema, Any]:
    """The schema with only the levels that the ``kept`` rows have, and the matrix under that."""
    if not any(column.levels for column in schema.columns):
        return schema, matrix
    columns = [
        _drop_levels(column, matrix[:, at], kept) if column.levels else column
        for at, column in enumerate(schema.columns)
    ]
    schema = replace(schema, columns=tuple(columns))
    with collecting():
        return schema, schema.encode(X)


def _drop_levels(column: Column, codes: Floats, kept: Bools) -> Column:
    dropped = set(np.setdiff1d(codes[~kept], codes[kept]).tolist())
    left = [code for code in range(len(column.levels)) if code not in dropped]
    return replace(
        column,
        levels=tuple(column.levels[code] for code in left),
        gap_code=left.index(column.gap_code) if column.gap_code in left else None,
    )
