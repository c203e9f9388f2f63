"""A score, with what is needed to explain it and to tell better from worse."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dendrum._arrays import Floats
from dendrum.evaluation.words import amount, percent


@dataclass(frozen=True)
class Metric:
    """A ``function`` of a task's predictions.

    Attributes
    ----------
    name, title, meaning
        Its name in code, its name to show, and a sentence on it.
    terms
        A number for each row, whose mean varies between samples as the score does. Without it,
        intervals come from resampling.
    best, sign
        The score of a perfect model. The sign is 1 if higher is better, -1 if lower is, or else 0.
    is_share
        Whether it lies between 0 and 1.
    scorer
        The scikit-learn scorer that ranks models as this does, if its name is another.
    """

    name: str
    title: str
    meaning: str
    function: Callable[[Any], float]
    terms: Callable[[Any], Floats] | None = None
    best: float = 1.0
    sign: int = 1
    is_share: bool = False
    as_percent: bool = False
    judges_probabilities: bool = False
    scorer: str | None = None

    def __call__(self, predictions: Any) -> float:
        """The score, or NaN if these rows have none."""
        return float(self.function(predictions)) if len(predictions) else np.nan

    def show(self, value: float) -> str:
        """A score in the form that this metric usually has."""
        if self.as_percent:
            return percent(value)
        return f"{value:z.3f}" if self.best == 1 and abs(value) < 1000 else amount(value)

    @property
    def in_sentence(self) -> str:
        """The title as it stands after a sentence's first word."""
        first = self.title.partition(" ")[0]
        is_word = first.isalpha() and first[1:].islower() and first != "Poisson"
        return self.title[0].lower() + self.title[1:] if is_word else self.title
