"""The rows that weigh so much that no others can stand in for them in a draw.

A saved model finds its out-of-bag rows by drawing again, so these rules may never change.
"""

import numpy as np

from dendrum._arrays import Bools, Floats, Ints

# Leaving out a row with this share of the weight moves a weighted mean by about 0.2%.
_LARGE_SHARE = 1 / 16
# A heavy row also weighs this many times what others do, or a small table would have no light ones.
_OUTWEIGHS = 10


def find_heavy_rows(weights: Floats, labels: Ints | None, cells: Ints | None) -> Bools:
    """The rows with a large share of the table's weight, or with most of their cell's.

    ``cells`` number the rows that are equal in X, which no tree can tell apart.
    """
    weights = weights / weights.max()
    kept = weights > 0
    heavy = weights > _LARGE_SHARE * weights.sum()
    if heavy.any():
        heavy &= weights >= _OUTWEIGHS * np.quantile(weights[kept], 0.25, method="lower")
    if cells is None:
        return heavy
    if labels is not None:
        # Weights that only favour a class leave it its out-of-bag rows, as class weights do.
        lightest = np.ones(labels.max() + 1)
        np.minimum.at(lightest, labels[kept], weights[kept])
        kept &= weights > lightest[labels]
    others = np.bincount(cells, weights)[cells] - weights
    n_others = np.bincount(cells)[cells] - 1
    stands_out = (weights >= others) & (weights * n_others >= _OUTWEIGHS * others)
    return heavy | (kept & (n_others > 0) & stands_out)


def count_individuals(weights: Floats) -> Floats:
    """What the weights of a table of counts count. Among shares, the smallest is taken as one."""
    return weights / weights[weights > 0].min() if (weights % 1).any() else weights
