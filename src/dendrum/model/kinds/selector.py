"""A fitted `ShadowSelector`, which keeps its rounds' importances and none of their forests."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from dendrum._arrays import Bools, Floats, Longs
from dendrum.model.base import NO_CLASSES, FittedModel, category_attribute
from dendrum.model.stored.fields import Fields, State, require
from dendrum.model.stored.schema import describe_schema, restore_schema
from dendrum.schema.notices import warn
from dendrum.schema.schema import Schema
from dendrum.schema.sources import open_source


class Verdict(NamedTuple):
    """The confirmed features, the doubtful ones, and every feature's rank."""

    support: Bools
    support_weak: Bools
    ranking: Longs


def judge(importances: Floats, shadows: Floats, confirmed: Bools) -> Verdict:
    """A feature that isn't confirmed is doubtful if it typically beats the best shadow."""
    medians = np.median(importances, axis=0)
    weak = ~confirmed & (medians > max(float(np.median(shadows)), 0))
    ranking = np.where(confirmed, 1, 2)
    rejected = np.flatnonzero(~confirmed & ~weak)
    by_importance = rejected[np.argsort(-medians[rejected], kind="stable")]
    ranking[by_importance] = 2 + weak.any() + np.arange(len(rejected))
    return Verdict(confirmed.copy(), weak, ranking)


@dataclass(frozen=True, eq=False)
class FittedSelector(FittedModel):
    """Each round's importances and its best shadow's, the bar, and the features that cleared it."""

    kind = "selector"
    task = "transformation"
    methods = ("transform",)
    classes = NO_CLASSES

    schema: Schema
    importances: Floats
    shadows: Floats
    bar: float
    confirmed: Bools

    @property
    def verdict(self) -> Verdict:
        """The confirmed and the doubtful features, and the ranks."""
        return judge(self.importances, self.shadows, self.confirmed)

    def attributes(self) -> dict[str, Any]:
        """The public attributes."""
        return {
            **super().attributes(),
            **category_attribute(self.schema),
            **{f"{name}_": value for name, value in self.verdict._asdict().items()},
            "importance_history_": self.importances.copy(),
            "shadow_history_": self.shadows.copy(),
            "threshold_": self.bar,
            "n_iter_": len(self.shadows),
        }

    def transform(self, X: Any, *, n_jobs: int | None = None) -> Any:
        """The confirmed columns of ``X``, as the same kind of table."""
        source = open_source(X, "X")
        places, kept = self.schema.locate(source), np.flatnonzero(self.confirmed)
        if not len(kept):
            warn("No features were selected: none mattered clearly more than the shuffled copies.")
        if source.labels is not None:
            return source.select([places[at] if places else at for at in kept.tolist()]).native()
        return (X.tocsr() if sparse.issparse(X) else source.table)[:, kept]

    def describe(self) -> State:
        """The stored form."""
        return {
            "columns": describe_schema(self.schema),
            "importances": self.importances,
            "shadows": self.shadows,
            "bar": self.bar,
            "confirmed": self.confirmed,
        }

    @classmethod
    def restore(cls, state: Fields) -> Self:
        """The reverse of `describe`."""
        schema, shadows = restore_schema(state), state.finite("shadows", None)
        require(len(shadows), "a selector has had no rounds")
        importances = state.finite("importances", len(shadows), len(schema.columns))
        confirmed = state.array("confirmed", np.bool_, len(schema.columns))
        return cls(schema, importances, shadows, state.get("bar", float), confirmed)
