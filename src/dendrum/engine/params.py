"""What a caller asks of the trees."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TreeParams:
    """How to grow each tree. The caller has checked every value and turned fractions to counts.

    Attributes
    ----------
    criterion
        "gini", "entropy", "squared_error", "poisson" or "absolute_error".
    search
        "histogram", "exact" or "random".
    monotonic
        -1, 0 or 1 for each feature. With two classes it binds the share of the second.
    balance_each_tree
        Whether the classes of each tree's own draw get equal weight.
    scatter_rare_levels
        Whether a category's rare levels take random positions, as an ensemble needs.
    """

    criterion: str
    search: str
    max_features: int
    max_depth: int | None = None
    min_rows_split: int = 2
    min_rows_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaves: int | None = None
    ccp_alpha: float = 0.0
    monotonic: tuple[int, ...] | None = None
    balance_each_tree: bool = False
    scatter_rare_levels: bool = False
