"""Small jobs that between them call every kernel, with every type of argument that it takes.

A wheel ships the machine code that `run_common` needs, and ``dendrum compile`` runs `run_rare` too.
Kernels are compiled by the types of their arguments, so a few rows stand for any table. The jobs
use no data frame, so that building a wheel needn't install pandas.
"""

import pickle
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, is_classifier
from sklearn.inspection import partial_dependence

import dendrum
from dendrum import inspection

_N_ROWS = 200
_RANDOM = np.random.default_rng(0)
_NUMBERS = _RANDOM.normal(size=(_N_ROWS, 4))
_AMOUNTS = np.exp(_NUMBERS[:, 0] + _RANDOM.normal(size=_N_ROWS))
_LABELS = np.digitize(_AMOUNTS, [0.5, 2])
# The first column has gaps, and the second holds the levels of a category.
_MIXED = np.c_[np.where(_NUMBERS[:, 1] > 1, np.nan, _NUMBERS[:, 0]), np.arange(_N_ROWS) % 4]
_DENSE_TABLES = [(_NUMBERS, None), (_NUMBERS.astype(np.float32), None), (_MIXED, [1])]
# Without all these empty columns, a fit would treat the matrix as a dense one.
_SPARSE = csr_array(np.pad(_NUMBERS, [(0, 0), (0, 500)]))


def run_common() -> None:
    """Use each kind of model with its default criterion. No trees grow on sparse codes."""
    with _scratch_folder() as folder:
        for X, categories in _DENSE_TABLES:
            for model in _tree_models():
                _fit_and_use(model.set_params(categorical_features=categories), X, folder)
            _fit_family(X)
        # One-hot columns come as a sparse matrix, which is mostly full enough for dense codes.
        narrow, wide = csr_array(_NUMBERS), csr_array(_NUMBERS)
        wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
        _fit_and_use(_tree_models()[0], narrow, folder)
        for X in (_NUMBERS, narrow, wide):
            _fit_linear_models(X)
        tree = dendrum.DecisionTreeRegressor(random_state=0).fit(_NUMBERS, _AMOUNTS)
        partial_dependence(tree, _NUMBERS, [0], method="recursion")


def run_rare() -> None:
    """Use the other criteria, and tables that are nearly all zeros."""
    with _scratch_folder() as folder:
        for model in _tree_models():
            others = ["entropy"] if is_classifier(model) else ["poisson", "absolute_error"]
            for criterion in [model.criterion, *others]:
                for X, categories in [*_DENSE_TABLES, (_SPARSE, None)]:
                    model.set_params(criterion=criterion, categorical_features=categories)
                    _fit_and_use(model, X, folder)
        _fit_family(_SPARSE)


def _tree_models() -> list[Any]:
    return [
        dendrum.RandomForestClassifier(20, oob_score=True, random_state=0),
        dendrum.RandomForestRegressor(20, oob_score=True, random_state=0),
        dendrum.ExtraTreesClassifier(3, random_state=0),
        dendrum.ExtraTreesRegressor(3, random_state=0),
        dendrum.DecisionTreeClassifier(ccp_alpha=1e-3, random_state=0),
        dendrum.DecisionTreeRegressor(ccp_alpha=1e-3, random_state=0),
        dendrum.QuantileForestRegressor(3, random_state=0),
        # Large leaves have a kernel of their own.
        dendrum.QuantileForestRegressor(3, min_samples_leaf=_N_ROWS, random_state=0),
    ]


def _fit_and_use(model: BaseEstimator, X: Any, folder: Path) -> None:
    y = _LABELS if is_classifier(model) else _AMOUNTS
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
        inspection.neighbors(model, X, X[:2])
        _ = model[0].tree_.value, model[0].get_depth()


def _fit_family(X: Any) -> None:
    y = np.c_[np.arange(_N_ROWS) % 2, _AMOUNTS]
    survival = dendrum.RandomSurvivalForest(20, oob_score=True, random_state=0).fit(X, y)
    inspection.oob_importance(survival, X, y)
    isolation = dendrum.IsolationForest(n_estimators=3, random_state=0).fit(X)
    causal = dendrum.CausalForest(40, random_state=0).fit(X, _AMOUNTS, np.arange(_N_ROWS) % 3 == 0)
    for rows in (X[:1], X):
        causal.predict_interval(rows)
        survival.predict_survival_function(rows)
        isolation.explain(rows)


def _fit_linear_models(X: Any) -> None:
    for model in (dendrum.Perceptron(epochs=2), dendrum.Adaline(epochs=2, batch_size=8)):
        model.fit(X, _LABELS).predict(X)


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """A folder for the jobs' files. Warnings about their made-up data would concern nobody."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        yield Path(folder)
