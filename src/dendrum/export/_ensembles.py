"""A forest as ONNX's TreeEnsemble, with the operators that feed it and add up its leaves."""

from typing import Any

import numpy as np

from dendrum._arrays import Floats, Longs
from dendrum.export._graph import Graph
from dendrum.export._models import ExportError, level_positions
from dendrum.model.trees.forest import LEAF, Forest
from dendrum.schema.schema import Schema

# Protocol Buffers hold no more than this, and a branch with its leaf takes about this much.
_MOST_BYTES, _BRANCH_BYTES = 2**31, 45
# ONNX Runtime up to 1.23 takes a root for a leaf if its children have the same number, even when
# one is a leaf and the other a branch. With two unused leaves in front, a tree's first leaf always
# has a higher number than its second branch.
_SPARE_LEAVES = 2


def sum_trees(graph: Graph, forest: Forest, schema: Schema, source: str = "X") -> str:
    """Add up the trees in order, so that no rounding can break a tie in another way than we do.

    ONNX's leaves are single numbers. Ours hold their row in a table of values. The ``source``
    that the trees read may have more columns after those of X.
    """
    table, rows = _tabulate_leaves(forest)
    inputs, features = _place_levels(graph, forest, schema, source)
    found = graph.add(
        "TreeEnsemble", inputs, domain="ai.onnx.ml", **_ensemble(graph, forest, features, rows)
    )
    by_tree = graph.add("Transpose", graph.whole_numbers(found))
    if forest.n_columns <= 2:
        sums = graph.add("CumSum", graph.add("Gather", table, by_tree), 0)
        return graph.add("Gather", sums, forest.n_trees - 1)

    # A loop is slower for one row, but never holds trees by rows by classes.
    step, width = Graph("step"), forest.n_columns
    values = step.add("Gather", graph.add("Identity", table), "leaves")
    step.add("Add", "before", values, output="after")
    body = step.finish(
        [step.declare("before", float, width), step.declare("leaves", np.int64)],
        [step.declare("after", float, width)],
    )
    shape = graph.add("Concat", graph.add("Shape", "X", end=1), [width], axis=0)
    zeros = graph.add("Expand", 0.0, shape)
    return graph.add("Scan", zeros, by_tree, body=body, num_scan_inputs=1)


def _tabulate_leaves(forest: Forest) -> tuple[Floats, Longs]:
    """The distinct values of each tree's leaves, and every leaf's row among them."""
    tables, rows, n_rows = [], [], 0
    for index in range(forest.n_trees):
        tree = forest.select(index, index + 1)
        payloads = tree.leaf_payloads()
        values = tree.values()[payloads[payloads >= 0]].toarray()
        # Rows sort far faster as bytes than as numbers.
        keys = values.view(f"V{values[0].nbytes}").ravel()
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        tables.append(values[firsts])
        rows.append(places + n_rows)
        n_rows += len(firsts)
        if n_rows * values[0].nbytes + len(forest.nodes) // 2 * _BRANCH_BYTES > _MOST_BYTES:
            raise ExportError(
                "This forest would exceed the 2 GB that an ONNX model can hold. Fit fewer trees, "
                "or raise min_samples_leaf."
            )
    return np.concatenate(tables), np.concatenate(rows)


def _place_levels(graph: Graph, forest: Forest, schema: Schema, source: str) -> tuple[str, Longs]:
    """The trees' inputs, and which of them each tree reads for each feature.

    Each tree gets its own copy of each category, as positions. Sets of levels at every branch
    would make the model grow with the number of levels.
    """
    features = np.tile(np.arange(forest.n_features), (forest.n_trees, 1))
    tables: dict[int, Floats] = {}
    for feature, places in level_positions(forest, schema, slice(None)).items():
        features[:, feature] = forest.n_features + len(tables) * forest.n_trees
        features[:, feature] += np.arange(forest.n_trees)
        tables[feature] = places.T
    if not tables:
        return source, features
    positions = graph.add("Flatten", look_up(graph, tables, np.nan))
    return graph.add("Concat", source, positions, axis=1), features


def look_up(graph: Graph, tables: dict[int, Floats], unknown: float) -> str:
    """Rows by categories by values: each code's row of its table, or ``unknown`` if it has none."""
    sizes = np.array([len(table) for table in tables.values()], float)
    whole = np.concatenate(list(tables.values()))
    codes = graph.add("Gather", "X", list(tables), axis=1)
    # Only a level's code is left as it was by rounding and clipping, and NaN equals nothing.
    nearest = graph.add("Min", graph.add("Max", graph.add("Floor", codes), 0.0), sizes)
    known = graph.add("And", graph.add("Equal", codes, nearest), graph.add("Less", codes, sizes))
    places = graph.add("Where", known, graph.add("Add", codes, sizes.cumsum() - sizes), sizes.sum())
    whole = np.vstack([whole, np.full(whole.shape[1], unknown)])
    return graph.add("Gather", whole, graph.whole_numbers(places))


def _ensemble(graph: Graph, forest: Forest, features: Longs, rows: Longs) -> dict[str, Any]:
    """TreeEnsemble's attributes. It numbers branches and leaves apart, across all the trees."""
    feature, threshold, missing_left = forest.routing()
    # A root must be a branch, so a tree that is one leaf becomes a branch with that leaf twice.
    sizes = np.diff(forest.node_starts)
    copies = np.repeat(np.where(sizes == 1, 3, 1), sizes)
    nodes, rows = np.repeat(np.arange(len(feature)), copies), rows.repeat(copies[feature == LEAF])
    sizes = np.maximum(sizes, 3)
    roots, tree = sizes.cumsum() - sizes, np.repeat(np.arange(forest.n_trees), sizes)
    leaf = feature[nodes] == LEAF
    weights = np.zeros(len(nodes))
    weights[leaf] = rows
    leaf[roots] = False
    branches = nodes[~leaf]
    branch_numbers = (~leaf).cumsum() - 1
    numbers = np.where(leaf, _SPARE_LEAVES + leaf.cumsum() - 1, branch_numbers)
    # The children of a tree's k-th branch are its nodes 2k + 1 and 2k + 2.
    left = (roots[tree] + 2 * (branch_numbers - branch_numbers[roots[tree]]) + 1)[~leaf]
    integers = {
        "tree_roots": branch_numbers[roots],
        "nodes_featureids": features[tree[~leaf], feature[branches]],
        "nodes_missing_value_tracks_true": missing_left[branches],
        "nodes_truenodeids": numbers[left],
        "nodes_trueleafs": leaf[left],
        "nodes_falsenodeids": numbers[left + 1],
        "nodes_falseleafs": leaf[left + 1],
        "leaf_targetids": np.pad(tree[leaf], (_SPARE_LEAVES, 0)),
    }
    return {
        **{name: array.astype(np.int64).tolist() for name, array in integers.items()},
        "n_targets": forest.n_trees,
        # Mode 0 is "at most".
        "nodes_modes": graph.tensor(np.zeros(len(left), np.uint8)),
        "nodes_splits": graph.tensor(threshold[branches]),
        "leaf_weights": graph.tensor(np.pad(weights[leaf], (_SPARE_LEAVES, 0))),
    }
