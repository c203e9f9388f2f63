"""Warnings about data that would mislead, and silence about data that wouldn't."""

import io
import re
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

import dendrum
from dendrum import DataWarning

N = 300
RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"x": RANDOM.random(N).round(4), "town": RANDOM.choice(list("abc"), N)})
Y = pd.Series((X["x"] > 0.5).to_numpy(int))
ROWS = np.arange(N)


def warnings_of(call, *arguments, **keywords):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(*arguments, **keywords)
    assert all(one.category is DataWarning and one.filename == __file__ for one in caught)
    return " | ".join(str(one.message) for one in caught)


def fit(X, y=Y, groups=None, **parameters):
    return warnings_of(dendrum.RandomForestClassifier(2, **parameters).fit, X, y, groups=groups)


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("id", ROWS * 2 // 5, "120 values repeat.*groups"),
        ("id", ROWS // 5, "60 values repeat.*groups"),
        ("PatientID", [f"P{i % 100}" for i in ROWS], "groups"),
        ("subject", ROWS % 30, "groups"),
        ("patient_nbr", ROWS % 30, "groups"),
        ("SUBJID", ROWS % 30, "groups"),
    ],
)
def test_a_misleading_column_is_named(name, values, message):
    with pytest.warns(DataWarning, match=f"Column '{name}'.*{message}") as caught:
        dendrum.DecisionTreeClassifier().fit(X.assign(**{name: values}), Y)
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("zip", [f"{i % 40 * 500:05}" for i in ROWS]),
        ("code", pd.Categorical((ROWS % 40).astype(str))),
        ("rooms", (ROWS % 12).astype(str)),
        ("level", [f"L{i % 100}" for i in ROWS]),
        ("dose", ROWS),
        ("store_id", ROWS % 3),
        ("paid", ROWS % 30),
        ("patient_age", ROWS % 30),
    ],
)
def test_an_ordinary_column_gets_no_warning(name, values):
    assert not fit(X.assign(**{name: values}))


def test_saying_what_is_meant_ends_the_warning():
    names = X.assign(v=[f"k{i}" for i in ROWS])
    assert "left out" in fit(pl.from_pandas(names))
    assert not fit(names, categorical_features=["town", "v"])
    assert not fit(X.assign(id=ROWS // 5), groups=ROWS // 5)


def test_an_identifier_that_is_left_out_may_still_tie_rows_together():
    assert "200 values repeat" in fit(X.assign(patient_id=ROWS % 200))


@pytest.mark.parametrize("index", [ROWS, [f"r{i}" for i in ROWS]])
@pytest.mark.parametrize(
    "model", [dendrum.DecisionTreeRegressor(), dendrum.BaggingClassifier(), dendrum.Adaline()]
)
def test_rows_in_another_order(model, index):
    features, y = X[["x"]].set_axis(index).sort_values("x"), Y.set_axis(index)
    with pytest.raises(ValueError, match=r"X and y hold the same labels.*y.loc\[X.index\]"):
        model.fit(features, y)
    assert not warnings_of(model.fit, features, y.loc[features.index])
    with pytest.raises(ValueError, match="X and y hold the same labels"):
        model.score(features, y)
    assert not warnings_of(model.fit, features[::2], y[:150].set_axis(range(500, 650)))


@pytest.mark.parametrize("model", [dendrum.RandomForestClassifier, dendrum.DecisionTreeRegressor])
def test_events_and_times_are_sent_to_the_survival_forest(model):
    y = np.array(list(zip(Y, X["x"], strict=True)), [("event", bool), ("time", float)])
    with pytest.raises(ValueError, match=r"'event', 'time'.*RandomSurvivalForest"):
        model().fit(X, y)


def test_an_amount_given_to_a_classifier():
    assert "300 classes in 300 rows" in fit(X, ROWS)
    assert not fit(X, ROWS % 100)


@pytest.mark.parametrize("word", ["NA", "None", "nan", "#N/A"])
def test_a_category_that_pandas_read_as_gaps(word):
    features = X.assign(town=np.where(Y, word, X["town"]))
    tree = dendrum.DecisionTreeClassifier().fit(features, Y)
    again = pd.read_csv(io.StringIO(features.to_csv(index=False)))
    assert not warnings_of(tree.predict, again)
    assert tree.predict(again).tolist() == Y.tolist()


def test_a_category_that_pandas_may_have_read_as_gaps():
    features = X.assign(town=np.where(Y, "NA", X["town"].where(ROWS % 9 > 0)))
    tree = dendrum.DecisionTreeClassifier().fit(features, Y)
    again = pd.read_csv(io.StringIO(features.to_csv(index=False)))
    assert re.search("'NA'.*'town'.*keep_default_na", warnings_of(tree.predict, again))
    assert not warnings_of(tree.predict, pd.concat([again, features]))


def test_dates_that_pandas_read_as_numbers():
    days = pd.DataFrame({"day": pd.date_range("2023-12-01", periods=N)})
    tree = dendrum.DecisionTreeRegressor().fit(days, ROWS)
    compact = days["day"].dt.strftime("%Y%m%d").astype(int).to_frame()
    assert tree.predict(compact).tolist() == tree.predict(compact * 1.0).tolist() == ROWS.tolist()
    assert tree.predict({"day": 20231203}).tolist() == [2]
    for wrong in (20231341, 1701388800):
        with pytest.raises(ValueError, match="Expected dates"):
            tree.predict(compact.assign(day=wrong))


def test_sets_that_hold_every_class():
    y = np.where(ROWS % 15 == 0, (ROWS // 15 + 3) % 7, ROWS % 7)
    features = (ROWS % 7 + RANDOM.random(N) / 2)[:, None]
    forest = dendrum.RandomForestClassifier(40, oob_score=True).fit(features, y)
    with pytest.warns(DataWarning, match="every set holds every class"):
        assert forest.predict_set(features, 0.99).all()
    assert not warnings_of(forest.predict_set, features, 0.7)


def test_quantiles_from_tiny_leaves():
    y, band = RANDOM.normal(size=N), [0.05, 0.95]
    forest = dendrum.QuantileForestRegressor(5, min_samples_leaf=1).fit(X, y)
    assert "min_samples_leaf" in warnings_of(forest.predict, X, band)
    assert not warnings_of(forest.predict, X)
    assert not warnings_of(forest.set_params(min_samples_leaf=10).fit(X, y).predict, X, band)
