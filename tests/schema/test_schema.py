import math
import pickle
import subprocess
import sys
import tracemalloc
import warnings
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from dendrum.schema.columns import Column
from dendrum.schema.schema import learn_schema

NAN = math.nan
NOON = datetime(2024, 3, 1, 12, 0, 0, 250000)
NOON_SECONDS = 1709294400.25

# Each case: Arrow's type, the cells, the kind, and the numbers worked out by hand.
CASES = {
    "float32": (pa.float32(), [0.5, None, -2.0], "numeric", [0.5, NAN, -2]),
    "float64": (pa.float64(), [1.7e9 + 0.5, NAN, None], "numeric", [1.7e9 + 0.5, NAN, NAN]),
    "int8": (pa.int8(), [1, None, -3], "numeric", [1, NAN, -3]),
    "int32": (pa.int32(), [2**24 + 1, None, 0], "numeric", [2**24 + 1, NAN, 0]),
    "uint64": (pa.uint64(), [10**12 + 1, None, 2**63], "numeric", [10**12 + 1, NAN, 2.0**63]),
    "bool": (pa.bool_(), [True, None, False], "numeric", [1, NAN, 0]),
    "decimal": (pa.decimal128(9, 2), [Decimal("0.10"), None, 7], "numeric", [0.1, NAN, 7]),
    "text": (pa.string(), ["b", None, "", "é"], "categorical", [1, NAN, 0, 2]),
    "bytes": (pa.binary(), [b"b", None, b"a"], "categorical", [1, NAN, 0]),
    "dictionary": (
        pa.dictionary(pa.int8(), pa.string()),
        ["z", None, "a"],
        "categorical",
        [1, NAN, 0],
    ),
    "date": (pa.date32(), [date(1969, 12, 31), None], "datetime", [-86400, NAN]),
    "milliseconds": (pa.timestamp("ms"), [NOON, None], "datetime", [NOON_SECONDS, NAN]),
    "nanoseconds": (pa.timestamp("ns"), [NOON, None], "datetime", [NOON_SECONDS, NAN]),
    "zoned": (pa.timestamp("us", "Asia/Tokyo"), [NOON, None], "datetime", [NOON_SECONDS, NAN]),
    "duration": (pa.duration("ns"), [3, None, -1_500_000_000], "numeric", [3e-9, NAN, -1.5]),
    "time": (pa.time64("us"), [time(1, 0, 1), None], "numeric", [3601, NAN]),
    "null": (pa.null(), [None, None], "categorical", [NAN, NAN]),
}
LIBRARIES = {
    "arrow": lambda table: table,
    "batch": lambda table: table.combine_chunks().to_batches()[0],
    "polars": pl.from_arrow,
    "pandas": lambda table: table.to_pandas(),
    "pandas-arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas-nullable": lambda table: table.to_pandas().convert_dtypes(),
}


def table_of(case, repeats=1):
    dtype, cells, *_ = CASES[case]
    return pa.table({"a": pa.chunked_array([pa.array(cells, dtype)] * repeats)})


@pytest.fixture(autouse=True)
def no_stray_warnings():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", module="dendrum")
        warnings.filterwarnings("error", message="Categories unseen")
        yield


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("case", CASES)
def test_every_library_gives_the_same_numbers(case, library):
    *_, kind, expected = CASES[case]
    convert = LIBRARIES[library]
    schema, matrix = learn_schema(convert(table_of(case)))
    assert schema == learn_schema(table_of(case))[0]
    assert schema.columns[0].kind == kind
    assert_array_equal(matrix[:, 0].astype(float), expected)
    for repeats in (1, 20):
        encoded = schema.encode(convert(table_of(case, repeats)))
        assert_array_equal(encoded[:, 0].astype(float), expected * repeats)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("n_rows", [1, 40])
@pytest.mark.parametrize("fitted", ["float64", "text", "date"])
def test_an_empty_column_of_any_type_is_missing(fitted, n_rows, library):
    schema, _ = learn_schema(table_of(fitted))
    for dtype, *_ in CASES.values():
        empty = LIBRARIES[library](pa.table({"a": pa.nulls(n_rows, dtype)}))
        assert_array_equal(schema.encode(empty), np.full((n_rows, 1), NAN))


