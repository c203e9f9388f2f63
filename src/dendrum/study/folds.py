"""Cross-validation: each fold of rows is predicted by a model fitted to the others."""

import time
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from dendrum._fitted import record_of
from dendrum.engine.predict.traversal import predict
from dendrum.linear.encoded import EncodedLinear
from dendrum.study.dataset import Dataset
from dendrum.study.outcome import Floats, Outcome
from dendrum.study.recipe import LINEAR, Recipe
from dendrum.trees.estimators.base import n_jobs_of


class Fold(NamedTuple):
    """A model, what it says of the rows that it was not given, and how long both took."""

    model: Any
    rows: NDArray[np.intp]
    values: Floats
    seconds: float


def deal_folds(dataset: Dataset, recipe: Recipe) -> NDArray[np.intp]:
    """Each row's fold. Groups stay whole; without them, each class is spread evenly."""
    random = np.random.default_rng(recipe.seed)
    if dataset.groups is not None:
        return random.permutation(dataset.groups.max() + 1)[dataset.groups] % recipe.n_folds
    order = random.permutation(len(dataset))
    if dataset.classify:
        order = order[np.argsort(dataset.targets[order], kind="stable")]
    return np.argsort(order) % recipe.n_folds


def run_folds(dataset: Dataset, recipe: Recipe, folds: NDArray[np.intp]) -> Iterator[Fold]:
    """Fit and test on each fold in turn."""
    _, matrix = dataset.encoded
    for fold in range(folds.max() + 1):
        start, rows = time.perf_counter(), np.flatnonzero(folds == fold)
        model = fit_rows(dataset, recipe, folds != fold)
        yield Fold(model, rows, predict_values(model, matrix[rows]), time.perf_counter() - start)


def fit_rows(dataset: Dataset, recipe: Recipe, kept: NDArray[np.bool_]) -> Any:
    """Fit to some rows. The others get a weight of zero, so all such models share one coding."""
    weights = kept * (1.0 if dataset.weights is None else dataset.weights)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return recipe.build(dataset.classify).fit(dataset.X, dataset.y, weights)


def predict_values(model: Any, matrix: Any) -> Floats:
    """A model's answers for encoded rows, as the ``values`` of an `Outcome`."""
    if not isinstance(model, EncodedLinear):
        return predict(record_of(model).voter, matrix, n_jobs_of(model))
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
