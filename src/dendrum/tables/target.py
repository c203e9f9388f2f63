"""The column to predict: finding it, and reading it as labels or as amounts."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from dendrum._parameters import check_choice
from dendrum.schema.cell_formats import tidy
from dendrum.tables import ambiguities, kinds
from dendrum.tables.file_column import FileColumn
from dendrum.tables.kinds import read_values
from dendrum.tables.options import find_column, flag, kind_flag, quote


class Target(NamedTuple):
    """The column to predict, with its gaps, and the task that it sets and why."""

    name: str
    values: pd.Series
    task: str
    reason: str


def find_target(names: list[str], key: str | int, has_header: bool) -> str:
    """The name of the column that the user means."""
    try:
        return names[find_column(names, key)]
    except ValueError as error:
        if len(names) == 1:
            raise ValueError(
                f"{error} If the file has more than one, name the character between them with "
                "--separator (separator=)."
            ) from None
        if has_header:
            raise
        raise ValueError(
            f"{error} The file seems to have no header, so give a position, such as -1 for the "
            f"last column, or pass {flag('header', True)}."
        ) from None


def read_target(
    cells: FileColumn, kind: str, task: str | None, missing: Collection[str], notices: list[str]
) -> Target:
    """Read the target, and decide the task unless it is given."""
    if task is not None:
        check_choice("task", task, ("classification", "regression"))
    name = cells.name
    if kind == "text":
        raise ValueError(f"The target {quote(name)} can't be a dropped column, or one of lists.")
    if kind == "datetime":
        raise ValueError(
            f"The target {quote(name)} holds dates. "
            f"Choose another, or pass {kind_flag(name, 'categorical')} to treat it as labels."
        )
    if task == "regression" and kind == "categorical" and np.isnan(cells.numbers[0]).all():
        row = int(cells.numbers[1].argmax())
        raise ValueError(f"A regression needs numbers, but {quote(name)} has {cells.show(row)}.")
    values = read_values(cells, "numeric" if task == "regression" else kind, missing)
    if values.isna().all():
        raise ValueError(f"The target {quote(name)} has no values.")
    if values.dtype.kind == "m":
        values = pd.Series(cells.read("numeric"), name=name)
    if not task and kind == "numeric" and cells.cell_format.time:
        task, reason = "regression", "it holds times"
    else:
        task, reason = (task, "as asked") if task else kinds.find_task(values, kind)
    if task == "regression":
        notices.extend(ambiguities.kind_doubts(cells, values, "numeric"))
    else:
        values = _as_labels(cells, values, missing, notices)
    return Target(name, values, task, reason)


def _as_labels(
    cells: FileColumn, values: pd.Series, missing: Collection[str], notices: list[str]
) -> pd.Series:
    """Spell the classes as the file does, so that predictions can be set beside it."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        notices.extend(ambiguities.kind_doubts(cells, values, "categorical"))
        if not cells.is_boolean or cells.array.type == pa.bool_():
            return values
        spelt = {cell.lower() == "true": cell for cell in reversed(cells.sample)}
        return values.cat.rename_categories(spelt)
    nones = {"None", "none"}
    is_padded = any(cell[0] == "0" and cell[1:].isdigit() for cell in cells.sample)
    is_plain = not (is_padded or cells.cell_format.unit or cells.markers & nones)
    if is_plain and kinds.is_whole(values.dropna().to_numpy(float)):
        return values.astype("Int64" if values.isna().any() else np.int64)
    # Labels such as 0.5, 007, "3 stars" and None stay text.
    strays = cells.text.filter(cells.invalid("numeric")).unique().to_pylist()
    gaps = {"nan", *missing, *cells.markers, *map(tidy, strays)} - nones
    values = read_values(cells, "categorical", gaps)
    if "None" in values.cat.categories:
        notices.append(f"'None' is a label. If it means missing, pass {flag('missing', 'None')}.")
    return values
