from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import dendrum
from dendrum.fitting.later_rows import deal_periods

FIT = "fit sales.csv --target sales --trees 30 -q"


def write_sales(drift=1.0, name="sales.csv"):
    """Two rows a day, shuffled. With drift, the level rises in a way that no other column shows."""
    random = np.random.default_rng(0)
    day = random.permutation(800) // 2
    frame = pd.DataFrame({"day": pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D")})
    frame[["price", "noise"]] = random.normal(size=(800, 2)).round(3)
    frame["shop"] = random.choice(list("abc"), 800)
    frame["sales"] = (frame.price + drift * day / 25 + random.normal(0, 0.3, 800)).round(3)
    frame.to_csv(name, index=False)
    return frame


@pytest.mark.parametrize(
    ("times", "n_periods", "expected"),
    [
        ([7, 6, 5, 4, 3, 2, 1, 0], 2, [1, 1, 0, 0, -1, -1, -1, -1]),
        ([1, 1, 1, 1, 1, 2], 5, [-1, -1, -1, -1, -1, 0]),
        ([1, 2, 2, 2, 2, 2], 5, [-1, 0, 0, 0, 0, 0]),
        ([1, 1, 2, 2, 3, 3], 10**12, [-1, -1, 0, 0, 1, 1]),
    ],
)
def test_periods_keep_equal_times_together(times, n_periods, expected):
    assert deal_periods(np.array(times, float), n_periods).tolist() == expected


def test_each_period_is_predicted_from_earlier_rows_alone(run):
    frame = write_sales()
    result = run(f"{FIT} --time day --folds 2 --json").json
    assert (result["validation"], result["time"]) == ("later rows", "day")
    X, variances = frame.drop(columns="sales"), []
    for period in result["periods"]:
        tested = frame.day.between(period["start"], period["end"])
        forest = dendrum.RandomForestRegressor(30, random_state=0)
        forest.fit(X, frame.sales, sample_weight=frame.day < period["start"])
        assert period["rows"] == tested.sum() == 200
        expected = r2_score(frame.sales[tested], forest.predict(X[tested]))
        assert period["score"] == pytest.approx(expected)
        variances.append(frame.sales[tested].var())
    by_period = [period["score"] for period in result["periods"]]
    assert result["score"] == pytest.approx(np.average(by_period, weights=variances))
    compared = run("compare sales.csv --target sales --trees 30 --time day --folds 2 --json").json
    scores = {model["model"]: model["score"] for model in compared["models"]}
    assert scores["forest"] == pytest.approx(result["score"])


def test_intervals_set_in_time_hold_for_the_next_rows(run):
    frame = write_sales()
    is_past = frame.day < frame.day.quantile(0.9)
    frame[is_past].to_csv("sales.csv", index=False)
    frame[~is_past].to_csv("next.csv", index=False)
    for flags in ("", "--time day --report r.html"):
        run(f"{FIT} -o m {flags}")
        ends = run("predict m next.csv --coverage 0.9").frame
        truth = frame.sales[~is_past].to_numpy()
        assert np.mean((ends.lower <= truth) & (truth <= ends.upper)) > 0.78
    page = Path("r.html").read_text(encoding="utf-8")
    assert "Does it hold up over time?" in page
    assert "tried on the later half" in page


@pytest.mark.parametrize("drift", [0, 1])
def test_a_model_that_fails_on_the_latest_rows_is_scored_on_later_rows(run, drift):
    write_sales(drift)
    result = run(f"{FIT} --report r.html -o m --json").json
    assert dendrum.load("m").oob_score_ == pytest.approx(result["score"])
    page = Path("r.html").read_text(encoding="utf-8")
    assert result["validation"] == ("later rows" if drift else "out-of-bag")
    assert bool(result["warnings"]) == drift == ("later than those it learnt from" in page)
    if drift:
        assert result["score"] == run(f"{FIT} --time day --json").json["score"]
        assert f"{result['mixed_dates']['score']:.3f}" in result["warnings"][0]
        compared = run("compare sales.csv --target sales --trees 30 --folds 2 --json").json
        assert compared["validation"] == "later rows"


@pytest.mark.parametrize(("name", "is_date"), [("timestamp", 1), ("SaleDate", 1), ("updates", 0)])
def test_numbers_are_dates_if_their_name_says_so(run, name, is_date):
    frame = write_sales()
    days = (frame.pop("day") - pd.Timestamp(0)).dt.days
    frame.assign(**{name: days}).to_csv("sales.csv", index=False)
    assert run(f"{FIT} --json").json.get("time") == (name if is_date else None)


def test_a_trend_is_no_leak_and_trailing_it_is_no_skill(run):
    write_sales(drift=20)
    result = run(f"{FIT} --json").json
    titles = [warning.split(":")[0] for warning in result["warnings"]]
    assert titles == ["Worse on later rows", "Trailing a trend"]
    assert result["score"] < 0


@pytest.mark.parametrize("flags", ["--threshold f1 --calibrate", "--model adaline", "--drop day"])
def test_classes_and_other_models_are_tested_in_time(run, flags):
    frame = write_sales(0)
    frame.assign(sales=frame.sales > 0).to_csv("sales.csv", index=False)
    result = run(
        f"fit sales.csv --target sales --time day --folds 2 --report r.html --json {flags}"
    )
    assert result.json["score"] > 0.8
    assert ("day" in result.json["features"]) == (flags != "--drop day")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--time year", "only one value"),
        ("--time shop", "needs dates or numbers"),
        ("--time sales", "can't also be the --time"),
        ("--time dey", "Did you mean 'day'"),
        ("--time day --groups shop", "leave out --groups"),
    ],
)
def test_a_time_that_orders_nothing_is_refused(run, flags, message):
    write_sales().assign(year=2020).to_csv("sales.csv", index=False)
    assert message in run(f"fit sales.csv --target sales -q {flags}").error
