"""Out-of-bag (OOB) predictions: each row as seen by the members that never drew it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Bools, Floats, Longs
from dendrum.engine.sampling import Sampling
from dendrum.model.decision import PLAIN, Decision
from dendrum.model.draw import Draw
from dendrum.model.heavy_rows import count_individuals
from dendrum.model.predict.traversal import accumulate
from dendrum.model.trees.forest import Forest
from dendrum.oob.scorers import Labels, split_outputs
from dendrum.oob.scoring import Scoring, score_predictions
from dendrum.schema.notices import warn

# The (tree, row) pairs marked in-bag at a time, which bounds the memory on tall tables.
_BATCH_CELLS = 2**24


class OutOfBag:
    """Running sums of OOB predictions.

    Members are added in order, so the sums have the same bits however they are batched.

    Parameters
    ----------
    draw
        The draw of the ensemble.
    targets
        Class codes or values, with a column for each output.
    n_classes
        The classes of each output, or 0 for each output of a regression.
    weights
        The user's sample weights. Class weights steer the fit but have no part in its score.
    classes
        The labels of each output, which a scorer may refer to. By default, their positions.
    """

    def __init__(
        self,
        draw: Draw,
        targets: NDArray[Any],
        n_classes: Sequence[int],
        weights: Floats | None = None,
        classes: Labels = (),
    ) -> None:
        self.classes = classes or [np.arange(size) for size in n_classes if size]
        self.draw = draw
        self.targets, self.n_classes, self.weights = targets, tuple(n_classes), weights
        self.n_columns = sum(n_classes) or len(n_classes)
        self.n_members = 0
        self.counts = np.zeros(len(targets), np.int32)
        # A single regression also sums squares, since intervals follow the spread of the trees.
        self._has_spread = self.n_classes == (0,)
        self._sums = np.zeros((len(targets), self.n_columns + self._has_spread))
        if self._has_spread:
            weighty = targets if weights is None else targets[weights > 0]
            self._low, self._span = weighty.min(), np.ptp(weighty) or 1.0

    def add_trees(self, forest: Forest, matrix: Any, n_jobs: int | None) -> None:
        """Add the next trees of the ensemble. ``matrix`` holds the training rows."""
        batch_size = max(_BATCH_CELLS // len(self.counts), 1)
        for start in range(0, forest.n_trees, batch_size):
            batch = forest.select(start, min(start + batch_size, forest.n_trees))
            members = range(self.n_members, self.n_members + batch.n_trees)
            left_out = self.draw.batch_left_out(members)
            self.counts += left_out.sum(axis=0, dtype=np.int32)
            self.n_members = members.stop
            if self._has_spread:
                batch = batch.predicting(self._with_squares(batch.packed.values))
            accumulate(batch, matrix, self._sums, n_jobs, skip=~left_out)

    def add_member(self, rows: Longs, values: Floats) -> None:
        """Add the next member by its OOB rows and what it predicts for them, in columns."""
        self._sums[rows] += self._with_squares(values) if self._has_spread else values
        self.counts[rows] += 1
        self.n_members += 1

    def _with_squares(self, values: Floats) -> Floats:
        # Squares of raw targets would lose a small spread around a large mean, or overflow.
        return np.column_stack([values, ((values - self._low) / self._span) ** 2])

    def scored(self) -> Bools:
        """The rows that count in a score: those with a prediction and some weight.

        There are none if rows that every member must have hold most of the weight, since the rest
        say little about the whole.
        """
        if self.weights is None:
            return self.counts > 0
        return (self.counts > 0) & (self.weights > 0) & (self._certain_share() <= 1 / 2)

    def _certain_share(self) -> float:
        sampling = self.draw.sampling
        if self.weights is None or sampling is None or sampling.certain is None:
            return 0.0
        return float(np.average(sampling.certain, weights=self.weights / self.weights.max()))

    @property
    def n_individuals(self) -> float | None:
        """The number of observations in a table of counts. None for any other table."""
        if self.weights is None or self.draw.rule is None or self.draw.rule.ties != "counts":
            return None
        return float(count_individuals(self.weights).sum())

    def means(self, decision: Decision = PLAIN) -> Floats:
        """The OOB predictions as rows by columns, NaN for a row that was never out of bag."""
        with np.errstate(invalid="ignore"):
            return decision.probabilities(self._sums[:, : self.n_columns] / self.counts[:, None])

    def spreads(self) -> Floats:
        """The standard deviation of each row's OOB predictions, in a single regression."""
        with np.errstate(invalid="ignore"):
            mean, mean_square = self._sums.T / self.counts
        variance = np.maximum(mean_square - ((mean - self._low) / self._span) ** 2, 0)
        return np.sqrt(variance * self.counts / np.maximum(self.counts - 1, 1)) * self._span

    def predictions(self, decision: Decision = PLAIN) -> Floats:
        """`means` in the shape of ``oob_prediction_`` or ``oob_decision_function_``."""
        means = self.means(decision)
        if not any(self.n_classes):
            return means[:, 0] if means.shape[1] == 1 else means
        if len(self.n_classes) == 1:
            return means
        shares = np.zeros((len(means), max(self.n_classes), len(self.n_classes)))
        for output, part in enumerate(split_outputs(means, self.n_classes)):
            shares[:, : part.shape[1], output] = part
        shares[self.counts == 0] = np.nan
        return shares

    def score(self, scoring: Scoring = True, decision: Decision = PLAIN) -> float:
        """Accuracy or R², or else what a metric or a scorer gives. NaN if no row counts."""
        rows = self.scored()
        weights = None if self.weights is None else self.weights[rows]
        values = self.means(decision)[rows]
        return score_predictions(
            scoring, self.targets[rows], values, self.classes, weights, decision
        )

    def warn_if_incomplete(self) -> None:
        """Tell the user about rows that have no OOB prediction."""
        if share := self._certain_share():
            result = "so the score is NaN" if share > 1 / 2 else "and are left out of the score"
            warn(
                f"A few rows hold {share:.0%} of the sample weight, so every member has them. They "
                f"have no OOB prediction, {result}. Cap the weights if that isn't what you mean.",
                kind="rows_never_out_of_bag",
            )
        elif missed := np.count_nonzero(self.counts == 0):
            warn(
                f"Some inputs do not have OOB scores: {missed} of {len(self.counts)} rows were "
                "drawn by every member. They are NaN and left out of the score. Use more "
                "estimators or a smaller max_samples.",
                kind="rows_never_out_of_bag",
            )


def require_rows_left_out(sampling: Sampling | None, purpose: str) -> None:
    """Refuse a draw that gives every member all the rows."""
    if sampling is None or not sampling.leaves_rows_out:
        raise ValueError(
            "Out of bag estimation only available if bootstrap=True or max_samples leaves some "
            f"rows out, so {purpose} has no rows to work with."
        )
