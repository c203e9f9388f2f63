"""Poisson deviance, by which rates are fitted and judged."""

import numpy as np
from scipy.special import xlogy

from dendrum._arrays import Floats


def poisson_deviance(rates: Floats, predicted: Floats, weights: Floats | None = None) -> float:
    """The mean deviance of predicted rates. The weights are the rows' exposures."""
    losses = xlogy(rates, rates) - xlogy(rates, predicted) - rates + predicted
    return 2 * float(np.average(losses, weights=weights))


def deviance_explained(
    rates: Floats, predicted: Floats, sample_weight: Floats | None = None
) -> float:
    """D²: 1 less the Poisson deviance, as a share of that of one rate for all rows."""
    mean = np.full(len(rates), np.average(rates, weights=sample_weight))
    left, whole = (poisson_deviance(rates, each, sample_weight) for each in (predicted, mean))
    return 1 - left / whole if whole > 0 else float(np.allclose(predicted, rates))
