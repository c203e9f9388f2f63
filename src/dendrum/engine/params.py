"""What a caller asks of the trees, and the same in the form that kernels take."""

from dataclasses import dataclass
from typing import NamedTuple

SEARCHES = ("histogram", "exact", "random")
HISTOGRAM, EXACT, RANDOM = range(3)

_NO_LIMIT = 2**31


@dataclass(frozen=True)
class TreeParams:
    """How to grow each tree. The caller has checked every value and turned fractions to counts.

    Attributes
    ----------
    criterion
        A key of `CRITERIA`.
    search
        One of `SEARCHES`.
    monotonic
        -1, 0 or 1 for each feature. With two classes it binds the share of the second.
    scatter_rare_levels
        Whether a level's position is random as far as its mean is in doubt, as an ensemble needs.
    output_scales
        What a regression's outputs are multiplied by to choose splits. Leaves keep their units.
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
    scatter_rare_levels: bool = False
    output_scales: tuple[float, ...] | None = None

    @property
    def needs_gain(self) -> bool:
        """Whether anything depends on how much a split gains, and not only on which is best."""
        return bool(self.max_leaves or self.ccp_alpha or self.min_impurity_decrease)


class KernelParams(NamedTuple):
    """`TreeParams` as plain numbers. Weights and gains are shares of a tree's total weight.

    A node's weights may take up ``weight_bits`` bits.
    """

    search: int
    max_features: int
    max_depth: int
    min_rows_split: int
    min_rows_leaf: int
    min_weight_leaf: float
    min_gain: float
    max_leaves: int
    ccp_alpha: float
    weight_bits: int


def kernel_params(params: TreeParams, weight_bits: int) -> KernelParams:
    """The parameters in the form that kernels take."""
    return KernelParams(
        SEARCHES.index(params.search),
        min(params.max_features, _NO_LIMIT),
        min(params.max_depth or _NO_LIMIT, _NO_LIMIT),
        min(max(params.min_rows_split, 2 * params.min_rows_leaf), _NO_LIMIT),
        min(params.min_rows_leaf, _NO_LIMIT),
        float(params.min_weight_fraction_leaf),
        float(params.min_impurity_decrease),
        min(params.max_leaves or 0, _NO_LIMIT),
        float(params.ccp_alpha),
        weight_bits,
    )
