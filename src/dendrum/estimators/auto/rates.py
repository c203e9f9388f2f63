"""A regression's blend by Poisson deviance: a weighted sum of logarithms, so always above 0.

The ridge is a Poisson regression. A member that learns what it leaves gets the ratio of each target
to the ridge's rate, weighted by that rate. Squared error is then Pearson's statistic, which is
close to the deviance and runs on the fast split search.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from dendrum._arrays import Floats
from dendrum.estimators.auto.blending import fit_weights, starting_weights
from dendrum.estimators.auto.deviance import poisson_deviance
from dendrum.estimators.auto.members import Blend, Ensemble
from dendrum.estimators.auto.recipe import MemberPlan
from dendrum.estimators.auto.ridges import LONGEST_STEP, MOST_STEPS
from dendrum.model.kinds.auto.blend import Line

# A forest predicts 0 where it met no event, so one of these shares of the mean is added to it.
_OFFSETS = (0.003, 0.03, 0.3)
# A leaf need never hold more than this share of the rows.
_LARGEST_LEAF = 0.05
_SETTLED = 1e-3


class _Fit(NamedTuple):
    """A Poisson regression on the members' logarithms."""

    deviance: float
    intercept: float
    weights: Floats


def blend_rates(
    ensemble: Ensemble, plans: Sequence[MemberPlan], targets: Floats, noise: float
) -> Blend:
    """Grow and weigh the members. A plain forest leaves ``noise`` of the variance unexplained."""
    weights, seen = ensemble.weights, targets[ensemble.kept]
    mean = float(np.average(targets[:, 0], weights=weights))
    relative = np.where(ensemble.kept[:, None], targets, mean) / mean
    added = ensemble.add_columns(relative, are_rates=True)
    fitted_ridge, tested_ridge, slope, intercept = added.ridge(weights)
    expected = np.exp(fitted_ridge - fitted_ridge.max())
    expected /= np.average(expected[:, 0], weights=weights)

    grown, rows_per_event = [], len(seen) / np.count_nonzero(seen)
    for index, plan in enumerate(plans):
        leaf = min(plan.noisy_leaf * rows_per_event, max(_LARGEST_LEAF * len(seen), 2))
        sized = plan._replace(noisy_leaf=round(leaf))
        if plan.learns == "ridge":
            grown.append(ensemble.grow(index, sized, targets / expected, noise, expected[:, 0]))
        else:
            grown.append(ensemble.grow(index, sized, targets, noise))

    priors, fits = starting_weights(plans, with_ridge=True), {}
    for offset in (0.0,) if seen.all() else _OFFSETS:
        parts = [*(np.log(one.means / mean + offset) for one in grown), tested_ridge]
        fits[offset] = _fit_logs(parts, relative, weights, priors, ensemble.draws.n_individuals)
    offset, fit = min(fits.items(), key=lambda pair: pair[1].deviance)

    *shares, ridge = fit.weights.tolist()
    grown = [one.weighing(w, -offset * mean) for one, w in zip(grown, shares, strict=True)]
    constant = fit.intercept + (1 - sum(shares)) * math.log(mean) + ridge * intercept
    line = Line(constant, ridge * slope, float(seen.min()), float(seen.max()), is_log=True)
    return Blend(ensemble.data, added, grown, line)


def _fit_logs(
    parts: list[Floats],
    targets: Floats,
    weights: Floats,
    priors: Floats,
    n_individuals: float | None,
) -> _Fit:
    """Weigh the parts by Newton's method. The intercept makes the rates add up to the targets."""
    rows = (weights > 0) & ~np.isnan(np.hstack(parts)).any(axis=1)
    if not targets[rows].any():
        # With no held-out event all offsets fit alike, and the least distorts the forests least.
        return _Fit(0.0, 0.0, priors)
    parts, targets, weights = [part[rows] for part in parts], targets[rows], weights[rows]
    log_total = math.log((weights * targets[:, 0]).sum())

    def balance(found: Floats) -> tuple[Floats, float]:
        logs = np.einsum("p,prc->rc", found, parts)
        intercept = log_total - float(logsumexp(logs[:, 0], b=weights))
        return logs + intercept, intercept

    found = priors
    logs, intercept = balance(found)
    for _ in range(MOST_STEPS):
        rates = np.exp(logs)
        working = weights * rates[:, 0]
        *centred, wanted = (
            each - np.average(each, 0, working) for each in (*parts, logs + targets / rates - 1)
        )
        step = fit_weights(centred, wanted, working, priors, n_individuals) - found
        longest = np.abs(balance(found + step)[0] - logs).max()
        found = found + step / max(longest / LONGEST_STEP, 1)
        logs, intercept = balance(found)
        if longest < _SETTLED:
            break
    return _Fit(poisson_deviance(targets[:, 0], np.exp(logs[:, 0]), weights), intercept, found)
