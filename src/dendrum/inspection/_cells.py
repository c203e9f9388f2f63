"""Encoded cells as the user knows them: a category's labels, and dates in the place of seconds."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Floats
from dendrum.schema.schema import Column


def decode(cells: Floats, column: Column) -> NDArray[Any]:
    """A column of an encoded matrix as labels (None if missing), dates (NaT) or numbers (NaN)."""
    missing = np.isnan(cells)
    if column.kind == "categorical":
        labels = np.fromiter([*column.levels, None], object)
        return labels[np.where(missing, -1, cells).astype(np.intp)]
    if column.kind == "datetime":
        moments = np.round(np.where(missing, 0, cells) * 1e6).astype("datetime64[us]")
        return np.where(missing, np.datetime64("NaT", "us"), moments)
    return cells
