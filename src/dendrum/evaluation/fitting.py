"""Fitting the model to keep, and predicting each training row without having learnt from it."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

import dendrum
from dendrum._fitted import record_of
from dendrum.estimators.auto import held_out as auto_held_out
from dendrum.evaluation.dataset import Dataset
from dendrum.evaluation.folds import deal_folds, empty_outcome, predict_values, run_folds
from dendrum.evaluation.metric import Metric, choose_metric
from dendrum.evaluation.outcome import Floats, Outcome
from dendrum.evaluation.periods import Period, calibrate_on, describe_time, read_spreads
from dendrum.evaluation.recipe import FORESTS, OUT_OF_BAG, TITLES, Recipe
from dendrum.evaluation.words import amount, count, named
from dendrum.fitting.progress import progress_bar
from dendrum.oob.decisions import is_tuned
from dendrum.oob.replay import oob_predictor
from dendrum.oob.scoring import scoring_name

Rows = NDArray[np.intp]


@dataclass
class Study(ABC):
    """A model fitted to a whole dataset.

    ``held_out`` is NaN for a row that had no fair test. ``tuned`` has what a search chose.
    """

    dataset: Dataset
    recipe: Recipe
    model: Any
    held_out: Outcome
    tuned: dict[str, Any]

    @cached_property
    def scored(self) -> Rows:
        """The rows that had a fair test."""
        return np.flatnonzero(~np.isnan(self.held_out.values[:, 0]))

    @cached_property
    def outcome(self) -> Outcome:
        """The outcome of those rows."""
        return self.held_out.take(self.scored)

    @cached_property
    def metric(self) -> Metric:
        """The score that the user asked for, or else accuracy or R²."""
        return choose_metric(self.recipe.metric, self.held_out.targets, self.dataset.classes)

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval of accuracy or R²."""
        return self.outcome.interval

    @property
    def parameters(self) -> dict[str, Any]:
        """The settings that the user or the search chose, and the size of a forest."""
        size = {"n_estimators": len(self.model)} if self.recipe.name in FORESTS else {}
        return self.recipe.parameters | self.tuned | size

    @property
    def description(self) -> str:
        """The model in a few words."""
        settings = [self._describe(name, value) for name, value in self.parameters.items()]
        return ", ".join([TITLES[self.recipe.name], *settings]) + " (tuned)" * bool(self.tuned)

    def _describe(self, name: str, value: Any) -> str:
        if name == "n_estimators":
            return count(value, "tree")
        if name == "threshold":
            label, reason = (
                named(self.dataset.classes[1]),
                f" (best {scoring_name(value, True)})" if is_tuned(value) else "",
            )
            return f"threshold {amount(self.model.threshold_)} for {label}{reason}"
        return "calibrated" if name == "calibrate" else f"{name.replace('_', '-')} {value}"

    @property
    @abstractmethod
    def validation(self) -> str:
        """The name of the test."""

    @abstractmethod
    def tester(self, rows: Rows) -> Callable[[Any], Floats]:
        """A function that predicts altered copies of these rows, by what never learnt from them."""


class OutOfBagStudy(Study):
    """A forest or an AutoForest, tested by the trees that didn't draw each row."""

    @property
    def validation(self) -> str:
        """The name of the test."""
        return "out-of-bag"

    def tester(self, rows: Rows) -> Callable[[Any], Floats]:
        """A function that predicts altered copies of these rows, by what never learnt from them."""
        predictor = auto_held_out.oob_predictor if self.recipe.name == "auto" else oob_predictor
        return predictor(record_of(self.model), rows, self.model.n_jobs)


@dataclass
class FoldStudy(Study):
    """Any other model, tested by copies of it that each went without one fold of the rows."""

    folds: Rows
    fold_models: list[Any]

    @property
    def validation(self) -> str:
        """The name of the test."""
        return f"{len(self.fold_models)}-fold cross-validation"

    def tester(self, rows: Rows) -> Callable[[Any], Floats]:
        """A function that predicts altered copies of these rows, by what never learnt from them."""
        folds = self.folds[rows]

        def test(matrix: Any) -> Floats:
            values = np.empty((len(rows), self.held_out.values.shape[1]))
            for fold in np.unique(folds):
                own = folds == fold
                values[own] = predict_values(self.fold_models[fold], matrix[own])
            return values

        return test


