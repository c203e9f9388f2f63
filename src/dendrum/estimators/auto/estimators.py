"""The AutoForest estimators. The steps of their fit are in `fitting.py`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

from numpy.typing import NDArray
from sklearn.base import is_classifier

from dendrum._arrays import Bools, Floats
from dendrum._fitted import Classifier, Regressor
from dendrum.estimators.auto.deviance import deviance_explained
from dendrum.estimators.auto.fitting import fit_auto
from dendrum.estimators.auto.training import AutoSpec, read_training
from dendrum.estimators.base import TableModel
from dendrum.fitting.spec import Seed, TableSpec
from dendrum.model.holder import install, record_of
from dendrum.model.kinds.auto.blend import FittedAuto
from dendrum.oob.decisions import DecisionSpec
from dendrum.schema.checks import check_alignment
from dendrum.schema.targets import check_weights, encode_values, read_exposure

Directions = Sequence[int] | Mapping[Any, int] | None


class AutoForest(TableModel[FittedAuto]):
    """What the classifier and the regressor share."""

    # As for the forests, code that routes groups to a splitter must still run.
    __metadata_request__fit: ClassVar = {"groups": False}

    effort: int
    oob_score: bool | str | Callable[..., float]
    categorical_features: Any
    text_features: Any
    monotonic_cst: Directions
    n_jobs: int | None
    random_state: Seed
    verbose: int

    def _fit(self, decision: DecisionSpec, *arguments: Any) -> Self:
        spec = AutoSpec(
            effort=self.effort,
            monotonic_cst=self.monotonic_cst,
            oob_score=self.oob_score,
            decision=decision,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        table = TableSpec(
            is_classifier(self),
            self.categorical_features,
            self.text_features,
            self.calendar,
            self.monotonic_cst,
        )
        return install(self, fit_auto(spec, read_training(table, *arguments)))

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the fall in impurity. It flatters features with many values.

        An added column's share goes to the features that it is made of, by their coefficients.
        """
        return record_of(self).column_importances()


class AutoForestClassifier(Classifier, AutoForest):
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
    calendar : "auto" or bool, default="auto"
        Which parts of a date are added, such as its weekday, as for `DecisionTreeClassifier`.
    text_features : "auto", array-like or None, default="auto"
        Which columns are free text, to be learnt by their words: names, positions or a mask.
        "auto" finds them, and None leaves them out.
    monotonic_cst : array-like or dict, default=None
        1 for a feature with which the prediction may only rise, -1 to only fall, and 0 for any
        other. A dict names the columns. With two classes, it binds the positive one's probability.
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

    classes_: NDArray[Any]
    threshold: float | str | Callable[..., float] | None
    pos_label: Any

    def __init__(
        self,
        *,
        effort: int = 1,
        threshold: float | str | Callable[..., float] | None = None,
        pos_label: Any = None,
        oob_score: bool | str | Callable[..., float] = True,
        categorical_features: Any = "from_dtype",
        calendar: bool | str = "auto",
        text_features: Any = "auto",
        monotonic_cst: Directions = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow, blend and calibrate the forests. If that fails, the model stays as it was.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The training rows, with any missing values, categories, dates and text as they are.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. Rows of weight zero have no effect.
        groups : array-like of shape (n_samples,), default=None
            Each row's group, such as its patient. Whole groups are then left out of bag, so that
            a row's relatives can't mislead the blend, the calibration or the score.

        Returns
        -------
        self
        """
        decision = DecisionSpec(True, self.threshold, self.pos_label)
        return self._fit(decision, X, y, sample_weight, groups)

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


class AutoForestRegressor(Regressor, AutoForest):
    """The most accurate regressor here: a blend of forests, with nothing to tune.

    It has `AutoForestClassifier`'s parameters and attributes, less those of classes. The ridge
    regression takes part in the blend too. Predictions stay within the range of the training
    targets.

    Attributes
    ----------
    oob_score_ : float
        The out-of-bag R² of the whole model, unless ``oob_score`` names another score. With an
        exposure it is D², the share of the Poisson deviance that the model explains.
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

    def __init__(
        self,
        *,
        effort: int = 1,
        oob_score: bool | str | Callable[..., float] = True,
        categorical_features: Any = "from_dtype",
        calendar: bool | str = "auto",
        text_features: Any = "auto",
        monotonic_cst: Directions = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self._keep(locals())

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, exposure: Any = None
    ) -> Self:
        """Grow, blend and calibrate the forests. If that fails, the model stays as it was.

        Parameters
        ----------
        X, y, sample_weight, groups
            As in `AutoForestClassifier.fit`, with values for labels.
        exposure : array-like of shape (n_samples,), default=None
            How long, or how widely, each row was watched, such as a policy's years. ``y`` then
            holds counts, and the model predicts their rate for one unit of exposure.

        Returns
        -------
        self
        """
        return self._fit(DecisionSpec(), X, y, sample_weight, groups, exposure)

    def predict(self, X: Any) -> Floats:
        """Predict each row's value, or its rate if the fit had an exposure."""
        return record_of(self).predict(X, n_jobs=self.n_jobs)

    def score(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> float:
        """R², or D² of the Poisson deviance for a model of rates.

        The latter takes counts with their ``exposure``, or else rates.
        """
        check_alignment(X, y=y, sample_weight=sample_weight, exposure=exposure)
        if exposure is None and not record_of(self).has_exposure:
            return float(super().score(X, y, sample_weight))
        predicted = self.predict(X)
        n_rows = len(predicted)
        targets, weights = encode_values(y, n_rows)[:, 0], check_weights(sample_weight, n_rows)
        if exposure is None and not (targets % 1).any():
            raise ValueError(
                "This model predicts rates, and y looks like counts. Pass their exposure to score, "
                "or exposure=1 if they are rates already."
            )
        rates, weights = read_exposure(1 if exposure is None else exposure, targets, weights)
        return deviance_explained(rates, predicted, weights)

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, method: str | None = None
    ) -> Floats:
        """An interval for each row's target, as in `RandomForestRegressor.predict_interval`."""
        return record_of(self).predict_interval(X, coverage, method=method, n_jobs=self.n_jobs)
