import time

import cloudpickle
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dendrum import (
    Adaline,
    BaggingRegressor,
    IsolationForest,
    RandomForestClassifier,
    RandomForestRegressor,
)
from dendrum.dask import _predicting, predict, predict_proba
from tests.dask.clusters import cut, kill_workers, make_frame

X, y = make_frame(200)
X.index = X.index * 2
NUMBERS = X[["a", "c"]].to_numpy()


@pytest.fixture(scope="module")
def forest():
    return RandomForestClassifier(5, random_state=0).fit(X, y)


@pytest.mark.parametrize("in_graph", [True, False])
def test_a_frame_keeps_its_index_and_may_have_empty_partitions(
    client, forest, monkeypatch, in_graph
):
    monkeypatch.setattr(_predicting, "_MOST_GRAPH_BYTES", 1e9 if in_graph else 0)
    rows = cut(X[X.columns[::-1]], [0, 50, 50])
    with client.as_current():
        labels, shares = client.compute([predict(forest, rows), predict_proba(forest, rows)])
    expected = pd.Series(forest.predict(X), X.index, "string", "prediction")
    pd.testing.assert_series_equal(labels.result(), expected)
    expected = pd.DataFrame(forest.predict_proba(X), X.index, forest.classes_)
    pd.testing.assert_frame_equal(shares.result(), expected)


@pytest.mark.slow
def test_a_large_model_outlives_the_workers_that_held_it(client, forest, monkeypatch):
    monkeypatch.setattr(_predicting, "_MOST_GRAPH_BYTES", 0)
    with client.as_current():
        lazy = predict(forest, cut(X, [50]))
    while not any(client.has_what().values()):
        time.sleep(0.05)
    kill_workers(client, 2)
    assert client.compute(lazy).result().tolist() == forest.predict(X).tolist()


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (RandomForestRegressor(3), NUMBERS[:, 0]),
        (RandomForestRegressor(3), NUMBERS),
        (BaggingRegressor(n_estimators=2), NUMBERS),
        (RandomForestClassifier(3), np.column_stack([y, y[::-1]])),
        (Adaline(solver="exact"), NUMBERS[:, 0] > 0),
    ],
)
def test_an_array_gives_an_array_of_the_right_shape_and_type(model, target):
    expected = model.fit(NUMBERS, target).predict(NUMBERS)
    lazy = predict(model, da.from_array(NUMBERS, ((0, 150, 50), (1, 1))))
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(lazy.compute(), expected)


def test_several_outputs_give_a_list_of_probabilities():
    forest = RandomForestClassifier(3).fit(NUMBERS, np.column_stack([y, y == "low"]))
    lazy = predict_proba(forest, da.from_array(NUMBERS, 70))
    for found, expected in zip(lazy, forest.predict_proba(NUMBERS), strict=True):
        np.testing.assert_array_equal(found.compute(), expected)


def test_text_labels_can_be_written_to_parquet(forest, tmp_path):
    predict(forest, cut(X, [0, 50])).to_frame().to_parquet(tmp_path)
    assert pd.read_parquet(tmp_path)["prediction"].tolist() == forest.predict(X).tolist()


@pytest.mark.parametrize(
    ("last", "targets"),
    [
        (RandomForestRegressor(3), np.nan_to_num(NUMBERS)),
        (LinearRegression(), np.nan_to_num(NUMBERS)),
        (RandomForestClassifier(3), np.column_stack([y, y])),
        (IsolationForest(n_estimators=3), None),
    ],
)
def test_a_pipeline_gives_the_local_type_and_shape(last, targets):
    rows = np.nan_to_num(NUMBERS)
    model = make_pipeline(StandardScaler(), last).fit(rows, targets)
    expected, lazy = model.predict(rows), predict(model, da.from_array(rows, 70))
    assert (lazy.dtype, lazy.shape) == (expected.dtype, expected.shape)
    assert lazy.compute().ravel().tolist() == pytest.approx(expected.ravel().tolist())
    assert predict(model, cut(pd.DataFrame(rows), [0, 50])).compute().shape == expected.shape


def test_nothing_is_computed_until_asked_and_a_later_fit_changes_nothing():
    def fail(block):
        raise RuntimeError("computed")

    forest, rows = RandomForestRegressor(3).fit(NUMBERS, NUMBERS[:, 0]), da.from_array(NUMBERS)
    failing = predict(forest, rows.map_blocks(fail, meta=rows._meta))
    with pytest.raises(RuntimeError, match="computed"):
        failing.compute()
    lazy, expected = predict(forest, rows), forest.predict(NUMBERS)
    forest.fit(NUMBERS, NUMBERS[:, 1])
    np.testing.assert_array_equal(lazy.compute(), expected)


def test_the_graph_holds_the_model_once():
    def size(value):
        return len(cloudpickle.dumps(value))

    forest = RandomForestClassifier(100).fit(X, y)
    graph = predict(forest, cut(X, list(range(20, 200, 20)))).optimize().dask
    assert sum(size(task) > size(forest) / 2 for task in graph.values()) == 1


def test_wrong_arguments_are_named(forest):
    rows = cut(X, [50])
    with pytest.raises(NotFittedError):
        predict(RandomForestClassifier(), rows)
    with pytest.raises(TypeError, match="must be a Dask DataFrame"):
        predict(forest, X)
    with pytest.raises(TypeError, match="no probabilities"):
        predict_proba(RandomForestRegressor(2).fit(X, X["a"]), rows)
    with pytest.raises(ValueError, match="missing 1 column"):
        predict(forest, rows.drop(columns="town")).compute()
