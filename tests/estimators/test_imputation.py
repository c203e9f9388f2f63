"""Gaps are filled well, and nothing else about a table changes."""

import pickle
from datetime import date, time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from dendrum import DataWarning, ForestImputer
from dendrum.model.holder import record_of
from dendrum.model.kinds.imputer.filling import Donors

SIDE = np.arange(60) % 2
DAYS = pd.Series(pd.to_datetime(["2020-01-01", "2021-06-15"])[SIDE])
# Every column follows from the side, so each gap has one right answer.
TYPED = pd.DataFrame(
    {
        "float": np.float32([0.5, 4])[SIDE],
        "integer": pd.array(3 + SIDE, "Int8"),
        "flag": pd.array(SIDE == 1, "boolean"),
        "text": np.array(["no", "yes"])[SIDE],
        "category": pd.Categorical.from_codes(SIDE, [20, 10, 5], ordered=True),
        "day": DAYS.dt.as_unit("s"),
        "zoned": DAYS.dt.tz_localize("Europe/Oslo").dt.as_unit("ns"),
        "span": pd.to_timedelta(SIDE + 1, "h"),
        "date": np.array([date(2020, 1, 1), date(2020, 3, 3)])[SIDE],
        "clock": np.array([time(8, 30), time(17)])[SIDE],
        "money": np.array([Decimal("1.50"), Decimal("2.25")])[SIDE],
        "object": np.array([False, True], object)[SIDE],
    }
)
GAPS = np.arange(60)[:, None] // 2 == np.arange(TYPED.shape[1])


def make(n_estimators=10, **parameters):
    return ForestImputer({"n_estimators": n_estimators}, **{"random_state": 0} | parameters)


def make_numbers(n_rows=500, seed=0):
    random = np.random.default_rng(seed)
    whole = random.normal(size=(n_rows, 1)) * [1, 1, 1, 0] + random.normal(size=(n_rows, 4)) / 3
    return whole, np.where(random.random(whole.shape) < 0.25, np.nan, whole)


