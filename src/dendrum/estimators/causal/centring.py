"""Taking out of the outcome and the treatment what the features predict (Robinson, 1988).

What is left of the treatment is as good as random if the features hold all that decided it. Each
prediction blends a forest with a ridge regression, since a forest alone flattens smooth trends and
so leaves some confounding behind. Neither has seen the row that it predicts, or that row's group.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression, minimize
from scipy.special import expit, logit

from dendrum._arrays import Bools, Floats
from dendrum.engine.binning.codes import BinnedData
from dendrum.estimators.auto.adding import Features, learn_added_columns
from dendrum.estimators.auto.blending import fit_weights
from dendrum.estimators.auto.ridges import Rows
from dendrum.estimators.causal.study import Study
from dendrum.fitting.forest import grow_trees, prepare_forest
from dendrum.fitting.spec import ForestSpec
from dendrum.model.kinds.auto.added_columns import N_FOLDS

_FEWEST_TREES, _MOST_TREES = 40, 100
# A row lacks overlap if its treatment's variance is under this share of that of all the rows. With
# two equal arms, that is a propensity under 0.75%.
_LEAST_VARIANCE = 0.03
# Fewer rows than this share are the tails that any propensity has, and not a part of the table.
_LEAST_LACKING = 0.02
_LARGE_TABLE, _SURE = 1000, 1e-4
# A known propensity is wrong if it is off by this many standard errors. It matters if the columns
# foresee this share of the variance that it leaves. Nearly all is too much even among few groups.
_NO_ACCIDENT, _LEAST_FORESEEN, _NEARLY_ALL = 5, 0.01, 0.9


class Centred(NamedTuple):
    """The residuals of the ``outcome`` and the ``treatment``, and the latter's ``variance``."""

    outcome: Floats
    treatment: Floats
    variance: Floats
    lacks_overlap: Bools


