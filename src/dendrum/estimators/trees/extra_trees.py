"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006): one random cut a feature."""

from collections.abc import Callable
from typing import Any

from dendrum.estimators.trees.forest import ForestClassifier, ForestRegressor


class ExtraTreesClassifier(ForestClassifier):
    """A forest of classification trees that choose among random cuts.

    It has `RandomForestClassifier`'s parameters and attributes, except for ``split_search``. By
    default ``bootstrap`` is False, so every tree gets all the rows and none is out of bag.

    Examples
    --------
    >>> from dendrum import ExtraTreesClassifier
    >>> forest = ExtraTreesClassifier(random_state=0).fit([[0], [1], [8], [9]], list("aabb"))
    >>> forest.predict([[2], [7]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        n_estimators: int | str = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | str | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        calendar: bool | str = "auto",
        voting: str = "soft",
        sampling: str = "uniform",
        calibrate: bool = False,
        threshold: float | str | Callable[..., float] | None = None,
        pos_label: Any = None,
    ) -> None:
        self._keep(locals())


class ExtraTreesRegressor(ForestRegressor):
    """A forest of regression trees that choose among random cuts.

    It has `RandomForestRegressor`'s parameters and attributes, except for ``split_search``. By
    default ``bootstrap`` is False, so every tree gets all the rows and none is out of bag.

    Examples
    --------
    >>> from dendrum import ExtraTreesRegressor
    >>> forest = ExtraTreesRegressor(random_state=0).fit([[0], [10]], [0, 100])
    >>> forest.predict([[0], [10]]).tolist()
    [0.0, 100.0]
    """

    def __init__(
        self,
        n_estimators: int | str = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | str | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        calendar: bool | str = "auto",
    ) -> None:
        self._keep(locals())
