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

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from dendrum._arrays import Floats, Longs
from dendrum.model.ties import Hashes, Ties, hash_cells, hash_rows

# Fewer repeated rows than this share can't move a score by much.
_FEW_REPEATS = 0.02
# With fewer distinct rows, or fewer that repeat, they are kinds of row and not observations.
_FEW_DISTINCT, _FEW_TIED = 20, 3
# The share of copies that have their original's target, and how many times chance they exceed.
_SAME_TARGET, _BEYOND_CHANCE = 0.9, 20
# Chance is judged on so many cells, but on no fewer rows and no more columns than these.
_JUDGED_CELLS, _JUDGED_ROWS, _JUDGED_COLUMNS = 2000, 100, 64
# A table this small is hashed whole sooner than in steps.
_SMALL_CELLS = 10_000
# Samples are large enough to show this many neighbours, if each tied row has one.
_EXPECTED_NEIGHBOURS = 12


def read_ties(matrix: Any, targets: NDArray[Any], weights: Floats | None, classify: bool) -> Ties:
    """What the ties of a table mean. Rows of weight zero don't count."""
    rows = np.arange(len(targets)) if weights is None else np.flatnonzero(weights)
    uneven = weights[rows] if weights is not None and np.ptp(weights[rows]) else None
    if (found := _sort_if_repeated(matrix, rows)) is None:
        return "apart"
    order, hashes = found
    rows = rows[order]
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


def _sort_if_repeated(matrix: Any, rows: Longs) -> tuple[Longs, Hashes] | None:
    """An order of the rows that puts equal ones together, with their hashes, unless few repeat.

    Most tables show that in a few of their columns, at a small part of the cost.
    """
    width = matrix.shape[1]
    is_small = len(rows) * width <= _SMALL_CELLS
    some = [] if is_small or issparse(matrix) else [slice(width // 2, width // 2 + 1)]
    if some and width >= 128:
        some.append(slice(2, None, width // 32))
    # With each row's place in the lowest bits, a plain sort is a stable one, and far quicker.
    place_bits = np.uint64(2 ** len(rows).bit_length() - 1)
    for columns in [*some, slice(None)]:
        hashes = hash_rows(matrix, columns)
        hashes = hashes if len(rows) == len(hashes) else hashes[rows]
        keys = np.sort((hashes & ~place_bits) | np.arange(len(rows), dtype=np.uint64))
        n_repeats = np.count_nonzero((keys[1:] ^ keys[:-1]) <= place_bits)
        if n_repeats < max(_FEW_REPEATS * len(rows), 1):
            return None
    order = (keys & place_bits).astype(np.intp)
    return order, hashes[order]


def _may_be_chance(matrix: Any, rows: Longs, hashes: Hashes) -> bool:
    """Whether unrelated rows could tie so often.

    The ``rows`` come in order of their hashes, so the first few cells are a random sample.
    """
    edges = np.flatnonzero(np.concatenate([[True], hashes[1:] != hashes[:-1], [True]]))
    cells, sizes = edges[:-1], edges[1:] - edges[:-1]
    tied, single = cells[sizes > 1], cells[sizes == 1]
    if len(cells) < _FEW_DISTINCT or len(tied) < _FEW_TIED:
        return True
    columns = _choose_columns(matrix)
    n_tied = min(len(tied), int(np.sqrt(_EXPECTED_NEIGHBOURS * len(cells))) + 1)
    n_single = _EXPECTED_NEIGHBOURS * len(cells) // n_tied - n_tied
    sample = np.concatenate([tied[:n_tied], single[: max(n_single, 0)]])
    but_one = hashes[sample, None] - hash_cells(_read(matrix, rows[sample], columns), columns)
    if _count_neighbours(but_one, n_tied) * len(cells) >= len(sample) * n_tied:
        return True
    judged = rows[cells[: max(_JUDGED_CELLS // len(columns), _JUDGED_ROWS)]]
    expected = len(rows) ** 2 / 2 * _chances_of_tie(_read(matrix, judged, columns)).prod()
    return bool(_pairs(sizes) < _BEYOND_CHANCE * expected)


def _count_neighbours(but_one: Hashes, n_tied: int) -> int:
    """How often one of the first rows differs from another row in one column alone.

    Where unrelated rows tie, they also come that near. ``but_one`` has each row's hash without each
    column. One fine column may be all that tells any rows apart, so the best column doesn't count.
    """
    one = np.uint64(1)
    keys = np.bitwise_or(but_one.T, one, order="C")
    keys[:, n_tied:] ^= one
    keys.sort()
    # The lowest bit marks the first rows, and sorts them after any others with the same hash.
    is_repeat, is_marked = (keys[:, 1:] ^ keys[:, :-1]) <= one, (keys[:, 1:] & one) > 0
    by_column = (is_repeat & is_marked).sum(axis=1)
    return int(by_column.sum() - by_column.max())


def _read(matrix: Any, rows: Longs, columns: Longs) -> NDArray[Any]:
    if issparse(matrix):
        return matrix.tocsr()[rows][:, columns].toarray()
    return matrix[rows] if len(columns) == matrix.shape[1] else matrix[np.ix_(rows, columns)]


def _choose_columns(matrix: Any) -> Longs:
    if issparse(matrix):
        filled = np.diff(matrix.tocsc().indptr)
        return np.sort(np.argsort(-filled, kind="stable")[:_JUDGED_COLUMNS])
    return np.arange(0, matrix.shape[1], -(-matrix.shape[1] // _JUDGED_COLUMNS))


def _chances_of_tie(values: NDArray[Any]) -> Floats:
    """The chance that two rows have the same value in each column, judged by distinct rows."""
    ordered = np.sort(np.ascontiguousarray(values.T, np.float64))
    is_new = (ordered[:, 1:] != ordered[:, :-1]) & ~np.isnan(ordered[:, :-1])
    places = np.arange(1, len(values))
    n_pairs = (places - np.maximum.accumulate(places * is_new, axis=1)).sum(axis=1)
    chances = (2 * n_pairs + len(values)) / len(values) ** 2
    for column in np.flatnonzero(n_pairs == 0):
        # Measurements are finer than their number shows, as the narrowest gap between them does.
        gaps = np.sort(np.diff(ordered[column] / 2))
        chances[column] *= gaps[0] / gaps[len(gaps) // 2]
    return chances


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
