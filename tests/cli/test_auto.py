"""``--model auto`` gives what AutoForest gives in Python, in every command."""

import re
from pathlib import Path

import numpy as np
import pytest

import dendrum

MASS = "fit penguins.csv --target body_mass_g --model auto -q"


def read_page(name):
    return Path(name).read_text(encoding="utf-8")


def training_rows(target):
    frame = dendrum.read_table("penguins.csv").dropna(subset=target)
    return frame.drop(columns=target), frame[target]


def test_a_classifier_from_fit_to_predictions(run):
    flags = "--model auto --effort 2 --calibrate --threshold 0.3 -o m --report r.html -q --json"
    result = run(f"fit penguins.csv --target sex {flags}").json
    X, y = training_rows("sex")
    model = dendrum.AutoForestClassifier(effort=2, threshold=0.3, random_state=0).fit(X, y)
    assert (result["validation"], result["threshold"]) == ("out-of-bag", 0.3)
    assert result["score"] == pytest.approx(model.oob_score_)
    assert "0.3 (in use)" in read_page("r.html")

    predicted = run("predict m penguins.csv --coverage 0.9 --by-class").frame.loc[X.index]
    assert predicted.prediction.tolist() == model.predict(X).tolist()
    sets = model.predict_set(X, by_class=True)
    assert predicted["set"].tolist() == ["|".join(model.classes_[row]) for row in sets]
    X.assign(sex=y)[1:].to_csv("new.csv")
    assert run("evaluate m new.csv --json").json["score"] == model.score(X[1:], y[1:])


def test_a_regression_has_the_same_report_from_a_file_and_from_python(run):
    run(f"{MASS} -o m --report command.html")
    X, y = training_rows("body_mass_g")
    model = dendrum.load("m")
    ends = run("predict m penguins.csv --coverage 0.8").frame.loc[X.index, ["lower", "upper"]]
    assert ends.to_numpy() == pytest.approx(model.predict_interval(X, 0.8))

    dendrum.write_report(model, X, y, "python.html")
    pages = [read_page(name) for name in ("command.html", "python.html")]
    assert all(f"<strong>{model.oob_score_:.3f}</strong>" in page for page in pages)
    held = [re.search(r'">90%</th><td class="number">([\d.]+)%', page)[1] for page in pages]
    assert held[0] == held[1]
    assert float(held[0]) == pytest.approx(90, abs=8)
    with pytest.raises(ValueError, match="different y"):
        dendrum.write_report(model, X, np.array(y)[::-1], "other.html")


def test_fit_and_compare_test_it_on_the_same_later_rows(run):
    result = run(f"{MASS} --time year --folds 2 --report r.html --json").json
    assert result["validation"] == "later rows"
    command = "compare penguins.csv --target body_mass_g --time year --folds 2 --trees 5 --json"
    scores = {model["model"]: model["score"] for model in run(command).json["models"]}
    assert scores["auto"] == pytest.approx(result["score"])
    assert scores["auto"] > 0.7


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--effort 3", "--effort must be 1 or 2"),
        ("--trees 5", "--trees doesn't apply to --model auto"),
        ("--tune", "--tune doesn't apply"),
        ("--folds 3", "--folds doesn't apply"),
        ("--model forest --effort 2", "--effort doesn't apply to --model forest"),
    ],
)
def test_flags_that_do_not_apply_are_named(run, flags, message):
    assert message in run(f"{MASS} {flags}").error
