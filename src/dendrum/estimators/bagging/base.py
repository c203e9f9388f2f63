"""What bagging does for both tasks: fitting the members, and combining their predictions."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from joblib import Parallel, delayed
from sklearn import config_context, get_config
from sklearn.base import MetaEstimatorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from dendrum._arrays import Longs
from dendrum._fitted import Estimator
from dendrum._parameters import ParameterError, check_flag, check_integer
from dendrum._threads import thread_count
from dendrum.estimators.bagging.inputs import BagData, check_bag_scoring, read_bag_data
from dendrum.estimators.bagging.members import (
    fit_on_rows,
    member_method,
    predict_left_out,
    seeded_copy,
    takes,
    template_of,
    usable_features,
)
from dendrum.estimators.base import MemberSequence
from dendrum.fitting.draws import start_draw
from dendrum.fitting.progress import progress_bar
from dendrum.fitting.spec import check_growth, check_verbose, count_drawn_features
from dendrum.fitting.weightless import DrawCounts
from dendrum.model.calibration import OobResults
from dendrum.model.draw import Draw, DrawRule
from dendrum.model.holder import atomic_fit, install, record_of
from dendrum.model.kinds.bag.raw_table import RawTable
from dendrum.model.kinds.bag.voting import FittedBag
from dendrum.oob.sums import OutOfBag, require_rows_left_out
from dendrum.schema.notices import warn

# Estimators from these packages release the GIL. Others are fitted in processes.
_THREADED = ("dendrum.", "sklearn.tree.")
# A member that takes no weights gets at most this many times the rows, unless they are few.
_MOST_REPEATS, _FEW_ROWS = 10, 10_000


class _Recipe(NamedTuple):
    """All that a worker needs to fit any one member."""

    estimator: Any
    data: BagData
    draw: Draw
    usable: Longs
    n_features: int
    bootstrap_features: bool
    params: dict[str, Any]

    def fit(self, index: int) -> tuple[Any, Longs]:
        table, targets = self.data.table, self.data.targets
        random = np.random.default_rng([self.draw.seed, index, 1])
        features = np.sort(random.choice(self.usable, self.n_features, self.bootstrap_features))
        member = seeded_copy(self.estimator, random)
        y = targets[:, 0] if targets.shape[1] == 1 else targets
        if takes(self.estimator, "sample_weight"):
            # Counts as weights copy no rows, and show the member every class.
            weights = self.draw.member_weights(self.data)
            counts = self.draw.counts(index) * (1.0 if weights is None else weights)
            is_ours = isinstance(member, Estimator)
            params = self.params | {"sample_weight": counts.view(DrawCounts) if is_ours else counts}
            if self.data.weights is None or self.data.weights.all():
                member.fit(table.take(features=features), y, **params)
            else:
                fit_on_rows(member, table, y, np.flatnonzero(self.data.weights), features, params)
        else:
            rows = self._repeated_rows(index, random)
            fit_on_rows(member, table, y, rows, features, self.params)
        return member, features

    def _repeated_rows(self, index: int, random: np.random.Generator) -> Longs:
        """A member's rows, with repeats in the place of any weights that the draw leaves over."""
        assert self.draw.sampling is not None
        if (factors := self.draw.sampling.factors) is None:
            return self.draw.rows(index)
        weights = self.draw.counts(index) * factors
        n_rows = min(weights.sum(), max(_MOST_REPEATS * len(weights), _FEW_ROWS))
        repeats = weights / weights.sum() * n_rows + random.random(len(weights))
        return np.repeat(np.arange(len(weights)), repeats.astype(np.intp))


def _fit_member(recipe: _Recipe, index: int, config: dict[str, Any]) -> tuple[Any, Longs]:
    with config_context(**config):
        return recipe.fit(index)


