"""Isolation forests (Liu, Ting and Zhou, 2008), with scikit-learn's interface."""

from dataclasses import fields, replace
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from dendrum._arrays import Floats, Ints, Longs
from dendrum._parameters import check_flag
from dendrum.estimators.base import MemberSequence, TableModel, read_features
from dendrum.estimators.isolation import growing
from dendrum.estimators.isolation.fitting import IsolationSpec, fit_isolation
from dendrum.estimators.trees.extra_tree import ExtraTreeRegressor
from dendrum.estimators.trees.members import Members
from dendrum.fitting.spec import Seed
from dendrum.fitting.weightless import drop_levels, rows_that_count
from dendrum.model.holder import has_record, install, record_of
from dendrum.model.kinds.isolation.paths import FittedIsolation
from dendrum.model.kinds.trees import FittedTrees
from dendrum.schema.checks import check_alignment
from dendrum.schema.columns import Column
from dendrum.schema.matrices import by_rows
from dendrum.schema.schema import Schema
from dendrum.schema.targets import check_weights


class IsolationForest(OutlierMixin, MemberSequence, TableModel[FittedIsolation]):
    """Finds outliers: the rows that random cuts set apart from the others soonest.

    It has scikit-learn's parameters, and also takes gaps, categories and dates. A rare level of a
    category stands out, and a value scores lower the further it lies beyond the training rows.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    max_samples : "auto", int or float, default="auto"
        The rows that each tree draws: a count, a share, or by default up to 256.
    contamination : "auto" or float, default="auto"
        The share of the training rows to call outliers, up to 0.5. By default, an outlier is a
        row whose score stands apart from those of most training rows, so a clean table has few.
    max_features : int or float, default=1.0
        The features that each tree draws: a count or a share.
    bootstrap : bool, default=False
        Whether rows are drawn with replacement, as they always are by ``sample_weight``.
    n_jobs, random_state, verbose, warm_start, categorical_features
        As for `RandomForestClassifier`.

    Attributes
    ----------
    offset_ : float
        `decision_function` is `score_samples` less this.
    max_samples_ : int
        The number of rows that each tree drew.

    Examples
    --------
    >>> from dendrum import IsolationForest
    >>> X = [[x % 10, x // 10] for x in range(100)]
    >>> forest = IsolationForest(random_state=0).fit(X)
    >>> forest.predict([[5, 5], [5, 90]]).tolist()
    [1, -1]
    >>> forest.explain([[5, 90]]).argmax(axis=1).tolist()
    [1]
    """

    _caches = ("_members",)

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_samples: float | str = "auto",
        contamination: float | str = "auto",
        max_features: float = 1.0,
        bootstrap: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Grow the forest. If that fails or is interrupted, the model stays as it was.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The training rows, with any missing values, categories and dates as they are.
        y : ignored
            It is there for pipelines.
        sample_weight : array-like of shape (n_samples,), default=None
            How likely each row is to be drawn.

        Returns
        -------
        self
        """
        spec = self._spec()
        if previous := spec.previous:
            schema, matrix = previous.schema, previous.encode(X)
        else:
            schema, matrix = read_features(X, self.categorical_features)
        check_alignment(X, sample_weight=sample_weight)
        weights = check_weights(sample_weight, matrix.shape[0])
        if not previous and (kept := rows_that_count(sample_weight, weights)) is not None:
            schema, matrix = drop_levels(schema, X, matrix, kept)
        return install(self, fit_isolation(spec, schema, by_rows(matrix), weights))

    def _spec(self) -> IsolationSpec:
        resumes = check_flag("warm_start", self.warm_start) and has_record(self)
        names = (field.name for field in fields(IsolationSpec) if field.name != "previous")
        parameters = {name: getattr(self, name) for name in names}
        return IsolationSpec(**parameters, previous=self._record if resumes else None)

    def score_samples(self, X: Any) -> Floats:
        """Each row's score, from -1 for an outlier to about -0.5 or more for an ordinary row."""
        return record_of(self).score_samples(X, n_jobs=self.n_jobs)

    def decision_function(self, X: Any) -> Floats:
        """Each row's score less ``offset_``, which is negative for an outlier."""
        return record_of(self).decision_function(X, n_jobs=self.n_jobs)

    def predict(self, X: Any) -> Longs:
        """-1 for each outlier, and 1 for any other row."""
        return record_of(self).predict(X, n_jobs=self.n_jobs)

    def explain(self, X: Any) -> Floats:
        """How much each column makes each row stand out, as an array of rows by features.

        A value is the number of cuts by which that column isolates the row sooner than an average
        row. It is negative where the column makes the row look ordinary.
        """
        return record_of(self).explain(X, n_jobs=self.n_jobs)

    @property
    def estimator_(self) -> ExtraTreeRegressor:
        """The unfitted tree that the members are like."""
        depth = growing.depth_limit(record_of(self).sample_size)
        return ExtraTreeRegressor(max_features=1, max_depth=depth)

    @property
    def estimators_(self) -> list[ExtraTreeRegressor]:
        """The trees. Each reads only its ``estimators_features_``."""
        if "_members" not in vars(self):
            self._members = Members(map(self._member, range(len(self)), self.estimators_features_))
        return self._members

    def _member(self, index: int, features: Ints) -> ExtraTreeRegressor:
        trees, schema = self._record.trees, self._record.schema
        tree = growing.narrow(trees.select(index, index + 1), features)
        has_levels = np.diff(trees.level_starts) > 0
        columns = tuple(
            replace(schema.columns[at], name=None) if has_levels[at] else Column(None, "numeric")
            for at in features
        )
        return install(self.estimator_, FittedTrees(Schema(columns), [], tree, 1))

    @property
    def estimators_features_(self) -> list[Ints]:
        """The features that each tree drew."""
        record = record_of(self)
        if record.features is None:
            return [np.arange(record.trees.n_features, dtype=np.int32)] * len(self)
        return list(record.features.copy())

    @property
    def estimators_samples_(self) -> list[Longs]:
        """The rows that each tree drew, worked out on each use."""
        if (samples := record_of(self).sampling) is None:
            raise AttributeError(
                "estimators_samples_ isn't known for a forest that was loaded from a model file, "
                "or whose trees were drawn in different ways."
            )
        return list(samples.rows(range(len(self))))

    def __len__(self) -> int:
        return record_of(self).trees.n_trees
