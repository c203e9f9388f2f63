"""A classifier's blend: the members' votes, with weights that add up to 1."""

from collections.abc import Sequence

import numpy as np

from dendrum._arrays import Floats, Longs
from dendrum.estimators.auto.blending import (
    blend_residuals,
    fit_weights,
    share_unexplained,
    starting_weights,
)
from dendrum.estimators.auto.members import Blend, Ensemble, Grown
from dendrum.estimators.auto.recipe import MemberPlan
from dendrum.fitting.data import Data

# A ridge predicts each of the commonest classes, up to this many.
_MOST_RIDGES = 32


def class_indicators(data: Data) -> tuple[Longs, Floats]:
    """The classes that get a ridge, and a column for each that is 1 in its rows."""
    totals = np.bincount(data.targets[:, 0], data.weights, data.n_classes[0])
    # The second of two classes says all that the first would.
    commonest = np.argsort(totals, kind="stable")[-_MOST_RIDGES:]
    codes = np.sort(commonest) if len(totals) > 2 else np.array([len(totals) - 1])
    return codes, (data.targets == codes).astype(np.float64)


def blend_votes(ensemble: Ensemble, plans: Sequence[MemberPlan]) -> Blend:
    """Grow and weigh the members. The calibration then sharpens or flattens their votes."""
    data, weights = ensemble.data, ensemble.weights
    shares = np.bincount(data.targets[:, 0], weights / weights.sum(), data.n_classes[0])
    residuals = deviations = (data.targets == np.arange(len(shares))) - shares
    added = ensemble.add_columns(class_indicators(data)[1])
    grown: list[Grown] = []
    for index, plan in enumerate(plans):
        unexplained = share_unexplained(residuals, deviations, weights)
        grown.append(ensemble.grow(index, plan, data.targets, unexplained))
        parts = [one.means - shares for one in grown]
        priors = starting_weights(plans[: len(grown)], with_ridge=False)
        found = fit_weights(parts, deviations, weights, priors, ensemble.draws.n_individuals)
        found = found / found.sum() if found.any() else priors
        residuals = blend_residuals(parts, found, deviations)
    pairs = zip(grown, found.tolist(), strict=True)
    return Blend(data, added, [one.weighing(weight, 0.0) for one, weight in pairs])
