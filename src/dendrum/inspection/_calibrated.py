"""Carrying SHAP values of the trees' votes through a calibration."""

import numpy as np

from dendrum._arrays import Floats
from dendrum.model.decision import Scaling


def explain_scaling(scaling: Scaling | None, values: Floats, base: Floats) -> tuple[Floats, Floats]:
    """Contributions that add up to the calibrated probabilities, and the base for those.

    ``values`` are contributions to the votes, as rows by features by classes, and ``base`` has the
    votes that they start from. Each step of the calibration is replaced by the straight line
    between its value at the base and at the row, so the sums stay exact. With two classes, that
    multiplies all of a row's contributions by one positive number.
    """
    if scaling is None:
        return values, base
    slope, offset, biases = scaling
    before, rise = base + offset, values.sum(axis=1)
    after = before + rise
    # A class's probability is its share of the odds. Their common factor keeps them in range.
    logits = [slope * np.log(votes) + biases for votes in (before, after)]
    highest = np.maximum(logits[0].max(), logits[1].max(axis=1, keepdims=True))
    odds = [np.exp(each - highest) for each in logits]
    is_tiny = np.abs(rise) < 1e-8 * before
    steepness = np.where(
        is_tiny, slope * odds[0] / before, (odds[1] - odds[0]) / np.where(is_tiny, 1, rise)
    )
    totals = [each.sum(axis=1, keepdims=True) for each in odds]
    middle = (odds[0] / totals[0] + odds[1] / totals[1]) / 2
    # The odds are the probability times their total, and this is the product rule for differences.
    changes = values * steepness[:, None]
    changes -= middle[:, None] * changes.sum(axis=2, keepdims=True)
    changes /= (totals[0] + totals[1])[:, None] / 2
    return changes, scaling.apply(base[None])[0]
