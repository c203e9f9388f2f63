"""Pickles and model files that the first release wrote. Never write them again.

released/cases.py has what each model was fitted to, and answers.json what it then said.
"""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest

import dendrum
from dendrum.inspection import oob_curve
from tests.storage.models import answers
from tests.storage.released.cases import fit_arguments, read

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")

FOLDER = Path(__file__).parent / "released"
EXPECTED = json.loads((FOLDER / "answers.json").read_text())
FILES = sorted(path.stem for path in FOLDER.glob("*.dendrum") if path.stem in EXPECTED)
ROWS, ARGUMENTS = read("rows.csv"), fit_arguments()


def unpickle(name):
    return pickle.loads((FOLDER / f"{name}.pkl").read_bytes())


def assert_as_released(model, kind, samples=True):
    expected, found = EXPECTED[kind], answers(model, ROWS)
    for method, values in expected["answers"].items():
        if method in ("decision_function", "predict_interval"):
            # NumPy's sums may round in another way on another machine.
            np.testing.assert_allclose(found[method], values, rtol=1e-12)
        else:
            assert found[method] == values, method
    ensemble = getattr(model, "best_estimator_", model)
    if "oob_curve" in expected:
        assert ensemble.oob_score_ == expected["oob_score"]
        curve = oob_curve(model, **ARGUMENTS[kind])
        np.testing.assert_allclose(curve, expected["oob_curve"], rtol=1e-12, atol=1e-14)
    if samples and "samples" in expected:
        assert [rows.tolist() for rows in ensemble.estimators_samples_] == expected["samples"]


@pytest.mark.parametrize("kind", EXPECTED)
def test_a_pickle_opens_whole_and_survives_the_new_formats(kind, reload):
    model = unpickle(kind)
    assert_as_released(model, kind)
    assert_as_released(pickle.loads(pickle.dumps(model)), kind)
    if kind not in ("foreign_bag", "own_forest"):
        assert_as_released(reload(model), kind, samples=False)


@pytest.mark.parametrize("kind", FILES)
def test_a_file_is_migrated_with_its_out_of_bag_rows(kind, reload):
    model = dendrum.load(FOLDER / f"{kind}.dendrum").set_params(max_samples=0.3)
    assert_as_released(model, kind, samples=False)
    assert_as_released(reload(model), kind, samples=False)


@pytest.mark.parametrize("kind", ["weighted_forest", "subsample_forest", "bagging_regressor"])
def test_a_warm_start_goes_on_with_the_draw_that_was_saved(kind):
    for model in (unpickle(kind), dendrum.load(FOLDER / f"{kind}.dendrum")):
        n_members = len(model)
        model.set_params(warm_start=True, oob_score=False, n_estimators=n_members + 1)
        samples = model.fit(**ARGUMENTS[kind]).estimators_samples_
        assert [rows.tolist() for rows in samples[:n_members]] == EXPECTED[kind]["samples"]


def test_parameters_changed_before_saving_give_no_false_out_of_bag_rows():
    forest = dendrum.load(FOLDER / "changed_after_fit.dendrum")
    with pytest.raises(ValueError, match="changed between its fit and saving"):
        oob_curve(forest, **ARGUMENTS["forest_regressor"])
    with pytest.raises(ValueError, match="no telling which rows"):
        forest.set_params(warm_start=True, n_estimators=8).fit(**ARGUMENTS["forest_regressor"])


def test_members_views_and_unfitted_trimmed_or_loaded_models():
    others, own = unpickle("others"), unpickle("own_forest")
    assert (own.note, own._secret, own.size) == ("kept", 7, 6)
    assert others["unfitted"].get_params() == dendrum.RandomForestClassifier(7).get_params()
    member = unpickle("forest_classifier")[1]
    assert (others["member"].predict_proba(ROWS) == member.predict_proba(ROWS)).all()
    expected = EXPECTED["tree_regressor"]["answers"]["predict"]
    assert others["view"].predict(ROWS).ravel().tolist() == expected
    trees = unpickle("quantile_forest")[:2]
    mean = (trees[0].predict(ROWS) + trees[1].predict(ROWS)) / 2
    assert (others["trimmed"].predict(ROWS, "mean") == mean).all()
    assert_as_released(others["loaded"], "weighted_forest", samples=False)
    assert_as_released(others["loaded_bag"], "bagging_regressor", samples=False)
    assert_as_released(joblib.load(FOLDER / "quantile_forest.joblib"), "quantile_forest")


def test_a_fresh_process_needs_no_import():
    code = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb')).oob_score_)"
    command = [sys.executable, "-c", code, FOLDER / "quantile_forest.pkl"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert float(printed) == EXPECTED["quantile_forest"]["oob_score"]
