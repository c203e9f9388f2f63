"""CART by brute force: every cut of every feature, scored from the definitions."""

import numpy as np


def weighted_median(y, w):
    order = np.argsort(y)
    y, reached = y[order], np.cumsum(w[order])
    half = reached[-1] / 2
    return (y[np.searchsorted(reached, half)] + y[np.searchsorted(reached, half, "right")]) / 2


def impurity(criterion, y, w):
    """The impurity of some rows, averaged over the columns of ``y``."""
    if y.ndim == 2:
        return np.mean([impurity(criterion, output, w) for output in y.T])
    if criterion in ("gini", "entropy"):
        shares = np.array([w[y == label].sum() for label in set(y)]) / w.sum()
        return 1 - shares @ shares if criterion == "gini" else -shares @ np.log2(shares)
    if criterion == "absolute_error":
        return np.average(abs(y - weighted_median(y, w)), weights=w)
    mean = np.average(y, weights=w)
    if criterion == "squared_error":
        return np.average((y - mean) ** 2, weights=w)
    if mean == 0:
        return np.inf
    return np.average(y * np.log(np.where(y > 0, y, mean) / mean), weights=w)


def cost(criterion, y, w, left):
    return sum(w[side].sum() * impurity(criterion, y[side], w[side]) for side in (left, ~left))


def all_cuts(X):
    """The rows that go left, for each threshold and each side that missing values can take."""
    for column in X.T:
        missing = np.isnan(column)
        for value in np.unique(column[~missing]):
            yield column <= value
            yield (column <= value) | missing


def lowest_cost(criterion, X, y, w, min_rows=1, min_weight=0.0):
    """The least weighted impurity that one cut can leave, or infinity if none is allowed."""
    costs = [
        cost(criterion, y, w, left)
        for left in all_cuts(X)
        if min(left.sum(), (~left).sum()) >= min_rows
        and min(w[left].sum(), w[~left].sum()) >= min_weight
    ]
    return min(costs, default=np.inf)
