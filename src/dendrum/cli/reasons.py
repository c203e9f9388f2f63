"""``dendrum predict --reasons``: each row's largest SHAP values, in words."""

from collections.abc import Callable
from datetime import UTC

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from dendrum.cli.outputs import Output
from dendrum.cli.terminal import notify
from dendrum.estimators.auto.estimators import AutoForest
from dendrum.estimators.trees.base import TreeModel
from dendrum.estimators.trees.quantile_forest import QuantileForestRegressor
from dendrum.evaluation.words import count
from dendrum.inspection import ShapValues, shap_values
from dendrum.model.holder import decision_of
from dendrum.schema.calendar import zone_of
from dendrum.schema.decoding import show_value

# The SHAP values that are held at a time.
_BLOCK_CELLS = 2**22
# A push below this share of the row's largest is rounding error.
_LEAST_PUSH = 1e-9


def reasons_output(model: BaseEstimator, wanted: int, as_text: Callable[[str], str]) -> Output:
    """The columns of the reasons. A model that can't give any is refused."""
    if not isinstance(model, TreeModel | AutoForest):
        raise ValueError(f"--reasons needs a tree or a forest, not a {type(model).__name__}.")
    if isinstance(model, QuantileForestRegressor):
        notify("The reasons explain the forest's mean, while the prediction is its median.")
    n_features = model.n_features_in_
    if wanted > n_features:
        notify(f"The model has {count(n_features, 'column')}, so there are no more reasons.")
    return Output(
        [f"reason_{rank + 1}" for rank in range(min(wanted, n_features))],
        lambda X: [map(as_text, one) for one in zip(*find_reasons(model, X, wanted), strict=True)],
    )


def find_reasons(model: BaseEstimator, X: pd.DataFrame, wanted: int) -> list[list[str]]:
    """For each row, cells such as ``island = Biscoe (+0.12)``, with the largest push first.

    A classifier's pushes are on the probability of the class that it predicts. A column that made
    no difference gives an empty cell.
    """
    cells = []
    step = max(_BLOCK_CELLS // (model.n_features_in_ * len(getattr(model, "classes_", [0]))), 1)
    for start in range(0, len(X), step):
        rows = X.iloc[start : start + step]
        found = shap_values(model, rows)
        columns = np.zeros(len(rows), int)
        if found.values.ndim == 3:
            columns = decision_of(model).choose(model.predict_proba(rows))
        pushes = np.atleast_3d(found.values)[np.arange(len(rows)), :, columns]
        ranked = np.argsort(-abs(pushes), axis=1, kind="stable")[:, :wanted]
        for row, (push, features) in enumerate(zip(pushes, ranked.tolist(), strict=True)):
            least = _LEAST_PUSH * abs(push[features[0]])
            cells.append(
                [
                    f"{_cause(found, rows, row, at, columns[row])} ({_signed(push[at])})"
                    if abs(push[at]) > least
                    else ""
                    for at in features
                ]
            )
    return cells


def _cause(found: ShapValues, X: pd.DataFrame, row: int, feature: int, column: int) -> str:
    """A cell's name and value, or the words of a text that mattered."""
    name = found.schema.display_names[feature]
    if words := found.show_words(row, feature, column):
        return f"{name} has {words}"
    own = found.schema.columns[feature]
    zone = (zone_of(X.iat[row, feature]) or UTC) if own.kind == "datetime" else None
    return f"{name} = {show_value(found.data[row, feature], own, 7, zone)}"


def _signed(push: float) -> str:
    """Three digits, without an exponent for the sizes that prices have."""
    return f"{push:+.0f}" if 100 <= abs(push) < 1e15 else f"{push:+.3g}"
