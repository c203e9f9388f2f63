"""What a wheel ships, and what `dendrum compile` builds, must leave nothing for users to compile.

Each check has a process of its own, in which no other test has loaded a kernel.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numba.core.dispatcher import Dispatcher
from scipy import sparse
from sklearn.base import is_classifier

import dendrum
from dendrum import inspection
from dendrum.cli import main, workload
from dendrum.engine.criteria.table import criterion_names

ROOT = Path(__file__).parents[2]
PENGUINS = ROOT / "examples" / "penguins.csv"


def kernels_in_use():
    modules = [module for name, module in sys.modules.items() if name.startswith("dendrum.")]
    kernels = [k for module in modules for k in vars(module).values() if isinstance(k, Dispatcher)]
    return {(kernel.py_func.__name__, types) for kernel in kernels for types in kernel.signatures}


def tables():
    frame = pd.read_csv(PENGUINS).drop(columns="species")
    numbers = frame.select_dtypes("number").fillna(0).to_numpy(copy=True)
    frozen = numbers.copy()
    frozen.flags.writeable = False
    strided = numbers.repeat(2, axis=1)[:, ::2]
    arrays = np.asfortranarray(numbers, np.float32), numbers.astype(int), frozen, strided
    return [frame, *arrays, sparse.csr_matrix(numbers)]


def use_the_defaults(folder):
    labels, amounts = pd.read_csv(PENGUINS)["species"], pd.Series(np.arange(344.0))
    for X in tables():
        for model in (
            dendrum.RandomForestClassifier(10, oob_score=True, class_weight="balanced", n_jobs=2),
            dendrum.RandomForestRegressor(10, oob_score=True),
            dendrum.RandomForestClassifier(2, criterion="entropy"),
            dendrum.ExtraTreesClassifier(2),
            dendrum.BaggingRegressor(n_estimators=2),
            dendrum.QuantileForestRegressor(2),
            dendrum.IsolationForest(n_estimators=2),
        ):
            model.fit(X, labels if is_classifier(model) else amounts)
            dendrum.save(model, folder / "model.dendrum")
            for rows in (X, X[:1]):
                model.predict(rows)
                dendrum.load(folder / "model.dendrum").predict(rows)
    X = tables()[0]
    for y in (np.arange(344) % 2, np.arange(344) % 100, np.c_[labels, labels]):
        forest = dendrum.RandomForestClassifier(3).fit(X, y)
        inspection.shap_values(forest, X[:3])
        inspection.neighbors(forest, X, X[:3])
    # So few features in each split call for the column-wise search.
    dendrum.ExtraTreesRegressor(2, max_features=1).fit(np.eye(344), amounts)
    dendrum.RandomSurvivalForest(2).fit(X, np.c_[np.arange(344) % 2, amounts + 1]).predict(X)
    dendrum.ForestImputer({"n_estimators": 2}, donors=2).fit_transform(X)
    dendrum.AutoForestClassifier().fit(X, labels).predict(X)
    for name in ("perceptron", "adaline"):
        assert main(["fit", str(PENGUINS), "--target", "species", "--model", name]) == 0
    for target in ("species", "body_mass_g"):
        model, report = folder / "model.dendrum", folder / "report.html"
        for command in (
            ["fit", PENGUINS, "--target", target, "--trees", 20, "-o", model, "--report", report],
            ["predict", model, PENGUINS, "--coverage", 0.8, "-o", folder / "predictions.csv"],
        ):
            assert main(list(map(str, command))) == 0


def use_the_other_criteria_and_sparse_tables():
    for task, kinds in {
        "classification": [dendrum.RandomForestClassifier, dendrum.ExtraTreesClassifier],
        "regression": [dendrum.RandomForestRegressor, dendrum.QuantileForestRegressor],
    }.items():
        for X in (tables()[0], sparse.csc_matrix(np.eye(344))):
            for model in [kind(2, criterion=c) for kind in kinds for c in criterion_names(task)]:
                model.fit(X, np.arange(344) % 3).predict(X)


def check_the_wheel(folder):
    workload.run_common()
    shipped = kernels_in_use()
    use_the_defaults(folder)
    assert not (missing := kernels_in_use() - shipped), f"run_common lacks {missing}"


def check_the_command(folder):
    assert main(["compile"]) == 0
    compiled = kernels_in_use()
    use_the_defaults(folder)
    use_the_other_criteria_and_sparse_tables()
    assert not (missing := kernels_in_use() - compiled), f"run_rare lacks {missing}"


@pytest.mark.parametrize(
    "check", ["check_the_wheel", pytest.param("check_the_command", marks=pytest.mark.slow)]
)
def test_ordinary_use_needs_no_further_kernel(check, tmp_path):
    code = f"from tests.cli.test_compile import *; {check}(Path(sys.argv[1]))"
    command = [sys.executable, "-c", code, tmp_path]
    done = subprocess.run(command, cwd=ROOT, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr


def test_a_build_needs_only_the_packages_that_the_backend_asks_for():
    # Otherwise a wheel would be built without its kernels, and pip would hide the warning.
    code = """
import sys

class Absent:
    def find_spec(self, name, *_):
        if name in ("jinja2", "matplotlib", "pandas", "pyarrow", "python_calamine", "rich"):
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Absent())
from dendrum.cli.workload import run_common
run_common()
"""
    done = subprocess.run([sys.executable, "-c", code], text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
