"""Which columns of new rows have shifted from those of the training rows.

A model's `Summary` knows the share of its training rows that met some conditions, such as "at most
6", "missing" or "Dream". A column has shifted if one of those shares has changed by enough to
matter, and by more than the luck of both samples explains. ``dendrum predict`` imports this module,
so it does without scikit-learn.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dendrum._arrays import Floats, Longs
from dendrum.evaluation.words import amount, count, moment, named, percent
from dendrum.model.base import FittedModel
from dendrum.model.summary import FEWEST_BETWEEN, MOST_CUTS, count_like
from dendrum.schema.columns import Column
from dendrum.schema.matrices import dense
from dendrum.schema.notices import collecting
from dendrum.schema.schema import Schema

# Cohen's h for a small effect: 50% has become 60%, or 2% has become 6%.
_LEAST_EFFECT = 0.2
# The chance of a false flag in any column. A column's conditions overlap, so they count as fewer.
_FALSE_FLAGS, _TESTS_PER_COLUMN = 0.05, 15
FEWEST_ROWS = 10
_BLOCK_ROWS = 2**16
_LATER = "after"


class Change(NamedTuple):
    """The share of a ``column``'s rows that met a ``condition``, of all the one that grew most."""

    column: str
    shifted: bool
    importance: float
    condition: str
    before: float
    now: float

    def __str__(self) -> str:
        now, before = percent(self.now, 0), percent(self.before, 0)
        subject = f"{named(self.column)} is {self.condition}"
        return f"{subject} in {now} of these rows, against {before} in training."


class Drift(NamedTuple):
    """A change for each column: the shifted ones first, and then the more important.

    ``predictions`` is a sentence on how those have moved, if that is known.
    """

    n_rows: int
    changes: list[Change]
    predictions: str = ""

    @property
    def shifted(self) -> list[Change]:
        """The columns that have shifted."""
        return [change for change in self.changes if change.shifted]

    @property
    def headline(self) -> str:
        """The finding in a sentence."""
        if self.n_rows < FEWEST_ROWS:
            return "These rows are too few to tell whether a column has shifted."
        if not (n_shifted := len(self.shifted)):
            return "No column has shifted since training."
        verb = "has" if n_shifted == 1 else "have"
        return f"{count(n_shifted, 'column')} {verb} shifted since training."

    def sentences(self, most: int) -> list[str]:
        """The headline, and a sentence on each of the shifted columns that matter most."""
        return [self.headline, *map(str, self.shifted[:most])]


