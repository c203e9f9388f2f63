"""The steps of a node, as the grower asks for them."""

import math
from typing import NamedTuple, Self

import numpy as np

from dendrum._arrays import Floats, Ints, Longs
from dendrum._jit import inline, onward, span, widen
from dendrum.engine.criteria.estimates import ClassShares, list_shares
from dendrum.engine.criteria.objective import NodeStats
from dendrum.engine.grow.cut_wise.cuts import has_few_codes
from dendrum.engine.grow.cut_wise.gains import Rules, gain_unit
from dendrum.engine.grow.cut_wise.moving import Moving, count_before, pick_up, put_down
from dendrum.engine.grow.cut_wise.runs import (
    ALL_BITS,
    MAX_LIGHT,
    TAG_BITS,
    Runs,
    find_ends,
    make_tags,
    same_class,
    take_sample,
)
from dendrum.engine.grow.cut_wise.search import look_closer, part_two_rows, search_features
from dendrum.engine.grow.cut_wise.table import (
    MISSING,
    CodeTable,
    SideBySide,
    reader_for,
    write_codes,
)
from dendrum.engine.grow.cut_wise.trying import Best, Search, read_key
from dendrum.engine.grow.splits import (
    Limits,
    Sides,
    Split,
    Workspace,
    apply_split,
    find_split,
    leaf_value,
    no_split,
    open_node,
    start_tree,
    value_of_rows,
    weigh_if_pure,
)
from dendrum.engine.grow.tree_buffer import Node, TreeBuffer
from dendrum.simd import lanes
from dendrum.simd.lanes import LANES, WIDE

# In a larger node, the first cuts lie far enough apart for a closer look to be worth its time.
_COARSE_ROWS = 32
# A large node chooses its feature by a sample. Smaller samples cost accuracy on noisy tables.
_LEAST_SAMPLE, _LARGEST_SAMPLE, _ROWS_PER_SAMPLED = 1024, 12_000, 8
# This many rows stay in the fastest cache while their categories are written.
_TILE_ROWS = 256


class CutWise(NamedTuple):
    """One thread's arrays.

    The ``ordered`` features are categories, whose codes each tree writes anew. ``heavy`` has the
    weights of a node whose tags can't hold them, as they can't if the tree's ``heaviest`` row is
    above `MAX_LIGHT`.
    """

    ordered: Longs
    is_entropy: bool
    tags: Ints
    heavy: Ints
    heaviest: Ints
    ends: Ints
    sample: Runs
    search: Search
    moving: Moving

    @classmethod
    def allocate(cls, table: CodeTable, n_classes: int, ordered: Longs, is_entropy: bool) -> Self:
        """One thread's arrays."""
        own_table = table._replace(codes=table.codes.copy()) if len(ordered) else table
        heavy, sampled_rows, sampled_weights = np.zeros((3, lanes.padded(table.n_rows)), np.int32)
        return cls(
            ordered,
            is_entropy,
            tags=np.zeros(lanes.padded(table.n_rows + 2 * WIDE), np.int32),
            heavy=heavy,
            heaviest=np.zeros(1, np.int32),
            ends=np.empty(lanes.padded(n_classes), np.int32),
            sample=Runs(sampled_rows, sampled_weights, np.empty(n_classes, np.int32), 0, 0),
            search=Search.allocate(own_table, n_classes),
            moving=Moving.allocate(table.n_rows),
        )


@start_tree.register(CutWise)
def _start_tree(splitter: CutWise, work: Workspace, tree: TreeBuffer, n_rows: int) -> int:
    table = splitter.search.table
    for first in range(0, n_rows if len(splitter.ordered) else 0, _TILE_ROWS):
        for feature in splitter.ordered:
            rows = span(tree.rows, first, min(first + _TILE_ROWS, n_rows))
            write_codes(table, work.columns, feature, rows)
    # The root, like any node, needs rows before it to fill its lanes.
    at, heaviest = LANES, lanes.full(0, np.int32)
    for first in range(0, table.n_rows, LANES):
        weights = lanes.convert(lanes.gather(tree.weights, table.by_class, first), np.int32)
        tags = make_tags(lanes.load(table.classes, first), weights)
        drawn = lanes.bits(weights > 0) & lanes.first_bits(table.n_rows - first)
        lanes.store(tree.rows, at, lanes.to_front(drawn, lanes.load(table.by_class, first)))
        lanes.store(splitter.tags, at, lanes.to_front(drawn, tags))
        at, heaviest = at + lanes.count(drawn), lanes.maximum(heaviest, weights)
    splitter.heaviest[0] = lanes.highest(heaviest)
    # Lanes read past both ends, where they must not find what the thread's last tree left there.
    # Only the rows of this tree have its codes of the categories.
    lanes.store(tree.rows, 0, lanes.full(tree.rows[LANES], np.int32))
    lanes.store(tree.rows, at, lanes.full_wide(tree.rows[LANES], np.int32))
    return LANES


