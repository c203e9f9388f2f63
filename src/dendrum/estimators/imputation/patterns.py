"""Which other cells of a row are missing when one is.

Gaps come in blocks: a sensor fails, or a page of a form is skipped. A column is then learnt from
rows that have all of its block, and filled in rows that have none of it. So known rows borrow the
patterns of the rows with gaps, both to train the forests and to test them.
"""

from functools import cached_property

import numpy as np
from scipy.stats import rankdata

from dendrum._arrays import Bools, Floats

# The rows on which columns are compared.
_COMPARED_ROWS = 2000


class Patterns:
    """The gaps of an encoded table."""

    def __init__(self, matrix: Floats) -> None:
        self._matrix, self.gaps = matrix, np.isnan(matrix)
        self.n_gaps = np.count_nonzero(self.gaps, axis=0)

    def borrow(self, column: int, n_rows: int, random: np.random.Generator) -> Bools:
        """The cells to blank in rows where a column is known, to make them like those where not.

        Such rows have gaps of their own, so they borrow only the excess. Where cells are missing
        independently, that is next to none.
        """
        lenders = self.gaps[self.gaps[:, column]]
        if not len(lenders):
            return np.zeros((n_rows, len(self.n_gaps)), bool)
        together = np.count_nonzero(lenders, axis=0)
        wanted = together / len(lenders)
        own = (self.n_gaps - together) / (len(self.gaps) - len(lenders))
        is_lent = random.random((n_rows, 1)) * wanted * (1 - own) < wanted - own
        return lenders[random.integers(len(lenders), size=n_rows)] & is_lent

    def invent(self, column: int, n_rows: int, random: np.random.Generator) -> Bools:
        """Blocks that only new rows may have: the few columns that are most like this one."""
        likeness = np.abs(self._standardised[:, column] @ self._standardised)
        places = np.argsort(np.argsort(-likeness, kind="stable"))
        return places <= len(places) ** random.random((n_rows, 1))

    @cached_property
    def _standardised(self) -> Floats:
        """Each column's ranks, with a mean of 0 and a length of 1."""
        sample = self._matrix[:: len(self._matrix) // _COMPARED_ROWS + 1]
        ranks = np.ma.masked_invalid(rankdata(sample, axis=0, nan_policy="omit"))
        centred = (ranks - ranks.mean(axis=0)).filled(0)
        return centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9)
