"""What the samples in this folder were fitted to, and the user's own classes in them."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin

import dendrum


def read(name):
    # Older pandas may miss the last bit of a long decimal.
    path = Path(__file__).parents[1] / "format_1" / name
    return pd.read_csv(path, parse_dates=["day"], converters={"real": float})


def fit_arguments():
    """The arguments of ``fit`` for each sample."""
    X = read("training.csv")
    values, rows = X.pop("value").to_numpy(), np.arange(60)
    numbers, flags = X[["real", "whole"]], values > 0
    words = np.array(["low", "middle", "high"])[np.digitize(values, [-0.5, 0.5])]
    weights, groups = {"sample_weight": rows % 4 * 0.75}, {"groups": rows // 3}
    return {
        "tree_classifier": {"X": X, "y": np.c_[flags, X["whole"]]},
        "tree_regressor": {"X": X, "y": values},
        "forest_classifier": {"X": X, "y": words},
        "forest_regressor": {"X": X, "y": values},
        "weighted_forest": {"X": X, "y": values, **weights, **groups},
        "stratified_forest": {"X": X, "y": words, **weights},
        "subsample_forest": {"X": X, "y": flags},
        "extra_trees_classifier": {"X": X, "y": flags},
        "extra_trees_regressor": {"X": X, "y": np.c_[values, rows], **weights},
        "quantile_forest": {"X": X, "y": values, **weights},
        "bagging_classifier": {"X": numbers, "y": words},
        "bagging_regressor": {"X": X, "y": values, **weights},
        "foreign_bag": {"X": numbers, "y": values, **weights},
        "own_forest": {"X": X, "y": values},
        "search": {"X": X, "y": flags},
        "perceptron": {"X": numbers, "y": words},
        "adaline": {"X": numbers, "y": flags},
        "encoded_linear": {"X": X, "y": words},
    }


class Mean(RegressorMixin, BaseEstimator):
    """Another library's estimator, which takes no weights."""

    def fit(self, X, y):
        self.mean_ = float(np.mean(y))
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_)


class OwnForest(dendrum.RandomForestRegressor):
    def __init__(self, size=6, oob_score=False):
        super().__init__(size, oob_score=oob_score, max_depth=3, random_state=0)
        self.size = size


def worst_error(y, predicted):
    return -float(np.abs(y - predicted).max())