class DriftWatch:
    """Counts new rows as a model's summary counted its training rows, a batch at a time."""

    def __init__(self, record: FittedModel) -> None:
        assert record.summary is not None
        self._record, self._summary = record, record.summary
        # A model takes a new level for a typical one or for a gap. Here it gets a code of its own.
        columns = (replace(one, unseen_code=len(one.levels)) for one in record.schema.columns)
        self._schema = Schema(tuple(columns))
        self._n_rows, self._counts = 0, np.zeros(record.summary.counts.shape, np.int64)

    def add(self, X: Any) -> None:
        """Count some rows."""
        with collecting():
            matrix = self._schema.encode(X)
        for start in range(0, matrix.shape[0], _BLOCK_ROWS):
            self._counts += count_like(self._summary, dense(matrix[start : start + _BLOCK_ROWS]))
        self._n_rows += matrix.shape[0]

    def has_shifted(self) -> bool:
        """Whether any column has shifted. This is far quicker than `drift`."""
        return any(change.shifted for change in self._changes())

    def drift(self, values: Floats | None = None) -> Drift:
        """What the rows so far show. ``values`` are what the model predicted for them."""
        changes = [
            change._replace(importance=float(importance))
            for change, importance in zip(
                self._changes(), self._record.column_importances(), strict=True
            )
        ]
        changes.sort(key=lambda change: (not change.shifted, -change.importance))
        return Drift(self._n_rows, changes, self._describe_predictions(values))

    def _changes(self) -> Iterator[Change]:
        schema, summary = self._record.schema, self._summary
        # A G statistic exceeds twice the logarithm of some odds less often than once in so many.
        bar = 2 * np.log(len(schema.columns) * _TESTS_PER_COLUMN / _FALSE_FLAGS)
        for at, (name, column) in enumerate(zip(schema.display_names, schema.columns, strict=True)):
            cuts, trained = summary.cuts[at], summary.counts[at].astype(np.int64)
            conditions = _Conditions(column, cuts, trained)
            old = conditions.tally(trained, summary.n_sampled)
            new = conditions.tally(self._counts[at], self._n_rows)
            before, now = (hits / np.maximum(totals, 1) for hits, totals in (old, new))
            effects = 2 * (np.arcsin(np.sqrt(now)) - np.arcsin(np.sqrt(before)))
            effects[np.minimum(old[1], new[1]) < FEWEST_ROWS] = 0
            is_clear = (effects >= _LEAST_EFFECT) & (_g_statistics(old, new) > bar)
            words = conditions.words()
            # Dates get later as a matter of course.
            is_clear &= ~np.char.startswith(words, _LATER)
            best = int(np.lexsort((-effects, ~is_clear))[0])
            shares = float(before[best]), float(now[best])
            yield Change(name, bool(is_clear[best]), 0.0, words[best], *shares)

    def _describe_predictions(self, values: Floats | None) -> str:
        record, before = self._record, self._summary.predictions
        if values is None or before is None:
            return ""
        now = values.mean(axis=0)
        if record.task == "regression":
            return f"The mean prediction is {amount(now[0])}, against {amount(before[0])} before."
        if record.task != "classification":
            return ""
        code = int(abs(now - before).argmax()) if len(now) != 2 else record.decision.threshold_class
        label, chances = record.classes[0][code], (percent(now[code]), percent(before[code]))
        return f"The mean chance of {named(label)} is {chances[0]}, against {chances[1]} before."


class _Conditions:
    """What a column's rows are counted by. With each condition comes its opposite."""

    def __init__(self, column: Column, cuts: Floats, trained: Longs) -> None:
        self._column, self._cuts = column, cuts
        self._kept = ~np.isnan(cuts)
        if column.kind == "categorical":
            # A rare level got its cut by luck, and so seems commoner than it is.
            self._kept &= trained[MOST_CUTS:-1] - trained[:MOST_CUTS] >= FEWEST_BETWEEN

    def tally(self, counts: Longs, n_rows: int) -> Longs:
        """For each condition, the rows that meet it and the rows that it applies to."""
        below, at_most = counts[:-1].reshape(2, -1)[:, self._kept]
        n_present = counts[-1]
        hits = np.r_[at_most, below]
        if self._column.kind == "categorical":
            hits = np.r_[at_most - below, n_present - (at_most - below).sum()]
        hits, totals = np.r_[n_rows - n_present, hits], np.r_[n_rows, np.full(len(hits), n_present)]
        return np.array([np.r_[hits, totals - hits], np.tile(totals, 2)])

    def words(self) -> list[str]:
        """Each condition, as it goes on from "It is"."""
        cuts, column = self._cuts[self._kept].tolist(), self._column
        if column.kind == "categorical":
            levels = [named(column.levels[int(cut)]) for cut in cuts]
            met = [*levels, "a new or rare category"]
            unmet = [*(f"not {level}" for level in levels), "a common category"]
        elif column.kind == "datetime":
            days = [moment(cut, with_time=cuts[-1] - cuts[0] < 5 * 86_400) for cut in cuts]
            met, unmet = ([f"{side} {day}" for day in days] * 2 for side in ("before", _LATER))
        else:
            sides = (("at most", "below"), ("above", "at least"))
            met, unmet = ([f"{s} {amount(cut, 4)}" for s in pair for cut in cuts] for pair in sides)
        return ["missing", *met, "present", *unmet]


def _g_statistics(old: Longs, new: Longs) -> Floats:
    """For each condition, the likelihood-ratio statistic of two samples having the same share."""

    def log_likelihood(tally: Longs) -> Floats:
        hits, totals = tally
        sides = np.array([hits, totals - hits])
        return (sides * np.log(np.maximum(sides, 1) / np.maximum(totals, 1))).sum(axis=0)

    return 2 * (log_likelihood(old) + log_likelihood(new) - log_likelihood(old + new))
