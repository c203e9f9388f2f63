"""Trees, forests and quantile forests."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from dendrum._fitted import record_of
from dendrum.estimators.trees.decision_tree import DecisionTree
from dendrum.model.record import FittedTrees, LeafRows
from dendrum.model.trees.forest import Forest
from dendrum.schema.float32 import Precision
from dendrum.storage.checks import Fields, State, require, within
from dendrum.storage.decisions import describe_decision, restore_decision
from dendrum.storage.draws import describe_draw, describe_oob, restore_draw, restore_oob
from dendrum.storage.forests import describe_forest, restore_forest
from dendrum.storage.layout import Layout
from dendrum.storage.schema import checked_labels, describe_schema, restore_schema


def describe_trees(record: FittedTrees, for_pickle: bool) -> State:
    """The state of a tree or a forest."""
    state: State = {
        "columns": describe_schema(record.schema),
        "classes": list(record.classes),
        "max_features": int(record.max_features),
        "trees": describe_forest(record.trees, for_pickle),
    }
    if record.schema.precision is not None:
        state["precision"] = record.schema.precision.codes
    if record.member_labels is not None:
        state["class_names"] = list(record.member_labels)
    if record.draw is not None:
        state |= describe_draw(record.draw, for_pickle) | {"hard_voting": bool(record.hard_voting)}
    if record.leaves is not None:
        starts, rows, weights, ranks, targets = record.leaves
        by_row = {"rows": rows, "weights": weights, "ranks": ranks, "targets": targets}
        state["leaves"] = {"sizes": np.diff(starts).astype(np.int32), **by_row}
    return state | describe_decision(record.decision) | describe_oob(record.oob, for_pickle)


def restore_trees(state: Fields) -> FittedTrees:
    """The reverse of `describe_trees`."""
    schema = restore_schema(state)
    if state.has("precision"):
        codes = state.array("precision", np.int8, len(schema.columns))
        schema = replace(schema, precision=Precision(codes=codes))
    classes = list(map(checked_labels, state.list("classes", np.ndarray)))
    trees = restore_forest(state.part("trees"), schema.n_levels, tuple(map(len, classes)))
    labels = state.list("class_names", np.ndarray) if state.has("class_names") else None
    if labels is not None:
        shapes = [[one.shape for one in each] for each in (labels, classes)]
        require(shapes[0] == shapes[1], "the classes don't match their names")
    is_forest = state.has("seed")
    hard_voting = is_forest and state.get("hard_voting", bool)
    require(classes or not hard_voting, "a regression votes")
    return FittedTrees(
        schema,
        classes,
        trees,
        state.integer("max_features"),
        hard_voting=hard_voting,
        draw=restore_draw(state) if is_forest else None,
        oob=restore_oob(state, len(trees.n_classes), trees.n_classes[0]),
        leaves=_restore_leaves(state.part("leaves"), trees) if state.has("leaves") else None,
        member_labels=labels,
        decision=restore_decision(state, trees.n_classes),
    )


def _restore_leaves(fields: Fields, trees: Forest) -> LeafRows:
    weights = fields.finite("weights", None)
    require(within(weights, 0, 1) and weights.any(), "a row's weight is out of range")
    n_rows = len(weights)
    sizes = fields.indices("sizes", n_rows + 1, len(trees.statistics.rows))
    starts = np.r_[0, sizes.cumsum(dtype=np.int64)]
    return LeafRows(
        starts,
        fields.indices("rows", n_rows, starts[-1]),
        weights,
        fields.indices("ranks", n_rows, trees.n_columns, n_rows),
        fields.finite("targets", trees.n_columns, n_rows),
    )


def _check_model(model: Any, state: Fields) -> None:
    record = record_of(model)
    require(bool(record.classes) == is_classifier(model), "the classes don't suit the task")
    if isinstance(model, DecisionTree):
        require(record.trees.n_trees == 1, "a single tree has several roots")
    else:
        require(record.draw, "a forest has no seed")


TREES = Layout("trees", FittedTrees, describe_trees, restore_trees, None, _check_model)