@weigh_if_pure.register(CutWise)
def _weigh_if_pure(splitter: CutWise, tree: TreeBuffer, node: Node) -> bool:
    if len(tree.fractions):
        node.weight = tree.fractions[tree.rows[node.start]]
        return node.stop - node.start == 1
    # Whole weights are handed down by `apply_split`.
    return same_class(splitter.tags[node.start], splitter.tags[node.stop - 1])


@open_node.register(CutWise)
def _open_node(splitter: CutWise, tree: TreeBuffer, node: Node) -> tuple[NodeStats, Runs]:
    rows = span(tree.rows, node.start, node.stop)
    weights = span(splitter.tags, node.start, node.stop)
    n_runs, weight, mask = find_ends(weights, splitter.ends), int(node.weight), MAX_LIGHT
    if not _tags_hold_weights(splitter, tree):
        weights, weight, mask = splitter.heavy, 0, ALL_BITS
        for index in range(len(rows)):
            weights[index] = tree.weights[rows[index]]
            weight += weights[index]
    stats = NodeStats(n_runs, weight, n_runs == 1, 0.0, 1.0, np.inf, 0.0, 1.0)
    return stats, Runs(rows, weights, span(splitter.ends, 0, n_runs), weight, mask)


@find_split.register(CutWise)
def _find_split(
    splitter: CutWise,
    work: Workspace,
    limits: Limits,
    tree: TreeBuffer,
    opened: tuple[NodeStats, Runs],
    node: Node,
) -> Split:
    search, runs, n_rows = splitter.search, opened[1], len(opened[1].rows)
    reader = reader_for(search.table, n_rows)
    min_weight = max(1, math.ceil(limits.min_weight))
    rules = Rules(splitter.is_entropy, n_rows, limits.min_rows, min_weight)
    # A tree that tries all its features has no other randomness, and should find the best one.
    by_sample = n_rows > 2 * _LEAST_SAMPLE and limits.max_features < len(work.features)
    while True:
        best = _choose_feature(splitter, work, limits, runs, rules, by_sample)
        feature = widen(search.listed[best.place])
        if best.key >= 0:
            pick_up(splitter.moving, tree.rows, splitter.tags, node, reader, feature)
            if by_sample or (n_rows > _COARSE_ROWS and not has_few_codes(search.table, feature)):
                gathered = SideBySide(onward(splitter.moving.codes, count_before(node)), 1, 0)
                best = look_closer(search, runs, gathered, rules, best)
        # A sample can miss the only rows that differ, or choose a cut that leaves too few.
        if best.key >= 0 or not by_sample:
            break
        by_sample = False
    if best.key < 0:
        return no_split()
    gain, has_missing, missing_left = read_key(best.key)
    if limits.needs_gain:
        gain *= gain_unit(rules.is_entropy, len(runs.ends), runs.weight)
    right_weight = np.float64(best.right_weight)
    return Split(
        feature, best.code, MISSING, has_missing, missing_left, np.nan, gain, 0.0, right_weight
    )


@inline
def _choose_feature(
    splitter: CutWise, work: Workspace, limits: Limits, runs: Runs, rules: Rules, by_sample: bool
) -> Best:
    n_rows = len(runs.rows)
    reader = reader_for(splitter.search.table, n_rows)
    if n_rows == 2 and rules.min_weight == 1 and not limits.needs_gain:
        return part_two_rows(splitter.search, work, runs, reader)
    if by_sample:
        size = min(max(_LEAST_SAMPLE, n_rows // _ROWS_PER_SAMPLED), _LARGEST_SAMPLE)
        sample = take_sample(runs, size, work.stream, splitter.sample)
        min_rows = rules.min_rows * len(sample.rows) // n_rows
        min_weight = max(1, rules.min_weight * sample.weight // runs.weight)
        runs, rules = sample, Rules(rules.is_entropy, len(sample.rows), min_rows, min_weight)
    return search_features(splitter.search, work, runs, reader, rules, limits.max_features)


@apply_split.register(CutWise)
def _apply_split(
    splitter: CutWise, work: Workspace, tree: TreeBuffer, node: Node, split: Split
) -> Sides:
    tree.nodes[node.child].weight = node.weight - split.right_weight
    tree.nodes[node.child + 1].weight = split.right_weight
    return put_down(splitter.moving, tree.rows, splitter.tags, node, split)


@leaf_value.register(CutWise)
def _leaf_value(
    splitter: CutWise,
    estimate: ClassShares,
    tree: TreeBuffer,
    node: Node,
    columns: Ints,
    values: Floats,
) -> tuple[int, float]:
    if not _tags_hold_weights(splitter, tree):
        return value_of_rows(estimate, tree, node, columns, values)
    for tag in span(splitter.tags, node.start, node.stop):
        estimate.class_weights[tag >> TAG_BITS] += tag & MAX_LIGHT
    return list_shares(estimate, int(node.weight), columns, values)


@inline
def _tags_hold_weights(splitter: CutWise, tree: TreeBuffer) -> bool:
    return len(tree.fractions) == 0 and splitter.heaviest[0] <= MAX_LIGHT
