import tracemalloc
from itertools import pairwise

import numpy as np
import pytest

from dendrum.model.trees.builder import join
from tests.engine.growers import assert_same_trees, grow


@pytest.fixture(scope="module")
def forest():
    random = np.random.default_rng(0)
    X = np.c_[random.random(200), random.integers(4, size=200)]
    return grow(X, random.integers(5, size=200), "gini", "histogram", n_levels=[0, 4], n_trees=400)


@pytest.mark.parametrize("edges", [[0, 400], [0, 1, 400], [0, 399, 400], range(0, 401, 20)])
def test_joined_parts_are_the_whole_and_take_little_more_memory(forest, edges):
    parts = [forest.select(start, stop) for start, stop in pairwise(edges)]
    tracemalloc.start()
    joined = join(parts, 400)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_same_trees(joined, forest)
    for name in ("node_starts", "payload_starts", "positions"):
        np.testing.assert_array_equal(getattr(joined, name), getattr(forest, name))
    assert peak < 2 * sum(array.nbytes for array in (forest.nodes, *forest.packed))
