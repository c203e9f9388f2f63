"""The periods of a table in time."""

import numpy as np
import pandas as pd

from dendrum._arrays import Longs
from dendrum.evaluation.dataset import as_numbers
from dendrum.evaluation.words import amount, moment


def describe_times(times: pd.Series, rows: Longs) -> tuple[str, str]:
    """The first and the last of some rows' dates or numbers, as people read them."""
    numbers = as_numbers(times.dt.tz_localize(None) if times.dtype.kind == "M" else times)
    is_brief = bool(np.nanmax(numbers) - np.nanmin(numbers) < 5 * 86_400)

    def describe(value: float) -> str:
        if times.dtype.kind == "M":
            return moment(value, with_time=is_brief)
        return amount(value, 10).replace(",", "", int(abs(value) < 1e4))

    return describe(numbers[rows].min()), describe(numbers[rows].max())
