"""``--model auto`` gives what AutoForest gives in Python, in every command."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_poisson_deviance

import dendrum

MASS = "fit penguins.csv --target body_mass_g --model auto -q"


def read_page(name):
    return Path(name).read_text(encoding="utf-8")


def training_rows(target):
    frame = dendrum.read_table("penguins.csv").dropna(subset=target)
    return frame.drop(columns=target), frame[target]


def test_a_classifier_from_fit_to_predictions(run):
    flags = "--model auto --effort 2 --calibrate --threshold 0.3 --positive male"
    result = run(f"fit penguins.csv --target sex {flags} -o m --report r.html -q --json").json
    X, y = training_rows("sex")
    model = dendrum.AutoForestClassifier(effort=2, threshold=0.3, pos_label="male", random_state=0)
    model.fit(X, y)
    assert (result["validation"], result["threshold"]) == ("out-of-bag", 0.3)
    assert result["score"] == pytest.approx(model.oob_score_)
    assert "0.3 (in use)" in read_page("r.html")

    predicted = run("predict m penguins.csv --coverage 0.9 --by-class").frame.loc[X.index]
    assert predicted.prediction.tolist() == model.predict(X).tolist()
    sets = model.predict_set(X, by_class=True)
    assert predicted["set"].tolist() == ["|".join(model.classes_[row]) for row in sets]
    new = X.assign(year=X.year + 3)
    new.assign(sex=y).to_csv("new.csv")
    assert run("evaluate m new.csv --json").json["score"] == model.score(new, y)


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


def policies(n_rows, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": random.integers(18, 80, n_rows), "noise": random.random(n_rows)})
    frame["years"] = random.uniform(0, 2, n_rows).round(1)
    return frame.assign(claims=random.poisson(frame.years * 20 / frame.age))


def test_an_exposure_gives_rates_that_go_by_poisson_deviance(run):
    (old := policies(800, 0)).to_csv("old.csv", index=False)
    flags = "--exposure years --falling age -o m --report r.html --json -q"
    result = run(f"fit old.csv --target claims {flags}").json
    assert (result["model"], result["metric"]) == ("auto", "poisson_deviance")
    assert (result["dropped_rows"], list(result["features"])) == (
        sum(old.years == 0),
        ["age", "noise"],
    )
    model = dendrum.load("m")
    assert result["metrics"]["d2"] == pytest.approx(model.oob_score_, abs=1e-3)
    assert "Actual against expected" in read_page("r.html")
    assert np.diff(model.predict({"age": range(18, 80), "noise": [0.5] * 62})).max() <= 1e-12

    (new := policies(500, 1).query("years > 0")).to_csv("new.csv", index=False)
    rates = new.claims / new.years
    expected = mean_poisson_deviance(rates, model.predict(new), sample_weight=new.years)
    result = run("evaluate m new.csv --by age --json").json
    assert result["score"] == pytest.approx(expected)
    assert [one["actual_to_expected"] for one in result["slices"]] == pytest.approx(
        [1] * 4, abs=0.4
    )
    in_python = dendrum.evaluate(model, new, new.claims, exposure=new.years)
    assert in_python.scores == pytest.approx(result["metrics"])
    with pytest.raises(ValueError, match="exposure="):
        dendrum.evaluate(model, new, new.claims)


def test_only_autoforest_is_given_free_text(run):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.random(200), "y": random.choice(["good", "awful"], 200)})
    others = random.choice([f"w{letter}{n}" for letter in "abc" for n in "xyz"], (200, 6))
    frame["review"] = [
        f"It was {y}, {' '.join(row)}." for y, row in zip(frame.y, others, strict=True)
    ]
    frame.to_csv("t.csv", index=False)
    for flags, n_models in (("", 7), ("--drop x", 2)):
        models = run(f"compare t.csv --target y --folds 2 --trees 5 --json {flags}").json["models"]
        *others, auto = (model["score"] for model in models)
        assert len(models) == n_models
        assert max(others) < 0.65 < 0.95 < auto
    assert run("fit t.csv --target y --text review --json --report r.html").json["model"] == "auto"
    assert "awful</bdi>," in read_page("r.html").partition("Which words")[2]
    assert frame.review[0] not in read_page("r.html")
    assert "needs --model auto" in run("fit t.csv --target y --text review --model tree").error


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
        ("--exposure year --model forest", "--exposure needs --model auto"),
        ("--exposure bill_length_mm --task classification", "can't hold classes"),
        ("--tune", "--tune doesn't apply"),
        ("--folds 3", "--folds doesn't apply"),
        ("--model forest --effort 2", "--effort doesn't apply to --model forest"),
    ],
)
def test_flags_that_do_not_apply_are_named(run, flags, message):
    assert message in run(f"{MASS} {flags}").error
