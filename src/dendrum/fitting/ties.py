"""What it means that rows of a table are equal in X, which decides what a draw may leave out.

"apart"
    Rows don't tie, or do so by chance, as columns with few values make them. New rows will meet
    such ties too, so the rows are drawn one by one.
"cells"
    Likewise, but most of the weight is in rows that tie, so a row can outweigh the rest of a leaf.
"together"
    Tied rows are one observation. Copies agree in many fine columns, and in their target: a tree
    that drew one has seen the answer of the others. Or a row is repeated for each class, with the
    chance of that class as its weight.
"counts"
    A table of counts has a row for each outcome of each cell, and its weight says how often that
    occurred. Leaving a row out would leave its cell with the opposite outcome, so the draw takes
    the individuals that were counted.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from dendrum._arrays import Floats, Longs
from dendrum.model.ties import Hashes, Ties, hash_cells, hash_rows

# Fewer repeated rows than this share can't move a score by much.
_FEW_REPEATS = 0.02
# With fewer distinct rows, they are kinds of row and not observations.
_FEW_DISTINCT = 20
# The share of copies that have their original's target, and how many times chance they exceed.
_SAME_TARGET, _BEYOND_CHANCE = 0.9, 20
# Chance is judged on at most this many rows and columns.
_JUDGED_ROWS, _JUDGED_COLUMNS = 1000, 64


def read_ties(matrix: Any, targets: NDArray[Any], weights: Floats | None, classify: bool) -> Ties:
    """What the ties of a table mean. Rows of weight zero don't count."""
    rows = np.arange(len(targets)) if weights is None else np.flatnonzero(weights)
    uneven = weights[rows] if weights is not None and np.ptp(weights[rows]) else None
    hashes = _hash_if_repeated(matrix, rows, _FEW_REPEATS * len(rows))
    if hashes is None:
        return "apart"
    order = hashes.argsort(kind="stable")
    rows, hashes = rows[order], hashes[order]
    # A cheap way to compare each repeat with another row of its cell.
    repeats = np.flatnonzero(hashes[1:] == hashes[:-1])
    is_most = False
    if uneven is not None:
        tied, shares = np.union1d(repeats, repeats + 1), uneven[order] / uneven.max()
        is_most = shares[tied].sum() >= shares.sum() / 2
        if _lists_outcomes(_number(hashes[tied]), targets[rows[tied]], classify, is_most):
            are_counts = not (uneven % 1).any() or _may_be_chance(matrix, rows, hashes)
            return "counts" if are_counts else "together"
    agree = (targets[rows[repeats]] == targets[rows[repeats + 1]]).all(axis=1)
    if agree.mean() >= _SAME_TARGET and not _may_be_chance(matrix, rows, hashes):
        return "together"
    return "cells" if is_most else "apart"


def _lists_outcomes(cells: Longs, targets: NDArray[Any], classify: bool, is_most: bool) -> bool:
    """Whether tied rows list the outcomes that their cell can have, and only weights tell which.

    Separate observations in one cell would often have the same outcome, and the cells would
    differ at least by chance. In such a list, neither happens. Less evidence will do if the tied
    rows have most of the weight.
    """
    outcomes = _number(hash_rows(targets))
    pairs = np.unique(cells * len(cells) + outcomes, return_counts=True)
    if len(pairs[0]) == len(cells):
        chance = _pairs(np.bincount(outcomes)) / _pairs(np.array([len(cells)]))
        expected = _pairs(np.bincount(cells)) * chance
        if expected >= 10 or (is_most and (classify or expected >= 5)):
            return True
    return is_most and _are_too_alike(cells, outcomes, pairs, None if classify else targets)


