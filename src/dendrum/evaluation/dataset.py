"""The rows that a model is fitted to or tested on, and where they came from."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from dendrum._arrays import Bools, Floats, Longs
from dendrum.evaluation.tasks.base import Predictions
from dendrum.schema.notices import Notice


@dataclass(frozen=True)
class Origin:
    """What a summary or a report tells of some rows, beside their figures.

    ``noun`` is what a row's place is called. ``roles`` has the columns that play a part, such as
    "target" or "weights". ``ignored`` has the reason for each column that the model doesn't see,
    and ``dropped`` counts the rows that were left out, by reason.
    """

    name: str = ""
    noun: str = "row"
    roles: dict[str, str] = field(default_factory=dict)
    task_reason: str = ""
    ignored: dict[str, str] = field(default_factory=dict)
    dropped: dict[str, int] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()


@dataclass(frozen=True, eq=False)
class Dataset:
    """A model's columns ``X``, and the ``truth`` about their rows, which holds no predictions.

    Attributes
    ----------
    places
        Each row's line or position, by which a report points to it.
    weights, groups
        As a model's ``fit`` takes them.
    times
        The dates or numbers that order the rows, if they are to be tested on later rows.
    unused
        Columns that the model doesn't see, but that may tie rows together.
    ids
        Columns that the user wants shown beside a row.
    by
        A column whose slices are to be scored apart.
    cells
        If these are the cases of a table of counts, the row of that table which each came from.
    """

    X: pd.DataFrame
    truth: Predictions
    places: NDArray[Any]
    origin: Origin = field(default_factory=Origin)
    weights: Floats | None = None
    groups: NDArray[Any] | None = None
    times: pd.Series | None = None
    unused: pd.DataFrame | None = None
    ids: pd.DataFrame | None = None
    by: pd.Series | None = None
    cells: Longs | None = None

    def __len__(self) -> int:
        return len(self.truth)

    @property
    def n_rows(self) -> int:
        """The number of rows that have any weight."""
        return int(np.count_nonzero(self.truth.weights))

    def take(self, rows: NDArray[Any]) -> Self:
        """Some of the rows."""
        taken: dict[str, Any] = {"truth": self.truth.take(rows)}
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                taken[name] = value[rows]
            elif isinstance(value, pd.DataFrame | pd.Series):
                taken[name] = value.iloc[rows]
        return replace(self, **taken)

    def grouped(self, groups: NDArray[Any]) -> Self:
        """The same rows, with each group to be tested as a whole."""
        return replace(self, groups=groups, truth=replace(self.truth, groups=groups))

    def apart_from(self, tested: NDArray[Any], rows: Bools) -> Bools:
        """Some rows, less those that share a group with a ``tested`` one."""
        return rows if self.groups is None else rows & ~np.isin(self.groups, self.groups[tested])

    def fit_arguments(self) -> dict[str, Any]:
        """The keywords of a model's ``fit``, apart from ``X``."""
        given = {"sample_weight": self.weights, "groups": self.groups}
        return self.truth.fit_arguments() | {k: v for k, v in given.items() if v is not None}


def in_one_zone(values: pd.Series) -> pd.Series:
    """Times of several zones, which pandas holds as objects, in UTC. Anything else is unchanged."""
    return pd.to_datetime(values, utc=True) if infer_dtype(values) == "datetime" else values


def as_numbers(values: pd.Series) -> Floats:
    """A column of numbers or dates as floats. A date is seconds since 1970, and a gap is NaN."""
    if values.dtype.kind == "M":
        values = values - pd.Timestamp(0, unit="s", tz=values.dt.tz)
    if values.dtype.kind == "m":
        values = values.dt.total_seconds()
    return values.to_numpy(np.float64, na_value=np.nan)


def with_column(X: pd.DataFrame, position: int, cells: pd.Series) -> pd.DataFrame:
    """A copy of a frame, with other cells in one column."""
    altered = X.copy(deep=False)
    altered.isetitem(position, cells.array)
    return altered
