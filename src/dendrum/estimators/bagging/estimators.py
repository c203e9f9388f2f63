"""Bagging and pasting (Breiman, 1996 and 1999) of any estimator."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from dendrum._arrays import Floats
from dendrum._fitted import Classifier, Regressor
from dendrum._parameters import check_choice
from dendrum.estimators.bagging.base import Bag
from dendrum.estimators.bagging.members import any_member, template_of
from dendrum.model.draw import DrawRule


class BaggingClassifier(Classifier, Bag):
    """Copies of a classifier, each fitted on its own random sample, that vote.

    Parameters
    ----------
    estimator : classifier or pipeline, default=None
        The model to copy, by default a `DecisionTreeClassifier`. Each copy gets its own seed.
    n_estimators : int, default=10
        The number of members.
    max_samples : int or float, default=None
        The rows that each member draws, as a number or a share. By default, as many as there are.
    max_features : int or float, default=1.0
        The features that each member draws, as a number or a share.
    bootstrap : bool, default=True
        Whether rows are drawn with replacement. False, with ``max_samples``, is pasting.
    bootstrap_features : bool, default=False
        Whether features are drawn with replacement.
    oob_score : bool, str or callable, default=False
        Whether to score each row with the members that never drew it: by accuracy, or by a metric,
        a scorer or a scorer's name.
    warm_start : bool, default=False
        Whether the next fit keeps the members and adds more, up to ``n_estimators``.
    n_jobs : int, default=None
        The members to work on at once. -1 is one for each core.
    random_state : int, RandomState or Generator, default=None
        The source of all draws and seeds.
    verbose : int, default=0
        Whether ``fit`` shows a progress bar.
    voting : {"soft", "hard"}, default="soft"
        Average the members' probabilities, or count their votes. Members with no probabilities
        always vote.
    sampling : {"uniform", "stratified", "balanced"}, default="uniform"
        Draw from all rows alike, from each class in proportion, or equally from each class.

    Attributes
    ----------
    estimator_ : estimator
        The model that was copied.
    estimators_ : list of estimators
        The members, which ``len``, indexing and iteration also reach.
    estimators_features_, estimators_samples_ : list of ndarray
        The positions of each member's features and rows.
    classes_ : ndarray
        The labels, sorted. There are ``n_classes_`` of them.
    n_features_in_, feature_names_in_
        The number of features, and their names if they had any.
    oob_score_ : float
        The out-of-bag score, with ``oob_score`` set.
    oob_decision_function_ : ndarray of shape (rows, classes)
        The out-of-bag probabilities, NaN for a row that every member drew.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from dendrum import BaggingClassifier
    >>> bag = BaggingClassifier(KNeighborsClassifier(), 30, oob_score=True, random_state=0)
    >>> bag.fit(*load_iris(return_X_y=True)).oob_score_ > 0.9
    True
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool | str | Callable[..., float] = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        voting: str = "soft",
        sampling: str = "uniform",
    ) -> None:
        self._keep(locals())

    def _draw_rule(self) -> DrawRule:
        check_choice("voting", self.voting, ("soft", "hard"))
        return super()._draw_rule()._replace(scheme=self.sampling)

    def predict(self, X: Any, **params: Any) -> NDArray[Any]:
        """The most likely class of each row. ``params`` is metadata to route to the members."""
        return self._ask("predict", X, params)

    def predict_proba(self, X: Any, **params: Any) -> Floats:
        """The members' mean probability of each class, or its share of their votes."""
        return self._ask("predict_proba", X, params)

    def predict_log_proba(self, X: Any, **params: Any) -> Floats:
        """The logarithm of `predict_proba`, from the members' own logarithms if they have them."""
        return self._ask("predict_log_proba", X, params)

    @available_if(lambda self: hasattr(any_member(self), "decision_function"))
    def decision_function(self, X: Any, **params: Any) -> Floats:
        """The mean of the members' decision functions."""
        return self._ask("decision_function", X, params)


class BaggingRegressor(Regressor, Bag):
    """Copies of a regressor, each fitted on its own random sample, whose predictions are averaged.

    The parameters and attributes are those of `BaggingClassifier`, less those about classes and
    votes. The default estimator is a `DecisionTreeRegressor`. ``oob_score_`` is R², and the
    out-of-bag predictions are in ``oob_prediction_``. ``y`` may have several outputs if the
    estimator allows it.

    Examples
    --------
    >>> from dendrum import BaggingRegressor
    >>> X, y = [[row] for row in range(100)], [0] * 50 + [10] * 50
    >>> BaggingRegressor(random_state=0).fit(X, y).predict([[5], [95]]).tolist()
    [0.0, 10.0]
    """

    def predict(self, X: Any, **params: Any) -> Floats:
        """The members' mean prediction. ``params`` is metadata to route to them."""
        return self._ask("predict", X, params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = get_tags(template_of(self)).target_tags.multi_output
        return tags
