import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn import inspection
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import dendrum
from dendrum.inspection import partial_dependence

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "rooms": RANDOM.integers(1, 6, 200),
        "town": RANDOM.choice(np.array(["Ayr", "Rye", None]), 200),
        "grade": pd.Categorical(RANDOM.choice(["low", "high"], 200), ["low", "high"], True),
        "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(RANDOM.integers(0, 300, 200), "D"),
        "area": np.where(RANDOM.random(200) < 0.6, np.nan, RANDOM.random(200)),
    },
    index=np.arange(200) // 2,
)
Y = X["rooms"] + 5 * (X["town"] == "Rye") + 3 * X["area"].isna() + X["sold"].dt.month / 4


@pytest.fixture(scope="module")
def forest():
    return dendrum.RandomForestRegressor(5, random_state=0).fit(X, Y)


@pytest.mark.parametrize("name", X.columns)
def test_it_is_the_mean_prediction_with_the_column_set(forest, name):
    before = X.copy()
    found = partial_dependence(forest, X, name)
    expected = [forest.predict(X.assign(**{name: value})).mean() for value in found.grid]
    assert_allclose(found.average, expected)
    assert 2 <= len(found.grid) <= 21
    pd.testing.assert_frame_equal(X, before)


def test_the_grid_has_the_columns_own_values(forest):
    grids = {name: partial_dependence(forest, X, name).grid for name in X}
    assert grids["rooms"].tolist() == [1, 2, 3, 4, 5]
    assert grids["town"].tolist() == ["Ayr", "Rye", None]
    assert grids["grade"].tolist() == ["low", "high"]
    assert pd.Series(grids["sold"]).isin(X["sold"]).all()
    assert np.isnan(grids["area"]).tolist() == [False] * 20 + [True]


def test_other_kinds_of_table_give_the_same(forest):
    expected = partial_dependence(forest, X, "town").average
    shuffled = X.assign(extra=1).iloc[:, ::-1]
    for table in (shuffled, pl.from_pandas(X), X.to_dict("records")):
        assert_allclose(partial_dependence(forest, table, "town").average, expected)
    with pytest.raises(ValueError, match="wasn't fitted on the column 'extra'"):
        partial_dependence(forest, shuffled, "extra")
    with pytest.raises(ValueError, match="'rooms', 'town'"):
        partial_dependence(forest, X, "Town")


def test_a_column_that_is_nearly_always_zero():
    x = np.r_[np.zeros(970), np.arange(1, 31)]
    table = np.column_stack([x, np.ones(1000)])
    tree = dendrum.DecisionTreeRegressor().fit(table, x)
    for rows in (table, csr_array(table)):
        found = partial_dependence(tree, rows, 0, resolution=10)
        assert found.grid[0] == 0
        assert len(found.grid) > 5
        assert_allclose(found.average, found.grid)


def test_pipelines_weights_and_classes():
    coder = make_column_transformer((OneHotEncoder(), ["grade"]), ("passthrough", ["rooms"]))
    line = make_pipeline(coder, LinearRegression()).fit(X, X["rooms"] + (X["grade"] == "high"))
    found = partial_dependence(line, X, "grade", sample_weight=X["rooms"] == 2)
    assert_allclose(found.average, [2, 3])

    tree = dendrum.DecisionTreeClassifier().fit(X, np.where(X["rooms"] > 3, "big", "small"))
    found = partial_dependence(tree, X, "rooms")
    assert found.output_names == ["big", "small"]
    assert found.average[:, 0].tolist() == [0, 0, 0, 1, 1]


@pytest.mark.parametrize("form", [np.asarray, csr_array, pd.DataFrame])
def test_two_columns_equal_scikit_learns_brute_force(form):
    rows = np.random.default_rng(0).integers(3, size=(100, 3)) * [1.0, 1, 2]
    rows[rows[:, 0] == 2, 0] = 1
    labels = (rows[:, 0] * rows[:, 2] + rows[:, 1]) % 3
    model = dendrum.RandomForestClassifier(5, random_state=0).fit(rows, labels)
    expected = inspection.partial_dependence(model, rows, [2, 0], method="brute")
    found = partial_dependence(model, form(rows), (2, 0))
    assert [grid.tolist() for grid in found.grid] == [[0, 2, 4], [0, 1]]
    assert_allclose(found.average, expected.average.transpose(1, 2, 0))


@pytest.mark.parametrize("features", [[], ["rooms", 0], ["rooms", "town", "grade"]])
def test_one_or_two_different_columns(features):
    with pytest.raises(ValueError, match="one column, or two different ones"):
        partial_dependence(dendrum.DecisionTreeRegressor().fit(X, X["rooms"]), X, features)


def test_a_column_that_is_left_out_has_no_curve_and_no_value():
    rows = X.assign(customer_id=np.arange(200) + 1000)
    with pytest.warns(dendrum.DataWarning, match="left out"):
        tree = dendrum.DecisionTreeRegressor().fit(rows, X["rooms"])
    with pytest.raises(ValueError, match="left out the column 'customer_id'"):
        partial_dependence(tree, rows, "customer_id")
    effects = dendrum.inspection.shap_values(tree, rows).explain_row(0)[2]
    assert ("customer_id", "(left out)", 0) in effects
