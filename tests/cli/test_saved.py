"""predict, evaluate and export."""

import csv
import io
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score, roc_auc_score

import dendrum
from dendrum.cli.csv_output import spreadsheet_text
from dendrum.tables import blocks


@pytest.fixture
def classifier(run):
    assert run("fit penguins.csv --target species --trees 30 -o model").status == 0
    return dendrum.load("model")


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 400)


def test_probabilities_and_sets_are_the_models(run, classifier, penguins, small_batches):
    penguins.insert(0, "tag", [f"{i:05}" for i in range(344)])
    penguins.iloc[:, ::-1].drop(columns="species").to_csv("new.csv", index=False, sep=";")
    result = run("predict model new.csv --id TAG --coverage 0.99")
    frame, names = result.frame, [f"probability_{label}" for label in classifier.classes_]
    assert list(frame) == ["tag", "prediction", *names, "set"]
    assert [line[:5] for line in result.out.splitlines()[1:]] == penguins.tag.tolist()
    np.testing.assert_allclose(frame[names], classifier.predict_proba(penguins))
    sets = ["|".join(classifier.classes_[row]) for row in classifier.predict_set(penguins, 0.99)]
    assert frame["set"].tolist() == sets


def test_intervals_are_the_models(run, penguins):
    penguins.assign(body_mass_g=-penguins.body_mass_g).to_csv("t.csv", index=False)
    run("fit t.csv --target body_mass_g --trees 30 -o model")
    assert run("predict model t.csv --coverage 0.8 -o out.csv.gz").out == ""
    frame, model = pd.read_csv("out.csv.gz"), dendrum.load("model")
    assert list(frame) == ["prediction", "lower", "upper"]
    np.testing.assert_allclose(frame.prediction, model.predict(penguins))
    np.testing.assert_allclose(frame[["lower", "upper"]], model.predict_interval(penguins, 0.8))


def test_unseen_and_empty_columns_get_one_notice(run, classifier, penguins, small_batches):
    penguins.assign(island="Atlantis", year=None).to_csv("new.csv", index=False)
    result = run("predict model new.csv -q")
    unseen, empty, drift = result.err.splitlines()
    assert "“island” is a new or rare category in 100% of these rows" in drift
    assert "344 rows of 'island'" in unseen
    assert "'year'" in empty
    expected = classifier.predict_proba(penguins.assign(island=None, year=None))
    np.testing.assert_allclose(result.frame.iloc[:, 1:], expected)


def test_a_late_fault_leaves_the_old_output(run, classifier, penguins, small_batches):
    penguins.assign(year=[2007] * 343 + ["soon"]).to_csv("new.csv", index=False)
    Path("out.csv").write_text("old")
    assert "line 345" in run("predict model new.csv -o out.csv").error
    assert Path("out.csv").read_text() == "old"
    assert len(os.listdir()) == 4


def test_no_rows_give_a_header(run, classifier, penguins):
    penguins[:0].to_csv("new.csv", index=False)
    assert run("predict model new.csv").frame.shape == (0, 4)


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(1)", " =1", "\t1", "-", "-1\n=2"])
def test_formulas_are_disarmed(text):
    assert spreadsheet_text(text) == "'" + text


@pytest.mark.parametrize("text", ["-1", "-1.5e-07", "+3", "-.5", "<=50K", "a-b", ""])
def test_numbers_and_words_are_left_alone(text):
    assert spreadsheet_text(text) == text


def test_no_cell_of_the_output_is_a_formula(run):
    rows = "".join(f"=A{i},{i % 2},{['=cmd()', '-1'][i % 2]}\n" for i in range(40))
    Path("t.csv").write_text("@id,x,y\n" + rows)
    run("fit t.csv --target y --categorical y -o model")
    header, first, second, *_ = csv.reader(
        io.StringIO(run("predict model t.csv --id 1 --coverage .5").out)
    )
    assert header == ["'@id", "prediction", "probability_-1", "probability_=cmd()", "set"]
    assert first == ["'=A0", "'=cmd()", "0.0", "1.0", "'=cmd()"]
    assert second == ["'=A1", "-1", "1.0", "0.0", "-1"]


def test_mistakes_with_a_saved_model(run, penguins):
    run("fit penguins.csv --target species --model tree -o model")
    penguins.drop(columns="species").assign(prediction=1).to_csv("new.csv", index=False)
    assert "needs a forest" in run("predict model new.csv --coverage 0.9").error
    assert "two columns" in run("predict model new.csv --id prediction").error
    assert "also an input" in run("predict model new.csv -o model").error
    assert "out.csv" in run("predict model new.csv -o out.xlsx").error
    assert "needs the answers" in run("evaluate model new.csv --by island").error
    assert "Did you mean" in run("evaluate model penguins.csv --target speces").error
    assert "the model's are" in run("evaluate model new.csv --target island").error


