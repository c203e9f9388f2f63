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
from dendrum.engine.criteria.classes import Entropy, Gini, class_arrays
from dendrum.engine.criteria.means import Poisson, SquaredError, mean_arrays
from dendrum.engine.criteria.medians import AbsoluteError, median_arrays
from dendrum.engine.grow.bins import SEARCHES
from dendrum.engine.grow.categories import LevelSorter
from dendrum.engine.grow.columns import open_table
from dendrum.engine.grow.cuts import allocate_sums
from dendrum.engine.grow.grower import DRAFT_NODE, Draft, grow
from dendrum.engine.grow.pruning import prune
from dendrum.engine.grow.splitter import Rules, Splitter
from dendrum.engine.grow.writer import Style, write_tree
from dendrum.engine.model.builder import ForestBuilder, join
from dendrum.engine.model.forest import Forest
from dendrum.engine.params import TreeParams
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
    settings: TreeParams,
    trees: range,
    n_threads: int,
    progress: Callable[[int], None] | None = None,
) -> Forest:
    """Grow the trees with these indices, and tell ``progress`` how many each batch adds."""
    cells = training.sampling.n_rows * settings.max_features
    targets = _targets_by_output(training)
    stop = np.zeros(1, np.bool_)
    local = threading.local()

    def grow_batch(batch: range) -> Forest:
        if not hasattr(local, "grower"):
            local.grower = _Grower(training, settings, targets, stop)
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


def _make_criterion(name: str, targets: NDArray[Any], n_columns: int) -> tuple[Any, int]:
    """A criterion with its own scratch, and the widest its sums can be."""
    if name in ("gini", "entropy"):
        return (Gini if name == "gini" else Entropy)(*class_arrays(targets, n_columns)), n_columns
    if name == "absolute_error":
        return AbsoluteError(*median_arrays(targets)), 1 + 2 * targets.size
    return (Poisson if name == "poisson" else SquaredError)(*mean_arrays(targets)), 1 + n_columns


class _Grower:
    """One thread's scratch, and the steps that make a tree."""

    def __init__(
        self, training: TrainingSet, settings: TreeParams, targets: NDArray[Any], stop: Bools
    ) -> None:
        self._training, self._settings, self._stop = training, settings, stop
        ranks, (n_outputs, n_rows) = training.ranks, targets.shape
        n_features = len(ranks.level_starts) - 1
        self._n_columns = sum(training.n_classes) or n_outputs
        self._criterion, width = _make_criterion(settings.criterion, targets, self._n_columns)
        self._positions = np.empty(len(ranks.seen), np.int32)
        self._splitter = Splitter(
            open_table(ranks, n_rows, self._positions),
            ranks.ladder,
            directions=np.array(settings.monotonic or np.zeros(n_features), np.int8),
            features=np.empty(n_features, np.int32),
            codes=np.empty(padded(n_rows), np.int32),
            sums=allocate_sums(n_rows, width),
            stream=np.empty(1, np.uint64),
        )
        # Room for the largest tree there could be. What a tree doesn't reach costs no memory.
        max_nodes = 2 * max(1, n_rows // settings.min_rows_leaf)
        self._draft = Draft(
            nodes=np.empty(max_nodes, DRAFT_NODE),
            rows=np.zeros(padded(n_rows), np.int32),
            weights=np.empty(n_rows, np.int64),
            spare=np.empty(padded(n_rows), np.int32),
            pending=np.empty(max_nodes, np.int32),
            heap=np.empty(max_nodes, np.int32),
        )
        self._level_sorter = None
        if len(ranks.seen):
            scatter = settings.scatter_rare_levels
            self._level_sorter = LevelSorter(ranks, targets, self._n_columns, scatter)

    def grow(self, trees: range) -> Forest:
        """Grow a batch of trees."""
        shelf = ForestBuilder(len(trees), self._training.ranks.level_starts)
        for index in trees:
            self._grow_tree((self._training.seed, index), shelf)
        return shelf.forest(self._training.n_classes, self._settings.criterion)

    def _grow_tree(self, key: tuple[int, int], shelf: ForestBuilder) -> None:
        settings, draft, criterion = self._settings, self._draft, self._criterion
        total_weight, weight_unit = self._weigh(self._training.sampling.counts(*key))
        if self._level_sorter is not None:
            self._level_sorter.order(self._splitter.table, draft, key)
        rules = _rules(settings, self._n_columns, total_weight)
        n_nodes = grow(self._splitter, criterion, rules, draft, key, self._stop)
        if self._stop[0]:
            raise InterruptedError("The fit was stopped.")
        if settings.ccp_alpha > 0:
            prune(draft.nodes[:n_nodes], settings.ccp_alpha * total_weight)

        record_branches = settings.criterion == "absolute_error" or any(settings.monotonic or ())
        n_records = n_nodes if record_branches else (n_nodes + 1) // 2
        n_entries = min(n_records * self._n_columns, 2 * n_records + 2 * criterion.targets.size)
        room = shelf.room(n_nodes, n_records, n_entries)
        style = Style(
            self._splitter.ladder, weight_unit, record_branches, settings.search == "exact"
        )
        shelf.keep(*write_tree(draft, criterion, style, *room), self._positions)

    def _weigh(self, counts: NDArray[np.int32]) -> tuple[float, float]:
        """Give the draft whole-number weights. Return their total, and what 1 stands for."""
        given, whole = self._training.weights, self._draft.weights
        if given is None and not self._settings.balance_each_tree:
            whole[:] = counts
            return float(np.add.reduce(whole)), 1.0
        weights = np.where(counts, 1.0 if given is None else given, 0.0)
        if self._settings.balance_each_tree:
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


def _rules(settings: TreeParams, n_columns: int, total_weight: float) -> Rules:
    no_limit = 2**31
    return Rules(
        SEARCHES.index(settings.search),
        # The top levels afford more buckets: fewer of the levels, the more each bucket holds.
        max(1, 7 - (max(n_columns, 2) - 1).bit_length()),
        min(settings.max_features, no_limit),
        min(settings.max_depth or no_limit, no_limit),
        min(max(settings.min_rows_split, 2 * settings.min_rows_leaf), no_limit),
        min(settings.min_rows_leaf, no_limit),
        settings.min_weight_fraction_leaf * total_weight,
        settings.min_impurity_decrease * total_weight,
        min(settings.max_leaves or 0, no_limit),
    )
