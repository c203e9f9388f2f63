"""Random forests (Breiman, 2001): bagged trees that try a few random features at each node."""

from collections.abc import Callable
from typing import Any

from dendrum.estimators.trees.forest import ForestClassifier, ForestRegressor
from dendrum.fitting.spec import check_search


class RandomForestClassifier(ForestClassifier):
    """A random forest for classification.

    It also has `DecisionTreeClassifier`'s parameters, which shape each tree, and its attributes,
    except for ``splitter`` and ``tree_``. Here ``max_features`` is "sqrt" by default, and
    ``split_search`` is "histogram".

    Parameters
    ----------
    n_estimators : int or "auto", default=100
        The number of trees. "auto" adds 25 at a time, up to 1,000, until more would hardly change
        the out-of-bag (OOB) score.
    bootstrap : bool, default=True
        Whether each tree draws its rows with replacement. If not, it gets all of them or, with
        ``max_samples``, a part (pasting).
    max_samples : int or float, default=None
        The rows that each tree draws: a count or a share. By default, as many as there are.
    sampling : {"uniform", "stratified", "balanced"}, default="uniform"
        Draw without regard to class, from each class in proportion, or from all classes equally.
    voting : {"soft", "hard"}, default="soft"
        Average the trees' probabilities, or count one vote for each tree.
    class_weight : dict, list of dicts, "balanced" or "balanced_subsample", default=None
        As for a tree. "balanced_subsample" balances the classes within each tree's own draw.
    oob_score : bool, str or callable, default=False
        Whether to predict each training row with the trees that never drew it, and score that by
        accuracy. A scikit-learn scorer or its name, such as "roc_auc", gives that score instead,
        and so does a metric such as ``roc_auc_score``. Each gets probabilities if it needs them.
    calibrate : bool, default=False
        Whether to correct the probabilities on the OOB rows, so that about 30% of the rows that
        get 0.3 have the class. Labels follow the corrected probabilities.
    threshold : float, str or callable, default=None
        With two classes, predict the positive one where its probability is at least this. A scorer
        or its name, such as "f1", picks the threshold that scores best on the OOB rows.
    pos_label : label, default=None
        The positive class of two, which ``threshold``, ``monotonic_cst`` and scores such as "f1"
        are about. A threshold or such a score needs it, unless the labels make it evident, as 0
        and 1 or "no" and "yes" do.
    n_jobs : int, default=None
        The threads to use: -1 for all cores, None for one unless joblib is set otherwise. The
        results have the same bits for any number.
    verbose : int, default=0
        Above 0, show a progress bar on standard error.
    warm_start : bool, default=False
        Whether ``fit`` keeps the trees it has, and their seed, and adds more. On the same data
        that gives the same forest as one fit.

    Attributes
    ----------
    n_estimators_ : int
        The number of trees.
    estimators_ : list of DecisionTreeClassifier
        The trees, which ``len``, indexing and iteration reach too.
    estimators_samples_ : list of ndarray
        The rows that each tree drew.
    threshold_ : float
        The threshold in use, if ``threshold`` is set.
    oob_score_ : float
        The OOB score, if ``oob_score`` is set.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes[, n_outputs])
        The OOB probabilities, likewise. They are NaN for a row that every tree drew.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dendrum import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(oob_score=True, random_state=0).fit(X, y)
    >>> forest.oob_score_ > 0.9, forest.predict([[5.0, 3.4, 1.5, 0.2]]).tolist()
    (True, [0])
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
        bootstrap: bool = True,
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
        split_search: str = "histogram",
        voting: str = "soft",
        sampling: str = "uniform",
        calibrate: bool = False,
        threshold: float | str | Callable[..., float] | None = None,
        pos_label: Any = None,
    ) -> None:
        self._keep(locals())

    def _search(self) -> str:
        return check_search(self.split_search)


class RandomForestRegressor(ForestRegressor):
    """A random forest for regression.

    It has `RandomForestClassifier`'s parameters and attributes, less those of classes, and
    `DecisionTreeRegressor`'s criteria. By default ``max_features`` is 1.0: all of them.

    Attributes
    ----------
    oob_score_ : float
        The out-of-bag R², if ``oob_score`` is set.
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        The out-of-bag predictions, likewise. They are NaN for a row that every tree drew.

    Examples
    --------
    >>> from dendrum import RandomForestRegressor
    >>> X, y = [[x] for x in range(100)], [2 * x for x in range(100)]
    >>> RandomForestRegressor(random_state=0).fit(X, y).predict([[40]]).round(-1).tolist()
    [80.0]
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

    def _search(self) -> str:
        return check_search(self.split_search)
