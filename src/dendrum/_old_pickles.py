"""Loading the pickles of the first release, which name inner modules and private attributes.

Pickle imports each module that a file names. `install_finder` lets it import the modules that
have since moved, and `upgrade_state` then gathers a model's private attributes into its record.
The samples in tests/storage/released must load for good.

``import dendrum`` runs this module, so everything heavy is imported inside the functions.
"""

import sys
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Attributes:
    """Stands in for a dataclass, whose fields pickle sets as attributes."""


class _Values(tuple[Any, ...]):
    """Stands in for a named tuple."""

    def __new__(cls, *values: Any) -> "_Values":
        return super().__new__(cls, values)


def _schema(columns: tuple[_Attributes, ...]) -> Any:
    from dendrum.storage.checks import Fields
    from dendrum.storage.schema import restore_schema

    entries = [vars(column) | {"levels": list(vars(column)["levels"])} for column in columns]
    return restore_schema(Fields({"columns": entries}))


def _forest(*parts: Any) -> Any:
    from dendrum.storage.forests import restore_arrays

    nodes, node_starts, statistics, *rest = parts
    names = "nodes node_starts rows weight impurity starts columns values record_starts positions"
    names += " level_starts n_classes criterion"
    values = nodes, node_starts, *statistics, *rest
    return restore_arrays(dict(zip(names.split(), values, strict=True)))


# For each module that is gone, its names: a stand-in, or the module that has the name now.
_MOVED: dict[str, dict[str, Any]] = {
    "dendrum.columns": {},
    "dendrum.columns.schema": {"Column": _Attributes, "Schema": _schema},
    "dendrum.engine.nodes": {"Forest": _forest, "Statistics": _Values},
    "dendrum.linear": {},
    "dendrum.linear.adaline": {"Adaline": "dendrum"},
    "dendrum.linear.encoded": {"EncodedLinear": "dendrum.estimators.linear.encoded"},
    "dendrum.linear.perceptron": {"Perceptron": "dendrum"},
    "dendrum.trees": {},
    "dendrum.trees.bagging": dict.fromkeys(["BaggingClassifier", "BaggingRegressor"], "dendrum"),
    "dendrum.trees.conformal": {"Calibration": _Values},
    "dendrum.trees.decision_tree": dict.fromkeys(
        ["DecisionTreeClassifier", "DecisionTreeRegressor"], "dendrum"
    ),
    "dendrum.trees.extra_trees": dict.fromkeys(
        ["ExtraTreesClassifier", "ExtraTreesRegressor"], "dendrum"
    ),
    "dendrum.trees.quantile_forest": {"QuantileForestRegressor": "dendrum", "Leaves": _Values},
    "dendrum.trees.random_forest": dict.fromkeys(
        ["RandomForestClassifier", "RandomForestRegressor"], "dendrum"
    ),
    "dendrum.trees.search": {"OOBSearch": "dendrum"},
    "dendrum.trees.view": {"TreeView": "dendrum.model.tree_view"},
}


class _Finder(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if fullname not in _MOVED:
            return None
        return ModuleSpec(fullname, self, is_package=not _MOVED[fullname])

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_look_up, module.__name__)


def _look_up(module: str, name: str) -> Any:
    found = _MOVED[module].get(name)
    if found is None:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return getattr(import_module(found), name) if isinstance(found, str) else found


def install_finder() -> None:
    """Make the moved modules importable. The finder comes last, so it hides no real module."""
    sys.meta_path.append(_Finder())


def upgrade_state(state: dict[str, Any]) -> dict[str, Any]:
    """The attributes of an unpickled model, with a record in the place of old private ones."""
    if "_record" not in state:
        for marks, gather in _KINDS:
            if marks <= state.keys():
                state = dict(state)
                state["_record"] = gather(state)
                break
    return state


def _trees(state: dict[str, Any]) -> Any:
    from dendrum.model.record import FittedTrees, LeafRows

    trees, classes = state.pop("_forest"), state.pop("_classes")
    names, leaves = state.pop("_class_names", classes), state.pop("_leaves", None)
    return FittedTrees(
        state.pop("_schema"),
        classes,
        trees,
        state["max_features_"],
        hard_voting=state.pop("_voter") is not trees,
        draw=_draw(state, state.pop("_sampling", None)) if "_seed" in state else None,
        oob=_out_of_bag(state),
        leaves=leaves and LeafRows(*leaves),
        member_labels=None if names is classes else names,
    )


def _bag(state: dict[str, Any]) -> Any:
    from dendrum.model.record import FittedBag

    samplings = state.pop("_samplings")
    return FittedBag(
        state.pop("_labels"),
        state["n_features_in_"],
        state.pop("_n_outputs"),
        [state["classes_"]] if "classes_" in state else [],
        _draw(state, samplings[-1] if samplings else None),
        samplings,
        _out_of_bag(state),
    )


def _draw(state: dict[str, Any], sampling: Any) -> Any:
    from dendrum.storage.checks import Fields
    from dendrum.storage.draws import restore_draw
    from dendrum.storage.migrations import draw_of_format_1

    entries = draw_of_format_1(state, state.pop("_digest", None)) | {"seed": state.pop("_seed")}
    if sampling is not None and entries["digest"]:
        entries["sampling"] = vars(sampling)
        if sampling.chances is not None:
            entries["draw"]["weighting"] = "chances"
    return restore_draw(Fields(entries, pickled=True))


def _out_of_bag(state: dict[str, Any]) -> Any:
    from dendrum.model.record import Calibration, OobResults

    calibration = state.pop("_calibration", None)
    if "oob_score_" not in state and calibration is None:
        return None
    predictions = state.get("oob_prediction_", state.get("oob_decision_function_"))
    score = state.get("oob_score_", float("nan"))
    return OobResults(score, predictions, calibration and Calibration(*calibration))


def _linear(state: dict[str, Any]) -> Any:
    from dendrum.estimators.linear.base import LinearState

    averaging = [state.pop(name) for name in ("_lags", "_n_seen") if name in state]
    return LinearState(*map(state.pop, ("_schema", "_seed", "_units")), *averaging)


def _encoded(state: dict[str, Any]) -> Any:
    from dendrum.estimators.linear.encoded import Coding

    return Coding(*map(state.pop, ("_schema", "_fill", "_center", "_scale")))


# The private attributes that mark each kind of fitted model.
_KINDS = (
    ({"_schema", "_forest"}, _trees),
    ({"_labels", "_samplings"}, _bag),
    ({"_schema", "_units"}, _linear),
    ({"_schema", "_fill"}, _encoded),
)
