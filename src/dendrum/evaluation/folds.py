"""Cross-validation: each fold of rows is predicted by a model fitted to the others.

In a table with a time column the folds are periods, and a model learns only from earlier rows.
"""

import time
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import has_fit_parameter

from dendrum._fitted import record_of
from dendrum.estimators.auto.estimators import AutoForest
from dendrum.estimators.linear.encoded import EncodedLinear
from dendrum.estimators.trees.base import n_jobs_of
from dendrum.evaluation.dataset import Dataset
from dendrum.evaluation.outcome import Floats, Outcome
from dendrum.evaluation.periods import deal_periods
from dendrum.evaluation.recipe import LINEAR, Recipe
from dendrum.model.holder import decision_of
from dendrum.model.predict.traversal import predict
from dendrum.schema.notices import DataWarning


class Fold(NamedTuple):
    """A model, what it says of the rows that it was not given, and how long both took."""

    model: Any
    rows: NDArray[np.intp]
    values: Floats
    seconds: float = 0.0

    def enter(self, outcome: Outcome) -> None:
        """Write the answers into the outcome of all rows."""
        outcome.values[self.rows] = self.values
        if (threshold := decision_of(self.model).threshold) is not None:
            if outcome.thresholds is None:
                outcome.thresholds = np.full(len(outcome.targets), np.nan)
            outcome.thresholds[self.rows] = threshold


def deal_folds(dataset: Dataset, recipe: Recipe) -> NDArray[np.intp]:
    """Each row's fold. Groups stay whole; without them, each class is spread evenly."""
    if dataset.time_name is not None:
        return deal_periods(dataset.times_in(dataset.time_name), recipe.n_folds)
    random = np.random.default_rng(recipe.seed)
    if dataset.groups is not None:
        return random.permutation(dataset.groups.max() + 1)[dataset.groups] % recipe.n_folds
    order = random.permutation(len(dataset))
    if dataset.classify:
        order = order[np.argsort(dataset.targets[order], kind="stable")]
    return np.argsort(order) % recipe.n_folds


def run_folds(dataset: Dataset, template: Any, folds: NDArray[np.intp]) -> Iterator[Fold]:
    """Fit a copy of the ``template`` for each fold in turn, and test it."""
    for fold in range(folds.max() + 1):
        start, rows = time.perf_counter(), np.flatnonzero(folds == fold)
        model = fit_copy(template, dataset, training_rows(dataset, folds, fold))
        yield read_fold(model, dataset, rows)._replace(seconds=time.perf_counter() - start)


def training_rows(dataset: Dataset, folds: NDArray[np.intp], fold: int) -> NDArray[np.bool_]:
    """The rows that the model of a fold may learn from."""
    if dataset.time_name is None:
        return folds != fold
    rows = dataset.apart_from(folds == fold, folds < fold)
    if not rows.any():
        raise ValueError(
            "With --time and --groups, a period is predicted from the earlier rows of other "
            "groups, and there are none. To predict the future of the same groups, leave out "
            "--groups."
        )
    return rows


def fit_copy(template: Any, dataset: Dataset, kept: NDArray[np.bool_]) -> Any:
    """Fit to some rows. The others get a weight of zero, so all such models share one coding."""
    model = clone(template)
    weights = kept * (1.0 if dataset.weights is None else dataset.weights)
    takes_groups = dataset.groups is not None and has_fit_parameter(model, "groups")
    with warnings.catch_warnings():
        for category in (ConvergenceWarning, DataWarning):
            warnings.simplefilter("ignore", category)
        warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
        groups = {"groups": dataset.groups} if takes_groups else {}
        return model.fit(dataset.X, dataset.y, sample_weight=weights, **groups)


def read_fold(model: Any, dataset: Dataset, rows: NDArray[np.intp]) -> Fold:
    """What a model says of some rows."""
    return Fold(model, rows, predict_values(model, dataset.encoded[1][rows]))


def column_use(model: Any) -> Floats:
    """How much a model's insides favour each column: a quick and rough importance."""
    if isinstance(model, EncodedLinear):
        weights = abs(model.estimator_.coef_).max(axis=0)
        return np.maximum.reduceat(weights, record_of(model).starts()[:-1])
    return model.feature_importances_


def predict_values(model: Any, matrix: Any) -> Floats:
    """A model's answers for encoded rows, as the ``values`` of an `Outcome`."""
    if isinstance(model, AutoForest):
        return record_of(model).predict(matrix, model.n_jobs)
    if not isinstance(model, EncodedLinear):
        votes = predict(record_of(model).voter, matrix, n_jobs_of(model))
        return decision_of(model).probabilities(votes)
    scores = model.estimator_.decision_function(record_of(model).expand(matrix))
    return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores


def empty_outcome(dataset: Dataset, recipe: Recipe) -> Outcome:
    """The truth of all rows, with no prediction yet."""
    values = np.full((len(dataset), len(dataset.classes) or 1), np.nan)
    weights = np.ones(len(dataset)) if dataset.weights is None else dataset.weights
    if not dataset.classify:
        return Outcome("amounts", values, dataset.targets, weights, dataset.groups)
    kind: Any = "scores" if recipe.name in LINEAR else "probabilities"
    return Outcome(kind, values, dataset.targets, weights, dataset.groups)
