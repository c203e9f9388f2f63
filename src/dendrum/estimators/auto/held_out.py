"""Predicting training rows, or altered copies of them, by the parts that never learnt from them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from dendrum._arrays import Floats, Longs
from dendrum._fitted import record_of
from dendrum.estimators.auto.added import deal_folds
from dendrum.fitting.data import Data, read_data
from dendrum.fitting.spec import TableSpec
from dendrum.model.draw import check_same_training, digest_training
from dendrum.model.kinds.auto.added_columns import widen
from dendrum.model.kinds.auto.blend import FittedAuto
from dendrum.model.predict.traversal import accumulate
from dendrum.oob.sums import OutOfBag
from dendrum.schema.matrices import Matrix


def replay_auto(model: Any, X: Any, *labels: Any) -> tuple[FittedAuto, Data]:
    """A model's record with the plans of its draws, which a file lacks, and its training data.

    ``X`` and the ``labels`` (y, weights and groups) must be those of the fit.
    """
    record, (y, sample_weight, groups) = record_of(model), labels
    data = read_data(
        TableSpec(bool(record.classes)),
        X,
        y,
        sample_weight,
        groups,
        (record.schema, record.classes),
    )
    assert record.draw.digest is not None
    digest = digest_training(data.matrix, data.targets, data.weights, data.groups)
    check_same_training(record.draw.digest, digest)
    members = [member._replace(draw=member.draw.recover(data)) for member in record.members]
    return replace(record, members=tuple(members)), data


def oob_predictor(record: FittedAuto, rows: Longs, n_jobs: int | None) -> Callable[..., Floats]:
    """A function that predicts copies of some training rows as their OOB predictions were made."""
    folds = deal_folds(record.draw)[rows]
    masks = [
        np.array([~member.draw.left_out(tree)[rows] for tree in range(member.trees.n_trees)])
        for member in record.members
    ]
    counts = [np.count_nonzero(~in_bag, axis=0)[:, None] for in_bag in masks]

    def predict(matrix: Matrix) -> Floats:
        added = record.added.values(matrix, folds)
        wide, parts = widen(matrix, added), []
        for member, in_bag, n_voters in zip(record.members, masks, counts, strict=True):
            sums = np.zeros((len(rows), record.n_columns))
            accumulate(member.trees, member.read(matrix, wide), sums, n_jobs, skip=in_bag)
            with np.errstate(invalid="ignore"):
                parts.append(sums / n_voters)
        return record.finish(record.blend(parts, added))

    return predict


def oob_spreads(record: FittedAuto, matrix: Matrix, targets: Floats, n_jobs: int | None) -> Floats:
    """In a regression, the spread that the interval of each training row follows."""
    first = record.members[0]
    wide = widen(matrix, record.added.values(matrix, deal_folds(first.draw)))
    oob = OutOfBag(first.draw, targets[:, None], (0,))
    oob.add_trees(first.trees, first.read(matrix, wide), n_jobs)
    return oob.spreads()
