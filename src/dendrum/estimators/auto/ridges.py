"""Ridge regressions that are also fitted without each fold, at the penalty that tests best."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.optimize import nnls

from dendrum._arrays import Floats, Ints, Longs
from dendrum.estimators.auto.deviance import poisson_deviance
from dendrum.model.kinds.auto.added_columns import N_FOLDS

_PENALTIES = 10.0 ** np.arange(-2, 5.5, 0.75)
# Newton's method overshoots on an exponential, so one step moves a log rate by at most this.
LONGEST_STEP = 1.5
MOST_STEPS, _SETTLED = 10, 0.03


class Ridges(NamedTuple):
    """Coefficients without each fold and then with all, and the loss of the held-out rows."""

    coefficients: Floats
    loss: float


class Rows(NamedTuple):
    """What a ridge learns from. ``targets`` has a column for each ridge.

    With ``are_rates`` the one ridge is a Poisson regression, and predicts the log of the target.
    """

    targets: Floats
    weights: Floats
    folds: Ints
    are_rates: bool = False

    def fit(self, design: Floats, signs: Longs) -> Ridges:
        """Weigh the columns of ``design``. A coefficient has its sign in ``signs``, unless 0."""
        if self.are_rates:
            return self._fit_poisson(design, signs)
        return self._fit_squares(design, signs)[0]

    def _fit_squares(self, design: Floats, signs: Longs) -> tuple[Ridges, Floats]:
        """The ridges, and the held-out predictions of the first."""
        weights = self.weights / self.weights.mean()
        design = design - np.average(design, 0, weights)
        means, roots = np.average(self.targets, 0, weights), np.sqrt(weights)[:, None]
        ridges = fit_ridges(
            design * roots, (self.targets - means) * roots, roots, self.folds, signs
        )
        by_fold = design @ ridges.coefficients[:, :, 0].T
        return ridges, means[0] + by_fold[np.arange(len(design)), self.folds]

    def _fit_poisson(self, design: Floats, signs: Longs) -> Ridges:
        """Iteratively reweighted least squares.

        Each step starts from the held-out log rates. From fitted ones, a single step could not
        undo a row's pull on its own rate, and the fit without its fold would remember it.
        """
        targets = self.targets[:, 0] / (np.average(self.targets[:, 0], weights=self.weights) or 1)
        logs = np.zeros(len(targets))
        for _ in range(MOST_STEPS):
            rates = np.exp(logs)
            working = Rows((logs + targets / rates - 1)[:, None], self.weights * rates, self.folds)
            ridges, held_out = working._fit_squares(design, signs)
            steps = np.clip(held_out - logs, -LONGEST_STEP, LONGEST_STEP)
            logs += steps
            if np.average(steps**2, weights=self.weights) < _SETTLED**2:
                break
        return ridges._replace(loss=poisson_deviance(targets, np.exp(logs), self.weights))


def fit_ridges(design: Floats, targets: Floats, roots: Floats, folds: Ints, signs: Longs) -> Ridges:
    """Least squares on centred columns, whose rows were multiplied by their weights' ``roots``."""
    if design.shape[1] > len(design) and not signs.any():
        # The solution lies among the sums of the rows, which is the smaller space here.
        basis, triangle = linalg.qr(design.T, mode="economic", check_finite=False)
        coefficients, loss = fit_ridges(triangle.T, targets, roots, folds, signs[: len(design)])
        return Ridges(basis @ coefficients, loss)
    parts = [(design[folds == fold], targets[folds == fold]) for fold in range(N_FOLDS)]
    grams = np.stack([x.T @ x for x, _ in parts])
    moments = np.stack([x.T @ y for x, y in parts])
    gram, moment = grams.sum(axis=0), moments.sum(axis=0)
    # The rows outside a fold are centred anew. Otherwise a level that only the fold has would serve
    # as their intercept, and so learn the mean of the fold that it is meant not to see.
    for fold, (x, y) in enumerate(parts):
        own, rest = roots[folds == fold], np.square(roots[folds != fold]).sum() or 1.0
        grams[fold] += (x.T @ own) @ (own.T @ x) / rest
        moments[fold] += (x.T @ own) @ (own.T @ y) / rest

    @cache
    def test(step: int) -> tuple[float, list[Floats]]:
        pairs = zip(gram - grams, moment - moments, strict=True)
        fits = [_solve(*pair, _PENALTIES[step], signs) for pair in pairs]
        errors = (np.square(x @ fit - y).sum() for (x, y), fit in zip(parts, fits, strict=True))
        return sum(errors), fits

    # The error falls and then rises with the penalty, so walking downhill finds the best.
    best = len(_PENALTIES) // 2 - 1
    for way in (-1, 1):
        while 0 <= best + way < len(_PENALTIES) and test(best + way)[0] < test(best)[0]:
            best += way
    loss, fits = test(best)
    return Ridges(np.stack([*fits, _solve(gram, moment, _PENALTIES[best], signs)]), loss)


def _solve(gram: Floats, moment: Floats, penalty: float, signs: Longs) -> Floats:
    penalized = gram + penalty * np.eye(len(gram))
    if not signs.any():
        factor = linalg.cho_factor(penalized, overwrite_a=True, check_finite=False)
        return linalg.cho_solve(factor, moment, check_finite=False)
    # With the bound coefficients last, the triangle's last rows are a problem of theirs alone.
    order = np.argsort(signs != 0, kind="stable")
    free, bound = np.s_[: np.sum(signs == 0)], np.s_[np.sum(signs == 0) :]
    triangle = linalg.cholesky(penalized[np.ix_(order, order)], check_finite=False)
    wanted = linalg.solve_triangular(triangle, moment[order, 0], trans="T")
    found, flips = np.empty(len(gram)), signs[order[bound]]
    found[order[bound]] = last = flips * nnls(triangle[bound, bound] * flips, wanted[bound])[0]
    rest = wanted[free] - triangle[free, bound] @ last
    found[order[free]] = np.linalg.solve(triangle[free, free], rest)
    return found[:, None]
