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
from dendrum.study.dataset import Dataset
from dendrum.study.folds import deal_folds, empty_outcome, predict_values, run_folds
from dendrum.study.outcome import Floats, Outcome
from dendrum.study.recipe import FORESTS, TITLES, Recipe
from dendrum.study.words import count
from dendrum.trees.fitting.progress import progress_bar
from dendrum.trees.oob.replay import oob_predictor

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

    @property
    def parameters(self) -> dict[str, Any]:
        """The settings that the user or the search chose, and the size of a forest."""
        size = {"n_estimators": len(self.model)} if self.recipe.name in FORESTS else {}
        return self.recipe.parameters | self.tuned | size

    @property
    def description(self) -> str:
        """The model in a few words."""
        settings = [
            count(value, "tree") if name == "n_estimators" else f"{name.replace('_', '-')} {value}"
            for name, value in self.parameters.items()
        ]
        return ", ".join([TITLES[self.recipe.name], *settings]) + " (tuned)" * bool(self.tuned)

    @property
    @abstractmethod
    def validation(self) -> str:
        """The name of the test."""

    @abstractmethod
    def tester(self, rows: Rows) -> Callable[[Any], Floats]:
        """A function that predicts altered copies of these rows, by what never learnt from them."""


class OutOfBagStudy(Study):
    """A forest, tested by the trees that didn't draw each row."""

    @property
    def validation(self) -> str:
        """The name of the test."""
        return "out-of-bag"

    def tester(self, rows: Rows) -> Callable[[Any], Floats]:
        """A function that predicts altered copies of these rows, by what never learnt from them."""
        return oob_predictor(record_of(self.model), rows, self.model.n_jobs)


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


def run_study(dataset: Dataset, recipe: Recipe) -> Study:
    """Fit a model and test it."""
    study = _study_forest if recipe.name in FORESTS else _study_by_folds
    return study(dataset, recipe)


def _study_forest(dataset: Dataset, recipe: Recipe) -> Study:
    forest = recipe.build(dataset.classify).set_params(oob_score=True, verbose=int(recipe.verbose))
    with warnings.catch_warnings():
        # The summary counts the rows that had no test, in words that fit the command line.
        warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
        forest, tuned = _fit_forest(forest, dataset, recipe)
    forest.verbose = 0
    values = forest.oob_decision_function_ if dataset.classify else forest.oob_prediction_[:, None]
    held_out = replace(empty_outcome(dataset, recipe), values=values)
    study = OutOfBagStudy(dataset, recipe, forest, held_out, tuned)
    if not len(study.scored):
        raise ValueError("Every tree drew every row, so none is left to test on. Raise --trees.")
    return study


def _fit_forest(forest: Any, dataset: Dataset, recipe: Recipe) -> tuple[Any, dict[str, Any]]:
    """The fitted forest, and the parameters that tuning chose. All growing starts here."""
    extra = {"sample_weight": dataset.weights, "groups": dataset.groups}
    if recipe.tune:
        search = dendrum.OOBSearch(forest).fit(dataset.X, dataset.y, **extra)
        return search.best_estimator_, search.best_params_
    if recipe.client is not None:
        return dendrum.dask.fit(forest, dataset.X, dataset.y, recipe.client, **extra), {}
    return forest.fit(dataset.X, dataset.y, **extra), {}


def _study_by_folds(dataset: Dataset, recipe: Recipe) -> Study:
    with warnings.catch_warnings():
        # On real data it nearly always does, and the averaged weights are made for that.
        warnings.filterwarnings("ignore", "The Perceptron still made mistakes")
        model = recipe.build(dataset.classify).fit(dataset.X, dataset.y, dataset.weights)
    folds, held_out, models = deal_folds(dataset, recipe), empty_outcome(dataset, recipe), []
    with progress_bar(recipe.verbose, int(folds.max()) + 1, "Testing on folds") as advance:
        for fold in run_folds(dataset, recipe, folds):
            held_out.values[fold.rows] = fold.values
            models.append(fold.model)
            if advance:
                advance(1)
    return FoldStudy(dataset, recipe, model, held_out, {}, folds, models)
