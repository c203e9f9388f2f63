"""The periods of a table in time."""

import numpy as np
import pandas as pd

from dendrum._arrays import Floats, Longs
from dendrum.evaluation.dataset import as_numbers
from dendrum.evaluation.words import amount, moment


def deal_periods(times: Floats, n_periods: int, share: float = 0.5) -> Longs:
    """Each row's fold: the latest ``share`` of the rows is cut into periods of like size.

    The earlier rows are never tested, and get -1. Rows of the same time stay together, so there may
    be fewer periods than asked. There must be at least two different times.
    """
    distinct, sizes = np.unique(times, return_counts=True)
    before = sizes.cumsum()[:-1]
    wanted = len(times) * np.linspace(1 - share, 1, min(n_periods, len(times)), endpoint=False)
    nearest = np.interp(wanted, before, np.arange(len(before))).round().astype(np.intp)
    return np.searchsorted(distinct[np.unique(nearest) + 1], times, side="right") - 1


def describe_times(times: pd.Series, rows: Longs) -> tuple[str, str]:
    """The first and the last of some rows' dates or numbers, as people read them."""
    numbers = as_numbers(times)
    is_brief = bool(np.nanmax(numbers) - np.nanmin(numbers) < 5 * 86_400)

    def describe(value: float) -> str:
        if times.dtype.kind == "M":
            return moment(value, with_time=is_brief)
        return amount(value, 10).replace(",", "", int(abs(value) < 1e4))

    return describe(numbers[rows].min()), describe(numbers[rows].max())
