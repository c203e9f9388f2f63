"""The terms of an additive model: simple functions that each read one column.

A number becomes a few *ramps* between its quantiles. With knots at 0, 10 and 50, the value 20
gives the ramps ``[1, 0.25]``, so a weighted sum of them is any line that bends at the knots and
is flat beyond them. A category gets an indicator for each common level, and a column with missing
values gets one for those. Every term is centred on its mean over the training rows.

Terms are multiples of `STEP`. Their products with the coefficients then add up without rounding,
so a row's sums have the same bits in any batch, in any BLAS and in ONNX.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dendrum._arrays import Floats, Ints, Longs
from dendrum.schema.matrices import Matrix

STEP = 2.0**-20
RAMP, LEVEL, MISSING = range(3)
# The linear algebra takes time in the cube of the number of terms, so this bounds it.
MOST_TERMS = 1024

_MOST_RAMPS, _RAMP_BUDGET, _ROWS_PER_RAMP = 6, 256, 25
_MOST_LEVELS = 256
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
        cells = _dense(matrix[:, self.features])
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


def learn_terms(matrix: Matrix, n_levels: Longs) -> tuple[Terms, Floats]:
    """Choose the terms for some training rows. Returns them, and their values in those rows."""
    features = _widest_columns(matrix)
    columns = np.sort(_dense(matrix[:, features]).T, axis=1)
    n_ramps = min(_MOST_RAMPS, _RAMP_BUDGET // len(features), matrix.shape[0] // _ROWS_PER_RAMP)
    found: list[tuple[int, int, float, float]] = []
    levels: list[tuple[int, int, float]] = []
    for feature, column in zip(features.tolist(), columns, strict=True):
        values = column[: np.searchsorted(column, np.nan)]
        if n_levels[feature]:
            codes, counts = np.unique(values, return_counts=True)
            common = (counts > 1) & (counts < len(column))
            levels += [(-n, feature, c) for n, c in zip(counts[common], codes[common], strict=True)]
        elif len(values):
            found += [(feature, RAMP, *ramp) for ramp in _ramps(values, max(n_ramps, 1))]
        if 0 < len(values) < len(column):
            found.append((feature, MISSING, 0.0, 1.0))
    found += [(feature, LEVEL, code, 1.0) for _, feature, code in sorted(levels)[:_MOST_LEVELS]]
    found.sort(key=lambda term: term[1])
    owners, kinds, lows, widths = np.reshape(found[:MOST_TERMS], (-1, 4)).T.copy()
    terms = Terms(
        owners.astype(np.int32), kinds.astype(np.int32), lows, widths, np.zeros(len(lows))
    )
    terms = terms._replace(centers=np.rint(np.nanmean(terms.uncentered(matrix), 0) / STEP) * STEP)
    return terms, terms.evaluate(matrix)


def _ramps(ascending: Floats, n_ramps: int) -> list[tuple[float, float]]:
    """The start and the width of each ramp of a column, whose knots are its quantiles."""
    last = len(ascending) - 1
    knots = [float(ascending[last * step // n_ramps]) for step in range(n_ramps + 1)]
    ramps = [(low, high - low) for low, high in pairwise(knots)]
    return [(low, width) for low, width in ramps if 0 < width < np.inf]


def _widest_columns(matrix: Matrix) -> Longs:
    """The columns to read: all of them, or else the `MOST_TERMS` with the highest variance.

    The targets have no say, since a choice by them would flatter the out-of-bag score.
    """
    if matrix.shape[1] <= MOST_TERMS:
        return np.arange(matrix.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        if isinstance(matrix, np.ndarray):
            starts = range(0, matrix.shape[1], MOST_TERMS)
            blocks = (_dense(matrix[:, start : start + MOST_TERMS]) for start in starts)
            variances = np.concatenate([np.nan_to_num(block).var(axis=0) for block in blocks])
        else:
            filled = sparse.csc_array(matrix, dtype=np.float64, copy=True)
            filled.data = np.nan_to_num(filled.data)
            variances = filled.power(2).mean(axis=0) - filled.mean(axis=0) ** 2
    return np.sort(np.argsort(-variances, kind="stable")[:MOST_TERMS])


def _dense(matrix: Matrix) -> Floats:
    return np.asarray(matrix if isinstance(matrix, np.ndarray) else matrix.toarray(), np.float64)
