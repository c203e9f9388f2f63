"""A fitted bag, which pools the answers of members of any kind."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Floats, Longs
from dendrum._threads import ordered_map, thread_count
from dendrum.model.base import FittedModel
from dendrum.model.calibration import OobResults, describe_oob, restore_oob
from dendrum.model.draw import Classes, Draw, describe_draw, describe_sampling, restore_draw
from dendrum.model.holder import RecordHolder, has_record, record_of
from dendrum.model.kinds.bag.raw_table import RawTable
from dendrum.model.sampling.plan import Sampling
from dendrum.model.stored.fields import Fields, PerRow, State, require, within
from dendrum.model.stored.schema import checked_labels
from dendrum.schema.columns import Column
from dendrum.schema.named_rows import open_named_rows
from dendrum.schema.naming import are_positions
from dendrum.schema.schema import Schema

_FEW_ROWS = 256


@dataclass(frozen=True, eq=False)
class FittedBag(FittedModel):
    """A fitted bag. The ``params`` of its methods are metadata for the members.

    Attributes
    ----------
    names, width, n_targets
        The labels of the table's columns, their number, and the number of outputs.
    samplings
        The plan of each member's draw, since a warm start may bring other rows. It is empty if any
        of them is unknown.
    template, members, features
        The unfitted estimator, its fitted copies, and the positions of the columns that each reads.
    hard_voting
        Whether members that have probabilities only vote.
    """

    kind = "bag"

    names: list[str] | None
    width: int
    n_targets: int
    classes: Classes
    draw: Draw
    samplings: list[Sampling]
    template: Any
    members: list[Any]
    features: list[Longs]
    hard_voting: bool = False
    oob: OobResults | None = None

    @cached_property
    def schema(self) -> Schema:  # type: ignore[override]
        """The columns as Dendrum's members read them. One that none drew may hold anything."""
        names: Sequence[str | None] = self.names or [None] * self.width
        columns = [Column(name, "categorical") for name in names]
        for member, positions in zip(self.members, self.features, strict=True):
            known = record_of(member).schema.columns if has_record(member) else ()
            for column, position in zip(known, positions, strict=False):
                columns[position] = replace(column, name=names[position])
        return Schema(tuple(columns))

    @property
    def n_features(self) -> int:
        """The number of the user's columns."""
        return self.width

    @property
    def feature_names(self) -> NDArray[Any] | None:
        """Their names, if they had any but their positions."""
        has_names = self.names and not are_positions(self.names)
        return np.array(self.names, dtype=object) if has_names else None

    @property
    def n_outputs(self) -> int:
        """The number of targets."""
        return self.n_targets

    @property
    def methods(self) -> tuple[str, ...]:
        """The public methods that it has for new rows."""
        has_scores = self.classes and hasattr(self.members[0], "decision_function")
        return super().methods + (("decision_function",) if has_scores else ())

    def attributes(self) -> dict[str, Any]:
        """The public attributes."""
        return super().attributes() | {
            "estimator_": self.template,
            "estimators_": self.members,
            "estimators_features_": self.features,
        }

    def align(self, X: Any) -> RawTable:
        """New rows with the columns that the bag knows, in its order."""
        if records := open_named_rows(X, self.names):
            # Dendrum's own members take them as they are, so that a service needs no pandas.
            X = records if has_record(self.members[0]) else records.to_frame()
        return RawTable(X).aligned(self.names, self.width)

    def values(self, X: Any, *, n_jobs: int | None = None, **params: Any) -> Floats:
        """The members' mean values or probabilities, or each class's share of their votes."""
        caller = "predict_proba" if self.classes else "predict"
        return self._pool(caller, X, n_jobs, params) / len(self.members)

    predict_proba = values

    def predict(self, X: Any, *, n_jobs: int | None = None, **params: Any) -> NDArray[Any]:
        """Each row's likeliest class, or the members' mean prediction."""
        sums = self._pool("predict", X, n_jobs, params)
        if self.classes:
            return np.take(self.classes[0], sums.argmax(axis=1))
        return (sums[:, 0] if self.n_targets == 1 else sums) / len(self.members)

    def predict_log_proba(self, X: Any, *, n_jobs: int | None = None, **params: Any) -> Floats:
        """The logarithm of `predict_proba`, from the members' own logarithms if they have them."""
        caller, n_members = "predict_log_proba", len(self.members)
        with np.errstate(divide="ignore"):
            if self.member_method(caller) == caller:
                return self._pool(caller, X, n_jobs, params, np.logaddexp) - np.log(n_members)
            return np.log(self._pool(caller, X, n_jobs, params) / n_members)

    def decision_function(self, X: Any, *, n_jobs: int | None = None, **params: Any) -> Floats:
        """The mean of the members' decision functions."""
        return self._pool("decision_function", X, n_jobs, params) / len(self.members)

    def member_method(self, method: str) -> str:
        """The members' method that answers one of the bag's."""
        return voting_method(self.members[0], method, self.hard_voting) if self.classes else method

    def each_member(
        self, ask: Callable[[int], Any], table: RawTable, n_jobs: int | None
    ) -> Iterator[Any]:
        """Yield ``ask(index)`` for each member in order, on threads if the table is worth it."""
        # scikit-learn's settings belong to a thread. If it isn't imported, there are none.
        sklearn = sys.modules.get("sklearn")
        settings = (
            partial(sklearn.config_context, **sklearn.get_config()) if sklearn else nullcontext
        )

        def configured(index: int) -> Any:
            with settings():
                return ask(index)

        n_threads = thread_count(n_jobs) if table.shape[0] > _FEW_ROWS else 1
        return ordered_map(configured, range(len(self.members)), n_threads)

    def _pool(
        self,
        caller: str,
        X: Any,
        n_jobs: int | None,
        params: dict[str, Any],
        combine: Callable[..., Any] = np.add,
    ) -> Floats:
        """Combine the members' answers in order, so that ``n_jobs`` changes no bit."""
        table, method = self.align(X), self.member_method(caller)
        n_classes = sum(map(len, self.classes))

        def ask(index: int) -> Floats:
            columns = table.take(features=self.features[index])
            return predict_member(self.members[index], method, columns, n_classes, params)

        return reduce(combine, self.each_member(ask, table, n_jobs))

    def describe(self) -> State:
        """The stored form."""
        state = describe_draw(self.draw) | describe_oob(self.oob)
        # The members of one draw share its plan, which is stored already.
        if self.draw.sampling is None:
            plans = {id(plan): describe_sampling(plan) for plan in self.samplings}
            state["samplings"] = PerRow([plans[id(plan)] for plan in self.samplings])
        else:
            state["n_members"] = PerRow(len(self.samplings))
        return state | {
            "n_features": self.width,
            "names": self.names,
            "n_outputs": self.n_targets,
            "classes": self.classes[0] if self.classes else None,
            "hard_voting": self.hard_voting,
            "estimator": self.template,
            "members": list(self.members),
            "features": list(self.features),
        }

    @classmethod
    def restore(cls, state: Fields) -> Self:
        """The reverse of `describe`."""
        width, n_targets = state.integer("n_features", 1), state.integer("n_outputs", 1)
        names = state.list("names", str) if state.has("names") else None
        require(names is None or len(names) == width, "the names don't match the features")
        classes = [checked_labels(state.get("classes", np.ndarray))] if state.has("classes") else []
        draw = restore_draw(state)
        if draw.sampling is None:
            samplings = [Sampling(**plan) for plan in state.per_row("samplings") or ()]
        else:
            samplings = [draw.sampling] * state.per_row("n_members")
        members, features = state.get("members", list), state.get("features", list)
        template = state.get("estimator", object if state.pickled else RecordHolder)
        hard_voting, oob = state.get("hard_voting", bool), restore_oob(state, n_targets)
        if not state.pickled:
            _check_members(members, features, width, sum(map(len, classes)))
        parts = draw, samplings, template, members, features, hard_voting, oob
        return cls(names, width, n_targets, classes, *parts)


