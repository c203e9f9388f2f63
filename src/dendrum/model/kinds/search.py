"""A finished `OOBSearch`, which answers as its best forest does."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

from dendrum._arrays import Floats
from dendrum.model.base import FittedModel
from dendrum.model.holder import RecordHolder, has_record, record_of
from dendrum.model.kinds.trees import FittedTrees
from dendrum.model.stored.fields import Fields, State, require


@dataclass(frozen=True, eq=False)
class FittedSearch(FittedModel):
    """The ``best`` forest, with its values from the grid and its score, and all the results."""

    kind = "search"

    best: RecordHolder[Any]
    params: dict[str, Any]
    score: float
    results: dict[str, list[Any]]

    def __post_init__(self) -> None:
        for name in ("schema", "classes", "decision", "oob"):
            object.__setattr__(self, name, getattr(self.final, name))

    @property
    def final(self) -> FittedModel:
        """The best forest's record."""
        return record_of(self.best)

    @property
    def n_outputs(self) -> int:
        """The number of targets."""
        return self.final.n_outputs

    def values(self, X: Any, *, n_jobs: int | None = None) -> Floats:
        """The best forest's probabilities or values."""
        return self.final.values(X, n_jobs=n_jobs)

    def attributes(self) -> dict[str, Any]:
        """The public attributes. The out-of-bag results are left to the best forest."""
        shared = {name: value for name, value in super().attributes().items() if "oob_" not in name}
        return shared | {f"{name}_": value for name, value in self.describe().items()}

    def describe(self) -> State:
        """The stored form."""
        return {
            "best_estimator": self.best,
            "best_params": self.params,
            "best_score": self.score,
            "results": self.results,
        }

    @classmethod
    def restore(cls, state: Fields) -> Self:
        """The reverse of `describe`."""
        best = state.get("best_estimator", RecordHolder)
        is_forest = has_record(best) and isinstance(record_of(best), FittedTrees)
        require(is_forest, "the best forest isn't a fitted one")
        score = state.get("best_score", Real)
        return cls(best, state.get("best_params", dict), score, state.get("results", dict))
