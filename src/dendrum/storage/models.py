"""The table of the estimators that can be stored, and one estimator as a file describes it.

The names of the classes, of their parameters and of the entries of their state are part of the
format, and stay the same if the code moves. The samples in tests/storage hold them to that.
"""

from inspect import signature
from pkgutil import resolve_name
from typing import Any

from dendrum._fitted import install, record_of
from dendrum.storage.checks import Fields, NewerFileError, State
from dendrum.storage.layout import Layout, is_fitted
from dendrum.storage.migrations import upgrade

# To store a new kind of model, write its `Layout` in a file in kinds/, and add it to both tables.
# They hold only names, so that loading one model doesn't wait for the import of all the others.
LAYOUTS = {
    "trees": "trees:TREES",
    "linear": "linear:LINEAR",
    "encoded_linear": "linear:ENCODED",
    "bag": "bagging:BAG",
    "auto": "auto:AUTO",
    "search": "search:SEARCH",
    "survival": "survival:SURVIVAL",
    "isolation": "isolation:ISOLATION",
    "imputer": "imputer:IMPUTER",
    "selector": "selector:SELECTOR",
}
MODELS = {
    "DecisionTreeClassifier": "trees",
    "DecisionTreeRegressor": "trees",
    "ExtraTreeClassifier": "trees",
    "ExtraTreeRegressor": "trees",
    "RandomTreesEmbedding": "trees",
    "RandomForestClassifier": "trees",
    "RandomForestRegressor": "trees",
    "ExtraTreesClassifier": "trees",
    "ExtraTreesRegressor": "trees",
    "QuantileForestRegressor": "trees",
    "AutoForestClassifier": "auto",
    "AutoForestRegressor": "auto",
    "BaggingClassifier": "bag",
    "BaggingRegressor": "bag",
    "OOBSearch": "search",
    "RandomSurvivalForest": "survival",
    "IsolationForest": "isolation",
    "ForestImputer": "imputer",
    "ShadowSelector": "selector",
    "Perceptron": "linear",
    "Adaline": "linear",
    "EncodedLinear": "encoded_linear",
}
# The other classes are public, and so are found in `dendrum` itself.
_HOMES = {"EncodedLinear": "dendrum.estimators.linear.encoded"}


def find_class(name: str) -> type:
    """The class that the format knows by a name."""
    if name not in MODELS:
        raise NewerFileError(f"it holds a model of the unknown class {name!r}")
    return resolve_name(f"{_HOMES.get(name, 'dendrum')}:{name}")


def find_layout(name: str) -> Layout:
    """The layout with one of the names in `LAYOUTS`."""
    return resolve_name(f"dendrum.storage.kinds.{LAYOUTS[name]}")


def is_storable(kind: type) -> bool:
    """Whether a class is in the table. A subclass isn't, nor another library's namesake."""
    return kind.__name__ in MODELS and find_class(kind.__name__) is kind


def describe_model(model: Any) -> State:
    """An estimator's class, its parameters and, if it is fitted, its state."""
    layout, state = find_layout(MODELS[type(model).__name__]), None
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
    model, layout = kind(**parameters), find_layout(MODELS[name])
    if fields.has("state"):
        state = Fields(upgrade(fields.get("state", dict), vars(model), version))
        if layout.restore:
            install(model, layout.restore(state))
        if layout.restore_attributes:
            layout.restore_attributes(model, state)
    return model
