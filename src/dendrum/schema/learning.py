"""Learning what one column of a training table is: its kind, its levels and its spelling."""

from dataclasses import replace

import numpy as np

from dendrum.schema.cell_formats import PLAIN, USUAL_LAST_YEAR, CellFormat, last_year_for
from dendrum.schema.columns import Column, marker_instants, to_codes, to_numbers
from dendrum.schema.levels import LevelFinder
from dendrum.schema.limits import MAX_LEVELS, check_limit
from dendrum.schema.matrices import Matrix
from dendrum.schema.naming import naming_errors
from dendrum.schema.sources import Source
from dendrum.schema.vectors import Vector, find_levels, holds, infer_kind, to_factor


def learn_column(
    source: Source, position: int, mask: list[bool] | None, advice: str
) -> tuple[Column, np.ndarray]:
    """A column and its numbers. ``mask`` has the user's choice of categories, if there is one."""
    name = None if source.labels is None else source.labels[position]
    with naming_errors(name, position):
        vector = source.vector(position)
        if mask is None and name is not None:
            kind = infer_kind(vector)
        elif mask is not None and mask[position]:
            kind = "categorical"
        else:
            kind = "datetime" if holds(vector, dates=True) else "numeric"
        if kind == "categorical":
            return _learn_category(name, vector)
    with naming_errors(name, position, f" {advice}"):
        values = to_numbers(vector, dates=kind == "datetime").values
    cell_format = PLAIN
    if kind == "datetime":
        cell_format = CellFormat(last_year=_find_last_year(values))
    elif holds(vector, dates=False):
        cell_format = CellFormat(time="seconds")
    return Column(name, kind, cell_format=cell_format), values


def _learn_category(name: str | None, vector: Vector) -> tuple[Column, np.ndarray]:
    factor = to_factor(vector)
    levels = find_levels(factor)
    check_limit("It", len(levels), "levels", MAX_LEVELS)
    codes = to_codes(factor, LevelFinder(levels, exact=True)).values
    return Column(name, "categorical", levels, factor.ordered), codes


def _find_last_year(seconds: np.ndarray) -> int:
    ends = np.array([np.fmin.reduce(seconds), np.fmax.reduce(seconds)])
    if np.isnan(ends).any():
        return USUAL_LAST_YEAR
    earliest, latest = ends.astype("M8[s]").astype("M8[Y]").astype(np.int64) + 1970
    return last_year_for(int(earliest), int(latest))


def adopt_cell_format(
    column: Column, cell_format: CellFormat, matrix: Matrix, position: int
) -> Column:
    """Give a column the rules by which `read_table` read it, where they still fit its values."""
    if column.cell_format.time:
        cell_format = cell_format._replace(time=column.cell_format.time, unit="")
    if cell_format.last_year == USUAL_LAST_YEAR:
        cell_format = cell_format._replace(last_year=column.cell_format.last_year)
    if cell_format.missing and column.kind != "categorical" and isinstance(matrix, np.ndarray):
        markers = cell_format.marker_numbers
        markers = marker_instants(cell_format) if column.kind == "datetime" else markers
        if np.isin(matrix[:, position], markers).any():
            # The user has put the marker back, as with fillna(-999), so it is a value now.
            cell_format = cell_format._replace(missing=())
    return replace(column, cell_format=cell_format)
