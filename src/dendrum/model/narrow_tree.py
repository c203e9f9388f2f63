"""One tree with only the features that it splits on, and rows as that tree reads them.

Whatever the user's table, the kernels then see a small block of floats and no categories.
"""

from typing import Any

import numpy as np

from dendrum._arrays import Floats, Ints, Longs
from dendrum.model.trees.forest import LEAF, UNSEEN, Forest
from dendrum.model.trees.tree import unpack_sparse
from dendrum.schema.matrices import dense


class UsedColumns:
    """The ``features`` that a tree uses, and the ``places`` among them of each node's feature."""

    def __init__(self, forest: Forest, index: int, node_features: Ints) -> None:
        # `LEAF` indexes the spare entry at the end.
        used = np.zeros(forest.n_features + 1, bool)
        used[node_features] = True
        self.features = np.flatnonzero(used[:-1])
        places = np.cumsum(used, dtype=np.int32) - 1
        places[LEAF] = 0
        self.places = places[node_features]
        starts, self._positions = forest.level_starts, {}
        for place in np.flatnonzero(np.diff(starts)[self.features]) if starts[-1] else ():
            feature = self.features[place]
            positions = forest.positions[index, starts[feature] : starts[feature + 1]]
            self._positions[place] = np.append(
                np.where(positions == UNSEEN, np.nan, positions), np.nan
            )

    def read(self, matrix: Any, rows: Longs) -> Floats:
        """Some rows of a dense or CSR matrix, with the tree's position for each level."""
        cells = np.ascontiguousarray(dense(matrix[rows][:, self.features]))
        for place, positions in self._positions.items():
            # `fmin` turns a missing code into the last one, whose position is NaN.
            cells[:, place] = positions[np.fmin(cells[:, place], len(positions) - 1).astype(int)]
        return cells


class NarrowTree(UsedColumns):
    """A tree whose ``nodes.feature`` counts among the features that it uses."""

    def __init__(self, forest: Forest, index: int) -> None:
        tree = unpack_sparse(forest, index)
        super().__init__(forest, index, tree.feature)
        self.nodes = tree._replace(feature=self.places)
