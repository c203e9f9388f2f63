"""Replaying a fitted ensemble on the rows that it left out, given its training data again."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dendrum._arrays import Floats, Longs
from dendrum._fitted import record_of
from dendrum.estimators.bagging.base import Bag
from dendrum.estimators.bagging.inputs import BagData, align, read_bag_data
from dendrum.estimators.bagging.members import predict_left_out
from dendrum.estimators.trees.forest import BaseForest
from dendrum.fitting.data import Data, read_data
from dendrum.fitting.draws import require_rows_left_out
from dendrum.model.draw import Digest, Draw, check_same_training, digest_training
from dendrum.model.predict.traversal import accumulate, find_leaves
from dendrum.model.record import FittedTrees
from dendrum.model.trees.forest import Forest
from dendrum.oob.sums import OutOfBag

# The (row, tree) pairs whose leaves are held at a time.
_BATCH_CELLS = 2**23


class Replay(NamedTuple):
    """An ensemble's training data, given again.

    ``oob`` has the draw, but no members yet. ``predictions()`` yields each member's OOB rows and
    its values for them. ``table`` is X as the members read it: a forest's matrix, or a `RawTable`.
    """

    oob: OutOfBag
    predictions: Callable[[], Iterator[tuple[Longs, Floats]]]
    table: Any


def replay(ensemble: BaseForest | Bag, purpose: str, X: Any, *labels: Any) -> Replay:
    """Check that ``X`` and the ``labels`` (y, weights and groups) are those of the fit.

    ``purpose`` names the caller in the error for an ensemble that leaves no rows out.
    """
    if isinstance(ensemble, Bag):
        rows = read_bag_data(ensemble, align(ensemble, X), *labels)
        oob = _start(record_of(ensemble).draw, None, rows, rows.digest(), purpose)
        return Replay(oob, partial(predict_left_out, ensemble, rows, oob.draw), rows.table)
    record = record_of(ensemble)
    y, sample_weight, groups = labels
    data = read_data(ensemble, X, y, sample_weight, groups, (record.schema, record.classes))
    digest = digest_training(data.matrix, data.targets, data.weights, data.groups)
    oob = _start(record.draw, record.trees, data, digest, purpose)
    predictions = partial(_predict_by_tree, record.voter, oob.draw, data.matrix, ensemble.n_jobs)
    return Replay(oob, predictions, data.matrix)


def _start(
    draw: Draw | None, trees: Forest | None, data: Data | BagData, digest: Digest, purpose: str
) -> OutOfBag:
    if draw is None or draw.digest is None:
        raise ValueError(
            "This model's members don't come from one draw of one table, so it has no "
            "out-of-bag rows."
        )
    check_same_training(draw.digest, digest)
    draw = draw.recover(data, trees)
    if draw is None:
        raise ValueError(
            "This forest's sampling parameters were changed between its fit and saving it, so "
            "its out-of-bag rows aren't known. Fit it again."
        )
    require_rows_left_out(draw.sampling, purpose)
    return OutOfBag(draw, data.targets, data.n_classes, data.weights, data.classes)


def _predict_by_tree(
    trees: Forest, draw: Draw, matrix: Any, n_jobs: int | None
) -> Iterator[tuple[Longs, Floats]]:
    batch_size = max(_BATCH_CELLS // matrix.shape[0], 1)
    for start in range(0, trees.n_trees, batch_size):
        batch = trees.select(start, min(start + batch_size, trees.n_trees))
        leaves = find_leaves(batch, matrix, n_jobs)
        records, values = batch.leaf_records(), batch.values()
        for tree, root in enumerate(batch.node_starts[:-1]):
            rows = np.flatnonzero(draw.left_out(start + tree))
            yield rows, values[records[root + leaves[rows, tree]]].toarray()


def oob_predictor(record: FittedTrees, rows: Longs, n_jobs: int | None) -> Callable[[Any], Floats]:
    """A function that predicts copies of some training rows by the trees that left them out."""
    draw, trees = record.draw, record.voter
    assert draw is not None
    in_bag = np.array([~draw.left_out(tree)[rows] for tree in range(trees.n_trees)])
    n_voters = np.count_nonzero(~in_bag, axis=0)[:, None]

    def predict(matrix: Any) -> Floats:
        sums = np.zeros((len(rows), trees.n_columns))
        accumulate(trees, matrix, sums, n_jobs, skip=in_bag)
        return record.decision.probabilities(sums / n_voters)

    return predict