@dataclass
class TimeStudy(FoldStudy):
    """Any model, tested on each of the later periods by a copy that learnt from the earlier rows.

    ``spreads`` has the doubt of each such prediction by a regression forest, and otherwise NaN.
    """

    spreads: Floats

    @property
    def validation(self) -> str:
        """The name of the test."""
        return "later rows"

    @property
    def interval(self) -> tuple[float, float]:
        """The confidence interval, allowing that the rows of a period share their luck."""
        by_period = replace(self.outcome, groups=self.folds[self.scored])
        lows, highs = zip(self.outcome.interval, by_period.interval, strict=True)
        return min(lows), max(highs)

    @property
    def periods(self) -> list[Period]:
        """The tested periods, from the earliest."""
        name, found = str(self.dataset.time_name), []
        for fold in range(len(self.fold_models)):
            times = self.dataset.times_in(name)[self.folds == fold]
            ends = (describe_time(self.dataset, name, end) for end in (times.min(), times.max()))
            found.append(Period(next(ends), next(ends), self.held_out.take(self.folds == fold)))
        return found


def run_study(dataset: Dataset, recipe: Recipe) -> Study:
    """Fit a model and test it."""
    metric = choose_metric(recipe.metric, dataset.targets, dataset.classes)
    if not metric.suits(empty_outcome(dataset, recipe)):
        raise ValueError(
            f"--metric {metric.name} needs probabilities, which --model {recipe.name} doesn't give."
        )
    if recipe.name not in OUT_OF_BAG:
        return _study_by_folds(dataset, recipe, _fit_plain(dataset, recipe), {})
    study = _study_forest(dataset, recipe)
    if dataset.time_name is None:
        return study
    return _study_by_folds(dataset, recipe, study.model, study.tuned)


def _study_forest(dataset: Dataset, recipe: Recipe) -> Study:
    forest = recipe.build(dataset.classify).set_params(oob_score=True, verbose=int(recipe.verbose))
    with warnings.catch_warnings():
        # The summary counts the rows that had no test, in words that fit the command line.
        warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
        forest, tuned = _fit_forest(forest, dataset, recipe)
    forest.verbose = 0
    values = forest.oob_decision_function_ if dataset.classify else forest.oob_prediction_[:, None]
    held_out = replace(empty_outcome(dataset, recipe), values=values).decided_by(forest)
    study = OutOfBagStudy(dataset, recipe, forest, held_out, tuned)
    if not len(study.scored):
        raise ValueError("Every tree drew every row, so none is left to test on. Raise --trees.")
    return study


def _fit_forest(forest: Any, dataset: Dataset, recipe: Recipe) -> tuple[Any, dict[str, Any]]:
    """The fitted forest, and the parameters that tuning chose. All growing starts here."""
    extra = {"sample_weight": dataset.weights, "groups": dataset.groups}
    if recipe.tune:
        scoring = (
            recipe.metric and choose_metric(recipe.metric, dataset.targets, dataset.classes).scorer
        )
        search = dendrum.OOBSearch(forest, scoring=scoring).fit(dataset.X, dataset.y, **extra)
        return search.best_estimator_, search.best_params_
    if recipe.client is not None:
        return dendrum.dask.fit(forest, dataset.X, dataset.y, recipe.client, **extra), {}
    return forest.fit(dataset.X, dataset.y, **extra), {}


def _fit_plain(dataset: Dataset, recipe: Recipe) -> Any:
    with warnings.catch_warnings():
        # On real data it nearly always does, and the averaged weights are made for that.
        warnings.filterwarnings("ignore", "The Perceptron still made mistakes")
        return recipe.build(dataset.classify).fit(dataset.X, dataset.y, dataset.weights)


def _study_by_folds(dataset: Dataset, recipe: Recipe, model: Any, tuned: dict[str, Any]) -> Study:
    folds, held_out, models = deal_folds(dataset, recipe), empty_outcome(dataset, recipe), []
    spreads = np.full(len(dataset), np.nan)
    with progress_bar(recipe.verbose, int(folds.max()) + 1, "Testing on folds") as advance:
        for fold in run_folds(dataset, model, folds):
            fold.enter(held_out)
            models.append(fold.model)
            if hasattr(model, "predict_interval"):
                spreads[fold.rows] = read_spreads(fold.model, dataset.X.iloc[fold.rows])
            if advance:
                advance(1)
    if dataset.time_name is None:
        return FoldStudy(dataset, recipe, model, held_out, tuned, folds, models)
    if recipe.name in OUT_OF_BAG:
        # Out-of-bag rows have neighbours in time among the training rows, and new rows won't.
        calibrate_on(model, held_out, spreads)
    return TimeStudy(dataset, recipe, model, held_out, tuned, folds, models, spreads)
