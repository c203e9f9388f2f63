"""What the out-of-bag rows say as a whole: averages, whether the effect varies, and for whom."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from dendrum._arrays import Floats, Ints
from dendrum.estimators.causal.centring import Centred
from dendrum.estimators.causal.study import Study
from dendrum.model.kinds.causal.effects import EffectScaling
from dendrum.model.kinds.causal.findings import SHARES, Mean, RowScores, Targeting
from dendrum.schema.naming import listing
from dendrum.schema.notices import Notice

# Answers that differ by less than this share of the outcome's noise differ only by rounding.
_ROUNDING = 1e-9
_ALLOWANCE = 2
# A p-value this small is no accident.
_ODD = 1e-3
# Among fewer rows, ordinary noise could put half of the squared error in one.
_ENOUGH_ROWS = 100


class AverageEffect(NamedTuple):
    """An effect, its standard error, its confidence interval, and the p-value against no effect."""

    estimate: float
    std_error: float
    low: float
    high: float
    p_value: float

    @classmethod
    def of(cls, mean: Mean, coverage: float = 0.95) -> "AverageEffect":
        """The figures that follow from an estimate."""
        estimate, margin = mean.estimate, mean.critical_value(coverage) * mean.std_error
        p_value = min(2 * _chance_of_more(mean._replace(estimate=abs(estimate))), 1.0)
        return cls(estimate, mean.std_error, estimate - margin, estimate + margin, p_value)


class Heterogeneity(NamedTuple):
    """The test of whether the effect varies.

    ``slope`` is that of the true effects on the trees' out-of-bag ones: 0 if the trees found only
    noise, and near 1 if what they found is real. ``p_value`` is for a slope above 0.
    """

    p_value: float
    slope: float
    std_error: float

    @classmethod
    def of(cls, slope: Mean) -> "Heterogeneity":
        """The test that follows from the slope's estimate."""
        return cls(_chance_of_more(slope), slope.estimate, slope.std_error)


def _chance_of_more(mean: Mean) -> float:
    """How often chance alone would give an estimate this high, if the truth were 0."""
    if mean.std_error == 0:
        return float(mean.estimate <= 0)
    return float(stdtr(mean.degrees, -mean.estimate / mean.std_error))


def ratio(tops: Floats, bottoms: Floats, units: Ints) -> Mean:
    """``sum(tops) / sum(bottoms)``, with the error that leaving out each unit in turn shows."""
    tops, bottoms = (np.bincount(units, part).astype(np.float64) for part in (tops, bottoms))
    total = bottoms.sum()
    estimate = tops.sum() / total
    shifts = (tops - estimate * bottoms) / np.maximum(total - bottoms, _ROUNDING * total)
    if not (largest := np.abs(shifts).max()):
        return Mean(float(estimate), 0.0, 1.0)
    squares = (shifts / largest) ** 2
    # The error is as unsure as the units that carry the estimate, or its variance, are few.
    n_carrying = 1 / np.square(bottoms / total).sum()
    degrees = min(n_carrying - 1, 2 * squares.sum() ** 2 / np.square(squares).sum())
    return Mean(float(estimate), float(largest * squares.sum() ** 0.5), float(max(degrees, 1)))


def average_of(tops: Floats, bottoms: Floats, units: Ints) -> Mean:
    """The `ratio` that is an average effect.

    The rows' residuals share the errors of the centring, which leaving out a unit doesn't show.
    That part shrinks faster than the rest, and gets an allowance of 5% at 1,600 rows.
    """
    mean = ratio(tops, bottoms, units)
    return mean._replace(std_error=mean.std_error * (1 + _ALLOWANCE / len(tops) ** 0.5))


def fit_scaling(study: Study, centred: Centred, answers: Floats) -> tuple[EffectScaling, Mean]:
    """How to turn answers into effects, and the slope before it is shrunk, for the test."""
    y, w, units = centred.outcome, centred.treatment, study.units
    precisions = study.weights * w * w
    average = average_of(study.weights * w * y, precisions, units)
    offset = float(np.average(answers, weights=precisions))
    spread = answers - offset
    if np.abs(spread * w).max() <= _ROUNDING * np.abs(y).max():
        return EffectScaling(average, offset, 0.0, 0.0), Mean(0.0, 0.0, 1.0)
    products = study.weights * w * spread * (y - average.estimate * w)
    slope = ratio(products, precisions * spread**2, units)
    # Any two rows count twice, as each helps to predict the other. That doubles the variance.
    slope = slope._replace(std_error=slope.std_error * 2**0.5)
    found, error = max(slope.estimate, 0.0), slope.std_error
    shrunk = found**3 / (found**2 + error**2) if found else 0.0
    return EffectScaling(average, offset, shrunk, min(error, 1.0)), slope