@given(
    st.lists(
        st.tuples(
            st.none() | st.floats(allow_infinity=False),
            st.none() | st.sampled_from([1, 2, 2**60, 2**60 + 1]),
            st.none() | st.text("ab\0", max_size=2),
            st.none() | st.integers(-(2**62), 2**62),
        ),
        min_size=1,
        max_size=5,
    ),
    st.sampled_from(["arrow", "polars", "pandas-arrow"]),
)
def test_no_row_depends_on_the_others(rows, library):
    types = [pa.float64(), pa.int64(), pa.string(), pa.timestamp("ns")]
    columns = [pa.array(*pair) for pair in zip(zip(*rows, strict=True), types, strict=True)]
    table, convert = pa.table(columns, list("abcd")), LIBRARIES[library]
    schema, matrix = learn_schema(table, ["b", "c"])
    assert len(schema.columns[1].levels) == len({row[1] for row in rows} - {None})
    for row in range(len(rows)):
        assert_array_equal(schema.encode(convert(table.slice(row, 1)))[0], matrix[row])
    assert_array_equal(schema.encode(convert(pa.concat_tables([table] * 40)))[: len(rows)], matrix)


@pytest.mark.parametrize("library", LIBRARIES)
def test_one_row_of_mixed_types_is_exact(library):
    table = pa.table({case: table_of(case)["a"][:2] for case in CASES})
    for names in (list(CASES), ["float32", "uint64"], ["decimal", "int8"], ["date", "zoned"]):
        frame = LIBRARIES[library](table.select(names))
        schema, matrix = learn_schema(frame)
        for row in range(2):
            assert_array_equal(schema.encode(frame[row : row + 1])[0], matrix[row])


def test_an_instant_is_one_number_in_any_form():
    schema, _ = learn_schema(pd.DataFrame({"a": [NOON]}))
    zoned = NOON.replace(tzinfo=UTC).astimezone(ZoneInfo("America/New_York"))
    forms = [NOON, zoned, pd.Timestamp(zoned), np.datetime64(NOON, "ns"), zoned.isoformat()]
    frame = pd.DataFrame({"a": pd.Series([*forms, pd.NaT], dtype=object)})
    assert_array_equal(schema.encode(frame)[:, 0], [NOON_SECONDS] * 5 + [NAN])
    assert schema.encode(np.array([[NOON]], "M8[ns]")) == NOON_SECONDS


def test_periods_far_dates_and_durations():
    frame = pd.DataFrame(
        {
            "month": pd.period_range("1970-02", periods=1, freq="M"),
            "far": [date(9999, 12, 31)],
            "wait": pd.Series([timedelta(days=-1, microseconds=500000)], dtype=object),
        }
    )
    schema, matrix = learn_schema(frame)
    assert_array_equal(matrix, [[31 * 86400, 253402214400, -86399.5]])
    assert_array_equal(schema.encode(frame), matrix)


def test_unordered_levels_are_those_present_in_sorted_order():
    frame = pd.DataFrame({"a": pd.Categorical(["b", "a"], categories=["z", "b", "a"])})
    schema, matrix = learn_schema(frame)
    assert schema.columns == (Column("a", "categorical", ("a", "b")),)
    assert_array_equal(schema.n_levels, [2])
    assert_array_equal(matrix[:, 0], [1, 0])


def test_ordered_levels_keep_their_order():
    levels = ["low", "mid", "high"]
    frame = pd.DataFrame({"a": pd.Categorical(["high", "low", None], levels, ordered=True)})
    enum = pl.DataFrame({"a": pl.Series(["high", "low", None], dtype=pl.Enum(levels))})
    for table in (frame, enum, pa.Table.from_pandas(frame)):
        schema, matrix = learn_schema(table)
        assert schema.columns == (Column("a", "categorical", tuple(levels), True),)
        assert_array_equal(schema.n_levels, [0])
        assert_array_equal(matrix[:, 0], [2, 0, NAN])
        assert schema.encode(pd.DataFrame({"a": ["mid"]})) == 1


def test_levels_are_plain_scalars():
    frame = pd.DataFrame(
        {
            "bins": pd.cut([1, 9, 9], [0, 5, 10]),
            "mixed": ["x", np.int8(3), 2.5],
            "day": pd.Categorical(pd.to_datetime(["2020-01-02"] * 3)),
            "identifier": pd.Categorical([7, 5, 7]),
        }
    )
    schema, matrix = learn_schema(frame)
    levels = [column.levels for column in schema.columns]
    assert repr(levels) == "[('(0, 5]', '(5, 10]'), (2.5, 3, 'x'), ('2020-01-02',), (5, 7)]"
    assert_array_equal(schema.encode(frame), matrix)


