import numpy as np
import pandas as pd
import pytest

from dendrum import DecisionTreeClassifier
from dendrum.evaluation.cautions import find_cautions
from tests.reference.studies import study_of


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.normal(size=300), "b": random.choice(list("pqr"), 300)})
    return frame.assign(y=np.where(frame.a + random.normal(size=300) > 0, "yes", "no"))


def titles(frame, **roles):
    return {caution.title: caution for caution in find_cautions(study_of(frame, **roles))}


def test_each_fold_is_predicted_by_a_model_of_the_other_rows(frame):
    study = study_of(frame, "tree")
    X, y = study.dataset.X, study.dataset.y
    assert np.ptp(pd.crosstab(study.folds, y), axis=0).max() <= 1
    for fold in range(5):
        own = study.folds == fold
        tree = DecisionTreeClassifier(random_state=0).fit(X[~own], y[~own])
        np.testing.assert_array_equal(study.held_out.values[own], tree.predict_proba(X[own]))


@pytest.mark.parametrize("model", ["forest", "tree", "perceptron"])
def test_the_tester_gives_the_held_out_predictions(frame, model):
    study, rows = study_of(frame, model), np.array([7, 3, 3, *range(100, 130)])
    values = study.tester(rows)(study.dataset.encoded[1][rows])
    np.testing.assert_allclose(values, study.held_out.values[rows])


def test_a_sound_table_has_no_warning(frame):
    assert titles(frame) == {}


@pytest.mark.parametrize(
    "leak",
    [
        lambda yes, noise: np.where(yes, "paid", "unpaid"),
        lambda yes, noise: yes + noise / 10,
        lambda yes, noise: np.where(yes, noise, np.nan),
    ],
)
def test_a_leak_is_named(frame, leak):
    frame.insert(0, "later", leak(frame.y == "yes", np.random.default_rng(1).normal(size=300)))
    caution = titles(frame)["Possible leak"]
    assert caution.serious
    assert caution.text.startswith("“later” alone")


def test_a_leak_in_a_regression_is_named(frame):
    frame = frame.drop(columns="y").assign(price=np.exp(frame.a))
    assert titles(frame)["Possible leak"].text.startswith("“a” alone")


def test_copies_are_serious_but_no_leak_and_groups_cure_them(frame):
    frame.insert(0, "family", np.arange(300) * 7 % 300)
    copied = pd.concat([frame, frame[:150]])
    (caution,) = titles(copied).values()
    assert caution.serious
    assert caution.text.startswith("150 rows (33.3%)")
    assert "line 302" in caution.text
    assert titles(copied, groups="family") == {}


def test_columns_of_few_values_may_repeat(frame):
    assert not titles(frame.drop(columns="a"))["Duplicate rows"].serious


def test_skewed_and_rare_classes_are_pointed_out(frame):
    found = titles(frame.assign(y=["rare"] * 6 + ["usual"] * 294))
    assert "“rare” has 6 rows (2.0%)" in found["Skewed classes"].text
    assert "“rare”" in found["Rare classes"].text


def test_duplicates_that_add_little_to_the_score_are_not_serious():
    x = np.random.default_rng(0).normal(size=(20_000, 2))
    frame = pd.DataFrame({"a": x[:, 0], "y": np.where(x[:, 0] + x[:, 1] / 20 > 0, "yes", "no")})
    assert not titles(pd.concat([frame, frame[:4000]]))["Duplicate rows"].serious
