"""Which forests AutoForest grows. docs/benchmarks.md says how they were chosen and tested."""

import math
from typing import NamedTuple


class Plan(NamedTuple):
    """How to grow one member.

    Attributes
    ----------
    search
        "histogram" for a random forest, and "random" for extra trees.
    is_wide
        Whether it sees the added columns.
    feature_share, most_roots
        A node tries this share of the columns, but at most this many times their square root.
    max_samples
        The share of the rows that a tree takes, without replacement. None for the bootstrap.
    noisy_leaf
        The fewest rows in a leaf if the earlier members explain nothing. The more they explain,
        the smaller the leaves, since clean targets need no smoothing.
    prior
        Its weight in the blend, until the out-of-bag rows say otherwise.
    learns
        "targets", or the residuals of the "ridge", or those of the earlier members' "blend".
    """

    search: str
    is_wide: bool
    feature_share: float
    most_roots: float
    max_samples: float | None
    noisy_leaf: int
    n_trees: int
    prior: float
    learns: str = "targets"

    def max_features(self, n_features: int) -> int:
        """The number of columns that a node tries."""
        wanted = min(self.feature_share * n_features, self.most_roots * math.sqrt(n_features))
        return max(int(wanted), 1)

    def min_rows_leaf(self, unexplained: float) -> int:
        """The fewest rows in a leaf, given the share of the variance that is still unexplained."""
        return max(round(self.noisy_leaf * min(unexplained, 1)), 1)


CLASSIFIER: dict[int, tuple[Plan, ...]] = {
    1: (
        Plan("histogram", False, 1, 1, None, 1, 100, 0.5),
        Plan("random", True, 0.33, 4, 0.7, 1, 100, 0.5),
    ),
}
CLASSIFIER[2] = CLASSIFIER[1]
REGRESSOR: dict[int, tuple[Plan, ...]] = {
    1: (
        Plan("histogram", False, 1, 8, None, 1, 100, 0.5),
        Plan("random", True, 0.33, 4, 0.7, 1, 100, 0.5),
    ),
}
REGRESSOR[2] = (*REGRESSOR[1], Plan("histogram", True, 0.33, 4, None, 5, 100, 0.5, "blend"))
