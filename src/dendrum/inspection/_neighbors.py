"""The training rows that a forest takes to be most like a row.

Leaves can hold thousands of rows, so a search doesn't count every pair with a leaf in common. It
reads a row's leaves from the smallest up. With 100 trees, a training row that is in none of the
first 10 leaves can share at most 90, so once ``k`` rows share more than that, the search is over.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Floats, Ints, Longs
from dendrum._jit import inline, kernel, widen
from dendrum._parameters import ParameterError, is_integer
from dendrum._threads import ordered_map, thread_count
from dendrum.estimators.trees.base import TreeModel, n_jobs_of
from dendrum.inspection._models import fitted
from dendrum.model.holder import record_of
from dendrum.model.leaf_index import LeafIndex, find_payloads, index_leaves
from dendrum.model.trees.forest import Forest
from dendrum.schema.notices import warn

_ROWS_PER_TASK = 1024


class Neighbors(NamedTuple):
    """What `neighbors` finds, nearest first. Of equally near rows, the earlier comes first.

    Attributes
    ----------
    indices : ndarray of shape (n_samples, k)
        Positions in ``X_train``.
    proximities : ndarray of shape (n_samples, k)
        The share of the trees in which the two rows reach the same leaf. It is 0 for rows that
        only fill up the list.

    Examples
    --------
    >>> from dendrum import DecisionTreeRegressor
    >>> X = [[0], [9]]
    >>> indices, proximities = neighbors(DecisionTreeRegressor().fit(X, [1, 2]), X, [[8]], k=1)
    >>> indices.tolist(), proximities.tolist()
    ([[1]], [[1.0]])
    """

    indices: Longs
    proximities: Floats


def neighbors(forest: TreeModel, X_train: Any, X: Any, k: int = 5) -> Neighbors:
    """The training rows that share the most leaves with each row.

    Each call first sends all of ``X_train`` down the trees, so ask for many rows in one call.

    Parameters
    ----------
    forest : tree or forest
        Fitted.
    X_train : array-like, data frame or sparse matrix
        The rows to search. A forest warns if they aren't the ones that it was fitted on.
    X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        The rows to find neighbours for. A training row is among its own.
    k : int, default=5
        How many to find for each.

    Returns
    -------
    Neighbors

    Examples
    --------
    >>> from dendrum import DecisionTreeClassifier
    >>> X = [[0], [1], [8], [9]]
    >>> found = neighbors(DecisionTreeClassifier().fit(X, list("aabb")), X, [[7]], k=3)
    >>> found.indices.tolist(), found.proximities.tolist()
    ([[2, 3, 0]], [[1.0, 1.0, 0.0]])
    """
    model = fitted(forest, "neighbors", TreeModel)
    record = record_of(model)
    known, matrix = record.schema.encode(X_train), record.schema.encode(X)
    trees, n_jobs, n_known = record.trees, n_jobs_of(model), known.shape[0]
    if not is_integer(k) or not 1 <= k <= n_known:
        raise ParameterError("k", f"an int from 1 to the {n_known} rows of X_train", k)
    if record.draw and record.draw.digest and not record.draw.is_of(known):
        warn("X_train isn't what the forest was fitted on. The neighbours are rows of X_train.")

    index = index_leaves(trees, known, n_jobs)
    known_leaves, leaves = (_all_records(trees, rows, n_jobs) for rows in (known, matrix))

    def search(start: int) -> Longs:
        own = leaves[start : start + _ROWS_PER_TASK]
        order = np.argsort(index.starts[own + 1] - index.starts[own]).astype(np.int64)
        keys = np.full((len(own), k), n_known, np.int64)
        _search(index, known_leaves, own, order, np.full(n_known, -1, np.int16), keys)
        return np.sort(keys)

    tasks = range(0, len(leaves), _ROWS_PER_TASK)
    keys = np.concatenate(list(ordered_map(search, tasks, thread_count(n_jobs))))
    return Neighbors(keys % n_known, -(keys // n_known) / trees.n_trees)


def _all_records(forest: Forest, matrix: Any, n_jobs: int | None) -> Ints:
    blocks = find_payloads(forest, matrix, n_jobs)
    return np.concatenate([payloads.astype(np.int32) for _, payloads in blocks])


@kernel
def _search(
    index: LeafIndex, known: Ints, leaves: Ints, order: Longs, seen_by: NDArray[Any], keys: Longs
) -> None:
    """For each row, keep the least keys ``position - n_known * shared leaves`` in a heap."""
    n_known, n_trees = known.shape
    for row in range(len(leaves)):
        heap = keys[row]
        # The earliest rows fill up the list if too few others share a leaf.
        for other in range(len(heap)):
            seen_by[other] = row
            _offer(heap, other - n_known * _count_equal(leaves[row], known[other]))
        for n_read in range(n_trees):
            leaf = leaves[row, order[row, n_read]]
            for other in index.rows[index.starts[leaf] : index.starts[leaf + 1]]:
                # A leaf's rows ascend, so if this one can't get in, nor can those after it.
                if widen(other) - n_known * (n_trees - n_read) >= heap[0]:
                    break
                if seen_by[other] != row:
                    seen_by[other] = row
                    shared = _count_equal(leaves[row], known[other])
                    _offer(heap, widen(other) - n_known * shared)


@inline
def _count_equal(some: Ints, others: Ints) -> int:
    count = 0
    for tree in range(len(some)):
        count += 1 if some[tree] == others[tree] else 0
    return count


@inline
def _offer(heap: Longs, key: int) -> None:
    """Put a key in place of the greatest, which is ``heap[0]``, if it is less."""
    if key >= heap[0]:
        return
    hole = 0
    while 2 * hole + 1 < len(heap):
        child = 2 * hole + 1
        if child + 1 < len(heap) and heap[child + 1] > heap[child]:
            child += 1
        if heap[child] <= key:
            break
        heap[hole], hole = heap[child], child
    heap[hole] = key
