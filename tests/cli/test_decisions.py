from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import dendrum

FORMAT_1 = Path(__file__).parents[1] / "storage" / "format_1"
FIT = "fit churn.csv --target churn --trees 40 -q"


@pytest.fixture
def churn(run):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(600, 3)).round(3), columns=list("abc"))
    frame["churn"] = np.where(random.random(600) < 1 / (1 + np.exp(1.5 - 2 * frame.a)), "yes", "no")
    frame.to_csv("churn.csv", index=False)
    return frame


def same_in_python(churn, **parameters):
    forest = dendrum.RandomForestClassifier(40, oob_score=True, random_state=0, **parameters)
    return forest.fit(churn[list("abc")], churn.churn)


def test_the_flags_are_the_parameters_and_every_command_follows_them(run, churn):
    result = run(f"{FIT} --calibrate --threshold f1 --metric f1 -o m --json").json
    forest = same_in_python(churn, calibrate=True, threshold="f1")
    flagged = forest.oob_decision_function_[:, 1] >= forest.threshold_
    assert result["threshold"] == forest.threshold_
    assert result["metric"] == "f1"
    assert result["score"] == pytest.approx(metrics.f1_score(churn.churn == "yes", flagged))
    assert result["metrics"]["accuracy"] == pytest.approx(forest.oob_score_)

    predicted = run("predict m churn.csv --coverage 0.9 --by-class").frame
    assert predicted.prediction.tolist() == forest.predict(churn).tolist()
    sets = forest.predict_set(churn, by_class=True)
    assert predicted["set"].tolist() == ["|".join(forest.classes_[row]) for row in sets]
    new = churn.assign(b=-churn.b)
    new.to_csv("new.csv", index=False)
    result = run("evaluate m new.csv --json").json
    assert result["metric"] == "f1"
    assert result["metrics"]["accuracy"] == forest.score(new, new.churn)
    loss = metrics.log_loss(new.churn, forest.predict_proba(new))
    score = run("evaluate m new.csv --metric neg_log_loss --json").json["score"]
    assert score == pytest.approx(-loss)


def test_tuning_goes_by_the_metric(run, churn):
    result = run(f"{FIT} --tune --metric roc_auc --json").json
    forest = dendrum.RandomForestClassifier(40, random_state=0)
    search = dendrum.OOBSearch(forest, scoring="roc_auc").fit(churn[list("abc")], churn.churn)
    assert result["score"] == pytest.approx(search.best_score_)
    assert search.best_params_.items() <= result["parameters"].items()


def test_compare_shows_the_metric_of_each_model_that_has_it(run, churn):
    command = "compare churn.csv --target churn --trees 20 --folds 2 -q --metric"
    result = run(f"{command} roc_auc --json").json
    scores = {model["model"]: model["score"] for model in result["models"]}
    assert (result["metric"], scores["baseline"]) == ("roc_auc", 0.5)
    assert min(scores["adaline"], scores["forest"]) > 0.7
    lines = run(f"{command} neg_log_loss").out.splitlines()
    assert [line.split()[0] for line in lines if "n/a" in line] == ["Perceptron", "Adaline"]


def test_the_report_has_thresholds_and_the_remedy_for_poor_calibration(run, churn):
    summary = run(f"{FIT} --threshold 0.25 --max-depth 1 --max-features 1 --report r.html").out
    page = Path("r.html").read_text(encoding="utf-8")
    forest = same_in_python(churn, max_depth=1, max_features=1)
    flagged, leaves = forest.oob_decision_function_[:, 1] >= 0.25, churn.churn == "yes"
    row = page.partition("0.25 (in use)")[2].partition("</tr>")[0]
    precision = leaves[flagged].mean()
    for share in (flagged.mean(), flagged[leaves].mean(), precision):
        assert f">{share:.1%}<" in row
    assert f">{precision / leaves.mean():.1f}" in row
    caught = f"flagged {flagged.mean():.0%} of the rows, and caught {flagged[leaves].mean():.0%}"
    assert caught in summary
    assert caught in page
    assert "fit again with <code>--calibrate</code>" in page


def test_the_report_from_python_follows_the_decision(churn):
    forest = same_in_python(churn, calibrate=True, threshold=0.2)
    dendrum.write_report(forest, churn[list("abc")], churn.churn, "r.html")
    page = Path("r.html").read_text(encoding="utf-8")
    assert f"<strong>{forest.oob_score_:.1%}</strong>" in page
    assert "threshold=0.3" in page


