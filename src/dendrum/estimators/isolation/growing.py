"""Isolation trees are regression trees that try one random cut at each node.

With a single candidate the target has no say in the choice. It only has to differ from row to
row, so that no node counts as pure, and so it is noise.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dendrum._arrays import Ints, Longs
from dendrum._threads import ordered_map
from dendrum.engine.params import TreeParams
from dendrum.fitting.data import Data
from dendrum.fitting.jobs import Job, bin_data
from dendrum.fitting.progress import Progress
from dendrum.model.draw import Draw
from dendrum.model.kinds.isolation.samples import FOR_FEATURES, FOR_LEVELS, FOR_TARGET, Samples
from dendrum.model.kinds.isolation.unusual import look_up
from dendrum.model.sampling.plan import Sampling
from dendrum.model.sampling.strata import plan_sampling
from dendrum.model.trees.builder import join
from dendrum.model.trees.forest import LEAF, Forest, pack
from dendrum.schema.columns import Column
from dendrum.schema.schema import Schema


def draw_features(seed: int, trees: range, n_features: int, n_drawn: int) -> Ints:
    """The features that each tree may cut, as an array of trees by ``n_drawn``."""
    generators = (np.random.default_rng([seed, index, FOR_FEATURES]) for index in trees)
    drawn = [np.sort(random.choice(n_features, n_drawn, replace=False)) for random in generators]
    return np.array(drawn, np.int32).reshape(len(trees), n_drawn)


def depth_limit(sample_size: int) -> int:
    """The depth of a balanced tree. A row that is still not alone there is no outlier."""
    return math.ceil(math.log2(max(sample_size, 2)))


class IsolationGrower(NamedTuple):
    """Grows isolation trees on a dense or CSR matrix, whose categories have ``n_levels``."""

    matrix: Any
    n_levels: Longs
    samples: Samples
    n_threads: int
    progress: Progress

    def grow(self, trees: range, features: Ints | None) -> Forest:
        """The trees with these indices, each on its drawn ``features`` if it has any."""
        if features is None and self.samples.weights is None and not self.n_levels.any():
            parts = (
                self._grow_batch(self.matrix[pool], sampling, batch, self.n_threads)
                for batch, pool, sampling in self.samples.batches(trees)
            )
            return join(parts, len(trees))
        everything = np.arange(len(self.n_levels), dtype=np.int32)
        columns: list[Ints] = [everything] * len(trees) if features is None else list(features)
        tasks = zip(trees, self.samples.rows(trees), columns, strict=True)
        return join(ordered_map(self._grow_one, tasks, self.n_threads), len(trees))

    def _grow_one(self, task: tuple[int, Longs, Ints]) -> Forest:
        """A tree on a table of its own, in which a row that is drawn twice stands twice.

        It puts each category's levels in a random order, so that none is at the edge of all trees.
        """
        index, rows, columns = task
        random = np.random.default_rng([self.samples.seed, index, FOR_LEVELS])
        patch, positions = self.matrix[rows], [np.zeros(0, np.int32)]
        for feature in np.flatnonzero(self.n_levels):
            positions.append(random.permutation(self.n_levels[feature]).astype(np.int32))
            patch[:, feature] = look_up(np.r_[positions[-1], np.nan], patch[:, feature])
        whole = plan_sampling(len(rows), replace=False)
        tree = self._grow_batch(patch[:, columns], whole, [index], 1)
        return _renumber(tree, columns, self.n_levels, np.concatenate(positions)[None])

    def _grow_batch(
        self, matrix: Any, sampling: Sampling, batch: list[int], n_threads: int
    ) -> Forest:
        (n_rows, n_features), seed = matrix.shape, self.samples.seed
        noise = np.random.default_rng([seed, 0, FOR_TARGET]).permutation(n_rows)
        schema = Schema((Column(None, "numeric"),) * n_features)
        data = Data(schema, [], matrix, noise[:, None].astype(float), None, None)
        params = TreeParams("squared_error", "random", 1, max_depth=depth_limit(self.samples.size))
        binned = bin_data(data, None, params, n_threads)
        job = Job(data, binned, None, params, Draw(seed, sampling), n_threads)
        return job.grow(range(batch[0], batch[-1] + 1), self.progress)


def narrow(trees: Forest, features: Ints) -> Forest:
    """The same trees for a table of only these features, which are all that they cut."""
    n_levels, everything = np.diff(trees.level_starts), np.arange(trees.n_features)
    positions = trees.positions[:, np.repeat(np.isin(everything, features), n_levels)]
    return _renumber(trees, features.searchsorted(everything), n_levels[features], positions)


def _renumber(trees: Forest, numbers: Ints | Longs, n_levels: Longs, positions: Ints) -> Forest:
    """The same trees for another table, in which feature ``f`` is ``numbers[f]``."""
    routing = trees.routing()
    feature = np.where(routing.feature == LEAF, LEAF, numbers[routing.feature])
    return replace(
        trees,
        nodes=pack(
            routing._replace(feature=feature), trees.node_starts, trees.branches_have_payloads
        ),
        positions=np.ascontiguousarray(positions),
        level_starts=np.r_[0, n_levels.cumsum()],
    )
