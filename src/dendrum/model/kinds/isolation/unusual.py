"""Cells that are unusual in their own column: a value far outside its range, or a rare level.

A tree sees only a few hundred rows, and treats a value beyond them like the last of them. It also
cuts few of a wide table's columns. So the trees alone would miss even a gross error. Instead, each
unusual cell has a *chance* that any one cut isolates its row, and that shortens the row's path.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array, issparse

from dendrum._arrays import Floats, Longs

# With this power, the chance is 0.4% for a cell one range beyond the range, and 47% for ten.
_GROSS = 8


class Ranges(NamedTuple):
    """The usual least and greatest value of each column.

    Where those are equal, ``spreads`` stands in for the width of the range.
    """

    lows: Floats
    highs: Floats
    spreads: Floats

    def chances(self, matrix: Any) -> coo_array:
        """The chance of each cell that is outside its range.

        Had a row with 50 been among rows from 0 to 10, four in five cuts from 0 to 50 would have
        set it apart, but only some of the cuts are on that column. A second term is next to
        nothing near the range, and tends to 1 far from it, however many columns there are.
        """
        rows, features, gaps = self.overshoots(matrix)
        widths = self.highs / 2 - self.lows / 2
        n_cut = np.count_nonzero((widths > 0) | np.isfinite(self.spreads)) or 1
        beyond = gaps / (gaps + widths[features])
        far = gaps / (gaps + np.where(widths > 0, widths, self.spreads / 2)[features])
        return coo_array((beyond / n_cut + far**_GROSS, (rows, features)), shape=matrix.shape)

    def overshoots(self, matrix: Any) -> tuple[Longs, Longs, Floats]:
        """The row and the feature of each cell outside its range, and half its distance from it."""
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
        return rows[gaps > 0], features[gaps > 0], gaps[gaps > 0]

    def _suspects(self, matrix: Any) -> coo_array:
        """The stored cells of a CSR matrix, and the zeros of columns whose range lacks zero."""
        cells, dense = matrix.tocoo(), np.flatnonzero((self.lows > 0) | (self.highs < 0))
        stored = cells.data != 0
        rows, places = np.nonzero(matrix[:, dense].toarray() == 0)
        coords = np.r_[cells.row[stored], rows], np.r_[cells.col[stored], dense[places]]
        return coo_array((np.r_[cells.data[stored], np.zeros(len(rows))], coords), matrix.shape)


# For some categories, by their place among the columns: a number for each level, then one for gaps.
ByLevel = dict[int, Floats]


def look_up(numbers: Floats, codes: Floats) -> Floats:
    """The number of each row's level."""
    return numbers[level_places(codes, len(numbers) - 1)]


def level_places(codes: Floats, n_levels: int) -> Longs:
    """A category's codes, with one after the last for a gap."""
    return np.fmin(codes, n_levels).astype(np.int64)


def find_chances(ranges: Ranges, level_chances: ByLevel, matrix: Any) -> coo_array:
    """The chance of each unusual cell of an encoded table."""
    far = ranges.chances(matrix)
    cells = [(far.data, far.row, far.col)]
    for feature, by_level in level_chances.items():
        chances = look_up(by_level, matrix[:, feature])
        rows = np.flatnonzero(chances)
        cells.append((chances[rows], rows, np.full(len(rows), feature)))
    chances, rows, features = map(np.concatenate, zip(*cells, strict=True))
    return coo_array((chances, (rows, features)), shape=matrix.shape)
