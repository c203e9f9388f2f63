"""The scores and error rates of the rows that share a value, such as an age group."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dendrum.evaluation.dataset import in_one_zone
from dendrum.evaluation.metrics import Metric
from dendrum.evaluation.tasks.base import Estimate, Predictions, Table
from dendrum.evaluation.words import amount, count, named

MISSING = "(missing)"
# Numbers or dates with more values than this are cut into quarters.
_MANY_VALUES = 30
_MOST_SLICES = 200


class Slice(NamedTuple):
    """A value, the number of its rows, and an estimate of each metric on them."""

    value: Any
    n_rows: int
    estimates: list[Estimate]


class Slices(NamedTuple):
    """The slices of the rows by a ``column``."""

    column: str
    metrics: list[Metric]
    slices: list[Slice]

    def frame(self) -> pd.DataFrame:
        """A row for each slice. Each metric has a column, and two for the ends of its interval."""
        names = [one.name + end for one in self.metrics for end in ("", "_low", "_high")]
        rows = [[one.n_rows, *np.ravel(one.estimates)] for one in self.slices]
        index = pd.Index([one.value for one in self.slices], name=self.column)
        return pd.DataFrame(rows, index, ["rows", *names])

    def table(self) -> Table:
        """The figures in words, each with its interval in brackets."""
        rows = [
            [str(value), f"{n_rows:,}", *map(_show, self.metrics, estimates)]
            for value, n_rows, estimates in self.slices
        ]
        return [[self.column, "Rows", *(one.title for one in self.metrics)], *rows]

    def gaps(self) -> list[str]:
        """A sentence for each metric on which two slices lie further apart than luck explains."""
        found = []
        # Among many slices, some two would lie apart by chance at the usual confidence.
        stretch = max(1.0, np.sqrt(np.log(len(self.slices))) / 1.1)
        for at, metric in enumerate(self.metrics):
            known = [one for one in self.slices if np.isfinite(one.estimates[at]).all()]
            if len(known) < 2:
                continue
            values, lows, highs = np.array([one.estimates[at] for one in known]).T
            lows, highs = (values + stretch * (end - values) for end in (lows, highs))
            if lows[upper := lows.argmax()] > highs[lower := highs.argmin()]:
                found.append(
                    f"{metric.title}: {metric.show(values[upper])} where {named(self.column)} is "
                    f"{named(known[upper].value)}, and {metric.show(values[lower])} where it is "
                    f"{named(known[lower].value)}."
                )
        return found


def _show(metric: Metric, estimate: Estimate) -> str:
    value, low, high = map(metric.show, estimate)
    return f"{value} ({low} to {high})" if np.isfinite(estimate).all() else value


def find_slices(predictions: Predictions, by: pd.Series, many: int = _MANY_VALUES) -> Slices:
    """Score the rows of each value. ``by`` has a cell for each row, and the column's name."""
    codes, values = cut_slices(by, many).factorize(sort=True)
    slices = []
    for code, value in [*enumerate(values), (-1, MISSING)]:
        if len(own := predictions.take(np.flatnonzero(codes == code))):
            estimates = [rows.estimate(metric) for metric, rows in own.slice_figures().items()]
            slices.append(Slice(value, len(own), estimates))
    return Slices(str(by.name), list(predictions.slice_figures()), slices)


def cut_slices(by: pd.Series, many: int = _MANY_VALUES) -> pd.Series:
    """The name of each row's slice. A column that would make too many is refused."""
    names = _in_quarters(in_one_zone(by), many).rename(by.name)
    if (n_slices := names.nunique()) > _MOST_SLICES:
        raise ValueError(
            f"{named(by.name)} has {count(n_slices, 'value')}, and there can be at most "
            f"{_MOST_SLICES} slices. Choose a column with fewer, or put its values in groups."
        )
    return names


def _in_quarters(cells: pd.Series, many: int) -> pd.Series:
    if cells.dtype.kind not in "iufM" or cells.nunique() <= many:
        return cells
    is_date, cells = cells.dtype.kind == "M", cells.reset_index(drop=True)
    cells = cells.dt.tz_localize(None) if is_date else cells
    ends = cells.quantile([0.25, 0.5, 0.75, 1], interpolation="lower").unique()
    codes = np.where(cells.isna(), -1, sum((cells > end).fillna(False).astype(int) for end in ends))
    starts = [cells.min(), *(cells[cells > low].min() for low, _ in pairwise(ends))]
    labels = [
        " to ".join(dict.fromkeys(str(end) if is_date else amount(end, 6) for end in pair))
        for pair in zip(starts, ends, strict=True)
    ]
    labels = [label.replace(" 00:00:00", "") for label in labels]
    return pd.Series(pd.Categorical.from_codes(codes, labels, ordered=True))