def centre(study: Study, spec: ForestSpec, binned: BinnedData) -> Centred:
    """Find the residuals, with forests like that of ``spec``. Refuse arms that don't overlap."""
    n_trees = int(np.clip(int(spec.n_estimators) // 8, _FEWEST_TREES, _MOST_TREES))
    spec = replace(spec, n_estimators=n_trees, oob_score=True, verbose=0)
    weights, treatment, propensity = study.weights, study.treatment, study.propensity

    def predict(target: Floats) -> Floats:
        return _blend(_predict_twice(study, spec, binned, target), target, weights)

    overall = np.average((treatment - np.average(treatment, weights=weights)) ** 2, weights=weights)
    if propensity is None and study.arms:
        propensity = _blend_odds(_predict_twice(study, spec, binned, treatment), treatment, weights)
    elif propensity is None:
        propensity = predict(treatment)
    residuals, least = treatment - propensity, _LEAST_VARIANCE * float(overall)
    variance = propensity * (1 - propensity) if study.arms else predict(residuals**2)
    lacking = variance < least
    if study.propensity is not None:
        _check_unforeseeable(residuals, predict(residuals), study)
    if study.arms and study.propensity is not None:
        _check_propensity(residuals, variance, study)
        lacking, least = np.zeros_like(lacking), 0.0
    elif study.arms:
        lacking |= _observed_variance(study, propensity) < least
    _check_overlap(study, lacking)
    lacking &= np.average(lacking, weights=weights) >= _LEAST_LACKING
    # In a matched pair or a small block, the neighbours of a treated row tend to be untreated. A
    # prediction from their plain outcomes would be too low, and so overstate the effect.
    effect = _rough_effect(study, residuals)
    untreated = study.outcome - effect * treatment
    outcome = untreated - predict(untreated) + effect * residuals
    return Centred(outcome, residuals, np.maximum(variance, least), lacking)


def _rough_effect(study: Study, residuals: Floats) -> float:
    """The slope of the plain outcome on the treatment's residuals."""
    spread, deviations = (
        values - np.average(values, weights=study.weights) for values in (residuals, study.outcome)
    )
    squares = (study.weights * spread**2).sum()
    return float((study.weights * spread * deviations).sum() / (squares or 1.0))


def _predict_twice(study: Study, spec: ForestSpec, binned: BinnedData, target: Floats) -> Floats:
    """What a forest and a ridge predict for rows that they didn't see, as two rows."""
    data, mean = study.data, np.average(target, weights=study.weights)
    job = prepare_forest(spec, data._replace(targets=target[:, None]), binned)
    _, oob = grow_trees(spec, job)
    assert oob is not None
    lots = np.random.default_rng(job.draw.seed).permutation(study.n_units)
    folds = (lots % N_FOLDS).astype(np.int32)[study.units]
    rows = Rows(target[:, None] - mean, study.weights, folds)
    ridge = learn_added_columns(Features.of(data.matrix, data.schema), rows)
    line = np.zeros(len(target))
    if ridge.n_columns:
        line = ridge.values(data.matrix, folds)[:, 0] * ridge.units[0]
    return np.array([oob.predictions(), mean + line])


def _blend(parts: Floats, target: Floats, weights: Floats) -> Floats:
    mean = np.average(target, weights=weights)
    parts = parts - np.average(parts, axis=1, weights=weights)[:, None]
    shares = fit_weights([*parts[:, :, None]], target[:, None] - mean, weights, np.full(2, 0.25))
    return mean + (shares[:, None] * parts).sum(axis=0)


def _blend_odds(parts: Floats, treated: Floats, weights: Floats) -> Floats:
    """A logistic regression on the two predictions, which can come close to 0 and 1."""
    rate = np.average(treated, weights=weights)
    forest = logit(np.clip(parts[0], _SURE * rate, 1 - _SURE * (1 - rate))) - logit(rate)
    terms = np.array([np.ones(len(treated)), forest, (parts[1] - rate) / (rate * (1 - rate))])

    def log_odds(slopes: Floats) -> Floats:
        return logit(rate) + (slopes[:, None] * terms).sum(axis=0)

    def loss(slopes: Floats) -> tuple[float, Floats]:
        # A standard normal prior keeps the slopes finite where the arms can be told apart.
        odds = log_odds(slopes)
        misfit = (weights * (np.logaddexp(0, odds) - treated * odds)).sum()
        gradient = (terms * (weights * (expit(odds) - treated))).sum(axis=1)
        return (misfit + (slopes**2).sum() / 2) / len(odds), (gradient + slopes) / len(odds)

    bounds = [(None, None), (0, None), (0, None)]
    return expit(log_odds(minimize(loss, np.zeros(3), jac=True, bounds=bounds).x))


def _observed_variance(study: Study, propensity: Floats) -> Floats:
    """The treatment's variance among the rows of like propensity, by isotonic regression.

    It can drop to nearly 0 at a sharp border, where the smooth `_blend_odds` stays well above.
    """
    places = np.unique(propensity, return_inverse=True)[1]
    sizes, treated = (np.bincount(places, study.weights * one) for one in (1, study.treatment))
    fit = isotonic_regression(treated / sizes, weights=sizes)
    # A short run of one arm is luck, so each gets a unit of the other, or less in a small table.
    added = min(study.n_units / _LARGE_TABLE, 1) ** 0.5 * len(places) / study.n_units
    return (fit.x * (1 - fit.x) + added / fit.weights.repeat(np.diff(fit.blocks)))[places]


def _check_overlap(study: Study, lacking: Bools) -> None:
    """One arm may reach where the other doesn't, but most of some arm must have its like."""
    arms = [study.treatment == code for code in range(len(study.arms))] or [slice(None)]
    if all(np.average(lacking[arm], weights=study.weights[arm]) > 0.5 for arm in arms):
        rows = "Treated and untreated rows" if study.arms else "Rows with different treatments"
        raise ValueError(
            f"{rows} don't overlap: the other columns tell almost exactly which treatment a row "
            "had, so its effect can't be told from theirs. Leave out any column that repeats the "
            "treatment or follows from it. If a rule decided the treatment, a forest can't help."
        )


def _check_unforeseeable(residuals: Floats, predicted: Floats, study: Study) -> None:
    """Refuse known propensities that the other columns improve on, as no trial's design allows."""
    weights = study.weights
    residuals, predicted = (x - np.average(x, weights=weights) for x in (residuals, predicted))
    products = np.bincount(study.units, weights * residuals * predicted)
    is_clear = products.sum() > _NO_ACCIDENT * np.linalg.norm(products)
    least = _LEAST_FORESEEN if is_clear else _NEARLY_ALL
    if products.sum() > least * (weights * residuals**2).sum():
        raise ValueError(
            "The propensity doesn't fit the treatment, which the other columns predict better. "
            "Leave out any column that repeats the treatment or follows from it. If there is none, "
            "leave out the propensity to have it estimated."
        )


def _check_propensity(residuals: Floats, variance: Floats, study: Study) -> None:
    """Refuse known propensities that chance can't square with the treatments, as if reversed."""
    weights, units = study.weights, study.units
    for emphasis in (1.0, study.treatment - residuals - 0.5):
        excess = (weights * emphasis * residuals).sum()
        spread = np.square(np.bincount(units, weights * np.abs(emphasis) * variance**0.5)).sum()
        if excess**2 > _NO_ACCIDENT**2 * spread:
            raise ValueError(
                f"The propensity doesn't fit the treatment. It must be each row's chance of being "
                f"in the arm {study.arms[1]!r}. Leave it out to have it estimated."
            )
