"""Totally random trees (Moosmann, Triggs and Jurie, 2006) as a transformer."""

from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from dendrum._arrays import Longs
from dendrum._parameters import check_flag
from dendrum.estimators.trees.decision_tree import DecisionTreeRegressor
from dendrum.estimators.trees.forest import BaseForest
from dendrum.fitting.draws import draw_seed
from dendrum.interop.paths import indicator_matrix
from dendrum.model.holder import record_of
from dendrum.model.kinds.trees import FittedEmbedding, FittedTrees
from dendrum.model.trees.forest import LEAF
from dendrum.schema.matrices import check_shape
from dendrum.schema.sources import open_source


class RandomTreesEmbedding(TransformerMixin, BaseForest):
    """Turn each row into the leaves that it reaches in a forest of totally random trees.

    The result has a column for each leaf, and a row has a 1 for each tree. Rows that are close
    share many leaves, so a linear model on these columns can learn curves and interactions.

    The other parameters are `ExtraTreesRegressor`'s. Each node cuts one random feature at random.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    max_depth : int, default=5
        The most splits between the root and a leaf, so a tree has at most ``2**max_depth`` columns.
    sparse_output : bool, default=True
        Whether `transform` gives a sparse matrix or an array.

    Examples
    --------
    >>> from dendrum import RandomTreesEmbedding
    >>> embedding = RandomTreesEmbedding(3, max_depth=1, sparse_output=False)
    >>> embedding.fit_transform([[0], [10]]).tolist()
    [[1.0, 0.0, 1.0, 0.0, 1.0, 0.0], [0.0, 1.0, 0.0, 1.0, 0.0, 1.0]]
    """

    _tree_class = DecisionTreeRegressor

    # What a forest's fit reads, and this one offers no choice of.
    criterion, max_features, ccp_alpha, monotonic_cst = "squared_error", 1, 0.0, None
    bootstrap, max_samples, oob_score = False, None, False

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = 5,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        sparse_output: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Grow the trees.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The training rows, with any missing values, categories and dates as they are.
        y : ignored
            It is there for pipelines.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. Rows of weight zero are dropped.

        Returns
        -------
        self
        """
        check_flag("sparse_output", self.sparse_output)
        check_shape(shape := open_source(X, "X").shape)
        # Random targets keep every node impure, so that it is split.
        noise = np.random.default_rng(draw_seed(self.random_state)).random(shape[0])
        return super().fit(X, noise, sample_weight)

    def transform(self, X: Any) -> Any:
        """A matrix of rows by leaves, with 1 where the row reaches the leaf."""
        nodes, leaves = self.apply(X) + record_of(self).trees.node_starts[:-1], self._leaves()
        rows = np.repeat(np.arange(len(nodes)), nodes.shape[1])
        columns = np.searchsorted(leaves, nodes.ravel())
        matrix = indicator_matrix(rows, columns, (len(nodes), len(leaves)), np.float64)
        return matrix if self.sparse_output else matrix.toarray()

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """The names of the columns of `transform`, as ``randomtreesembedding_{tree}_{leaf}``."""
        record, leaves = record_of(self), self._leaves()
        if input_features is not None:
            known, n_features = record.schema.names, record.trees.n_features
            if known is not None and not np.array_equal(known, input_features):
                raise ValueError("input_features is not equal to feature_names_in_.")
            if len(input_features) != n_features:
                raise ValueError(f"input_features should have length equal to {n_features}.")
        starts = record.trees.node_starts
        trees = np.searchsorted(starts, leaves, side="right") - 1
        pairs = zip(trees.tolist(), (leaves - starts[trees]).tolist(), strict=True)
        return np.array([f"randomtreesembedding_{tree}_{leaf}" for tree, leaf in pairs], object)

    def _leaves(self) -> Longs:
        """The leaves of all the trees, by their number in the whole forest."""
        return np.flatnonzero(record_of(self).trees.routing().feature == LEAF)

    def _adopt(self, record: FittedTrees) -> FittedTrees:
        return FittedEmbedding.around(super()._adopt(record))

    @property
    def predict(self) -> NoReturn:  # type: ignore[override]
        """An embedding predicts nothing."""
        raise AttributeError("A RandomTreesEmbedding predicts nothing. Use transform.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = False
        return tags
