"""Small jobs that between them call every kernel, with every type of argument that it takes.

A wheel ships the machine code that `run_common` needs, and ``dendrum compile`` runs `run_rare` too.
Kernels are compiled by the types of their arguments, so a few rows stand for any table.
"""

import io
import pickle
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.base import is_classifier
from sklearn.inspection import partial_dependence

import dendrum
from dendrum import inspection
from dendrum.cli import main

_N_ROWS = 200


def run_common() -> None:
    """Use each kind of model with its default criterion, on dense tables."""
    with _scratch_folder() as folder:
        for model in _tree_models():
            for X in _dense_tables():
                _fit_and_use(model, X, folder)
        _fit_linear_models(_dense_tables()[0])
        for X in _dense_tables():
            _fit_family(X)
        X = _dense_tables()[0]
        partial_dependence(dendrum.DecisionTreeRegressor().fit(X, X[:, 0]), X, [0])
        for target in ("label", "amount"):
            _run_commands(folder, target)


def run_rare() -> None:
    """Use the other criteria, and sparse tables."""
    sparse = csr_array(_dense_tables()[0])
    with _scratch_folder() as folder:
        for model in _tree_models():
            others = ["entropy"] if is_classifier(model) else ["poisson", "absolute_error"]
            for criterion in [model.criterion, *others]:
                for X in [*_dense_tables(), sparse]:
                    _fit_and_use(model.set_params(criterion=criterion), X, folder)
        _fit_linear_models(sparse)


def _tree_models() -> list[Any]:
    return [
        dendrum.RandomForestClassifier(20, oob_score=True, random_state=0),
        dendrum.RandomForestRegressor(20, oob_score=True, random_state=0),
        dendrum.ExtraTreesClassifier(3, random_state=0),
        dendrum.ExtraTreesRegressor(3, random_state=0),
        dendrum.DecisionTreeClassifier(ccp_alpha=1e-3, random_state=0),
        dendrum.DecisionTreeRegressor(ccp_alpha=1e-3, random_state=0),
        dendrum.QuantileForestRegressor(3, random_state=0),
    ]


def _frame() -> pd.DataFrame:
    """Numbers, one column of them with gaps, a category, and a target of each kind."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(_N_ROWS, 3)), columns=["a", "b", "c"])
    frame["town"] = random.choice(["Bonn", "Jena", "Kiel", "Ulm"], _N_ROWS)
    frame["amount"] = np.exp(frame["a"] + random.normal(size=_N_ROWS))
    frame["label"] = np.array(["low", "middle", "high"])[np.digitize(frame["amount"], [0.5, 2])]
    frame.loc[::10, "b"] = np.nan
    return frame


def _dense_tables() -> list[Any]:
    numbers = np.random.default_rng(1).normal(size=(_N_ROWS, 4))
    return [numbers, numbers.astype(np.float32), _frame().drop(columns=["amount", "label"])]


def _fit_and_use(model: Any, X: Any, folder: Path) -> None:
    y = _frame()["label" if is_classifier(model) else "amount"]
    model.fit(X, y, sample_weight=np.arange(1, _N_ROWS + 1))
    model.fit(X, y)
    dendrum.save(model, folder / "model.dendrum")
    for each in (model, dendrum.load(folder / "model.dendrum"), pickle.loads(pickle.dumps(model))):
        for rows in (X[:1], X):
            each.predict(rows)
            each.apply(rows)
        each.decision_path(X[:1])
        _ = each.feature_importances_
        inspection.shap_values(each, X[:2])
    if getattr(model, "oob_score", False):
        inspection.oob_importance(model, X, y, random_state=0)


def _fit_family(X: Any) -> None:
    y = np.c_[np.arange(_N_ROWS) % 2, _frame()["amount"]]
    survival = dendrum.RandomSurvivalForest(20, oob_score=True, random_state=0).fit(X, y)
    inspection.oob_importance(survival, X, y)
    isolation = dendrum.IsolationForest(n_estimators=3, random_state=0).fit(X)
    imputer = dendrum.ForestImputer({"n_estimators": 3}, donors=2, random_state=0).fit(X)
    for rows in (X[:1], X):
        survival.predict_survival_function(rows)
        isolation.explain(rows)
        imputer.transform(rows)


def _fit_linear_models(X: Any) -> None:
    for model in (dendrum.Perceptron(epochs=2), dendrum.Adaline(epochs=2, batch_size=8)):
        model.fit(X, _frame()["label"]).predict(X)


def _run_commands(folder: Path, target: str) -> None:
    data, model, report = (folder / name for name in ("data.csv", "model.dendrum", "report.html"))
    _frame().to_csv(data, index=False)
    for command in (
        ["fit", data, "--target", target, "--trees", 20, "-o", model, "--report", report],
        ["predict", model, data, "--coverage", 0.8],
        ["evaluate", model, data],
    ):
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
            status = main([*map(str, command), "--quiet"])
        if status == 130:
            raise KeyboardInterrupt
        if status:
            raise RuntimeError(f"`dendrum {command[0]}` failed. {errors.getvalue()}")


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """A folder for the jobs' files. Warnings about their made-up data would concern nobody."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        yield Path(folder)
