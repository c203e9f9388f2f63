"""The parts of dates: their values, which are chosen, and all that must follow them."""

import pickle
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dendrum
from dendrum import export, inspection
from dendrum.fitting.data import read_data
from dendrum.fitting.later_rows import without_later_rows
from dendrum.fitting.spec import TableSpec
from dendrum.model.holder import record_of

DAYS = pd.date_range("2021-01-01", periods=1100)
WEEKEND, SEASON = DAYS.day_of_week > 4, np.sin(DAYS.day_of_year.to_numpy() / 58.1)
# These hours include the night when Chicago's clocks go forward.
HOURS = pd.date_range("2024-02-20", periods=24 * 40, freq="h", tz="America/Chicago")


def table(dates=DAYS):
    return pd.DataFrame({"when": dates, "x": np.random.default_rng(0).normal(size=len(dates))})


def chosen(X, y, calendar="auto", sample_weight=None):
    spec = TableSpec(np.asarray(y).dtype == bool, calendar=calendar)
    return [part.name for part in read_data(spec, X, y, sample_weight).schema.calendar]


@pytest.fixture(scope="module")
def sales():
    X = table()
    return X, 10 * WEEKEND + 4 * SEASON + X["x"] + np.random.default_rng(1).normal(0, 0.3, len(X))


@pytest.fixture(scope="module")
def forest(sales):
    X, y = sales
    return dendrum.RandomForestRegressor(15, random_state=0).fit(X[:900], y[:900])


@pytest.fixture(scope="module")
def auto(sales):
    X, y = sales
    with without_later_rows():
        return dendrum.AutoForestRegressor(random_state=0).fit(X[450:900], y[450:900])


@pytest.fixture(scope="module")
def at_nine():
    return dendrum.DecisionTreeClassifier().fit(pd.DataFrame({"when": HOURS}), HOURS.hour == 9)


@pytest.mark.parametrize("zone", [None, "Asia/Kolkata", "Pacific/Auckland", "dateutil/Europe/Oslo"])
def test_the_parts_are_those_of_pandas(zone):
    if zone and "dateutil" in zone and pd.__version__ < "3":
        pytest.skip("pandas 2 can't itself read the zones of dateutil 4.")
    seconds = np.random.default_rng(0).integers(-(10**9), 2 * 10**9, 300)
    dates = pd.Series(pd.to_datetime(seconds, unit="s", utc=bool(zone)))
    dates = (dates.dt.tz_convert(zone) if zone else dates).mask(seconds % 9 == 0)
    found = read_data(TableSpec(False, calendar=True), dates.to_frame("when"), seconds).matrix
    parts = dates.dt
    skips_a_day = ~parts.is_leap_year & (parts.month > 2)
    hours = parts.hour + parts.minute / 60 + parts.second / 3600
    expected = hours, parts.day_of_week, parts.day, parts.day_of_year + skips_a_day
    assert_allclose(found[:, 1:], np.transpose(expected))


@pytest.mark.parametrize(
    ("signal", "parts"),
    [
        (lambda x: 5 * x + WEEKEND, ["weekday"]),
        (lambda x: SEASON + np.arange(len(x)) / 100, ["day of year"]),
        (lambda x: 3.0 * (DAYS.day == 25), ["day of month"]),
        (lambda x: np.where(WEEKEND, x, -x), ["weekday"]),
        (lambda x: x, []),
        (lambda x: np.exp(np.linspace(0, 4, len(x))), []),
        (lambda x: np.random.default_rng(2).normal(size=len(x)).cumsum(), []),
        (lambda x: 1e6 * (DAYS == "2022-03-03"), []),
    ],
)
def test_only_the_parts_that_the_target_follows_are_kept(signal, parts):
    X = table()
    assert chosen(X, signal(X["x"]) + np.random.default_rng(1).normal(size=len(X))) == parts


def test_a_table_of_counts_is_tested_by_its_weights():
    X, y = table(DAYS[:70].repeat(2))[["when"]], np.tile([False, True], 70)
    counts = np.where(y == WEEKEND[:70].repeat(2), 30, 10)
    assert chosen(X, y, sample_weight=counts) == ["weekday"]


def test_the_other_settings():
    X, noise = table(), np.random.default_rng(1).normal(size=len(DAYS))
    assert chosen(X, noise, calendar=True) == ["weekday", "day of month", "day of year"]
    assert chosen(X, WEEKEND, calendar=False) == []
    with pytest.raises(ValueError, match="calendar"):
        dendrum.DecisionTreeRegressor(calendar="yes").fit(X, noise)


@pytest.mark.parametrize("dates", [DAYS[:1], DAYS[:2], DAYS[[0] * 9], pd.to_datetime([None] * 9)])
def test_too_few_dates_have_no_parts(dates):
    assert chosen(table(dates), np.arange(len(dates), dtype=float)) == []


@pytest.mark.parametrize("name", ["forest", "auto"])
def test_next_year_is_predicted_and_explained_by_the_date(name, sales, request, tmp_path):
    model, (X, y) = request.getfixturevalue(name), sales
    predictions = model.predict(X[900:])
    assert abs(predictions - y[900:]).mean() < 1.5
    assert model.n_features_in_ == 2
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_importances_[0] > 0.6

    found = inspection.shap_values(model, X[900:905])
    assert found.values.shape == found.data.shape == (5, 2)
    assert_allclose(found.values.sum(axis=1) + found.base_values, predictions[:5])
    assert "when" in repr(found)

    dendrum.save(model, tmp_path / "model")
    for copy in dendrum.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict(X[900:]), predictions)
    row = {"x": X["x"][900], "when": str(DAYS[900].date())}
    assert dendrum.load_predictor(tmp_path / "model").predict(row) == predictions[0]

    session = pytest.importorskip("onnxruntime").InferenceSession(
        export.to_onnx(model).SerializeToString()
    )
    assert_allclose(session.run(None, {"X": export.to_matrix(model, X[900:])})[0], predictions)


