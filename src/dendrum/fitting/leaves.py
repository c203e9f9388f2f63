"""Listing the training rows in each leaf."""

import numpy as np
from scipy.sparse import issparse

from dendrum._arrays import Ints, Longs
from dendrum._jit import kernel
from dendrum._threads import ordered_map
from dendrum.fitting.data import Data
from dendrum.model.kinds.quantiles import LeafRows
from dendrum.model.leaf_index import find_records
from dendrum.model.trees.forest import Forest


def fill_leaves(forest: Forest, data: Data, n_threads: int) -> LeafRows:
    """Send every training row down every tree, whether or not that tree drew it."""
    matrix = data.matrix.tocsr() if issparse(data.matrix) else data.matrix
    weights = np.ones(len(data.targets)) if data.weights is None else data.weights
    kept = np.flatnonzero(weights)
    # Rows that share leaves have like targets, so in this order they lie close in memory.
    kept = kept[data.targets[kept, 0].argsort(kind="stable")]
    rows = np.empty((forest.n_trees, len(kept)), np.int32)

    def fill(index: int) -> Longs:
        tree = forest.select(index, index + 1)
        records = np.concatenate([block[:, 0] for _, block in find_records(tree, matrix, 1)])[kept]
        sizes = np.bincount(records, minlength=len(tree.statistics.rows))
        _sort_into_leaves(records, sizes.cumsum() - sizes, rows[index])
        return sizes

    sizes = np.concatenate([[0], *ordered_map(fill, range(forest.n_trees), n_threads)])
    if np.count_nonzero(sizes) < (len(forest.nodes) + forest.n_trees) // 2:
        raise ValueError("With warm_start, a quantile forest needs all the rows of earlier fits.")
    targets = np.ascontiguousarray(data.targets[kept].T)
    ranks = targets.argsort(kind="stable").argsort().astype(np.int32)
    weights = weights[kept] / weights.max()
    return LeafRows(sizes.cumsum(), rows.ravel(), weights, ranks, np.sort(targets))


@kernel
def _sort_into_leaves(records: Longs, places: Longs, rows: Ints) -> None:
    for row in range(len(records)):
        rows[places[records[row]]] = row
        places[records[row]] += 1