def test_a_wide_frame_of_mixed_types():
    values = np.arange(40 * 150).reshape(40, 150)
    frame = pd.DataFrame(values).astype({3: "int16", 70: "float32", 71: "Int64", 72: "category"})
    schema, matrix = learn_schema(frame)
    values = np.where(np.arange(150) == 72, np.arange(40)[:, None], values)
    assert_array_equal(matrix, values)
    assert_array_equal(schema.encode(frame.iloc[:, ::-1]), values)


def test_many_levels():
    _, matrix = learn_schema(pd.DataFrame({"a": [f"{i:05}" for i in range(70_000)]}), [0])
    assert_array_equal(matrix[:, 0], np.arange(70_000))


@pytest.mark.parametrize("repeats", [1, 20])
def test_unseen_levels_are_missing_with_one_warning(repeats):
    schema, _ = learn_schema(pd.DataFrame({"a": ["x", "y"], "b": ["p", "q"], "c": ["r", "s"]}))
    new = pd.DataFrame({"a": ["new", "new", "y"], "b": [None, "odd", "p"], "c": ["r"] * 3})
    with pytest.warns(UserWarning, match="unseen") as caught:
        matrix = schema.encode(pd.concat([new] * repeats))
    assert len(caught) == 1
    places = f"{2 * repeats} row(s) of column 'a', {repeats} row(s) of column 'b'."
    assert str(caught[0].message).endswith(places)
    assert_array_equal(matrix[:3], [[NAN, NAN, 0], [NAN, NAN, 0], [1, 0, 0]])


@pytest.mark.parametrize("chosen", [[1], np.array([1], np.uint8), [False, True], ["b"], {"b"}])
def test_forms_of_categorical_features(chosen):
    schema, matrix = learn_schema(pd.DataFrame({"a": [5, 6], "b": [30.0, -1.0]}), chosen)
    assert_array_equal(schema.n_levels, [0, 2])
    assert_array_equal(matrix, [[5, 1], [6, 0]])
    assert_array_equal(schema.encode(np.array([[1, 30]])), [[1, 1]])


@pytest.mark.parametrize("chosen", [None, [], [False]])
def test_a_category_of_numbers_may_be_read_as_numbers(chosen):
    _, matrix = learn_schema(pd.DataFrame({"a": pd.Categorical([30, None, 10])}), chosen)
    assert_array_equal(matrix[:, 0], [30, NAN, 10])


def test_categories_in_arrays_and_lists():
    rows = [[0.5, "b"], [NAN, "a"], [2, NAN]]
    for X in (rows, np.array(rows, dtype=object)):
        assert_array_equal(learn_schema(X, [1])[1], [[0.5, 1], [NAN, 0], [2, NAN]])
    X = np.array([[7.0], [NAN], [3.0]])
    assert_array_equal(learn_schema(X, [0])[1], [[1], [NAN], [0]])
    assert X[0, 0] == 7


@pytest.mark.parametrize("chosen", ["auto", 1, [2], [-1], [True], ["z"], [0.5], ["a", 1], [[0]]])
def test_wrong_categorical_features(chosen):
    with pytest.raises(ValueError, match="categorical_features"):
        learn_schema(pd.DataFrame({"a": [1], "b": [2]}), chosen)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_are_matched_by_name(library):
    schema, _ = learn_schema(pd.DataFrame({"a": [1], "b": ["x"]}))
    assert schema.names.tolist() == schema.display_names == ["a", "b"]
    assert_array_equal(schema.encode(library({"extra": [[1]], "b": ["x"], "a": [5]})), [[5, 0]])
    with pytest.raises(ValueError, match=r"missing 1 column.*'b'"):
        schema.encode(library({"a": [1], "c": ["x"]}))


@pytest.mark.parametrize(
    "labels",
    [[0, 1, 2], [2020, 1.5, "a"], pd.MultiIndex.from_product([["a"], [1, 2, 3]]), ["a", "a", "b"]],
)
def test_odd_names_are_matched_too(labels):
    frame = pd.DataFrame([[1, 2, 3]], columns=labels)
    schema, _ = learn_schema(frame)
    assert_array_equal(schema.encode(frame.iloc[:, [2, 0, 1]]), [[1, 2, 3]])


