"""Rows given as dicts or Series, and the quick way for a few rows."""

import warnings
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import dendrum
from dendrum.schema.cell_formats import CellFormat
from dendrum.schema.columns import Column
from dendrum.schema.schema import Schema, learn_schema

FRAME = pd.DataFrame(
    {
        "age": [30, 41, 52],
        "mass": [61.5, None, 80.25],
        "town": ["Ulm", "Bonn", None],
        "size": pd.Categorical(["S", None, "L"]),
        "code": pd.Categorical([7, 9, 7]),
        "day": pd.to_datetime(["2024-01-31", None, "2020-02-29"]),
        "wait": pd.to_timedelta([1, 2, None], unit="h"),
        "count": pd.array([1, None, 3], "Int64"),
    }
)


@pytest.mark.parametrize("names", [list(FRAME), ["age", "mass"], ["town"], ["day"]])
def test_every_form_of_a_row_is_matched_by_name(names):
    schema, matrix = learn_schema(FRAME[names])
    frame = FRAME.iloc[:, ::-1]
    records = frame.to_dict("records")
    for X in (records, tuple(records), frame.to_dict("list"), dict(frame.items())):
        assert_array_equal(schema.encode(X), matrix)
    for X in ([row for _, row in frame.iterrows()], list(frame.itertuples())):
        assert_array_equal(schema.encode(X), matrix)
    for row, record in enumerate(records):
        for X in (record, frame.iloc[row], FRAME[names].iloc[row], frame.iloc[[row]]):
            assert_array_equal(schema.encode(X), matrix[[row]])


def test_one_row_of_a_frame_that_was_joined_and_edited():
    schema, matrix = learn_schema(FRAME)
    row = pd.concat([FRAME[:0], FRAME[1:2]]).drop(columns="age")
    row.insert(3, "age", 41)
    assert_array_equal(schema.encode(row), matrix[[1]])
    row["town"] = pd.arrays.ArrowStringArray(pa.chunked_array([[], ["Bonn"]], pa.large_string()))
    assert_array_equal(schema.encode(row), matrix[[1]])


def test_keys_may_be_numbers():
    schema, _ = learn_schema(pd.DataFrame({2020: [1], 2021: [2]}))
    assert_array_equal(schema.encode({2021: 4, 2020: 3}), [[3, 4]])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({"age": 1, "Mass": 2}, "missing 1 column.*'mass'.*pass None"),
        ([{"age": 1, "mass": 2}, {"age": 1}], "Row 1 of X is missing"),
        ({"age": [1, 2], "mass": 2}, "lists of one length"),
        ({"age": [], "mass": []}, "empty"),
        ({"age": 1, "mass": np.inf}, "infinity in column 'mass'"),
        ({"age": 10**400, "mass": 1}, "'age'.*too large"),
        ({"age": "old", "mass": 1}, "'age'.*'old'"),
        (pd.Series([1, 2]), "Reshape"),
    ],
)
def test_wrong_rows(X, message):
    with pytest.raises(ValueError, match=message):
        learn_schema(FRAME[["age", "mass"]])[0].encode(X)


def test_a_model_without_names_takes_no_dict():
    with pytest.raises(ValueError, match="no names"):
        learn_schema([[1, 2]])[0].encode({"a": 1, "b": 2})


COLUMNS = [
    Column("a", "numeric"),
    Column("a", "numeric", cell_format=CellFormat(",", missing=("-999", "1.5"))),
    Column("a", "numeric", cell_format=CellFormat(time="hours", drop_invalid=True)),
    Column("a", "numeric", cell_format=CellFormat(time="seconds", missing=("0:20:00",))),
    Column("a", "categorical", (True, 20, "020", "Ulm"), cell_format=CellFormat(missing=("-999",))),
    Column("a", "datetime", cell_format=CellFormat(missing=("2024-01-31",))),
]
CELLS = [None, np.nan, pd.NA, pd.NaT, True, 20, -999, 1.5, np.float32(0.1), np.inf, "", " ", "?"]
CELLS += ["20", "-999", "1.5", "1.500", "ULM", "Kiel", "1:30", "2024-01-31", "2024-02-30"]
CELLS += ["2024-03-01T12:00:00.25+02:00", datetime(2024, 1, 31), timedelta(minutes=20)]
CELLS += [10**400, 1e308, -np.inf, float("nan"), np.int64(20), np.True_, np.str_("Ulm"), 20.0]
CELLS += [pd.Timedelta("-1.5s"), pd.Timestamp("1969-07-20 20:17:40.123456789", tz="Asia/Tokyo")]


@pytest.mark.parametrize("column", COLUMNS)
def test_one_row_reads_as_it_does_among_many(column):
    def outcome(X):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                return repr(float(Schema((column,)).encode(X)[0, 0])), len(caught)
            except ValueError as error:
                return str(error)

    for cell in CELLS:
        assert outcome({"a": cell}) == outcome({"a": [cell] * 40}), cell


@pytest.mark.parametrize(
    "text", ["1969-07-20 20:17:40.123456789", "2024-03-31 03:00", "1500-01-01"]
)
def test_a_timestamp_has_the_same_bits_alone(text):
    # Left to itself, pandas 2 would parse into nanoseconds, which don't reach back to 1500.
    times = pd.DatetimeIndex(np.array([text] * 40, "datetime64"))
    frame = pd.DataFrame({"when": times.tz_localize("UTC").tz_convert("Etc/GMT-2")})
    schema, matrix = learn_schema(frame)
    assert schema.encode({"when": frame["when"][0]}) == matrix[0]


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (dendrum.RandomForestClassifier(20, oob_score=True), "predict_proba"),
        (dendrum.RandomForestRegressor(20, oob_score=True), "predict_interval"),
        (dendrum.DecisionTreeClassifier(), "apply"),
        (dendrum.BaggingClassifier(max_features=1), "predict_proba"),
        (dendrum.Adaline(), "decision_function"),
    ],
)
def test_models_take_named_rows(model, method):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["a", "b"])
    call = getattr(model.fit(X, (X["a"] > 0).astype(int)), method)
    records = X[["b", "a"]].to_dict("records")
    np.testing.assert_allclose(call(records[:3]), call(X[:3]))
    for row in (records[0], X.iloc[0]):
        np.testing.assert_allclose(call(row), call(X[:1]))
