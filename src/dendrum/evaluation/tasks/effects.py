"""What a treatment does. No row's true effect is known, but its score stands in for it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dendrum._arrays import Floats, Longs
from dendrum.estimators.causal.inference import AverageEffect, Heterogeneity
from dendrum.evaluation.metrics import Metric
from dendrum.evaluation.models import Model
from dendrum.evaluation.tasks.base import Predictions, Table
from dendrum.evaluation.words import amount, listing, named, percent
from dendrum.model.holder import record_of
from dendrum.model.kinds.causal.effects import FittedCausal
from dendrum.model.kinds.causal.findings import SHARES, Findings
from dendrum.schema.cells import Level
from dendrum.schema.levels import level_key

_SIGNIFICANT, _FINEST = 0.05, 1e-6
# A column with less of the importance isn't worth naming.
_LEAST_IMPORTANCE, _MOST_COLUMNS = 0.1, 3
_WHOSE = {"all": "All rows", "treated": "The treated rows", "overlap": "Where arms overlap most"}


@dataclass(frozen=True, eq=False, kw_only=True)
class Effects(Predictions):
    """``targets`` are outcomes. `values` have each row's effect and its doubly robust score.

    ``outcome`` and ``cause`` are the outcome and the treatment in words, and ``record`` is that of
    the fit, once there is one.
    """

    task = "effects"
    shows_scores = False

    treatment: NDArray[Any]
    propensity: Floats | None = None
    outcome: str
    cause: str
    is_chance: bool
    record: FittedCausal | None = None

    @classmethod
    def of(cls, y: Floats, names: dict[str, str], positive: Any = None, **fields: Any) -> Self:
        """The truth of a study. With a ``positive`` class, ``y`` says which rows have it."""
        is_chance, outcome = bool(np.isin(y, (0, 1)).all()), named(names["target"])
        if is_chance:
            outcome = f"the chance that {outcome} is {1 if positive is None else named(positive)}"
        cause = named(names["treatment"])
        return cls(targets=y, outcome=outcome, cause=cause, is_chance=is_chance, **fields)

    @property
    def usual_metrics(self) -> list[Metric]:
        """The mean of the scores, which no effect at all would make 0."""

        def scores(rows: Effects) -> Floats:
            return rows.values[:, 1]

        def average(rows: Effects) -> float:
            return rows.mean(scores(rows))

        meaning = "How much the treatment changes the outcome, on average."
        return [Metric("average_effect", "Effect", meaning, average, scores, best=0, sign=0)]

    def fit_arguments(self) -> dict[str, Any]:
        """The outcomes, the treatments, and their propensities if those are known."""
        return {"y": self.targets, "treatment": self.treatment, "propensity": self.propensity}

    def ask(self, model: Model, X: pd.DataFrame) -> Floats:
        """The effects. Only a training row has a score."""
        return np.column_stack([model.predict(X), np.full(len(X), np.nan)])

    def held_out_by(self, model: Model) -> tuple[Longs, Self]:
        """The fit's own out-of-bag results, for the rows that have overlap."""
        record: FittedCausal = record_of(model)
        if (own := record.by_row) is None or len(own.effects) != len(self):
            raise ValueError(
                "A causal forest's report needs its training rows and each one's result, which a "
                "model file doesn't keep. Write it before saving, or keep the model in a pickle."
            )
        groups = None if np.bincount(own.units).max() == 1 else own.units
        rows = replace(self.take(own.rows), weights=own.weights, groups=groups, record=record)
        return own.rows, rows.with_values(np.column_stack([own.effects[own.rows], own.scores]))

    @property
    def guess(self) -> Floats:
        """No effect."""
        return np.zeros(2)

    @property
    def errors(self) -> Floats:
        """The squared error of each effect, plus noise that no model can lower."""
        return np.square(self.values[:, 0] - self.values[:, 1])

    @property
    def fitted(self) -> FittedCausal:
        """The record of the fit."""
        assert self.record is not None
        return self.record

    @property
    def findings(self) -> Findings:
        """What the fit found."""
        return self.fitted.findings

    @cached_property
    def average(self) -> AverageEffect:
        """The average effect among these rows."""
        return AverageEffect.of(self.findings.targeting.average)

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval of the `average`."""
        return self.average.low, self.average.high

    @property
    def heterogeneity(self) -> float:
        """The p-value against a constant effect."""
        return Heterogeneity.of(self.findings.heterogeneity).p_value

    @property
    def varies(self) -> bool:
        """Whether the effect clearly differs between rows."""
        return self.heterogeneity < _SIGNIFICANT

    @property
    def leading_columns(self) -> list[int]:
        """The columns that the effect varies by, if it clearly does."""
        importances = self.findings.importances
        best = np.argsort(-importances, kind="stable")[: _MOST_COLUMNS * self.varies].tolist()
        return [at for at in best if importances[at] >= _LEAST_IMPORTANCE]

    @property
    def unit(self) -> str:
        """What follows a figure from `show`."""
        return " percentage points" * self.is_chance

    def show(self, effect: float, low: float, high: float) -> list[str]:
        """An effect and its interval, to the second digit of the interval's width."""
        figures = np.array([effect, low, high]) * (100 if self.is_chance else 1)
        if not _FINEST < (width := figures[2] - figures[1]) < np.inf:
            return list(map(amount, figures))
        places = max(1 - int(np.floor(np.log10(width))), 0)
        return [f"{figure:z,.{places}f}" for figure in figures]

    def show_estimate(self, effect: float, low: float, high: float) -> str:
        """An effect, with its interval in brackets."""
        return "{} ({} to {})".format(*self.show(effect, low, high))

    @property
    def change(self) -> str:
        """What it is whose effect is meant."""
        if not (arms := self.fitted.arms):
            return f"One more unit of {self.cause}"
        return self.cause if _are_yes_and_no(arms) else f"Having {named(arms[1])} as {self.cause}"

    def grade(self) -> tuple[str, str]:
        """The average effect, if it is clear."""
        if self.average.p_value >= _SIGNIFICANT:
            tone = "good" if self.varies else "fair"
            return tone, f"{self.change} had no clear effect on {self.outcome}, on average."
        verb = "raised" if self.average.estimate > 0 else "lowered"
        size = self.show(abs(self.average.estimate), *self.interval)[0] + self.unit
        return "good", f"{self.change} {verb} {self.outcome} by {size}, on average."

    def sentences(self) -> list[str]:
        """The interval, whether the effect varies, and the assumption."""
        _, low, high = self.show(self.average.estimate, *self.interval)
        found = [f"With 95% confidence, the average effect is between {low} and {high}{self.unit}."]
        if (arms := self.fitted.arms) and not _are_yes_and_no(arms):
            found.append(f"That is in comparison with {named(arms[0])}.")
        if lacking := self.findings.share_without_overlap:
            found.append(
                f"This leaves out {percent(lacking, 0)} of the rows, since rows like them nearly "
                "all had the same treatment."
            )
            if treated := self.findings.averages.get("treated"):
                one = AverageEffect.of(treated)
                effect = self.show_estimate(one.estimate, one.low, one.high)
                found.append(f"Among those who were treated, it is {effect}{self.unit}.")
        names = [named(self.fitted.schema.display_names[at]) for at in self.leading_columns]
        most = f", most of all by {listing(names)}" if names else ""
        found.append(
            f"The effect differs between rows{most}."
            if self.varies
            else "There is no clear sign that the effect differs between rows."
        )
        return [
            *found,
            "All this holds only if the treatment was given at random, or the columns hold "
            "everything that bore on both it and the outcome.",
        ]

    def averages(self) -> Table:
        """The average effect among each kind of row."""
        found = {name: AverageEffect.of(mean) for name, mean in self.findings.averages.items()}
        rows = [
            [whose, self.show_estimate(one.estimate, one.low, one.high)]
            for target, whose in _WHOSE.items()
            if (one := found.get(target)) and (self.fitted.arms or target == "all")
        ]
        return [["Among", "Effect"], *rows]

    def by_rank(self) -> Table:
        """The effect that the outcomes show, among the rows that were ranked high or low."""
        rows = []
        for end, share in (("Highest", 0.2), ("Highest", 0.5), ("Lowest", 0.5), ("Lowest", 0.2)):
            sign = -1 if end == "Lowest" else 1
            curve = self.findings.targeting.curve(end == "Lowest")
            gain, margin = (np.interp(share, SHARES, part) / share for part in curve)
            figures = sign * gain + margin * np.array([0, -1, 1])
            rows.append([f"{end} {share:.0%}", self.show_estimate(*figures)])
        return [["By predicted effect", "Effect"], *rows]

    def remarks(self) -> list[str | Table]:
        """The verdict, and the effects of those who gain most and least."""
        return [self.grade()[1], *self.sentences(), *([self.by_rank()] if self.varies else [])]

    def facts(self) -> dict[str, Any]:
        """What the fit found, once there is one."""
        if self.record is None:
            return {}
        averages = self.findings.averages.items()
        names = self.record.schema.display_names
        return {
            "arms": list(self.record.arms),
            "average_effects": {name: AverageEffect.of(one)._asdict() for name, one in averages},
            "heterogeneity_p_value": self.heterogeneity,
            "share_without_overlap": self.findings.share_without_overlap,
            "importances": dict(zip(names, self.findings.importances.tolist(), strict=True)),
        }


def _are_yes_and_no(arms: tuple[Level, ...]) -> bool:
    """Whether the treatment's own name says what the treated arm had."""
    return tuple(map(level_key, arms)) in ((0, 1), ("no", "yes"))
