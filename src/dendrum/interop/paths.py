"""The nodes that rows pass through, as the sparse matrices that scikit-learn's trees return."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config

from dendrum._arrays import Ints, Longs
from dendrum.model.trees.forest import LEAF, Forest


def trace_paths(forest: Forest, leaves: Ints | Longs) -> Any:
    """From each row's leaf in each tree, the sparse matrix of all the nodes that it passed."""
    parents = _parents(forest)
    rows = [np.repeat(np.arange(len(leaves)), forest.n_trees)]
    nodes = [(leaves + forest.node_starts[:-1]).ravel()]
    while len(nodes[-1]):
        above = parents[nodes[-1]]
        rows.append(rows[-1][above >= 0])
        nodes.append(above[above >= 0])
    shape = len(leaves), len(parents)
    return indicator_matrix(np.concatenate(rows), np.concatenate(nodes), shape, np.intp)


def indicator_matrix(rows: Longs, columns: Longs, shape: tuple[int, int], dtype: type) -> Any:
    """A sparse matrix with 1 at these places, of the kind that scikit-learn is set to return."""
    kind = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
    # Many of scikit-learn's models refuse 64-bit indices.
    index = np.int32 if max(len(rows), *shape) < 2**31 else np.int64
    return kind((np.ones(len(rows), dtype), (rows.astype(index), columns.astype(index))), shape)


def _parents(forest: Forest) -> NDArray[np.int64]:
    """The parent of each node of the whole forest, or -1 for a root."""
    branches = np.flatnonzero(forest.routing().feature != LEAF)
    is_child = np.ones(len(forest.nodes), bool)
    is_child[forest.node_starts[:-1]] = False
    # Level by level, children come in pairs and in the order of their parents.
    parents = np.full(len(forest.nodes), -1)
    parents[is_child] = np.repeat(branches, 2)
    return parents
