"""load_predictor: the answers of load, from a process that imports little."""

import subprocess
import sys

import numpy as np
import pytest

import dendrum
from tests.storage.models import KINDS, answers, make_table, rows_for

PREDICTING = [kind for kind in KINDS if kind not in ("embedding", "imputer", "selector")]
SERVICE = """
import sys, dendrum
row = {"real": 0.5, "price": None, "town": "Os", "grade": 2, "day": "2020-02-01", "whole": 3}
for path in sys.argv[1:]:
    predictor = dendrum.load_predictor(path)
    assert len(predictor.predict(row)) == 1 and len(predictor.predict([row] * 40)) == 40
    heavy = {"sklearn", "pandas", "pyarrow", "matplotlib"} & sys.modules.keys()
    assert not heavy, (path, heavy)
    assert path != sys.argv[1] or "scipy.sparse" not in sys.modules
"""
COMMAND = """
import sys
from dendrum.cli import main
assert main(["predict", *sys.argv[1:]]) == 0 and "sklearn" not in sys.modules
"""


@pytest.fixture(scope="module")
def files(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    for kind, model in models.items():
        dendrum.save(model, folder / kind)
    return {kind: folder / kind for kind in models}


@pytest.mark.parametrize("kind", PREDICTING)
def test_it_gives_the_bits_of_the_estimator(files, kind):
    model, predictor = dendrum.load(files[kind]), dendrum.load_predictor(files[kind], n_jobs=2)
    table = make_table(seed=5)
    expected = answers(model, table)
    shared = expected.keys() & set(dir(predictor))
    assert "predict" in shared
    assert ("predict_proba" in shared) == hasattr(model, "predict_proba")
    for method in shared:
        found = getattr(predictor, method)(rows_for(model, table))
        found = np.hstack(found) if isinstance(found, list) else found
        assert found.tolist() == expected[method]
    assert predictor.feature_names_in_.tolist() == model.feature_names_in_.tolist()
    assert repr(getattr(predictor, "classes_", None)) == repr(getattr(model, "classes_", None))


def test_a_service_imports_no_heavy_library(files):
    subprocess.run([sys.executable, "-c", SERVICE, *map(files.get, PREDICTING)], check=True)


def test_the_command_does_without_scikit_learn(files, tmp_path):
    make_table().to_csv(data := tmp_path / "new.csv", index=False)
    arguments = [files["search"], data, "-o", tmp_path / "out.csv"]
    subprocess.run([sys.executable, "-c", COMMAND, *arguments], check=True)


def test_what_it_cannot_do_points_to_load(files):
    with pytest.raises(ValueError, match=r"doesn't predict. Use dendrum.load"):
        dendrum.load_predictor(files["embedding"])
    with pytest.raises(AttributeError, match=r"no 'fit'.*dendrum.load gives"):
        dendrum.load_predictor(files["forest_regressor"]).fit([[0]], [0])
