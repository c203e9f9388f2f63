import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline

import dendrum

PENGUINS = pd.read_csv(Path(__file__).parents[3] / "examples" / "penguins.csv")
X, Y = PENGUINS.drop(columns="species"), PENGUINS["species"]


@pytest.fixture
def report(tmp_path):
    def write(model, X, y, **extra):
        dendrum.write_report(model, X, y, tmp_path / "report.html", **extra)
        return re.sub(
            r"<style>.*</style>|<[^>]*>",
            "",
            (tmp_path / "report.html").read_text("utf-8"),
            flags=re.S,
        )

    return write


@pytest.mark.parametrize("decision", [{}, {"calibrate": True, "threshold": 0.1}])
def test_a_forest_is_scored_on_its_own_out_of_bag_rows(report, tmp_path, decision):
    y = (X["year"] > 2007).rename("late")
    table = X.drop(columns="year")
    forest = dendrum.RandomForestClassifier(30, oob_score=True, random_state=0, **decision)
    page = report(forest.fit(table, y), table, y)
    assert re.search(rf"rows that it got right.\s*{forest.oob_score_:.1%}", page)
    assert "Predicting late" in page
    assert "--" not in page
    dendrum.save(forest, tmp_path / "model.dendrum")
    assert report(dendrum.load(tmp_path / "model.dendrum"), table, y) == page


def test_weights_groups_and_a_regression(report):
    known = PENGUINS.dropna(subset="body_mass_g")
    table, y = known.drop(columns="body_mass_g"), known["body_mass_g"]
    extra = {"sample_weight": np.arange(len(y)) % 3, "groups": np.arange(len(y)) // 2}
    forest = dendrum.RandomForestRegressor(30, oob_score=True, random_state=0)
    page = report(forest.fit(table, y, **extra), table, y, **extra)
    assert f"{forest.oob_score_:.3f}" in page
    assert "were kept together" in page
    assert "Untested rows" not in page


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model", [dendrum.DecisionTreeClassifier(), dendrum.ExtraTreesClassifier(5), dendrum.Adaline()]
)
def test_other_models_are_cross_validated(report, model):
    rows, _ = load_iris(return_X_y=True)
    noise = np.random.default_rng(0).integers(2, size=len(rows))
    page = report(model.fit(rows, noise), rows, noise)
    assert "5-fold cross-validation" in page
    assert float(re.search(r"right ([\d.]+)% of the time", page)[1]) < 70


def test_what_is_refused_writes_nothing(report, tmp_path):
    forest = dendrum.RandomForestClassifier(5).fit(X, Y)
    with pytest.raises(ValueError, match="same training rows"):
        report(forest, X[:100], Y[:100].where(Y.index[:100] % 2 == 0, "Gentoo"))
    with pytest.raises(TypeError, match="last step"):
        report(make_pipeline(forest), X, Y)
    assert not list(tmp_path.iterdir())
