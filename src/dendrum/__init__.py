"""Fast random forests and the classic learners, in readable Python.

Examples
--------
>>> from dendrum import RandomForestClassifier
>>> forest = RandomForestClassifier(random_state=0).fit([[0], [1], [8], [9]], list("aabb"))
>>> forest.predict([[0.5], [8.5]]).tolist()
['a', 'b']
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dendrum._old_pickles import install_finder
from dendrum._version import __version__ as __version__

if TYPE_CHECKING:
    from dendrum.estimators.auto.estimators import AutoForestClassifier, AutoForestRegressor
    from dendrum.estimators.bagging import BaggingClassifier, BaggingRegressor
    from dendrum.estimators.causal.forest import CausalForest
    from dendrum.estimators.imputation.imputer import ForestImputer
    from dendrum.estimators.isolation.forest import IsolationForest
    from dendrum.estimators.linear.adaline import Adaline
    from dendrum.estimators.linear.perceptron import Perceptron
    from dendrum.estimators.selection.selector import ShadowSelector
    from dendrum.estimators.survival.forest import RandomSurvivalForest
    from dendrum.estimators.trees.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
    from dendrum.estimators.trees.embedding import RandomTreesEmbedding
    from dendrum.estimators.trees.extra_tree import ExtraTreeClassifier, ExtraTreeRegressor
    from dendrum.estimators.trees.extra_trees import ExtraTreesClassifier, ExtraTreesRegressor
    from dendrum.estimators.trees.quantile_forest import QuantileForestRegressor
    from dendrum.estimators.trees.random_forest import RandomForestClassifier, RandomForestRegressor
    from dendrum.estimators.tuning.oob_search import OOBSearch
    from dendrum.evaluation.api import evaluate, write_report
    from dendrum.schema.notices import DataWarning
    from dendrum.storage import load, load_predictor, save
    from dendrum.tables import read_table

__all__ = [
    "Adaline",
    "AutoForestClassifier",
    "AutoForestRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "CausalForest",
    "DataWarning",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "ForestImputer",
    "IsolationForest",
    "OOBSearch",
    "Perceptron",
    "QuantileForestRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RandomSurvivalForest",
    "RandomTreesEmbedding",
    "ShadowSelector",
    "evaluate",
    "load",
    "load_predictor",
    "read_table",
    "save",
    "write_report",
]

# Names load on first use, so that `dendrum --help` waits for neither Numba nor scikit-learn.
_HOMES = {
    "Adaline": "estimators.linear.adaline",
    "AutoForestClassifier": "estimators.auto.estimators",
    "AutoForestRegressor": "estimators.auto.estimators",
    "BaggingClassifier": "estimators.bagging",
    "BaggingRegressor": "estimators.bagging",
    "CausalForest": "estimators.causal.forest",
    "DataWarning": "schema.notices",
    "DecisionTreeClassifier": "estimators.trees.decision_tree",
    "DecisionTreeRegressor": "estimators.trees.decision_tree",
    "ExtraTreeClassifier": "estimators.trees.extra_tree",
    "ExtraTreeRegressor": "estimators.trees.extra_tree",
    "ExtraTreesClassifier": "estimators.trees.extra_trees",
    "ExtraTreesRegressor": "estimators.trees.extra_trees",
    "ForestImputer": "estimators.imputation.imputer",
    "IsolationForest": "estimators.isolation.forest",
    "OOBSearch": "estimators.tuning.oob_search",
    "Perceptron": "estimators.linear.perceptron",
    "QuantileForestRegressor": "estimators.trees.quantile_forest",
    "RandomForestClassifier": "estimators.trees.random_forest",
    "RandomForestRegressor": "estimators.trees.random_forest",
    "RandomTreesEmbedding": "estimators.trees.embedding",
    "RandomSurvivalForest": "estimators.survival.forest",
    "ShadowSelector": "estimators.selection.selector",
    "evaluate": "evaluation.api",
    "load": "storage",
    "load_predictor": "storage",
    "read_table": "tables",
    "save": "storage",
    "write_report": "evaluation.api",
}
_PUBLIC_MODULES = ("dask", "export", "inspection", "plot", "storage")

install_finder()


def __getattr__(name: str) -> Any:
    if name in _PUBLIC_MODULES:
        return import_module(f"dendrum.{name}")
    if name in _HOMES:
        return getattr(import_module(f"dendrum.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'dendrum' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_PUBLIC_MODULES, "__version__"])
