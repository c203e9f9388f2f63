"""One tree with only the features that it splits on, and rows as that tree reads them.

Whatever the user's table, the kernels then see a small block of floats and no categories.
"""

from typing import Any

import numpy as np

from dendrum._arrays import Floats, Longs
from dendrum.engine.model.forest import LEAF, UNSEEN, Forest
from dendrum.engine.model.tree import unpack_sparse


class NarrowTree:
    """``nodes.feature`` counts among ``features``, the forest's features that the tree uses."""

    def __init__(self, forest: Forest, index: int) -> None:
        tree = unpack_sparse(forest, index)
        # `LEAF` indexes the spare entry at the end.
        used = np.zeros(forest.n_features + 1, bool)
        used[tree.feature] = True
        self.features = np.flatnonzero(used[:-1])
        places = np.cumsum(used, dtype=np.int32) - 1
        places[LEAF] = 0
        self.nodes = tree._replace(feature=places[tree.feature])
        starts, self._positions = forest.level_starts, {}
        for place in np.flatnonzero(np.diff(starts)[self.features]):
            feature = self.features[place]
            positions = forest.positions[index, starts[feature] : starts[feature + 1]]
            self._positions[place] = np.append(
                np.where(positions == UNSEEN, np.nan, positions), np.nan
            )

    def read(self, matrix: Any, rows: Longs) -> Floats:
        """Some rows of a dense or CSR matrix, with the tree's position for each level."""
        cells = matrix[rows][:, self.features]
        cells = cells if isinstance(cells, np.ndarray) else cells.toarray()
        cells = np.ascontiguousarray(cells, np.float64)
        for place, positions in self._positions.items():
            # `fmin` turns a missing code into the last one, whose position is NaN.
            cells[:, place] = positions[np.fmin(cells[:, place], len(positions) - 1).astype(int)]
        return cells


def by_rows(matrix: Any) -> Any:
    """A matrix in a form that `NarrowTree.read` takes."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()
