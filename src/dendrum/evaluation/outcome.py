"""Predictions beside the truth, and the scores that follow from them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

METRIC_NAMES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "roc_auc": "ROC AUC",
    "r2": "R²",
    "mae": "Mean absolute error",
    "rmse": "Root mean square error",
}

# This many standard errors either way cover 95%.
Z = 1.96


@dataclass
class Outcome:
    """What a model said of some rows, and what was true of them.

    ``values`` has a column of probabilities or scores for each class, or one column of amounts.
    ``targets`` has the true amounts, or the positions of the true classes, which are past the
    last column for classes that the model doesn't know. ``thresholds`` has, for each row, the
    probability at which the model that predicted it chooses the second of two classes.
    """

    kind: Literal["probabilities", "scores", "amounts"]
    values: Floats
    targets: NDArray[Any]
    weights: Floats
    groups: NDArray[Any] | None = None
    thresholds: Floats | None = None

    def take(self, rows: NDArray[Any]) -> Self:
        """The outcome of some of the rows."""
        return replace(
            self,
            values=self.values[rows],
            targets=self.targets[rows],
            weights=self.weights[rows],
            groups=None if self.groups is None else self.groups[rows],
            thresholds=None if self.thresholds is None else self.thresholds[rows],
        )

    def decided_by(self, model: Any) -> Self:
        """The outcome with a model's threshold, if it has one."""
        threshold = getattr(model, "threshold_", None)
        return (
            self
            if threshold is None
            else replace(self, thresholds=np.full(len(self.targets), threshold))
        )

    @property
    def classify(self) -> bool:
        """Whether classes are predicted."""
        return self.kind != "amounts"

    @property
    def metric(self) -> str:
        """The name of `score`."""
        return "accuracy" if self.classify else "r2"

    @cached_property
    def predicted(self) -> NDArray[Any]:
        """Each row's prediction, in the form of ``targets``."""
        if self.thresholds is not None:
            return (self.values[:, 1] >= self.thresholds).astype(np.intp)
        return self.values.argmax(axis=1) if self.classify else self.values[:, 0]

    @cached_property
    def class_weights(self) -> NDArray[Any]:
        """The summed weight of each class's rows."""
        return np.bincount(self.targets, self.weights, self.values.shape[1])

    @property
    def guess(self) -> Any:
        """The best answer that looks at no column: the commonest class, or the mean."""
        return int(self.class_weights.argmax()) if self.classify else self.mean(self.targets)

    @cached_property
    def baseline(self) -> "Outcome":
        """The outcome of always giving that answer."""
        answer = self.class_weights / self.weights.sum() if self.classify else self.guess
        values = np.broadcast_to(answer, (len(self.targets), np.size(answer)))
        return replace(self, values=values, thresholds=None)

    @cached_property
    def losses(self) -> Floats:
        """1 for each row in the wrong class, or each row's squared error."""
        if self.classify:
            return (self.predicted != self.targets).astype(np.float64)
        return (self.predicted - self.targets) ** 2

    @property
    def skill(self) -> float:
        """The share of the baseline's loss that the model avoids. NaN if the baseline has none."""
        if np.ptp(self.targets) == 0 or not self.baseline.losses.any():
            return np.nan
        return 1 - self.mean(self.losses) / self.mean(self.baseline.losses)

    @property
    def score(self) -> float:
        """Accuracy or R²."""
        return self.mean(1 - self.losses) if self.classify else self.skill

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval of the score, given the luck of which rows are at hand."""
        score = self.score
        if not self.classify:
            guessed = self.baseline.losses
            with np.errstate(invalid="ignore"):
                margin = self.margin((self.losses - (1 - score) * guessed) / self.mean(guessed))
            return score - margin, min(score + margin, 1.0)
        # Wilson's interval, which doesn't shrink to a point when every row is right.
        pull = Z**2 / self.n_independent
        if 0 < score < 1:
            pull = self.margin(self.losses) ** 2 / (score * (1 - score))
        margin = np.sqrt(pull * score * (1 - score) + pull**2 / 4)
        low, high = (score + pull / 2 + np.array([-margin, margin])) / (1 + pull)
        return max(float(low), 0.0), min(float(high), 1.0)

    @property
    def beats_baseline(self) -> bool:
        """Whether the model's lead is more than luck."""
        gains = self.baseline.losses - self.losses
        return self.mean(gains) > self.margin(gains)

    @property
    def n_independent(self) -> int:
        """The number of groups, or of rows if there are none."""
        return len(self.targets if self.groups is None else np.unique(self.groups))

    @cached_property
    def metrics(self) -> dict[str, float]:
        """The score and its usual companions, named as in `METRIC_NAMES`."""
        if not self.classify:
            mae = self.mean(abs(self.predicted - self.targets))
            return {"r2": self.score, "mae": mae, "rmse": self.mean(self.losses) ** 0.5}
        present = self.class_weights > 0
        right = np.bincount(self.targets, self.weights * (1 - self.losses), len(present))
        recalls = right[present] / self.class_weights[present]
        metrics = {"accuracy": self.score, "balanced_accuracy": float(recalls.mean())}
        if present.tolist() == [True, True]:
            metrics["roc_auc"] = self._area_under_roc()
        return metrics

    def mean(self, values: NDArray[Any]) -> float:
        """The weighted mean of a value for each row."""
        return float(np.average(values, weights=self.weights))

    def margin(self, values: NDArray[Any]) -> float:
        """Half the 95% confidence interval of such a mean. A group counts as one piece of luck."""
        shifts = (values - self.mean(values)) * (self.weights / self.weights.sum())
        if self.groups is not None:
            shifts = np.bincount(self.groups, shifts)
        count = self.n_independent
        return float(Z * np.sqrt(np.square(shifts).sum() * count / max(count - 1, 1)))

    def _area_under_roc(self) -> float:
        """How often a row of the second class outranks one of the first. A tie counts half."""
        _, ranks = np.unique(self.values[:, 1], return_inverse=True)
        first, second = (np.bincount(ranks, self.weights * (self.targets == c)) for c in (0, 1))
        return float((second / second.sum()) @ (first.cumsum() - first / 2) / first.sum())
