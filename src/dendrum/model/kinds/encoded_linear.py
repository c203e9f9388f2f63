"""A linear model behind its own imputing, scaling and one-hot coding."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dendrum._arrays import Floats
from dendrum.model.base import FittedModel
from dendrum.model.holder import RecordHolder, has_record, record_of
from dendrum.model.kinds.linear import FittedLinear
from dendrum.model.stored.fields import Fields, State, require
from dendrum.model.stored.schema import describe_schema, restore_schema
from dendrum.model.summary import Summary, describe_summary, restore_summary
from dendrum.schema.schema import Schema


class Coding(NamedTuple):
    """How a table's columns become inputs: what fills each one's gaps, and its center and scale."""

    schema: Schema
    fill: Floats
    center: Floats
    scale: Floats

    def starts(self) -> NDArray[np.int64]:
        """Where each column's inputs start, and where the last one's end."""
        columns = self.schema.columns
        return np.cumsum([0, *(len(c.levels) if c.kind == "categorical" else 1 for c in columns)])

    def expand(self, matrix: Any) -> Any:
        """The estimator's inputs: sparse if there are categories, with one entry a column."""
        missing = np.isnan(matrix)
        values = (np.where(missing, self.fill, matrix) - self.center) / self.scale
        categorical = np.array([column.kind == "categorical" for column in self.schema.columns])
        if not categorical.any():
            return values
        starts, present = self.starts(), ~(missing & categorical)
        places = starts[:-1] + np.where(categorical & present, matrix, 0).astype(np.int64)
        values[:, categorical] = 1
        row_starts = np.r_[0, present.sum(axis=1).cumsum()]
        return csr_array((values[present], places[present], row_starts), (len(values), starts[-1]))


@dataclass(frozen=True, eq=False)
class FittedEncodedLinear(FittedModel):
    """A ``coding``, and the Perceptron or Adaline that takes its inputs."""

    kind = "encoded_linear"
    methods = ("predict", "decision_function")

    coding: Coding
    estimator: RecordHolder[FittedLinear]
    summary: Summary | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "schema", self.coding.schema)
        object.__setattr__(self, "classes", record_of(self.estimator).classes)

    def attributes(self) -> dict[str, Any]:
        """The public attributes."""
        return super().attributes() | {"estimator_": self.estimator}

    def column_importances(self) -> Floats:
        """Each column's share of the weights. A category counts with its largest."""
        inputs = record_of(self.estimator).column_importances()
        sizes = np.maximum.reduceat(np.r_[inputs, 0], self.coding.starts()[:-1])
        return sizes / (sizes.sum() or 1.0)

    def values(self, X: Any, *, n_jobs: int | None = None) -> Floats:
        """1 for each row's class and 0 for the others."""
        return record_of(self.estimator).values(self._inputs(X))

    def predict(self, X: Any, *, n_jobs: int | None = None) -> NDArray[Any]:
        """The class of each row."""
        return record_of(self.estimator).predict(self._inputs(X))

    def decision_function(self, X: Any, *, n_jobs: int | None = None) -> Floats:
        """One score a row for two classes, where 0 or more means the second; else one a class."""
        return record_of(self.estimator).decision_function(self._inputs(X))

    def _inputs(self, X: Any) -> Any:
        return self.coding.expand(self.schema.encode(X))

    def describe(self) -> State:
        """The stored form."""
        schema, fill, center, scale = self.coding
        arrays = {"fill": fill, "center": center, "scale": scale}
        state = {"columns": describe_schema(schema), **arrays, "estimator": self.estimator}
        return state | describe_summary(self.summary)

    @classmethod
    def restore(cls, state: Fields) -> Self:
        """The reverse of `describe`."""
        schema, estimator = restore_schema(state), state.get("estimator", RecordHolder)
        arrays = (state.finite(name, len(schema.columns)) for name in ("fill", "center", "scale"))
        coding = Coding(schema, *arrays)
        require(coding.scale.all(), "a column's scale is zero")
        is_linear = has_record(estimator) and isinstance(record_of(estimator), FittedLinear)
        fits = is_linear and record_of(estimator).n_features == coding.starts()[-1]
        require(fits, "the weights don't match the columns")
        return cls(coding, estimator, restore_summary(state, len(schema.columns)))
