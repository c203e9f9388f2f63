"""One thread's scratch, and the kernel that grows a batch of trees with it."""

import numpy as np

from dendrum._arrays import Bools, Longs
from dendrum._jit import kernel
from dendrum.engine.criteria.estimates import Estimate
from dendrum.engine.criteria.table import CRITERIA
from dendrum.engine.grow.categories import LevelSorter, first_positions, order_levels
from dendrum.engine.grow.column_wise.splitter import ColumnWise
from dendrum.engine.grow.cut_wise.splitter import CutWise
from dendrum.engine.grow.cut_wise.table import CodeTable
from dendrum.engine.grow.gathering import open_columns
from dendrum.engine.grow.node_loop import grow
from dendrum.engine.grow.pruning import prune
from dendrum.engine.grow.row_wise.splitter import RowWise
from dendrum.engine.grow.row_wise.targets import WEIGHT_BITS, Labels, Numbers
from dendrum.engine.grow.splits import Splitter, Workspace
from dendrum.engine.grow.training_set import Shared, are_whole
from dendrum.engine.grow.tree_buffer import Batch, TreeBuffer, weigh_rows
from dendrum.engine.grow.writer import Output, WriteOptions, write_tree
from dendrum.engine.params import KernelParams, kernel_params
from dendrum.model.sampling.randomness import SPLITS, start_stream
from dendrum.model.trees.forest import Forest
from dendrum.simd.lanes import padded


def _allocate_splitter(shared: Shared, n_columns: int, ordered: Longs) -> tuple[Splitter, int]:
    """The splitter that goes with a table, and the bits that its nodes' weights may take up."""
    table, targets, params = shared.table, shared.split_targets, shared.params
    criterion = CRITERIA[params.criterion]
    if table is None:
        n_features = len(shared.training.binned.level_starts) - 1
        objective = criterion.objective(targets, n_columns)
        return ColumnWise.allocate(objective, n_features, n_columns), 61 - len(targets).bit_length()
    if isinstance(table, CodeTable):
        is_entropy = not criterion.by_variance
        return CutWise.allocate(table, n_columns, ordered, is_entropy), WEIGHT_BITS
    node_targets: Labels | Numbers
    if criterion.task == "classification":
        node_targets = Labels.allocate(targets, n_columns, params.min_rows_leaf > 1)
    else:
        is_plain = params.search == "histogram" and not params.min_weight_fraction_leaf
        is_plain = is_plain and not params.needs_gain
        node_targets = Numbers.allocate(targets, n_columns, params.min_rows_leaf > 1, is_plain)
    return RowWise.allocate(table, targets, node_targets, ordered), WEIGHT_BITS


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
        self._splitter, weight_bits = _allocate_splitter(shared, n_columns, ordered)
        self._params = kernel_params(params, weight_bits)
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
        n_payloads = 2 * n_leaves if self._options.with_branches else n_leaves
        n_entries = min(n_payloads * n_columns, 2 * n_payloads + 2 * targets.size)
        self._most = 2 * n_leaves, n_payloads, n_entries

        self._level_sorter = None
        if len(ordered):
            is_whole = params.search != "histogram" and are_whole(training.weights)
            row_weight = 1 / shared.weight_unit if is_whole else 0.0
            self._level_sorter = LevelSorter.allocate(
                binned, shared.split_targets, n_columns, params.scatter_rare_levels, row_weight
            )

    def allocate_output(self, n_trees: int) -> Output:
        """Room for a batch of up to this many trees."""
        return Output.allocate(n_trees, *self._most, self._shared.training.n_classes)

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
        return Forest(
            *output.written(len(trees)),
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
        n_nodes = grow(splitter, work, params, tree, (n_rows, weight), stop)
        if stop[0]:
            return
        if params.ccp_alpha > 0:
            prune(tree.nodes[:n_nodes], tree.gains, params.ccp_alpha * weight)
        write_tree(splitter, tree, estimate, options, output, number)
