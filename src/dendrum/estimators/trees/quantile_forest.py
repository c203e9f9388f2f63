"""The quantile regression forest. `dendrum.model.kinds.quantiles` has its method."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from dendrum._arrays import Ints, Longs
from dendrum._fitted import record_of
from dendrum._jit import kernel
from dendrum._threads import ordered_map
from dendrum.engine.params import TreeParams
from dendrum.estimators.trees.random_forest import RandomForestRegressor
from dendrum.fitting.data import Data
from dendrum.fitting.steps import Job
from dendrum.model.kinds.quantiles import FittedQuantiles, LeafRows
from dendrum.model.kinds.trees import FittedTrees
from dendrum.model.leaf_index import find_records
from dendrum.model.trees.forest import Forest


class QuantileForestRegressor(RandomForestRegressor):
    """A random forest that predicts any quantile of the target, and by default the median.

    It has the parameters and attributes of `RandomForestRegressor`, and grows the same trees.
    Its out-of-bag results and `predict_interval` are about the forest's mean. It refuses
    ``monotonic_cst``, which can't constrain quantiles.

    Examples
    --------
    >>> from dendrum import QuantileForestRegressor
    >>> X, y = [[0]] * 10 + [[1]] * 10, [*range(1, 11), *range(100, 1100, 100)]
    >>> forest = QuantileForestRegressor(random_state=0).fit(X, y)
    >>> forest.predict([[0], [1]], quantiles=[0.1, 0.5, 0.9]).tolist()
    [[1.0, 5.0, 9.0], [100.0, 500.0, 900.0]]
    """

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

    def _check_params(self, params: TreeParams) -> None:
        if params.monotonic is not None:
            raise ValueError(
                "monotonic_cst constrains the means of a tree's leaves, so a quantile forest's "
                "quantiles wouldn't follow it. Set monotonic_cst=None, or use "
                "RandomForestRegressor and its predict_interval."
            )

    def _complete(self, record: FittedTrees, job: Job) -> FittedTrees:
        return FittedQuantiles.around(
            record, leaves=_fill_leaves(record.trees, job.data, job.n_threads)
        )

    def _adopt(self, record: FittedTrees) -> FittedTrees:
        record = super()._adopt(record)
        return record if isinstance(record, FittedQuantiles) else FittedQuantiles.around(record)


def _fill_leaves(forest: Forest, data: Data, n_threads: int) -> LeafRows:
    """Send every training row down every tree, whether or not that tree drew it."""
    matrix = data.matrix.tocsr() if issparse(data.matrix) else data.matrix
    weights = np.ones(len(data.targets)) if data.weights is None else data.weights
    kept = np.flatnonzero(weights)
    # Rows that share leaves have like targets, so in this order they lie close in memory.
    kept = kept[data.targets[kept, 0].argsort(kind="stable")]
    rows = np.empty((forest.n_trees, len(kept)), np.int32)

    def fill(index: int) -> Longs:
        tree = forest.select(index, index + 1)
        records = np.concatenate([block[:, 0] for _, block in find_records(tree, matrix, 1)])[kept]
        sizes = np.bincount(records, minlength=len(tree.statistics.rows))
        _sort_into_leaves(records, sizes.cumsum() - sizes, rows[index])
        return sizes

    sizes = np.concatenate([[0], *ordered_map(fill, range(forest.n_trees), n_threads)])
    if np.count_nonzero(sizes) < (len(forest.nodes) + forest.n_trees) // 2:
        raise ValueError("With warm_start, a quantile forest needs all the rows of earlier fits.")
    targets = np.ascontiguousarray(data.targets[kept].T)
    ranks = targets.argsort(kind="stable").argsort().astype(np.int32)
    weights = weights[kept] / weights.max()
    return LeafRows(sizes.cumsum(), rows.ravel(), weights, ranks, np.sort(targets))


@kernel
def _sort_into_leaves(records: Longs, places: Longs, rows: Ints) -> None:
    for row in range(len(records)):
        rows[places[records[row]]] = row
        places[records[row]] += 1
