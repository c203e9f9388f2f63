"""A frame's columns are what a file's would be."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import dendrum
from dendrum.model.holder import record_of
from dendrum.schema.cell_formats import CellFormat
from dendrum.schema.columns import Column
from dendrum.schema.schema import Schema, learn_schema
from dendrum.tables.training import read_training

ROWS = np.arange(120)
SIZES = np.random.default_rng(0).random(120).round(3) * 1000
DAYS = pd.date_range("2023-11-01", periods=120)
NOTES = [f"it was {n} times better" for n in ROWS]
COLUMNS = {
    "size": (SIZES.astype(str), "numeric"),
    "rooms": ((ROWS % 5).astype(str), "numeric"),
    "price": ([f"${size:,.2f}" if size > 99 else "?" for size in SIZES * 9], "numeric"),
    "views": ([f"{size / 10:.1f}{'KM'[n % 2]}" for n, size in enumerate(SIZES)], "numeric"),
    "dose_mg": (ROWS + 1, "numeric"),
    "day": (DAYS.strftime("%Y-%m-%d"), "datetime"),
    "sold": (DAYS.strftime("%d/%m/%Y"), "datetime"),
    "zip": ([f"{n % 9 * 500:05}" for n in ROWS], "categorical"),
    "beds": (["1", "2", "3+"] * 40, "categorical"),
    "customer_id": (ROWS * 7 + 1000, "ignored"),
    "index": (ROWS, "ignored"),
    "contact": ([f"user{n % 40}@example.org" for n in ROWS], "ignored"),
    "remark": (NOTES, "ignored"),
}
FRAME = pd.DataFrame({name: cells for name, (cells, _) in COLUMNS.items()})


@pytest.mark.parametrize(
    "convert",
    [pd.DataFrame, pl.from_pandas, lambda X: X.astype(object), lambda X: X.to_dict("list")],
)
def test_a_frame_is_read_as_its_file_is(tmp_path, convert):
    schema, matrix = learn_schema(convert(FRAME))
    assert [column.kind for column in schema.columns] == [kind for _, kind in COLUMNS.values()]
    assert_array_equal(schema.encode(FRAME), matrix)
    FRAME.to_csv(tmp_path / "a.csv", index=False)
    table = read_training(tmp_path / "a.csv")
    assert table.ignored == {one.name: one.reason for one in schema.columns if one.reason}
    assert_array_equal(learn_schema(table.frame[list(table.features)])[1], matrix[:, schema.used])


def test_a_declared_kind_wins():
    schema, _ = learn_schema(FRAME[["size", "customer_id", "remark"]].astype("category"))
    assert {column.kind for column in schema.columns} == {"categorical"}
    schema, matrix = learn_schema(FRAME[["zip", "day", "customer_id"]], ["day", "customer_id"])
    assert [column.kind for column in schema.columns] == ["numeric", "categorical", "categorical"]
    assert matrix[1, 0] == 500


def test_an_array_of_numbers_is_taken_as_it_is():
    X = np.column_stack([ROWS, SIZES])
    assert learn_schema(X)[1] is X
    assert_array_equal(learn_schema(X.astype(str))[1], X)


def test_a_word_among_numbers():
    with pytest.warns(dendrum.DataWarning, match=r"'a', 1 cell.*'oops'"):
        assert_array_equal(learn_schema({"a": [*map(str, SIZES), "oops"]})[1].T, [[*SIZES, np.nan]])
    assert learn_schema({"a": ["4", "6"] * 50 + ["rotary"]})[0].columns[0].kind == "categorical"


@pytest.mark.parametrize(
    ("cells", "option"),
    [
        ([f"{n * 50:,}".replace(",", ".") for n in ROWS], "decimal"),
        ([f"{n % 12 + 1}/{n // 12 + 1}/2024" for n in ROWS], "date_order"),
    ],
)
def test_text_that_can_be_read_in_two_ways_is_refused(cells, option):
    with pytest.raises(ValueError, match=f"'a'.*in doubt.*{option}"):
        learn_schema({"a": cells})


def test_an_identifier_leaves_no_trace():
    X, y = FRAME[["customer_id", "contact", "size"]], ROWS < 60
    with pytest.warns(dendrum.DataWarning, match=r"'customer_id' \(identifier\), 'contact'"):
        forest = dendrum.RandomForestClassifier(30, oob_score=True, random_state=0).fit(X, y)
    assert forest.oob_score_ < 0.7
    assert forest.feature_importances_.round(9).tolist() == [0, 0, 1]
    assert b"example.org" not in pickle.dumps(forest)
    assert_array_equal(forest.predict_proba(X[["size"]]), forest.predict_proba(X))
    assert X["customer_id"].max() > 0


def test_a_bag_leaves_a_column_out_once_for_all_its_members():
    with pytest.warns(dendrum.DataWarning, match="contact") as caught:
        bag = dendrum.BaggingRegressor(max_features=1).fit(FRAME[["contact", "size"]], SIZES)
    assert len(caught) == 1
    assert np.unique(bag.estimators_features_).tolist() == [1]


def test_free_text_is_for_auto_forest():
    with pytest.raises(ValueError, match=r"'remark' \(free text\).*AutoForest"):
        learn_schema(FRAME[["remark"]])
    schema, matrix = learn_schema(FRAME[["remark", "beds"]], text_features="auto")
    assert not matrix[:, 0].any()
    assert schema.texts(FRAME) == {0: NOTES}
    assert schema.texts({"remark": None, "beds": "1"}) == {0: [None]}


def test_series_in_a_dict_are_paired_by_label():
    columns = {"a": pd.Series([1.0, 2.0], ["x", "y"]), "b": pd.Series([20.0, 10.0], ["y", "x"])}
    schema, matrix = learn_schema(columns)
    assert matrix.tolist() == schema.encode(columns).tolist() == [[1, 10], [2, 20]]


@pytest.mark.parametrize("model", [dendrum.DecisionTreeClassifier, dendrum.RandomForestClassifier])
def test_a_new_level_is_no_gap(model):
    X = pd.DataFrame({"shop": [None, "a", "b", "c"] * 30})
    fitted = pickle.loads(pickle.dumps(model().fit(X, X["shop"].isna())))
    assert fitted.predict({"shop": None}).tolist() == [True]
    with pytest.warns(dendrum.DataWarning, match="unseen"):
        assert fitted.predict_proba({"shop": "new"})[0, 1] < 0.05


@pytest.mark.parametrize("marker", ["-999", "0"])
def test_markers_leave_a_matrix_sparse(marker):
    schema = Schema((Column(None, "numeric", cell_format=CellFormat(missing=(marker,))),) * 2)
    dense = np.array([[0, -999.0], [3, 0]])
    encoded = schema.encode(sparse.csr_array(dense))
    assert_array_equal(encoded.toarray(), np.where(dense == float(marker), np.nan, dense))


def test_predicting_text_needs_no_other_library(tmp_path):
    (tmp_path / "schema").write_bytes(pickle.dumps(learn_schema(FRAME)[0]))
    code = (
        "import pickle, sys;"
        f"pickle.load(open(sys.argv[1], 'rb')).encode({FRAME[-1:].to_dict('records')[0]});"
        "print({'pandas', 'pyarrow', 'scipy', 'sklearn', 'narwhals'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path / "schema"], text=True)
    assert output.strip() == "set()"


@pytest.mark.parametrize("form", ["{}.5", "{}%", "2024-01-{:02}", "0{}", "level {}"])
@pytest.mark.parametrize(
    "table", [np.array, pd.DataFrame, lambda rows: pl.DataFrame(rows, orient="row")]
)
def test_bytes_are_read_as_the_text_that_they_hold(form, table):
    cells, y = [form.format(1 + row % 12) for row in range(48)], np.arange(48) % 12
    text, raw = table([[cell] for cell in cells]), table([[cell.encode()] for cell in cells])
    trees = [dendrum.DecisionTreeRegressor(max_depth=2).fit(X, y) for X in (text, raw)]
    assert record_of(trees[1]).schema.columns == record_of(trees[0]).schema.columns
    assert_array_equal(trees[1].predict(raw), trees[0].predict(text))
    assert_array_equal(trees[0].predict(raw[:1]), trees[1].predict(text[:1]))
