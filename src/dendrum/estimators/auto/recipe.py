"""Which forests AutoForest grows. docs/benchmarks.md says how they were chosen and tested."""

import math
from typing import NamedTuple

# From this many rows on, a regression at effort 1 grows `LONG_REGRESSOR`.
LONG_TABLE = 6000
_MOST_SPLIT = 48


class MemberPlan(NamedTuple):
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
    noisy_split
        Likewise, the fewest rows in a node that is split, as a share of the table.
    learns
        "targets", or the residuals of the "ridge", or those of the earlier members' "blend".
        A member that corrects the blend comes last. Its weight is at most ``prior`` times the share
        of the variance that the blend explains, since noisy targets leave it only noise to learn.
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
    noisy_split: float = 0.0

    def max_features(self, n_features: int) -> int:
        """The number of columns that a node tries."""
        wanted = min(self.feature_share * n_features, self.most_roots * math.sqrt(n_features))
        return max(int(wanted), 1)

    def min_rows_leaf(self, unexplained: float) -> int:
        """The fewest rows in a leaf, given the share of the variance that is still unexplained."""
        if self.learns == "blend":
            # However small the residuals are, most of them is noise.
            return self.noisy_leaf
        return max(round(self.noisy_leaf * unexplained), 1)

    def min_rows_split(self, unexplained: float, n_rows: int) -> int:
        """The fewest rows in a node that is split."""
        return max(round(min(self.noisy_split * n_rows, _MOST_SPLIT) * math.sqrt(unexplained)), 2)


# A classifier's extra trees draw smooth boundaries. Its random forests find sharp thresholds, and
# steady the probabilities where the labels are noisy.
CLASSIFIER: dict[int, tuple[MemberPlan, ...]] = {
    1: (
        MemberPlan("random", False, 0.6, 3, 0.7, 1, 70, 0.25),
        MemberPlan("random", True, 1, 1, 0.8, 1, 80, 0.3),
        MemberPlan("histogram", False, 0.4, 2, None, 12, 50, 0.25),
        MemberPlan("histogram", True, 0.33, 2, None, 20, 50, 0.2),
    ),
    2: (
        MemberPlan("random", False, 0.6, 4, 0.7, 1, 130, 0.2),
        MemberPlan("random", True, 1, 1, 0.8, 1, 130, 0.2),
        MemberPlan("random", True, 0.33, 4, 0.7, 1, 100, 0.2),
        MemberPlan("histogram", False, 0.4, 3, None, 12, 120, 0.2),
        MemberPlan("histogram", True, 0.33, 3, None, 20, 100, 0.2),
    ),
}
# A text's score already ranks the rows well. Fully grown trees would blur that with their noise,
# and give most rows no vote at all for a rare class, so smoother trees come first.
TEXT_CLASSIFIER: dict[int, tuple[MemberPlan, ...]] = {
    effort: (
        MemberPlan("random", True, 0.6, 3, 0.7, 1, 50 * effort, 1.0, noisy_split=1 / 50),
        *(plan._replace(n_trees=plan.n_trees * 3 // 5) for plan in plans),
    )
    for effort, plans in CLASSIFIER.items()
}
# A table of counts with this many individuals to a row states each cell's rates. It has too few
# rows to learn a blend or a calibration from, so one plain forest reports them as they are.
WELL_COUNTED = 10
COUNTS_CLASSIFIER = (MemberPlan("histogram", False, 1, 8, None, 1, 250, 1.0),)
REGRESSOR: dict[int, tuple[MemberPlan, ...]] = {
    1: (
        MemberPlan("histogram", False, 1, 8, None, 1, 100, 0.35),
        MemberPlan("random", True, 0.33, 4, 0.7, 2, 100, 0.3, "ridge"),
        MemberPlan("histogram", False, 0.4, 4, None, 8, 100, 0.35, "ridge"),
    ),
    2: (
        MemberPlan("histogram", False, 1, 8, None, 1, 150, 0.3),
        MemberPlan("random", True, 0.33, 4, 0.7, 1, 100, 0.2),
        MemberPlan("random", True, 0.33, 4, 0.7, 5, 100, 0.2, "ridge"),
        MemberPlan("histogram", False, 0.4, 4, None, 8, 150, 0.3, "ridge"),
        MemberPlan("histogram", True, 0.33, 4, None, 5, 150, 0.8, "blend"),
    ),
}
# Trees that part every row of a long table are large, and most of their nodes hold noise. Fewer and
# smaller ones, with one step of boosting, are as accurate.
LONG_REGRESSOR = (
    MemberPlan("histogram", False, 1, 8, None, 1, 40, 0.35, noisy_split=1 / 400),
    MemberPlan("random", True, 0.33, 4, 0.7, 2, 40, 0.3, "ridge", 1 / 400),
    MemberPlan("histogram", False, 0.4, 4, None, 8, 40, 0.35, "ridge", 1 / 400),
    MemberPlan("histogram", True, 0.33, 4, None, 8, 40, 0.8, "blend", 1 / 400),
)
# For rates, the size of a leaf counts the rows that have an event, and the residuals of the ridge
# are the ratios of the rates to its own.
RATES: dict[int, tuple[MemberPlan, ...]] = {
    effort: (
        MemberPlan("histogram", False, 0.8, 7, None, 2, 60 * effort, 0.2),
        MemberPlan("random", True, 0.33, 4, 0.7, 4, 60 * effort, 0.2),
        MemberPlan("random", True, 0.33, 4, 0.7, 2, 60 * effort, 0.2, "ridge"),
        MemberPlan("histogram", False, 0.4, 4, None, 12, 60 * effort, 0.4, "ridge"),
    )
    for effort in (1, 2)
}
