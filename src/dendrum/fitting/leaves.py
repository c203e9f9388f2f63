"""Filling a quantile forest's leaves with the training rows."""

import numpy as np

from dendrum.fitting.data import Data
from dendrum.model.leaf_index import index_leaves
from dendrum.model.leaf_quantiles import LeafRows
from dendrum.model.trees.forest import Forest
from dendrum.schema.matrices import by_rows


def fill_leaves(forest: Forest, data: Data, n_threads: int) -> LeafRows:
    """Send every training row down every tree, whether or not that tree drew it."""
    matrix = by_rows(data.matrix)
    weights = np.ones(len(data.targets)) if data.weights is None else data.weights
    kept = np.flatnonzero(weights)
    # Rows that share leaves have like targets, so in this order they lie close in memory.
    kept = kept[data.targets[kept, 0].argsort(kind="stable")]
    index = index_leaves(forest, matrix[kept], n_threads)
    if np.count_nonzero(index.sizes) < forest.n_leaves:
        raise ValueError("With warm_start, a quantile forest needs all the rows of earlier fits.")
    targets = np.ascontiguousarray(data.targets[kept].T)
    ranks = targets.argsort(kind="stable").argsort().astype(np.int32)
    return LeafRows(*index, weights[kept] / weights.max(), ranks, np.sort(targets))
