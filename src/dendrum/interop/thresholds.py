"""What a tree of float32 thresholds can say of one of ours, and what it can't."""

from typing import NamedTuple

import numpy as np

from dendrum._arrays import Floats
from dendrum.interop.private import loaded_tree_class
from dendrum.model.tree_view import UNDEFINED, TreeView
from dendrum.model.trees.forest import ANY_VALUE, LEAF, Forest
from dendrum.schema.float32 import BLURRED, DECIMAL, FIRST_GAP, FLOAT32, shortest_decimal
from dendrum.schema.naming import listing
from dendrum.schema.schema import Column, Schema

_LARGEST = float(np.finfo(np.float32).max)


class Obstacles(NamedTuple):
    """The columns that such a tree gets wrong, listed for a message. Each is "" if there are none.

    It can't read the ``coded`` ones at all: categories, dates, durations, and numbers with a marker
    for missing values. It rounds the ``blurred`` ones so much that rows change sides.
    """

    coded: str
    blurred: str


def find_obstacles(forest: Forest, schema: Schema) -> Obstacles:
    """What keeps some trees from being written with float32 thresholds.

    If they split one such column then all are listed, so that the trees of a forest agree.
    """
    feature, threshold, _ = forest.routing()
    used = set(np.unique(feature[feature != LEAF]).tolist())
    coded = {at for at, column in enumerate(schema.columns) if not _is_plain(column)}
    # Where the fit didn't look at the values, as in format 1, large thresholds are the only sign.
    limit = FIRST_GAP if schema.precision is None else _LARGEST
    large = feature[(abs(threshold) >= limit) & (threshold != ANY_VALUE)]
    blurred = {*np.flatnonzero(_precision(schema) == BLURRED).tolist(), *np.unique(large).tolist()}

    def names(features: set[int]) -> str:
        shown = sorted(features) if features & used else []
        return listing(repr(schema.display_names[at]) for at in shown)

    return Obstacles(names(coded), names(blurred))


def _is_plain(column: Column) -> bool:
    # A tool would read a duration as ticks of any unit, and a marker as a number.
    return column.kind == "numeric" and not (column.cell_format.time or column.cell_format.missing)


def _precision(schema: Schema) -> np.ndarray:
    return schema.precision.codes if schema.precision else np.full(len(schema.columns), DECIMAL)


def round_for_float32(thresholds: Floats, precision: np.ndarray) -> Floats:
    """Thresholds that send a number rounded to float32 where ours send the number itself.

    A cut between 0.1 and 0.3 lies at 0.2, and a new row with 0.2 goes left. In float32 that row
    has 0.200000003, so the threshold must rise to just that. Only the float32 nearest to a
    threshold is in doubt, and the ``precision`` of the column says what it stands for: itself, its
    shortest decimal, or in a column of long numbers the value halfway, which goes left.
    """
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
    tied = nearest.astype(np.float64)
    meant = np.where(precision == FLOAT32, tied, thresholds)
    meant[precision == DECIMAL] = shortest_decimal(nearest[precision == DECIMAL])
    goes_left = meant <= thresholds
    # shap may round the threshold too, so it must lie nearer to the float32 before.
    below = np.nextafter((tied + np.nextafter(nearest, np.float32(-np.inf))) / 2, -np.inf)
    moved = np.where(goes_left, np.maximum(thresholds, tied), below)
    return np.where(np.isfinite(tied), moved, thresholds)


class Float32View(TreeView):
    """A ``tree_`` for tools that round the rows to float32, as scikit-learn does."""

    def __init__(self, forest: Forest, schema: Schema) -> None:
        super().__init__(forest, schema)
        # Rounding can't save a blurred column, and Treelite's float64 gets it right as it is.
        precision = _precision(schema)[np.maximum(self.feature, 0)]
        movable = (self.feature != UNDEFINED) & (precision != BLURRED)
        thresholds = self.threshold.copy()
        thresholds[movable] = round_for_float32(thresholds[movable], precision[movable])
        vars(self)["threshold"] = thresholds

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        # shap asks `isinstance`, and then reads only the arrays. Cython classes have no `register`.
        return loaded_tree_class() or Float32View
