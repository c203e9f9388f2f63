"""Reading a forest for a matrix of rows, tile by tile, on threads if there are enough."""

from typing import Any

import numpy as np

from dendrum._arrays import Bools, Floats, Ints, Longs
from dendrum._threads import ordered_map, thread_count
from dendrum.model.predict.predict_batch import allocate_scratch, predict_tile
from dendrum.model.predict.predict_row import (
    SCRATCH_ROWS,
    Results,
    Trees,
    average_trees,
    walk_sparse,
    walk_trees,
)
from dendrum.model.trees.forest import Forest

_FEW_ROWS = 8
# The more rows go down a tree together, the longer they stay in groups. This bounds their memory.
_TILE_ROWS, _TILE_CELLS = 2**15, 2**20
# Fewer walks than this are over before a thread has paid for its start.
_WALKS_PER_THREAD = 25_000
_NO_SUMS, _NO_LEAVES = np.empty((0, 0)), np.empty((0, 0), np.int32)
_NO_SKIP = np.empty((0, 0), np.bool_)


def predict(forest: Forest, matrix: Any, n_jobs: int | None, winner_only: bool = False) -> Floats:
    """The mean of the trees' values: a row for each row, a column for each of the forest's.

    With ``winner_only``, all that is right is which column of a row is the largest.
    """
    n_rows, n_features = matrix.shape
    sums = np.zeros((n_rows, forest.n_columns))
    if n_rows <= _FEW_ROWS and isinstance(matrix, np.ndarray):
        scratch = np.empty((SCRATCH_ROWS, forest.n_trees), np.int64)
        average_trees(_arrays(forest, n_features), matrix.astype(np.float64, "C"), sums, scratch)
        return sums
    _walk(forest, matrix, Results(sums, _NO_LEAVES, _NO_SKIP, winner_only), n_jobs)
    sums /= forest.n_trees
    return sums


def predict_winners(forest: Forest, matrix: Any, n_jobs: int | None) -> Longs:
    """The `argmax` of `predict` for a forest of one output's classes, found with fewer walks."""
    return predict(forest, matrix, n_jobs, winner_only=True).argmax(1)


def accumulate(
    forest: Forest, matrix: Any, out: Floats, n_jobs: int | None, skip: Bools | None = None
) -> None:
    """Add each tree's values to ``out``, in order, except where ``skip[tree, row]``."""
    if out.shape != (matrix.shape[0], forest.n_columns):
        raise ValueError(f"The sums have the shape {out.shape}, which doesn't fit the rows.")
    if skip is not None and skip.shape != (forest.n_trees, matrix.shape[0]):
        raise ValueError(f"The mask has the shape {skip.shape}, not that of trees by rows.")
    _walk(forest, matrix, Results(out, _NO_LEAVES, _NO_SKIP if skip is None else skip), n_jobs)


def find_leaves(forest: Forest, matrix: Any, n_jobs: int | None) -> Ints:
    """The node that each row reaches in each tree."""
    leaves = np.empty((matrix.shape[0], forest.n_trees), np.int32)
    _walk(forest, matrix, Results(_NO_SUMS, leaves, _NO_SKIP), n_jobs)
    return leaves


def _arrays(forest: Forest, n_features: int) -> tuple[Any, ...]:
    """The fields of `Trees`, for rows that must be as wide as those of the fit."""
    if n_features != forest.n_features:
        raise ValueError(f"X has {n_features} features, but the trees take {forest.n_features}.")
    return (
        forest.nodes,
        forest.node_starts,
        forest.positions,
        forest.level_starts,
        forest.payload_starts,
        *forest.packed[4:],
    )


def _walk(forest: Forest, matrix: Any, results: Results, n_jobs: int | None) -> None:
    n_rows, n_features = matrix.shape
    trees = Trees(*_arrays(forest, n_features))
    is_dense = isinstance(matrix, np.ndarray)
    if is_dense and n_rows <= _FEW_ROWS:
        scratch = np.empty((SCRATCH_ROWS, forest.n_trees), np.int64)
        walk_trees(trees, np.array(matrix, np.float64, order="C"), results, scratch)
        return

    worthwhile = n_rows * forest.n_trees // _WALKS_PER_THREAD
    n_threads = min(thread_count(n_jobs), worthwhile) if worthwhile > 1 else 1
    n_tiles = -(-n_rows // (min(_TILE_ROWS, 1 + _TILE_CELLS // n_features) if is_dense else 2**12))
    n_tiles = min(n_rows, -(-n_tiles // n_threads) * n_threads)
    matrix = matrix if is_dense else matrix.tocsr()

    def walk_tile(number: int) -> None:
        tile = slice(number * n_rows // n_tiles, (number + 1) * n_rows // n_tiles)
        sums, leaves, skip, winner_only = results
        part = Results(sums[tile], leaves[tile], skip[:, tile].copy(), winner_only)
        (_walk_dense if is_dense else _walk_sparse)(trees, matrix[tile], part)

    for _ in ordered_map(walk_tile, range(n_tiles), n_threads):
        pass


def _walk_dense(trees: Trees, matrix: Any, results: Results) -> None:
    n_rows, n_features = matrix.shape
    categories = np.flatnonzero(np.diff(trees.level_starts))
    # Whole numbers are common, and twice as many of them then fit in a vector and in the cache.
    is_narrow = _fits_float32(matrix[:_FEW_ROWS]) and _fits_float32(matrix)
    columns = np.empty((n_features + len(categories), n_rows), np.float32 if is_narrow else float)
    # A block at a time, since transposing what doesn't fit the cache is several times slower.
    block = max(64, 2**15 // n_features)
    for first in range(0, n_rows, block):
        columns[:n_features, first : first + block] = matrix[first : first + block].T
    columns[n_features:] = columns[categories]
    has_gaps = len(categories) > 0 or bool(np.isnan(columns).any())
    scratch = allocate_scratch(n_rows)
    predict_tile(trees, columns, columns.ravel(), categories, has_gaps, results, scratch)


@np.errstate(over="ignore")
def _fits_float32(matrix: Any) -> bool:
    if np.can_cast(matrix.dtype, np.float32):
        return True
    rounded = matrix.astype(np.float32)
    return not ((rounded < matrix) | (rounded > matrix)).any()


def _walk_sparse(trees: Trees, matrix: Any, results: Results) -> None:
    rows = (
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.int32),
        matrix.data.astype(float),
    )
    scratch = np.empty((SCRATCH_ROWS, len(trees.node_starts) - 1), np.int64)
    walk_sparse(trees, rows, np.zeros(matrix.shape[1]), results, scratch)
