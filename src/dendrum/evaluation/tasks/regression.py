"""Predicting amounts, and counts as rates."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import xlogy
from sklearn import metrics

from dendrum._arrays import Floats, Longs
from dendrum._fitted import Estimator
from dendrum.evaluation.metrics import Metric
from dendrum.evaluation.models import amount_values
from dendrum.evaluation.tasks.base import Predictions, Table, nearest_targets
from dendrum.evaluation.tasks.classification import LEAK_SKILL
from dendrum.evaluation.words import amount
from dendrum.oob.scoring import check_scoring, score_predictions
from dendrum.schema.targets import read_exposure

# A predicted rate of zero would have an infinite deviance, so it counts as this share of the mean.
_LEAST_RATE = 1e-6


@dataclass(frozen=True, eq=False, kw_only=True)
class Regression(Predictions):
    """``targets`` are amounts, and `values` have one column.

    If the rows have ``periods``, each has a baseline of its own. One mean for them all would give
    the model credit for the differences between periods, which next month's rows won't have.
    """

    task = "regression"

    periods: Longs | None = None

    def in_periods(self, periods: Longs) -> Self:
        """Note each row's period."""
        return replace(self, periods=periods)

    @cached_property
    def baseline(self) -> Self:
        """The same rows, each predicted by the `guess` of its period."""
        periods = np.zeros(len(self), np.intp) if self.periods is None else self.periods
        values = np.empty((len(self), 1))
        for period in np.unique(periods):
            values[periods == period] = self.take(periods == period).guess
        return self.with_values(values)

    @property
    def usual_metrics(self) -> list[Metric]:
        """R², and the mean absolute and root mean square errors."""
        return [R2, MAE, RMSE]

    def fit_arguments(self) -> dict[str, Any]:
        """The amounts."""
        return {"y": self.targets}

    def ask(self, model: Estimator[Any], X: pd.DataFrame) -> Floats:
        """The predicted amounts."""
        return amount_values(model, X)

    @property
    def predicted(self) -> Floats:
        """Each row's predicted amount."""
        return self.values[:, 0]

    @property
    def residuals(self) -> Floats:
        """How much too high each prediction is."""
        return self.predicted - self.targets

    @property
    def goes_by_sizes(self) -> bool:
        """Whether the metric is of absolute errors, for which the median beats the mean."""
        return self.metric is MAE or "_absolute_error" in self.metric.name

    @property
    def guess(self) -> Floats:
        """The mean, or the median for a score of absolute errors."""
        if self.goes_by_sizes:
            return np.quantile(self.targets, [0.5], weights=self.weights, method="inverted_cdf")
        return np.array([self.mean(self.targets)])

    @property
    def errors(self) -> Floats:
        """The squared errors, or their sizes if the metric goes by those."""
        return abs(self.residuals) if self.goes_by_sizes else np.square(self.residuals)

    @property
    def miss_sizes(self) -> Floats:
        """The sizes of the errors."""
        return np.where(self.residuals == 0, -1, abs(self.residuals))

    def describe_miss(self, row: int) -> dict[str, str]:
        """The two amounts, and their difference."""
        true, said, error = self.targets[row], self.predicted[row], self.residuals[row]
        found = {"Actual": amount(true, 4), "Predicted": amount(said, 4)}
        return found | {"Error": "+" * bool(error > 0) + amount(error)}

    def find_metric(self, name: str) -> Metric:
        """One of the usual metrics, or any scikit-learn scorer."""
        if name in (usual := {one.name: one for one in (R2, MAE, RMSE, *self.usual_metrics)}):
            return usual[name]
        check_scoring("The metric", name, self.targets[:, None], [])
        best = 0.0 if name.startswith("neg_") else 1.0
        return Metric(name, name, "The score that you asked for.", partial(_score, name), best=best)

    @property
    def headline_metric(self) -> Metric:
        """The chosen metric, or else the mean error, which needs the least explaining."""
        return self.chosen or (MAE if self.metric is R2 else self.metric)

    def sentences(self) -> list[str]:
        """The score beside the baseline's."""
        metric = self.headline_metric
        ours, theirs = (metric.show(metric(one)) for one in (self, self.baseline))
        always = f"Always answering {self._describe_guess()},"
        if metric is MAE:
            return [
                f"its predictions were off by {ours} on average.",
                f"{always} would be off by {theirs}.",
            ]
        return [f"its {metric.in_sentence} was {ours}.", f"{always} would get {theirs}."]

    def _describe_guess(self) -> str:
        average = "median" if self.goes_by_sizes else "mean"
        if self.periods is not None:
            return f"each period's own {average}, as if it were known"
        return f"the {average}, {amount(self.guess[0])}"

    def remarks(self) -> list[str | Table]:
        """What the baseline is."""
        return [f"The baseline always answers {self._describe_guess()}."]

    def slice_figures(self) -> dict[Metric, Predictions]:
        """The score, and the size and the direction of the errors."""
        return dict.fromkeys([self.metric, MAE, BIAS], self)

    def is_given_away_by(self, column: Floats) -> bool:
        """Whether the nearest row in that column has nearly the same amount."""
        error = np.mean(np.square(nearest_targets(column, self.targets) - self.targets))
        return bool(error < (1 - LEAK_SKILL) * self.targets.var())


