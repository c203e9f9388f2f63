"""Files of format 1, which every later version must read. Never write them again.

Their models were fitted to training.csv, and answers.json has what they then said of rows.csv.
"""

import io
import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dendrum
from dendrum.cli import main
from dendrum.export import to_matrix
from dendrum.inspection import oob_curve, shap_values
from dendrum.storage import load_with_notes
from tests.reference import model_file
from tests.storage.models import answers

FOLDER = Path(__file__).parent / "format_1"
NOTES = {
    "times": [date(2020, 1, 2), time(3, 4), datetime(2020, 1, 2, tzinfo=UTC), timedelta(1, 2, 3)],
    "numbers": (Decimal("1.50"), -np.inf, np.float32(0.5), range(1, 9, 2)),
    "others": {1: b"\0\xff", "$": {"set"}},
}
ANSWERS = json.loads((FOLDER / "answers.json").read_text())


def read(name):
    # Older pandas may miss the last bit of a long decimal.
    return pd.read_csv(FOLDER / name, parse_dates=["day"], converters={"real": float})


@pytest.fixture(scope="module")
def rows():
    return read("rows.csv")


@pytest.mark.parametrize("kind", ANSWERS)
def test_the_answers_are_the_same(rows, kind):
    found = answers(dendrum.load(FOLDER / f"{kind}.dendrum"), rows)
    for method, expected in ANSWERS[kind].items():
        if method in ("decision_function", "predict_interval"):
            # NumPy's sums may round in another way on another machine.
            np.testing.assert_allclose(found[method], expected, rtol=1e-12)
        else:
            assert found[method] == expected, method


def test_shap_values_need_nothing_but_the_file(rows):
    found = shap_values(dendrum.load(FOLDER / "forest_regressor.dendrum"), rows)
    totals = found.base_values + found.values.sum(axis=1)
    np.testing.assert_allclose(totals, ANSWERS["forest_regressor"]["predict"])


def test_the_seed_still_stands_for_the_same_draw_of_the_rows():
    forest, table = dendrum.load(FOLDER / "forest_regressor.dendrum"), read("training.csv")
    curve = oob_curve(forest, table.drop(columns="value"), table["value"])
    assert curve[-1] == pytest.approx(forest.oob_score_, rel=1e-12)


def test_a_model_of_the_command_line_reads_data_as_its_training_file_was_read(capsys):
    # Nothing in these rows shows that the day comes first, or that the comma is a decimal one.
    assert main(["predict", str(FOLDER / "command.dendrum"), str(FOLDER / "command.csv")]) == 0
    found = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert found["prediction"].tolist() == ["early small", "early large", "late small"]


def test_every_kind_of_value_is_read():
    model, notes = load_with_notes(FOLDER / "values.dendrum")
    assert isinstance(notes.pop("generator"), np.random.Generator)
    assert isinstance(model.random_state, np.random.RandomState)
    assert notes == NOTES
    assert model.predict([[1]]).tolist() == [date(2021, 1, 1)]


def test_the_documented_format_is_enough_to_predict(rows):
    path = FOLDER / "forest_regressor.dendrum"
    state, matrix = model_file.read_state(path), to_matrix(dendrum.load(path), rows)
    found = [model_file.predict(state, row) for row in matrix.tolist()]
    np.testing.assert_allclose(found, ANSWERS["forest_regressor"]["predict"], rtol=1e-14)
