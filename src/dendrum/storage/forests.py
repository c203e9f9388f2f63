"""The fitted form as compact arrays, and back with every bit as it was.

Trees repeat their cuts and their leaves, so each distinct one is stored once, in a table.

pick
    Which entry of a table a branch or a leaf has. Entries that are used twice or more come first,
    the commonest foremost, and pick k is the k-th of them. Pick 0 takes the next of the others.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Bools, Floats, Ints, Longs
from dendrum.engine.criteria.table import CRITERIA
from dendrum.model.trees.forest import LEAF, UNSEEN, Forest, Routing, Statistics, pack
from dendrum.storage.checks import Fields, NewerFileError, require, within
from dendrum.storage.fractions import as_fractions, from_fractions

# The entries of a forest in a pickle.
_ARRAYS: tuple[str, ...] = ("nodes", "node_starts", "record_starts", "positions", "level_starts")
_ARRAYS += ("n_classes", "criterion")
_STATISTICS = ("rows", "weight", "impurity", "starts", "columns", "values")
# A threshold lies halfway between two values, and a variance has the square of their unit.
_VALUE_SCALES = 10 ** np.arange(8)
_THRESHOLD_SCALES, _IMPURITY_SCALES = 2 * _VALUE_SCALES, _VALUE_SCALES**2


def describe_forest(forest: Forest, for_pickle: bool = False) -> dict[str, Any]:
    """The parts of a forest that don't follow from its schema and classes.

    Compacting takes far longer than copying, so a pickle has the arrays as they are in memory.
    """
    if for_pickle:
        arrays = {name: getattr(forest.statistics, name) for name in _STATISTICS}
        return arrays | {name: getattr(forest, name) for name in _ARRAYS}
    routing = forest.routing()
    branch = routing.feature != LEAF
    return {
        "criterion": forest.criterion,
        "n_outputs": len(forest.n_classes),
        "is_branch": branch,
        "missing_left": routing.missing_left[branch],
        "positions": forest.positions,
        "cuts": _describe_cuts(routing.feature[branch], routing.threshold[branch]),
        "records": _describe_records(forest.statistics),
    }


def restore_arrays(entries: dict[str, Any]) -> Forest:
    """The forest in a pickle."""
    statistics = Statistics(**{name: entries[name] for name in _STATISTICS})
    return Forest(statistics=statistics, **{name: entries[name] for name in _ARRAYS})


def restore_forest(fields: Fields, n_levels: Longs, n_classes: tuple[int, ...]) -> Forest:
    """The forest, once all that a kernel relies on is checked. A regression has no classes."""
    if fields.pickled:
        return restore_arrays({name: fields.get(name, object) for name in _ARRAYS + _STATISTICS})
    criterion = fields.get("criterion", str)
    if criterion not in CRITERIA:
        raise NewerFileError(f"its trees have the unknown criterion {criterion!r}")
    classifies = CRITERIA[criterion].task == "classification"
    require(classifies == bool(n_classes), "the criterion doesn't suit the task")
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

    statistics = _restore_records(fields.part("records"), n_classes, n_outputs, branch)
    records_branches = len(statistics.rows) == len(branch)
    leaf_starts = (node_starts + np.arange(len(node_starts))) // 2
    positions = fields.array("positions", np.int32, len(node_starts) - 1, int(n_levels.sum()))
    are_places = (positions >= UNSEEN) & (positions < np.repeat(n_levels, n_levels))
    require(are_places.all(), "a category's position is out of range")
    return Forest(
        pack(routing, node_starts, records_branches),
        node_starts,
        statistics,
        node_starts.copy() if records_branches else leaf_starts,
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


def _describe_cuts(feature: Ints, threshold: Floats) -> dict[str, Any]:
    entries, picks = _tabulate([threshold, feature])
    feature, threshold = feature[entries], threshold[entries]
    fractions = as_fractions(threshold, np.ones(len(feature)), _THRESHOLD_SCALES, feature)
    return {"picks": picks, "feature": feature, "threshold": fractions}


def _restore_cuts(fields: Fields, n_features: int, n_branches: int) -> tuple[Ints, Floats]:
    feature = fields.indices("feature", n_features, None)
    threshold = from_fractions(fields.part("threshold"), np.ones(len(feature)), feature)
    require(np.isfinite(threshold).all(), "a threshold isn't finite")
    picks = _resolve(fields.indices("picks", len(feature) + 1, n_branches), len(feature))
    return feature[picks], threshold[picks]


def _describe_records(statistics: Statistics) -> dict[str, Any]:
    rows, weight, impurity, starts, columns, values = statistics
    contents = np.add.reduceat(_hash([columns, values]), starts[:-1])
    entries, picks = _tabulate([contents, impurity, values[starts[:-1]], rows, weight])
    table = _take(statistics, entries)
    if not _same_bits(_take(table, _resolve(picks, len(entries))), statistics):
        # Two records had the same hash.
        table, picks = statistics, np.zeros(len(rows), np.int32)
    lengths = np.diff(table.starts)
    return {
        "picks": picks,
        "rows": table.rows,
        "weight": table.weight,
        "impurity": as_fractions(table.impurity, _squared(table.weight), _IMPURITY_SCALES),
        "lengths": lengths.astype(np.int32),
        "columns": table.columns,
        "values": as_fractions(table.values, np.repeat(table.weight, lengths), _VALUE_SCALES),
    }


@np.errstate(all="ignore")
def _squared(weight: Floats) -> Floats:
    return weight * weight


def _restore_records(
    fields: Fields, n_classes: tuple[int, ...], n_outputs: int, branch: Bools
) -> Statistics:
    n_columns = sum(n_classes) or n_outputs
    weight = fields.array("weight", np.float64, None)
    rows = fields.array("rows", np.int32, len(weight))
    lengths = fields.indices("lengths", n_columns + 1, len(weight))
    require(within(rows, 1, np.inf) and within(weight, 0, np.inf), "a leaf is empty")
    starts = np.r_[0, lengths.cumsum(dtype=np.int64)]
    columns = fields.indices("columns", n_columns, starts[-1])
    impurity = from_fractions(fields.part("impurity"), _squared(weight))
    values = from_fractions(fields.part("values"), np.repeat(weight, lengths))
    require(not np.isnan(impurity).any(), "an impurity isn't a number")
    are_values = within(values, 0, 1) if n_classes else np.isfinite(values).all()
    require(are_values, "a leaf's value is out of range")
    _check_columns(lengths, columns, n_classes, n_columns)

    picks = fields.indices("picks", len(weight) + 1, None)
    n_leaves = len(branch) - np.count_nonzero(branch)
    require(len(picks) in (n_leaves, len(branch)), "the records don't match the nodes")
    table = Statistics(rows, weight, impurity, starts, columns, values)
    return _take(table, _resolve(picks, len(weight)))


def _check_columns(
    lengths: Ints, columns: Ints, n_classes: tuple[int, ...], n_columns: int
) -> None:
    record = np.repeat(np.arange(len(lengths)), lengths)
    ascend = (np.diff(columns) > 0) | (np.diff(record) > 0)
    require(ascend.all(), "a leaf's columns are out of order")
    if not n_classes or n_columns <= 2:
        require((lengths == n_columns).all(), "a leaf lacks a column")
        return
    output = np.repeat(np.arange(len(n_classes)), n_classes)[columns]
    n_answered = np.count_nonzero(np.diff(record * len(n_classes) + output, prepend=-1))
    require(n_answered == len(lengths) * len(n_classes), "a leaf has no class for an output")


def _take(statistics: Statistics, records: NDArray[Any]) -> Statistics:
    rows, weight, impurity, starts, columns, values = statistics
    lengths = np.diff(starts)
    entries: Iterator[Any]
    if lengths.min() == lengths.max():
        width = lengths[0]
        new_starts = np.arange(0, (len(records) + 1) * width, width, dtype=np.int64)
        entries = (part.reshape(-1, width).take(records, 0).ravel() for part in (columns, values))
    else:
        lengths = lengths[records]
        new_starts = np.r_[0, lengths.cumsum()]
        places = np.repeat(starts[records] - new_starts[:-1], lengths) + np.arange(new_starts[-1])
        entries = (part[places] for part in (columns, values))
    return Statistics(rows[records], weight[records], impurity[records], new_starts, *entries)


def _tabulate(fields: Sequence[NDArray[Any]]) -> tuple[Longs, Ints]:
    """One item for each entry of a table, and every item's pick. Like entries end up together."""
    order = _gather_alike(fields)
    changes = np.zeros(max(len(order) - 1, 0), bool)
    for field in fields:
        bits = _bits(field)[order]
        changes |= bits[1:] != bits[:-1]
    starts = np.flatnonzero(np.r_[len(order) > 0, changes])
    items, counts = order[starts], np.diff(starts, append=len(order))
    repeated = np.flatnonzero(counts > 1)
    rarity = -np.log2(counts[repeated]).astype(int)
    repeated = repeated[np.lexsort([*(field[items[repeated]] for field in fields), rarity])]
    pick_of_run, picks = np.zeros(len(items), np.int32), np.empty(len(order), np.int32)
    pick_of_run[repeated] = np.arange(1, len(repeated) + 1)
    picks[order] = np.repeat(pick_of_run, counts)
    return np.r_[items[repeated], np.flatnonzero(picks == 0)], picks