def _check_members(members: list[Any], features: list[Any], width: int, n_classes: int) -> None:
    require(members and all(map(has_record, members)), "a member is missing")
    require(len(features) == len(members), "the features don't match the members")
    for record, drawn in zip(map(record_of, members), features, strict=True):
        fits = drawn.dtype.kind == "i" and drawn.shape == (record.n_features,)
        require(fits and within(drawn, 0, width - 1), "a member's 'features' are out of range")
        are_places = len(record.classes) < 2 and np.isin(record.classes, range(n_classes)).all()
        require(are_places or not n_classes, "a member has a class that the bag lacks")


def voting_method(member: Any, method: str, hard_voting: bool) -> str:
    """The method of a classifier that answers one of its bag's."""
    if not method.startswith("predict"):
        return method
    if hard_voting or not hasattr(member, "predict_proba"):
        return "predict"
    has_logarithms = method == "predict_log_proba" and hasattr(member, method)
    return method if has_logarithms else "predict_proba"


def predict_member(
    member: Any, method: str, X: Any, n_classes: int, params: dict[str, Any]
) -> Floats:
    """A member's prediction, with a column for each of the ensemble's classes or outputs."""
    answer = np.asarray(getattr(member, method)(X, **params))
    if not n_classes:
        return answer.reshape(X.shape[0], -1).astype(np.float64)
    known = np.asarray(getattr(member, "classes_", np.arange(n_classes)), dtype=np.intp)
    if method == "decision_function":
        if len(known) < n_classes:
            raise ValueError(
                "decision_function needs every member to know every class, but one drew only "
                f"{len(known)} of {n_classes}. Fit with sampling='stratified'."
            )
        return answer.astype(np.float64)
    columns = np.full((X.shape[0], n_classes), -np.inf if method == "predict_log_proba" else 0.0)
    if method == "predict":
        codes = answer.ravel()
        if not np.isin(codes, known).all():
            raise ValueError(f"The estimator must predict classes, but {member!r} doesn't.")
        columns[np.arange(len(codes)), codes.astype(np.intp)] = 1
    else:
        columns[:, known] = answer[:, : len(known)]
    return columns
