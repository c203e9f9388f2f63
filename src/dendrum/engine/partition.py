"""Sending a node's rows to its children."""

import numpy as np

from dendrum._jit import inline
from dendrum.engine.gathering import gather_all
from dendrum.engine.nodes import ANY_VALUE, Ints
from dendrum.engine.splitting import Split, Splitter


@inline
def partition(splitter: Splitter, split: Split, rows: Ints, spare: Ints) -> tuple[int, float]:
    """Put the left rows first. Return how many they are, and the split's threshold."""
    ladder, codes = splitter.ladder, splitter.codes[: len(rows)]
    first = ladder.starts[split.feature]
    missing = np.int32(ladder.starts[split.feature + 1] - first)
    gather_all(splitter.table, split.feature, rows, codes)
    if split.cut.missing_left:
        for i in range(len(codes)):
            codes[i] = np.int32(-1) if codes[i] == missing else codes[i]
    cut = np.int32(min(split.code, missing - 1))

    # Each row is written to both sides and counted on one, so there is no branch to mispredict.
    # Both sides stay in order, which keeps later reads of a column moving forwards in memory.
    n_left = n_right = 0
    for i in range(len(rows)):
        rows[n_left] = spare[n_right] = rows[i]
        n_left += codes[i] <= cut
        n_right += codes[i] > cut
    for i in range(n_right):
        rows[n_left + i] = spare[i]

    below, above = np.int32(0), missing
    for i in range(len(codes)):
        below = max(below, codes[i] if codes[i] <= cut else np.int32(0))
        above = min(above, codes[i] if codes[i] > cut else missing)
    if above == missing:
        return n_left, ANY_VALUE
    if not np.isnan(split.threshold):
        return n_left, split.threshold
    return n_left, _midway(ladder.highs[first + below], ladder.lows[first + above])


@inline
def _midway(low: float, high: float) -> float:
    # Halving first can't overflow, and neighbouring floats have nothing between them.
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low
