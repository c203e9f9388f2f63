"""Predicting the time until an event."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.stats import rankdata

from dendrum._arrays import Floats, Longs
from dendrum.estimators.survival.concordance import concordance
from dendrum.estimators.survival.hazards import LifeTable, tabulate
from dendrum.estimators.survival.outcomes import Outcomes, read_outcomes, split_outcomes
from dendrum.evaluation.metrics import Metric
from dendrum.evaluation.models import HeldOutPredictor, Model
from dendrum.evaluation.tasks.base import Caution, Predictions, Table
from dendrum.evaluation.words import amount, count, named, percent
from dendrum.model.curves import Average, StepFunction
from dendrum.model.holder import record_of
from dendrum.model.kinds.survival import FittedSurvival
from dendrum.oob.replay import left_out_means
from dendrum.schema.cells import Level

_RISKS = ("Lowest risk", "Middle", "Highest risk")
_FEW_EVENTS, _LATE = 30, 0.95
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


class Incidence(NamedTuple):
    """The share of the rows that had one cause's event, as seen and as predicted at the times."""

    title: str
    n_events: int
    curve: StepFunction
    observed: Floats
    predicted: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class Survival(Predictions):
    """``targets`` are times, and ``codes`` count the ``causes`` from 1, with 0 for no event.

    ``cells`` are the events as the user wrote them. `values` have the risk, then survival at each
    of the ``times``, and then, if causes compete, the incidence of each at those times.
    """

    task = "survival"

    codes: Longs
    cells: NDArray[Any]
    causes: tuple[Level, ...]
    times: tuple[float, ...] = ()

    @classmethod
    def read(
        cls, y: Any, weights: Floats, censored: Any, known: Sequence[Level] = ()
    ) -> "Survival":
        """The truth of a survival forest's ``y``. The causes that it has ``known`` come first."""
        (codes, times), causes = read_outcomes(y, weights, censored, known)
        cells, labels = np.asarray(split_outcomes(y)[0]), tuple(causes.tolist())
        return cls(targets=times, weights=weights, codes=codes, cells=cells, causes=labels)

    @property
    def events(self) -> NDArray[np.bool_]:
        """Which rows had an event of any cause."""
        return self.codes > 0

    @property
    def rivals(self) -> tuple[Level, ...]:
        """The causes, if there are several and the model has curves."""
        return self.causes if len(self.causes) > 1 and self.times else ()

    @cached_property
    def table(self) -> LifeTable:
        """The hazards of these rows."""
        return tabulate(self.outcomes, self.weights, max(len(self.causes), 1))

    def at_round_times(self, latest: float = np.inf) -> "Survival":
        """Choose times by which about a quarter, a half and three quarters of the events came.

        Where causes compete, a late one is added, since they differ most in the long run.
        """
        counted = self.weights > 0
        if not (self.events & counted).any():
            return self
        quartiles = np.quantile(self.targets[self.events & counted], [0.25, 0.5, 0.75])
        late = np.quantile(self.targets[counted], [_LATE] * (len(self.causes) > 1))
        rounded = [float(f"{time:.2g}") for time in (*quartiles, *late)]
        times = np.unique(np.minimum(rounded, min(latest, self.targets[counted].max())))
        return replace(self, times=tuple(times.tolist()))

    @property
    def outcomes(self) -> Outcomes:
        """The events and their times."""
        return Outcomes(self.codes, self.targets)

    @property
    def usual_metrics(self) -> list[Metric]:
        """Harrell's C, and that of each competing cause."""
        return [CONCORDANCE, *(_concordance_of(at, cause) for at, cause in enumerate(self.rivals))]

    def fit_arguments(self) -> dict[str, Any]:
        """The events and their times."""
        return {"y": pd.DataFrame({"event": self.cells, "time": self.targets})}

    def ask(self, model: Model, X: pd.DataFrame) -> Floats:
        """The risks, and the curves at the times."""
        record = record_of(model)
        return self._gather(record, model.predict(X), record.average(X, model.n_jobs))

    def _gather(self, record: FittedSurvival, risks: Floats, average: Average) -> Floats:
        """The `values` of rows or of leaves. A cause that the model never saw has no incidence."""
        if record.curves is None or not self.times:
            return risks[:, None]
        times, own = np.array(self.times), record.causes.tolist()
        parts = [risks, survival := record.curves.survival(times, average)]
        for cause in self.rivals:
            known = cause in own
            parts += [
                record.curves.incidence(own.index(cause), times, average) if known else 0 * survival
            ]
        return np.column_stack(parts)

    def ask_out_of_bag(self, model: Model) -> HeldOutPredictor | None:
        """The same, from the trees that left each row out."""
        record, n_jobs = record_of(model), model.n_jobs
        draw = record.forest.draw
        if not (draw and draw.leaves_rows_out):
            return None
        trees = record.forest.trees.predicting(
            self._gather(record, record.risks, csr_array.toarray)
        )

        def for_rows(rows: Longs) -> Callable[[pd.DataFrame], Floats]:
            predict = left_out_means(trees, draw, rows, n_jobs)
            return lambda X: predict(record.forest.encode(X))

        return for_rows

    @property
    def is_learnable(self) -> bool:
        """Whether there is an event."""
        return bool(self.events.any())

    @property
    def guess(self) -> Floats:
        """The same risk for all, and the curves of all the rows."""
        curves = self.table.curves()[: 1 + len(self.rivals)]
        return np.hstack([0, *(one(np.minimum(self.times, one.end)) for one in curves)])

    @property
    def errors(self) -> Floats:
        """Each row's term in a rank test: high where a low risk had its event early."""
        unexpected = self.events - self.table.hazards.sum(axis=1).cumsum()[self.table.rank]
        return unexpected * (0.5 - rankdata(self.values[:, 0]) / (len(self) + 1))

    @property
    def has_shares(self) -> bool:
        """Whether there are curves."""
        return bool(self.times)

    def effect_values(self) -> Floats:
        """Survival at the last of the times, or else the risk."""
        return self.values[:, [len(self.times)]]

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
            curve = own.table.curves()[0]
            figures = curve, curve(times), own.mean_curves()[0]
            groups.append(RiskGroup(_RISKS[third], len(own), int(own.events.sum()), *figures))
        return groups

    @cached_property
    def incidences(self) -> list[Incidence]:
        """What happened to all the rows, for each of the `rivals`."""
        by_cause = zip(self.rivals, self.table.curves()[1:], self.mean_curves()[1:], strict=False)
        return [
            Incidence(str(cause), int((self.codes == code).sum()), curve, curve(self.times), mean)
            for code, (cause, curve, mean) in enumerate(by_cause, start=1)
        ]

    def mean_curves(self) -> Floats:
        """The mean predicted survival, and then that of each incidence, at the times."""
        return np.average(self.values, 0, self.weights)[1:].reshape(1 + len(self.rivals), -1)

    def remarks(self) -> list[str | Table]:
        """What happened to each third of the rows, and how many had each cause's event."""
        times, event = [f"At {amount(time)}" for time in self.times], self.event_in_words
        n_events = int(self.events.sum())
        blocks: list[str | Table] = [
            f"{count(n_events, 'row')} had {event}, and {len(self) - n_events:,} did not."
        ]
        thirds = [_row(one.title, one.n_rows, one.observed) for one in self.risk_groups]
        blocks.append([[f"Still without {event}", "Rows", *times], *thirds])
        if causes := [_row(one.title, one.n_events, one.observed) for one in self.incidences]:
            blocks.append([["Had the event of cause", "Events", *times], *causes])
        return blocks

    @property
    def event_in_words(self) -> str:
        """What a row may be without."""
        return "an event" if len(self.causes) > 1 else "the event"

    def facts(self) -> dict[str, Any]:
        """The number of events, and that of each competing cause."""
        facts: dict[str, Any] = {"events": int(self.events.sum())}
        if len(self.causes) > 1:
            counts = np.bincount(self.codes, minlength=len(self.causes) + 1)[1:].tolist()
            facts["causes"] = dict(zip(map(str, self.causes), counts, strict=True))
        return facts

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


def _row(title: str, number: int, shares: Floats) -> list[str]:
    return [title, f"{number:,}", *(percent(share, 0) for share in shares)]


def _concordance_of(place: int, cause: Level) -> Metric:
    """The C of Wolbers and others (2009): a row with another cause's event never has this one."""

    def score(rows: Survival) -> float:
        is_own = rows.codes == place + 1
        outcomes = Outcomes(1 * is_own, np.where(rows.events & ~is_own, np.inf, rows.targets))
        risks = rows.values[:, 1:].reshape(len(rows), -1, len(rows.times))[:, place + 1].sum(axis=1)
        return concordance(outcomes, risks, rows.weights)

    meaning = f"The same for the cause {named(cause)} alone, by its predicted incidence."
    return Metric(f"concordance_{cause}", f"C for cause {cause}", meaning, score, is_share=True)


CONCORDANCE = Metric(
    "concordance",
    "Harrell's C",
    "How often the row with the earlier event has the higher risk. 0.5 is a coin toss.",
    lambda rows: concordance(rows.outcomes, np.array(rows.values[:, 0]), rows.weights),
    is_share=True,
)
