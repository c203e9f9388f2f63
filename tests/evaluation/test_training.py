import numpy as np
import pandas as pd
import pytest

from dendrum import DecisionTreeClassifier
from dendrum.evaluation.cautions import find_cautions
from tests.reference.evaluations import evaluation_of


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.normal(size=300), "b": random.choice(list("pqr"), 300)})
    return frame.assign(y=np.where(frame.a + random.normal(size=300) > 0, "yes", "no"))


def titles(frame, **roles):
    return {caution.title: caution for caution in find_cautions(evaluation_of(frame, **roles))}


def test_each_fold_is_predicted_by_a_model_of_the_other_rows(frame):
    validation = evaluation_of(frame, "tree").validation
    X, y = validation.data.X, frame.y
    assert np.ptp([np.sum(y[fold.rows] == "yes") for fold in validation.folds]) <= 1
    for rows, *_ in validation.folds:
        tree = DecisionTreeClassifier(random_state=0).fit(X.drop(rows), y.drop(rows))
        expected = tree.predict_proba(X.iloc[rows])
        np.testing.assert_array_equal(validation.held_out.values[rows], expected)


@pytest.mark.parametrize("model", ["forest", "tree", "perceptron"])
def test_the_tester_gives_the_held_out_predictions(frame, model):
    validation, rows = evaluation_of(frame, model).validation, np.r_[7, 3, 3, 100:130]
    values = validation.tester(rows)(validation.data.X.iloc[rows])
    np.testing.assert_allclose(values, validation.held_out.values[rows])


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
    assert caution.problem.startswith("“later” alone")


def test_a_leak_in_a_regression_is_named(frame):
    frame = frame.drop(columns="y").assign(price=np.exp(frame.a))
    assert titles(frame)["Possible leak"].problem.startswith("“a” alone")


def test_skewed_and_rare_classes_are_pointed_out(frame):
    found = titles(frame.assign(y=["rare"] * 6 + ["usual"] * 294))
    assert "“rare” has 6 rows (2.0%)" in found["Skewed classes"].problem
    assert "“rare”" in found["Rare classes"].problem


@pytest.mark.parametrize("model", ["forest", "tree", "perceptron"])
def test_copies_are_held_out_together(model):
    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.normal(size=(200, 5))).add_prefix("x")
    noise["y"] = random.choice(["a", "b"], 200)
    found = evaluation_of(pd.concat([noise] * 2), model)
    assert found.predictions.score < 0.62
    assert found.predictions.n_independent == 200
    assert find_cautions(found) == []


def test_two_harmless_duplicates_get_no_warning(frame):
    assert titles(pd.concat([frame, frame[:2]])) == {}


@pytest.mark.parametrize("model", ["forest", "tree"])
@pytest.mark.parametrize("name", ["patient", "code"])
def test_known_and_new_patients_are_both_scored(model, name):
    random = np.random.default_rng(0)
    patients = random.permutation(np.arange(100).repeat(5))
    traits = random.normal(size=(100, 3))[patients] + random.normal(0, 0.02, (500, 3))
    frame = pd.DataFrame(traits).add_prefix("x").assign(**{name: [f"p{n}" for n in patients]})
    found = evaluation_of(frame.assign(y=random.choice(["a", "b"], 100)[patients]), model)
    known, new = found.predictions.score, found.new_groups.validation.predictions.score
    assert new < 0.65 < 0.9 < known
    (caution,) = find_cautions(found)
    assert caution.serious
    assert f"{known:.1%} for known ones" in caution.problem
    assert f"{new:.1%} for new ones" in caution.problem


@pytest.fixture
def counts():
    """Survival is 10%, 30%, 70% and 90% in four cells of 200, so the best accuracy is 80%."""
    cells = pd.DataFrame({"deck": list("aabbccdd"), "n": [180, 20, 140, 60, 60, 140, 20, 180]})
    return cells.assign(y=["no", "yes"] * 4)


@pytest.mark.parametrize("model", ["forest", "tree"])
def test_a_table_of_counts_is_scored_on_the_cases_that_it_counts(counts, model):
    predictions = evaluation_of(counts, model, weights="n").predictions
    assert predictions.score == pytest.approx(0.8)
    assert predictions.interval == pytest.approx((0.77, 0.83), abs=0.005)


def test_a_table_of_shares_gets_no_score(counts):
    found = evaluation_of(counts.assign(n=counts.n / 800), weights="n")
    assert not found.has_scores
    assert [caution.kind for caution in find_cautions(found)] == ["no_score"]
