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
    batches = [trees] if is_small else list(_batches(trees, cells, n_threads))
    shared, stop, local = share(training, params), np.zeros(1, np.bool_), threading.local()
    # Fresh memory costs several times as much to write as memory that is used again.
    spare_outputs: deque[Output] = deque()

    def grow_batch(batch: range) -> tuple[Forest, Output]:
        if not hasattr(local, "grower"):
            local.grower = Grower(shared, stop)
        try:
            output = spare_outputs.pop()
        except IndexError:
            output = local.grower.allocate_output(len(batches[0]))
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
    """Batches shrink towards the end, so that the threads finish together."""
    least = min(_LEAST_BATCH_CELLS // cells, -(-len(trees) // n_threads))
    while trees:
        size = max(1, least, min(_BATCH_CELLS // cells, len(trees) // (2 * n_threads)))
        yield trees[:size]
        trees = trees[size:]