@pytest.mark.parametrize(
    "model",
    [
        dendrum.Adaline(),
        dendrum.RandomForestRegressor(10),
        dendrum.QuantileForestRegressor(10),
        dendrum.BaggingClassifier(),
        dendrum.OOBSearch(dendrum.RandomForestClassifier(30), {"max_depth": [1, 2]}),
    ],
)
def test_models_saved_from_python_work_too(run, model):
    X = np.random.default_rng(0).normal(size=(50, 2)).round(3)
    y = (X.sum(axis=1) > 0).astype(int)
    dendrum.save(model.fit(X, y), "model")
    pd.DataFrame({"x0": X[:, 0], "x1": X[:, 1], "y": y}).to_csv("t.csv", index=False)
    np.testing.assert_allclose(run("predict model t.csv").frame.prediction, model.predict(X))
    assert "--target" in run("evaluate model t.csv").err
    X, y = -X, 1 - y
    pd.DataFrame({"x0": X[:, 0], "x1": X[:, 1], "y": y}).to_csv("t.csv", index=False)
    score = run("evaluate model t.csv --target y --json").json["score"]
    assert score == pytest.approx(model.score(X, y))


def test_a_bag_reads_columns_as_its_members_do(run, penguins):
    bag = dendrum.BaggingClassifier(n_estimators=2, max_features=3, random_state=0)
    dendrum.save(bag.fit(penguins.drop(columns="species"), penguins.species), "model")
    result = run("predict model penguins.csv")
    assert result.frame.prediction.tolist() == bag.predict(penguins).tolist()
    assert not result.err


def test_evaluate_agrees_with_scikit_learn(run, penguins, small_batches):
    penguins[::2].to_csv("train.csv", index=False)
    test = penguins[1::2].assign(w=np.arange(172) % 3)
    test.assign(sex=test.sex.str.upper()).to_csv("test.csv", index=False)
    for target in ("sex", "body_mass_g"):
        run(f"fit train.csv --target {target} --trees 20 -o {target}")
    known, model = test.dropna(subset="sex"), dendrum.load("sex")
    result = run("evaluate sex test.csv --json").json
    assert (result["rows"], result["dropped_rows"]) == (len(known), 172 - len(known))
    assert result["score"] == pytest.approx(model.score(known, known.sex))
    chances = model.predict_proba(known)[:, 1]
    assert result["metrics"]["roc_auc"] == pytest.approx(roc_auc_score(known.sex, chances))

    known = test.dropna(subset="body_mass_g")
    predicted = dendrum.load("body_mass_g").predict(known)
    score = run("evaluate body_mass_g test.csv --weights w --json").json["score"]
    assert score == pytest.approx(r2_score(known.body_mass_g, predicted, sample_weight=known.w))


def test_evaluate_counts_new_labels_as_mistakes(run, classifier, penguins):
    refusal = run("evaluate model penguins.csv --json").error
    assert "trained on these very rows" in refusal
    assert f"accuracy was {classifier.oob_score_:.1%}" in refusal
    penguins.loc[:199, "species"] = "Emperor"
    penguins.to_csv("test.csv", index=False)
    result = run("evaluate model test.csv")
    assert "'Emperor'" in result.err
    assert f"{classifier.score(penguins, penguins.species):.1%}" in result.out


def test_evaluate_slices_and_writes_the_report(run, penguins, small_batches):
    penguins = penguins.sample(frac=1, random_state=0)
    penguins[::2].to_csv("train.csv", index=False)
    (test := penguins[1::2].assign(batch=np.arange(172) % 2)).to_csv("test.csv", index=False)
    trained = run("fit train.csv --target sex --drop year --trees 20 -o m --metric roc_auc --json")
    for by, values in (("batch", ["0", "1"]), ("YEAR", ["2007", "2008", "2009"])):
        result = run(f"evaluate m test.csv --by {by} --report r.html --json").json
        assert [one["value"] for one in result["slices"]] == values
    assert (result["metric"], result["in_training"]) == ("roc_auc", trained.json["metrics"])
    known = test.query("year == 2009").dropna(subset="sex")
    auc = roc_auc_score(known.sex, dendrum.load("m").predict_proba(known)[:, 1])
    assert result["slices"][-1]["roc_auc"] == pytest.approx(auc)
    assert f"{auc:.3f}" in Path("r.html").read_text(encoding="utf-8")
    assert not any(column["shifted"] for column in result["drift"])


@pytest.mark.parametrize("model", ["forest", "adaline"])
def test_a_changed_unit_is_flagged_without_answers(run, penguins, small_batches, model):
    penguins = penguins.sample(frac=1, random_state=0)
    penguins[::2].to_csv("train.csv", index=False)
    run(f"fit train.csv --target species --model {model} -o m")
    new = penguins[1::2].drop(columns="species")
    new.to_csv("same.csv", index=False)
    new.assign(body_mass_g=new.body_mass_g / 1000).to_csv("kg.csv", index=False)
    assert "shifted" not in run("predict m same.csv").err
    assert "No column has shifted" in run("evaluate m same.csv").out
    assert (
        "Drift: 1 column has shifted since training. “body_mass_g”" in run("predict m kg.csv").err
    )
    result = run("evaluate m kg.csv --report r.html --json").json
    assert [one["column"] for one in result["drift"] if one["shifted"]] == ["body_mass_g"]
    assert result["score"] is None
    assert "1 column has shifted" in Path("r.html").read_text(encoding="utf-8")


def test_export_writes_onnx(run, classifier):
    pytest.importorskip("onnx")
    assert run("export model -o model.onnx").status == 0
    expected = dendrum.export.to_onnx(classifier).SerializeToString()
    assert Path("model.onnx").read_bytes() == expected
