"""A model, and all that was found out about it on some rows."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dendrum._arrays import Floats
from dendrum.evaluation.dataset import Dataset
from dendrum.evaluation.drift import Drift
from dendrum.evaluation.models import Model, describe, encode
from dendrum.evaluation.slices import Slices, find_slices
from dendrum.evaluation.tasks.base import Predictions, Table
from dendrum.evaluation.validation import Validation
from dendrum.evaluation.words import named
from dendrum.schema.notices import Notice


class NewGroups(NamedTuple):
    """A second test, which held out together the rows that share a value of a ``column``."""

    column: str
    validation: Validation
    is_much_worse: bool


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A fitted model, some rows, and the ``validation`` whose scores are the ones to show.

    Attributes
    ----------
    mixed_dates
        The usual test, if it flattered the model and so gave way to one on later rows.
    new_groups
        The test on new patients, customers or the like, if the rows seem to repeat those.
    tuned
        The settings that a search chose on these rows.
    notices
        What fitting the model, or reading the rows for it, gave reason to say.
    drift, before
        For new rows: the columns that have shifted, and the scores that the model had in training.
    """

    model: Model
    data: Dataset
    validation: Validation
    seed: int = 0
    mixed_dates: Validation | None = None
    new_groups: NewGroups | None = None
    tuned: dict[str, Any] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()
    drift: Drift | None = None
    before: dict[str, float] = field(default_factory=dict)

    @property
    def predictions(self) -> Predictions:
        """What the model said of the rows that had a fair test."""
        return self.validation.predictions

    @property
    def has_scores(self) -> bool:
        """Whether any row had a fair test."""
        return len(self.validation.rows) > 0

    @property
    def description(self) -> str:
        """The model in a few words."""
        return describe(self.model) + " (tuned)" * bool(self.tuned)

    def score_table(self) -> Table:
        """Each score, beside the baseline's and any other that it should be seen with."""
        predictions, columns = self.predictions, {"Model": self.predictions.scores}
        if (second := self.new_groups) is not None:
            known, new = (f"{kind} {second.column}" for kind in ("Known", "New"))
            columns = {known: predictions.scores, new: second.validation.predictions.scores}
        columns |= {"In training": self.before} if self.before else {}
        columns["Baseline"] = predictions.baseline.scores
        rows = [
            [one.title, *(one.show(own.get(one.name, np.nan)) for own in columns.values())]
            for one in predictions.metrics
        ]
        return [[self.validation.name.capitalize(), *columns], *rows]

    def describe_interval(self) -> str:
        """The score's confidence interval, in a sentence."""
        metric, second = self.predictions.metric, self.new_groups
        whose = f" for a known {named(second.column)}" if second else ""
        low, high = map(metric.show, self.validation.interval)
        return f"{metric.title}{whose} is between {low} and {high}, with 95% confidence."

    @cached_property
    def slices(self) -> Slices | None:
        """The scores of each slice, if there is a column to slice by."""
        by, rows = self.validation.data.by, self.validation.rows
        return None if by is None else find_slices(self.predictions, by.iloc[rows])

    @cached_property
    def matrix(self) -> Floats:
        """The validation's rows, as the model sees them."""
        return encode(self.model, self.validation.data.X)
