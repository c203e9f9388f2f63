"""Copies of rows are held out together, and ties that are only chance are not."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from dendrum import BaggingClassifier, RandomForestClassifier, load, save
from dendrum.fitting.ties import read_ties
from dendrum.inspection import oob_curve

RANDOM = np.random.default_rng(0)
FINE, COIN = RANDOM.normal(size=(200, 5)), RANDOM.integers(2, size=200)
TWICE = RANDOM.permutation(400) % 200
COARSE = RANDOM.integers(3, size=(400, 5))
RELATED = COARSE[:, :1] + (RANDOM.random((400, 20)) < 0.05)
CELLS, OUTCOMES = np.repeat(np.arange(30), 2)[:, None], np.tile([0, 1], 30)


@pytest.mark.parametrize(
    ("matrix", "targets", "weights", "expected"),
    [
        (FINE, COIN, None, "apart"),
        (FINE[TWICE], COIN[TWICE], None, "together"),
        (FINE[TWICE, :1], COIN[TWICE], None, "together"),
        (sparse.csr_array(FINE[TWICE]), COIN[TWICE], None, "together"),
        (np.where(FINE > 1, np.nan, FINE)[TWICE], COIN[TWICE], None, "together"),
        (np.tile(FINE, (2, 1)), np.tile(COIN, 2), np.repeat([1.0, 0.0], 200), "apart"),
        (FINE * (np.arange(200) > 60)[:, None], COIN * 0, None, "apart"),
        (COARSE, COARSE[:, 0], None, "apart"),
        (RELATED, COARSE[:, 0], None, "apart"),
        (COARSE, COIN[TWICE], RANDOM.integers(1, 99, 400) * 1.0, "cells"),
        (CELLS, OUTCOMES, RANDOM.integers(1, 99, 60) * 1.0, "counts"),
        (CELLS % 5, OUTCOMES, RANDOM.integers(1, 99, 60) * 1.0, "counts"),
        (FINE[CELLS[:, 0]], OUTCOMES, RANDOM.random(60), "together"),
    ],
)
def test_what_ties_mean(matrix, targets, weights, expected):
    assert read_ties(matrix, targets[:, None], weights, classify=True) == expected


@pytest.mark.parametrize("model", [RandomForestClassifier(), BaggingClassifier(n_estimators=30)])
def test_copies_of_noise_score_as_noise_does_and_a_saved_model_knows_their_draw(model, tmp_path):
    table = pd.DataFrame(FINE).add_prefix("x").assign(letter=list("ab") * 100).iloc[TWICE]
    model.set_params(oob_score=True, random_state=0).fit(table, COIN[TWICE])
    assert model.oob_score_ == pytest.approx(0.5, abs=0.12)
    save(model, tmp_path / "model")
    assert oob_curve(load(tmp_path / "model"), table, COIN[TWICE])[-1] == model.oob_score_


def test_a_very_common_row_is_drawn_row_by_row_among_copies():
    rows, labels = np.r_[FINE[TWICE], np.full((100, 5), 0.1)], np.r_[COIN[TWICE] * 0, [1] * 100]
    forest = RandomForestClassifier(20, random_state=0).fit(rows, labels)
    assert forest.predict_proba(rows[-1:])[0, 1] == 1
