"""A fitted isolation forest, and the lengths of the paths through it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import coo_array, csr_array

from dendrum._arrays import Floats, Ints, Longs
from dendrum.model.base import NO_CLASSES, FittedModel, category_attribute
from dendrum.model.kinds.isolation.samples import Samples
from dendrum.model.kinds.isolation.unusual import ByLevel, Ranges, find_chances, look_up
from dendrum.model.predict.traversal import predict
from dendrum.model.stored.fields import Fields, PerRow, State, require
from dendrum.model.stored.forests import restore_forest
from dendrum.model.stored.schema import describe_schema, restore_schema
from dendrum.model.trees.forest import Forest
from dendrum.schema.matrices import by_rows
from dendrum.schema.schema import Schema


def average_path(n_rows: Any) -> Floats:
    """The mean number of random cuts that isolate one of so many rows, as scikit-learn has it."""
    many = np.maximum(n_rows, 3.0)
    longer = 2 * (np.log(many - 1) + np.euler_gamma) - 2 * (many - 1) / many
    return np.where(n_rows > 2, longer, n_rows - 1.0)


@dataclass(frozen=True, eq=False)
class FittedIsolation(FittedModel):
    """Isolation trees, and what turns their paths into scores.

    Attributes
    ----------
    schema, ranges, level_chances
        The columns, and which of their cells are unusual, as `unusual.py` describes.
    trees
        They read the matrix of `encode`.
    features
        The features that each tree drew, or None if all trees have all.
    seed, sample_size
        The source of every random choice, and the number of rows that each tree drew.
    offset
        The score below which a row is an outlier.
    sampling
        Which rows the trees drew. A model file leaves it out.
    rarities
        Trees of format 2 read a category as a number: its level's rarity.
    """

    kind = "isolation"
    task = "outliers"
    methods = ("predict", "score_samples", "decision_function", "explain")
    classes = NO_CLASSES

    schema: Schema
    ranges: Ranges
    level_chances: ByLevel
    trees: Forest
    features: Ints | None
    seed: int
    sample_size: int
    offset: float = -0.5
    sampling: Samples | None = None
    rarities: ByLevel = field(default_factory=dict)

    def encode(self, X: Any) -> Any:
        """New rows as a matrix that the trees can read."""
        matrix: Any = self.schema.encode(X)
        matrix = matrix.astype(np.float64) if self.rarities else matrix
        for feature, rarity in self.rarities.items():
            matrix[:, feature] = look_up(rarity, matrix[:, feature])
        return by_rows(matrix)

    def attributes(self) -> dict[str, Any]:
        """The public attributes."""
        own = {"offset_": self.offset, "max_samples_": self.sample_size}
        return super().attributes() | category_attribute(self.schema) | own

    def values(self, X: Any, *, n_jobs: int | None = None) -> Floats:
        """Each row's `score_samples`, in one column."""
        return self.score_samples(X, n_jobs=n_jobs)[:, None]

    def score_samples(self, X: Any, *, n_jobs: int | None = None) -> Floats:
        """Each row's score, from -1 for an outlier to about -0.5 or more for an ordinary row."""
        return self.scores(self.encode(X), n_jobs)

    def decision_function(self, X: Any, *, n_jobs: int | None = None) -> Floats:
        """Each row's score less the offset, which is negative for an outlier."""
        return self.score_samples(X, n_jobs=n_jobs) - self.offset

    def predict(self, X: Any, *, n_jobs: int | None = None) -> Longs:
        """-1 for each outlier, and 1 for any other row."""
        return np.where(self.decision_function(X, n_jobs=n_jobs) < 0, -1, 1)

    def explain(self, X: Any, *, n_jobs: int | None = None) -> Floats:
        """How much each column makes each row stand out, as rows by features."""
        return self.savings(self.encode(X), n_jobs)

    @cached_property
    def voter(self) -> Forest:
        """The trees, predicting a leaf's depth plus the cuts that its rows would still need."""
        lengths = average_path(self.trees.statistics.rows)
        payloads = self.trees.leaf_payloads()
        for depth, (_, children) in enumerate(_levels(self.trees), start=1):
            leaves = payloads[children]
            lengths[leaves[leaves >= 0]] += depth
        return self.trees.predicting(lengths[:, None])

    def scores(self, matrix: Any, n_jobs: int | None) -> Floats:
        """Minus the anomaly score of Liu, Ting and Zhou (2008): -1 is an outlier, -0.5 is not."""
        lengths = predict(self.voter, matrix, n_jobs)[:, 0]
        lengths = self._shorten(lengths, self._chances(matrix).sum(axis=1))
        usual = average_path(self.sample_size)
        return -np.exp2(-lengths / usual) if usual else np.full(len(lengths), -0.5)

    def savings(self, matrix: Any, n_jobs: int | None) -> Floats:
        """By how many cuts each column shortens each row's path, as rows by features."""
        savings = predict(self.trees.predicting(self._savings_by_leaf), matrix, n_jobs)
        lengths, far = predict(self.voter, matrix, n_jobs)[:, 0], self._chances(matrix)
        totals = far.sum(axis=1)
        saved = lengths - self._shorten(lengths, totals)
        savings[far.coords] += saved[far.row] * far.data / totals[far.row]
        return savings

    def _chances(self, matrix: Any) -> coo_array:
        return find_chances(self.ranges, self.level_chances, matrix)

    def _shorten(self, lengths: Floats, chances: Floats) -> Floats:
        """The expected lengths if each cut may also isolate the row by an unusual cell."""
        rows, shorter = np.flatnonzero(chances), lengths.copy()
        chance = np.clip(chances[rows], 1e-12, 1 - 1e-12)
        # The sum of (1 - chance) ** k over the steps k of the path.
        shorter[rows] = -np.expm1(lengths[rows] * np.log1p(-chance)) / chance
        return shorter

    @cached_property
    def _savings_by_leaf(self) -> csr_array:
        """A cut that leaves 3 of 100 rows saves ``average_path(100) - average_path(3) - 1`` cuts.

        That is credited to its feature. The result has the sums down to each leaf, by feature.
        """
        trees, levels = self.trees, _levels(self.trees)
        payloads = trees.leaf_payloads()
        sizes = np.where(payloads >= 0, trees.statistics.rows[payloads], 0)
        parent = np.full(len(payloads), -1)
        for parents, children in reversed(levels):
            np.add.at(sizes, parents, sizes[children])
            parent[children] = parents
        paths, shape = average_path(sizes), (trees.n_payloads, trees.n_features)
        nodes = np.flatnonzero((payloads >= 0) & (parent >= 0))
        leaves, total = payloads[nodes], csr_array(shape)
        while len(nodes):
            above = parent[nodes]
            features = trees.nodes["slot"][above] >> 1
            total += coo_array((paths[above] - paths[nodes] - 1, (leaves, features)), shape)
            nodes, leaves = above[parent[above] >= 0], leaves[parent[above] >= 0]
        return total

    def describe(self) -> State:
        """The stored form."""
        state: State = {
            "columns": describe_schema(self.schema),
            **self.ranges._asdict(),
            "level_chances": _join(self.level_chances),
            "rarities": _join(self.rarities),
            "trees": self.trees,
            "features": self.features,
            "seed": self.seed,
            "sample_size": self.sample_size,
            "offset": self.offset,
        }
        if samples := self.sampling:
            state["sampling"] = PerRow([samples.n_rows, samples.replace, samples.weights])
        return state

    @classmethod
    def restore(cls, state: Fields) -> Self:
        """The reverse of `describe`."""
        schema = restore_schema(state)
        width = len(schema.columns)
        chances, rarities = (_split(state, name, schema) for name in ("level_chances", "rarities"))
        require(not (chances and rarities), "the categories have two readings")
        spreads = np.full(width, np.inf)
        if state.has("spreads"):
            spreads = state.array("spreads", np.float64, width)
        ranges = Ranges(state.finite("lows", width), state.finite("highs", width), spreads)
        require(((ranges.lows <= ranges.highs) & (spreads >= 0)).all(), "a column's range is empty")
        n_levels = np.zeros(width, np.int64) if rarities else schema.n_levels
        trees = restore_forest(state.part("trees"), n_levels, ())
        features = None
        if state.has("features"):
            features = state.indices("features", width, trees.n_trees, None)
            routing, drawn = trees.routing(), np.zeros((trees.n_trees, width + 1), bool)
            # `LEAF` indexes the spare entry at the end.
            drawn[np.arange(trees.n_trees)[:, None], features], drawn[:, -1] = True, True
            tree = np.repeat(np.arange(trees.n_trees), np.diff(trees.node_starts))
            fit = drawn[tree, routing.feature].all() and (np.diff(features) > 0).all()
            require(fit and features.size, "a tree's features don't match its cuts")
        seed, size = state.integer("seed"), state.integer("sample_size", 1)
        offset, samples = state.get("offset", float), None
        require(-1 <= offset <= 0, "the offset is out of range")
        if sampling := state.per_row("sampling"):
            n_rows, replace, weights = sampling
            samples = Samples(seed, n_rows, size, replace, weights)
        return cls(schema, ranges, chances, trees, features, seed, size, offset, samples, rarities)


def _join(by_level: ByLevel) -> Floats | None:
    return np.concatenate(list(by_level.values())) if by_level else None


def _split(state: Fields, name: str, schema: Schema) -> ByLevel:
    if not state.has(name):
        return {}
    features = np.flatnonzero(schema.n_levels)
    sizes = schema.n_levels[features] + 1
    parts = np.split(state.finite(name, sizes.sum()), sizes.cumsum())[:-1]
    return dict(zip(features.tolist(), parts, strict=True))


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