def _hash_if_repeated(matrix: Any, rows: Longs, least: float) -> Hashes | None:
    """The hashes of some rows, or None if fewer than ``least`` of them repeat an earlier one.

    Most tables show that in a few of their columns, at a small part of the cost.
    """
    width = matrix.shape[1]
    some = [] if issparse(matrix) else [slice(width // 2, width // 2 + 1)]
    if some and width >= 16:
        some.append(slice(2, None, max(width // 32, 4)))
    for columns in [*some, slice(None)]:
        hashes = hash_rows(matrix, columns)
        hashes = hashes if len(rows) == len(hashes) else hashes[rows]
        if _count_repeats(hashes) < max(least, 1):
            return None
    return hashes


def _count_repeats(hashes: Hashes) -> int:
    ordered = np.sort(hashes)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def _may_be_chance(matrix: Any, rows: Longs, hashes: Hashes) -> bool:
    """Whether unrelated rows could tie so often. The ``rows`` come in order of their hashes."""
    starts = np.flatnonzero(np.r_[True, hashes[1:] != hashes[:-1]])
    if len(starts) < _FEW_DISTINCT:
        return True
    distinct, hashes = rows[starts], hashes[starts]
    columns = _choose_columns(matrix)
    sample = np.sort(distinct)[:: len(distinct) // _JUDGED_ROWS + 1]
    chances = np.array([_chance_of_tie(values) for values in _read(matrix, sample, columns)])
    expected = _pairs(np.array([len(rows)])) * chances.prod()
    if _pairs(np.diff(np.r_[starts, len(rows)])) < _BEYOND_CHANCE * expected:
        return True
    # Related columns tie together more often than that. But then rows also come near each other,
    # and differ in one column alone. The finest column may be all that tells any rows apart.
    near, columns = 0, np.delete(columns, chances.argmin())
    for column, values in zip(columns, _read(matrix, distinct, columns), strict=True):
        near += _count_repeats(hashes - hash_cells(values, column))
        if near >= len(rows) - len(distinct):
            return True
    return False


def _choose_columns(matrix: Any) -> Longs:
    if issparse(matrix):
        filled = np.diff(matrix.tocsc().indptr)
        return np.sort(np.argsort(-filled, kind="stable")[:_JUDGED_COLUMNS])
    return np.arange(0, matrix.shape[1], -(-matrix.shape[1] // _JUDGED_COLUMNS))


def _read(matrix: Any, rows: Longs, columns: Longs) -> Iterator[NDArray[Any]]:
    matrix = matrix.tocsc() if issparse(matrix) else matrix
    for column in columns:
        yield (matrix[:, [column]].toarray()[:, 0] if issparse(matrix) else matrix[:, column])[rows]


def _chance_of_tie(values: NDArray[Any]) -> float:
    """The chance that two rows have the same value, given the values of distinct rows."""
    distinct, counts = np.unique(values.astype(np.float64), return_counts=True)
    chance = float(np.square(counts / len(values)).sum())
    if len(distinct) < len(values):
        return chance
    # Measurements are finer than their number shows, as the narrowest gap between them does.
    gaps = np.diff(distinct[~np.isnan(distinct)] / 2)
    return chance * float(gaps.min() / np.median(gaps))


def _are_too_alike(
    cells: Longs, outcomes: Longs, pairs: tuple[Longs, Longs], amounts: Floats | None
) -> bool:
    """Whether the cells' outcomes, unweighted, differ far less than chance would make them."""
    from scipy.special import chdtr

    sizes, totals, n_rows = np.bincount(cells), np.bincount(outcomes), len(cells)
    if len(sizes) == 1 or len(totals) == 1:
        return False
    if amounts is None:
        cell, outcome = np.divmod(pairs[0], n_rows)
        explained = (pairs[1] ** 2 / (sizes[cell] * totals[outcome])).sum() - 1
        freedom = (len(sizes) - 1) * (len(totals) - 1)
    else:
        values = amounts[:, np.ptp(amounts, axis=0).argmax()]
        values = (values - values.mean()) / np.ptp(values)
        explained = (np.bincount(cells, values) ** 2 / sizes).sum() / np.square(values).sum()
        freedom = len(sizes) - 1
    chi_squared = max(n_rows * explained, 0)
    return bool(chi_squared < freedom / 4 and chdtr(freedom, chi_squared) < 0.01)


def _number(keys: NDArray[Any]) -> Longs:
    return np.unique(keys, return_inverse=True)[1]


def _pairs(sizes: Longs) -> float:
    """The pairs of rows within groups of these sizes."""
    return float((sizes * (sizes - 1.0)).sum() / 2)
