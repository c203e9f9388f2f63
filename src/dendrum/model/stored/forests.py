"""A forest's stored form, and back with every bit as it was.

It lists the branches' cuts and the leaves' statistics, whatever their layout in memory. A file
also *compacts* them, into tables of fractions. That takes far longer than copying, so a pickle
goes without.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Bools, Floats, Ints, Longs
from dendrum.model.stored.compaction import hash_items, resolve_picks, same_bits, tabulate
from dendrum.model.stored.fields import Fields, NewerFileError, State, require, within
from dendrum.model.stored.fractions import as_fractions, from_fractions
from dendrum.model.trees.forest import LEAF, UNSEEN, Forest, Routing, pack
from dendrum.model.trees.statistics import Statistics, pack_statistics

# Whether each criterion is one of classes. These names are part of the format.
_CLASSIFIES = {
    **dict.fromkeys(["gini", "entropy"], True),
    **dict.fromkeys(["squared_error", "absolute_error", "poisson"], False),
}
# A threshold lies halfway between two values, and a variance has the square of their unit.
_VALUE_SCALES = 10 ** np.arange(8)
_THRESHOLD_SCALES, _IMPURITY_SCALES = 2 * _VALUE_SCALES, _VALUE_SCALES**2


def describe_forest(forest: Forest, *, compact: bool) -> State:
    """The parts of a forest that don't follow from its schema and classes."""
    routing = forest.routing()
    branch = routing.feature != LEAF
    branches = np.flatnonzero(branch)
    feature, threshold = routing.feature[branches], routing.threshold[branches]
    if compact:
        cuts, payloads = _compact_cuts(feature, threshold), _compact_payloads(forest.statistics)
    else:
        cuts = {"feature": feature, "threshold": threshold}
        payloads = _describe_payloads(forest.statistics)
    return {
        "criterion": forest.criterion,
        "n_outputs": len(forest.n_classes),
        "is_branch": branch,
        "missing_left": routing.missing_left[branches],
        "positions": forest.positions,
        "cuts": cuts,
        # The format has its own word for them.
        "records": payloads,
    }


def restore_forest(fields: Fields, n_levels: Longs, n_classes: tuple[int, ...]) -> Forest:
    """The forest, once all that a kernel relies on is checked. A regression has no classes."""
    criterion = fields.get("criterion", str)
    if criterion not in _CLASSIFIES:
        raise NewerFileError(f"its trees have the unknown criterion {criterion!r}")
    require(_CLASSIFIES[criterion] == bool(n_classes), "the criterion doesn't suit the task")
    n_outputs = fields.integer("n_outputs", 1)
    require(len(n_classes) in (0, n_outputs), "the classes don't match the outputs")

    branch = fields.array("is_branch", np.bool_, None)
    branches = np.flatnonzero(branch)
    missing_left = fields.array("missing_left", np.bool_, len(branches))
    node_starts = _find_trees(branch)
    cuts = _restore_cuts(fields.part("cuts"), len(n_levels), len(branches))
    routing = Routing(np.full(len(branch), LEAF, np.int32), np.zeros(len(branch)), branch.copy())
    routing.feature[branches], routing.threshold[branches] = cuts
    routing.missing_left[branches] = missing_left

    statistics = _restore_payloads(fields.part("records"), n_classes, n_outputs, branch)
    branches_have_payloads = len(statistics.rows) == len(branch)
    leaf_starts = (node_starts + np.arange(len(node_starts))) // 2
    positions = fields.array("positions", np.int32, len(node_starts) - 1, int(n_levels.sum()))
    are_places = (positions >= UNSEEN) & (positions < np.repeat(n_levels, n_levels))
    require(are_places.all(), "a category's position is out of range")
    return Forest(
        pack(routing, node_starts, branches_have_payloads),
        node_starts,
        pack_statistics(statistics, n_classes or (0,) * n_outputs),
        node_starts.copy() if branches_have_payloads else leaf_starts,
        positions,
        np.r_[0, n_levels.cumsum()],
        n_classes or (0,) * n_outputs,
        criterion,
    )


def _find_trees(branch: Bools) -> Longs:
    """Where each tree starts. It is whole, and ends, once its leaves outnumber its branches."""
    require(0 < len(branch) < 2**31, "the number of nodes is out of range")
    lead = np.maximum.accumulate(np.cumsum(1 - 2 * branch.view(np.int8), dtype=np.int32))
    ends = np.searchsorted(lead, np.arange(1, lead[-1] + 1, dtype=np.int32)) + 1
    require(len(ends) > 0 and ends[-1] == len(branch), "a tree lacks some of its nodes")
    return np.r_[0, ends]


def _compact_cuts(feature: Ints, threshold: Floats) -> State:
    entries, picks = tabulate([threshold, feature])
    feature, threshold = feature[entries], threshold[entries]
    fractions = as_fractions(threshold, np.ones(len(feature)), _THRESHOLD_SCALES, feature)
    return {"picks": picks, "feature": feature, "threshold": fractions}


