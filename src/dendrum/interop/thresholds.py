"""What a tree of float32 thresholds can say of one of ours, and what it can't."""

from typing import NamedTuple

import numpy as np

from dendrum._arrays import Floats
from dendrum.model.trees.forest import ANY_VALUE, LEAF, Forest
from dendrum.schema.columns import Column
from dendrum.schema.float32 import BLURRED, DECIMAL, FIRST_GAP, FLOAT32, Precision
from dendrum.schema.naming import listing
from dendrum.schema.schema import Schema

_LARGEST = float(np.finfo(np.float32).max)


class Obstacles(NamedTuple):
    """The columns that such a tree gets wrong, listed for a message. Each is "" if there are none.

    It can't read the ``coded`` ones at all: categories, dates, durations, and numbers with a unit
    or a marker for missing values. It rounds the ``blurred`` ones so much that rows change sides.
    """

    coded: str
    blurred: str

    def explain(self, counterparts: str) -> str:
        """Why the thresholds would mislead and what to do instead, or "" if they wouldn't."""
        if self.coded:
            return (
                "scikit-learn's trees have thresholds on plain numbers, so they can't express the "
                f"splits of {self.coded} (categories, times, units or marked gaps). {counterparts} "
                "Or fit on plain numbers, with a one-hot coded column for each level."
            )
        if self.blurred:
            return (
                "scikit-learn's trees and their tools compare in float32, which is too coarse for "
                f"the cuts of {self.blurred}. {counterparts} Or round the column as scikit-learn "
                "does, by fitting on it as float32."
            )
        return ""


def find_obstacles(forest: Forest, schema: Schema) -> Obstacles:
    """What keeps the splits of some trees from being written as float32 thresholds."""
    feature, threshold, _ = forest.routing()
    used = np.unique(schema.owners[feature[feature != LEAF]])
    coded = [at for at in used.tolist() if not _is_plain(schema.columns[at])]
    # Where the fit didn't look at the values, as in format 1, large thresholds are the only sign.
    limit = FIRST_GAP if schema.precision is None else _LARGEST
    large = schema.owners[feature[(abs(threshold) >= limit) & (threshold != ANY_VALUE)]]
    blurred = np.union1d(used[precision_of(schema)[used] == BLURRED], large).tolist()

    def names(features: list[int]) -> str:
        return listing(repr(schema.display_names[at]) for at in features)

    return Obstacles(names(coded), names(blurred))


def _is_plain(column: Column) -> bool:
    # A tool would read a duration as ticks of any unit, a marker as a number, and 1.200 as 1.2.
    form = column.cell_format
    is_odd = form.time or form.missing or form.unit or form.decimal == ","
    return column.kind == "numeric" and not is_odd


def precision_of(schema: Schema) -> Precision:
    """Each column's precision. Where that isn't known, short decimals are the likeliest."""
    if schema.precision is None:
        return np.full(len(schema.owners), DECIMAL, np.int8)
    return schema.precision


def round_for_float32(thresholds: Floats, precision: Precision) -> Floats:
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
    meant[precision == DECIMAL] = nearest[precision == DECIMAL].astype(str).astype(np.float64)
    goes_left = meant <= thresholds
    # shap may round the threshold too, so it must lie nearer to the float32 before.
    below = np.nextafter((tied + np.nextafter(nearest, np.float32(-np.inf))) / 2, -np.inf)
    moved = np.where(goes_left, np.maximum(thresholds, tied), below)
    return np.where(np.isfinite(tied), moved, thresholds)
