"""``n_estimators="auto"``: adding trees until more would hardly change the OOB score.

With B trees, the squared error exceeds an endless forest's by about c / B, where c is the variance
among the trees. Between A and B trees, predictions move by c / A - c / B in mean square. That
movement therefore gives the excess, and with far less noise than a difference of two scores.
"""

from collections.abc import Iterator

import numpy as np

from dendrum._arrays import Floats
from dendrum.oob.sums import OutOfBag

STEP = 25
MOST_TREES = 1000
# The excess to accept, as a share of the error of a constant prediction: points of R², in effect.
TOLERANCE = 0.004


def batches_until_settled(oob: OutOfBag) -> Iterator[range]:
    """Yield the trees to grow next. The caller adds them to ``oob`` before it asks again."""
    while oob.n_members < MOST_TREES:
        start, before = oob.n_members, oob.means()
        stop = start + STEP - start % STEP
        yield range(start, stop)
        if _movement(oob, before) * start / (stop - start) <= TOLERANCE:
            return


def _movement(oob: OutOfBag, before: Floats) -> float:
    """The mean squared change in the predictions, over the variance of the targets."""
    rows = oob.scored() & ~np.isnan(before[:, 0])
    if not rows.any():
        return np.nan
    weights = None if oob.weights is None else oob.weights[rows]
    change, targets = (oob.means() - before)[rows], oob.targets[rows]
    if any(oob.n_classes):
        totals = [np.bincount(codes, weights) for codes in targets.T]
        variance = sum(1 - ((total / total.sum()) ** 2).sum() for total in totals)
    else:
        # On a common scale, every output counts and no square overflows.
        spans = np.ptp(targets, axis=0)
        spans[spans == 0] = np.inf
        change, targets = change / spans, (targets - targets[0]) / spans
        deviations = targets - np.average(targets, axis=0, weights=weights)
        variance = np.average((deviations**2).sum(axis=1), weights=weights)
    return np.average((change**2).sum(axis=1), weights=weights) / variance if variance else 0.0