def test_quantile_intervals_and_a_model_that_lacks_them(run, churn):
    run("fit churn.csv --target a --trees 30 -q -o m")
    ends = run("predict m churn.csv --coverage 0.8 --interval quantile").frame[["lower", "upper"]]
    expected = dendrum.load("m").predict_interval(churn, 0.8, method="quantile")
    assert ends.to_numpy() == pytest.approx(expected)
    assert "needs a --coverage" in run("predict m churn.csv --interval quantile").error
    assert "is a regression" in run("predict m churn.csv --coverage 0.8 --by-class").error
    for name, flag in (("regressor", "--interval quantile"), ("classifier", "--by-class")):
        Path("old").write_bytes((FORMAT_1 / f"forest_{name}.dendrum").read_bytes())
        assert "earlier version" in run(f"predict old churn.csv --coverage 0.8 {flag}").error


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit churn.csv --target churn --metric auc", "Did you mean 'roc_auc'"),
        ("compare churn.csv --target a --metric f1", "this task is regression"),
        ("fit churn.csv --target churn --model adaline --metric neg_log_loss", "probabilities"),
        ("fit churn.csv --target churn --model tree --calibrate", "doesn't apply"),
        ("fit churn.csv --target a --threshold 0.3", "--threshold needs classes"),
        ("fit churn.csv --target churn --positive maybe", "--positive no or --positive yes"),
        ("fit churn.csv --target a --positive 1", "holds amounts"),
        ("fit churn.csv --target a --rising b --falling b", "can't be both"),
        ("fit churn.csv --target a --rising churn", "numbers or dates"),
        ("fit penguins.csv --target species --rising year", "two classes"),
        ("fit churn.csv --target churn --threshold 30", "from 0 to 1"),
        ("fit penguins.csv --target species --threshold 0.3", "the target has 3"),
        ("compare penguins.csv --target species --threshold 0.3", "the target has 3"),
    ],
)
def test_wrong_wishes_are_named(run, churn, command, message):
    assert message in run(f"{command} -q").error


@pytest.fixture
def loans(churn):
    """The class that matters comes first in the alphabet."""
    loans = churn.assign(churn=churn.churn.map({"yes": "bad", "no": "good"}))
    loans.to_csv("churn.csv", index=False)
    return loans


def test_the_positive_class_holds_for_thresholds_scores_and_the_report(run, loans):
    plain = run(f"{FIT} --positive BAD --metric recall --json").json
    flags = "--positive bad --metric recall --threshold 0.2 -o m --report r.html --json"
    result = run(f"{FIT} {flags}").json
    flagged = same_in_python(loans).oob_decision_function_[:, 0] >= 0.2
    assert result["score"] == pytest.approx(flagged[loans.churn == "bad"].mean())
    assert result["score"] > plain["score"] + 0.1
    page = Path("r.html").read_text(encoding="utf-8")
    assert f"caught {result['score']:.0%} of the “<bdi>bad</bdi>” rows" in page
    assert "Recall if shuffled" in page

    (new := loans.assign(b=-loans.b)).to_csv("new.csv", index=False)
    recall = metrics.recall_score(new.churn, dendrum.load("m").predict(new), pos_label="bad")
    assert run("evaluate m new.csv --json").json["score"] == pytest.approx(recall)
    assert "threshold is for 'bad'" in run("evaluate m new.csv --positive good").error


@pytest.mark.parametrize("flags", ["--threshold 0.2", "--metric recall", "--rising a"])
def test_the_alphabet_does_not_choose_the_positive_class(run, loans, flags):
    assert "--positive bad or --positive good" in run(f"{FIT} {flags}").error


@pytest.mark.parametrize("model", ["forest", "extra-trees", "tree"])
def test_rising_and_falling_hold_for_the_positive_class(run, loans, model):
    flags = f"--positive bad --rising A --falling 2 --model {model} -o m -q"
    assert run(f"fit churn.csv --target churn {flags}").status == 0
    steps = []
    for column in "ab":
        grid = pd.concat([loans[:20].assign(**{column: x}) for x in np.linspace(-3, 3, 15)])
        steps.append(np.diff(dendrum.load("m").predict_proba(grid)[:, 0].reshape(15, -1), axis=0))
    assert steps[0].min() > -1e-12
    assert steps[0].max() > 0.05
    assert steps[1].max() < 1e-12
