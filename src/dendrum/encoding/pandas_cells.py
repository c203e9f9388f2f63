"""The cells of a small pandas table as Python values, in a few microseconds.

Each public way to a frame's row takes longer than a forest takes to predict it. So this module
reads the blocks in which pandas keeps its columns. Those are private, and if a version of pandas
lacks them, the public way is used.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from narwhals.dependencies import get_pandas


def frame_rows(frame: Any) -> list[Any]:
    """Every row of a data frame."""
    columns: list[Any] = [None] * frame.shape[1]
    try:
        for block in frame._mgr.blocks:  # noqa: SLF001
            values = block.values
            cells = [array_cells(values)] if values.ndim == 1 else map(array_cells, values)
            for place, column in zip(block.mgr_locs.as_array.tolist(), cells, strict=True):
                columns[place] = column
    except AttributeError:
        return frame.to_numpy(object).tolist()
    return list(zip(*columns, strict=True))


def only_row(frame: Any) -> dict[Any, Any] | None:
    """The cells of a frame by name, if it has exactly one row and no name twice."""
    if len(frame.index) != 1:
        return None
    places: list[int] = []
    cells: list[Any] = []
    try:
        for block in frame._mgr.blocks:  # noqa: SLF001
            values = block.values
            places += block.mgr_locs.as_array.tolist()
            cells += array_cells(values if values.ndim == 1 else values[:, 0])
    except AttributeError:
        return None
    names = index_cells(frame.columns)
    row = dict(zip(map(names.__getitem__, places), cells, strict=True))
    return row if len(row) == len(names) else None


def index_cells(index: Any) -> list[Any]:
    """The labels in an index."""
    return array_cells(index.array) if index.nlevels == 1 else index.tolist()


def array_cells(array: Any) -> list[Any]:
    """The values in a one-dimensional array of NumPy or pandas."""
    kind: type = type(array)
    return _reader(kind)(array)


@cache
def _reader(kind: type) -> Callable[[Any], list[Any]]:
    """The quickest way to the values of a type of array. pandas' own `tolist` is a Python loop."""
    arrays = get_pandas().arrays
    if issubclass(kind, arrays.ArrowStringArray):
        return lambda array: array.__arrow_array__().to_pylist()
    if issubclass(kind, arrays.Categorical):
        return _category_cells
    if kind is arrays.NumpyExtensionArray:
        return lambda array: np.asarray(array).tolist()
    return lambda array: array.tolist()


def _category_cells(array: Any) -> list[Any]:
    levels, codes = array.dtype.categories.array, array.codes.tolist()
    if isinstance(levels, get_pandas().arrays.ArrowStringArray):
        text = levels.__arrow_array__()
        return [None if code < 0 else text[code].as_py() for code in codes]
    return [None if code < 0 else levels[code] for code in codes]
