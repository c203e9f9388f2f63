"""Single decision trees (CART: Breiman, Friedman, Olshen and Stone, 1984)."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import UNUSED

from dendrum._arrays import Longs
from dendrum._fitted import Regressor
from dendrum._parameters import check_choice
from dendrum.engine.grow.pruning import pruning_path
from dendrum.estimators.trees.base import TreeClassifier, TreeModel
from dendrum.fitting.data import read_data
from dendrum.fitting.jobs import Job, prepare_tree
from dendrum.fitting.spec import check_search
from dendrum.interop.paths import trace_paths
from dendrum.interop.tree_view import TreeView
from dendrum.model.holder import install, record_of
from dendrum.model.kinds.trees import FittedTrees
from dendrum.model.predict.traversal import find_leaves
from dendrum.model.stored.fields import require
from dendrum.model.trees.tree import unpack_sparse, unpack_tree

_NOT_METADATA = {"check_input": UNUSED}


class DecisionTree(TreeModel):
    """A single tree.

    Its methods take ``check_input`` because scikit-learn's do, but check the input either way:
    the kernels test no bounds, and checking an array copies nothing.
    """

    __metadata_request__fit: ClassVar = _NOT_METADATA
    __metadata_request__predict: ClassVar = _NOT_METADATA

    # In a member of a forest, why tools must not predict from that forest's trees.
    _refusal = ""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. If that fails or is interrupted, the model stays as it was.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The training rows, with any missing values, categories and dates as they are.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their labels or values.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. Rows of weight zero are dropped.
        check_input : bool, default=True
            Input is checked whatever this says.

        Returns
        -------
        self
        """
        job = self._prepare(X, y, sample_weight)
        data, tree = job.data, job.grow(range(1))
        # A tree of an array is often one of many, and so quick that a summary would slow it.
        summary = None if data.schema.names is None else data.summarize()
        record = FittedTrees(job.schema_for(tree), data.classes, tree, job.params.max_features)
        return install(self, replace(record, summary=summary))

    def _adopt(self, record: FittedTrees) -> FittedTrees:
        require(record.draw is None, "a single tree has a forest's draw")
        return super()._adopt(record)

    def _search(self) -> str:
        search = check_search(self.split_search)
        splitter = check_choice("splitter", self.splitter, ("best", "random"))
        return search if splitter == "best" else "random"

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> Job:
        data = read_data(self._table_spec(), X, y, sample_weight)
        return prepare_tree(self._tree_spec(), data, self.class_weight, self.random_state)

    def predict(self, X: Any, check_input: bool = True) -> NDArray[Any]:
        """Predict each row's most likely class, or its value in a regression."""
        return super().predict(X)

    def apply(self, X: Any, check_input: bool = True) -> Longs:
        """The leaf that each row reaches, by its number in ``tree_``."""
        matrix = self._encode(X)
        return find_leaves(self._record.trees, matrix, 1)[:, 0].astype(np.intp)

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """A sparse matrix of rows by nodes, with 1 where the row passes through the node."""
        leaves = self.apply(X)
        return trace_paths(self._record.trees, leaves[:, np.newaxis])

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow an unpruned tree, and prune it step by step. The model itself doesn't change.

        Returns
        -------
        Bunch
            ``ccp_alphas``, the values of ``ccp_alpha`` at which the tree loses a branch, and
            ``impurities``, the total impurity of its leaves at each.
        """
        job = self._prepare(X, y, sample_weight)
        if scales := job.params.output_scales:
            # Pruning goes by the scales that choose the splits.
            job = job._replace(data=job.data._replace(targets=job.data.targets * scales))
        params = replace(job.params, ccp_alpha=0.0, output_scales=None)
        tree = job._replace(params=params).grow(range(1))
        alphas, impurities = pruning_path(unpack_tree(tree, 0))
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def get_depth(self) -> int:
        """The number of splits between the root and the deepest leaf."""
        return int(unpack_sparse(record_of(self).trees, 0).depth.max())

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return (len(record_of(self).trees.nodes) + 1) // 2

    @property
    def tree_(self) -> TreeView:
        """The nodes as read-only arrays under scikit-learn's names, built on first use."""
        record = record_of(self)
        if "_view" not in vars(self):
            self._view = TreeView(record.trees, record.schema, record.hard_voting, self._refusal)
        return self._view


