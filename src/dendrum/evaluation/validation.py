"""The ways to predict each row by trees or models that have not learnt from it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from dendrum._arrays import Bools, Floats, Longs
from dendrum.evaluation.dataset import Dataset, as_numbers
from dendrum.evaluation.models import HeldOutPredictor, Model, fit_copy
from dendrum.evaluation.periods import describe_times
from dendrum.evaluation.tasks.base import Predictions, Table
from dendrum.fitting.later_rows import deal_periods
from dendrum.fitting.progress import progress_bar
from dendrum.model.holder import record_of
from dendrum.schema.notices import InputError, Option, collecting

# The rows that are predicted out of bag at a time, each with a mark for every tree.
_BLOCK_ROWS = 2**18


class Plan(NamedTuple):
    """How to cross-validate. In a table with times, the folds are periods."""

    n_folds: int = 5
    seed: int = 0
    verbose: bool = False


class Fold(NamedTuple):
    """Some rows, the model that was fitted without them, and how long that and its test took.

    There is no model if the rows to learn from all had the same answer.
    """

    rows: Longs
    model: Model | None
    seconds: float


class Period(NamedTuple):
    """The first and the last time of some rows, in words, and how they were predicted."""

    start: str
    end: str
    predictions: Predictions


@dataclass(frozen=True, eq=False)
class Validation:
    """The ``held_out`` predictions of all rows of the ``data``, and how to make more like them."""

    method: Literal["out-of-bag", "folds", "later rows", "new rows", "none"]
    data: Dataset
    held_out: Predictions
    predictor: HeldOutPredictor | None = None
    folds: tuple[Fold, ...] = ()

    @property
    def name(self) -> str:
        """The name of the test."""
        return f"{len(self.folds)}-fold cross-validation" if self.method == "folds" else self.method

    @cached_property
    def rows(self) -> Longs:
        """The rows that had a fair test."""
        return np.flatnonzero(~np.isnan(self.held_out.values[:, 0]) & (self.held_out.weights > 0))

    @cached_property
    def predictions(self) -> Predictions:
        """The predictions of those rows."""
        return self.held_out.take(self.rows)

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The score's 95% confidence interval, allowing that the rows of a period share luck."""
        low, high = self.predictions.interval
        if self.method != "later rows" or len(self.folds) == 1:
            return low, high
        periods = np.zeros(len(self.data), np.intp)
        for number, fold in enumerate(self.folds):
            periods[fold.rows] = number
        wider = replace(self.predictions, groups=periods[self.rows]).interval
        return min(low, wider[0]), max(high, wider[1])

    @property
    def periods(self) -> list[Period]:
        """The tested periods, from the earliest. Any other test has none."""
        if self.method != "later rows" or (times := self.data.times) is None:
            return []
        return [
            Period(*describe_times(times, fold.rows), self.held_out.take(fold.rows))
            for fold in self.folds
        ]

    def period_table(self) -> Table:
        """The score of each period, and the figure that a report leads with."""
        metrics = dict.fromkeys([self.predictions.metric, self.predictions.headline_metric])
        rows = [
            [
                start if start == end else f"{start} to {end}",
                f"{len(own):,}",
                *(metric.show(metric(own)) for metric in metrics),
            ]
            for start, end, own in self.periods
        ]
        return [["Period", "Rows", *(metric.title for metric in metrics)], *rows]

    def tester(self, rows: Longs) -> Callable[[pd.DataFrame], Floats]:
        """A function that predicts altered copies of some rows, as `held_out` was predicted."""
        assert self.predictor is not None
        predict = self.predictor(rows)

        def quietly(X: pd.DataFrame) -> Floats:
            with collecting():
                return predict(X)

        return quietly


def blank(data: Dataset) -> Predictions:
    """The truth of all rows, with no prediction yet."""
    return data.truth.with_values(np.full((len(data), len(data.truth.guess)), np.nan))


def on_new_rows(model: Model, data: Dataset) -> Validation:
    """Test a model on rows that it has never seen."""
    truth, rows = data.truth, np.arange(len(data))
    held_out = truth.with_values(truth.ask(model, data.X)).decided_by(model, rows)
    return Validation("new rows", data, held_out, lambda _: lambda X: truth.ask(model, X))