@dataclass(frozen=True, eq=False, kw_only=True)
class Rates(Regression):
    """``targets`` are ``counts`` over their ``exposure``, which the ``weights`` include."""

    task = "rates"

    counts: Floats
    exposure: Floats

    @classmethod
    def of(cls, counts: Floats, exposure: Any, weights: Floats) -> Self:
        """Some counts, with an exposure for each row or one for all."""
        rates, exposed = read_exposure(exposure, counts, weights)
        each = np.broadcast_to(np.asarray(exposure, np.float64).ravel(), len(counts))
        return cls(targets=rates, weights=exposed, counts=counts, exposure=each)

    @property
    def usual_metrics(self) -> list[Metric]:
        """The Poisson deviance, and the share of it that the model explains."""
        return [DEVIANCE, D2]

    def fit_arguments(self) -> dict[str, Any]:
        """The counts and their exposure."""
        return {"y": self.counts, "exposure": self.exposure}

    @property
    def positive_rates(self) -> Floats:
        """The predicted rates, kept above zero."""
        return np.maximum(self.predicted, _LEAST_RATE * (self.mean(self.targets) or 1.0))

    @property
    def errors(self) -> Floats:
        """Each row's Poisson deviance."""
        rates = self.positive_rates
        return 2 * (xlogy(self.targets, self.targets / rates) - self.targets + rates)

    @property
    def miss_sizes(self) -> Floats:
        """Each row's part of the total deviance."""
        return self.errors * self.exposure

    def describe_miss(self, row: int) -> dict[str, str]:
        """The count, and the one that its rate and exposure gave reason to expect."""
        expected = self.predicted[row] * self.exposure[row]
        return {"Actual": amount(self.counts[row], 4), "Expected": amount(expected)}

    def grade(self) -> tuple[str, str]:
        """Counts are mostly luck, so even a small share of the deviance is worth having."""
        if self.chosen is None and self.beats_baseline:
            return "good", "The model tells high rates from low ones."
        return super().grade()

    def sentences(self) -> list[str]:
        """The deviance beside the baseline's, and the total count beside the expected one."""
        actual, expected = (
            amount(float(self.weights @ one), 4) for one in (self.targets, self.predicted)
        )
        return [
            *super().sentences(),
            f"It expected a total of {expected}, and there were {actual}.",
        ]

    def _describe_guess(self) -> str:
        return super()._describe_guess().replace(",", " rate,", 1)

    def slice_figures(self) -> dict[Metric, Predictions]:
        """The score, and the actual count over the expected one."""
        return dict.fromkeys([self.metric, ACTUAL_TO_EXPECTED], self)

    def is_given_away_by(self, column: Floats) -> bool:
        """Whether the column tells the rates or the counts."""
        counts = Regression(targets=self.counts, weights=self.weights)
        return super().is_given_away_by(column) or counts.is_given_away_by(column)


