"""Single extremely randomised trees: decision trees that choose among random cuts by default."""

from typing import Any

from dendrum.estimators.trees.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor


class ExtraTreeClassifier(DecisionTreeClassifier):
    """A classification tree that chooses among random cuts, for use in an ensemble.

    It is a `DecisionTreeClassifier` whose ``splitter`` is "random" by default, and whose
    ``max_features`` is "sqrt".

    Examples
    --------
    >>> from dendrum import ExtraTreeClassifier
    >>> ExtraTreeClassifier().fit([[0], [9]], ["a", "b"]).predict([[0], [9]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        calendar: bool | str = "auto",
        split_search: str = "exact",
    ) -> None:
        self._keep(locals())


class ExtraTreeRegressor(DecisionTreeRegressor):
    """A regression tree that chooses among random cuts, for use in an ensemble.

    It is a `DecisionTreeRegressor` whose ``splitter`` is "random" by default.

    Examples
    --------
    >>> from dendrum import ExtraTreeRegressor
    >>> ExtraTreeRegressor().fit([[0], [9]], [10, 30]).predict([[0], [9]]).tolist()
    [10.0, 30.0]
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        random_state: Any = None,
        min_impurity_decrease: float = 0.0,
        max_leaf_nodes: int | None = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        calendar: bool | str = "auto",
        split_search: str = "exact",
    ) -> None:
        self._keep(locals())
