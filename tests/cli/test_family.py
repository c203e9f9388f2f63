"""Survival, outliers and filling gaps, from the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import dendrum
from tests.estimators.test_survival import make_patients

FIT = "fit patients.csv --target days --trees 20 -q --event "


@pytest.fixture
def patients(run):
    table = pd.concat(make_patients(300), axis=1)
    table.to_csv("patients.csv", index=False)
    return table


def test_fit_report_predict_and_evaluate(run, patients):
    patients.rename(columns={"dose": "<b>dose"}).to_csv("patients.csv", index=False)
    found = run(FIT + "died -o m.dendrum --report r.html --json").json
    assert (found["task"], found["events"]) == ("survival", patients["died"].sum())
    assert list(found["features"]) == ["<b>dose", "noise", "ward"]
    assert 0.65 < found["interval"][0] < found["score"] < found["interval"][1]
    page = Path("r.html").read_text(encoding="utf-8")
    assert page.partition("by predicted risk")[2].partition("</section>")[0].count("<polyline") == 3
    assert "&lt;b&gt;dose" in page
    assert "<b>" not in page

    model, table = dendrum.load("m.dendrum"), dendrum.read_table("patients.csv")
    predicted = run("predict m.dendrum patients.csv --times 2,0.5").frame
    assert list(predicted) == ["risk", "survival_2", "survival_0.5"]
    expected = model.predict(table), model.predict_survival_function(table, times=[2, 0.5])
    assert_allclose(predicted, np.column_stack(expected))
    assert run("predict m.dendrum patients.csv").frame.shape == (300, 4)
    assert "followed beyond" in run("predict m.dendrum patients.csv --times 1e6").err
    new = table.assign(noise=-table.noise)
    score = model.score(new, patients[["died", "days"]])
    new.to_csv("new.csv", index=False)
    assert run("evaluate m.dendrum new.csv --json").json["score"] == pytest.approx(score)


def test_competing_causes(run, patients):
    status = np.where(patients["died"], np.where(patients.index % 3, "death", "relapse"), "well")
    patients.assign(died=status).to_csv("patients.csv", index=False)
    assert "--censored" in run(FIT + "died").error
    assert "competing cause" in run(FIT + "died --event-value death").error
    assert "Correct --censored" in run(FIT + "died --censored wel").error
    found = run(FIT + "died --censored well -o m.dendrum --report r.html --json").json
    assert found["causes"] == {cause: (status == cause).sum() for cause in ("death", "relapse")}
    assert found["metrics"]["concordance_death"] > 0.6
    assert "Which event comes first?" in Path("r.html").read_text(encoding="utf-8")
    predicted = run("predict m.dendrum patients.csv --times 1,1e6").frame
    assert_allclose(
        predicted[["survival_1", "incidence_death_1", "incidence_relapse_1"]].sum(axis=1), 1
    )
    assert predicted["survival_1000000"].isna().all()
    patients.assign(died=status, noise=-patients.noise)[::2].to_csv("half.csv", index=False)
    assert "Had the event of cause" in run("evaluate m.dendrum half.csv").out


def test_every_spelling_of_the_event_gives_one_model(run, patients):
    score = run(FIT + "died --json").json["score"]
    for words, flag in [([0, 1], ""), (["No", "yes"], ""), ([1, 2], " --event-value 2")]:
        patients.assign(died=np.take(words, patients["died"])).to_csv("patients.csv", index=False)
        assert run(FIT + "died --json" + flag).json["score"] == score
    assert "--event-value" in run(FIT + "died").error


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        ({"died": 0}, "", "No row has the event"),
        ({"days": np.arange(300) - 1}, "", "-1 on line 2"),
        ({"died": [None] + [1] * 299}, "", "none on line 2"),
        ({}, " --tune", "--tune can't go with --event"),
        ({}, " --criterion gini", "--criterion can't go with --event"),
    ],
)
def test_refusals(run, patients, change, flags, message):
    patients.assign(**change).to_csv("patients.csv", index=False)
    assert message in run(FIT + "died" + flags).error


def test_a_cause_of_death_is_a_leak(run, patients):
    patients["cause"] = np.where(patients["died"], "heart", None)
    patients.to_csv("patients.csv", index=False)
    assert "Possible leak: “cause”" in run(FIT + "died").err


def test_outliers_names_the_slip_and_keeps_the_cells(run, penguins):
    penguins = penguins.dropna(ignore_index=True)
    penguins.loc[7, "body_mass_g"] = 46750
    penguins["note"] = "=1+1"
    penguins.to_csv("slip.csv", index=False)
    result = run("outliers slip.csv -o out.csv --trees 100")
    assert "9   0." in result.out.splitlines()[3]
    scored, given = pd.read_csv("out.csv", dtype=str), pd.read_csv("slip.csv", dtype=str)
    assert scored[list(given)].equals(given.assign(note="'=1+1"))
    assert scored["outlier_score"].astype(float).idxmax() == 7
    assert scored.loc[7, "reason_1"].startswith("body_mass_g = 46750")
    assert "two columns" in run("outliers out.csv").error


def test_impute_writes_fills_as_the_file_does(run):
    rows = ["-1,50 €;ja;13.01.2020", "20,25 €;nein;14.02.2021"] * 20
    whole = "".join(f"{row}\n" for row in ["price;member;day", *rows])
    gappy = whole.replace("-1,50 €", "", 1).replace("nein", "", 1)
    Path("in.csv").write_text(gappy.removesuffix("14.02.2021\n") + "\n", encoding="utf-8")
    assert "Filled 3 gaps" in run("impute in.csv -o out.csv --trees 10 --no-target").out
    assert Path("out.csv").read_text(encoding="utf-8") == whole


def test_impute_keeps_parquet_types(run, penguins):
    table = penguins.convert_dtypes().astype({"sex": "category"})
    table.to_parquet("in.parquet")
    assert run("impute in.parquet -o out.parquet --trees 5 --donors 3 --no-target").status == 0
    filled = pd.read_parquet("out.parquet")
    assert filled.notna().all(axis=None)
    assert filled.dtypes.equals(pd.read_parquet("in.parquet").dtypes)
    assert filled.where(table.notna()).to_csv() == table.to_csv()
    assert "also an input" in run("impute in.parquet -o in.parquet --no-target").error


def test_impute_neither_uses_nor_fills_the_target(run):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(200, 2)).round(3), columns=["a", "b"])
    table.loc[::3, "a"], fills = np.nan, []
    for _ in range(2):
        table["label"] = random.choice(["yes", "no", ""], 200)
        table.to_csv("in.csv", index=False)
        assert "(the target)" in run("impute in.csv -o out.csv --trees 5 --target Label").err
        filled = pd.read_csv("out.csv", keep_default_na=False)
        assert filled["label"].tolist() == table["label"].tolist()
        fills.append(filled["a"].astype(float).tolist())
    assert fills[0] == fills[1]
    assert "--target COLUMN" in run("impute in.csv -o new.csv").error
    assert "answer" in run("impute in.csv -o new.csv --target answer").error
    assert not Path("new.csv").exists()


@pytest.mark.parametrize("command", ["impute --no-target", "outliers"])
def test_a_copy_keeps_the_header_and_empty_columns_and_runs_no_formula(run, command):
    rows = [
        f"{row % 2},{row % 3},-{row % 5} km/h,,-{row % 7} +SUM(A:A),-$1{row % 4},,"
        for row in range(40)
    ]
    header = "a,a,,void,sum,cost,,last"
    Path("in.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    assert run(f"{command} in.csv -o out.csv --trees 5").status == 0
    written = Path("out.csv").read_text(encoding="utf-8").splitlines()
    expected = [header, *(row.replace(",,-", ",,'-") for row in rows)]
    assert [",".join(line.split(",")[:8]) for line in written] == expected


def test_impute_fills_a_column_that_a_flag_keeps(run):
    ids = [str(row) if row != 1005 else "" for row in range(1000, 1060)]
    pd.DataFrame({"customer_id": ids, "x": np.arange(60) // 7}).to_csv("in.csv", index=False)
    assert "Filled 1 gap" in run("impute in.csv -o o.csv --no-target --numeric customer_id").out


def test_models_that_were_saved_in_python(run, penguins):
    forest = dendrum.IsolationForest(n_estimators=5).fit(penguins)
    dendrum.save(forest, "m.dendrum")
    predicted = run("predict m.dendrum penguins.csv").frame
    assert_allclose(predicted, np.c_[forest.predict(penguins), -forest.score_samples(penguins)])
    assert "survival forest" in run("predict m.dendrum penguins.csv --times 1").error
    assert "no answers" in run("evaluate m.dendrum penguins.csv").error
    dendrum.save(dendrum.ForestImputer({"n_estimators": 1}).fit(penguins), "m.dendrum")
    assert "doesn't predict" in run("predict m.dendrum penguins.csv").error
