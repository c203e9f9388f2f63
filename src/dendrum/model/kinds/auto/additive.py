"""The terms of an additive model: simple functions that each read one column.

A number becomes a few *ramps* between its quantiles. With knots at 0, 10 and 50, the value 20
gives the ramps ``[1, 0.25]``, so a weighted sum of them is any line that bends at the knots and
is flat beyond them. A category gets an indicator for each common level, and a column with missing
values gets one for those. Every term is centred on its mean over the training rows.

Terms are multiples of `STEP`. Their products with the coefficients then add up without rounding,
so a row's sums have the same bits in any batch, in any BLAS and in ONNX.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dendrum._arrays import Floats, Ints
from dendrum.schema.matrices import Matrix, dense

STEP = 2.0**-20
RAMP, LEVEL, MISSING = range(3)
# The linear algebra takes time in the cube of the number of terms, so this bounds it.
MOST_TERMS = 1024
_BLOCK_CELLS = 2**18


class Terms(NamedTuple):
    """Term ``t`` reads the column ``features[t]``, and has ``centers[t]`` subtracted.

    A `RAMP` rises from 0 at ``lows[t]`` to 1 at ``lows[t] + widths[t]``, and is at its centre where
    the value is missing. A `LEVEL` is 1 for the code ``lows[t]``, and `MISSING` is 1 for NaN.
    """

    features: Ints
    kinds: Ints
    lows: Floats
    widths: Floats
    centers: Floats

    def evaluate(self, matrix: Matrix) -> Floats:
        """The terms of each row, as an array of rows by terms."""
        values = self.uncentered(matrix)
        values -= self.centers
        values[np.isnan(values)] = 0
        return values

    def uncentered(self, matrix: Matrix) -> Floats:
        """The terms from 0 to 1, with NaN for the ramps of a missing value."""
        cells = dense(matrix[:, self.features])
        with np.errstate(over="ignore"):
            values = cells - self.lows
            values /= self.widths
        np.clip(values, 0, 1, out=values)
        values /= STEP
        np.rint(values, out=values)
        values *= STEP
        levels, missing = self.kinds == LEVEL, self.kinds == MISSING
        values[:, levels] = cells[:, levels] == self.lows[levels]
        values[:, missing] = np.isnan(cells[:, missing])
        return values

    def blocks(self, n_rows: int) -> Iterator[slice]:
        """Slices of the rows whose terms fit the cache."""
        size = _BLOCK_CELLS // max(len(self.features), 1)
        return (slice(start, start + size) for start in range(0, n_rows, size))
