"""Evaluations and predictions for tests to look at."""

import tempfile
from pathlib import Path

import numpy as np

from dendrum.cli.dataset import Roles, read_data_file
from dendrum.cli.fit import fit_and_test
from dendrum.cli.recipe import Recipe
from dendrum.evaluation.tasks.classification import Classification
from dendrum.evaluation.tasks.regression import Regression
from dendrum.tables.options import Options


def evaluation_of(frame, model="forest", metric=None, **roles):
    """As `dendrum fit` makes it, with the last column as the target."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        frame.to_csv(path, index=False)
        file = read_data_file(path, Options(), Roles("-1", **roles))
    return fit_and_test(file, Recipe(model, n_jobs=1, metric=metric))


def classes(y, chances, weights=None):
    """Predictions of 0 and 1, from the chances of 1."""
    weights = np.ones(len(y)) if weights is None else weights
    truth = Classification(targets=y, weights=weights, labels=(0, 1), positive=1)
    return truth.with_values(np.c_[1 - chances, chances])


def amounts(y, predicted, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    return Regression(targets=y, weights=weights).with_values(predicted[:, None])
