"""Random survival forests (Ishwaran and others, 2008), grown as regressions on log-rank scores."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from dendrum._arrays import Floats, Longs
from dendrum._parameters import check_flag
from dendrum.estimators.base import TableModel
from dendrum.estimators.survival.concordance import concordance
from dendrum.estimators.survival.fitting import fit_survival
from dendrum.estimators.survival.hazards import log_rank_scores
from dendrum.estimators.survival.outcomes import Outcomes, read_outcomes, split_outcomes
from dendrum.fitting.data import Data, read_data
from dendrum.fitting.spec import ForestSpec, TableSpec, TreeSpec, check_search
from dendrum.model.draw import DrawRule
from dendrum.model.holder import has_record, install, record_of
from dendrum.model.kinds.survival import FittedSurvival
from dendrum.model.kinds.trees import FittedTrees
from dendrum.model.predict.traversal import find_leaves
from dendrum.schema.checks import check_alignment
from dendrum.schema.targets import check_weights


class RandomSurvivalForest(TableModel[FittedSurvival]):
    """A random forest for the time until an event, which some rows have not had yet.

    It has scikit-survival's parameters and defaults. Those not listed here mean the same as in
    `RandomForestRegressor`.

    Parameters
    ----------
    oob_score : bool, default=False
        Whether to predict each training row's risk with the trees that never drew it, and score
        that by Harrell's C.
    low_memory : bool, default=False
        If True, the forest keeps no curves and can only predict risk. Its file holds no time.
    censored : value or list of values, optional
        What the event column has for a row without an event. Every other value is a cause. It is
        needed unless that is 0, False, "no" or "censored".

    Attributes
    ----------
    causes_ : ndarray of shape (n_causes,)
        The values of the event column that are events, in order. True and "yes" are the cause 1.
    unique_times_ : ndarray of shape (n_times,)
        The distinct training times, in order.
    is_event_time_ : ndarray of shape (n_times,)
        Which of them have an event.
    oob_score_ : float
        The out-of-bag C, if ``oob_score`` is set.
    oob_prediction_ : ndarray of shape (n_samples,)
        The out-of-bag risks, likewise. They are NaN for a row that every tree drew.

    Examples
    --------
    >>> from dendrum import RandomSurvivalForest
    >>> X = [[0]] * 4 + [[1]] * 4
    >>> y = [(1, 2), (0, 3), (1, 5), (1, 5), (0, 9), (1, 20), (0, 30), (1, 40)]
    >>> forest = RandomSurvivalForest(bootstrap=False).fit(X, y)
    >>> forest.predict_survival_function([[0], [1]], times=[4, 25]).round(2).tolist()
    [[0.75, 0.0], [1.0, 0.67]]

    Events that are coded 1, 2 and so on are competing causes:

    >>> forest = forest.fit([[0]] * 4, [(1, 2), (0, 3), (2, 5), (1, 6)])
    >>> forest.predict_cumulative_incidence([[0]], times=[2, 6]).tolist()
    [[[0.25, 0.625], [0.0, 0.375]]]
    """

    __metadata_request__fit: ClassVar = {"groups": False}

    def __init__(
        self,
        n_estimators: int | str = 100,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 6,
        min_samples_leaf: float = 3,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        bootstrap: bool = True,
        oob_score: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        max_samples: float | None = None,
        low_memory: bool = False,
        censored: Any = None,
        categorical_features: Any = "from_dtype",
        split_search: str = "histogram",
        calendar: bool | str = "auto",
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow the forest. If that fails or is interrupted, the model stays as it was.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The training rows, with any missing values, categories and dates as they are.
        y : structured array, or array-like or data frame of shape (n_samples, 2)
            First each row's event: True, or the code of its cause, or 0 if it had none. Then its
            time: that of the event, or else that at which it was last seen.
        sample_weight, groups : array-like of shape (n_samples,), default=None
            As for `RandomForestRegressor.fit`.

        Returns
        -------
        self
        """
        spec, low_memory = self._spec(), check_flag("low_memory", self.low_memory)
        data, outcomes, causes = self._read_outcomes(X, y, sample_weight, groups, spec.previous)
        record = fit_survival(spec, data, outcomes, causes)
        return install(self, replace(record, curves=None) if low_memory else record)

    def _spec(self) -> ForestSpec:
        resumes = check_flag("warm_start", self.warm_start) and has_record(self)
        tree = TreeSpec(
            search=check_search(self.split_search),
            max_features=self.max_features,
            max_depth=self.max_depth,
            min_samples_split=self.min_samples_split,
            min_samples_leaf=self.min_samples_leaf,
            min_weight_fraction_leaf=self.min_weight_fraction_leaf,
            max_leaf_nodes=self.max_leaf_nodes,
        )
        return ForestSpec(
            tree,
            self.n_estimators,
            DrawRule(check_flag("bootstrap", self.bootstrap), self.max_samples),
            oob_score=check_flag("oob_score", self.oob_score),
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
            previous=record_of(self).forest if resumes else None,
        )

    def _read(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, known: FittedTrees | None = None
    ) -> Data:
        """The arguments of ``fit`` as the trees learn from them, by any ``known`` trees' schema."""
        return self._read_outcomes(X, y, sample_weight, groups, known)[0]

    def _read_outcomes(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, known: FittedTrees | None
    ) -> tuple[Data, Outcomes, NDArray[Any]]:
        check_alignment(X, y=y)
        weights = check_weights(sample_weight, len(split_outcomes(y)[0]))
        outcomes, causes = read_outcomes(y, weights, self.censored)
        scores = log_rank_scores(outcomes, weights)
        # One of the scores stands for all, since their differences in scale are meant.
        table = TableSpec(False, self.categorical_features, calendar=self.calendar)
        columns = (known.schema, known.classes) if known else None
        data = read_data(table, X, scores[:, 0], sample_weight, groups, columns)
        return data._replace(targets=scores), outcomes, causes

    def predict(self, X: Any) -> Floats:
        """Each row's risk, which is higher for an earlier event of any cause.

        As in scikit-survival, it is the cumulative hazard summed over the training times that have
        an event. Use it to rank rows, and `predict_survival_function` for probabilities.
        """
        return record_of(self).predict(X, n_jobs=self.n_jobs)

    def predict_survival_function(
        self, X: Any, return_array: bool = False, *, times: Any = None
    ) -> NDArray[Any]:
        """Each row's chance of being without any event after each time.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The rows. A data frame's columns are matched by name.
        return_array : bool, default=False
            Whether to give the values at ``unique_times_``, and not a function for each row.
        times : float or array-like, optional
            Give the values at these times, in any order. That takes far less memory. After the
            last training time they are NaN.

        Returns
        -------
        ndarray of shape (n_samples, n_times), or of n_samples functions
            A function can be called on times, and has its steps in ``x`` and ``y``.
        """
        record = record_of(self)
        return record.predict_survival_function(X, return_array, times=times, n_jobs=self.n_jobs)

    def predict_cumulative_hazard_function(
        self, X: Any, return_array: bool = False, *, times: Any = None
    ) -> NDArray[Any]:
        """Each row's cumulative hazard, in the forms of `predict_survival_function`."""
        record = record_of(self)
        return record.predict_cumulative_hazard_function(
            X, return_array, times=times, n_jobs=self.n_jobs
        )

    def predict_cumulative_incidence(self, X: Any, *, times: Any = None) -> Floats:
        """Each row's chance of having had each cause's event by each time.

        With the chance of being without any event, these add up to 1.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The rows.
        times : float or array-like, optional
            The times, by default ``unique_times_``. After the last of those the values are NaN.

        Returns
        -------
        ndarray of shape (n_samples, n_causes, n_times)
            The causes are in the order of ``causes_``.
        """
        return record_of(self).predict_cumulative_incidence(X, times=times, n_jobs=self.n_jobs)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Harrell's C: how often the earlier of two rows has the higher risk. Chance gives 0.5."""
        risk = self.predict(X)
        check_alignment(X, y=y, sample_weight=sample_weight)
        weights = check_weights(1 if sample_weight is None else sample_weight, len(risk))
        outcomes, _ = read_outcomes(y, weights, self.censored, record_of(self).causes.tolist())
        found = concordance(outcomes, risk, weights)
        if np.isnan(found):
            raise ValueError(
                "Harrell's C needs an event that another row outlasts, but y has no such pair."
            )
        return found

    def apply(self, X: Any) -> Longs:
        """The leaf that each row reaches in each tree, as an array of rows by trees."""
        matrix = self._encode(X)
        return find_leaves(self._record.forest.trees, matrix, self.n_jobs).astype(np.intp)

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the gains of the splits. It flatters those with many values."""
        return record_of(self).column_importances()

    def _encode(self, X: Any) -> Any:
        return record_of(self).forest.encode(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
