"""A training file as a `Dataset`, with each column in the part that the flags give it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dendrum._arrays import Floats
from dendrum.evaluation.dataset import Dataset, Origin, as_numbers, in_one_zone
from dendrum.evaluation.slices import cut_slices
from dendrum.evaluation.tasks.base import Predictions
from dendrum.evaluation.tasks.classification import Classification
from dendrum.evaluation.tasks.effects import Effects
from dendrum.evaluation.tasks.regression import Rates, Regression
from dendrum.evaluation.tasks.survival import Survival
from dendrum.evaluation.words import listing
from dendrum.oob.positive import ask_for_positive, find_positive
from dendrum.schema.cells import to_level
from dendrum.schema.kinds import ON_REQUEST
from dendrum.schema.levels import level_key
from dendrum.schema.notices import InputError, Notice, either
from dendrum.schema.schema import USE_AUTO_FOREST
from dendrum.schema.targets import encode_labels
from dendrum.tables.options import Options, as_kind, quote
from dendrum.tables.training import TrainingTable, read_training

# The parts that take a column away from the features, and what each row needs in that column.
_SET_ASIDE = {
    "weights": "a weight of 0 or more",
    "exposure": "an exposure of 0 or more",
    "groups": "a group",
    "event": "to say whether it had the event",
    "treatment": "its treatment",
    "propensity": "a propensity",
}


class Roles(NamedTuple):
    """What the user says of the columns, each by name or position, under the flag's own name."""

    target: str
    task: str | None = None
    model: str | None = None
    weights: str | None = None
    groups: str | None = None
    time: str | None = None
    event: str | None = None
    event_value: str | None = None
    censored: list[str] | None = None
    positive: str | None = None
    exposure: str | None = None
    treatment: str | None = None
    propensity: str | float | None = None
    by: str | None = None
    id: Sequence[str] = ()


class DataFile(NamedTuple):
    """A file's rows as a model takes them, and how the file was read.

    Of a table that stays on a cluster, only a sample of its ``n_rows`` is here.
    """

    data: Dataset
    table: TrainingTable
    n_rows: int
    is_whole: bool = True


def read_data_file(
    path: Path, options: Options, roles: Roles, *, is_sample: bool = False
) -> DataFile:
    """Read a file, less its rows with no target or weight. Refuse it if nothing can be learnt."""
    for key in roles.weights, roles.exposure, roles.propensity:
        if isinstance(key, str):
            options = replace(options, kinds={**options.kinds, key: "numeric"})
    if roles.exposure and roles.task == "classification":
        raise ValueError("--exposure makes the target a count, so it can't hold classes.")
    task = "regression" if roles.event or roles.exposure else roles.task
    table = read_training(path, options, roles.target, task, roles.groups, is_sample=is_sample)
    assert table.target is not None
    names = {"target": table.target.name}
    if roles.time is not None:
        names["time"] = _find_time(table, roles.time, path, options)
    for role in _SET_ASIDE:
        if isinstance(key := getattr(roles, role), str):
            names[role] = _set_aside(table, key, role)
    if roles.model == "auto":
        table.use_text()
    dropped = _drop_rows(table, names)
    _check_columns(table, names)

    frame, reason = table.frame, table.target.reason
    weights = frame[names["weights"]].to_numpy(np.float64) if "weights" in names else None
    truth = _read_truth(table, names, roles, np.ones(len(frame)) if weights is None else weights)
    if "exposure" in names:
        reason = f"counts for each unit of {quote(names['exposure'])}"
    if "treatment" in names:
        reason = f"of {quote(names['treatment'])}"
    if "event" in names:
        reason = f"the time until {quote(names['event'])}"
        table.layout |= {"event": names["event"], "event_value": roles.event_value}
    notices = (*table.notices, *_describe_unused_text(table))
    origin = Origin(path.name, table.noun, names, reason, table.ignored, dropped, notices)
    unused = frame[[name for name in table.ignored if name not in names.values()]]
    times = in_one_zone(frame[names["time"]]) if "time" in names else None
    X = frame[list(table.features)]
    data = Dataset(X, truth, table.lines, origin, weights, times=times, unused=unused)
    by = None if roles.by is None else read_slices(frame[table.find(roles.by)])
    data = replace(data, by=by, ids=frame[list(map(table.find, roles.id))])
    if "groups" in names:
        data = data.grouped(frame[names["groups"]].factorize(sort=True)[0])
    return DataFile(data, table, len(data))


