"""Growing a forest: batches of trees on threads, joined in order."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing

import numpy as np

from dendrum._threads import ordered_map
from dendrum.engine.binning.codes import SparseCodes
from dendrum.engine.grow.grower import Grower
from dendrum.engine.grow.training_set import TrainingSet as TrainingSet
from dendrum.engine.grow.training_set import share
from dendrum.engine.grow.writer import Output
from dendrum.engine.params import TreeParams
from dendrum.model.trees.builder import join
from dendrum.model.trees.forest import Forest

# Work is counted in rows times features tried. This much takes a few milliseconds, which is too
# little for threads.
_SMALL_FIT_CELLS = 200_000
# Starting and collecting a batch costs a twentieth of the least one. Large ones take more memory.
_LEAST_BATCH_CELLS, _BATCH_CELLS = 150_000, 2_500_000
# A tree can be as deep as it has rows. With more, it could keep Ctrl-C waiting for seconds.
_SMALL_FIT_ROWS = 1000
# Its batches have this many rows in all their trees, which bounds their memory.
_SMALL_BATCH_ROWS = 2**16


def grow_forest(
    training: TrainingSet,
    params: TreeParams,
    trees: range,
    n_threads: int,
    progress: Callable[[int], None] | None = None,
) -> Forest:
    """Grow the trees with these indices, and tell ``progress`` how many each batch adds."""
    n_rows, codes = training.sampling.n_rows, training.binned.codes
    cells = n_rows * params.max_features
    if isinstance(codes, SparseCodes):
        cells = min(cells, n_rows + len(codes.rows))
    is_small = cells * len(trees) <= _SMALL_FIT_CELLS and n_rows <= _SMALL_FIT_ROWS
    if is_small:
        size, n_threads = _SMALL_BATCH_ROWS // n_rows, 1
        batches = [trees[first : first + size] for first in range(0, len(trees), size)]
    else:
        batches = list(_batches(trees, cells, n_threads))
    shared, stop, local = share(training, params), np.zeros(1, np.bool_), threading.local()
    # Fresh memory costs several times as much to write as memory that is used again.
    spare_outputs: deque[Output] = deque()

    def grow_batch(batch: range) -> tuple[Forest, Output]:
        if not hasattr(local, "grower"):
            local.grower = Grower(shared, stop)
        try:
            output = spare_outputs.pop()
        except IndexError:
            output = local.grower.allocate_output(max(map(len, batches)))
        return local.grower.grow(batch, output), output

    def hand_over(results: Iterator[tuple[Forest, Output]]) -> Iterator[Forest]:
        for forest, output in results:
            if progress is not None:
                progress(forest.n_trees)
            yield forest
            spare_outputs.append(output)

    interrupt = None if is_small else lambda: stop.fill(True)
    results = ordered_map(grow_batch, batches, min(n_threads, len(batches)), interrupt)
    with closing(results):
        return join(hand_over(results), len(trees))


def _batches(trees: range, cells: int, n_threads: int) -> Iterator[range]:
    """Rounds of a batch for each thread. They shrink at the end, so that all finish together."""
    # The batches that wait to be joined should be small beside the forest.
    most = min(_BATCH_CELLS // cells, len(trees) // (4 * n_threads))
    least = min(_LEAST_BATCH_CELLS // cells, len(trees) // max(n_threads, 4))
    while trees:
        share = -(-len(trees) // n_threads)
        size = max(1, least, min(most, share // 2))
        size = share if share < size + least else size
        for _ in range(n_threads):
            if trees:
                yield trees[:size]
            trees = trees[size:]
