import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from dendrum import Adaline, Perceptron
from dendrum.estimators.linear.encoded import EncodedLinear


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "mass": random.normal(4000, 800, 200),
            "isle": random.choice(list("abc"), 200),
            "tiny": random.normal(0, 1e-9, 200),
        }
    )
    y = X.mass + 900 * (X.isle == "b") + random.normal(0, 300, 200) > 4300
    X.loc[::9, "mass"] = np.nan
    return X, y


def test_scores_are_least_squares_on_filled_and_coded_columns(table):
    X, y = table
    X = X.assign(tiny=X.tiny * 1e9, mass=X.mass / 1000)
    coding = make_column_transformer(
        (SimpleImputer(strategy="median"), ["mass", "tiny"]),
        (OneHotEncoder(drop="first"), ["isle"]),
    )
    expected = make_pipeline(coding, LinearRegression()).fit(X, y).predict(X) - 0.5
    model = EncodedLinear(Adaline(solver="exact")).fit(*table)
    np.testing.assert_allclose(model.decision_function(table[0]), expected, atol=1e-9)


def test_an_unseen_level_counts_as_an_average_one(table):
    X, y = table
    model = EncodedLinear(Adaline(solver="exact")).fit(X, y)
    with pytest.warns(UserWarning, match="unseen"):
        scores = model.decision_function(X.assign(isle="new"))
    assert scores.mean() == pytest.approx(model.decision_function(X).mean())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_rows_of_weight_zero_leak_nothing(table):
    X, y = table
    weights = np.arange(200) < 150
    spoilt = X.assign(mass=X.mass.where(weights, 1e9))
    model = EncodedLinear(Perceptron(keep="average"))
    expected = model.fit(X[:150], y[:150]).decision_function(X)
    np.testing.assert_allclose(model.fit(spoilt, y, weights).decision_function(X), expected)


def test_dates_and_constant_or_empty_columns_are_usable():
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=20), "same": 0.1, "none": np.nan})
    y = np.arange(20) >= 10
    assert EncodedLinear(Adaline()).fit(X, y).score(X, y) == 1
