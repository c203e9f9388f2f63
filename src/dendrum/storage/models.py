"""The table of the estimators that can be stored, and one estimator as a file describes it.

The names of the classes, of their parameters and of the entries of their state are part of the
format, and stay the same if the code moves. The samples in tests/storage hold them to that.
"""

from inspect import signature
from typing import Any

from dendrum._fitted import install, record_of
from dendrum.family.imputation.imputer import ForestImputer
from dendrum.family.isolation.forest import IsolationForest
from dendrum.family.selection.selector import ShadowSelector
from dendrum.family.survival.forest import RandomSurvivalForest
from dendrum.linear.adaline import Adaline
from dendrum.linear.encoded import EncodedLinear
from dendrum.linear.perceptron import Perceptron
from dendrum.storage.checks import Fields, NewerFileError, State
from dendrum.storage.kinds import (
    auto,
    bagging,
    imputer,
    isolation,
    linear,
    search,
    selector,
    survival,
    trees,
)
from dendrum.storage.layout import Layout, is_fitted
from dendrum.storage.migrations import upgrade
from dendrum.trees.auto.estimators import AutoForestClassifier, AutoForestRegressor
from dendrum.trees.bagging import BaggingClassifier, BaggingRegressor
from dendrum.trees.estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from dendrum.trees.estimators.embedding import RandomTreesEmbedding
from dendrum.trees.estimators.extra_tree import ExtraTreeClassifier, ExtraTreeRegressor
from dendrum.trees.estimators.extra_trees import ExtraTreesClassifier, ExtraTreesRegressor
from dendrum.trees.estimators.quantile_forest import QuantileForestRegressor
from dendrum.trees.estimators.random_forest import RandomForestClassifier, RandomForestRegressor
from dendrum.trees.tuning.oob_search import OOBSearch

# To store a new kind of model, write its `Layout` in a file in kinds/, and add a line here.
MODELS: dict[type, Layout] = {
    DecisionTreeClassifier: trees.TREES,
    DecisionTreeRegressor: trees.TREES,
    ExtraTreeClassifier: trees.TREES,
    ExtraTreeRegressor: trees.TREES,
    RandomTreesEmbedding: trees.TREES,
    RandomForestClassifier: trees.TREES,
    RandomForestRegressor: trees.TREES,
    ExtraTreesClassifier: trees.TREES,
    ExtraTreesRegressor: trees.TREES,
    QuantileForestRegressor: trees.TREES,
    AutoForestClassifier: auto.AUTO,
    AutoForestRegressor: auto.AUTO,
    BaggingClassifier: bagging.BAG,
    BaggingRegressor: bagging.BAG,
    OOBSearch: search.SEARCH,
    RandomSurvivalForest: survival.SURVIVAL,
    IsolationForest: isolation.ISOLATION,
    ForestImputer: imputer.IMPUTER,
    ShadowSelector: selector.SELECTOR,
    Perceptron: linear.LINEAR,
    Adaline: linear.LINEAR,
    EncodedLinear: linear.ENCODED,
}


def find_class(name: str) -> type:
    """The class that the format knows by a name."""
    for kind in MODELS:
        if kind.__name__ == name:
            return kind
    raise NewerFileError(f"it holds a model of the unknown class {name!r}")


def describe_model(model: Any) -> State:
    """An estimator's class, its parameters and, if it is fitted, its state."""
    layout, state = MODELS[type(model)], None
    if is_fitted(model):
        state = layout.describe(record_of(model), False) if layout.describe else {}
        state |= layout.describe_attributes(model) if layout.describe_attributes else {}
    parameters = model.get_params(deep=False)
    return {"class": type(model).__name__, "parameters": parameters, "state": state}


def restore_model(description: Any, version: int) -> Any:
    """The estimator that a format's ``version`` described. Those inside it are restored already."""
    fields = Fields(description)
    name, parameters = fields.get("class", str), fields.get("parameters", dict)
    kind = find_class(name)
    if unknown := parameters.keys() - signature(kind).parameters.keys():
        raise NewerFileError(f"its {name} has the unknown parameter {unknown.pop()!r}")
    model, layout = kind(**parameters), MODELS[kind]
    if fields.has("state"):
        state = Fields(upgrade(fields.get("state", dict), vars(model), version))
        if layout.restore:
            install(model, layout.restore(state))
        if layout.restore_attributes:
            layout.restore_attributes(model, state)
    return model
