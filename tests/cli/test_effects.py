"""``--treatment``, and its report."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dendrum
from tests.estimators.test_causal import make_study

FIT = "fit trial.csv --target spent --treatment coupon --trees 100 -q "


@pytest.fixture
def trial(run):
    X, y, treatment, _ = make_study(1000)
    table = X.replace({"north": "<b>north"}).assign(spent=y, coupon=1 * treatment)
    table.to_csv("trial.csv", index=False)
    return table


def test_fit_report_and_predict(run, trial):
    found = run(FIT + "-o m.dendrum --report r.html --json").json
    model, rows = dendrum.load("m.dendrum"), dendrum.read_table("trial.csv")
    average = model.average_effect()
    assert (found["task"], list(found["features"])) == ("effects", ["age", "noise", "region"])
    assert found["average_effects"]["all"] == pytest.approx(average._asdict())
    assert_allclose([found["score"], *found["interval"]], [average.estimate, *average[2:4]])
    assert abs(found["score"] - 1) < 0.3
    page = Path("r.html").read_text(encoding="utf-8")
    assert "raised" in page
    assert "most of all by “<bdi>region" in page
    assert "&lt;b&gt;north" in page
    assert "<b>" not in page

    predicted = run("predict m.dendrum trial.csv --coverage 0.8").frame
    assert list(predicted) == ["effect", "lower", "upper"]
    assert_allclose(predicted, np.c_[model.predict(rows), model.predict_interval(rows, 0.8)])
    assert "No row's true effect is known" in run("evaluate m.dendrum trial.csv").err


def test_labels_as_arms_and_as_the_outcome(run, trial):
    arms, outcomes = (
        np.where(trial["coupon"], "B", "A"),
        np.where(trial["spent"] > 0, "kept", "lost"),
    )
    trial.assign(coupon=arms, spent=outcomes).to_csv("trial.csv", index=False)
    assert "--positive" in run(FIT).error
    assert "--treated B" in run(FIT + "--positive lost").error
    said = run(FIT + "--positive lost --treated B").out
    assert "Having “B” as “coupon” lowered the chance that “spent” is “lost” by" in said
    assert "percentage points" in said


def test_the_report_from_python_on_a_dose_with_no_effect(trial):
    X, dose = trial[["age", "region"]], trial["noise"].fillna(0).rename("dose")
    y = trial["age"] + np.random.default_rng(1).normal(size=len(X)) / 10
    y -= np.polyfit(dose, y - trial["age"], 1)[0] * dose
    forest = dendrum.CausalForest(100, random_state=0).fit(X, y, dose)
    page = dendrum.write_report(forest, X, y, treatment=dose).html
    assert "One more unit of “<bdi>dose</bdi>” had no clear effect" in page
    with pytest.raises(ValueError, match="true effect is known"):
        dendrum.evaluate(forest, X, y)


@pytest.mark.parametrize(
    ("cells", "flags", "message"),
    [
        ({"coupon": 1}, "", "one arm only"),
        ({"coupon": [None, *[0, 1, 1] * 333]}, "", "needs its treatment.*line 2"),
        ({"coupon": list("abcd") * 250}, "", "4 arms"),
        ({}, "--propensity 0.5", "other columns predict better"),
        ({"coupon": lambda table: table["age"] > 0}, "", "don't overlap"),
        ({"spent": list("abcd") * 250}, "", "number or one of two labels"),
        ({"chance": 0.05}, "--propensity chance", "doesn't fit the treatment"),
        ({}, "--tune", "--tune can't go with --treatment"),
        ({}, "--event noise", "--treatment can't go with --event"),
    ],
)
def test_refusals(run, trial, cells, flags, message):
    trial.assign(**cells).to_csv("trial.csv", index=False)
    assert re.search(message, run(FIT + flags).error)
