"""The training rows that a forest takes to be most like a row."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, get_index_dtype

from dendrum._arrays import Floats, Longs
from dendrum._fitted import record_of
from dendrum._parameters import ParameterError, is_integer
from dendrum._threads import ordered_map, thread_count
from dendrum.encoding.notices import warn
from dendrum.engine.model.forest import Forest
from dendrum.engine.predict.traversal import find_leaves
from dendrum.inspection._models import fitted
from dendrum.trees.estimators.base import TreeModel, n_jobs_of
from dendrum.trees.fitted.draw import digest_training

# The pairs of rows with a leaf in common that one task may find.
_BLOCK_PAIRS = 2**21


class Neighbors(NamedTuple):
    """What `neighbors` finds, nearest first. Of equally near rows, the earlier comes first.

    Attributes
    ----------
    indices : ndarray of shape (n_samples, k)
        Positions in ``X_train``.
    proximities : ndarray of shape (n_samples, k)
        The share of the trees in which the two rows reach the same leaf. It is 0 for rows that
        only fill up the list.
    """

    indices: Longs
    proximities: Floats


def neighbors(forest: Any, X_train: Any, X: Any, k: int = 5) -> Neighbors:
    """The training rows that share the most leaves with each row.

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
    digest = record.draw and record.draw.digest
    if digest and digest["X"] != digest_training(known, np.empty(0), None, None)["X"]:
        warn("X_train isn't what the forest was fitted on. The neighbours are rows of X_train.")

    residents = _leaves(trees, known, n_jobs).T.tocsr()
    leaves = _leaves(trees, matrix, n_jobs)
    most_pairs = np.clip((leaves @ np.diff(residents.indptr).astype(np.int64)).max(), k, n_known)
    block_size = max(_BLOCK_PAIRS // most_pairs, 1)

    def search(start: int) -> Longs:
        return _best_keys(leaves[start : start + block_size] @ residents, int(k))

    starts = range(0, matrix.shape[0], block_size)
    keys = np.concatenate(list(ordered_map(search, starts, thread_count(n_jobs))))
    return Neighbors(keys % n_known, -(keys // n_known) / trees.n_trees)


def _leaves(forest: Forest, matrix: Any, n_jobs: int | None) -> csr_array:
    """A matrix of rows by nodes, with 1 at each row's leaves."""
    leaves, n_nodes = find_leaves(forest, matrix, n_jobs), int(forest.node_starts[-1])
    index = get_index_dtype(maxval=max(leaves.size, n_nodes))
    nodes = (leaves + forest.node_starts[:-1].astype(index)).ravel()
    starts = np.arange(0, len(nodes) + 1, forest.n_trees, dtype=index)
    ones = np.ones(len(nodes), np.min_scalar_type(forest.n_trees))
    return csr_array((ones, nodes, starts), shape=(len(leaves), n_nodes))


def _best_keys(shared: csr_array, k: int) -> Longs:
    """For each row, its ``k`` least values of ``position - n_known * shared leaves``."""
    keys = shared.indices - shared.shape[1] * shared.data.astype(np.int64)
    best = np.empty((shared.shape[0], k), np.int64)
    for row, (start, stop) in enumerate(itertools.pairwise(shared.indptr)):
        found = keys[start:stop]
        if len(found) < k:
            found = np.append(found, np.setdiff1d(np.arange(k), shared.indices[start:stop]))
        best[row] = np.partition(found, k - 1)[:k]
    return np.sort(best, axis=1)
