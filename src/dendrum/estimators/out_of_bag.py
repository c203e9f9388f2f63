"""Replaying a fitted forest or bag on the rows that it left out, given its training data again."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from dendrum._arrays import Floats, Longs
from dendrum.estimators.bagging.base import Bag
from dendrum.estimators.bagging.inputs import read_bag_data
from dendrum.estimators.bagging.members import predict_left_out
from dendrum.estimators.survival.forest import RandomSurvivalForest
from dendrum.estimators.trees.forest import BaseForest
from dendrum.fitting.data import Data, read_data
from dendrum.fitting.spec import TableSpec
from dendrum.model.holder import record_of
from dendrum.oob.replay import predict_by_tree, start_again
from dendrum.oob.sums import OutOfBag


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
    y, sample_weight, groups = labels
    if isinstance(ensemble, Bag):
        bag = record_of(ensemble)
        rows = read_bag_data(ensemble, bag.align(X), y, sample_weight, groups, known=bag.classes)
        oob = start_again(bag.draw, None, rows, purpose)
        return Replay(oob, partial(predict_left_out, ensemble, rows, oob.draw), rows.table)
    record = record_of(ensemble)
    spec = TableSpec(classify=bool(record.classes))
    data = read_data(spec, X, y, sample_weight, groups, (record.schema, record.classes))
    oob = start_again(record.draw, record.trees, data, purpose)
    predictions = partial(predict_by_tree, record.voter, oob.draw, data.matrix, ensemble.n_jobs)
    return Replay(oob, predictions, data.matrix)


def replay_survival(
    model: RandomSurvivalForest, purpose: str, X: Any, y: Any, sample_weight: Any, groups: Any
) -> tuple[Data, OutOfBag]:
    """Like `replay`. The targets of the data are the log-rank scores."""
    forest = record_of(model).forest
    data = model._read(X, y, sample_weight, groups, forest)  # noqa: SLF001
    return data, start_again(forest.draw, forest.trees, data, purpose)
