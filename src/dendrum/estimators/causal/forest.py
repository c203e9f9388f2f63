"""Causal forests (Wager and Athey, 2018; Athey, Tibshirani and Wager, 2019)."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

from sklearn.utils import Tags

from dendrum._arrays import Floats
from dendrum._parameters import check_choice, check_integer
from dendrum.estimators.base import TableModel
from dendrum.estimators.causal.fitting import HALVES, fit_causal
from dendrum.estimators.causal.inference import AverageEffect, Heterogeneity
from dendrum.estimators.causal.projection import hash_labels, project
from dendrum.estimators.causal.study import read_study
from dendrum.fitting.data import read_data
from dendrum.fitting.spec import ForestSpec, TableSpec, TreeSpec
from dendrum.model.holder import install, record_of
from dendrum.model.kinds.causal.effects import FittedCausal
from dendrum.model.kinds.causal.findings import TARGETS
from dendrum.schema.checks import check_alignment

if TYPE_CHECKING:
    import pandas as pd

# Two halves of the rows with two trees each are the fewest that give a variance.
_FEWEST_TREES = 4


class CausalForest(TableModel[FittedCausal]):
    """A forest that estimates how much a treatment changes each row's outcome.

    It assumes that the treatment was given at random, or that the features hold everything that
    bore on both the treatment and the outcome. The features must be from before the treatment.

    Parameters
    ----------
    n_estimators : int, default=2000
        The number of trees. Fewer give noisier effects and wider intervals.
    min_samples_leaf : int or float, default=5
        The fewest rows in a leaf, among the quarter of the rows that a tree splits on. It is never
        below 1/8,000 of all the rows, which bounds the memory.
    max_depth : int, optional
        The greatest depth of a tree.
    max_features : int, float, {"sqrt", "log2"} or None, default=32
        How many features each node tries, or all of them if they are fewer.
    treated : optional
        Which of the treatment's two values is the treated arm. It is needed unless they are
        numbers, booleans, an ordered category, or words such as "control" and "yes".
    categorical_features, calendar, n_jobs, random_state, verbose
        As in `RandomForestRegressor`.

    Attributes
    ----------
    oob_prediction_ : ndarray of shape (n_samples,)
        Each training row's effect, from the trees that never drew it.
    arms_ : tuple
        The untreated and the treated value. It is empty if the treatment is an amount.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the differences in the effect, as confirmed by rows that didn't
        choose the splits. It means little unless `test_heterogeneity` finds such differences.

    Examples
    --------
    >>> import numpy as np
    >>> from dendrum import CausalForest
    >>> random = np.random.default_rng(0)
    >>> X, treatment = random.random((2000, 2)), random.integers(2, size=2000)
    >>> y = 4 * treatment * (X[:, 0] > 0.5) + random.normal(size=2000)
    >>> forest = CausalForest(200, random_state=0).fit(X, y, treatment)
    >>> abs(forest.predict([[0.2, 0.5], [0.8, 0.5]])).round().tolist()
    [0.0, 4.0]
    >>> round(forest.average_effect().estimate), forest.test_heterogeneity().p_value < 0.01
    (2, True)
    """

    __metadata_request__fit: ClassVar = {"groups": False, "treatment": True}

    def __init__(
        self,
        n_estimators: int = 2000,
        *,
        min_samples_leaf: float = 5,
        max_depth: int | None = None,
        max_features: float | str | None = 32,
        treated: Any = None,
        categorical_features: Any = "from_dtype",
        calendar: bool | str = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._keep(locals())

    def fit(
        self,
        X: Any,
        y: Any,
        treatment: Any,
        *,
        propensity: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> Self:
        """Grow the forest. If that fails or is interrupted, the model stays as it was.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The training rows, with any missing values, categories and dates as they are.
        y : array-like of shape (n_samples,)
            The outcome: a number, or True and False.
        treatment : array-like of shape (n_samples,)
            One of two values, or an amount such as a dose. An amount's effect is that of one more
            unit, and an ordered category's is that of one more step.
        propensity : float or array-like of shape (n_samples,), optional
            Each row's chance of being treated, or its expected amount, if the design of an
            experiment says so. By default it is estimated.
        sample_weight : array-like of shape (n_samples,), optional
            How much of the population each row stands for. The weights of a table of counts are
            taken as its numbers of rows.
        groups : array-like of shape (n_samples,), optional
            Rows that aren't independent, such as one school's pupils. They are drawn together, and
            standard errors allow for that.

        Returns
        -------
        self
        """
        tree = TreeSpec(
            max_features=self.max_features,
            max_depth=self.max_depth,
            min_samples_leaf=self.min_samples_leaf,
        )
        spec = ForestSpec(
            tree,
            check_integer("n_estimators", self.n_estimators, _FEWEST_TREES),
            HALVES,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        data = read_data(
            TableSpec(False, self.categorical_features, calendar=self.calendar),
            X,
            y,
            sample_weight,
            groups,
        )
        check_alignment(X, y=y, treatment=treatment, propensity=propensity)
        study = read_study(data, treatment, propensity, self.treated)
        return install(self, fit_causal(spec, study, data, hash_labels(X)))

    def predict(self, X: Any) -> Floats:
        """Each row's effect: its expected outcome with the treatment, less that without.

        It is NaN, with a warning, for a row whose like nearly all had the same treatment.
        """
        return record_of(self).predict(X, n_jobs=self.n_jobs)

    def predict_interval(self, X: Any, coverage: float = 0.95) -> Floats:
        """The lower and the upper end of a confidence interval for each row's effect.

        It is about the mean effect among rows with these features. One row's own may lie outside.
        """
        return record_of(self).predict_interval(X, coverage, n_jobs=self.n_jobs)

    def average_effect(self, target: str = "all", coverage: float = 0.95) -> AverageEffect:
        """The doubly robust average effect, with its standard error and confidence interval.

        Parameters
        ----------
        target : {"all", "treated", "overlap"}, default="all"
            Among whom: all the training rows, those that were treated, or all rows weighted by how
            open their treatment was. The last can be told even where the overlap is poor.
        coverage : float, default=0.95
            The confidence of the interval.

        Returns
        -------
        AverageEffect
            It has ``estimate``, ``std_error``, ``low``, ``high`` and ``p_value``.
        """
        record = record_of(self)
        averages = record.findings.averages
        if check_choice("target", target, TARGETS) in averages:
            return AverageEffect.of(averages[target], coverage)
        if target == "treated" and not record.arms:
            raise ValueError("target='treated' needs two arms, but this treatment is an amount.")
        raise ValueError(
            f"The average effect for target={target!r} can't be told, since "
            f"{record.findings.share_without_overlap:.0%} of the rows have no overlap: rows like "
            "them nearly all had the same treatment. Leave those out, or use "
            + " or ".join(f"target={other!r}" for other in averages)
            + "."
        )

    def test_heterogeneity(self) -> Heterogeneity:
        """Test whether the effect varies, by whether the out-of-bag effects come true.

        A small ``p_value`` shows that it does. A large one doesn't show that it is constant.
        """
        return Heterogeneity.of(record_of(self).findings.heterogeneity)

    def linear_projection(self, X: Any, coverage: float = 0.95) -> "pd.DataFrame":
        """The linear function of some columns that best describes the effects.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_columns)
            The training rows in their order, with any columns. A category's levels are compared
            with its commonest. Rows without overlap are left out.
        coverage : float, default=0.95
            The confidence of the intervals.

        Returns
        -------
        pandas.DataFrame
            A row for the intercept and each term, with the columns of `average_effect`. They are
            NaN for a term that is constant, or a sum of earlier ones.
        """
        if (by_row := record_of(self).by_row) is None:
            raise ValueError(
                "linear_projection needs each training row's result, which a model file doesn't "
                "keep. Call it before saving, or keep the model in a pickle."
            )
        return project(by_row, X, coverage)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
