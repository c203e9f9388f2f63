"""Putting every column on one scale, so that one learning rate suits them all.

Only a column that lies far from zero is centred, and a column's scale is the size of its values
other than zero. So sparse rows stay sparse, and a column of 0 and 1 stays as it is, however rare
the 1 is. Dense and sparse tables get the same treatment.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from dendrum._arrays import Floats
from dendrum.model.kinds.linear import Moments

# A column is constant if its spread is this small beside its mean.
_ROUNDING = 1e-15


class Standards(NamedTuple):
    """A standardised value is ``(x - center) * factor``. A constant column's factor is 0."""

    center: Floats
    factor: Floats

    def apply(self, X: Any) -> Any:
        """A block of rows, standardised."""
        X = shift(X, self.center)
        if not issparse(X):
            return np.multiply(X, self.factor, out=X)
        return csr_array((X.data * self.factor[X.indices], X.indices, X.indptr), X.shape)

    def to_raw(self, units: Floats) -> Floats:
        """The units that give raw rows the net input that these give standardised ones."""
        w = units[:, :-1] * self.factor
        return np.column_stack([w, units[:, -1] - w @ self.center])

    def from_raw(self, units: Floats) -> Floats:
        """The reverse of `to_raw`."""
        w, varies = units[:, :-1], self.factor > 0
        scaled = np.divide(w, self.factor, out=np.zeros_like(w), where=varies)
        return np.column_stack([scaled, units[:, -1] + w @ self.center])


def find_standards(moments: Moments) -> Standards:
    """The standards for columns with these moments."""
    weight, filled, mean, variance = moments
    is_far = mean**2 > variance
    squares = np.where(
        is_far, variance, (variance + mean**2) * weight / np.where(filled, filled, 1)
    )
    varies = variance > (_ROUNDING * mean) ** 2
    return Standards(np.where(is_far, mean, 0), varies / np.sqrt(np.where(varies, squares, 1)))


def measure_moments(blocks: Iterable[tuple[Any, Any, Floats]], past: Moments | None) -> Moments:
    """The moments of the rows in some blocks, together with any that were seen before."""
    for X, _, weights in blocks:
        more = _block_moments(X, weights)
        past = more if past is None else _merge(past, more)
    assert past is not None
    return past


def shift(X: Any, center: Floats) -> Any:
    """A copy of a block, less a center. A sparse one stays sparse where the center is 0."""
    if not issparse(X):
        return X - center
    return csr_array(X) - csr_array(np.ones((X.shape[0], 1))) @ csr_array(center[None])


def _block_moments(X: Any, weights: Floats) -> Moments:
    total = weights.sum()
    filled, shares = weights @ (X != 0), weights / total
    # Squares around zero would drown the spread of a column such as 1e12 + i.
    rough = np.where(2 * filled > total, shares @ X, 0)
    X = shift(X, rough)
    rest = shares @ X
    variance = np.maximum(shares @ (X * X) - rest**2, 0)
    return Moments(np.full_like(filled, total), filled, rough + rest, variance)


def _merge(one: Moments, other: Moments) -> Moments:
    weight = one.weight + other.weight
    share, apart = other.weight / weight, other.mean - one.mean
    variance = (1 - share) * (one.variance + share * apart**2) + share * other.variance
    return Moments(weight, one.filled + other.filled, one.mean + share * apart, variance)
