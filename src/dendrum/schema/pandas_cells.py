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
    names = index_cells(frame.columns)
    try:
        manager = frame._mgr  # noqa: SLF001
        blocks = [_row_reader(block.values.__class__)(block.values) for block in manager.blocks]
        places = zip(names, manager.blknos.tolist(), manager.blklocs.tolist(), strict=True)
        row = {name: blocks[block][place] for name, block, place in places}
    except (AttributeError, IndexError):
        return None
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


@cache
def _row_reader(kind: type) -> Callable[[Any], list[Any]]:
    """The quickest way to the cells of a block of one row. Each column of text is a block."""
    arrays = get_pandas().arrays
    if kind is np.ndarray:
        return lambda block: block.ravel().tolist()
    if issubclass(kind, arrays.ArrowStringArray):
        # The first chunk may be empty, and the caller then gives up.
        return lambda block: block._pa_array.chunk(0).to_pylist()  # noqa: SLF001
    if issubclass(kind, arrays.Categorical):
        return _category_cell
    return lambda block: array_cells(block if block.ndim == 1 else block[:, 0])


def _category_cell(block: Any) -> list[Any]:
    code, levels = block._ndarray.item(), block._dtype._categories._data  # noqa: SLF001
    if code < 0:
        return [None]
    text = getattr(levels, "_pa_array", None)
    return [levels[code] if text is None else text[code].as_py()]


def _category_cells(array: Any) -> list[Any]:
    levels, codes = array.dtype.categories.array, array.codes.tolist()
    if isinstance(levels, get_pandas().arrays.ArrowStringArray):
        text = levels.__arrow_array__()
        return [None if code < 0 else text[code].as_py() for code in codes]
    return [None if code < 0 else levels[code] for code in codes]
