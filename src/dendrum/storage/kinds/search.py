"""`OOBSearch`, which has only public attributes."""

from numbers import Real
from typing import Any

from dendrum.estimators.trees.forest import BaseForest
from dendrum.storage.checks import Fields, State, require
from dendrum.storage.layout import Layout, is_fitted


def _describe(model: Any) -> State:
    return {
        "best_estimator": model.best_estimator_,
        "best_params": model.best_params_,
        "best_score": model.best_score_,
        "results": model.results_,
    }


def _restore(model: Any, state: Fields) -> None:
    model.best_estimator_ = state.get("best_estimator", BaseForest)
    require(is_fitted(model.best_estimator_), "the best forest isn't fitted")
    model.best_params_, model.results_ = state.get("best_params", dict), state.get("results", dict)
    model.best_score_ = state.get("best_score", Real)


SEARCH = Layout("search", describe_attributes=_describe, restore_attributes=_restore)
