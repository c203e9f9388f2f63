"""Plots take either a model with its data, or a finished result."""

from typing import Any, TypeGuard

from sklearn.base import BaseEstimator

from dendrum.interop.any_model import is_model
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