def out_of_bag(model: Model, data: Dataset) -> Validation | None:
    """Test a forest on its training rows, each by the trees that left it out, if any did."""
    if (predictor := data.truth.ask_out_of_bag(model)) is None:
        return None
    held_out = blank(data).decided_by(model, np.arange(len(data)))
    found, counted = Validation("out-of-bag", data, held_out, predictor), data.truth.weights > 0
    record = record_of(model)
    kept = None if record.oob is None else record.oob.predictions
    if kept is not None and record.task in ("classification", "regression"):
        held_out.values[:] = kept.reshape(held_out.values.shape)
        return found
    for start in range(0, len(data), _BLOCK_ROWS):
        if len(rows := start + np.flatnonzero(counted[start : start + _BLOCK_ROWS])):
            held_out.values[rows] = found.tester(rows)(data.X.iloc[rows])
    return found


def cross_validate(
    model: Model | None, data: Dataset, plan: Plan, splits: list[tuple[Bools, Longs]] | None = None
) -> Validation:
    """Test copies of a model, each on the rows that it went without. No model is the baseline.

    Each of the ``splits`` has the rows to learn from and those to test. By default, `split_rows`.
    """
    splits = split_rows(data, plan) if splits is None else splits
    held_out, folds, homes = blank(data), [], np.full(len(data), -1)
    with progress_bar(plan.verbose, len(splits), "Testing on folds") as advance, collecting():
        for number, (kept, rows) in enumerate(splits):
            start, part = time.perf_counter(), data.take(kept)
            copy = _fit_part(model, part) if model is not None and part.truth.is_learnable else None
            if copy is None:
                held_out.values[rows] = part.truth.guess
            else:
                held_out.values[rows] = data.truth.ask(copy, data.X.iloc[rows])
                held_out = held_out.decided_by(copy, rows)
            homes[rows] = number
            folds.append(Fold(rows, copy, time.perf_counter() - start))
            if advance:
                advance(1)

    def predict(rows: Longs, X: pd.DataFrame) -> Floats:
        values = held_out.values[rows]
        for number in np.unique(homes[rows]):
            if (copy := folds[number].model) is not None:
                own = homes[rows] == number
                values[own] = data.truth.ask(copy, X.iloc[own])
        return values

    held_out = held_out if data.times is None else held_out.in_periods(homes)
    method: Literal["folds", "later rows"] = "folds" if data.times is None else "later rows"
    return Validation(method, data, held_out, lambda rows: lambda X: predict(rows, X), tuple(folds))


def _fit_part(model: Model, part: Dataset) -> Model:
    if part.cells is not None:
        # The model is fitted to a table of counts, so its copies must be too.
        _, first, counts = np.unique(part.cells, return_index=True, return_counts=True)
        part = replace(part.take(first), weights=counts.astype(np.float64))
    return fit_copy(model, part.X, part.fit_arguments())


def split_rows(data: Dataset, plan: Plan) -> list[tuple[Bools, Longs]]:
    """For each fold, the rows to learn from and the rows to test."""
    counted = data.truth.weights > 0
    folds = np.full(len(data), -1)
    folds[counted] = _deal_folds(data.take(counted), plan)
    splits = []
    for fold in range(folds.max() + 1):
        rows, kept = np.flatnonzero(folds == fold), counted & (folds != fold)
        if data.times is not None:
            kept = data.apart_from(rows, counted & (folds < fold))
        if not kept.any():
            raise InputError(
                "no_earlier_rows",
                "A period is predicted from the earlier rows of other groups, and there are none.",
                ("To predict the future of the same groups, leave out ", Option("groups"), "."),
            )
        splits.append((kept, rows))
    return splits


def _deal_folds(data: Dataset, plan: Plan) -> Longs:
    """Each row's fold, or -1. Groups stay whole; without them, each class is spread evenly."""
    if data.times is not None:
        times, folds = as_numbers(data.times), np.full(len(data), -1)
        folds[~np.isnan(times)] = deal_periods(times[~np.isnan(times)], plan.n_folds)
        return folds
    random = np.random.default_rng(plan.seed)
    if data.truth.groups is not None:
        groups = np.unique(data.truth.groups, return_inverse=True)[1]
        return random.permutation(groups.max() + 1)[groups] % plan.n_folds
    order = random.permutation(len(data))
    if (strata := data.truth.strata) is not None:
        order = order[np.argsort(strata[order], kind="stable")]
    return np.argsort(order) % plan.n_folds


def draw_lots(data: Dataset, random: np.random.Generator) -> Floats:
    """A number from 0 to 1 for each row, which the rows of a group share."""
    units = np.arange(len(data)) if data.truth.groups is None else data.truth.groups
    return random.permutation(units.max() + 1)[units] / (units.max() + 1)
