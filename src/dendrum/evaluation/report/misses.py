"""The rows that a model got most wrong."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dendrum.evaluation.evaluation import Evaluation
from dendrum.evaluation.models import schema_of
from dendrum.evaluation.words import amount, moment

_WORST_ROWS = 10


class Miss(NamedTuple):
    """A row's place, what was true and what was said of it, and some of its cells."""

    place: Any
    figures: dict[str, str]
    cells: dict[str, str]


def worst_misses(evaluation: Evaluation, positions: list[int]) -> list[Miss] | None:
    """The worst rows, with the user's IDs and some columns. None if the task has no such rows."""
    rows, data = evaluation.validation.rows, evaluation.validation.data
    if (sizes := evaluation.predictions.miss_sizes) is None:
        return None
    order = np.flatnonzero(sizes >= 0)[np.argsort(-sizes[sizes >= 0], kind="stable")]
    if data.cells is not None:
        order = order[~pd.Index(data.cells[rows[order]]).duplicated()]
    names = schema_of(evaluation.model).display_names
    shown = {} if data.ids is None else dict(data.ids.items())
    shown |= {names[at]: data.X.iloc[:, at] for at in positions}
    return [
        Miss(
            data.places[rows[at]],
            evaluation.predictions.describe_miss(at),
            {str(name): _cell(cells.iloc[rows[at]]) for name, cells in shown.items()},
        )
        for at in order[:_WORST_ROWS]
    ]


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, pd.Timestamp):
        return moment(value.tz_localize(None).timestamp(), value != value.normalize())
    return amount(float(value), 6) if isinstance(value, float | np.floating) else str(value)
