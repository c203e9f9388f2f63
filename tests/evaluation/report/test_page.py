import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix

from dendrum.evaluation.intervals import find_coverages
from dendrum.evaluation.report import growth, reliance
from dendrum.evaluation.report.charts import number_axis
from dendrum.evaluation.report.classes import confusion, reliability
from dendrum.evaluation.report.misses import worst_misses
from dendrum.evaluation.report.page import render_report
from dendrum.inspection import oob_curve
from tests.reference.evaluations import classes, evaluation_of

MARKUP = "<script>alert(1)</script> {{ 7*7 }} \"'><img src=x> 名前"


class Page(HTMLParser):
    def __init__(self, evaluation):
        super().__init__()
        self.tags, self.text = set(), ""
        self.source = render_report(evaluation).html
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *(name for name, _ in attributes)}

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def frame(random):
    frame = pd.DataFrame(random.uniform(size=(600, 2)), columns=["signal", "noise"])
    frame["kind"] = random.choice(["low", "high", None], 600)
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 300, 600), "D")
    # With a trend, the model would rightly be scored on later rows, and not out of bag.
    lift = frame.kind.eq("high") + 1.0 * frame.day.dt.month.between(3, 5)
    return frame.assign(y=4 * frame.signal + lift + random.normal(0, 0.3, 600))


@pytest.mark.parametrize(
    ("model", "n_classes", "section"),
    [
        ("forest", 2, "calibration chart"),
        ("extra-trees", 30, "Of 30 classes"),
        ("perceptron", 2, "learning curve"),
        ("adaline", 3, "no calibration"),
        ("forest", 0, "Held the truth"),
        ("tree", 0, "residuals"),
    ],
)
def test_every_kind_of_page_is_whole_offline_and_only_text(frame, model, n_classes, section):
    if n_classes:
        frame["y"] = pd.qcut(frame.y, n_classes, [f"c{c} {MARKUP}" for c in range(n_classes)])
    frame["kind"] = frame.kind.replace("high", MARKUP)
    evaluation = evaluation_of(frame.rename(columns={"signal": MARKUP, "y": f"y {MARKUP}"}), model)
    page = Page(evaluation)
    assert section in page.text
    assert f"relies most on “{MARKUP}”" in page.text
    assert format(evaluation.predictions.score, ".1%" if n_classes else ".3f") in page.text
    assert page.tags.isdisjoint({"script", "img", "link", "src"})
    assert not re.search(r"https?:|url\(|\bnan\b|\binf\b", page.source)
    assert page.source == Page(evaluation).source


@pytest.mark.parametrize("model", ["forest", "tree", "adaline"])
@pytest.mark.parametrize("x", [[1, 2], [5] * 12, [None, 1, None, 1]])
def test_the_least_tables_get_a_page(model, x):
    frame = pd.DataFrame({"x": x, "y": ["a", "b"] * (len(x) // 2)})
    assert "Little data" in Page(evaluation_of(frame, model)).text


def test_the_verdict_follows_the_evidence(frame, random):
    assert "The model predicts very well." in Page(evaluation_of(frame)).text
    assert "no better than" in Page(evaluation_of(frame.assign(y=random.normal(size=600)))).text
    assert "too good to be true" in Page(evaluation_of(frame.assign(noise=frame.y * 1.2))).text


@pytest.mark.parametrize("model", ["forest", "tree"])
def test_importance_and_effects_find_what_was_planted(frame, random, model):
    evaluation = evaluation_of(frame, model)
    found = reliance.importance(evaluation, random)
    assert [column.name for column in found.columns][::3] == ["signal", "noise"]
    assert found.columns[-1].share < 0.01
    kind = next(column for column in found.columns if column.name == "kind")
    levels = dict(reliance.effects(evaluation, [kind], random)[0].levels)
    assert levels["high"] - levels["low"] == pytest.approx(1, abs=0.25)
    assert levels["(missing)"] == pytest.approx(levels["low"], abs=0.2)


def test_sampling_is_admitted(frame, monkeypatch):
    monkeypatch.setattr(reliance, "_SHUFFLED_ROWS", 200)
    monkeypatch.setattr(reliance, "_MOST_CANDIDATES", 2)
    text = Page(evaluation_of(frame.assign(y=frame.y > 3), "adaline")).text
    assert "sample of 200 rows" in text
    assert "only the 2 that" in text
    assert "relies most on “signal”" in text


def test_the_curve_is_out_of_bag_and_the_intervals_hold(frame, random):
    evaluation = evaluation_of(frame)
    curve, coverages = growth.growth_curve(evaluation, random), find_coverages(evaluation, random)
    expected = oob_curve(evaluation.model, evaluation.data.X, evaluation.data.truth.targets)
    assert [curve.halfway, curve.final] == pytest.approx(expected[[49, 99]])
    assert [c.achieved for c in coverages] == pytest.approx([0.5, 0.8, 0.9, 0.95], abs=0.08)


def test_the_matrix_counts_held_out_answers_and_a_planted_slip_stands_out(frame):
    frame["y"] = pd.qcut(frame.y, 3, list("abc"))
    row = frame.signal.where(frame.kind == "high").idxmax()
    frame.loc[row, "y"] = "a"
    evaluation = evaluation_of(frame)
    said = evaluation.model.classes_[evaluation.model.oob_decision_function_.argmax(axis=1)]
    assert confusion(evaluation.predictions).counts == confusion_matrix(frame.y, said).tolist()
    misses = {miss.place: miss.figures for miss in worst_misses(evaluation, [])[:3]}
    assert (misses[row + 2]["Actual"], misses[row + 2]["Predicted"]) == ("a", "c")


def test_calibration_sees_overconfidence_in_a_rare_class(random):
    chances = np.r_[np.zeros(19_000), random.random(1000)]
    draws = random.random(20_000)
    sound, cocky = (
        reliability(classes((draws < true) * 1, chances)) for true in (chances, chances / 2)
    )
    assert sound.gap < 0.03 < 0.08 < cocky.gap


@pytest.mark.parametrize("values", [[0, 0], [3, 3], [-1e-9, 4e-9], [1e12, 1e12 + 7], [1990, 2024]])
def test_an_axis_holds_its_values_and_tells_its_ticks_apart(values):
    axis = number_axis("", values)
    assert all(0 <= place <= 100 for place in axis.place(values))
    assert 2 <= len(set(axis.labels.values())) == len(axis.labels) <= 6


@pytest.mark.parametrize("repeats", [1, 3])
def test_no_identifier_is_shown(frame, repeats):
    addresses = [f"p{row // repeats}@clinic.example" for row in range(len(frame))]
    frame = frame.assign(y=(frame.y + np.arange(len(frame)) // repeats % 2) > 4)
    frame.insert(0, "contact", addresses)
    assert "@clinic" not in Page(evaluation_of(frame)).source


def test_the_page_goes_by_the_chosen_metric(frame):
    # A few wild rows, which only "noise" tells, hold nearly all of the squared error.
    frame["y"] += 25 * (frame.noise > 0.98)
    usual, chosen = (Page(evaluation_of(frame, metric=name)).text for name in ("rmse", "mae"))
    assert "its root mean square error was" in usual
    assert "relies most on “noise”" in usual
    assert "Always answering the median" in chosen
    assert "relies most on “signal”" in chosen
