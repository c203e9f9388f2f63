"""Predicting the time until an event."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from dendrum._arrays import Bools, Floats, Longs
from dendrum._fitted import record_of
from dendrum.estimators.survival.concordance import concordance
from dendrum.estimators.survival.curves import kaplan_meier
from dendrum.estimators.survival.outcomes import Outcomes, tabulate
from dendrum.evaluation.metrics import Metric
from dendrum.evaluation.models import Model, Predictor
from dendrum.evaluation.tasks.base import Caution, Predictions, Table
from dendrum.evaluation.words import amount, count, percent
from dendrum.model.kinds.survival import StepFunction
from dendrum.model.predict.traversal import accumulate

_RISKS = ("Lowest risk", "Middle", "Highest risk")
_FEW_EVENTS = 30
# A column that tells the event with under this share of a guess's mistakes is suspect.
_LEAK_MISTAKES = 0.05
# The least C for each headline.
_GRADES = (
    (0.8, "good", "The model ranks risks very well."),
    (0.7, "good", "The model ranks risks well."),
    (0.6, "good", "The model ranks risks clearly better than chance."),
    (0.0, "fair", "The model ranks risks only a little better than chance."),
)


class RiskGroup(NamedTuple):
    """A third of the rows by risk, and its survival as seen and as predicted at the ``times``.

    ``observed`` is NaN at a time that the group wasn't followed to.
    """

    title: str
    n_rows: int
    n_events: int
    curve: StepFunction
    observed: Floats
    predicted: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class Survival(Predictions):
    """``targets`` are times. `values` have the risk, and then survival at each of the ``times``."""

    task = "survival"

    events: Bools
    times: tuple[float, ...] = ()

    def at_round_times(self, latest: float = np.inf) -> "Survival":
        """Choose times by which about a quarter, a half and three quarters of the events came."""
        counted = self.weights > 0
        if not (self.events & counted).any():
            return self
        quartiles = np.quantile(self.targets[self.events & counted], [0.25, 0.5, 0.75])
        rounded = [float(f"{time:.2g}") for time in quartiles]
        times = np.unique(np.minimum(rounded, min(latest, self.targets[counted].max())))
        return replace(self, times=tuple(times.tolist()))

    @property
    def outcomes(self) -> Outcomes:
        """The events and their times."""
        return Outcomes(self.events, self.targets)

    @property
    def usual_metrics(self) -> list[Metric]:
        """Harrell's C."""
        return [CONCORDANCE]

    def fit_arguments(self) -> dict[str, Any]:
        """The events and their times."""
        return {"y": np.column_stack(self.outcomes)}

    def ask(self, model: Model, X: pd.DataFrame) -> Floats:
        """The risks, and survival at the times."""
        curves = [model.predict_survival_function(X, times=self.times)] if self.times else []
        return np.column_stack([model.predict(X), *curves])

    def ask_out_of_bag(self, model: Model) -> Predictor | None:
        """The same, from the trees that left each row out."""
        record, n_jobs = record_of(model), model.n_jobs
        draw, forests = record.forest.draw, [record.voter]
        if not (draw and draw.sampling and draw.sampling.leaves_rows_out):
            return None
        forests += [record.surviving(np.array(self.times))] if self.times else []

        def for_rows(rows: Longs) -> Callable[[pd.DataFrame], Floats]:
            in_bag = np.array([~draw.left_out(tree)[rows] for tree in range(forests[0].n_trees)])

            def predict(X: pd.DataFrame) -> Floats:
                sums = [np.zeros((len(rows), forest.n_columns)) for forest in forests]
                for forest, into in zip(forests, sums, strict=True):
                    accumulate(forest, record.schema.encode(X), into, n_jobs, skip=in_bag)
                return np.hstack(sums) / np.count_nonzero(~in_bag, axis=0)[:, None]

            return predict

        return for_rows

    @property
    def is_learnable(self) -> bool:
        """Whether there is an event."""
        return bool(self.events.any())

    @property
    def guess(self) -> Floats:
        """The same risk for all, and the Kaplan-Meier curve."""
        return np.r_[0, kaplan_meier(self.outcomes, self.weights)(np.array(self.times))]

    @property
    def errors(self) -> Floats:
        """Each row's term in a rank test: high where a low risk had its event early."""
        table = tabulate(self.outcomes, self.weights)
        unexpected = self.events - table.hazard.cumsum()[table.rank]
        return unexpected * (0.5 - rankdata(self.values[:, 0]) / (len(self) + 1))

    @property
    def has_shares(self) -> bool:
        """Whether there are curves."""
        return bool(self.times)

    def effect_values(self) -> Floats:
        """Survival at the last of the times, or else the risk."""
        return self.values[:, -1:]

    def grade(self) -> tuple[str, str]:
        """By Harrell's C."""
        if not self.interval[0] > 0.5:
            return "poor", "The model is not clearly better than chance."
        return next(grade[1:] for grade in _GRADES if self.score >= grade[0])

    def sentences(self) -> list[str]:
        """Harrell's C in words."""
        return [
            "it gave the higher risk to the one of two rows with the earlier event "
            f"{percent(self.score, 0)} of the time.",
            "A coin toss gets 50%.",
        ]

    @cached_property
    def risk_groups(self) -> list[RiskGroup]:
        """The rows in thirds, or in fewer groups if many risks are equal."""
        risks, times, groups = self.values[:, 0], np.array(self.times), []
        thirds = np.searchsorted(np.quantile(risks, [1 / 3, 2 / 3]), risks)
        for third in np.unique(thirds):
            own = self.take(thirds == third)
            curve = kaplan_meier(own.outcomes, own.weights)
            observed = np.where((times <= curve.x[-1]) | (curve.y[-1] == 0), curve(times), np.nan)
            figures = curve, observed, np.average(own.values, 0, own.weights)[1:]
            groups.append(RiskGroup(_RISKS[third], len(own), int(own.events.sum()), *figures))
        return groups

    def remarks(self) -> list[str | Table]:
        """What happened to each third of the rows."""
        header = ["Still without the event", "Rows", *(f"At {amount(time)}" for time in self.times)]
        rows = [
            [group.title, f"{group.n_rows:,}", *(percent(share, 0) for share in group.observed)]
            for group in self.risk_groups
        ]
        n_events = int(self.events.sum())
        events = f"{count(n_events, 'row')} had the event, and {len(self) - n_events:,} did not."
        return [events, [header, *rows]]

    def facts(self) -> dict[str, Any]:
        """The number of events."""
        return {"events": int(self.events.sum())}

    def cautions(self) -> Iterator[Caution]:
        """Few events."""
        if (n_events := int(self.events.sum())) < _FEW_EVENTS:
            text = f"With only {count(n_events, 'event')}, the score and the curves are uncertain."
            yield Caution("few_events", text)

    def is_given_away_by(self, column: Floats) -> bool:
        """Whether a column of few values tells the event, as a cause of death does."""
        events, trivial = self.events, min(self.events.sum(), (~self.events).sum())
        values, codes = np.unique(column, return_inverse=True)
        # A column of many values could match by chance, but not by where its gaps are.
        codes = codes if 10 * len(values) <= trivial else np.isnan(column).astype(np.intp)
        mistakes = np.minimum(np.bincount(codes, events), np.bincount(codes, ~events)).sum()
        return bool(trivial >= _FEW_EVENTS and mistakes < _LEAK_MISTAKES * trivial)


CONCORDANCE = Metric(
    "concordance",
    "Harrell's C",
    "How often the row with the earlier event has the higher risk. 0.5 is a coin toss.",
    lambda rows: concordance(rows.outcomes, np.array(rows.values[:, 0]), rows.weights),
    is_share=True,
)
