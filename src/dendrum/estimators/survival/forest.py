"""Random survival forests (Ishwaran and others, 2008), grown as regressions on log-rank scores."""

from dataclasses import replace
from inspect import signature
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from dendrum._arrays import Floats, Longs
from dendrum._fitted import has_record, install, record_of
from dendrum._parameters import check_flag
from dendrum.estimators.base import FamilyModel, read_features
from dendrum.estimators.survival.concordance import concordance
from dendrum.estimators.survival.curves import find_hazards
from dendrum.estimators.survival.outcomes import Outcomes, log_rank_scores, read_outcomes
from dendrum.estimators.trees.random_forest import RandomForestRegressor
from dendrum.fitting import steps
from dendrum.fitting.data import Data
from dendrum.model.calibration import OobResults
from dendrum.model.kinds.survival import FittedSurvival, leaf_risks
from dendrum.model.predict.traversal import find_leaves
from dendrum.model.trees.tree import feature_importances
from dendrum.oob.sums import OutOfBag, require_rows_left_out
from dendrum.schema.checks import check_alignment
from dendrum.schema.notices import warn
from dendrum.schema.schema import Schema
from dendrum.schema.targets import check_weights, encode_groups


class RandomSurvivalForest(FamilyModel[FittedSurvival]):
    """A random forest for the time until an event, which some rows have not had yet.

    It has scikit-survival's parameters and defaults. Those not listed here mean the same as in
    `RandomForestRegressor`.

    Parameters
    ----------
    oob_score : bool, default=False
        Whether to predict each training row's risk with the trees that never drew it, and score
        that by Harrell's C.
    low_memory : bool, default=False
        If True, the forest keeps no curves and can only predict risk.

    Attributes
    ----------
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
        categorical_features: Any = "from_dtype",
        split_search: str = "histogram",
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow the forest. If that fails or is interrupted, the model stays as it was.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The training rows, with any missing values, categories and dates as they are.
        y : structured array, or array-like or data frame of shape (n_samples, 2)
            First whether each row had the event, and then its time: that of the event, or else
            that at which it was last seen.
        sample_weight, groups : array-like of shape (n_samples,), default=None
            As for `RandomForestRegressor.fit`.

        Returns
        -------
        self
        """
        low_memory = check_flag("low_memory", self.low_memory)
        oob_score, regressor = check_flag("oob_score", self.oob_score), make_regressor(self)
        previous = self._record.forest if has_record(self) and self.warm_start else None
        if previous:
            install(regressor, previous)
        schema = previous.schema if previous else None
        data, outcomes = read_survival_data(self, X, y, sample_weight, groups, schema)
        job = steps.prepare_forest(regressor, data)
        if job.draw.digest is None:
            raise ValueError(
                "With warm_start, a survival forest needs the same rows, weights, groups and "
                "sampling parameters in every fit, since all its curves come from them."
            )
        if oob_score:
            require_rows_left_out(job.draw.sampling, "oob_score")
        forest = steps.finish_forest(regressor, job, *steps.grow_trees(regressor, job))

        counted = outcomes if data.weights is None else outcomes.take(data.weights > 0)
        times = np.unique(counted.time)
        is_event = np.isin(times, counted.time[counted.event])
        hazards = find_hazards(forest.trees, job, outcomes, times)
        risks = leaf_risks(hazards, is_event)
        record = FittedSurvival(forest, times, is_event, risks, None if low_memory else hazards)
        if oob_score:
            record = replace(record, oob=_score_out_of_bag(record, job, outcomes))
        return install(self, record)

    def predict(self, X: Any) -> Floats:
        """Each row's risk, which is higher for an earlier event.

        As in scikit-survival, it is the cumulative hazard summed over the training times that have
        an event. Use it to rank rows, and `predict_survival_function` for probabilities.
        """
        return record_of(self).predict(X, n_jobs=self.n_jobs)

    def predict_survival_function(
        self, X: Any, return_array: bool = False, *, times: Any = None
    ) -> NDArray[Any]:
        """Each row's chance of being without the event after each time.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The rows. A data frame's columns are matched by name.
        return_array : bool, default=False
            Whether to give the values at ``unique_times_``, and not a function for each row.
        times : float or array-like, optional
            Give the values at these times, in any order. That takes far less memory.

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

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Harrell's C: how often the earlier of two rows has the higher risk. Chance gives 0.5."""
        risk = self.predict(X)
        weights = check_weights(sample_weight, len(risk))
        found = concordance(read_outcomes(y, len(risk)), risk, weights)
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
        return feature_importances(record_of(self).forest.trees)

    def _encode(self, X: Any) -> Any:
        return record_of(self).forest.encode(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        return tags


_TREE_PARAMETERS = signature(RandomSurvivalForest).parameters.keys() - {"low_memory", "oob_score"}


def make_regressor(model: RandomSurvivalForest) -> RandomForestRegressor:
    """The unfitted regression forest that grows a survival forest's trees."""
    return RandomForestRegressor(**{name: getattr(model, name) for name in _TREE_PARAMETERS})


def as_regression(
    model: RandomSurvivalForest, y: Any, sample_weight: Any
) -> tuple[RandomForestRegressor, Floats]:
    """A fitted model's trees as the regression forest that they are, and its target for ``y``."""
    outcomes = read_outcomes(y)
    scores = log_rank_scores(outcomes, check_weights(sample_weight, len(outcomes.time)))
    return install(RandomForestRegressor(n_jobs=model.n_jobs), record_of(model).forest), scores


def read_survival_data(
    model: RandomSurvivalForest,
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    schema: Schema | None,
) -> tuple[Data, Outcomes]:
    """The arguments of ``fit`` as a regression's data. Without a ``schema``, it is learnt."""
    schema, matrix = read_features(model, X, schema, has_groups=groups is not None)
    check_alignment(X, y=y, sample_weight=sample_weight, groups=groups)
    n_rows = matrix.shape[0]
    outcomes, weights = read_outcomes(y, n_rows), check_weights(sample_weight, n_rows)
    scores = log_rank_scores(outcomes, weights)
    return Data(schema, [], matrix, scores, weights, encode_groups(groups, n_rows)), outcomes


def _score_out_of_bag(record: FittedSurvival, job: steps.Job, outcomes: Outcomes) -> OobResults:
    weights = job.data.weights
    oob = OutOfBag(job.draw, outcomes.time[:, None], (0,), weights)
    oob.add_trees(record.voter, job.data.matrix, job.n_threads)
    oob.warn_if_incomplete()
    risk, rows = oob.predictions(), oob.scored()
    found = concordance(outcomes.take(rows), risk[rows], None if weights is None else weights[rows])
    if np.isnan(found):
        warn("oob_score_ is NaN: no out-of-bag row had an event that another such row outlasted.")
    return OobResults(found, risk)
