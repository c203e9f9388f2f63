"""One small fitted model of each kind, and everything that a model can be asked."""

import warnings

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator

import dendrum
from dendrum.estimators.linear.encoded import EncodedLinear
from dendrum.interop.private import ReplayedDraw
from dendrum.model.base import FittedModel
from dendrum.model.calibration import OobResults
from dendrum.model.draw import Draw
from dendrum.model.holder import has_record, record_of
from dendrum.model.sampling.plan import Sampling
from dendrum.model.trees.forest import Forest

METHODS = ("predict", "predict_proba", "decision_function", "predict_interval", "predict_set")


def make_table(n_rows=60, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "real": random.normal(size=n_rows),
            "price": random.integers(-500, 500, n_rows) / 100,
            "town": random.choice(["Ås", "Bø", "Å", "Os", "Ed"], n_rows),
            "grade": pd.Categorical.from_codes(random.integers(3, size=n_rows), [3, 2, 1], True),
            "day": np.datetime64("2020-01-01") + random.integers(99, size=n_rows).astype("m8[D]"),
        }
    )
    table.iloc[:, 1:] = table.iloc[:, 1:].mask(random.random((n_rows, 4)) < 0.1)
    return table.assign(whole=random.integers(9, size=n_rows))


def rows_for(model, table):
    return table.filter(getattr(model, "feature_names_in_", table.columns))


def fit_models():
    X, random = make_table(), np.random.default_rng(1)
    numbers = X[["real", "whole"]]
    values = X["real"].to_numpy() + random.normal(size=len(X))
    words = np.array(["low", "middle", "high"])[np.digitize(values, [-0.5, 0.5])]
    flags, weights = values > 0, random.uniform(0.5, 2, len(X))
    few, oob = (
        {"n_estimators": 3, "random_state": 0},
        {"n_estimators": 6, "oob_score": True, "random_state": 0},
    )
    rising = [1, 0, 0, 0, 0, 0]
    with warnings.catch_warnings(action="ignore"):
        return {
            "tree_classifier": dendrum.DecisionTreeClassifier(random_state=0).fit(
                X, np.c_[flags, X["whole"]]
            ),
            "tree_regressor": dendrum.DecisionTreeRegressor(
                random_state=0, monotonic_cst=rising
            ).fit(X, values),
            "forest_classifier": dendrum.RandomForestClassifier(
                **oob, class_weight={"low": 2.5}, min_samples_leaf=3
            ).fit(X, words),
            "forest_regressor": dendrum.RandomForestRegressor(**oob, min_samples_leaf=3).fit(
                X, values.round(2)
            ),
            "extra_trees_classifier": dendrum.ExtraTreesClassifier(
                **few, voting="hard", max_depth=3
            ).fit(X, flags),
            "extra_trees_regressor": dendrum.ExtraTreesRegressor(**few, max_depth=4).fit(
                X, np.c_[values, weights], weights
            ),
            "extra_tree_classifier": dendrum.ExtraTreeClassifier(max_depth=2, random_state=0).fit(
                X, flags
            ),
            "extra_tree_regressor": dendrum.ExtraTreeRegressor(
                max_depth=2, random_state=0, monotonic_cst={"real": 1}
            ).fit(X, values),
            "embedding": dendrum.RandomTreesEmbedding(**few, max_depth=2).fit(X),
            "quantile_forest": dendrum.QuantileForestRegressor(**few, min_samples_leaf=5).fit(
                X, values, weights
            ),
            "bagging_classifier": dendrum.BaggingClassifier(
                dendrum.Perceptron(epochs=3), **few, oob_score=True
            ).fit(numbers, words),
            "bagging_regressor": dendrum.BaggingRegressor(
                **few, max_features=3, max_samples=20
            ).fit(X, values),
            "search": dendrum.OOBSearch(
                dendrum.RandomForestClassifier(**oob), {"max_depth": range(1, 4)}
            ).fit(X, flags),
            "auto_classifier": dendrum.AutoForestClassifier(threshold=0.4, random_state=0).fit(
                X[:24], flags[:24]
            ),
            "auto_regressor": dendrum.AutoForestRegressor(random_state=0).fit(X[:24], values[:24]),
            "survival": dendrum.RandomSurvivalForest(**oob).fit(
                X, np.c_[weights < 1.5, np.exp(values).round(1)], weights
            ),
            "causal": dendrum.CausalForest(4, random_state=0).fit(X, values, weights < 1.2),
            "isolation": dendrum.IsolationForest(**few, max_features=4, contamination=0.1).fit(X),
            "imputer": dendrum.ForestImputer({"n_estimators": 3}, donors=2, random_state=0).fit(X),
            "selector": dendrum.ShadowSelector(dendrum.RandomForestRegressor(**few)).fit(X, values),
            "perceptron": dendrum.Perceptron(epochs=4, keep="average", record=True).fit(
                numbers, words
            ),
            "adaline": dendrum.Adaline(epochs=4, shuffle=True, batch_size=8).fit(numbers, flags),
            "encoded_linear": EncodedLinear(dendrum.Adaline(epochs=4)).fit(X, words),
        }


