"""The rows of a file that a model learns from, and the part that each column plays."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dendrum.schema.schema import Matrix, Schema, learn_schema
from dendrum.schema.targets import encode_labels
from dendrum.tables.options import Options, kind_flag, quote
from dendrum.tables.target import Target
from dendrum.tables.training import TrainingTable, read_training


class Roles(NamedTuple):
    """What the user says of the columns, each by name or position."""

    target: str
    task: str | None = None
    weights: str | None = None
    groups: str | None = None
    time: str | None = None
    event: str | None = None


@dataclass
class Dataset:
    """A table less its rows with no target or no weight. ``dropped`` counts those by reason."""

    path: Path
    table: TrainingTable
    target: Target
    dropped: dict[str, int]
    weights_name: str | None = None
    groups_name: str | None = None
    time_name: str | None = None
    event_name: str | None = None
    # Of a table that stays on a cluster, only a sample is here.
    is_whole = True

    def __len__(self) -> int:
        return len(self.table.lines)

    @property
    def classify(self) -> bool:
        """Whether the target holds classes."""
        return self.target.task == "classification"

    @cached_property
    def X(self) -> pd.DataFrame:
        """The features."""
        return self.table.frame[list(self.table.features)]

    @cached_property
    def y(self) -> NDArray[Any]:
        """The labels or values to predict."""
        values = self.table.frame[self.target.name]
        if not self.classify:
            return values.to_numpy(np.float64)
        return values.to_numpy(np.int64 if values.dtype.kind == "i" else None)

    @cached_property
    def weights(self) -> NDArray[np.float64] | None:
        """How much each row counts."""
        name = self.weights_name
        return None if name is None else self.table.frame[name].to_numpy(np.float64)

    @cached_property
    def groups(self) -> NDArray[np.intp] | None:
        """Each row's group, numbered from 0."""
        name = self.groups_name
        return None if name is None else self.table.frame[name].factorize(sort=True)[0]

    def times_in(self, name: str) -> NDArray[np.float64]:
        """Each row's place in time by a column of dates or numbers."""
        return as_numbers(self.table.frame[name])

    def apart_from(self, tested: NDArray[Any], rows: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Some rows, less those that share a group with a ``tested`` one."""
        return rows if self.groups is None else rows & ~np.isin(self.groups, self.groups[tested])

    @property
    def classes(self) -> list[Any]:
        """The labels, in a model's order. A regression has none."""
        return self._coded[0]

    @property
    def targets(self) -> NDArray[Any]:
        """Each row's value, or the position of its class."""
        return self._coded[1]

    @cached_property
    def encoded(self) -> tuple[Schema, Matrix]:
        """The features as every model fitted to them sees them."""
        return learn_schema(self.X)

    @cached_property
    def _coded(self) -> tuple[list[Any], NDArray[Any]]:
        if not self.classify:
            return [], self.y
        classes, codes = encode_labels(self.y, len(self))
        return classes[0].tolist(), codes[:, 0]


def as_numbers(values: pd.Series) -> NDArray[np.float64]:
    """A column of numbers or dates as floats. A date is seconds since 1970, and a gap is NaN."""
    if values.dtype.kind == "M":
        values = values - pd.Timestamp(0, unit="s", tz=values.dt.tz)
    if values.dtype.kind == "m":
        values = values.dt.total_seconds()
    return values.to_numpy(np.float64, na_value=np.nan)


def read_dataset(path: Path, options: Options, roles: Roles) -> Dataset:
    """Read a file, and refuse it if there is nothing to learn."""
    if roles.weights is not None:
        options = replace(options, kinds={**options.kinds, roles.weights: "numeric"})
    table = read_training(path, options, roles.target, roles.task, roles.groups)
    assert table.target is not None
    time = None if roles.time is None else _find_time(table, roles.time, path, options)
    weights = _set_aside(table, roles.weights, "weights")
    groups = _set_aside(table, roles.groups, "groups")
    event = _set_aside(table, roles.event, "event")

    dropped = {"no target": _drop(table, table.target.values.isna())}
    if weights is not None:
        _require(table, weights, table.frame[weights] >= 0, "a weight of 0 or more")
        dropped["weight zero"] = _drop(table, table.frame[weights] == 0)
    if time is not None:
        dropped["no time"] = _drop(table, table.frame[time].isna())
    if groups is not None:
        _require(table, groups, table.frame[groups].notna(), "a group")
    if event is not None:
        _require(table, event, table.frame[event].notna(), "to say whether it had the event")
    dropped = {reason: count for reason, count in dropped.items() if count}
    dataset = Dataset(path, table, table.target, dropped, weights, groups, time, event)
    _check_learnable(dataset, roles)
    return dataset


def _set_aside(table: TrainingTable, key: str | None, role: str) -> str | None:
    if key is None:
        return None
    name = table.find(key)
    if name == table.habits["target"]:
        raise ValueError(f"The target {quote(name)} can't also be the --{role}.")
    table.features.pop(name, None)
    table.ignored[name] = f"used as {role}"
    return name


def _find_time(table: TrainingTable, key: str, path: Path, options: Options) -> str:
    """The column that orders the rows. It stays a feature, if it is one."""
    name = table.find(key)
    if name == table.habits["target"]:
        raise ValueError(f"The target {quote(name)} can't also be the --time.")
    if table.ignored.get(name) == "dropped on request":
        # A dropped column was left as text.
        kinds = {other: kind for other, kind in options.kinds.items() if table.find(other) != name}
        table.frame[name] = read_training(path, replace(options, kinds=kinds)).frame[name]
    values = table.frame[name]
    if values.nunique() > 1 and values.dtype.kind not in "iufMm":
        raise ValueError(
            f"--time needs dates or numbers, but {quote(name)} was read as text, such as "
            f"{quote(str(values.dropna().iloc[0]))}. If it holds dates or numbers, say so with "
            f"{kind_flag(name, 'datetime')} or {kind_flag(name, 'numeric')}."
        )
    if (n_times := values[table.frame[table.habits["target"]].notna()].nunique()) < 2:
        raise ValueError(_too_few_times(name, n_times))
    return name


def _too_few_times(name: str, n_times: int) -> str:
    return (
        f"The --time column {quote(name)} has {'only one value' if n_times else 'no values'}, so "
        "there are no later rows to test on. Name another column, or leave out --time."
    )


def _drop(table: TrainingTable, unwanted: pd.Series) -> int:
    if unwanted.any():
        table.frame, table.lines = table.frame[~unwanted], table.lines[~unwanted.to_numpy()]
    return int(unwanted.sum())


def _require(table: TrainingTable, name: str, valid: pd.Series, expected: str) -> None:
    if not valid.all():
        place = f"{table.noun} {table.lines[valid.to_numpy().argmin()]}"
        raise ValueError(f"Every row needs {expected}, but {quote(name)} has none on {place}.")


def _check_learnable(dataset: Dataset, roles: Roles) -> None:
    table, target = dataset.table, quote(dataset.target.name)
    if not table.features:
        reasons = ", ".join(f"{quote(name)}: {why}" for name, why in [*table.ignored.items()][:5])
        raise ValueError(
            f"No column is left to learn from ({reasons}). --numeric COLUMN or --categorical "
            "COLUMN keeps one."
            if reasons
            else f"The file has no column to learn from, only the target {target}."
        )
    if not len(dataset):
        raise ValueError("Every row with a target has a weight of zero.")
    if np.ptp(dataset.targets) == 0:
        raise ValueError(f"The target {target} has only one value, so there is nothing to learn.")
    if roles.task is None and len(dataset.classes) > max(0.8 * len(dataset), 20):
        raise ValueError(
            f"The target {target} has {len(dataset.classes):,} labels in {len(dataset):,} rows, "
            "like a name or an ID. Choose another, or insist with --task classification."
        )
    if dataset.time_name is not None and table.frame[dataset.time_name].nunique() < 2:
        raise ValueError(_too_few_times(dataset.time_name, 1))
    if dataset.groups is not None and dataset.groups.max() == 0:
        raise ValueError("All rows are in one group, so --groups leaves none to test the model on.")
