"""What becomes of each column in float32, which other libraries' trees compare in."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from dendrum._arrays import Floats
from dendrum.schema.matrices import Matrix

# A column's precision: short decimals and whole numbers, numbers that use all the digits of a
# float64, numbers that are float32 already, and numbers that run together in float32.
DECIMAL, FLOAT64, FLOAT32, BLURRED = range(4)

_SAMPLE_ROWS, _FEWEST_ROWS, _SAMPLE_CELLS = 64, 8, 2**13
# Multiples of the golden ratio spread over a table evenly, and follow no period of its rows.
_PLACES = np.arange(_SAMPLE_ROWS) * 0.6180339887498949 % 1
# A step of float32 is about this share of the number, and never less than the second.
_RELATIVE_STEP, _LEAST_STEP = 2**-23.5, 2.0**-149
# From here on, float32 skips whole numbers.
FIRST_GAP = 2.0**24
# A column is blurred once a step is this share of its spread. For normal numbers around zero it is
# 5e-8, for the logarithms of people's heights 5e-6, and for a year of timestamps 8e-6. The second
# is for numbers past `FIRST_GAP`, and for discrete columns, where new rows often lie on a cut.
_MOST_BLUR, _STRICT_BLUR = 2e-5, 2e-6
# The logarithm of 1001 is nearly halfway between those of 1000 and 1002. Float32 can tell on which
# side such a value lies if its neighbours are this many steps away.
_SAFE_STEPS = 4096


class Precision:
    """The precision of each column, from a sample of the training rows or as ``codes`` from a file.

    A fit only keeps the sample, so it doesn't wait for what few users need.
    """

    def __init__(self, sample: Any = None, codes: NDArray[np.int8] | None = None) -> None:
        self._sample, self._codes = sample, codes

    @property
    def codes(self) -> NDArray[np.int8]:
        """`DECIMAL`, `FLOAT64`, `FLOAT32` or `BLURRED` for each column."""
        if self._codes is None:
            self._codes = _judge(np.sort(self._sample.astype(np.float64), axis=0))
        return self._codes

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        # No training row leaves the process.
        return Precision, (None, self.codes)


def find_precision(matrix: Matrix) -> Precision | None:
    """The precision of a matrix's columns. It isn't known for a sparse one of float64."""
    n_rows, n_features = matrix.shape
    if np.can_cast(matrix.dtype, np.float32):
        return Precision(codes=np.full(n_features, FLOAT32, np.int8))
    if issparse(matrix):
        return None
    size = min(max(_SAMPLE_CELLS // n_features, _FEWEST_ROWS), _SAMPLE_ROWS)
    rows = np.arange(n_rows) if n_rows <= size else (_PLACES[:size] * n_rows).astype(np.intp)
    return Precision(matrix[rows])


def _judge(sample: Floats) -> NDArray[np.int8]:
    """The codes for a sample whose columns are sorted."""
    with np.errstate(over="ignore"):
        rounded = sample.astype(np.float32)
        is_long = (abs(sample.round(6) - sample) > 0).any(axis=0)
        gaps = sample[1:] - sample[:-1]
        n_gaps = (gaps > 0).sum(axis=0)
        steps = np.maximum(abs(sample[1:]) * _RELATIVE_STEP, _LEAST_STEP)
        # A column whose sample repeats several values has few others.
        is_discrete = ((gaps[1:] == 0) & (gaps[:-1] > 0)).sum(axis=0) > 1
        is_safe = is_discrete & ~((gaps > 0) & (gaps < _SAFE_STEPS * steps)).any(axis=0)
        most = np.where(is_discrete | (abs(sample[1:]) >= FIRST_GAP), _STRICT_BLUR, _MOST_BLUR)
        # The middle half of the values spans about half of the gaps.
        narrow = (gaps > 0) & (steps > most * gaps * n_gaps / 2)
    exact = (rounded == sample) | np.isnan(sample)
    # Whole numbers are no sign of float32, since a column of mostly zeros may hide decimals.
    is_float32 = exact.all(axis=0) & (sample > np.floor(sample)).any(axis=0)
    precision = np.where(is_float32, FLOAT32, np.where(is_long, FLOAT64, DECIMAL)).astype(np.int8)

    # Two rows may meet in float32 by chance. Two pairs, or a third row there, show a cluster.
    pairs = ((gaps > 0) & (rounded[1:] == rounded[:-1])).sum(axis=0)
    triples = (sample[2:] > sample[:-2]) & (rounded[2:] == rounded[:-2])
    merged = (pairs > 1) | triples.any(axis=0)
    crowded = (2 * narrow.sum(axis=0) > n_gaps) & ~exact.all(axis=0) & ~is_safe
    for column in np.flatnonzero(merged | crowded):
        # Short decimals, such as 37.001, can be told from their float32 however close they lie.
        short = shortest_decimal(rounded[:, column]) == sample[:, column]
        if not (exact[:, column] | short).all():
            precision[column] = BLURRED
    return precision


def shortest_decimal(values: NDArray[np.float32]) -> Floats:
    """The numbers that a user would have typed to get these, such as 0.1 for 0.100000001."""
    return values.astype(str).astype(np.float64)
