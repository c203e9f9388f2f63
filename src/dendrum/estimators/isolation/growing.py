"""Isolation trees are regression trees that try one random cut at each node.

With a single candidate the target has no say in the choice. It only has to differ from row to
row, so that no node counts as pure, and so it is noise.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from dendrum._arrays import Ints, Longs
from dendrum._threads import ordered_map
from dendrum.engine.params import TreeParams
from dendrum.engine.sampling import Sampling
from dendrum.engine.strata import plan_sampling
from dendrum.fitting.data import Data
from dendrum.fitting.jobs import Job, bin_data
from dendrum.fitting.progress import Progress
from dendrum.model.draw import Draw
from dendrum.model.kinds.isolation.samples import FOR_FEATURES, FOR_TARGET, Samples
from dendrum.model.trees.builder import join
from dendrum.model.trees.forest import Forest
from dendrum.schema.schema import Column, Schema


def draw_features(seed: int, trees: range, n_features: int, n_drawn: int) -> Ints:
    """The features that each tree may cut, as an array of trees by ``n_drawn``."""
    generators = (np.random.default_rng([seed, index, FOR_FEATURES]) for index in trees)
    drawn = [np.sort(random.choice(n_features, n_drawn, replace=False)) for random in generators]
    return np.array(drawn, np.int32).reshape(len(trees), n_drawn)


def depth_limit(sample_size: int) -> int:
    """The depth of a balanced tree. A row that is still not alone there is no outlier."""
    return math.ceil(math.log2(max(sample_size, 2)))


def grow_isolation_trees(
    matrix: Any,
    samples: Samples,
    trees: range,
    features: Ints | None,
    n_threads: int,
    progress: Progress,
) -> Forest:
    """Grow the trees with these indices, on a dense or CSR matrix and any drawn ``features``."""
    if features is None:
        parts = (
            _grow(matrix[pool], samples, sampling, batch, n_threads, progress)
            for batch, pool, sampling in samples.batches(trees)
        )
        return join(parts, len(trees))

    def grow_narrow(task: tuple[int, Longs, Ints]) -> Forest:
        index, rows, columns = task
        patch = matrix[np.unique(rows)][:, columns]
        whole = plan_sampling(patch.shape[0], replace=False)
        tree = _grow(patch, samples, whole, [index], 1, progress)
        return renumber_features(tree, columns, matrix.shape[1])

    tasks = zip(trees, samples.rows(trees), features, strict=True)
    return join(ordered_map(grow_narrow, tasks, n_threads), len(trees))


def _grow(
    matrix: Any,
    samples: Samples,
    sampling: Sampling,
    batch: list[int],
    n_threads: int,
    progress: Progress,
) -> Forest:
    n_rows, n_features = matrix.shape
    noise = np.random.default_rng([samples.seed, 0, FOR_TARGET]).permutation(n_rows)
    data = Data(numeric_schema(n_features), [], matrix, noise[:, None].astype(float), None, None)
    params = TreeParams("squared_error", "random", 1, max_depth=depth_limit(samples.size))
    binned, draw = bin_data(data, None, params, n_threads), Draw(samples.seed, sampling)
    job = Job(data, binned, None, params, draw, n_threads)
    return job.grow(range(batch[0], batch[-1] + 1), progress)


def numeric_schema(n_features: int) -> Schema:
    """The schema of a plain array of numbers."""
    return Schema((Column(None, "numeric"),) * n_features)


def renumber_features(trees: Forest, numbers: Ints | Longs, n_features: int) -> Forest:
    """The same trees for a table of ``n_features``, in which feature ``f`` is ``numbers[f]``."""
    nodes = trees.nodes.copy()
    slots, is_leaf = nodes["slot"], np.isnan(nodes["threshold"])
    nodes["slot"] = np.where(is_leaf, 0, 2 * numbers[slots >> 1] + (slots & 1))
    return replace(trees, nodes=nodes, level_starts=np.zeros(n_features + 1, np.int64))
