"""Packed statistics say what the plain ones do, in less memory."""

import numpy as np
import pytest

from dendrum.model.trees.builder import join
from dendrum.model.trees.statistics import narrow, pack_statistics
from tests.engine.growers import assert_same_trees, grow


def make_forest(n_values, n_outputs=1, weights=None, n_rows=300, **settings):
    random = np.random.default_rng(0)
    X = random.integers(40, size=(n_rows, 3)) * 1.0
    y = random.integers(n_values or 10**6, size=(n_rows, n_outputs))
    criterion = "gini" if n_values else "squared_error"
    return grow(X, y, criterion, "histogram", weights, n_trees=8, **settings)


@pytest.mark.parametrize("n_values", [0, 1, 2, 5])
@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("min_rows", [1, 3, 100])
def test_unpacking_packing_and_selecting_lose_nothing(n_values, n_outputs, min_rows):
    forest = make_forest(n_values, n_outputs, min_rows_leaf=min_rows)
    again = pack_statistics(forest.statistics, forest.n_classes)
    for ours, theirs in zip(again, forest.packed, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert_same_trees(join([forest.select(tree, tree + 1) for tree in range(8)], 8), forest)


@pytest.mark.parametrize("n_values", [0, 2, 26])
def test_a_full_depth_forest_keeps_at_most_26_bytes_a_node(n_values):
    forest = make_forest(n_values, n_rows=3000)
    assert sum(part.nbytes for part in (forest.nodes, *forest.packed)) <= 26 * len(forest.nodes)


def test_joining_widens_the_types_that_need_it():
    light, heavy = make_forest(2), make_forest(2, weights=np.linspace(0.5, 1e7, 300))
    joined = join([light, heavy], 16)
    assert_same_trees(joined.select(0, 8), light)
    assert_same_trees(joined.select(8, 16), heavy)


@pytest.mark.parametrize(
    ("largest", "dtype"), [(254, "u1"), (255, "u2"), (1e9, "u4"), (1.5, "f8"), (1e300, "f8")]
)
def test_numbers_are_narrowed_only_as_far_as_they_stay_exact(largest, dtype):
    narrowed = narrow(np.array([0.0, 1, largest]))
    assert (narrowed.dtype, narrowed.tolist()) == (np.dtype(dtype), [0, 1, largest])
