"""A fitted isolation forest, and the lengths of the paths through it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array

from dendrum._arrays import Floats, Ints, Longs
from dendrum._fitted import Record
from dendrum.estimators.isolation.columns import Ranges, by_rarity
from dendrum.estimators.isolation.growing import Samples
from dendrum.estimators.leaf_values import average_leaves
from dendrum.model.predict.traversal import predict
from dendrum.model.trees.forest import Forest
from dendrum.schema.schema import Schema


def average_path(n_rows: Any) -> Floats:
    """The mean number of random cuts that isolate one of so many rows, as scikit-learn has it."""
    many = np.maximum(n_rows, 3.0)
    longer = 2 * (np.log(many - 1) + np.euler_gamma) - 2 * (many - 1) / many
    return np.where(n_rows > 2, longer, n_rows - 1.0)


@dataclass(frozen=True, eq=False)
class FittedIsolation(Record):
    """Isolation trees, and what turns their paths into scores.

    Attributes
    ----------
    schema, rarities, ranges
        The columns, as `columns.py` describes them.
    trees
        They read the matrix of `encode`, in which every column is a number.
    features
        The features that each tree drew, or None if all trees have all.
    seed, sample_size
        The source of every random choice, and the number of rows that each tree drew.
    offset
        The score below which a row is an outlier.
    sampling
        Which rows the trees drew. A model file leaves it out.
    """

    schema: Schema
    rarities: list[Floats]
    ranges: Ranges
    trees: Forest
    features: Ints | None
    seed: int
    sample_size: int
    offset: float = -0.5
    sampling: Samples | None = None

    def encode(self, X: Any) -> Any:
        """New rows as a matrix that the trees can read."""
        return by_rarity(self.schema, self.rarities, self.schema.encode(X))

    @cached_property
    def voter(self) -> Forest:
        """The trees, predicting a leaf's depth plus the cuts that its rows would still need."""
        lengths = average_path(self.trees.statistics.rows)
        records = self.trees.leaf_records()
        for depth, (_, children) in enumerate(_levels(self.trees), start=1):
            leaves = records[children]
            lengths[leaves[leaves >= 0]] += depth
        return self.trees.predicting(lengths[:, None])

    def scores(self, matrix: Any, n_jobs: int | None) -> Floats:
        """Minus the anomaly score of Liu, Ting and Zhou (2008): -1 is an outlier, -0.5 is not."""
        lengths = predict(self.voter, matrix, n_jobs)[:, 0]
        lengths = self._shorten(lengths, self.ranges.overshoots(matrix).sum(axis=1))
        usual = average_path(self.sample_size)
        return -np.exp2(-lengths / usual) if usual else np.full(len(lengths), -0.5)

    def savings(self, matrix: Any, n_jobs: int | None) -> Floats:
        """By how many cuts each column shortens each row's path, as rows by features."""
        savings = average_leaves(self.trees, self._savings_by_leaf, matrix, n_jobs)
        lengths, far = predict(self.voter, matrix, n_jobs)[:, 0], self.ranges.overshoots(matrix)
        totals = far.sum(axis=1)
        saved = lengths - self._shorten(lengths, totals)
        savings[far.coords] += saved[far.row] * far.data / totals[far.row]
        return savings

    def _shorten(self, lengths: Floats, overshoots: Floats) -> Floats:
        """The expected lengths if each cut may also isolate the row by a cell beyond the range."""
        rows, shorter = np.flatnonzero(overshoots), lengths.copy()
        chance = np.clip(overshoots[rows], 1e-12, 1 - 1e-12)
        # The sum of (1 - chance) ** k over the steps k of the path.
        shorter[rows] = -np.expm1(lengths[rows] * np.log1p(-chance)) / chance
        return shorter

    @cached_property
    def _savings_by_leaf(self) -> csr_array:
        """A cut that leaves 3 of 100 rows saves ``average_path(100) - average_path(3) - 1`` cuts.

        That is credited to its feature. The result has the sums down to each leaf, by feature.
        """
        trees, levels = self.trees, _levels(self.trees)
        records = trees.leaf_records()
        sizes = np.where(records >= 0, trees.statistics.rows[records], 0)
        parent = np.full(len(records), -1)
        for parents, children in reversed(levels):
            np.add.at(sizes, parents, sizes[children])
            parent[children] = parents
        paths, shape = average_path(sizes), (len(trees.statistics.rows), trees.n_features)
        nodes = np.flatnonzero((records >= 0) & (parent >= 0))
        leaves, total = records[nodes], csr_array(shape)
        while len(nodes):
            above = parent[nodes]
            features = trees.nodes["slot"][above] >> 1
            total += coo_array((paths[above] - paths[nodes] - 1, (leaves, features)), shape)
            nodes, leaves = above[parent[above] >= 0], leaves[parent[above] >= 0]
        return total


def _levels(trees: Forest) -> list[tuple[Longs, Longs]]:
    """For each depth from 1 on, the parent of each node there, and those nodes, in all trees."""
    first_child = trees.nodes["child"] + np.repeat(
        trees.node_starts[:-1], np.diff(trees.node_starts)
    )
    levels, nodes = [], trees.node_starts[:-1]
    while len(branches := nodes[first_child[nodes] != nodes]):
        nodes = np.r_[first_child[branches], first_child[branches] + 1]
        levels.append((np.tile(branches, 2), nodes))
    return levels
