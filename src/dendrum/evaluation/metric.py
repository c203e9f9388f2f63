"""The score that ``--metric`` names, for any `Outcome`."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dendrum.evaluation.outcome import METRIC_NAMES, Outcome
from dendrum.oob.scoring import check_scoring, needs_probabilities, score_predictions

# The errors that a summary always shows, and the scorers that a search maximises for them.
_SCORERS = {"mae": "neg_mean_absolute_error", "rmse": "neg_root_mean_squared_error"}
# These need only the order of the rows or classes, which a linear model's scores give too.
_RANKINGS = ("roc_auc", "average_precision", "top_k_accuracy")


@dataclass(frozen=True)
class Metric:
    """One of `METRIC_NAMES` or a scikit-learn scorer's name, which suits some ``classes``."""

    name: str
    classes: list[NDArray[Any]]
    judges_probabilities: bool = False

    @property
    def scorer(self) -> str:
        """The name of the scorer for which higher is better."""
        return _SCORERS.get(self.name, self.name)

    @property
    def title(self) -> str:
        """The name to show."""
        return METRIC_NAMES.get(self.name, self.name)

    def suits(self, outcome: Outcome) -> bool:
        """Whether a model's kind of answer can be scored."""
        return outcome.kind != "scores" or not self.judges_probabilities or self.name in _RANKINGS

    def score(self, outcome: Outcome) -> float:
        """The score, or NaN if these rows have none, as ROC AUC has none for one class."""
        if self.name in METRIC_NAMES:
            return outcome.metrics.get(self.name, np.nan)
        if not self.suits(outcome):
            return np.nan
        values = outcome.values
        if outcome.classify and not self.judges_probabilities:
            values = outcome.predicted[:, None] == np.arange(len(self.classes[0]))
        elif outcome.classify:
            # A label that the model doesn't know has a probability of 0.
            values = np.pad(values, [(0, 0), (0, len(self.classes[0]) - values.shape[1])])
        weights = outcome.weights if np.ptp(outcome.weights) else None
        with warnings.catch_warnings(action="ignore"):
            try:
                targets = outcome.targets[:, None]
                return score_predictions(self.name, targets, values, self.classes, weights)
            except ValueError:
                return np.nan


def choose_metric(name: str | None, targets: NDArray[Any], labels: Sequence[Any]) -> Metric:
    """Check the name against the targets. Without one, the metric is accuracy or R²."""
    classes = [np.array(labels)] if labels else []
    if name is None:
        return Metric("accuracy" if labels else "r2", classes)
    scorer = _SCORERS.get(name, name)
    check_scoring("--metric", scorer, targets[:, None], classes)
    return Metric(name, classes, needs_probabilities(scorer, targets[:, None], classes))
