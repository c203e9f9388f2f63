"""What an isolation forest knows of each column: how rare its levels are, and its usual range."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array, issparse

from dendrum._arrays import Floats, Longs
from dendrum.schema.schema import Schema

# With this power, the chance is 0.4% for a cell one range beyond the range, and 47% for ten.
_GROSS = 8


def measure_rarities(schema: Schema, matrix: Any, weights: Floats | None) -> list[Floats]:
    """For each unordered category, how rare each level is, and last how rare a gap is.

    The trees cut a category by its rarity, -log(count), so that a rare level lies far out.
    """
    weights = None if weights is None else weights / weights[weights > 0].mean()
    rarities = []
    for feature in np.flatnonzero(schema.n_levels):
        size = schema.n_levels[feature] + 1
        counts = np.bincount(_places(matrix[:, feature], size), weights, size)
        # Less than one row is added to each count, so that equally common levels stay apart.
        rarities.append(-np.log(counts + np.linspace(0.75, 0.5, size)))
    return rarities


def by_rarity(schema: Schema, rarities: list[Floats], matrix: Any) -> Any:
    """An encoded table as the trees read it: dense or CSR, with a rarity for each level."""
    if issparse(matrix):
        return matrix.tocsr()
    matrix = matrix.astype(np.float64) if rarities else matrix
    for feature, rarity in zip(np.flatnonzero(schema.n_levels), rarities, strict=True):
        matrix[:, feature] = rarity[_places(matrix[:, feature], len(rarity))]
    return matrix


def _places(codes: Floats, size: int) -> Longs:
    # `fmin` turns NaN into the last place.
    return np.fmin(codes, size - 1).astype(np.int64)


class Ranges(NamedTuple):
    """The least and the greatest value of each column in a typical tree's sample."""

    lows: Floats
    highs: Floats

    def overshoots(self, matrix: Any) -> coo_array:
        """For each cell outside its range, the chance that any one cut isolates its row.

        A tree treats any value beyond its sample like the sample's last. But had a row with 50
        been among rows from 0 to 10, four in five cuts from 0 to 50 would have set it apart.
        Only some of the cuts are on that column, which in a wide table would hide even a gross
        error. So a second term, which is next to nothing near the range, tends to 1 far from it.
        """
        if issparse(matrix):
            cells = self._suspects(matrix)
            (rows, features), values = cells.coords, cells.data
        else:
            outside = np.flatnonzero((matrix < self.lows) | (matrix > self.highs))
            rows, features = np.divmod(outside, matrix.shape[1])
            values = matrix[rows, features]
        # Halving first can't overflow.
        halves, lows, highs = values / np.float64(2), self.lows / 2, self.highs / 2
        gaps = np.maximum(lows[features] - halves, halves - highs[features])
        rows, features, gaps = rows[gaps > 0], features[gaps > 0], gaps[gaps > 0]
        shares, varies = gaps / (gaps + (highs - lows)[features]), lows < highs
        chances = shares / (np.count_nonzero(varies) or 1) + varies[features] * shares**_GROSS
        return coo_array((chances, (rows, features)), shape=matrix.shape)

    def _suspects(self, matrix: Any) -> coo_array:
        """The stored cells of a CSR matrix, and the zeros of columns whose range lacks zero."""
        cells, dense = matrix.tocoo(), np.flatnonzero((self.lows > 0) | (self.highs < 0))
        stored = cells.data != 0
        rows, places = np.nonzero(matrix[:, dense].toarray() == 0)
        coords = np.r_[cells.row[stored], rows], np.r_[cells.col[stored], dense[places]]
        return coo_array((np.r_[cells.data[stored], np.zeros(len(rows))], coords), matrix.shape)


def measure_ranges(matrix: Any, samples: Iterable[Longs]) -> Ranges:
    """The median ends of some samples of the rows. A column with no value has no limits."""
    ends = np.sort([_ends(matrix[rows]) for rows in samples], axis=0)
    # NaN is sorted last.
    middle = np.count_nonzero(~np.isnan(ends), axis=0, keepdims=True) // 2
    lows, highs = np.take_along_axis(ends, middle, axis=0)[0].astype(np.float64)
    largest = np.finfo(np.float64).max
    return Ranges(np.nan_to_num(lows, nan=-largest), np.nan_to_num(highs, nan=largest))


def _ends(sample: Any) -> tuple[Floats, Floats]:
    if issparse(sample):
        return sample.nanmin(axis=0).toarray().ravel(), sample.nanmax(axis=0).toarray().ravel()
    return np.fmin.reduce(sample), np.fmax.reduce(sample)
