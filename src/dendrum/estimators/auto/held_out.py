"""Predicting training rows, or altered copies of them, by the parts that never learnt from them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from dendrum._arrays import Floats, Longs
from dendrum.estimators.auto.text_ridges import learn_texts
from dendrum.estimators.auto.training import read_training
from dendrum.fitting.data import Data
from dendrum.fitting.spec import TableSpec
from dendrum.model.draw import check_same_training
from dendrum.model.kinds.auto.added_columns import with_added
from dendrum.model.kinds.auto.blend import FittedAuto
from dendrum.oob.replay import left_out_means
from dendrum.oob.sums import OutOfBag
from dendrum.schema.matrices import Matrix


def replay_auto(
    record: FittedAuto,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    exposure: Any = None,
) -> tuple[FittedAuto, Data]:
    """A record with all that a file lacks about its training rows, and those rows.

    The arguments must be those of the fit.
    """
    if record.has_exposure != (exposure is not None):
        fitted, remedy = ("with", "Pass it") if record.has_exposure else ("without", "Pass none")
        raise ValueError(f"The model was fitted {fitted} an exposure. {remedy} here too.")
    spec, known = TableSpec(bool(record.classes)), (record.schema, record.classes)
    training = read_training(spec, X, y, sample_weight, groups, exposure, known)
    data = training.data
    assert record.draw.digest is not None
    check_same_training(record.draw.digest, training.digest)
    if record.folds is not None:
        return record, data
    draws = (one.draw.recover(training.drawn) or one.draw for one in record.members)
    members = tuple(
        one._replace(draw=draw) for one, draw in zip(record.members, draws, strict=True)
    )
    folds = training.deal_folds(members[0].draw)
    texts = tuple(
        saved._replace(fold_coefficients=again.fold_coefficients)
        for saved, again in zip(record.texts, learn_texts(training, folds, 1)[0], strict=True)
    )
    return replace(record, members=members, texts=texts, folds=folds), data


def oob_predictor(record: FittedAuto, rows: Longs, n_jobs: int | None) -> Callable[..., Floats]:
    """A function that predicts copies of some training rows as their OOB predictions were made.

    It takes the table that ``record.encode(X, rows)`` gives.
    """
    assert record.folds is not None
    folds = record.folds[rows]
    means = [left_out_means(one.trees, one.draw, rows, n_jobs) for one in record.members]

    def predict(matrix: Matrix) -> Floats:
        added = record.added.values(matrix, folds)
        wide, pairs = with_added(matrix, added), zip(record.members, means, strict=True)
        parts = [mean(member.read(matrix, wide)) for member, mean in pairs]
        return record.finish(record.blend(parts, added))

    return predict


def oob_spreads(record: FittedAuto, X: Any, targets: Floats, n_jobs: int | None) -> Floats:
    """In a regression, the spread that the interval of each training row follows."""
    first, matrix = record.members[0], record.encode(X, np.arange(len(targets)))
    wide = with_added(matrix, record.added.values(matrix, record.folds))
    oob = OutOfBag(first.draw, targets[:, None], (0,))
    oob.add_trees(first.trees, first.read(matrix, wide), n_jobs)
    return oob.spreads()