def _gather_alike(fields: Sequence[NDArray[Any]]) -> Longs:
    """An order with equal items side by side. A clash of hashes only costs some more entries."""
    # Sorting hashes that carry their place in their low bits is far faster than an argsort.
    keys = _hash(fields).view(np.int64)
    places = 2 ** len(keys).bit_length() - 1
    return np.sort(keys & ~places | np.arange(len(keys))) & places


def _resolve(picks: Ints, n_entries: int) -> Longs:
    """The entry that each pick stands for."""
    entries = np.subtract(picks, 1, dtype=np.int64)
    singles = np.flatnonzero(picks == 0)
    require(picks.max(initial=0) + len(singles) == n_entries, "a table doesn't match its uses")
    entries[singles] = np.arange(n_entries - len(singles), n_entries)
    return entries


def _bits(array: NDArray[Any]) -> NDArray[Any]:
    return array.view(f"u{array.itemsize}")


def _same_bits(these: Sequence[NDArray[Any]], those: Sequence[NDArray[Any]]) -> bool:
    return all(map(np.array_equal, map(_bits, these), map(_bits, those)))


def _hash(fields: Sequence[NDArray[Any]]) -> NDArray[np.uint64]:
    keys = np.ones(len(fields[0]), np.uint64)
    for field in fields:
        keys += _bits(field)
        for _ in range(2):
            keys ^= keys >> np.uint64(31)
            keys *= np.uint64(0x9E3779B97F4A7C15)
    return keys