def test_importance_shuffles_a_date_with_its_parts(forest, sales):
    X, y = sales
    found = inspection.oob_importance(forest, X[:900], y[:900])
    # Shuffling costs twice the share of the variance that the column explains.
    assert found.importances_mean == pytest.approx([2 * (1 - 1.1 / y.var()), 2 / y.var()], abs=0.15)


def test_treelite_follows_and_scikit_learn_is_refused(forest, sales):
    treelite, X = pytest.importorskip("treelite"), sales[0][900:]
    found = treelite.gtil.predict(export.to_treelite(forest), export.to_matrix(forest, X))
    assert_allclose(found.ravel(), forest.predict(X))
    with pytest.raises(ValueError, match="'when'"):
        export.to_sklearn(forest)


def test_rules_name_the_part():
    tree = dendrum.DecisionTreeClassifier().fit(table(), WEEKEND)
    assert "when (weekday) in {Sat, Sun}: True" in inspection.tree_text(tree)
    assert tree.calendar_ == {"when": ["weekday"]}
    assert "day (weekday)" in inspection.tree_text(tree, feature_names=["day", "x"])


@pytest.mark.parametrize(("bound", "n_parts"), [("when", 0), ("x", 2)])
def test_a_date_that_must_rise_has_no_parts(sales, bound, n_parts):
    tree = dendrum.DecisionTreeRegressor(monotonic_cst={bound: 1}).fit(*sales)
    assert len(record_of(tree).schema.calendar) == n_parts


@pytest.mark.parametrize(
    "nine",
    [
        "2024-07-01T09:00:00-05:00",
        "Mon Jul 1 09:00:00 CDT 2024",
        "2024-07-01 09:00",
        "2024-07-01T14:00:00Z",
        datetime(2024, 12, 1, 15, tzinfo=UTC),
        datetime(2024, 7, 1, 9, tzinfo=ZoneInfo("Asia/Tokyo")),
    ],
)
def test_a_time_is_read_on_its_own_clock_and_utc_on_that_of_training(at_nine, nine):
    assert at_nine.predict({"when": nine}).tolist() == [True]
    assert at_nine.predict(pd.DataFrame({"when": [nine] * 50})).all()


@pytest.mark.parametrize("form", ["text", "arrow", "polars", "pandas_arrow", "columns"])
def test_every_kind_of_table_keeps_its_zone(at_nine, form):
    X = pd.DataFrame({"when": HOURS + pd.Timedelta(days=240)})
    convert = {
        "text": lambda: X.astype(str),
        "arrow": lambda: pytest.importorskip("pyarrow").table(X),
        "polars": lambda: pytest.importorskip("polars").from_pandas(X),
        "columns": lambda: pytest.importorskip("polars").from_pandas(X).to_dict(),
        "pandas_arrow": lambda: X.convert_dtypes(dtype_backend="pyarrow"),
    }
    assert_array_equal(at_nine.predict(convert[form]()), X["when"].dt.hour == 9)


def test_a_model_that_learnt_in_utc_reads_every_time_in_utc():
    utc = HOURS.tz_convert("UTC")
    tree = dendrum.DecisionTreeClassifier().fit(pd.DataFrame({"when": utc}), utc.hour == 9)
    assert_array_equal(tree.predict(pd.DataFrame({"when": HOURS})), utc.hour == 9)


def test_the_rest_of_the_family_follows(sales):
    X, y = sales
    small = dendrum.RandomForestRegressor(30, random_state=0)
    for model in (
        dendrum.QuantileForestRegressor(10, random_state=0),
        dendrum.BaggingRegressor(n_estimators=3, random_state=0),
        dendrum.OOBSearch(small, {"calendar": [False, "auto"]}),
    ):
        assert abs(model.fit(X[:900], y[:900]).predict(X[900:]) - y[900:]).mean() < 1.5


def test_the_selector_keeps_a_date_for_its_weekday():
    forest = dendrum.RandomForestClassifier(20, random_state=0)
    selector = dendrum.ShadowSelector(forest, random_state=0).fit(table(DAYS[:200]), WEEKEND[:200])
    assert selector.support_.tolist() == [True, False]


def test_parts_are_chosen_by_rates_and_not_by_counts():
    X, years = table(), np.where(WEEKEND, 1, 3)
    counts = np.random.default_rng(0).poisson(3, len(X))
    model = dendrum.AutoForestRegressor(random_state=0).fit(X, counts, exposure=years)
    assert model.predict(X)[WEEKEND].mean() == pytest.approx(3, rel=0.1)
    assert model.calendar_ == {"when": ["weekday"]}


def test_a_time_in_utc_is_read_at_the_offset_of_the_training_rows():
    X = pd.DataFrame({"when": HOURS[:400]})
    tree = dendrum.DecisionTreeClassifier().fit(X.astype(str), X["when"].dt.hour == 9)
    in_utc = X.assign(when=X["when"].dt.tz_convert("UTC"))
    assert_array_equal(tree.predict(in_utc), X["when"].dt.hour == 9)


@pytest.mark.parametrize("as_text", [False, True])
def test_a_time_is_shown_as_on_the_wall(as_text):
    X = pd.DataFrame({"when": HOURS[-99:].astype(str) if as_text else HOURS[-99:]})
    tree = pickle.loads(pickle.dumps(dendrum.DecisionTreeRegressor().fit(X, np.arange(99))))
    (effect,) = inspection.shap_values(tree, X).explain_row(98)[2]
    assert effect.value == "2024-03-31"
