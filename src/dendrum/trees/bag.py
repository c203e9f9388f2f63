"""How a bag of any estimator is fitted and asked, whatever its task."""

import copy
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from dendrum._arrays import Floats, Longs
from dendrum._parameters import ParameterError, check_flag, check_integer, is_fraction, is_integer
from dendrum._threads import ordered_map, thread_count
from dendrum.encoding.naming import are_positions
from dendrum.encoding.notices import warn
from dendrum.encoding.targets import check_weights, encode_groups
from dendrum.engine.sampling import Sampling
from dendrum.trees.bag_members import Table, fit_on_rows, opinion, seeded_copy, takes
from dendrum.trees.ensemble import (
    Digest,
    digest_training,
    draw_seed,
    drawn_rows,
    plan_draw,
    progress_bar,
)
from dendrum.trees.out_of_bag import OutOfBag

# Estimators from these packages release the GIL. Others are fitted in processes.
_THREADED = ("dendrum.", "sklearn.tree.")
_FEW_ROWS = 256


class BagData(NamedTuple):
    """The checked arguments of a fit. A regression has no classes."""

    table: Table
    targets: NDArray[Any]
    classes: NDArray[Any] | tuple[()]
    weights: Floats | None
    sampling: Sampling
    digest: Digest

    @property
    def n_classes(self) -> tuple[int, ...]:
        """The classes of each output, or 0 for each output of a regression."""
        return (len(self.classes),) * self.targets.shape[1]


class _Recipe(NamedTuple):
    """All that a worker needs to fit any one member."""

    estimator: Any
    data: BagData
    seed: int
    n_features: int
    bootstrap_features: bool
    params: dict[str, Any]

    def fit(self, index: int) -> tuple[Any, Longs]:
        table, targets, _, weights, sampling, _ = self.data
        random = np.random.default_rng([self.seed, index, 1])
        features = np.sort(random.choice(table.shape[1], self.n_features, self.bootstrap_features))
        member = seeded_copy(self.estimator, random)
        y = targets[:, 0] if targets.shape[1] == 1 else targets
        if takes(self.estimator, "sample_weight"):
            # Counts as weights copy no rows, and show the member every class.
            counts = sampling.counts(self.seed, index) * (1.0 if weights is None else weights)
            member.fit(table.take(features=features), y, sample_weight=counts, **self.params)
        else:
            rows = drawn_rows(sampling, self.seed, index)
            fit_on_rows(member, table, y, rows, features, self.params)
        return member, features