def robust_scores(centred: Centred, effects: Floats) -> Floats:
    """Each row's effect, corrected by its residual (augmented inverse propensity weighting).

    Their mean is right if either the outcome's or the treatment's prediction is.
    """
    y, w = centred.outcome, centred.treatment
    return effects + w / centred.variance * (y - effects * w)


def score_rows(
    study: Study,
    centred: Centred,
    scaling: EffectScaling,
    answers: Floats,
    random: np.random.Generator,
) -> RowScores:
    """Each row's out-of-bag effect, and the score and the rank of each that has overlap."""
    effects, kept = scaling.effects(answers), ~centred.lacks_overlap
    # Among equal rows, leaving one out ranks it low just when its score is high. Noise of the size
    # of the average's error drowns that, and reorders only rows that can't be told apart.
    ranking = answers + scaling.average.std_error * random.standard_normal(len(answers))
    return RowScores(
        np.where(kept, effects, np.nan),
        study.rows[kept],
        robust_scores(centred, effects)[kept],
        study.weights[kept],
        study.units[kept],
        ranking[kept],
    )


def find_averages(study: Study, centred: Centred, effects: Floats) -> dict[str, Mean]:
    """The average effect among all the rows and among the treated, where those have overlap."""
    weights, treated, lacking = study.weights, study.treatment, centred.lacks_overlap
    scores, averages = robust_scores(centred, effects), {}
    if not lacking.any():
        averages["all"] = average_of(weights * scores, weights, study.units)
    propensity = treated - centred.treatment
    if study.arms and not (lacking & (propensity > 0.5)).any():
        residuals = centred.outcome - effects * centred.treatment
        untreated = np.maximum(1 - propensity, centred.variance)
        tops = treated * effects + centred.treatment / untreated * residuals
        averages["treated"] = average_of(weights * tops, weights * treated, study.units)
    return averages


def trace_targeting(rows: RowScores) -> Targeting:
    """What ranking the rows by their out-of-bag effects gains, going by their scores."""
    places, weights = rows.shares_above(), rows.weights
    average = average_of(weights * rows.scores, weights, rows.units)
    surpluses = weights * (rows.scores - average.estimate)
    gains = [ratio(surpluses * ((places < share) - share), weights, rows.units) for share in SHARES]
    extra, errors, _ = np.transpose(gains).copy()
    # As in `fit_scaling`, the variance of what rests on the ranking is doubled.
    return Targeting(average, extra, 2**0.5 * errors)


def warn_of_wild_outcome(study: Study, centred: Centred) -> None:
    """Name a row that makes up most of the noise. Only the user knows whether it is a slip."""
    squares, wild = np.square(centred.outcome), np.abs(centred.outcome).argmax()
    if len(squares) >= _ENOUGH_ROWS and squares[wild] > squares.sum() / 2:
        Notice(
            "wild_outcome",
            f"One row's outcome, {study.outcome[wild]:g}, is so far from the others that it makes "
            "every effect uncertain.",
            "If it is a slip, correct it or leave the row out.",
        ).warn()


def check_amounts(study: Study, centred: Centred, effects: Floats) -> None:
    """Refuse treatments such as 0, 1 and 2 if the outcome shows that they are no steps of one size.

    Otherwise it hardly matters whether they are amounts or the codes of different arms.
    """
    codes = np.unique(study.treatment)
    names = listing(f"{code:g}" for code in codes)
    misfits = study.weights * (centred.outcome - effects * centred.treatment)
    for code in codes:
        own = study.treatment == code
        if AverageEffect.of(ratio(misfits * own, study.weights * own, study.units)).p_value < _ODD:
            raise ValueError(
                f"The treatment's values {names} seem to be {len(codes)} different arms, since the "
                "outcome doesn't change by equal steps between them. A causal forest compares two "
                "arms: fit one for each, on its rows and those of the control."
            )
    problem = f"The treatment's values {names} are read as amounts."
    remedy = "If they are the codes of different arms, compare two of those at a time."
    Notice("coded_arms", problem, remedy).warn()
