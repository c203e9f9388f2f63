"""The weights with which the members' out-of-bag predictions best add up to the targets."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from dendrum._arrays import Floats
from dendrum.estimators.auto.recipe import MemberPlan

# A weight that differs from its prior by 1 costs as much as this many rows' squared errors.
_PULL = 5.0
# The share by which a correction may raise the out-of-bag squared error.
_MOST_HARM = 0.05


def fit_weights(
    parts: list[Floats],
    targets: Floats,
    weights: Floats,
    priors: Floats,
    n_individuals: float | None = None,
) -> Floats:
    """Non-negative least squares, pulled towards ``priors`` so that a small table can't mislead it.

    Each part predicts ``targets``, as rows by columns, and all are centred. Rows that have no
    weight or some NaN don't count. A table of counts passes its ``n_individuals``.
    """
    rows = (weights > 0) & ~np.isnan([part[:, 0] for part in parts]).any(axis=0)
    scale = np.abs(targets[rows]).max(initial=0)
    if scale == 0:
        return priors
    shares = weights[rows] / weights[rows].sum()
    stack = np.array([part[rows] for part in (*parts, targets)])
    stack = (stack / scale * np.sqrt(shares)[:, None]).reshape(len(stack), -1)
    # Unlike BLAS, `einsum` adds in the same order on any number of threads.
    products = np.einsum("in,jn->ij", stack, stack)
    gram, moments = products[:-1, :-1], products[:-1, -1]
    error = priors @ gram @ priors - 2 * priors @ moments + products[-1, -1]
    n_effective = n_individuals or 1 / np.square(shares).sum()
    pull = max(_PULL * error / n_effective, 1e-10 * np.trace(products))
    root = np.linalg.cholesky(gram + pull * np.eye(len(gram)))
    return nnls(root.T, np.linalg.solve(root, moments + pull * priors))[0]


def limit_weight(correction: Floats, residuals: Floats, weights: Floats, wanted: float) -> float:
    """The weight of a forest that learnt the blend's residuals: ``wanted``, unless that does harm.

    Least squares would give it none. A high target raises the blend for the rows nearby, and so
    lowers their residuals, which are what the correction predicts for that row out of bag. It thus
    looks a little harmful even where it helps new rows. Only a greater harm lowers its weight.
    """
    correction, weights = np.nan_to_num(correction), weights[:, None]
    size, gain = ((weights * correction * other).sum() for other in (correction, residuals))
    if size == 0:
        return 0.0
    allowed = _MOST_HARM * (weights * residuals**2).sum()
    # With a weight of w, the squared error rises by size * w**2 - 2 * gain * w.
    return min(wanted, float((gain + np.sqrt(gain**2 + size * allowed)) / size))


def blend_residuals(parts: list[Floats], found: Floats, targets: Floats) -> Floats:
    """The residuals of a blend with the weights ``found``, or 0 for a row never out of bag."""
    return np.nan_to_num(targets - sum(w * part for w, part in zip(found, parts, strict=True)))


def share_unexplained(residuals: Floats, deviations: Floats, weights: Floats) -> float:
    """The residuals' share of the variance, and at most 1."""
    left, whole = ((weights[:, None] * each**2).sum() for each in (residuals, deviations))
    return min(float(left / whole), 1.0) if whole else 0.0


def starting_weights(plans: Sequence[MemberPlan], with_ridge: bool) -> Floats:
    """The plans' priors. The ridge starts with that of the members that learn what it leaves."""
    priors = np.array([plan.prior for plan in plans])
    priors /= priors.sum()
    ridge = priors[[plan.learns == "ridge" for plan in plans]].sum()
    return np.append(priors, ridge) if with_ridge else priors
