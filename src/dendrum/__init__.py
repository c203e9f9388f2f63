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
    from dendrum.encoding.notices import DataWarning
    from dendrum.family.imputation.imputer import ForestImputer
    from dendrum.family.isolation.forest import IsolationForest
    from dendrum.family.selection.selector import ShadowSelector
    from dendrum.family.survival.forest import RandomSurvivalForest
    from dendrum.linear.adaline import Adaline
    from dendrum.linear.perceptron import Perceptron
    from dendrum.readers import read_table
    from dendrum.report.writing import write_report
    from dendrum.storage import load, save
    from dendrum.trees.auto.estimators import AutoForestClassifier, AutoForestRegressor
    from dendrum.trees.bagging import BaggingClassifier, BaggingRegressor
    from dendrum.trees.estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
    from dendrum.trees.estimators.embedding import RandomTreesEmbedding
    from dendrum.trees.estimators.extra_tree import ExtraTreeClassifier, ExtraTreeRegressor
    from dendrum.trees.estimators.extra_trees import ExtraTreesClassifier, ExtraTreesRegressor
    from dendrum.trees.estimators.quantile_forest import QuantileForestRegressor
    from dendrum.trees.estimators.random_forest import RandomForestClassifier, RandomForestRegressor
    from dendrum.trees.tuning.oob_search import OOBSearch

__all__ = [
    "Adaline",
    "AutoForestClassifier",
    "AutoForestRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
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
    "load",
    "read_table",
    "save",
    "write_report",
]

# Names load on first use, so that `dendrum --help` waits for neither Numba nor scikit-learn.
_HOMES = {
    "Adaline": "linear.adaline",
    "AutoForestClassifier": "trees.auto.estimators",
    "AutoForestRegressor": "trees.auto.estimators",
    "BaggingClassifier": "trees.bagging",
    "BaggingRegressor": "trees.bagging",
    "DataWarning": "encoding.notices",
    "DecisionTreeClassifier": "trees.estimators.decision_tree",
    "DecisionTreeRegressor": "trees.estimators.decision_tree",
    "ExtraTreeClassifier": "trees.estimators.extra_tree",
    "ExtraTreeRegressor": "trees.estimators.extra_tree",
    "ExtraTreesClassifier": "trees.estimators.extra_trees",
    "ExtraTreesRegressor": "trees.estimators.extra_trees",
    "ForestImputer": "family.imputation.imputer",
    "IsolationForest": "family.isolation.forest",
    "OOBSearch": "trees.tuning.oob_search",
    "Perceptron": "linear.perceptron",
    "QuantileForestRegressor": "trees.estimators.quantile_forest",
    "RandomForestClassifier": "trees.estimators.random_forest",
    "RandomForestRegressor": "trees.estimators.random_forest",
    "RandomTreesEmbedding": "trees.estimators.embedding",
    "RandomSurvivalForest": "family.survival.forest",
    "ShadowSelector": "family.selection.selector",
    "load": "storage",
    "read_table": "readers",
    "save": "storage",
    "write_report": "report.writing",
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