class Bag(MetaEstimatorMixin, MemberSequence, Estimator[FittedBag]):
    """The base of `BaggingClassifier` and `BaggingRegressor`."""

    # Groups meant for a splitter reach the draw only if the user asks for that.
    __metadata_request__fit = {"groups": False}  # noqa: RUF012

    # The parameters that are handed down to the members: none, unlike a forest's.
    estimator_params: tuple[str, ...] = ()

    classes_: Any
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
        oob_score: bool | str | Callable[..., float] = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._keep(locals())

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
            How much each row counts. Members draw heavy rows more often and light rows less often.
            Rows of weight zero are never drawn, and leave no trace in the model.
        groups : array-like of shape (rows,), optional
            Rows with the same label are drawn together, or left out together.
        **fit_params
            Metadata for the members, with scikit-learn's metadata routing enabled.
        """
        estimator = template_of(self)
        can_learn = hasattr(estimator, "fit") and hasattr(estimator, "predict")
        if isinstance(estimator, type) or not can_learn:
            raise ParameterError("estimator", "None or an object with fit and predict", estimator)
        params = self._route("fit", "fit", fit_params)
        routing = get_config()["enable_metadata_routing"]
        if groups is not None and routing and takes(estimator, "groups"):
            params["groups"] = groups
        resumed = check_flag("warm_start", self.warm_start) and hasattr(self, "estimators_")
        table = record_of(self).align(X) if resumed else RawTable(X)
        data = read_bag_data(self, table, y, sample_weight, groups)
        previous = record_of(self) if resumed else None
        draw = self._plan_draw(data, previous)
        indices = self._members_to_fit(data, resumed)
        if not indices:
            warn("Warm-start fitting without increasing n_estimators does not fit new members.")
            return self
        usable = usable_features(estimator, table)
        n_features = min(count_drawn_features(self.max_features, table.shape[1]), len(usable))
        repeats = check_flag("bootstrap_features", self.bootstrap_features)
        fitted = self._fit_members(
            _Recipe(estimator, data, draw, usable, n_features, repeats, params), indices
        )
        members, features = map(list, zip(*fitted, strict=True))
        if previous:
            members, features = previous.members + members, previous.features + features
        with atomic_fit(self):
            install(self, _make_record(data, draw, previous, estimator, members, features))
            if self.oob_score:
                install(self, replace(record_of(self), oob=self._score_out_of_bag(data, draw)))
        return self

    def _draw_rule(self) -> DrawRule:
        return DrawRule(check_flag("bootstrap", self.bootstrap), self.max_samples)

    def _plan_draw(self, data: BagData, previous: FittedBag | None) -> Draw:
        check_verbose(self.verbose)
        check_bag_scoring(self.oob_score, data)
        rule = self._draw_rule()
        if not (rule.replace or data.weights is None or takes(template_of(self), "sample_weight")):
            rule = rule._replace(weighting="chances")
        past = previous.draw if previous else None
        draw = start_draw(rule, data, data.digest(), self.random_state, past)
        if self.oob_score:
            require_rows_left_out(draw, "oob_score")
        if draw.sampling and draw.sampling.chances is not None and not rule.replace:
            warn(
                f"When fitting {type(self).__name__} with sample_weight it is recommended to use "
                "bootstrap=True: the estimator takes no weights, and no row can be drawn twice."
            )
        return draw

    def _members_to_fit(self, data: BagData, resumed: bool) -> range:
        wanted = check_integer("n_estimators", self.n_estimators, 1)
        if self.warm_start and self.oob_score:
            raise ValueError("Out of bag estimate only available if warm_start=False.")
        if not resumed:
            return range(wanted)
        check_growth(wanted, len(self))
        same_classes = np.array_equal(data.classes, self._record.classes)
        if not same_classes or data.targets.shape[1] != self._record.n_outputs:
            raise ValueError("With warm_start=True, y must keep the same classes and outputs.")
        return range(len(self), wanted)

    def _fit_members(self, recipe: _Recipe, indices: range) -> list[tuple[Any, Longs]]:
        parallel = Parallel(
            n_jobs=min(thread_count(self.n_jobs), len(indices)),
            prefer="threads" if type(recipe.estimator).__module__.startswith(_THREADED) else None,
            return_as="generator" if self.verbose else "list",
        )
        # scikit-learn's own Parallel would also reset the warning filters, from several threads.
        config, fitted = get_config(), []
        with progress_bar(self.verbose, len(indices), "Fitting members") as advance:
            for member in parallel(
                delayed(_fit_member)(recipe, index, config) for index in indices
            ):
                fitted.append(member)
                if advance:
                    advance(1)
        return fitted

    def _score_out_of_bag(self, data: BagData, draw: Draw) -> OobResults:
        oob = OutOfBag(draw, data.targets, data.n_classes, data.weights, data.classes)
        for rows, values in predict_left_out(self, data, draw):
            oob.add_member(rows, values)
        oob.warn_if_incomplete()
        return OobResults(oob.score(self.oob_score), oob.predictions())

    def _current_record(self) -> FittedBag:
        return replace(
            self._record,
            classes=[self.classes_] if self._record.classes else [],
            members=self.estimators_,
            features=self.estimators_features_,
            hard_voting=getattr(self, "voting", "soft") == "hard",
        )

    def _ask(self, caller: str, X: Any, params: dict[str, Any]) -> Any:
        """Call one of the record's methods, with the metadata that the members asked for."""
        record = record_of(self)
        params = self._route(caller, record.member_method(caller), params)
        return getattr(record, caller)(X, n_jobs=self.n_jobs, **params)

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
                mapping.add(caller=caller, callee=member_method(self, caller))
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(estimator=template_of(self), method_mapping=mapping)

    @property
    def estimators_samples_(self) -> list[Longs]:
        """The rows that each member drew, with their repeats. They are drawn again on each use."""
        record = record_of(self)
        if len(record.samplings) < len(self):
            raise AttributeError("A model loaded from a file doesn't hold estimators_samples_.")
        return [Draw(record.draw.seed, plan).rows(i) for i, plan in enumerate(record.samplings)]

    def __sklearn_tags__(self) -> Tags:
        tags, member = super().__sklearn_tags__(), get_tags(template_of(self))
        tags.input_tags.sparse = member.input_tags.sparse
        tags.input_tags.allow_nan = member.input_tags.allow_nan
        return tags


def _make_record(
    data: BagData,
    draw: Draw,
    previous: FittedBag | None,
    template: Any,
    members: list[Any],
    features: list[Longs],
) -> FittedBag:
    assert draw.sampling is not None
    samplings = [draw.sampling] * len(members)
    if previous and draw.digest is None:
        known, draw = previous.samplings, replace(draw, sampling=None)
        samplings = known + samplings[len(known) :] if known else []
    names = previous.names if previous else data.table.labels
    shape = data.table.shape[1], data.targets.shape[1]
    return FittedBag(names, *shape, data.classes, draw, samplings, template, members, features)