class Bag(MetaEstimatorMixin, BaseEstimator):
    """The base of `BaggingClassifier` and `BaggingRegressor`."""

    # Groups meant for a splitter reach the draw only if the user asks for that.
    __metadata_request__fit = {"groups": False}  # noqa: RUF012

    # The parameters that are handed down to the members: none, unlike a forest's.
    estimator_params: tuple[str, ...] = ()

    _default_estimator: type
    _oob_attribute: str
    _labels: list[str] | None
    _seed: int
    _digest: Digest
    # One for each member, since a warm start may bring other rows.
    _samplings: list[Sampling]
    estimators_: list[Any]
    estimators_features_: list[Longs]
    n_features_in_: int

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool | Callable[..., float] = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.bootstrap_features = bootstrap_features
        self.oob_score = oob_score
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **fit_params: Any
    ) -> Self:
        """Fit each member on its own draw of rows and features.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, features)
            The training rows. Members get them in the same kind of table.
        y : array-like
            The targets. Members of a classifier see positions in ``classes_``.
        sample_weight : array-like of shape (rows,), optional
            Multiplies the draw counts. If the estimator takes no weights, rows are drawn in
            proportion to them instead. Rows of weight zero are never drawn.
        groups : array-like of shape (rows,), optional
            Rows with the same label are drawn together, or left out together.
        **fit_params
            Metadata for the members, with scikit-learn's metadata routing enabled.
        """
        estimator = self._template()
        can_learn = hasattr(estimator, "fit") and hasattr(estimator, "predict")
        if isinstance(estimator, type) or not can_learn:
            raise ParameterError("estimator", "None or an object with fit and predict", estimator)
        params = self._route("fit", "fit", fit_params)
        routing = get_config()["enable_metadata_routing"]
        if groups is not None and routing and takes(estimator, "groups"):
            params["groups"] = groups
        resumed = check_flag("warm_start", self.warm_start) and hasattr(self, "estimators_")
        data = self._prepare(self._align(X) if resumed else Table(X), y, sample_weight, groups)
        indices = self._members_to_fit(data, resumed)
        if not indices:
            warn("Warm-start fitting without increasing n_estimators does not fit new members.")
            return self
        recipe = _Recipe(
            estimator,
            data,
            self._seed if resumed else draw_seed(self.random_state),
            self._count_features(data.table.shape[1]),
            check_flag("bootstrap_features", self.bootstrap_features),
            params,
        )
        # The work is done on a twin, so that an error or Ctrl-C leaves this model as it was.
        twin = copy.copy(self)
        for stale in ("feature_names_in_", "oob_score_", self._oob_attribute):
            twin.__dict__.pop(stale, None)
        twin._adopt(recipe, self._fit_members(recipe, indices), self if resumed else None)
        self.__dict__ = twin.__dict__
        return self

    def _template(self) -> Any:
        return self._default_estimator() if self.estimator is None else self.estimator

    def _encode(self, y: Any, n_rows: int) -> tuple[NDArray[Any], NDArray[Any] | tuple[()]]:
        """The targets in columns, and the classes."""
        raise NotImplementedError

    def _member_method(self, method: str) -> str:
        """The members' method that answers one of the ensemble's."""
        return method

    def _prepare(self, table: Table, y: Any, sample_weight: Any, groups: Any) -> BagData:
        n_rows = table.shape[0]
        targets, classes = self._encode(y, n_rows)
        weights, groups = check_weights(sample_weight, n_rows), encode_groups(groups, n_rows)
        by_weight = weights is not None and not takes(self._template(), "sample_weight")
        sampling = plan_draw(self, targets, weights, groups, by_weight=by_weight)
        if sampling.chances is not None and not sampling.replace:
            warn(
                f"When fitting {type(self).__name__} with sample_weight it is recommended to use "
                "bootstrap=True: the estimator takes no weights, and no row can be drawn twice."
            )
        digest = digest_training(table.fingerprint(), targets, weights, groups)
        return BagData(table, targets, classes, weights, sampling, digest)

    def _members_to_fit(self, data: BagData, resumed: bool) -> range:
        wanted = check_integer("n_estimators", self.n_estimators, 1)
        if self.warm_start and self.oob_score:
            raise ValueError("Out of bag estimate only available if warm_start=False.")
        if not resumed:
            return range(wanted)
        if wanted < len(self):
            raise ValueError(
                f"n_estimators={wanted} must be larger or equal to len(estimators_)={len(self)} "
                "when warm_start=True."
            )
        same_classes = np.array_equal(data.classes, getattr(self, "classes_", ()))
        if not same_classes or data.targets.shape[1] != self._n_outputs:
            raise ValueError("With warm_start=True, y must keep the same classes and outputs.")
        return range(len(self), wanted)

    def _count_features(self, n_features: int) -> int:
        value = self.max_features
        if is_integer(value) and 1 <= value <= n_features:
            return int(value)
        if is_fraction(value) and 0 < value <= 1:
            return max(int(value * n_features), 1)
        expected = f"an int from 1 to the {n_features} features of X, or a float in (0, 1]"
        raise ParameterError("max_features", expected, value)

    def _fit_members(self, recipe: _Recipe, indices: range) -> list[tuple[Any, Longs]]:
        parallel = Parallel(
            n_jobs=min(thread_count(self.n_jobs), len(indices)),
            prefer="threads" if type(recipe.estimator).__module__.startswith(_THREADED) else None,
            return_as="generator" if self.verbose else "list",
        )
        fitted = []
        with progress_bar(self.verbose, len(indices), "Fitting members") as advance:
            for member in parallel(delayed(recipe.fit)(index) for index in indices):
                fitted.append(member)
                if advance:
                    advance(1)
        return fitted

    def _adopt(self, recipe: _Recipe, fitted: list[tuple[Any, Longs]], past: Self | None) -> None:
        """Take on newly fitted members, after those of a warm start's ``past``."""
        data = recipe.data
        self.estimator_, self._seed, self._digest = recipe.estimator, recipe.seed, data.digest
        self.estimators_, self.estimators_features_ = map(list, zip(*fitted, strict=True))
        self._samplings = [data.sampling] * len(fitted)
        self._labels, self.n_features_in_ = data.table.labels, data.table.shape[1]
        self._n_outputs: int = data.targets.shape[1]
        if past is not None:
            self.estimators_ = past.estimators_ + self.estimators_
            self.estimators_features_ = past.estimators_features_ + self.estimators_features_
            self._samplings = past._samplings + self._samplings
            self._labels = past._labels
            if past._digest != data.digest or not data.sampling.draws_like(past._samplings[-1]):
                # No one table now gives every member's rows, and -1 matches no checksum.
                self._digest = {**data.digest, "X": -1}
        if self._labels and not are_positions(self._labels):
            self.feature_names_in_ = np.array(self._labels, dtype=object)
        if len(data.classes):
            self.classes_, self.n_classes_ = data.classes, len(data.classes)
        if self.oob_score:
            oob = OutOfBag(data.sampling, self._seed, data.targets, data.n_classes, data.weights)
            for rows, values in self._oob_opinions(data):
                oob.add_member(rows, values)
            oob.warn_if_incomplete()
            self.oob_score_ = oob.score(self.oob_score)
            setattr(self, self._oob_attribute, oob.predictions())

    def _oob_opinions(self, data: BagData) -> Iterator[tuple[Longs, Floats]]:
        """Yield each member's out-of-bag rows, and its columns for them."""

        def ask(index: int) -> tuple[Longs, Floats]:
            rows = np.flatnonzero(data.sampling.counts(self._seed, index) == 0)
            if len(rows) == 0:
                return rows, np.empty((0, len(data.classes) or self._n_outputs))
            X = data.table.take(rows, self.estimators_features_[index])
            return rows, opinion(self[index], method, X, len(data.classes), {})

        method = self._member_method("predict")
        return self._each_member(ask, data.table)

    def _pool(
        self, caller: str, X: Any, params: dict[str, Any], combine: Callable[..., Any] = np.add
    ) -> Floats:
        """Combine the members' answers in order, so that ``n_jobs`` changes no bit."""

        def ask(index: int) -> Floats:
            columns = table.take(features=self.estimators_features_[index])
            return opinion(self[index], method, columns, getattr(self, "n_classes_", 0), params)

        table = self._align(X)
        method = self._member_method(caller)
        params = self._route(caller, method, params)
        return reduce(combine, self._each_member(ask, table))

    def _each_member(self, ask: Callable[[int], Any], table: Table) -> Iterator[Any]:
        # scikit-learn's settings belong to a thread.
        settings = get_config()

        def configured(index: int) -> Any:
            with config_context(**settings):
                return ask(index)

        n_threads = thread_count(self.n_jobs) if table.shape[0] > _FEW_ROWS else 1
        return ordered_map(configured, range(len(self)), n_threads)

    def _align(self, X: Any) -> Table:
        check_is_fitted(self)
        return Table(X).aligned(self._labels, self.n_features_in_)

    def _route(self, caller: str, callee: str, params: dict[str, Any]) -> dict[str, Any]:
        if params and not get_config()["enable_metadata_routing"]:
            raise ValueError(
                f"Passing extra keyword arguments to {type(self).__name__}.{caller} is only "
                f"supported if enable_metadata_routing=True. Got {sorted(params)}."
            )
        return dict(process_routing(self, caller, **params)["estimator"][callee]) if params else {}

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe how metadata passed to this model's methods reaches its members."""
        mapping = MethodMapping()
        for caller in ("fit", "predict", "predict_proba", "predict_log_proba", "decision_function"):
            if hasattr(self, caller):
                mapping.add(caller=caller, callee=self._member_method(caller))
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(estimator=self._template(), method_mapping=mapping)

    @property
    def estimators_samples_(self) -> list[Longs]:
        """The rows that each member drew, with their repeats. They are drawn again on each use."""
        check_is_fitted(self)
        if len(self._samplings) < len(self):
            raise AttributeError("A model loaded from a file doesn't hold estimators_samples_.")
        return [drawn_rows(plan, self._seed, index) for index, plan in enumerate(self._samplings)]

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def __bool__(self) -> bool:
        # Otherwise `if model:` would ask an unfitted model for its length.
        return True

    def __sklearn_tags__(self) -> Tags:
        tags, member = super().__sklearn_tags__(), get_tags(self._template())
        tags.input_tags.sparse = member.input_tags.sparse
        tags.input_tags.allow_nan = member.input_tags.allow_nan
        return tags
