"""Isolation forests (Liu, Ting and Zhou, 2008), with scikit-learn's interface."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils import Tags

from dendrum._arrays import Floats, Ints, Longs
from dendrum._fitted import has_record, install, record_of
from dendrum._parameters import ParameterError, check_flag, check_integer, is_fraction, is_integer
from dendrum._threads import thread_count
from dendrum.estimators.base import FamilyModel, read_features
from dendrum.estimators.isolation import growing
from dendrum.estimators.trees.extra_tree import ExtraTreeRegressor
from dendrum.estimators.trees.members import Members
from dendrum.fitting.draws import draw_seed
from dendrum.fitting.progress import progress_bar
from dendrum.model.kinds.isolation.paths import FittedIsolation
from dendrum.model.kinds.isolation.rarities import by_rarity, measure_ranges, measure_rarities
from dendrum.model.kinds.isolation.samples import Samples
from dendrum.model.kinds.trees import FittedTrees
from dendrum.model.trees.builder import join
from dendrum.schema.notices import warn
from dendrum.schema.schema import Schema
from dendrum.schema.targets import check_weights

_USUAL_SAMPLE = 256
# The trees whose samples give each column's usual range.
_RANGE_TREES = range(15)


class IsolationForest(OutlierMixin, FamilyModel[FittedIsolation]):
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
        The share of the training rows to call outliers, up to 0.5. By default, an outlier is any
        row whose path is shorter than that of an average row.
    max_features : int or float, default=1.0
        The features that each tree draws: a count or a share.
    bootstrap : bool, default=False
        Whether rows are drawn with replacement.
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
        random_state: Any = None,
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
        is_warm = check_flag("warm_start", self.warm_start) and has_record(self)
        previous, share = self._record if is_warm else None, _check_share(self.contamination)
        schema, matrix = read_features(self, X, previous.schema if previous else None)
        n_rows, weights = matrix.shape[0], check_weights(sample_weight, matrix.shape[0])
        weights = None if weights is None or np.ptp(weights) == 0 else weights
        n_kept = n_rows if weights is None else int(np.count_nonzero(weights))
        samples = Samples(
            previous.seed if previous else draw_seed(self.random_state),
            n_rows,
            _count_rows(self.max_samples, n_kept),
            check_flag("bootstrap", self.bootstrap),
            weights,
        )
        rarities = previous.rarities if previous else measure_rarities(schema, matrix, weights)
        matrix = by_rarity(schema, rarities, matrix)
        record = self._grow(previous, schema, rarities, matrix, samples)
        offset = -0.5
        if share is not None:
            scores = record.scores(matrix, self.n_jobs)
            offset = np.percentile(scores if weights is None else scores[weights > 0], 100 * share)
        return install(self, replace(record, offset=float(offset)))

    def _grow(
        self,
        previous: FittedIsolation | None,
        schema: Schema,
        rarities: list[Floats],
        matrix: Any,
        samples: Samples,
    ) -> FittedIsolation:
        n_trees, width = check_integer("n_estimators", self.n_estimators, 1), matrix.shape[1]
        new = range(previous.trees.n_trees if previous else 0, n_trees)
        n_drawn, features = _count_features(self.max_features, width), None
        if n_drawn < width:
            features = growing.draw_features(samples.seed, new, width, n_drawn)
        if previous:
            _check_warm_start(previous, new, samples.size, n_drawn)
            if not new:
                return previous
        with progress_bar(check_integer("verbose", self.verbose, 0), len(new)) as progress:
            n_threads = thread_count(self.n_jobs)
            trees = growing.grow_isolation_trees(
                matrix, samples, new, features, n_threads, progress
            )
        if previous is None:
            ranges = measure_ranges(matrix, samples.rows(_RANGE_TREES))
            parts = schema, rarities, ranges, trees, features, samples.seed, samples.size
            return FittedIsolation(*parts, sampling=samples)
        is_same = previous.sampling is not None and previous.sampling.equals(samples)
        return replace(
            previous,
            trees=join([previous.trees, trees], n_trees),
            features=None if features is None else np.r_[previous.features, features],
            sampling=samples if is_same else None,
        )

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
        """The trees. Each reads only its ``estimators_features_``, and a category as a rarity."""
        if "_members" not in vars(self):
            self._members = Members(map(self._member, range(len(self)), self.estimators_features_))
        return self._members

    def _member(self, index: int, features: Ints) -> ExtraTreeRegressor:
        places = np.searchsorted(features, np.arange(self._record.trees.n_features))
        tree = self._record.trees.select(index, index + 1)
        tree = growing.renumber_features(tree, places, len(features))
        record = FittedTrees(growing.numeric_schema(len(features)), [], tree, 1)
        return install(self.estimator_, record)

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

    def __bool__(self) -> bool:
        # Python would ask `__len__`, which an unfitted forest can't answer.
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _check_share(contamination: Any) -> float | None:
    if isinstance(contamination, str) and contamination == "auto":
        return None
    if not (is_fraction(contamination) and 0 < contamination <= 0.5):
        raise ParameterError("contamination", "'auto' or a float in (0, 0.5]", contamination)
    return float(contamination)


def _count_rows(max_samples: Any, n_rows: int) -> int:
    if isinstance(max_samples, str) and max_samples == "auto":
        return int(min(_USUAL_SAMPLE, n_rows))
    if is_integer(max_samples) and max_samples >= 1:
        if max_samples > n_rows:
            warn(
                f"max_samples ({max_samples}) is greater than the total number of samples "
                f"({n_rows}). max_samples will be set to n_samples for estimation."
            )
        return int(min(max_samples, n_rows))
    if is_fraction(max_samples) and 0 < max_samples <= 1:
        return max(int(max_samples * n_rows), 1)
    expected = "'auto', an int of at least 1 or a float in (0, 1]"
    raise ParameterError("max_samples", expected, max_samples)


def _count_features(max_features: Any, width: int) -> int:
    if is_integer(max_features) and 1 <= max_features <= width:
        return int(max_features)
    if is_fraction(max_features) and 0 < max_features <= 1:
        return max(int(max_features * width), 1)
    expected = f"an int from 1 to {width} or a float in (0, 1]"
    raise ParameterError("max_features", expected, max_features)


def _check_warm_start(previous: FittedIsolation, new: range, size: int, n_drawn: int) -> None:
    if new.stop < new.start:
        raise ValueError(
            f"n_estimators={new.stop} must be larger or equal to len(estimators_)={new.start} "
            "when warm_start==True."
        )
    width = previous.trees.n_features if previous.features is None else len(previous.features.T)
    before = previous.sample_size, width
    if before != (size, n_drawn):
        raise ValueError(
            "With warm_start, all trees must draw as many rows and features, or their paths can't "
            f"be compared. The earlier trees drew {before[0]} and {before[1]}, and the new ones "
            f"would draw {size} and {n_drawn}."
        )
    if not new:
        warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