def _restore_cuts(fields: Fields, n_features: int, n_branches: int) -> tuple[Ints, Floats]:
    if not fields.has("picks"):
        feature = fields.indices("feature", n_features, n_branches)
        return feature, fields.finite("threshold", n_branches)
    feature = fields.indices("feature", n_features, None)
    threshold = from_fractions(fields.part("threshold"), np.ones(len(feature)), feature)
    require(np.isfinite(threshold).all(), "a threshold isn't finite")
    picks = resolve_picks(fields.indices("picks", len(feature) + 1, n_branches), len(feature))
    return feature[picks], threshold[picks]


def _describe_payloads(statistics: Statistics) -> State:
    rows, weight, impurity, starts, columns, values = statistics
    return {
        "rows": rows,
        "weight": weight,
        "impurity": impurity,
        "lengths": np.diff(starts).astype(np.int32),
        "columns": columns,
        "values": values,
    }


def _compact_payloads(statistics: Statistics) -> State:
    rows, weight, impurity, starts, columns, values = statistics
    contents = np.add.reduceat(hash_items([columns, values]), starts[:-1])
    entries, picks = tabulate([contents, impurity, values[starts[:-1]], rows, weight])
    table = _take(statistics, entries)
    if not same_bits(_take(table, resolve_picks(picks, len(entries))), statistics):
        # Two payloads had the same hash.
        table, picks = statistics, np.zeros(len(rows), np.int32)
    weights = np.repeat(table.weight, np.diff(table.starts))
    return _describe_payloads(table) | {
        "picks": picks,
        "impurity": as_fractions(table.impurity, _squared(table.weight), _IMPURITY_SCALES),
        "values": as_fractions(table.values, weights, _VALUE_SCALES),
    }


@np.errstate(all="ignore")
def _squared(weight: Floats) -> Floats:
    return weight * weight


def _restore_payloads(
    fields: Fields, n_classes: tuple[int, ...], n_outputs: int, branch: Bools
) -> Statistics:
    n_columns = sum(n_classes) or n_outputs
    weight = fields.array("weight", np.float64, None)
    rows = fields.array("rows", np.int32, len(weight))
    lengths = fields.indices("lengths", n_columns + 1, len(weight))
    require(within(rows, 1, np.inf) and within(weight, 0, np.inf), "a leaf is empty")
    starts = np.r_[0, lengths.cumsum(dtype=np.int64)]
    columns = fields.indices("columns", n_columns, starts[-1])
    is_compact = fields.has("picks")
    if is_compact:
        impurity = from_fractions(fields.part("impurity"), _squared(weight))
        values = from_fractions(fields.part("values"), np.repeat(weight, lengths))
    else:
        impurity = fields.array("impurity", np.float64, len(weight))
        values = fields.array("values", np.float64, len(columns))
    if not fields.pickled:
        require(not np.isnan(impurity).any(), "an impurity isn't a number")
        are_values = within(values, 0, 1) if n_classes else np.isfinite(values).all()
        require(are_values, "a leaf's value is out of range")
        _check_columns(lengths, columns, n_classes, n_columns)

    table = Statistics(rows, weight, impurity, starts, columns, values)
    picks = fields.indices("picks", len(weight) + 1, None) if is_compact else None
    n_payloads = len(weight if picks is None else picks)
    n_leaves = len(branch) - np.count_nonzero(branch)
    require(n_payloads in (n_leaves, len(branch)), "the records don't match the nodes")
    return table if picks is None else _take(table, resolve_picks(picks, len(weight)))


def _check_columns(
    lengths: Ints, columns: Ints, n_classes: tuple[int, ...], n_columns: int
) -> None:
    payload = np.repeat(np.arange(len(lengths)), lengths)
    ascend = (np.diff(columns) > 0) | (np.diff(payload) > 0)
    require(ascend.all(), "a leaf's columns are out of order")
    if not n_classes or n_columns <= 2:
        require((lengths == n_columns).all(), "a leaf lacks a column")
        return
    output = np.repeat(np.arange(len(n_classes)), n_classes)[columns]
    n_answered = np.count_nonzero(np.diff(payload * len(n_classes) + output, prepend=-1))
    require(n_answered == len(lengths) * len(n_classes), "a leaf has no class for an output")


def _take(statistics: Statistics, payloads: NDArray[Any]) -> Statistics:
    rows, weight, impurity, starts, columns, values = statistics
    lengths = np.diff(starts)
    entries: Iterator[Any]
    if lengths.min() == lengths.max():
        width = lengths[0]
        new_starts = np.arange(0, (len(payloads) + 1) * width, width, dtype=np.int64)
        entries = (part.reshape(-1, width).take(payloads, 0).ravel() for part in (columns, values))
    else:
        lengths = lengths[payloads]
        new_starts = np.r_[0, lengths.cumsum()]
        places = np.repeat(starts[payloads] - new_starts[:-1], lengths) + np.arange(new_starts[-1])
        entries = (part[places] for part in (columns, values))
    return Statistics(rows[payloads], weight[payloads], impurity[payloads], new_starts, *entries)
