"""What the samples in this folder were fitted to, and the questions that each was asked."""

import numpy as np
import pandas as pd

from dendrum.inspection import oob_curve
from tests.storage.released.cases import read

PLAIN_METHODS = ("predict", "predict_proba", "decision_function", "score_samples", "explain")
ATTRIBUTES = (
    *("n_features_in_", "feature_names_in_", "classes_", "oob_score_", "threshold_", "offset_"),
    *("best_score_", "support_", "ranking_", "oob_error_", "coef_", "intercept_", "n_iter_"),
)


def fit_arguments():
    """The arguments of ``fit`` for each sample."""
    X = read("training.csv")
    values, rows = X.pop("value").to_numpy(), np.arange(60)
    numbers, flags = X[["real", "whole"]], values > 0
    words = np.array(["low", "middle", "high"])[np.digitize(values, [-0.5, 0.5])]
    weights, groups = {"sample_weight": rows % 4 * 0.75}, {"groups": rows // 3}
    counts = {"sample_weight": np.where(rows == 7, 500.0, 1 + rows % 3)}
    outcomes = np.c_[rows % 3 > 0, np.exp(values).round(1)]
    few = {"X": X[:20], "sample_weight": 1 + rows[:20] % 3}
    return {
        "tree_classifier": {"X": X, "y": np.c_[flags, X["whole"]]},
        "tree_regressor": {"X": X, "y": values},
        "extra_tree_classifier": {"X": X, "y": flags},
        "extra_tree_regressor": {"X": numbers.astype(np.float32), "y": values},
        "embedding": {"X": X},
        "forest_classifier": {"X": X, "y": words},
        "forest_regressor": {"X": X, "y": values},
        "calibrated_forest": {"X": X, "y": np.where(flags, "good", "bad")},
        "monotonic_forest": {"X": X, "y": values},
        "weighted_forest": {"X": X, "y": values, **weights, **groups},
        "counted_forest": {"X": X, "y": flags, **counts},
        "stratified_forest": {"X": X, "y": words, **weights},
        "balanced_forest": {"X": X, "y": words},
        "subsample_forest": {"X": X, "y": flags},
        "pasted_forest": {"X": X, "y": values, **counts},
        "extra_trees_classifier": {"X": X, "y": flags, **weights},
        "extra_trees_regressor": {"X": X, "y": np.c_[values, rows], **weights},
        "quantile_forest": {"X": X, "y": values, **weights},
        "bagging_classifier": {"X": numbers, "y": words},
        "bagging_regressor": {"X": X, "y": values, **counts},
        "bagged_forests": {"X": X, "y": flags, **groups},
        "foreign_bag": {"X": numbers, "y": values, **weights},
        "own_forest": {"X": X, "y": values},
        "search": {"X": X, "y": flags},
        "auto_classifier": {**few, "y": flags[:20]},
        "auto_regressor": {**few, "y": values[:20], "groups": rows[:20] // 2},
        "survival": {"X": X, "y": outcomes, **counts},
        "lean_survival": {"X": X, "y": outcomes},
        "isolation": {"X": X},
        "weighted_isolation": {"X": X, **weights},
        "imputer": {"X": X},
        "donor_imputer": {"X": X},
        "selector": {"X": X, "y": values},
        "perceptron": {"X": numbers, "y": words},
        "adaline": {"X": numbers, "y": flags},
        "encoded_linear": {"X": X, "y": words},
    }


def ask_predictions(model, kind):
    """What a model, or its predictor, says of rows.csv."""
    rows = read("rows.csv").filter(model.feature_names_in_)
    names = [name for name in PLAIN_METHODS if hasattr(model, name)]
    found = {name: getattr(model, name)(rows) for name in names}
    if kind in ("forest_classifier", "calibrated_forest", "search", "auto_classifier"):
        found["sets"] = model.predict_set(rows, 0.6)
        found["sets_by_class"] = model.predict_set(rows, 0.6, by_class=True)
    if kind in ("forest_regressor", "weighted_forest", "quantile_forest", "auto_regressor"):
        for method in ("spread", "quantile"):
            found[f"{method}_intervals"] = model.predict_interval(rows, 0.6, method=method)
    if kind == "quantile_forest":
        found["quantiles"] = model.predict(rows, [0.1, 0.9])
    if kind == "survival":
        found["survival"] = model.predict_survival_function(rows, times=[0.3, 1, 2])
        found["hazard"] = model.predict_cumulative_hazard_function(rows, times=[0.3, 1, 2])
    if kind == "embedding":
        found["transform"] = model.transform(rows).toarray()
    elif hasattr(model, "transform"):
        found["transform"] = model.transform(rows).to_csv(lineterminator="\n")
    return {name: as_lists(answer) for name, answer in found.items()}


def ask_fit(model, kind):
    """What a model says of its own fit, which a model file keeps too."""
    found = {name: getattr(model, name) for name in ATTRIBUTES if hasattr(model, name)}
    has_curve = kind not in ("auto_classifier", "auto_regressor", "survival")
    if has_curve and (hasattr(model, "oob_score_") or kind == "search"):
        found["oob_curve"] = oob_curve(model, **fit_arguments()[kind])
    return {name: as_lists(answer) for name, answer in found.items()}


def ask_by_row(model):
    """What only a pickle keeps, since it has an entry for each training row."""
    ensemble = getattr(model, "best_estimator_", model)
    names = ("estimators_samples_", "oob_prediction_", "oob_decision_function_")
    return {name: as_lists(getattr(ensemble, name)) for name in names if hasattr(ensemble, name)}


def as_lists(answer):
    if isinstance(answer, list):
        return np.hstack(answer).tolist()
    return answer.tolist() if isinstance(answer, np.ndarray | np.generic | pd.Series) else answer
