"""A fitted Perceptron or Adaline, and how it reads rows a block at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from dendrum._arrays import Floats
from dendrum.model.base import FittedModel
from dendrum.model.draw import Classes
from dendrum.model.stored.fields import Fields, State, require
from dendrum.model.stored.schema import checked_labels, describe_schema, restore_schema
from dendrum.schema.matrices import by_rows
from dendrum.schema.schema import Schema

_BLOCK_VALUES = 2**16
# Squares of larger values, summed over rows and columns, may overflow.
_LARGEST = 1e140
# What a model may tell of its learning. Each is an entry of the stored form, and an attribute.
PROGRESS = ("n_iter", "converged", "errors", "losses", "eta", "coef_history", "intercept_history")


class Moments(NamedTuple):
    """By column: the weight of all rows and of those that aren't 0, the mean and the variance."""

    weight: Floats
    filled: Floats
    mean: Floats
    variance: Floats


@dataclass(frozen=True, eq=False)
class FittedLinear(FittedModel):
    """A linear classifier, and what it needs to go on learning.

    Attributes
    ----------
    units
        The textbook's w and b, which go on learning.
    lags, n_seen
        What an averaging Perceptron needs to go on.
    coef, intercept
        The weights that predict, which may be an average of the units, or an earlier state.
    progress
        Those of `PROGRESS` that this model has.
    moments
        Those of all the rows so far, by which Adaline's automatic rate standardises the next.
    """

    kind = "linear"
    methods = ("predict", "decision_function")

    schema: Schema
    classes: Classes
    seed: int
    units: Floats
    lags: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    n_seen: int = 0
    coef: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    intercept: Floats = field(default_factory=lambda: np.zeros(0))
    progress: dict[str, Any] = field(default_factory=dict)
    moments: Moments | None = None

    def attributes(self) -> dict[str, Any]:
        """The public attributes."""
        weights = {"coef_": self.coef, "intercept_": self.intercept}
        progress = {f"{name}_": value for name, value in self.progress.items()}
        return super().attributes() | weights | progress

    def column_importances(self) -> Floats:
        """Each column's share of the weights."""
        sizes = abs(self.coef).max(axis=0)
        return sizes / (sizes.sum() or 1.0)

    def values(self, X: Any, *, n_jobs: int | None = None) -> Floats:
        """1 for each row's class and 0 for the others, since the model has no probabilities."""
        return np.eye(len(self.classes[0]))[self._choose(X)]

    def predict(self, X: Any, *, n_jobs: int | None = None) -> NDArray[Any]:
        """The class of each row."""
        return self.classes[0][self._choose(X)]

    def decision_function(self, X: Any, *, n_jobs: int | None = None) -> Floats:
        """One score a row for two classes, where 0 or more means the second; else one a class."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def _choose(self, X: Any) -> NDArray[np.intp]:
        return winners(self._scores(X)) + (len(self.classes[0]) == 2)

    def _scores(self, X: Any) -> Floats:
        matrix = encode_numbers(self.schema, X)
        scores, start = np.empty((matrix.shape[0], len(self.coef))), 0
        for block in float_blocks(matrix, len(self.coef)):
            stop = start + block.shape[0]
            scores[start:stop], start = block @ self.coef.T + self.intercept, stop
        return scores

    def describe(self) -> State:
        """The stored form."""
        return {
            "columns": describe_schema(self.schema),
            "classes": self.classes[0],
            "units": self.units,
            "seed": self.seed,
            "lags": self.lags if len(self.lags) else None,
            "n_seen": int(self.n_seen),
            "coef": np.asarray(self.coef, float),
            "intercept": np.asarray(self.intercept, float),
            "moments": self.moments and np.array(self.moments),
            **self.progress,
        }

    @classmethod
    def restore(cls, state: Fields) -> Self:
        """The reverse of `describe`."""
        schema, labels = restore_schema(state), checked_labels(state.get("classes", np.ndarray))
        require(
            all(column.kind == "numeric" for column in schema.columns), "a column isn't numeric"
        )
        n_units, width = 1 if len(labels) == 2 else len(labels), len(schema.columns)
        units = state.finite("units", n_units, width + 1)
        return cls(
            schema,
            [labels],
            state.integer("seed"),
            units,
            state.finite("lags", *units.shape) if state.has("lags") else np.zeros((0, 0)),
            state.integer("n_seen") if state.has("n_seen") else 0,
            state.finite("coef", n_units, width),
            state.finite("intercept", n_units),
            _restore_progress(state, n_units, width),
            Moments(*state.finite("moments", 4, width)) if state.has("moments") else None,
        )


def _restore_progress(state: Fields, n_units: int, width: int) -> dict[str, Any]:
    found = {
        "n_iter": state.integer("n_iter"),
        "converged": state.get("converged", bool | np.bool_),
    }
    if state.has("errors"):
        found["errors"] = state.array("errors", np.int64, None)
    else:
        found["losses"] = state.array("losses", np.float64, None)
        found["eta"] = state.get("eta", float | None)
    if state.has("coef_history"):
        found["coef_history"] = state.finite("coef_history", None, n_units, width)
        n_epochs = len(found["coef_history"])
        found["intercept_history"] = state.finite("intercept_history", n_epochs, n_units)
    return found


def winners(scores: Floats) -> NDArray[np.intp]:
    """The unit that wins each row of scores (rows, units), or -1 where a lone unit is quiet."""
    return scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] >= 0) - 1


def encode_numbers(schema: Schema, X: Any) -> Any:
    """The matrix of more rows with the same columns."""
    return check_numbers(schema, schema.encode(X))


def check_numbers(schema: Schema, matrix: Any) -> Any:
    """The matrix, unless it has a gap or a number that is too large."""
    matrix = by_rows(matrix)
    values = matrix.data[None] if issparse(matrix) else matrix
    # The sum of squares shows NaN and huge values in one pass.
    if values.dtype.kind != "f" or float(np.einsum("ij,ij->", values, values)) < _LARGEST**2:
        return matrix
    peaks = np.zeros(matrix.shape[1])
    for X in float_blocks(matrix, 1):
        highest = abs(X).max(axis=0)
        peaks = np.maximum(peaks, highest.toarray().ravel() if issparse(X) else highest)
    # argmax points at the first NaN, if there is one.
    name = schema.display_names[peaks.argmax()]
    if np.isnan(peaks).any():
        raise ValueError(
            f"Column {name!r} has missing values (NaN), which a linear model can't use. "
            "Put SimpleImputer before the model in a pipeline, or drop those rows."
        )
    if peaks.max() > _LARGEST:
        raise ValueError(f"Column {name!r} has values too large to square. Scale it down.")
    return matrix


def block_rows(matrix: Any, n_units: int) -> int:
    """How many rows fit the cache, together with their net inputs."""
    n_rows, n_features = matrix.shape
    width = matrix.nnz // max(n_rows, 1) if issparse(matrix) else n_features
    # Some work costs as much as all the weights for each block, which a small block can't repay.
    return max(1, max(_BLOCK_VALUES, n_features * n_units) // (width + n_units))


def float_blocks(matrix: Any, n_units: int) -> Iterator[Any]:
    """The rows of a matrix that has no labels, as blocks of float64."""
    size = block_rows(matrix, n_units)
    for start in range(0, matrix.shape[0], size):
        yield matrix[start : start + size].astype(np.float64, copy=False)
