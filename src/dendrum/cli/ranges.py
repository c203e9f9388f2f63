"""The training range of the columns that matter, and the notice of new rows outside it.

A tree answers for any value beyond its training rows as it does for the last of them, so it can't
follow a trend. ``fit`` keeps the ranges in the notes of the model file.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from dendrum.evaluation.dataset import as_numbers
from dendrum.evaluation.fitting import Study
from dendrum.evaluation.recipe import LINEAR
from dendrum.evaluation.words import amount, count, moment, percent
from dendrum.tables.options import quote

# A column matters if it has this share of the importance.
_MATTERS = 0.02
# Of rows like the training rows, about 2 in as many as there were fall outside by chance.
_MANY, _TIMES_CHANCE = 0.05, 3


def training_ranges(study: Study) -> dict[str, Any]:
    """The number of training rows, and the ends of each number or date that the trees rely on."""
    from dendrum.evaluation.report.columns import importance

    dataset = study.dataset
    if study.recipe.name in LINEAR or not dataset.is_whole:
        return {}
    random = np.random.default_rng(study.recipe.seed)
    ends = {}
    for column in importance(study, random, quick=True).columns:
        values = dataset.X.iloc[:, column.position]
        if column.is_clear and column.share >= _MATTERS and values.dtype.kind in "iufM":
            numbers = as_numbers(values)
            ends[str(values.name)] = [float(np.nanmin(numbers)), float(np.nanmax(numbers))]
    return {"rows": len(dataset), "ends": ends}


class RangeWatch:
    """Counts the new rows that lie outside `training_ranges`, a batch at a time."""

    def __init__(self, ranges: dict[str, Any]) -> None:
        self._ends: dict[str, list[float]] = ranges.get("ends", {})
        self._many = max(_MANY, _TIMES_CHANCE * 2 / ranges.get("rows", 1))
        self._outside, self._dates, self._n_rows = Counter[str](), set[str](), 0

    def add(self, frame: pd.DataFrame) -> None:
        """Count the rows of a batch."""
        self._n_rows += len(frame)
        for name, (low, high) in self._ends.items():
            values = as_numbers(frame[name])
            self._outside[name] += int(np.count_nonzero((values < low) | (values > high)))
            if frame[name].dtype.kind == "M":
                self._dates.add(name)

    def notices(self) -> Iterator[str]:
        """A notice for each column in which many rows lay outside. The first says what follows."""
        reason = (
            " The model relies on that column, and trees can't extrapolate: they treat such values "
            "like the nearest end of the range, so those predictions may be less reliable than "
            "they look."
        )
        for name, n_outside in (+self._outside).most_common():
            if (share := n_outside / self._n_rows) >= self._many:
                low, high = (
                    moment(end, with_time=False) if name in self._dates else amount(end, 6)
                    for end in self._ends[name]
                )
                yield (
                    f"In {count(n_outside, 'row')} ({percent(share, 0)}), {quote(name)} is outside "
                    f"its training range, {low} to {high}.{reason}"
                )
                reason = ""