class DecisionTreeClassifier(DecisionTree, TreeClassifier):
    """A classification tree.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits lower. The last two are the same.
    splitter : {"best", "random"}, default="best"
        Try every cut of a feature, or one at random.
    max_depth : int, default=None
        The most splits between the root and a leaf.
    min_samples_split : int or float, default=2
        The fewest rows in a node that may be split. A float is a share of the rows.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf. A float is a share of the rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight in a leaf.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        How many features each node draws and tries: a count, a share, a function of their number,
        or all of them.
    random_state : int, RandomState, Generator or None, default=None
        The source of random choices, ties between features included.
    max_leaf_nodes : int, default=None
        The most leaves. The splits that lower the impurity most are made first.
    min_impurity_decrease : float, default=0.0
        The least that a split must lower the impurity, times its node's share of the weight.
    class_weight : dict, list of dicts or "balanced", default=None
        A weight for each label, with a dict for each output. "balanced" gives every class the
        same total. These multiply ``sample_weight``.
    ccp_alpha : float, default=0.0
        The price of a leaf in cost-complexity pruning.
    monotonic_cst : array-like of shape (n_features,) or dict, default=None
        1 where the prediction may only rise with the feature, -1 where it may only fall, or 0.
        A dict names the columns, as in ``{"price": -1}``, and leaves the others free.
        For one output and at most two classes, where it holds for the second one's probability.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The features that are categories: a data frame's string, object and category columns, or
        those given by name, index or mask, or none.
    calendar : "auto" or bool, default="auto"
        Which of a date's hour, weekday, day of the month and day of the year can be split on.
        "auto" takes those that the target follows, True all that vary, and False none.
    split_search : {"exact", "histogram"}, default="exact"
        How the best cut is found: among all cuts, or among some that are chosen for each
        node, which is faster. The random splitter has no search.

    Attributes
    ----------
    classes_, n_classes_
        The sorted labels and their number, or one of each for every output.
    n_features_in_, n_outputs_, max_features_ : int
        The number of features, of outputs, and of features tried at a node.
    calendar_ : dict
        The parts in use of each date column, if there are any.
    feature_names_in_ : ndarray of str
        The column names, if ``X`` had any.
    is_categorical_ : ndarray of bool, or None
        Which features are categories, if any is.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the fall in impurity.
    tree_ : TreeView
        The nodes, as read-only arrays.

    Examples
    --------
    >>> from dendrum import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[1], [2], [float("nan")]], ["low", "low", "unknown"])
    >>> tree.predict([[float("nan")], [1.5]]).tolist()
    ['unknown', 'low']
    """

    __metadata_request__predict_proba: ClassVar = _NOT_METADATA

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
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

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """The share of each class in each row's leaf, in a list if there are several outputs."""
        return super().predict_proba(X)


class DecisionTreeRegressor(Regressor, DecisionTree):
    """A regression tree.

    The other parameters and the attributes are `DecisionTreeClassifier`'s, less those of classes.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        The loss that splits lower. Leaves predict the median for "absolute_error", and otherwise
        the mean. "poisson" is for counts and rates, which can't be negative. "friedman_mse" is
        another name for "squared_error".

    Examples
    --------
    >>> from dendrum import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor(max_depth=1).fit([[1], [2], [8], [9]], [10, 12, 30, 34])
    >>> tree.predict([[0], [10]]).tolist()
    [11.0, 32.0]
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        calendar: bool | str = "auto",
        split_search: str = "exact",
    ) -> None:
        self._keep(locals())
