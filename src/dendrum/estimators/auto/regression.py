"""Choosing a regression's blend, and holding it to the standard of a plain forest.

Least squares heeds only the largest errors. With heavy tails it would trade the accuracy of every
usual row for a little on a few, so the blend is compared with a plain forest out of bag.
"""

import numpy as np

from dendrum._arrays import Floats
from dendrum.estimators.auto import recipe
from dendrum.estimators.auto.amounts import blend_amounts, standardize
from dendrum.estimators.auto.blending import share_unexplained
from dendrum.estimators.auto.members import Blend, Ensemble, Grown
from dendrum.estimators.auto.rates import blend_rates

# A target is wild if it lies this many times the range of the others beyond them. At either end,
# only one row in so many can be: more are a part of the distribution, and belong in its mean.
_WILD_RANGES, _ROWS_PER_WILD, _FEWEST_ROWS = 8, 300, 8
# A row with this many times the mean weight stands for too many to be a slip.
_HEAVY = 20
# The shares of itself that a blend may keep, with the plain forest for the rest.
_SHARES = (1.0, 0.8, 0.6, 0.4, 0.2, 0.1, 0.03, 0.0)
# By how much its errors may exceed the plain forest's, apart from chance.
_MOST_EXCESS = 0.05
# If a plain forest leaves less of the variance than this, the columns decide where the zeros are.
_LITTLE_NOISE = 0.5
# Where a target is 0 only by chance, no prediction is below this share of the mean.
_LEAST_RATE = 1e-3


def blend_regression(ensemble: Ensemble, effort: int) -> Blend:
    """Grow and weigh the members."""
    given, weights, kept = ensemble.data.targets, ensemble.weights, ensemble.kept
    is_long = effort == 1 and kept.sum() >= recipe.LONG_TABLE
    plans = recipe.LONG_REGRESSOR if is_long else recipe.REGRESSOR[effort]
    plain_plan = plans[0]._replace(noisy_split=0)
    tamed = plain = ensemble.grow(0, plain_plan, given, 0.0)
    # With an exposure, the counts must keep their total.
    targets = given if ensemble.has_exposure else tame(given, weights, plain.means)
    if (targets != given).any():
        tamed = ensemble.grow(0, plain_plan, targets, 0.0)
    deviations, mean, scale = standardize(targets, weights)
    residuals = np.nan_to_num(deviations - (tamed.means - mean) / scale)
    noise, seen = share_unexplained(residuals, deviations, weights), targets[kept]
    counts_events = _counts_events(seen, noise)
    if ensemble.has_exposure or (counts_events and _is_mostly_zero(seen)):
        return blend_rates(ensemble, recipe.RATES[effort], targets, noise)

    amounts = blend_amounts(ensemble, plans, targets, None if is_long else tamed, noise)
    centred = plain.weighing(1.0, mean)
    share = _safe_share(amounts, centred, weights)
    if share < 1 and seen.min() > 0:
        # Errors in proportion to the target are what a blend of logarithms is made for.
        logs = blend_rates(ensemble, recipe.RATES[effort], targets, noise)
        if (own := _safe_share(logs, plain, weights)) >= share:
            return _towards(plain, logs, own)
    blend = _towards(centred, amounts, share)
    assert blend.line is not None
    return (
        blend._replace(line=blend.line._replace(low=_LEAST_RATE * mean)) if counts_events else blend
    )


def _is_mostly_zero(targets: Floats) -> bool:
    return bool(targets.min() == 0 and 0 < np.count_nonzero(targets) < len(targets) / 2)


def _counts_events(targets: Floats, noise: float) -> bool:
    """Whether the targets are counts or rates, which are 0 by chance and never on average."""
    are_counts = not (targets % 1).any() and np.isin([1, 2], targets).all()
    return bool(targets.min() == 0 < targets.max() and (are_counts or noise > _LITTLE_NOISE))


def tame(targets: Floats, weights: Floats, predicted: Floats) -> Floats:
    """The targets, with each wild one replaced by the nearest that is usual.

    A target is usual too if other rows have ``predicted`` one like it.
    """
    seen = np.sort(targets[weights > 0, 0])
    # Beside its zeros, every rare event would look wild.
    if are_rare := _is_mostly_zero(seen):
        seen = seen[seen > 0]
    n_wild = max(len(seen) // _ROWS_PER_WILD, 1)
    if len(seen) < _FEWEST_ROWS or seen[n_wild] == seen[-1 - n_wild]:
        return targets
    low = np.fmin(0.0 if are_rare else seen[n_wild], predicted)
    high = np.fmax(seen[-1 - n_wild], predicted)
    usual = np.clip(targets, low, high)
    is_wild = np.abs(targets - usual) / _WILD_RANGES > high - low
    is_light = (weights > 0) & (weights < _HEAVY * weights[weights > 0].mean())
    return np.where(is_wild & is_light[:, None], usual, targets)


def _safe_share(blend: Blend, plain: Grown, weights: Floats) -> float:
    """The most that a blend can keep of itself and be about as good as the plain forest."""
    targets = blend.data.targets
    rows = (weights > 0) & ~np.isnan(blend.held_out() + plain.means)[:, 0]
    if not rows.any():
        return 1.0
    weights, scale = weights[rows], np.ptp(targets[rows]) or 1.0

    def errors(predicted: Floats) -> Floats:
        sizes = np.abs(predicted - targets)[rows, 0] / scale
        median = np.quantile(sizes, 0.5, weights=weights, method="inverted_cdf")
        return np.array([median, np.sqrt(np.average(sizes**2, weights=weights))])

    chance = np.sqrt(np.square(weights).sum()) / weights.sum()
    allowed = errors(plain.means) * (1 + _MOST_EXCESS + chance)
    safe = (s for s in _SHARES if (errors(_towards(plain, blend, s).held_out()) <= allowed).all())
    return next(safe, 0.0)


def _towards(plain: Grown, blend: Blend, share: float) -> Blend:
    """A share of a blend, and the plain forest for the rest."""
    if share == 1:
        return blend
    assert blend.line is not None
    grown = [one.weighing(share * one.member.weight, one.member.center) for one in blend.grown]
    if grown[0].member.trees is plain.member.trees:
        grown[0] = plain.weighing(grown[0].member.weight + 1 - share, plain.member.center)
    else:
        grown.append(plain.weighing(1 - share, plain.member.center))
    intercept = share * blend.line.intercept + (1 - share) * plain.member.center
    line = blend.line._replace(intercept=intercept, slope=share * blend.line.slope)
    return blend._replace(grown=grown, line=line)
