"""The two things a learning rule does with a row, dense or sparse.

A unit is one vector: a weight for each feature, then the bias. The bias is the weight of an
input that is always 1, so both operations treat each row as if it ended in a 1.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from dendrum._arrays import Floats
from dendrum._jit import by_type, inline
from dendrum.simd import lanes


class DenseRows(NamedTuple):
    """Rows that hold every value."""

    values: Floats


class SparseRows(NamedTuple):
    """Rows in compressed form: row ``i`` is the entries from ``starts[i]`` to ``starts[i + 1]``."""

    values: Floats
    columns: NDArray[np.integer]
    starts: NDArray[np.integer]


Rows = DenseRows | SparseRows


def as_rows(X: Any) -> Rows:
    """A block of float64 rows in the form that kernels take."""
    if issparse(X):
        return SparseRows(_frozen(X.data), _frozen(X.indices), _frozen(X.indptr))
    return DenseRows(_frozen(X))


def _frozen(array: NDArray[Any]) -> NDArray[Any]:
    # Writable and read-only arrays would each need a compilation of their own.
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@inline
def _dense_net_input(x: Floats, unit: Floats) -> float:
    # We fix the order of the sum. Left to the compiler, it would differ between processors.
    total, n_in_lanes = unit[-1], len(x) - len(x) % lanes.LANES
    if n_in_lanes:
        sums = lanes.load(x, 0) * lanes.load(unit, 0)
        for first in range(lanes.LANES, n_in_lanes, lanes.LANES):
            sums += lanes.load(x, first) * lanes.load(unit, first)
        total += lanes.total(sums)
    for feature in range(n_in_lanes, len(x)):
        total += x[feature] * unit[feature]
    return total


@by_type
def net_input(rows: DenseRows, row: int, unit: Floats) -> float:
    """The unit's ``w·x + b`` for one row."""
    return _dense_net_input(rows.values[row], unit)


@net_input.register(SparseRows)
def _sparse_net_input(rows: SparseRows, row: int, unit: Floats) -> float:
    total = unit[-1]
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        total += rows.values[entry] * unit[rows.columns[entry]]
    return total


@by_type
def add_row(rows: DenseRows, row: int, unit: Floats, step: float) -> None:
    """Add ``step * x`` to the unit's w, and ``step`` to its b."""
    x = rows.values[row]
    for feature in range(len(x)):
        unit[feature] += step * x[feature]
    unit[-1] += step


@add_row.register(SparseRows)
def _add_sparse_row(rows: SparseRows, row: int, unit: Floats, step: float) -> None:
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        unit[rows.columns[entry]] += step * rows.values[entry]
    unit[-1] += step
