"""The estimators that can be stored, and the kind of record that each has.

The names of the classes, of their parameters and of the entries of their state are part of the
format, and stay the same if the code moves. The samples in tests/storage hold them to that.
The tables hold only names, so that loading one model doesn't wait for the import of the others.
"""

from pkgutil import resolve_name
from typing import Any

from dendrum.model.stored.fields import NewerFileError

# Each kind of record, and its class in `dendrum.model.kinds`.
KINDS = {
    "trees": "trees:FittedTrees",
    "embedding": "trees:FittedEmbedding",
    "quantiles": "quantiles:FittedQuantiles",
    "auto": "auto.blend:FittedAuto",
    "bag": "bag.voting:FittedBag",
    "search": "search:FittedSearch",
    "survival": "survival:FittedSurvival",
    "causal": "causal.effects:FittedCausal",
    "isolation": "isolation.paths:FittedIsolation",
    "imputer": "imputer.filling:FittedImputer",
    "selector": "selector:FittedSelector",
    "linear": "linear:FittedLinear",
    "encoded_linear": "encoded_linear:FittedEncodedLinear",
}
MODELS = {
    "DecisionTreeClassifier": "trees",
    "DecisionTreeRegressor": "trees",
    "ExtraTreeClassifier": "trees",
    "ExtraTreeRegressor": "trees",
    "RandomTreesEmbedding": "embedding",
    "RandomForestClassifier": "trees",
    "RandomForestRegressor": "trees",
    "ExtraTreesClassifier": "trees",
    "ExtraTreesRegressor": "trees",
    "QuantileForestRegressor": "quantiles",
    "AutoForestClassifier": "auto",
    "AutoForestRegressor": "auto",
    "BaggingClassifier": "bag",
    "BaggingRegressor": "bag",
    "OOBSearch": "search",
    "RandomSurvivalForest": "survival",
    "CausalForest": "causal",
    "IsolationForest": "isolation",
    "ForestImputer": "imputer",
    "ShadowSelector": "selector",
    "Perceptron": "linear",
    "Adaline": "linear",
    "EncodedLinear": "encoded_linear",
}
# The other classes are public, and so are found in `dendrum` itself.
_HOMES = {"EncodedLinear": "dendrum.estimators.linear.encoded"}


def kind_of(name: str) -> str:
    """The kind of record of the estimator that the format knows by a name."""
    if name not in MODELS:
        raise NewerFileError(f"it holds a model of the unknown class {name!r}")
    return MODELS[name]


def find_class(name: str) -> type:
    """The estimator that the format knows by a name."""
    kind_of(name)
    return resolve_name(f"{_HOMES.get(name, 'dendrum')}:{name}")


def find_record_class(kind: str) -> Any:
    """The subclass of `FittedModel` for a kind."""
    if kind not in KINDS:
        raise NewerFileError(f"it holds a model of the unknown kind {kind!r}")
    return resolve_name(f"dendrum.model.kinds.{KINDS[kind]}")


def is_storable(kind: type) -> bool:
    """Whether a class is in the table. A subclass isn't, nor another library's namesake."""
    return kind.__name__ in MODELS and find_class(kind.__name__) is kind
