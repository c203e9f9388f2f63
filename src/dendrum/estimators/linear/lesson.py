"""The rows that a model learns from, served a block at a time.

Only a block is ever converted to float64 or put in shuffled order. So the input is never copied
whole, whatever its type or layout, and a block is still in the cache when it is used.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from dendrum._arrays import Floats
from dendrum.estimators.linear.standards import Standards
from dendrum.model.kinds.linear import block_rows


class Block(NamedTuple):
    """Some rows as float64, each with its label and its weight."""

    X: Any
    labels: NDArray[np.int32]
    weights: Floats

    def targets(self, n_units: int) -> NDArray[np.bool_]:
        """Whether each unit should fire, as an array (units, rows)."""
        return np.arange(n_units, dtype=np.int32)[:, None] == self.labels


@dataclass(frozen=True)
class Lesson:
    """A matrix with its labels and weights, and the order in which its rows are visited.

    A row's label is the number of the unit that should fire for it, or -1 if none should.
    ``order`` leaves out the rows of weight zero. Blocks are put on any ``standards``.
    """

    matrix: Any
    labels: NDArray[np.int32]
    weights: Floats | None
    n_units: int
    order: range | NDArray[np.intp]
    standards: Standards | None = None

    @property
    def n_rows(self) -> int:
        """The number of rows visited."""
        return len(self.order)

    @property
    def n_features(self) -> int:
        """The number of columns."""
        return self.matrix.shape[1]

    @property
    def total_weight(self) -> float:
        """The summed weight of the rows visited."""
        if self.weights is None:
            return self.n_rows
        return float(self.weights[_index(self.order)].sum())

    @property
    def block_rows(self) -> int:
        """The number of rows in a block."""
        return block_rows(self.matrix, self.n_units)

    def class_shares(self) -> Floats:
        """The share of the weight for which each unit should fire."""
        totals = np.bincount(self.labels + 1, self.weights, self.n_units + 1)
        return totals[1:] / totals.sum()

    def shuffled(self, seed: int, epoch: int) -> Self:
        """The same rows, in an order that depends only on the seed and the epoch's number."""
        order = np.random.default_rng([seed, epoch]).permutation(self.n_rows)
        return replace(self, order=order if isinstance(self.order, range) else self.order[order])

    def parts(self, size: int) -> Iterator[Self]:
        """Runs of ``size`` rows. The last may be shorter."""
        for start in range(0, self.n_rows, size):
            yield replace(self, order=self.order[start : start + size])

    def blocks(self, size: int | None = None) -> Iterator[Block]:
        """The rows in order, ``size`` at a time."""
        size = size or self.block_rows
        for start in range(0, self.n_rows, size):
            rows = _index(self.order[start : start + size])
            labels = self.labels[rows]
            weights = np.ones(len(labels)) if self.weights is None else self.weights[rows].copy()
            X = _floats(self.matrix, rows)
            yield Block(self.standards.apply(X) if self.standards else X, labels, weights)


def net_inputs(units: Floats, X: Any) -> Floats:
    """Every unit's ``w·x + b`` for every row of a block, as an array (units, rows)."""
    net = units[:, :-1] @ X.T
    net += units[:, -1:]
    return net


def weighted_sums(factors: Floats, X: Any) -> Floats:
    """For each unit, the sum of the rows times its factor for each. Rows end in the bias's 1."""
    return np.column_stack([factors @ X, factors.sum(axis=1)])


def _floats(matrix: Any, rows: slice | NDArray[np.intp]) -> Any:
    # take gathers short rows twice as fast as indexing, but would copy any other layout whole.
    gather = not (isinstance(rows, slice) or issparse(matrix)) and matrix.flags.c_contiguous
    return (matrix.take(rows, axis=0) if gather else matrix[rows]).astype(np.float64, copy=False)


def _index(order: range | NDArray[np.intp]) -> slice | NDArray[np.intp]:
    return slice(order.start, order.stop) if isinstance(order, range) else order
