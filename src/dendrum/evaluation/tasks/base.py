"""A model's predictions beside the truth, and what every task makes of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

from dendrum._arrays import Floats, Longs
from dendrum._fitted import Estimator
from dendrum.evaluation.metrics import Metric
from dendrum.evaluation.models import HeldOutPredictor, out_of_bag_predictor
from dendrum.oob.scoring import Z, wilson_interval
from dendrum.schema.notices import InputError, Notice, Option

_RESAMPLES, _MOST_RESAMPLED = 100, 20_000
# The share of the way from the baseline to a perfect score that each headline needs.
GRADES = (
    (0.9, "good", "The model predicts very well."),
    (0.6, "good", "The model predicts well."),
    (0.25, "good", "The model is clearly better than a simple guess."),
    (0.0, "fair", "The model is only a little better than a simple guess."),
)

# The cells of a small table, with its header first.
Table = list[list[str]]


@dataclass(frozen=True)
class Caution(Notice):
    """A reason not to take a score at face value. A ``serious`` one may overturn the verdict."""

    serious: bool = False


class Estimate(NamedTuple):
    """A figure, and its 95% confidence interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictions(ABC):
    """The true answers of some rows, and what a model said of them.

    Every field that is an array has an entry for each row, and no other field may be an array.
    ``values`` has a row of NaN wherever there is no prediction. ``chosen`` is the metric that the
    user asked for.
    """

    task: ClassVar[str]
    # Whether predictions are scored against the answers, so that a summary opens with the scores.
    shows_scores: ClassVar[bool] = True

    targets: NDArray[Any]
    weights: Floats
    groups: NDArray[Any] | None = None
    predicted_values: Floats | None = None
    chosen: Metric | None = None

    # What a task must say.

    @property
    @abstractmethod
    def usual_metrics(self) -> list[Metric]:
        """The scores that are always shown. The first is the one to go by, unless one is chosen."""

    @abstractmethod
    def fit_arguments(self) -> dict[str, Any]:
        """The truth as keywords of a model's ``fit``, such as ``y``."""

    @abstractmethod
    def ask(self, model: Estimator[Any], X: pd.DataFrame) -> Floats:
        """A model's `values` for some rows."""

    @property
    @abstractmethod
    def guess(self) -> Floats:
        """The best row of `values` that looks at no column."""

    @property
    @abstractmethod
    def errors(self) -> Floats:
        """A smooth loss for each row. Importance is its rise when a column is shuffled."""

    @abstractmethod
    def sentences(self) -> list[str]:
        """The facts behind the verdict. The first goes on from "On rows that it had not seen,"."""

    # What a task may say otherwise.

    def ask_out_of_bag(self, model: Estimator[Any]) -> HeldOutPredictor | None:
        """Like `ask`, for training rows, by the trees that left each out. None if none did."""
        return out_of_bag_predictor(model)

    def held_out_by(self, model: Estimator[Any]) -> tuple[Longs, Self] | None:
        """Some rows and their predictions, if only the fit itself can make those fairly."""
        return None

    def decided_by(self, model: Estimator[Any], rows: Longs) -> Self:
        """Note how the model that predicted some rows turns `values` into answers."""
        return self

    def in_periods(self, periods: Longs) -> Self:
        """Note each row's period, in a test on later rows."""
        return self

    def without_probabilities(self) -> Self:
        """The same rows, for a model whose `values` are no probabilities."""
        return self

    def find_metric(self, name: str) -> Metric:
        """The metric that a user means."""
        known = {metric.name: metric for metric in self.usual_metrics}
        if name not in known:
            remedy = ("Leave out ", Option("metric"), ".")
            raise InputError("unknown_metric", f"A {self.task} model has no {name!r}.", remedy)
        return known[name]

    def can_score(self, metric: Metric) -> bool:
        """Whether the model's kind of answer suits a metric."""
        return True

    @property
    def strata(self) -> Longs | None:
        """The kinds of row that each fold should have its share of."""
        return None

    @property
    def is_learnable(self) -> bool:
        """Whether a model can be fitted to these rows."""
        return len(self) > 0 and bool(np.ptp(self.targets) > 0)

    @property
    def headline_metric(self) -> Metric:
        """The one of the `metrics` that a report draws beside the baseline's."""
        return self.metric

    def grade(self) -> tuple[str, str]:
        """The verdict's tone ("good", "fair" or "poor") and its headline."""
        if self.beats_baseline:
            return next(grade[1:] for grade in GRADES if max(self.skill, 0) >= grade[0])
        if self.skill > 0:
            return "poor", "The model is not clearly better than a simple guess."
        return "poor", "The model is no better than a simple guess."

    def remarks(self) -> list[str | Table]:
        """What a summary in text adds below the table of scores."""
        return []

    def facts(self) -> dict[str, Any]:
        """What a summary in JSON adds to the scores."""
        return {}

    def slice_figures(self) -> dict[Metric, "Predictions"]:
        """The figures of a slice, each as a metric and the rows to take it on."""
        return {self.metric: self}

    def cautions(self) -> Iterator[Caution]:
        """What these answers give reason to say."""
        return iter(())

    def is_given_away_by(self, column: Floats) -> bool:
        """Whether one encoded column tells the answers almost perfectly."""
        return False

    def effect_values(self) -> Floats:
        """The `values` that are worth averaging, to show how a column moves them."""
        return self.values[:, :1]

    @property
    def has_shares(self) -> bool:
        """Whether the `effect_values` are shares, such as probabilities."""
        return False

    @property
    def line_labels(self) -> tuple[Any, ...]:
        """A name for each column of the `effect_values`, if there are several."""
        return ()

    @property
    def focus(self) -> int | None:
        """The one of those columns to speak of, if one matters most."""
        return None

    @property
    def miss_sizes(self) -> Floats | None:
        """How wrong each row is, or -1 if it is right. None if no single row can be wrong."""
        return None

    def describe_miss(self, row: int) -> dict[str, str]:
        """What was true of a row and what was said of it, by heading."""
        return {}

    # What follows from those.

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def values(self) -> Floats:
        """A row of numbers for each row, such as the probabilities of the classes."""
        assert self.predicted_values is not None
        return self.predicted_values

    def with_values(self, values: Floats) -> Self:
        """The same rows with other predictions."""
        return replace(self, predicted_values=values)

    def take(self, rows: NDArray[Any]) -> Self:
        """Some of the rows."""
        own = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return replace(self, **{k: v[rows] for k, v in own.items() if isinstance(v, np.ndarray)})

    def going_by(self, name: str | None) -> Self:
        """Choose the metric, if one is named."""
        if name is None:
            return self
        if not self.can_score(metric := self.find_metric(name)):
            raise ValueError(f"The metric {name!r} needs probabilities, and this model gives none.")
        return replace(self, chosen=metric)

    @property
    def metric(self) -> Metric:
        """The metric to go by."""
        return self.chosen or self.usual_metrics[0]

    @property
    def metrics(self) -> list[Metric]:
        """The metrics to show, with the one to go by first."""
        return [self.metric, *(one for one in self.usual_metrics if one.name != self.metric.name)]

    @cached_property
    def score(self) -> float:
        """The value of the `metric`."""
        return self.metric(self)

    @cached_property
    def scores(self) -> dict[str, float]:
        """The value of each of the `metrics`."""
        return {self.metric.name: self.score} | {one.name: one(self) for one in self.metrics[1:]}

    @cached_property
    def baseline(self) -> Self:
        """The same rows, all predicted by the `guess`."""
        return self.with_values(np.broadcast_to(self.guess, (len(self), len(self.guess))))

    @property
    def skill(self) -> float:
        """How far the score has come from the baseline's to a perfect one, as a share."""
        room = self.metric.best - self.baseline.score
        return (self.score - self.baseline.score) / room if room else np.nan

    @property
    def beats_baseline(self) -> bool:
        """Whether the model's lead is more than luck."""
        lead = self.metric.sign * (self.score - self.baseline.score)
        if (terms := self.metric.terms) is not None:
            return lead > self.margin(terms(self) - terms(self.baseline))
        return lead > self._resampled_margin(lambda one: one.score - one.baseline.score)

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval of the `score`."""
        return self.estimate(self.metric)[1:]

    def estimate(self, metric: Metric) -> Estimate:
        """A score, and how far the luck of which rows are at hand may have moved it."""
        score, number = metric(self), self.n_independent
        if np.isnan(score):
            return Estimate(score, score, score)
        terms = metric.terms
        margin = self._resampled_margin(metric) if terms is None else self.margin(terms(self))
        if metric.is_share:
            low, high = wilson_interval(score, self._effective_rows(metric, score, margin)).tolist()
            return Estimate(score, max(min(low, score), 0.0), min(max(high, score), 1.0))
        margin *= float(stdtrit(number - 1, 0.975)) / Z
        distance = score - metric.best
        if not (metric.sign and 0 < margin < 20 * abs(distance) < np.inf):
            return Estimate(score, score - margin, score + margin)
        # An error may be several times as large, but never below nothing: it varies by a factor.
        factor = np.exp(margin / abs(distance))
        low, high = sorted(float(metric.best + distance * one) for one in (factor, 1 / factor))
        return Estimate(score, low, high)

    def _effective_rows(self, metric: Metric, share: float, margin: float) -> float:
        """How many plain, unrelated rows would give a share this margin."""
        # Kish's size of a weighted sample. A margin alone is too narrow if the mistakes are light.
        n_rows = 1 / np.square(self.weights / self.weights.sum()).sum()
        if 0 < share < 1 and margin > 1e-12:
            by_margin = Z**2 * share * (1 - share) / margin**2
            return by_margin if metric.terms is None else min(by_margin, n_rows)
        if metric.terms is None and self.strata is not None:
            # Such a score rests on the rarest class.
            n_rows = min(n_rows, np.unique(self.strata, return_counts=True)[1].min())
        return min(n_rows, self.n_independent)

    @cached_property
    def n_independent(self) -> int:
        """The number of groups, or of rows if there are none."""
        return len(self.targets if self.groups is None else np.unique(self.groups))

    def mean(self, terms: NDArray[Any]) -> float:
        """The weighted mean of a number for each row."""
        return float(np.average(terms, weights=self.weights))

    def margin(self, terms: NDArray[Any]) -> float:
        """Half the 95% confidence interval of such a mean. A group counts as one piece of luck."""
        shifts = (terms - self.mean(terms)) * (self.weights / self.weights.sum())
        if self.groups is not None:
            shifts = np.bincount(self.groups, shifts)
        number = self.n_independent
        return float(Z * np.sqrt(np.square(shifts).sum() * number / max(number - 1, 1)))

    def _resampled_margin(self, figure: Callable[[Self], float]) -> float:
        """The `margin` of any figure, from its spread as rows or groups get random weights."""
        random = np.random.default_rng(0)
        units = np.arange(len(self)) if self.groups is None else self.groups
        # A sample of the units is enough, since a margin shrinks with the root of their number.
        lots = random.permutation(units.max() + 1)[units]
        kept = np.flatnonzero(lots <= np.sort(lots)[:_MOST_RESAMPLED][-1])
        sample, units = self.take(kept), np.unique(units[kept], return_inverse=True)[1]
        factors = (random.exponential(size=units.max() + 1)[units] for _ in range(_RESAMPLES))
        figures = [figure(replace(sample, weights=sample.weights * one)) for one in factors]
        return float(Z * np.std(figures, ddof=1) * np.sqrt(len(kept) / len(self)))


def nearest_targets(column: Floats, targets: NDArray[Any]) -> NDArray[Any]:
    """For each row, the target of the other row that is nearest in one column."""
    order = np.argsort(column, kind="stable")
    values, ordered = column[order].astype(np.float64), targets[order]
    gaps = np.where(np.isnan(values[:-1]), 0, np.nan_to_num(np.diff(values), nan=np.inf))
    looks_back = np.r_[np.inf, gaps] <= np.r_[gaps, np.inf]
    looks_back[[0, -1]] = False, True
    return np.where(looks_back, np.roll(ordered, 1), np.roll(ordered, -1))[np.argsort(order)]
