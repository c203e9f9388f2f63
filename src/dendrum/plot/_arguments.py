"""Plots take either a model with its data, or a finished result."""

from typing import Any, TypeGuard

from sklearn.base import BaseEstimator

from dendrum._arrays import Floats
from dendrum.interop.any_model import is_model, own_record, winner
from dendrum.model.holder import record_of
from dendrum.model.kinds.auto.blend import FittedAuto
from dendrum.model.kinds.auto.text import with_checksums
from dendrum.model.kinds.trees import FittedTrees
from dendrum.schema.checks import check_alignment


def has_data(source: object, X: Any, *others: Any) -> TypeGuard[BaseEstimator]:
    """Whether a plot was given a model and its data, and not a finished result."""
    if is_model(source):
        if X is None:
            raise ValueError("A model needs its data too. Pass that, or else a finished result.")
        return True
    if any(argument is not None for argument in (X, *others)):
        raise TypeError(f"Data goes with a fitted model, but this is a {type(source).__name__}.")
    return False


def split_data(
    data: tuple[Any, ...], sample_weight: Any, usage: str
) -> tuple[BaseEstimator | None, Any, Any]:
    """Read ``model, X, y``, or ``y, predictions`` as no model, the predictions and ``y``."""
    has_model = bool(data) and is_model(data[0])
    if len(data) != 2 + has_model:
        raise TypeError(f"{usage}, or a model, X and y.")
    if has_model:
        model, X, y = data
        check_alignment(X, y=y, sample_weight=sample_weight)
        return model, X, y
    y, predictions = data
    check_alignment(None, y_true=y, predictions=predictions, sample_weight=sample_weight)
    return None, predictions, y


def was_fitted_on(model: BaseEstimator, X: Any) -> bool:
    """Whether a model is a forest, and ``X`` its training table."""
    record = own_record(winner(model))
    if not isinstance(record, FittedTrees | FittedAuto) or not (record.draw and record.draw.digest):
        return False
    return record.draw.is_of(with_checksums(record.schema.encode(X), record.schema.texts(X)))


def out_of_bag_shares(model: BaseEstimator) -> Floats | None:
    """The out-of-bag probabilities of a forest with one output, if it has kept them."""
    record = record_of(winner(model))
    return record.oob.predictions if record.oob and len(record.classes) == 1 else None
