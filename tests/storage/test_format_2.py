"""Model files and pickles that the second release wrote. Never write them again.

format_2/cases.py has what each model was fitted to, and answers.json what it then said.
"""

import gzip
import io
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dendrum
from dendrum.cli import main
from tests.storage.format_2.cases import ask_by_row, ask_fit, ask_predictions
from tests.storage.released.cases import read

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FOLDER = Path(__file__).parent / "format_2"
EXPECTED = json.loads((FOLDER / "answers.json").read_text())
FILES = [kind for kind in EXPECTED if (FOLDER / f"{kind}.dendrum").exists()]
COMMANDS = {
    "command_classes": ["--coverage", "0.6"],
    "command_amounts": ["--coverage", "0.6", "--interval", "spread"],
    "command_linear": [],
    "command_survival": ["--times", "1"],
}


def unpickle(name):
    return pickle.loads(gzip.decompress((FOLDER / f"{name}.pkl.gz").read_bytes()))


def assert_answers(found, expected):
    for name, values in expected.items():
        if np.asarray(values).dtype.kind == "f":
            # NumPy's sums and logarithms may round in another way on another machine.
            np.testing.assert_allclose(found[name], values, rtol=1e-12, atol=1e-14, err_msg=name)
        else:
            assert found[name] == values, name


def assert_as_released(model, kind):
    assert_answers(ask_predictions(model, kind), EXPECTED[kind]["predictions"])
    assert_answers(ask_fit(model, kind), EXPECTED[kind]["fit"])


@pytest.mark.parametrize("kind", FILES)
def test_a_file_opens_whole_and_survives_the_present_format(kind, reload):
    model = dendrum.load(FOLDER / f"{kind}.dendrum")
    assert_as_released(model, kind)
    assert_as_released(reload(model), kind)


@pytest.mark.parametrize("kind", EXPECTED)
def test_a_pickle_opens_whole_and_survives_the_present_format(kind):
    if "imputer" in kind and pd.__version__ < "3":
        pytest.skip("This sample holds a type of pandas 3, which pandas 2 can't unpickle.")
    released = unpickle(kind)
    for model in (released, pickle.loads(pickle.dumps(released))):
        assert_as_released(model, kind)
        assert_answers(ask_by_row(model), EXPECTED[kind]["by_row"])


def test_members_views_curves_and_unfitted_trimmed_or_loaded_models():
    others, rows = unpickle("others"), read("rows.csv")
    assert others["unfitted"].get_params()["n_estimators"] == 7
    member = unpickle("forest_classifier")[1]
    assert (others["member"].predict_proba(rows) == member.predict_proba(rows)).all()
    expected = EXPECTED["tree_regressor"]["predictions"]["predict"]
    assert others["view"].predict(rows).ravel().tolist() == expected
    first, second = unpickle("forest_regressor")[:2]
    assert (
        others["trimmed"].predict(rows) == (first.predict(rows) + second.predict(rows)) / 2
    ).all()
    assert_as_released(others["loaded"], "weighted_forest")
    samples = [drawn.tolist() for drawn in others["mixed_bag"].estimators_samples_]
    assert samples == others["mixed_samples"]
    expected = EXPECTED["survival"]["predictions"]["survival"][0]
    np.testing.assert_allclose(others["curve"]([0.3, 1, 2]), expected)


@pytest.mark.parametrize("kind", [kind for kind in FILES if kind != "embedding"])
def test_a_predictor_gives_the_released_answers(kind):
    predictor = dendrum.load_predictor(FOLDER / f"{kind}.dendrum")
    assert_answers(ask_predictions(predictor, kind), EXPECTED[kind]["predictions"])


@pytest.mark.parametrize("name", COMMANDS)
def test_a_model_of_the_command_line_gives_the_same_answers(name, capsys):
    files = [str(FOLDER / f"{name}.dendrum"), str(FOLDER / "command.csv")]
    assert main(["predict", *files, *COMMANDS[name]]) == 0
    found = pd.read_csv(io.StringIO(capsys.readouterr().out))
    expected = pd.read_csv(FOLDER / f"{name}.csv")
    pd.testing.assert_frame_equal(found[expected.columns], expected)


def test_a_threshold_from_before_pos_label_still_gets_a_report(tmp_path):
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=120)})
    status = ["bad"] * 30 + ["good", "good", "bad"] * 30
    forest = dendrum.RandomForestClassifier(30, threshold=0.3, pos_label="good", oob_score=True)
    forest.set_params(calendar=True).fit(days, status).set_params(pos_label=None)
    dendrum.write_report(forest, days, status, tmp_path / "report.html")
    assert "good" in (tmp_path / "report.html").read_text(encoding="utf-8")
