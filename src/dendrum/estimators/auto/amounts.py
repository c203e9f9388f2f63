"""A regression's blend by least squares: the members and the ridge, each with a weight."""

from collections.abc import Sequence

import numpy as np

from dendrum._arrays import Floats
from dendrum.estimators.auto.blending import (
    blend_residuals,
    fit_weights,
    limit_weight,
    share_unexplained,
    starting_weights,
)
from dendrum.estimators.auto.members import Blend, Ensemble, Grown
from dendrum.estimators.auto.recipe import MemberPlan
from dendrum.model.kinds.auto.blend import Line


def standardize(targets: Floats, weights: Floats) -> tuple[Floats, float, float]:
    """The targets less their mean, in units of their range so that no square overflows.

    Then that mean and that range.
    """
    kept = weights > 0
    low, scale = targets[kept].min(), float(np.ptp(targets[kept])) or 1.0
    scaled = np.where(kept[:, None], targets - low, 0) / scale
    middle = np.average(scaled[:, 0], weights=weights)
    return scaled - middle, float(low + scale * middle), scale


def blend_amounts(
    ensemble: Ensemble,
    plans: Sequence[MemberPlan],
    targets: Floats,
    plain: Grown | None,
    noise: float,
) -> Blend:
    """Grow and weigh the members. ``plain`` is the first, if that has been grown.

    ``noise`` is the share of the variance that a plain forest leaves unexplained.
    """
    weights = ensemble.weights
    deviations, mean, scale = standardize(targets, weights)
    added = ensemble.add_columns(deviations)
    fitted_ridge, tested_ridge, slope, intercept = added.ridge(weights)
    grown: list[Grown] = []
    parts: list[Floats] = []
    residuals, found = deviations, np.zeros(1)
    for index, plan in enumerate(plans):
        unexplained = share_unexplained(residuals, deviations, weights) if index else noise
        center, own = (mean, targets) if plan.learns == "targets" else (0.0, scale * residuals)
        if plan.learns == "ridge":
            own = scale * (deviations - fitted_ridge)
        one = plain if plain and index == 0 else ensemble.grow(index, plan, own, unexplained)
        grown.append(one.weighing(0.0, center))
        parts.append((one.means - center) / scale)
        if plan.learns == "blend":
            wanted = plan.prior * (1 - unexplained)
            found = np.insert(found, -1, limit_weight(parts[-1], residuals, weights, wanted))
        else:
            priors = starting_weights(plans[: len(grown)], with_ridge=True)
            found = fit_weights(
                [*parts, tested_ridge], deviations, weights, priors, ensemble.draws.n_individuals
            )
            residuals = blend_residuals([*parts, tested_ridge], found, deviations)

    *shares, ridge = found.tolist()
    low, high = float(targets[ensemble.kept].min()), float(targets[ensemble.kept].max())
    line = Line(mean + ridge * scale * intercept, ridge * scale * slope, low, high)
    grown = [one.weighing(w, one.member.center) for one, w in zip(grown, shares, strict=True)]
    return Blend(ensemble.data, added, grown, line)