def read_slices(cells: pd.Series) -> pd.Series:
    """The slices of --by. Numbers are taken as such even from text, unless they are like 007."""
    cells = in_one_zone(cells)
    if cells.dtype.kind not in "iufM" and not cells.astype(str).str.match(r"0\d").any():
        with suppress(ValueError):
            cells = pd.to_numeric(cells.astype(object))
    # Gaps make floats of whole numbers.
    return cut_slices(cells.convert_dtypes() if cells.dtype.kind == "f" else cells)


def _describe_unused_text(table: TrainingTable) -> Iterable[Notice]:
    if names := listing([quote(name) for name in table.texts], 10):
        yield Notice("text_left_out", f"Left out the text in {names}.", USE_AUTO_FOREST)


def _drop_rows(table: TrainingTable, names: dict[str, str]) -> dict[str, int]:
    """Leave out the rows that teach nothing, and count them by reason."""
    dropped = {"no target": _drop(table, table.frame[names["target"]].isna())}
    if name := names.get("weights"):
        _require(table, name, table.frame[name] >= 0, _SET_ASIDE["weights"])
        dropped["weight zero"] = _drop(table, table.frame[name] == 0)
    if name := names.get("exposure"):
        exposure, counts = table.frame[name], table.frame[names["target"]]
        _require(table, name, exposure >= 0, _SET_ASIDE["exposure"])
        _require(table, names["target"], counts >= 0, "a count of 0 or more")
        _require(table, name, (exposure > 0) | (counts == 0), "some exposure if it has a count")
        dropped["no exposure"] = _drop(table, exposure == 0)
    if name := names.get("time"):
        dropped["no time"] = _drop(table, table.frame[name].isna())
    for role in _SET_ASIDE.keys() & names.keys():
        _require(table, names[role], table.frame[names[role]].notna(), _SET_ASIDE[role])
    return {reason: count for reason, count in dropped.items() if count}


def _read_truth(
    table: TrainingTable, names: dict[str, str], roles: Roles, weights: Floats
) -> Predictions:
    """The answers, as the task that the flags and the target call for."""
    assert table.target is not None
    values, target = table.frame[names["target"]], quote(names["target"])
    if values.nunique() == 1:
        raise ValueError(f"The target {target} has only one value, so there is nothing to learn.")
    if roles.positive is not None and table.target.task != "classification":
        raise ValueError(f"--positive names a class, but the target {target} holds amounts.")
    if "event" in names:
        return _read_survival(table, names, roles, weights)
    if "treatment" in names:
        return _read_study(table.frame, names, roles, weights)
    if "exposure" in names:
        return Rates.of(values.to_numpy(np.float64), table.frame[names["exposure"]], weights)
    if table.target.task == "regression":
        return Regression(targets=values.to_numpy(np.float64), weights=weights)
    labels = values.to_numpy(np.int64 if values.dtype.kind == "i" else None)
    (classes,), codes = encode_labels(labels, len(labels))
    if roles.task is None and len(classes) > max(0.8 * len(labels), 20):
        raise ValueError(
            f"The target {target} has {len(classes):,} labels in {len(labels):,} rows, "
            "like a name or an ID. Choose another, or insist with --task classification."
        )
    positive = find_positive(classes, find_label(classes.tolist(), roles.positive))
    return Classification(
        targets=codes[:, 0], weights=weights, labels=tuple(classes.tolist()), positive=positive
    )


def find_label(labels: list[Any], typed: str | None) -> Any:
    """The label that was typed: as it stands, or else in another letter case or as a number."""
    if typed is None or typed in labels:
        return typed
    alike = [label for label in labels if level_key(to_level(label) or 0) == level_key(typed)]
    return alike[0] if len(alike) == 1 else typed


def _read_study(
    frame: pd.DataFrame, names: dict[str, str], roles: Roles, weights: Floats
) -> Effects:
    """An outcome of two labels counts as 1 where it has the positive one."""
    outcomes, typed, positive = frame[names["target"]], roles.positive, None
    if typed is not None or outcomes.dtype.kind not in "iufbm":
        labels = np.array(sorted(outcomes.unique().tolist()))
        if len(labels) > 2:
            raise ValueError(
                f"An outcome is a number or one of two labels, but {quote(names['target'])} has "
                f"{_some_values(labels)}."
            )
        if (place := find_positive(labels, find_label(labels.tolist(), typed))) is None:
            raise ask_for_positive("An effect", labels)
        outcomes, positive = outcomes == labels[place], labels[place]
    given = {
        role: frame[names[role]].to_numpy() for role in names.keys() & {"treatment", "propensity"}
    }
    if isinstance(roles.propensity, float):
        given["propensity"] = np.full(len(frame), roles.propensity)
    return Effects.of(as_numbers(outcomes), names, positive, weights=weights, **given)


