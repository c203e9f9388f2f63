"""Telling an outside tool from the user's own code, and what to say when it would be misled.

A tool learns all it knows from ``tree_`` and ``estimators_``, so those two look at who is asking.
The user's own code gets the exact trees and no warning. The tools in `TOOLS` get trees that are
adjusted to their habits. Any other installed library gets the exact trees. Both kinds are told if
the trees alone would mislead them.
"""

import inspect
import warnings
from pathlib import PurePath
from types import FrameType

from dendrum.interop.thresholds import Obstacles
from dendrum.model.kinds.quantiles import FittedQuantiles
from dendrum.model.kinds.trees import FittedTrees

TOOLS = frozenset({"dtreeviz", "eli5", "forestci", "shap", "treelite"})
# These read every attribute of an object, only to list it or to complete its name.
_BROWSERS = (
    "sklearn.base",
    "sklearn.utils.",
    "IPython.",
    "jedi.",
    "_pydevd_bundle.",
    "spyder_kernels.",
)

_COUNTERPARTS = (
    "Dendrum's own functions are exact: inspection.shap_values, inspection.tree_text, plot.tree, "
    "export.to_onnx and export.to_treelite."
)


def calling_library() -> str | None:
    """The installed package that is reading the property which called this, if it is one."""
    frame = inspect.currentframe()
    caller = frame and frame.f_back and frame.f_back.f_back
    return None if caller is None or _module(caller).startswith(_BROWSERS) else _library_of(caller)


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _library_of(frame: FrameType) -> str | None:
    package = _module(frame).partition(".")[0]
    if package in TOOLS or package == "sklearn":
        return package
    path = frame.f_code.co_filename
    installed = "-packages" in path and {"site-packages", "dist-packages"} & {*PurePath(path).parts}
    return package if installed and package != "dendrum" else None


def check_splits(library: str, obstacles: Obstacles) -> None:
    """Warn of splits that a library would get wrong, or stop a tool that can't read them at all."""
    if obstacles.coded:
        message = (
            f"{library} reads a tree as thresholds on plain numbers, so it can't follow this "
            f"model's splits of {obstacles.coded} (categories, times or marked gaps). "
            f"{_COUNTERPARTS} Or fit on plain numbers, with a one-hot coded column for each level."
        )
        # shap.Explainer hides the error behind one of its own, so there is a warning as well.
        _warn(message)
        if library in TOOLS:
            raise ValueError(message)
    elif obstacles.blurred:
        _warn(
            f"This model cuts {obstacles.blurred} more finely than float32, which {library} takes "
            f"trees to use, so its results may be wrong. {_COUNTERPARTS} Or round the column as "
            "scikit-learn does, by fitting on it as float32."
        )


def check_forest(library: str, record: FittedTrees, n_estimators: object) -> None:
    """Warn if the forest predicts something other than the mean of ``n_estimators`` trees."""
    decision, n_trees = record.decision, record.trees.n_trees
    differences = {
        "calibrates its probabilities": decision.scaling is not None,
        # shap explains probabilities, which a threshold doesn't change.
        "has its own threshold": decision.threshold is not None and library != "shap",
        "predicts quantiles": isinstance(record, FittedQuantiles),
        # The tools that we know get trees whose leaves hold their votes.
        "takes a majority vote": record.hard_voting and library not in TOOLS,
    }
    if found := [difference for difference, applies in differences.items() if applies]:
        _warn(
            f"{library} takes a forest for the mean of its trees, but this one "
            f"{' and '.join(found)}, so their answers will differ. Dendrum's own "
            "inspection.shap_values, export.to_onnx and save keep to the forest's predictions."
        )
    if n_estimators != n_trees and library in ("forestci", "treelite"):
        raise ValueError(
            f"{library} takes n_estimators for the number of trees, but it is {n_estimators!r} "
            f"and the forest has {n_trees}. Call set_params(n_estimators={n_trees}) first."
        )


def _warn(message: str) -> None:
    """Warn from the user's own line, so that it is shown once and not for every tree."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and (_library_of(frame) or _module(frame).startswith("dendrum.")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)