def answers(model, table):
    """What each of the model's methods says, as lists."""
    found = {}
    for method in METHODS:
        needs_oob = method in ("predict_interval", "predict_set")
        if hasattr(model, method) and (
            not needs_oob or {"oob_score_", "best_score_"} & vars(model).keys()
        ):
            answer = getattr(model, method)(rows_for(model, table))
            found[method] = (np.hstack(answer) if isinstance(answer, list) else answer).tolist()
    if isinstance(model, dendrum.QuantileForestRegressor):
        found["quantiles"] = model.predict(table, [0.1, 0.9]).tolist()
    if isinstance(model, dendrum.RandomSurvivalForest):
        found["survival"] = model.predict_survival_function(table, return_array=True).tolist()
    if isinstance(model, dendrum.CausalForest):
        found["predict_interval"] = model.predict_interval(table).tolist()
    if isinstance(model, dendrum.IsolationForest):
        found["explained"] = model.explain(table).tolist()
    if isinstance(model, dendrum.ForestImputer | dendrum.ShadowSelector):
        found["transformed"] = model.transform(table).to_csv()
    return found


# A file leaves out what has an entry for each training row.
BY_ROW = {
    *("sampling", "samplings", "folds", "predictions", "by_row"),
    *("oob_prediction_", "oob_decision_function_"),
}
CACHES = {"_view", "_refusal", "_members", "voter", "_falls", "_savings_by_leaf"}


def parts_of(value):
    if isinstance(value, tuple):
        return value._asdict()
    if isinstance(value, Forest):
        # A tree that is taken from a forest may be packed otherwise than by itself.
        return vars(value) | {"packed": value.statistics}
    return vars(value) | ({"_record": record_of(value)} if has_record(value) else {})


def assert_same(found, expected, where="model", whole=False):
    """The same types and the same bits, all the way down."""
    if isinstance(expected, ReplayedDraw):
        expected = int(expected)  # A member's seed is stored as the number that it shows.
    assert type(found) is type(expected), where
    if isinstance(expected, BaseEstimator | FittedModel | Forest | Draw | Sampling | OobResults):
        skipped = CACHES if whole else CACHES | BY_ROW
        parts = (parts_of(one) for one in (found, expected))
        found, expected = ({k: v for k, v in one.items() if k not in skipped} for one in parts)
    if isinstance(expected, csr_array):
        found, expected = found.toarray(), expected.toarray()
    if isinstance(expected, np.ndarray):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape), where
        plain = np.ndarray.tolist if expected.dtype == object else np.ndarray.tobytes
        found, expected = plain(found), plain(expected)
    if isinstance(expected, dict):
        assert found.keys() == expected.keys(), where
        for key in expected:
            assert_same(found[key], expected[key], f"{where}.{key}", whole)
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, where, whole)
    else:
        assert repr(found) == repr(expected), where


KINDS = (
    *("tree_classifier", "tree_regressor", "forest_classifier", "forest_regressor"),
    *("extra_trees_classifier", "extra_trees_regressor", "quantile_forest", "search"),
    *("bagging_classifier", "bagging_regressor", "perceptron", "adaline", "encoded_linear"),
    *("extra_tree_classifier", "extra_tree_regressor", "embedding", "causal"),
    *("auto_classifier", "auto_regressor"),
    *("survival", "isolation", "imputer", "selector"),
)
