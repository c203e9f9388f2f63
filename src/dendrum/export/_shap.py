"""Trees and forests in the form that the shap package's TreeExplainer reads."""

from typing import Any, NoReturn

import numpy as np
from sklearn.base import BaseEstimator

from dendrum.export._models import (
    ExportError,
    level_positions,
    levels_left,
    refuse_decision,
    trees_to_export,
)
from dendrum.interop.thresholds import find_obstacles
from dendrum.model.kinds.trees import FittedTrees
from dendrum.model.trees.forest import LEAF
from dendrum.model.trees.tree import Tree, unpack_tree

# Here shap's sums are off by 1e-6 of the target's range, and by all of it at about 65.
_MOST_FEATURES_ON_PATH = 45
_ADVICE = "dendrum.inspection.shap_values explains any tree exactly."


class _TrainingWeights(np.ndarray):
    """The nodes' weights, which shap clears before it counts the rows of background data."""

    def fill(self, value: Any) -> NoReturn:
        raise ExportError(
            "Give this explainer no background data: shap would then round the thresholds to "
            "float32, which is too coarse for this model's cuts. Without any, it is exact. "
            + _ADVICE
        )


def to_shap(model: BaseEstimator) -> dict[str, Any]:
    """Convert a tree or a forest to the dict that ``shap.TreeExplainer`` takes.

    The explainer takes the rows of `to_matrix`. It explains a classifier's probabilities, and a
    quantile forest's mean. Given background data, shap rounds the thresholds to float32, so the
    explainer refuses such data if that is too coarse for a column, as it is for timestamps.

    Parameters
    ----------
    model : tree, forest or OOBSearch
        Fitted. A forest with ``calibrate=True`` is refused.

    Returns
    -------
    dict

    Raises
    ------
    ValueError
        If a split of an unordered category is no threshold on its codes, as is usual with three
        or more levels, or if a path tests so many features that shap's sums would be wrong.

    Examples
    --------
    >>> from dendrum import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor().fit([[0], [1]], [10, 30])
    >>> to_shap(tree)["trees"][0]["values"].tolist()
    [[20.0], [10.0], [30.0]]
    """
    record = trees_to_export(model, "to_shap")
    refuse_decision(record, "shap's form")
    trees = [_describe_tree(record, index) for index in range(record.trees.n_trees)]
    if find_obstacles(record.trees, record.schema).blurred:
        for tree in trees:
            tree["node_sample_weight"] = tree["node_sample_weight"].view(_TrainingWeights)
    return {
        "trees": trees,
        "base_offset": 0.0,
        "tree_output": "probability" if record.classes else "raw_value",
        "objective": None if record.classes else "squared_error",
        "input_dtype": np.float64,
        "internal_dtype": np.float64,
    }


def _describe_tree(record: FittedTrees, index: int) -> dict[str, Any]:
    tree = unpack_tree(record.voter, index)
    _check_paths(tree)
    left, right, thresholds = tree.left.copy(), tree.right.copy(), tree.threshold.copy()
    for feature, positions in level_positions(record.trees, record.schema, index).items():
        for node in np.flatnonzero(tree.feature == feature).tolist():
            goes_left = levels_left(tree, node, positions)
            changes = np.flatnonzero(np.diff(goes_left))
            if len(changes) > 1:
                name = record.schema.features[feature].name
                raise ExportError(
                    "shap's form has thresholds only, so it can't express the splits of the "
                    f"category {name!r}. {_ADVICE} Or fit on an "
                    "ordered or a one-hot coded column."
                )
            thresholds[node] = changes.min(initial=len(positions)) + 0.5
            if not goes_left[:1].all():
                left[node], right[node] = right[node], left[node]
    return {
        "children_left": left,
        "children_right": right,
        "children_default": np.where(tree.missing_left, tree.left, tree.right),
        "features": tree.feature,
        "thresholds": thresholds,
        "values": tree.values / record.voter.n_trees,
        "node_sample_weight": tree.weight,
    }


def _check_paths(tree: Tree) -> None:
    if tree.depth.max() <= _MOST_FEATURES_ON_PATH:
        return
    pending = [(0, frozenset[int]())]
    while pending:
        node, features = pending.pop()
        if len(features) > _MOST_FEATURES_ON_PATH:
            raise ExportError(
                f"A tree is too deep for shap, which loses its precision on a path of more than "
                f"{_MOST_FEATURES_ON_PATH} features. {_ADVICE} Or fit with a max_depth."
            )
        if tree.left[node] != LEAF:
            features |= {tree.feature[node]}
            pending += [(tree.left[node], features), (tree.right[node], features)]
