"""The parts of dates, from a file to predictions."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dendrum

# The clocks go forward in training, and back in the new rows.
SPRING, AUTUMN = (
    pd.date_range(start, periods=24 * 20, freq="h", tz="America/Chicago")
    for start in ("2024-03-01", "2024-10-25")
)


def calls(hours):
    noise = np.random.default_rng(0).normal(0, 0.1, len(hours))
    return pd.DataFrame({"when": hours, "calls": 10 * (hours.hour == 9) + noise})


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_file_keeps_the_clock_of_its_zone(run, suffix):
    for name, hours in ("old", SPRING), ("new", AUTUMN):
        getattr(calls(hours), f"to_{suffix}")(f"{name}.{suffix}", index=False)
    fit = run(f"fit old.{suffix} --target calls --time when --trees 10 -o model --report a.html")
    assert fit.status == 0, fit.err
    assert "when (hour)" in Path("a.html").read_text(encoding="utf-8")
    found = run(f"predict model new.{suffix}").frame["prediction"]
    assert ((found > 5) == (AUTUMN.hour == 9)).all()
    for rows in dendrum.read_table(f"new.{suffix}"), calls(AUTUMN):
        assert dendrum.load("model").predict(rows) == pytest.approx(found)
    assert run(f"evaluate model new.{suffix} --by when --report b.html").status == 0


def test_the_calendar_can_be_turned_off(run):
    calls(SPRING).to_csv("old.csv", index=False)
    calls(AUTUMN).to_csv("new.csv", index=False)
    assert run("fit old.csv --target calls --trees 10 --no-calendar -o model").status == 0
    assert run("predict model new.csv").frame["prediction"].nunique() == 1


def test_a_slow_rise_under_a_strong_week_is_tested_on_later_days(run):
    days = pd.date_range("2020-01-01", periods=700, tz="Asia/Tokyo")
    level = np.linspace(0, 4, 700) + np.random.default_rng(0).normal(0, 0.3, 700)
    sales = pd.DataFrame({"day": days, "sold": 8 * (days.day_of_week > 4) + level})
    sales.to_csv("sales.csv", index=False)
    found = run("fit sales.csv --target sold --trees 20 --json").json
    assert found["validation"] == "later rows"
    assert found["periods"][-1]["end"] == "2021-11-30"
