"""The quantile regression forest. `dendrum.model.kinds.quantiles` has its method."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

from numpy.typing import NDArray

from dendrum.estimators.trees.random_forest import RandomForestRegressor
from dendrum.fitting.spec import ForestSpec
from dendrum.model.holder import record_of
from dendrum.model.kinds.quantiles import FittedQuantiles
from dendrum.model.kinds.trees import FittedTrees


class QuantileForestRegressor(RandomForestRegressor):
    """A random forest that predicts any quantile of the target, and by default the median.

    It has the parameters and attributes of `RandomForestRegressor`, but ``min_samples_leaf`` is
    "auto" by default: 10, since smaller leaves make a band between two quantiles too narrow, and
    fewer in a table of under 200 rows, which such leaves would hardly split.
    Its out-of-bag results and `predict_interval` are about the forest's mean. It refuses
    ``monotonic_cst``, which can't constrain quantiles.

    Examples
    --------
    >>> from dendrum import QuantileForestRegressor
    >>> X, y = [[0]] * 50 + [[1]] * 50, [*range(1, 11)] * 5 + [*range(100, 1100, 100)] * 5
    >>> forest = QuantileForestRegressor(random_state=0).fit(X, y)
    >>> forest.predict([[0], [1]], quantiles=[0.1, 0.5, 0.9]).tolist()
    [[1.0, 5.0, 9.0], [100.0, 500.0, 900.0]]
    """

    def __init__(
        self,
        n_estimators: int | str = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float | str = "auto",
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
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
        split_search: str = "histogram",
    ) -> None:
        self._keep(locals())

    def predict(self, X: Any, quantiles: Any = 0.5) -> NDArray[Any]:
        """Predict quantiles of each row's target.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The rows. A data frame's columns are matched by name.
        quantiles : float, sequence of floats or "mean", default=0.5
            Numbers from 0 to 1, in any order. "mean" is the plain forest's prediction.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_quantiles)
            The second shape is for a sequence. Several outputs add an axis after the first.
        """
        return cast(FittedQuantiles, record_of(self)).predict(X, quantiles, n_jobs=self.n_jobs)

    def _spec(self) -> ForestSpec:
        return replace(super()._spec(), keeps_leaf_rows=True)

    def _adopt(self, record: FittedTrees) -> FittedTrees:
        record = super()._adopt(record)
        return record if isinstance(record, FittedQuantiles) else FittedQuantiles.around(record)
