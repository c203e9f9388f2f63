"""Growing a forest: batches of trees on threads, each thread with its own scratch."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Bools, Floats
from dendrum._threads import ordered_map
from dendrum.engine.binning.codes import BinnedData
from dendrum.engine.criteria.table import CRITERIA
from dendrum.engine.grow.categories import LevelSorter
from dendrum.engine.grow.column_wise.splitter import ColumnWise
from dendrum.engine.grow.columns import open_columns
from dendrum.engine.grow.grower import grow
from dendrum.engine.grow.pruning import prune
from dendrum.engine.grow.splits import Workspace
from dendrum.engine.grow.tree_buffer import TreeBuffer
from dendrum.engine.grow.writer import WriteOptions, write_tree
from dendrum.engine.model.builder import ForestBuilder, join
from dendrum.engine.model.forest import Forest
from dendrum.engine.params import TreeParams, kernel_params
from dendrum.engine.sampling import Sampling
from dendrum.engine.simd.lanes import padded

# Work is counted in rows times features tried. This much takes a few milliseconds, which is too
# little for threads, and a batch is at most a few times that.
_SMALL_FIT_CELLS, _BATCH_CELLS = 200_000, 1_000_000


class TrainingSet(NamedTuple):
    """All that trees learn from. ``targets`` has a column for each output: classes or values."""

    ranks: BinnedData
    targets: NDArray[Any]
    n_classes: tuple[int, ...]
    weights: Floats | None
    sampling: Sampling
    seed: int


def grow_forest(
    training: TrainingSet,
    params: TreeParams,
    trees: range,
    n_threads: int,
    progress: Callable[[int], None] | None = None,
) -> Forest:
    """Grow the trees with these indices, and tell ``progress`` how many each batch adds."""
    cells = training.sampling.n_rows * params.max_features
    targets = _targets_by_output(training)
    stop = np.zeros(1, np.bool_)
    local = threading.local()

    def grow_batch(batch: range) -> Forest:
        if not hasattr(local, "grower"):
            local.grower = _Grower(training, params, targets, stop)
        return local.grower.grow(batch)

    def report(forests: Iterator[Forest]) -> Iterator[Forest]:
        for forest in forests:
            if progress is not None:
                progress(forest.n_trees)
            yield forest

    if cells * len(trees) <= _SMALL_FIT_CELLS:
        return join(report(map(grow_batch, [trees])), len(trees))
    batches = _batches(trees, _BATCH_CELLS // cells, n_threads)
    with closing(ordered_map(grow_batch, batches, n_threads, lambda: stop.fill(True))) as forests:
        return join(report(forests), len(trees))


def _batches(trees: range, most: int, n_threads: int) -> Iterator[range]:
    """Batches shrink towards the end, so that the threads finish together."""
    while trees:
        size = max(1, min(most, len(trees) // (2 * n_threads)))
        yield trees[:size]
        trees = trees[size:]


def _targets_by_output(training: TrainingSet) -> NDArray[Any]:
    """A row for each output, with a class replaced by its column."""
    if not any(training.n_classes):
        return np.array(training.targets.T, np.float64, order="C")
    first_columns = np.cumsum([0, *training.n_classes[:-1]], dtype=np.int32)
    return np.add(training.targets.T, first_columns[:, None], dtype=np.int32, order="C")


class _Grower:
    """One thread's scratch, and the steps that make a tree."""

    def __init__(
        self, training: TrainingSet, params: TreeParams, targets: NDArray[Any], stop: Bools
    ) -> None:
        self._training, self._params, self._stop = training, params, stop
        ranks, (n_outputs, n_rows) = training.ranks, targets.shape
        n_features = len(ranks.level_starts) - 1
        self._n_columns = sum(training.n_classes) or n_outputs
        self._criterion = CRITERIA[params.criterion]
        self._estimate = self._criterion.estimate(targets, self._n_columns)
        objective = self._criterion.objective(targets, self._n_columns)
        self._splitter = ColumnWise.allocate(objective, self._n_columns)
        self._positions = np.empty(len(ranks.seen), np.int32)
        self._work = Workspace(
            open_columns(ranks, n_rows, self._positions),
            ranks.edges,
            directions=np.array(params.monotonic or np.zeros(n_features), np.int8),
            features=np.empty(n_features, np.int32),
            codes=np.empty(padded(n_rows), np.int32),
            stream=np.empty(1, np.uint64),
        )
        self._tree = TreeBuffer.allocate(n_rows, params.min_rows_leaf)
        self._level_sorter = None
        if len(ranks.seen):
            scatter = params.scatter_rare_levels
            self._level_sorter = LevelSorter(ranks, targets, self._n_columns, scatter)

    def grow(self, trees: range) -> Forest:
        """Grow a batch of trees."""
        builder = ForestBuilder(len(trees), self._training.ranks.level_starts)
        for index in trees:
            self._grow_tree((self._training.seed, index), builder)
        return builder.forest(self._training.n_classes, self._params.criterion)

    def _grow_tree(self, key: tuple[int, int], builder: ForestBuilder) -> None:
        params, tree, estimate = self._params, self._tree, self._estimate
        total_weight, weight_unit = self._weigh(self._training.sampling.counts(*key))
        if self._level_sorter is not None:
            self._level_sorter.order(self._work.columns, tree, key)
        limits = kernel_params(params, total_weight)
        n_nodes = grow(self._splitter, self._work, limits, tree, key, self._stop)
        if self._stop[0]:
            raise InterruptedError("The fit was stopped.")
        if params.ccp_alpha > 0:
            prune(tree.nodes[:n_nodes], params.ccp_alpha * total_weight)

        record_branches = not self._criterion.adds_up or any(params.monotonic or ())
        n_records = n_nodes if record_branches else (n_nodes + 1) // 2
        n_entries = min(n_records * self._n_columns, 2 * n_records + 2 * estimate.targets.size)
        room = builder.room(n_nodes, n_records, n_entries)
        options = WriteOptions(
            self._work.edges, weight_unit, record_branches, params.search == "exact"
        )
        builder.keep(*write_tree(tree, estimate, options, *room), self._positions)

    def _weigh(self, counts: NDArray[np.int32]) -> tuple[float, float]:
        """Give the rows fixed-point weights. Return their total, and what 1 stands for."""
        given, whole = self._training.weights, self._tree.weights
        if given is None and not self._params.balance_each_tree:
            whole[:] = counts
            return float(np.add.reduce(whole)), 1.0
        weights = np.where(counts, 1.0 if given is None else given, 0.0)
        if self._params.balance_each_tree:
            weights *= self._balance(counts)
        largest = float(weights.max())
        if np.array_equal(weights == largest, counts > 0):
            # Equal weights grow the very tree that no weights do.
            unit, whole[:] = largest, counts
        else:
            # Dividing by a power of two is exact, so whole weights act as repeated rows do.
            unit = math.ldexp(1.0, math.frexp(largest)[1] - 1)
            weights = weights / unit * counts
            finer = 2.0 ** (60 - math.frexp(weights.sum() * len(self._training.n_classes))[1])
            whole[:] = np.maximum(weights * finer, counts > 0)
            common = np.bitwise_or.reduce(whole)
            common &= -common
            whole //= common
            unit *= common / finer
        return float(np.add.reduce(whole)), float(unit)

    def _balance(self, counts: NDArray[np.int32]) -> Floats:
        factors = np.ones(len(counts))
        for labels in self._training.targets.T:
            drawn = np.bincount(labels, counts)
            factors *= (drawn.sum() / np.count_nonzero(drawn) / np.maximum(drawn, 1))[labels]
        return factors
