"""The AutoForest estimators. The steps of their fit are in `fitting.py`."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags

from dendrum._arrays import Bools, Floats
from dendrum._fitted import Estimator, install, record_of
from dendrum._parameters import ParameterError, is_integer
from dendrum._threads import thread_count
from dendrum.estimators.auto import recipe
from dendrum.estimators.auto.fitting import fit_auto
from dendrum.fitting.data import read_data
from dendrum.fitting.draws import draw_seed
from dendrum.fitting.progress import progress_bar
from dendrum.fitting.spec import TableSpec
from dendrum.model.kinds.auto.blend import FittedAuto
from dendrum.model.trees.tree import feature_importances
from dendrum.oob.decisions import DecisionSpec, check_decision
from dendrum.schema.notices import warn


class AutoForest(Estimator[FittedAuto]):
    """What the classifier and the regressor share."""

    # As for the forests, code that routes groups to a splitter must still run.
    __metadata_request__fit: ClassVar = {"groups": False}

    _recipes: ClassVar[dict[int, tuple[recipe.Plan, ...]]]
    effort: int
    oob_score: bool | str | Callable[..., float]
    n_jobs: int | None
    random_state: Any
    verbose: int
    threshold: Any = None
    pos_label: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow, blend and calibrate the forests. If that fails, the model stays as it was.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The training rows, with any missing values, categories and dates as they are.
        y : array-like of shape (n_samples,)
            Their labels or values.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. Rows of weight zero have no effect.
        groups : array-like of shape (n_samples,), default=None
            Each row's group, such as its patient. Whole groups are then left out of bag, so that
            a row's relatives can't mislead the blend, the calibration or the score.

        Returns
        -------
        self
        """
        if not is_integer(self.effort) or self.effort not in self._recipes:
            raise ParameterError("effort", "1 or 2", self.effort)
        if isinstance(self.oob_score, bool | np.bool_) and not self.oob_score:
            expected = "True, a function, a scorer or a scorer's name, as AutoForest always has one"
            raise ParameterError("oob_score", expected, self.oob_score)
        seed, n_threads = draw_seed(self.random_state), thread_count(self.n_jobs)
        data = read_data(
            TableSpec(is_classifier(self), self.categorical_features), X, y, sample_weight, groups
        )
        if data.targets.shape[1] > 1:
            raise ValueError(
                f"{type(self).__name__} predicts one output, but y has {data.targets.shape[1]}. "
                "Fit a model for each, or use a random forest, which takes several."
            )
        if np.asarray(y).ndim == 2:
            warn(
                "A column-vector y was passed when a 1d array was expected.", DataConversionWarning
            )
        decision = DecisionSpec(bool(data.classes), self.threshold, self.pos_label)
        check_decision(decision, self.oob_score, data.targets, data.classes)
        plans = self._recipes[self.effort]
        with progress_bar(self.verbose, sum(plan.n_trees for plan in plans)) as advance:
            record = fit_auto(data, plans, seed, n_threads, self.oob_score, decision, advance)
        return install(self, record)

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the fall in impurity. It flatters features with many values.

        An added column's share goes to the features that it is made of, by their coefficients.
        """
        record = record_of(self)
        n_features = len(record.schema.columns)
        wide = np.zeros(n_features + record.added.n_columns)
        for member in record.members:
            wide[: member.trees.n_features] += member.weight * feature_importances(member.trees)
        features, shares = record.added.sources()
        found = wide[:n_features]
        found[features] += (shares * wide[n_features:]).sum(axis=1)
        return found / (found.sum() or 1.0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


class AutoForestClassifier(ClassifierMixin, AutoForest):
    """The most accurate classifier here: a blend of forests, with nothing to tune.

    It adds a ridge regression's predictions and principal components to the table, and grows a
    few different forests. Their out-of-bag (OOB) predictions decide how to blend them, and
    calibrate the probabilities.

    Parameters
    ----------
    effort : {1, 2}, default=1
        2 grows more forests, which takes about twice as long and is a little more accurate.
    threshold : float, str or callable, default=None
        With two classes, predict the positive one if its probability is at least this. A scorer or
        its name, such as "f1", chooses the threshold with the best OOB score.
    pos_label : label, default=None
        The positive class, as for `RandomForestClassifier`.
    oob_score : True, str or callable, default=True
        What ``oob_score_`` measures: accuracy, or any scikit-learn scorer, such as "roc_auc".
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        Which columns are categories, as for `DecisionTreeClassifier`.
    n_jobs : int, default=None
        The threads to use: -1 for all cores, None for one unless joblib is set otherwise. The
        results have the same bits for any number.
    random_state : int, RandomState or Generator, default=None
        The source of every random choice.
    verbose : int, default=0
        Above 0, show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    oob_score_ : float
        The OOB score of the whole model, which estimates its score on new rows.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        The calibrated OOB probabilities. A model file doesn't keep them.
    threshold_ : float
        The threshold, if one was asked for.
    n_estimators_ : int
        The number of trees in all the forests. A forest that the blend has no use for is dropped.
    n_features_in_, feature_names_in_, is_categorical_, feature_importances_
        As for a forest. They describe the columns of ``X``, and not the added ones.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from dendrum import AutoForestClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = AutoForestClassifier(random_state=0).fit(X, y)
    >>> model.oob_score_ > 0.95, model.predict(X[:2]).tolist()
    (True, [0, 0])
    """

    _recipes = recipe.CLASSIFIER
    classes_: NDArray[Any]

    def __init__(
        self,
        *,
        effort: int = 1,
        threshold: float | str | Callable[..., float] | None = None,
        pos_label: Any = None,
        oob_score: bool | str | Callable[..., float] = True,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._keep(locals())

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each row's most likely class, or the one that ``threshold`` chooses."""
        return record_of(self).predict(X, n_jobs=self.n_jobs)

    def predict_proba(self, X: Any) -> Floats:
        """The calibrated probability of each class, as an array of rows by ``classes_``."""
        return record_of(self).values(X, n_jobs=self.n_jobs)

    def predict_log_proba(self, X: Any) -> Floats:
        """The natural logarithm of `predict_proba`."""
        return record_of(self).predict_log_proba(X, n_jobs=self.n_jobs)

    def predict_set(self, X: Any, coverage: float = 0.9, *, by_class: bool = False) -> Bools:
        """The classes to allow for each row, as in `RandomForestClassifier.predict_set`."""
        return record_of(self).predict_set(X, coverage, by_class=by_class, n_jobs=self.n_jobs)