@pytest.mark.parametrize("backend", [None, "pyarrow"])
def test_pandas_keeps_its_types_and_index(backend):
    whole = TYPED.assign(month=DAYS.dt.to_period("M")).set_axis(np.arange(60)[::-1] // 3)
    whole = whole.convert_dtypes(dtype_backend=backend) if backend else whole
    table = whole.mask(np.c_[GAPS, np.arange(60) > 57])
    before = table.copy()
    assert_frame_equal(make(30, donors=1).fit_transform(table), whole)
    assert_frame_equal(table, before)


def test_arrow_and_polars_keep_their_types():
    whole, table = (pa.Table.from_pandas(one) for one in (TYPED, TYPED.mask(GAPS)))
    assert make(30, donors=1).fit_transform(table).equals(whole)
    kinds = pl.col("text").cast(pl.Enum(["yes", "no"])), pl.col("text").cast(pl.Categorical)
    whole, table = (
        pl.from_arrow(one.drop("category")).with_columns(enum=kinds[0], category=kinds[1])
        for one in (whole, table)
    )
    filled = make(30, donors=1).fit_transform(table)
    assert filled.schema == whole.schema
    assert filled.equals(whole)


def test_new_rows_with_other_columns_new_levels_and_empty_columns():
    imputer = make().fit(TYPED[["float", "text", "day", "category"]])
    new = pd.DataFrame({"id": [np.nan, 1], "text": ["new", None], "float": [0.5, 4], "day": np.nan})
    new["category"] = pd.Categorical([20, None])
    with pytest.warns(DataWarning, match="unseen"):
        filled = imputer.transform(new)
    expected = new.assign(text=["new", "yes"], category=[20, 10])
    assert_frame_equal(
        filled.drop(columns="day").astype(str), expected.drop(columns="day").astype(str)
    )
    assert filled["day"].dtype.kind == "M"
    assert (filled["day"] == filled["day"].dt.normalize()).all()
    filled = imputer.set_output(transform="pandas").transform(new[1:])
    assert filled.iloc[0, :2].to_dict() == {"float": 4, "text": "yes"}


def test_the_error_is_low_and_honestly_estimated():
    whole, table = make_numbers()
    imputer = make(30).fit(table)
    assert imputer.n_iter_ < 10
    for truth, rows in ((whole, table), make_numbers(2000, seed=1)):
        filled, gaps = imputer.transform(rows), np.isnan(rows)
        assert_array_equal(filled[~gaps], rows[~gaps])
        errors = ((filled - truth) ** 2).sum(0) / gaps.sum(0) / truth.var(0)
        assert errors[:3].max() < 0.4
    assert imputer.oob_error_[:3].mean() == pytest.approx(errors[:3].mean(), rel=0.25)
    assert imputer.oob_error_[3] > 0.95


def test_a_row_is_filled_alike_in_any_batch_and_on_any_threads():
    _, table = make_numbers(100)
    filled = make().fit_transform(table)
    assert_array_equal(make(n_jobs=2).fit(table).transform(table[5:9]), filled[5:9])


def test_donors_give_real_values_with_their_spread():
    _, table = make_numbers()
    gaps = np.isnan(table[:, 3])
    first, second = (make(donors=5, random_state=s).fit_transform(table)[gaps, 3] for s in (0, 1))
    assert np.isin(first, table[~gaps, 3]).all()
    assert first.std() == pytest.approx(1 / 3, rel=0.3)
    assert (first != second).mean() > 0.9


def test_donors_are_the_nearest():
    donors = Donors(np.array([0, 1, 2, 7, 7, 7, 9.0]), np.arange(7.0))
    for prediction, k, expected in [(2.2, 2, {1, 2}), (-5, 1, {0}), (9, 2, {3, 4, 5, 6})]:
        drawn = donors.draw(np.full(99, prediction), k, np.random.default_rng(0))
        assert set(drawn) == expected


def test_one_column_and_skipped_columns():
    assert make().fit_transform([[2.0], [np.nan], [2.0]]).ravel().tolist() == [2, 2, 2]
    imputer = make(skip_complete=True).fit([[1, 1], [2, 5], [9, np.nan]])
    assert imputer.transform([[np.nan, 5]]).tolist() == [[2, 5]]
    assert np.isnan(imputer.oob_error_[0])


def make_readings(seed=0):
    """Five readings of one quantity, of which ``x`` explains 80%."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(1000, 1))
    whole = np.c_[x, x + random.normal(0, 0.5, (1000, 1)) + random.normal(0, 0.02, (1000, 5))]
    table = whole.copy()
    table[:300, 1:] = np.nan
    return whole, table


def test_a_block_of_gaps_is_filled_from_what_is_left_and_says_so():
    whole, table = make_readings()
    imputer = make(30).fit(table)
    errors = ((imputer.transform(table) - whole)[:300, 1:] ** 2).mean(0) / whole[:300, 1:].var(0)
    assert errors.max() < 0.3
    assert imputer.oob_error_[1:].to_numpy() == pytest.approx(errors, abs=0.07)
    # Where the other readings are known, they are used.
    table[:, 1] = np.nan
    assert np.std((imputer.transform(table) - whole)[300:, 1]) < 0.15


def test_a_block_that_only_new_rows_have():
    imputer, (whole, table) = make(30).fit(make_readings()[0]), make_readings(seed=1)
    assert np.var((imputer.transform(table) - whole)[:300, 1]) < 0.45 * whole[:, 1].var()


def test_donors_fill_a_block_with_its_spread_and_say_what_that_costs():
    whole, table = make_readings()
    imputer = make(30, donors=5).fit(table)
    filled = imputer.transform(table)[:300]
    assert np.std(filled[:, 1] - filled[:, 0]) == pytest.approx(0.5, abs=0.1)
    assert np.std(filled[:, 1] - filled[:, 5]) < 0.25
    error = np.mean((filled - whole[:300])[:, 1] ** 2) / whole[:, 1].var()
    assert imputer.oob_error_[1] == pytest.approx(error, abs=0.12)


def test_donors_that_tie_are_all_drawn():
    random, side = np.random.default_rng(0), np.arange(1200) % 2
    table = np.c_[side, np.where(np.arange(1200) < 365, np.nan, 9 * side + random.random(1200))]
    fills = make(donors=5).fit_transform(table)[:365, 1]
    assert len(np.unique(fills)) > 250
    assert_array_equal(fills > 5, side[:365])


def test_noise_that_is_rarely_other_than_zero_has_an_error_of_one():
    table = np.random.default_rng(0).normal(size=(5000, 2))
    table[5:, 1], table[-50:, 1] = 0, np.nan
    assert make(skip_complete=True).fit(table).oob_error_[1] == pytest.approx(1.1, abs=0.2)


def test_a_model_holds_no_cell_unless_it_is_to_draw_donors():
    whole, table = make_numbers()
    for column, forest in enumerate(record_of(make().fit(table)).forests):
        assert not np.isclose(forest.trees.values().data[:, None], whole[:, column], 1e-12, 0).any()


def test_fills_have_the_form_of_the_known_cells():
    random = np.random.default_rng(0)
    days = pd.Timestamp("2021-01-01") + pd.to_timedelta(random.integers(365, size=80), "D")
    table = pd.DataFrame(
        {
            "mixed": np.array([0, 0.4, 0.4, 0.4] * 20, object),
            "answer": random.integers(2, size=80).astype(float),
            "sign": random.choice([-1.0, 1.0], 80),
            "local": days.tz_localize("America/New_York"),
            "digits": random.integers(100, 999, size=80).astype(str),
            "iso": days.strftime("%Y-%m-%d"),
        }
    )
    filled = make().fit_transform(table.mask(random.random(table.shape) < 0.3))
    assert filled.dtypes.equals(table.dtypes)
    assert filled["mixed"].mean() == pytest.approx(0.3, abs=0.05)
    assert (set(filled["answer"]), set(filled["sign"])) == ({0, 1}, {-1, 1})
    assert (filled["local"] == filled["local"].dt.normalize()).all()
    assert filled["digits"].str.fullmatch(r"\d{3}").all()
    assert filled["iso"].str.fullmatch(r"2021-\d\d-\d\d").all()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("gap", [None, np.nan])
def test_one_new_row_gets_the_types_of_training(frame, gap):
    imputer = make().fit(TYPED[["float", "flag", "integer"]])
    filled = imputer.transform(frame({"float": [4.0], "flag": [gap], "integer": [gap]}))
    assert repr(pa.table(filled).to_pylist()) == "[{'float': 4.0, 'flag': True, 'integer': 4}]"


def test_long_integers_and_views_of_text():
    whole = pl.from_pandas(TYPED[["float", "integer", "text"]]).cast({"integer": pl.Int128})
    whole = whole.with_columns(complete=pl.col("integer"))
    table = whole.with_columns(pl.when(pl.int_range(60) > 1).then(pl.col("integer")))
    filled = make(30).fit_transform(table)
    assert (filled.schema, filled.rows()) == (whole.schema, whole.rows())
    views = pa.schema({"float": pa.float32(), "text": pa.string_view()})
    cells = (pa.table(one[views.names]).to_pydict() for one in (TYPED, TYPED.mask(GAPS)))
    whole, table = (pa.table(each, schema=views) for each in cells)
    assert make(30, donors=1).fit_transform(table).equals(whole)


def test_an_identifier_is_copied_and_a_gap_beside_none_is_filled():
    table = TYPED[["float"]].assign(extra=np.array(["None", "Garage"])[SIDE])
    table["email"] = [None, *(f"user{row}@example.org" for row in range(59))]
    with pytest.warns(DataWarning, match="email"):
        imputer = make().fit(table)
    assert_frame_equal(imputer.transform(table.assign(extra=table["extra"][2:])), table)


def test_refusals():
    with pytest.raises(ValueError, match="no known value in 'empty'"):
        make().fit(TYPED.assign(empty=np.nan))
    with pytest.raises(ValueError, match="forest_params"):
        ForestImputer({"criterion": "gini"}).fit(TYPED)


@pytest.mark.parametrize("zone", ["Europe/Oslo", "-05:00"])
def test_a_single_new_row_gets_a_midnight_in_the_zone_of_training(zone):
    days = pd.date_range("2024-03-01", periods=60, tz=zone)
    imputer = pickle.loads(pickle.dumps(make().fit(pd.DataFrame({"x": range(60), "day": days}))))
    filled = imputer.transform(pd.DataFrame([{"x": 40, "day": None}]))["day"][0]
    assert filled in days[35:45]
    assert filled.hour == 0
