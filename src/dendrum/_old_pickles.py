"""Letting pickle import the inner modules that earlier releases named, and that are gone.

Their classes become plain values, in the shape that `dendrum.model.stored` then migrates. The
samples in tests/storage must load for good. ``import dendrum`` runs this module, so it imports
nothing heavy.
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


def _columns(columns: tuple[_Attributes, ...], precision: Any = None) -> list[dict[str, Any]]:
    return [vars(column) | {"levels": list(vars(column)["levels"])} for column in columns]


def _forest(*parts: Any) -> dict[str, Any]:
    nodes, node_starts, statistics, *rest = parts
    names = "nodes node_starts rows weight impurity starts columns values record_starts positions"
    names += " level_starts n_classes criterion"
    return dict(zip(names.split(), (nodes, node_starts, *statistics, *rest), strict=True))


# For each module that is gone, its names: a stand-in, or its new home as "module[:name]".
_MOVED: dict[str, dict[str, Any]] = {
    "dendrum.columns": {},
    "dendrum.columns.schema": {"Column": _Attributes, "Schema": _columns},
    "dendrum.engine.nodes": {"Forest": _forest, "Statistics": _Values},
    "dendrum.engine.sampling": {"Sampling": _Attributes},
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
    "dendrum.trees.view": {"TreeView": "dendrum.storage.old_views:restore_view"},
    # The second release named inner modules only for a ``tree_`` or a curve that was pickled alone.
    "dendrum.encoding": {},
    "dendrum.encoding.columns": {"Column": _Attributes},
    "dendrum.encoding.float32": {"Precision": _Values},
    "dendrum.encoding.schema": {"Schema": _columns},
    "dendrum.encoding.spelling": {"Spelling": _Values},
    "dendrum.engine.model": {},
    "dendrum.engine.model.forest": {"Forest": _forest, "Statistics": _Values},
    "dendrum.family": {},
    "dendrum.family.survival": {},
    "dendrum.family.survival.curves": {"StepFunction": "dendrum.model.curves"},
    "dendrum.trees.fitted": {},
    "dendrum.trees.fitted.tree_view": {"TreeView": "dendrum.storage.old_views:restore_view"},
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
    if not isinstance(found, str):
        return found
    home, _, new_name = found.partition(":")
    return getattr(import_module(home), new_name or name)


def install_finder() -> None:
    """Make the moved modules importable. The finder comes last, so it hides no real module."""
    sys.meta_path.append(_Finder())
