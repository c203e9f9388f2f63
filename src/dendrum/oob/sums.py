"""Out-of-bag (OOB) predictions: each row as seen by the members that never drew it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Bools, Floats, Longs
from dendrum.model.base import split_outputs
from dendrum.model.decision import PLAIN, Decision
from dendrum.model.draw import Draw
from dendrum.model.leaf_index import find_payloads
from dendrum.model.predict.traversal import accumulate
from dendrum.model.trees.forest import Forest
from dendrum.oob.scorers import Labels
from dendrum.oob.scoring import Scoring, score_predictions, scoring_name
from dendrum.schema.notices import warn

# The (tree, row) pairs marked in-bag at a time, which bounds the memory on tall tables.
_BATCH_CELLS = 2**24
# With fewer rows, leaving one out moves the classes' shares enough to lower an AUC by over 0.01.
_FEW_ROWS = 100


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
        is_small = len(targets) < _FEW_ROWS and len(self.n_classes) == 1 and self.n_classes[0]
        self._leanings = np.zeros_like(self._sums) if is_small else None
        if self._has_spread:
            weighty = targets if weights is None else targets[weights > 0]
            self._low, self._span = weighty.min(), np.ptp(weighty) or 1.0

    def add_trees(self, forest: Forest, matrix: Any, n_jobs: int | None) -> None:
        """Add the next trees of the ensemble. ``matrix`` holds the training rows."""
        for batch, left_out in self._batches(forest, self.n_members):
            self.counts += left_out.sum(axis=0, dtype=np.int32)
            if self._leanings is not None:
                self._leanings += _sum_leanings(batch, matrix, left_out)
            if self._has_spread:
                batch = batch.predicting(self._with_squares(batch.packed.values))
            accumulate(batch, matrix, self._sums, n_jobs, skip=~left_out)
        self.n_members += forest.n_trees

    def add_member(self, rows: Longs, values: Floats) -> None:
        """Add the next member by its OOB rows and what it predicts for them, in columns."""
        self._sums[rows] += self._with_squares(values) if self._has_spread else values
        if self._leanings is not None and len(rows):
            self._leanings[rows] += values.mean(axis=0)
        self.counts[rows] += 1
        self.n_members += 1

    def means_of(self, forest: Forest, matrix: Any, n_jobs: int | None) -> Floats:
        """The `means` that there would be if the trees so far had these other leaves."""
        sums = np.zeros((len(self.counts), forest.n_columns))
        for batch, left_out in self._batches(forest, 0):
            accumulate(batch, matrix, sums, n_jobs, skip=~left_out)
        with np.errstate(invalid="ignore"):
            return sums / self.counts[:, None]

    def _batches(self, forest: Forest, first: int) -> Iterator[tuple[Forest, Bools]]:
        """Yield some trees at a time with the rows that they left out, from member ``first``."""
        batch_size = max(_BATCH_CELLS // len(self.counts), 1)
        for start in range(0, forest.n_trees, batch_size):
            stop = min(start + batch_size, forest.n_trees)
            left_out = self.draw.batch_left_out(range(first + start, first + stop))
            yield forest.select(start, stop), left_out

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
        return self.draw.rule.n_individuals(self.weights) if self.draw.rule else None

    def means(self, decision: Decision = PLAIN) -> Floats:
        """The OOB predictions as rows by columns, NaN for a row that was never out of bag."""
        with np.errstate(invalid="ignore"):
            return decision.probabilities(self._sums[:, : self.n_columns] / self.counts[:, None])

    def rankings(self, decision: Decision = PLAIN) -> Floats:
        """`means` by which rows can be compared with each other, as an AUC does.

        The members that left a row out saw one less of its class, so they lean against it. On a
        few rows that gives noise an AUC of 0.35. So a vote counts by how far it is above what the
        same member gave all its OOB rows.
        """
        # A row of a table of counts takes only one individual out with it.
        if self._leanings is None or self.n_individuals is not None:
            return self.means(decision)
        with np.errstate(invalid="ignore"):
            excess = (self._sums - self._leanings) / self.counts[:, None]
        # Votes that are equal but for rounding must stay tied.
        return (1 + excess.round(12)) / self.n_columns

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
        is_auc = scoring_name(scoring, True).startswith("roc_auc")
        values = (self.rankings(decision) if is_auc else self.means(decision))[rows]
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


def _sum_leanings(forest: Forest, matrix: Any, left_out: Bools) -> Floats:
    """Each tree's mean vote for its OOB rows, summed over the trees that left each row out."""
    payloads = np.concatenate([block for _, block in find_payloads(forest, matrix, 1)])
    votes = forest.values().toarray()[payloads.T] * left_out[:, :, None]
    leanings = votes.sum(axis=1) / np.maximum(left_out.sum(axis=1, keepdims=True), 1)
    return np.einsum("tr,tc->rc", left_out, leanings)


def require_rows_left_out(draw: Draw, purpose: str) -> None:
    """Refuse a draw that gives every member all the rows."""
    if not draw.leaves_rows_out:
        raise ValueError(
            "Out of bag estimation only available if bootstrap=True or max_samples leaves some "
            f"rows out, so {purpose} has no rows to work with."
        )
