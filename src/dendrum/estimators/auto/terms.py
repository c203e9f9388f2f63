"""Choosing the terms of the additive model, which `dendrum.model.kinds.auto.additive` describes."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from dendrum._arrays import Floats, Longs
from dendrum.model.kinds.auto.additive import LEVEL, MISSING, MOST_TERMS, RAMP, STEP, Terms
from dendrum.schema.matrices import Matrix, dense

_MOST_RAMPS, _RAMP_BUDGET, _ROWS_PER_RAMP = 6, 256, 25
_MOST_LEVELS = 256


def learn_terms(matrix: Matrix, n_levels: Longs) -> tuple[Terms, Floats]:
    """Choose the terms for some training rows. Returns them, and their values in those rows."""
    features = _widest_columns(matrix)
    columns = np.sort(dense(matrix[:, features]).T, axis=1)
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
            blocks = (dense(matrix[:, start : start + MOST_TERMS]) for start in starts)
            variances = np.concatenate([np.nan_to_num(block).var(axis=0) for block in blocks])
        else:
            filled = sparse.csc_array(matrix, dtype=np.float64, copy=True)
            filled.data = np.nan_to_num(filled.data)
            variances = filled.power(2).mean(axis=0) - filled.mean(axis=0) ** 2
    return np.sort(np.argsort(-variances, kind="stable")[:MOST_TERMS])