def _read_survival(
    table: TrainingTable, names: dict[str, str], roles: Roles, weights: Floats
) -> Survival:
    times, cells = table.frame[names["target"]].to_numpy(np.float64), table.frame[names["event"]]
    check_times(names["target"], times, table.lines, table.noun)
    holds = f"{quote(names['event'])} holds {_some_values(cells.unique())}"
    if roles.event_value is not None and cells.nunique() > 2:
        raise ValueError(
            f"{holds}, and to count a competing cause as censored would overstate the risk. Leave "
            "out --event-value, and give --censored for each value that means no event."
        )
    events = pd.DataFrame({"event": read_events(cells, roles.event_value), "time": times})
    truth = Survival.read(events, weights, roles.censored).at_round_times()
    if not truth.is_learnable:
        raise ValueError(
            f"No row has the event, so there is nothing to learn: {holds}. Name its value with "
            "--event-value."
        )
    table.layout["times"] = list(truth.times)
    return truth


def check_times(name: str, times: Floats, lines: Any, noun: str) -> None:
    """Refuse a negative time, and say where it is."""
    if (times < 0).any():
        row = int((times < 0).argmax())
        raise ValueError(
            f"A time can't be negative, but {quote(name)} has {times[row]:g} on {noun} "
            f"{lines[row]}. If that means missing, pass --missing {times[row]:g}."
        )


def read_events(cells: pd.Series, event_value: str | None) -> NDArray[Any]:
    """The cells as a survival forest takes them: whether each is the ``event_value``, if given."""
    if event_value is None:
        return cells.to_numpy()
    codes, values = cells.factorize()
    keys = [level_key(to_level(value) or 0) for value in values]
    return np.array([key == level_key(event_value) for key in keys])[codes]


def _some_values(values: Iterable[Any]) -> str:
    return listing(sorted(quote(str(to_level(value))) for value in values))


def _set_aside(table: TrainingTable, key: str, role: str) -> str:
    name = table.find(key)
    if name == table.layout["target"]:
        raise ValueError(f"The target {quote(name)} can't also be the --{role}.")
    table.features.pop(name, None)
    table.ignored[name] = f"used as {role}"
    return name


def _find_time(table: TrainingTable, key: str, path: Path, options: Options) -> str:
    """The column that orders the rows. It stays a feature, if it is one."""
    name = table.find(key)
    if name == table.layout["target"]:
        raise ValueError(f"The target {quote(name)} can't also be the --time.")
    if table.ignored.get(name) == ON_REQUEST:
        # A dropped column was left as text.
        kinds = {other: kind for other, kind in options.kinds.items() if table.find(other) != name}
        table.frame[name] = read_training(path, replace(options, kinds=kinds)).frame[name]
    values = in_one_zone(table.frame[name])
    if values.nunique() > 1 and values.dtype.kind not in "iufMm":
        kinds_of_time = either(as_kind(name, "datetime"), as_kind(name, "numeric"))
        raise InputError(
            "time_of_text",
            f"--time needs dates or numbers, but {quote(name)} was read as text, such as "
            f"{quote(str(values.dropna().iloc[0]))}.",
            ("If it holds dates or numbers, say so with ", *kinds_of_time, "."),
        )
    if (n_times := values[table.frame[table.layout["target"]].notna()].nunique()) < 2:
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


def _check_columns(table: TrainingTable, names: dict[str, str]) -> None:
    target = quote(names["target"])
    if not table.features:
        reasons = ", ".join(f"{quote(name)}: {why}" for name, why in [*table.ignored.items()][:5])
        raise ValueError(
            f"No column is left to learn from ({reasons}). --numeric COLUMN or --categorical "
            "COLUMN keeps one." + " --model auto learns from free text." * bool(table.texts)
            if reasons
            else f"The file has no column to learn from, only the target {target}. If it has more, "
            "pass --separator, or --skip for the lines above the table."
        )
    if not len(table.frame):
        raise ValueError("Every row with a target has a weight of zero.")
    if "time" in names and table.frame[names["time"]].nunique() < 2:
        raise ValueError(_too_few_times(names["time"], 1))
    if "groups" in names and table.frame[names["groups"]].nunique() < 2:
        raise ValueError("All rows are in one group, so --groups leaves none to test the model on.")