class AutoForestRegressor(RegressorMixin, AutoForest):
    """The most accurate regressor here: a blend of forests, with nothing to tune.

    It has `AutoForestClassifier`'s parameters and attributes, less those of classes. The ridge
    regression takes part in the blend too. Predictions stay within the range of the training
    targets.

    Attributes
    ----------
    oob_score_ : float
        The out-of-bag R² of the whole model, unless ``oob_score`` names another score.
    oob_prediction_ : ndarray of shape (n_samples,)
        The out-of-bag predictions. A model file doesn't keep them.

    Examples
    --------
    >>> import numpy as np
    >>> from dendrum import AutoForestRegressor
    >>> X = np.random.default_rng(0).random((300, 5))
    >>> model = AutoForestRegressor(random_state=0).fit(X, X.sum(axis=1))
    >>> model.predict([[0.4, 0.4, 0.4, 0.4, 0.4]]).round(1).tolist()
    [2.0]
    """

    _recipes = recipe.REGRESSOR

    def __init__(
        self,
        *,
        effort: int = 1,
        oob_score: bool | str | Callable[..., float] = True,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._keep(locals())

    def predict(self, X: Any) -> Floats:
        """Predict each row's value."""
        return record_of(self).predict(X, n_jobs=self.n_jobs)

    def predict_interval(self, X: Any, coverage: float = 0.9, *, method: str = "spread") -> Floats:
        """An interval for each row's target, as in `RandomForestRegressor.predict_interval`."""
        return record_of(self).predict_interval(X, coverage, method=method, n_jobs=self.n_jobs)