def test_columns_without_names_go_by_position():
    numbered, named = pd.DataFrame([[1, 2]]), pd.DataFrame({"b": [1], "a": [2]})
    for X in (numbered, [[1, 2]]):
        schema, _ = learn_schema(X)
        assert schema.names is None
        assert schema.display_names == ["x0", "x1"]
        assert_array_equal(schema.encode(named), [[1, 2]])
        assert_array_equal(learn_schema(named)[0].encode(X), [[1, 2]])


def test_a_name_that_is_ambiguous_at_prediction():
    schema, _ = learn_schema(pd.DataFrame({"a": [1]}))
    with pytest.raises(ValueError, match=r"2 column.* named 'a'"):
        schema.encode(pd.DataFrame([[1, 2]], columns=["a", "a"]))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("text", [{}, {"c": ["x"]}])
def test_float32_only_when_lossless(library, text):
    narrow = {"a": np.float32([0.1]), "b": np.int16([3]), **text}
    assert learn_schema(library(narrow))[1].dtype == np.float32
    assert (
        learn_schema(library({**narrow, "b": np.int32([2**24 + 1])}))[1][0, 1].item() == 2**24 + 1
    )


@pytest.mark.parametrize(
    ("cells", "error", "message"),
    [
        (["tall"], ValueError, "could not convert string 'tall'"),
        ([math.inf], ValueError, "infinity"),
        ([Decimal("-inf")], ValueError, "infinity"),
        ([1j], ValueError, "Complex data not supported"),
        ([NOON], ValueError, "found the date"),
        (pd.Series([10**400], dtype=object), ValueError, "too large"),
        ([{"a": 1}], TypeError, "argument must be .* string.* number"),
    ],
)
def test_bad_cells_name_their_column(cells, error, message):
    schema, _ = learn_schema(pd.DataFrame({"a": [1.0], "height": [1.0]}))
    with pytest.raises(error, match=message) as caught:
        schema.encode(pd.DataFrame({"a": [1.0], "height": cells}))
    assert "'height'" in str(caught.value)


def test_bad_training_columns():
    with pytest.raises(ValueError, match=r"column 1 .*'x'.*categorical_features"):
        learn_schema([[1, "x"]], None)
    with pytest.raises(TypeError, match=r"'a'.*'list'"):
        learn_schema(pl.DataFrame({"a": [[1], [2]]}))
    with pytest.raises(TypeError, match="collect"):
        learn_schema(pl.LazyFrame({"a": [1]}))
    with pytest.raises(ValueError, match=r"'a'.*Expected dates"):
        learn_schema(table_of("date"))[0].encode(pd.DataFrame({"a": [2024]}))


def test_too_many_levels(monkeypatch):
    monkeypatch.setattr("dendrum.schema.learning.MAX_LEVELS", 2)
    with pytest.raises(ValueError, match=r"'a'.*3 levels, but the limit is 2"):
        learn_schema(table_of("text"))


def test_a_pickle_is_unchanged_by_use():
    schema, _ = learn_schema(table_of("text"))
    before = pickle.dumps(schema)
    schema.encode(table_of("text"))
    assert pickle.dumps(schema) == before
    assert pickle.loads(before) == schema


@pytest.mark.parametrize("view", [np.asarray, np.transpose, lambda X: X[::2, ::2]])
def test_a_large_matrix_is_checked_without_a_large_temporary(view):
    X = view(np.zeros((3000, 3000), np.float32))
    tracemalloc.start()
    learn_schema(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.size / 2
    X[-1, 1234] = -math.inf
    with pytest.raises(ValueError, match="infinity in column 1234"):
        learn_schema(X)


def test_no_data_frame_library_is_imported():
    # The package's own __init__ is bypassed, since scikit-learn may import pandas by itself.
    code = (
        "import importlib.util as util, sys;"
        "sys.modules['dendrum'] = util.module_from_spec(util.find_spec('dendrum'));"
        "import dendrum.schema.schema as schema, dendrum.schema.targets;"
        "schema.learn_schema([[1, 'a']], [1]);"
        "print({'pandas', 'polars', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
