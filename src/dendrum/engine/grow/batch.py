"""One thread's scratch, and the kernel that grows a batch of trees with it."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Bools, Floats, Ints
from dendrum._jit import kernel
from dendrum.engine.binning.codes import MAX_CODES, BinnedData, DenseCodes
from dendrum.engine.criteria.estimates import Estimate
from dendrum.engine.criteria.table import CRITERIA
from dendrum.engine.grow.categories import LevelSorter, first_positions, order_levels
from dendrum.engine.grow.column_wise.splitter import ColumnWise
from dendrum.engine.grow.columns import NOT_BY_ROW, codes_by_row, open_columns
from dendrum.engine.grow.grower import grow
from dendrum.engine.grow.pruning import prune
from dendrum.engine.grow.row_wise.random_cuts import RANKS, FloatCodes, float_codes
from dendrum.engine.grow.row_wise.records import RowTable, make_row_table
from dendrum.engine.grow.row_wise.splitter import RowWise
from dendrum.engine.grow.row_wise.targets import MAX_COLUMNS, WEIGHT_BITS, Labels, Numbers
from dendrum.engine.grow.splits import Splitter, Workspace, start_tree
from dendrum.engine.grow.tree_buffer import Batch, TreeBuffer, weigh_rows
from dendrum.engine.grow.writer import Output, WriteOptions, write_tree
from dendrum.engine.params import KernelParams, TreeParams, kernel_params
from dendrum.engine.randomness import SPLITS, start_stream
from dendrum.engine.sampling import Sampling
from dendrum.model.trees.forest import Forest, Statistics
from dendrum.simd.lanes import WIDE, padded

# A lighter row, beside one of weight 1, counts as this, so that no total of weights underflows.
_LIGHTEST = 1e-250
# The records of a larger table outgrow the cache.
_CACHED_CELLS = 2**23


class TrainingSet(NamedTuple):
    """All that trees learn from. ``targets`` has a column for each output: classes or values."""

    binned: BinnedData
    targets: NDArray[Any]
    n_classes: tuple[int, ...]
    weights: Floats | None
    sampling: Sampling
    seed: int


class Shared(NamedTuple):
    """A training set in the forms that kernels read, which all threads share.

    ``targets`` has a row for each output, with a class replaced by its column. A row's weight is
    ``weight_unit`` times its entries in ``repeats`` and in ``factors``, unless those are empty.
    ``table`` is None if only the column-wise search can do this fit.
    """

    training: TrainingSet
    params: TreeParams
    targets: NDArray[Any]
    repeats: Ints
    factors: Floats
    weight_unit: float
    table: RowTable | None
    by_row: NDArray[np.uint8]


def share(training: TrainingSet, params: TreeParams) -> Shared:
    """Prepare a training set for the threads."""
    binned, n_rows, table, by_row = training.binned, len(training.targets), None, NOT_BY_ROW
    # One output needs no copy, unless it is frozen, which would make the grower compile again.
    dtype = np.int32 if any(training.n_classes) else np.float64
    targets = np.require(training.targets.T, dtype, ["C_CONTIGUOUS", "ALIGNED", "WRITEABLE"])
    if any(training.n_classes[:-1]):
        targets = targets + np.cumsum([0, *training.n_classes[:-1]], dtype=np.int32)[:, None]
    if _suits_row_wise(training, params) and (floats := _record_codes(binned, params)):
        columns = open_columns(binned, by_row, n_rows, first_positions(binned)[0])
        table = make_row_table(binned, columns, n_rows, floats)
    else:
        by_row = codes_by_row(binned, n_rows)
    return Shared(training, params, targets, *_split_weights(training), table, by_row)


def _suits_row_wise(training: TrainingSet, params: TreeParams) -> bool:
    binned, n_classes = training.binned, training.n_classes
    return (
        CRITERIA[params.criterion].row_wise
        and params.search != "exact"
        and not any(params.monotonic or ())
        and isinstance(binned.codes, DenseCodes)
        and (len(n_classes) == 1 or not any(n_classes))
        and max(len(n_classes), *n_classes) <= MAX_COLUMNS
        and _records_pay(training, params)
    )


def _records_pay(training: TrainingSet, params: TreeParams) -> bool:
    """Whether nodes read enough of each row to be worth moving all of it. Limits are measured."""
    n_codes = np.diff(training.binned.edges.starts)
    most_per_tried = 64 if len(training.targets) * len(n_codes) <= _CACHED_CELLS else 16
    # Most nodes find most one-hot columns constant, which the column-wise search remembers. That
    # gain is lost where it has to sum a numeric target, or to count the rows of each side.
    is_one_hot = len(n_codes) > WIDE and np.median(n_codes) <= 2
    if is_one_hot and any(training.n_classes) and params.min_rows_leaf == 1:
        most_per_tried = 4
    return len(n_codes) <= most_per_tried * params.max_features


def _record_codes(binned: BinnedData, params: TreeParams) -> FloatCodes | None:
    """The codes that the row-wise search would keep, or None if the table's don't fit in them."""
    if params.search == "random":
        return float_codes(binned.edges)
    return RANKS if np.diff(binned.edges.starts).max() <= MAX_CODES else None


def _split_weights(training: TrainingSet) -> tuple[Ints, Floats, float]:
    """The ``repeats``, the ``factors`` and the ``weight_unit`` of `Shared`."""
    weights = np.ones(1) if training.weights is None else training.weights
    heaviest, n_draws = float(weights.max()), training.sampling.most_draws
    no_repeats, no_factors = np.empty(0, np.int32), np.empty(0)
    # Equal weights grow the very tree that no weights do.
    if weights[weights > 0].min() == heaviest and n_draws < 2**WEIGHT_BITS:
        return no_repeats, no_factors, heaviest
    # Scaled weights would round their logarithms, and so break ties, unlike repeated rows.
    if _are_whole(training.weights) and heaviest * n_draws < 2**WEIGHT_BITS:
        return weights.astype(np.int32), no_factors, 1.0
    # Dividing by a power of two is exact.
    unit = math.ldexp(1.0, math.frexp(heaviest)[1] - 1)
    return no_repeats, np.maximum(weights / unit, _LIGHTEST) * np.ones(len(training.targets)), unit


def _are_whole(weights: Floats | None) -> bool:
    return weights is not None and not (weights % 1).any()


class Grower:
    """One thread's scratch."""

    def __init__(self, shared: Shared, stop: Bools) -> None:
        self._shared, self._stop = shared, stop
        training, params, targets = shared.training, shared.params, shared.targets
        binned, (n_outputs, n_rows) = training.binned, targets.shape
        n_features = len(binned.level_starts) - 1
        n_columns, criterion = sum(training.n_classes) or n_outputs, CRITERIA[params.criterion]
        self._positions, ordered = first_positions(binned)
        self._estimate = criterion.estimate(targets, n_columns)
        self._splitter: Splitter
        if shared.table is None:
            objective = criterion.objective(targets, n_columns)
            self._splitter = ColumnWise.allocate(objective, n_features, n_columns)
            self._params = kernel_params(params, 61 - n_outputs.bit_length())
        else:
            kind = Labels if criterion.task == "classification" else Numbers
            node_targets = kind.allocate(targets, n_columns, params.min_rows_leaf > 1)
            self._splitter = RowWise.allocate(shared.table, targets, node_targets, ordered)
            self._params = kernel_params(params, WEIGHT_BITS)
        self._work = Workspace(
            open_columns(binned, shared.by_row, n_rows, self._positions.copy()),
            binned.edges,
            directions=np.array(params.monotonic or np.zeros(n_features), np.int8),
            features=np.empty(n_features, np.int32),
            codes=np.empty(padded(n_rows), np.int32),
            stream=np.empty(1, np.uint64),
        )

        bounded = any(params.monotonic or ())
        self._options = WriteOptions(shared.weight_unit, bounded or not criterion.adds_up)
        n_leaves = max(1, min(n_rows // params.min_rows_leaf, 2 ** min(self._params.max_depth, 31)))
        self._tree = TreeBuffer.allocate(
            n_rows,
            2 * n_leaves,
            fractions=len(shared.factors) > 0,
            gains=bool(params.max_leaves or params.ccp_alpha),
            bounds=bounded,
        )
        n_records = 2 * n_leaves if self._options.record_branches else n_leaves
        n_entries = min(n_records * n_columns, 2 * n_records + 2 * targets.size)
        self._most = 2 * n_leaves, n_records, n_entries

        self._level_sorter = None
        if len(ordered):
            is_whole = params.search != "histogram" and _are_whole(training.weights)
            row_weight = 1 / shared.weight_unit if is_whole else 0.0
            self._level_sorter = LevelSorter.allocate(
                binned, targets, n_columns, params.scatter_rare_levels, row_weight
            )

    def allocate_output(self, n_trees: int) -> Output:
        """Room for a batch of up to this many trees."""
        return Output.allocate(n_trees, *self._most)

    def grow(self, trees: range, output: Output) -> Forest:
        """Grow a batch of trees. The result lies in ``output``, and lasts until that is reused."""
        training, work = self._shared.training, self._work
        counts = training.sampling.batch_counts(training.seed, trees)
        if len(self._shared.repeats):
            counts *= self._shared.repeats
        positions = np.tile(self._positions, (len(trees), 1))
        batch = Batch(training.seed, trees.start, counts, self._shared.factors, positions)
        if self._level_sorter is not None:
            order_levels(self._level_sorter, work.columns, self._tree, batch, work.stream)
        estimate, options = self._estimate, self._options
        grow_batch(
            self._splitter,
            estimate,
            work,
            self._params,
            self._tree,
            batch,
            options,
            output,
            self._stop,
        )
        if self._stop[0]:
            raise InterruptedError("The fit was stopped.")

        node_starts = output.node_starts[: len(trees) + 1]
        record_starts = output.record_starts[: len(trees) + 1]
        rows, weight, impurity, starts, columns, values = output.statistics
        records, entries = slice(record_starts[-1]), slice(starts[record_starts[-1]])
        by_record = rows[records], weight[records], impurity[records], starts[: records.stop + 1]
        return Forest(
            output.nodes[: node_starts[-1]],
            node_starts,
            Statistics(*by_record, columns[entries], values[entries]),
            record_starts,
            positions,
            # A forest freezes its arrays, and a frozen input would make the grower compile again.
            training.binned.level_starts.copy(),
            training.n_classes,
            self._shared.params.criterion,
        )


@kernel
def grow_batch(
    splitter: Splitter,
    estimate: Estimate,
    work: Workspace,
    params: KernelParams,
    tree: TreeBuffer,
    batch: Batch,
    options: WriteOptions,
    output: Output,
    stop: Bools,
) -> None:
    """Grow, prune and write each tree of a batch, unless another thread sets ``stop``."""
    for number in range(len(batch.counts)):
        start_stream(work.stream, batch.seed, batch.first + number, SPLITS)
        for feature in range(len(work.features)):
            work.features[feature] = feature
        for level in range(batch.positions.shape[1]):
            work.columns.positions[level] = batch.positions[number, level]
        n_rows, weight = weigh_rows(tree, batch, number)
        start_tree(splitter, work, tree.rows[:n_rows], tree.weights)
        n_nodes = grow(splitter, work, params, tree, (n_rows, weight), stop)
        if stop[0]:
            return
        if params.ccp_alpha > 0:
            prune(tree.nodes[:n_nodes], tree.gains, params.ccp_alpha * weight)
        write_tree(tree, estimate, options, output, number)
