"""predict --reasons."""

import re

import numpy as np
import pandas as pd
import pytest

import dendrum
from dendrum.cli import reasons
from dendrum.inspection import shap_values


def test_a_case_worked_by_hand(run):
    X = pd.DataFrame({"=town": ["Ulm", "Ulm", "Jena", "Jena"], "size": [0.5, 1234567.0] * 2})
    X["same"] = 7
    dendrum.save(dendrum.DecisionTreeRegressor().fit(X, [0, 3, 5000, 5003]), "model")
    X.to_csv("new.csv", index=False)
    result = run("predict model new.csv --reasons 9")
    assert result.out.splitlines()[:3] == [
        "prediction,reason_1,reason_2,reason_3",
        "0.0,'=town = Ulm (-2500),size = 0.5 (-1.5),",
        "3.0,'=town = Ulm (-2500),size = 1234567 (+1.5),",
    ]
    assert "has 3 columns" in result.err


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (dendrum.RandomForestClassifier(10, random_state=0), "species"),
        (
            dendrum.RandomForestClassifier(10, threshold=0.1, pos_label="male", random_state=0),
            "sex",
        ),
        (dendrum.AutoForestClassifier(random_state=0), "species"),
        (dendrum.AutoForestRegressor(random_state=0), "year"),
    ],
)
def test_they_are_the_largest_shap_values_of_the_prediction(
    run, penguins, monkeypatch, model, target
):
    monkeypatch.setattr(reasons, "_BLOCK_CELLS", 200)
    known = penguins.dropna(subset=target)[::3]
    dendrum.save(model.fit(known.drop(columns=target), known[target]), "model")
    new = penguins[3::20]
    new.to_csv("new.csv", index=False)
    frame, found = run("predict model new.csv --reasons 2").frame, shap_values(model, new)
    assert list(frame)[-2:] == ["reason_1", "reason_2"]
    for row, label in enumerate(frame.prediction):
        pushes = found.to_frame(None if target == "year" else label).iloc[row]
        for cell, name in zip(frame.iloc[row, -2:], pushes.abs().nlargest(2).index, strict=True):
            column, value, push = re.fullmatch(r"(\w+) = (.+) \((.+)\)", cell).groups()
            given = new[name].iloc[row]
            assert column == name
            assert value == ("missing" if pd.isna(given) else str(given).removesuffix(".0"))
            np.testing.assert_allclose(float(push), pushes[name], rtol=5e-3)


def test_refusals(run):
    run("fit penguins.csv --target species --model perceptron --epochs 2 -o model")
    assert "needs a tree or a forest" in run("predict model penguins.csv --reasons 1").error
    assert "at least 1" in run("predict model penguins.csv --reasons 0").error
