"""Finding the rows that a fitted ensemble left out, and predicting them again."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dendrum._arrays import Floats, Longs
from dendrum.model.draw import Draw, Labelled, check_same_training
from dendrum.model.predict.traversal import accumulate, find_leaves
from dendrum.model.trees.forest import Forest
from dendrum.oob.sums import OutOfBag, require_rows_left_out
from dendrum.schema.matrices import Matrix

# The (row, tree) pairs whose leaves are held at a time.
_BATCH_CELLS = 2**23


def start_again(draw: Draw | None, trees: Forest | None, data: Labelled, purpose: str) -> OutOfBag:
    """Empty sums under a fit's own draw. ``purpose`` names the caller in errors."""
    if draw is None or draw.digest is None:
        raise ValueError(
            "This model's members don't come from one draw of one table, so it has no "
            "out-of-bag rows."
        )
    check_same_training(draw.digest, data.digest())
    draw = draw.recover(data, trees)
    if draw is None:
        raise ValueError(
            "This forest's sampling parameters were changed between its fit and saving it, so "
            "its out-of-bag rows aren't known. Fit it again."
        )
    require_rows_left_out(draw, purpose)
    return OutOfBag(draw, data.targets, data.n_classes, data.weights, data.classes)


def predict_by_tree(
    trees: Forest, draw: Draw, matrix: Any, n_jobs: int | None
) -> Iterator[tuple[Longs, Floats]]:
    """Yield each tree's OOB rows, and what it predicts for them."""
    batch_size = max(_BATCH_CELLS // matrix.shape[0], 1)
    for start in range(0, trees.n_trees, batch_size):
        batch = trees.select(start, min(start + batch_size, trees.n_trees))
        leaves = find_leaves(batch, matrix, n_jobs)
        payloads, values = batch.leaf_payloads(), batch.values()
        for tree, root in enumerate(batch.node_starts[:-1]):
            rows = np.flatnonzero(draw.left_out(start + tree))
            yield rows, values[payloads[root + leaves[rows, tree]]].toarray()


def left_out_means(
    trees: Forest, draw: Draw, rows: Longs, n_jobs: int | None
) -> Callable[[Matrix], Floats]:
    """A function that predicts copies of some training rows by the trees that left them out.

    A row that every tree drew gets NaN.
    """
    in_bag = np.array([~draw.left_out(tree)[rows] for tree in range(trees.n_trees)])
    n_voters = np.count_nonzero(~in_bag, axis=0)[:, None]

    def predict(matrix: Matrix) -> Floats:
        sums = np.zeros((len(rows), trees.n_columns))
        accumulate(trees, matrix, sums, n_jobs, skip=in_bag)
        with np.errstate(invalid="ignore"):
            return sums / n_voters

    return predict