def _apply(function: Any, rows: Regression) -> float:
    return function(rows.targets, rows.predicted, sample_weight=rows.weights)


def _score(name: str, rows: Regression) -> float:
    weights = rows.weights if np.ptp(rows.weights) else None
    try:
        return score_predictions(name, rows.targets[:, None], rows.values, [], weights)
    except ValueError:  # A deviance or a logarithm, of a prediction that isn't positive.
        return np.nan


def _explained_terms(rows: Regression) -> Floats:
    """The first-order terms of the share of the `errors` around the mean that a model avoids."""
    around_mean = replace(rows, chosen=None).baseline.errors
    total = rows.mean(around_mean) or 1.0
    return (rows.errors - rows.mean(rows.errors) / total * around_mean) / total


def _plain(rows: Regression) -> Regression:
    """The rows with squared errors, and with the mean as their baseline."""
    shared: dict[str, Any] = {"predicted_values": rows.values, "periods": rows.periods}
    return Regression(targets=rows.targets, weights=rows.weights, **shared)


def _r_squared(rows: Regression) -> float:
    baseline = _plain(rows).baseline
    if np.allclose(baseline.predicted, rows.targets, rtol=1e-14, atol=0):
        return np.nan
    return 1 - (RMSE(rows) / RMSE(baseline)) ** 2


def _deviance(rows: Rates) -> float:
    rates = rows.positive_rates
    return metrics.mean_poisson_deviance(rows.targets, rates, sample_weight=rows.weights)


def _ratio(rows: Rates) -> float:
    return rows.mean(rows.targets) / rows.mean(rows.positive_rates)


R2 = Metric(
    "r2",
    "R²",
    "The share of the variation that it explains. 1 is perfect.",
    _r_squared,
    lambda rows: _explained_terms(_plain(rows)),
)
MAE = Metric(
    "mae",
    "Mean absolute error",
    "How far off it is on average.",
    partial(_apply, metrics.mean_absolute_error),
    lambda rows: abs(rows.residuals),
    best=0.0,
    sign=-1,
    scorer="neg_mean_absolute_error",
)
RMSE: Metric = Metric(
    "rmse",
    "Root mean square error",
    "How far off it is, with large errors counting more.",
    partial(_apply, metrics.root_mean_squared_error),
    lambda rows: np.square(rows.residuals) / (2 * RMSE(rows) or 1.0),
    best=0.0,
    sign=-1,
    scorer="neg_root_mean_squared_error",
)
BIAS = Metric(
    "bias",
    "Bias",
    "How much too high it is on average.",
    lambda rows: rows.mean(rows.residuals),
    lambda rows: rows.residuals,
    best=0.0,
    sign=0,
)
DEVIANCE = Metric(
    "poisson_deviance",
    "Poisson deviance",
    "How far the counts are from those expected, for each unit of exposure. Lower is better.",
    _deviance,
    lambda rows: rows.errors,
    best=0.0,
    sign=-1,
    scorer="neg_mean_poisson_deviance",
)
D2 = Metric(
    "d2",
    "D²",
    "The share of the deviance that it explains. Where events are rare, 0.05 is much.",
    lambda rows: 1 - _deviance(rows) / _deviance(rows.baseline) if np.ptp(rows.targets) else np.nan,
    _explained_terms,
    scorer="neg_mean_poisson_deviance",
)
ACTUAL_TO_EXPECTED = Metric(
    "actual_to_expected",
    "Actual to expected",
    "The total count, over the one that the model expected.",
    _ratio,
    lambda rows: (rows.targets - _ratio(rows) * rows.predicted) / rows.mean(rows.positive_rates),
    sign=0,
)
