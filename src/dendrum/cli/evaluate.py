"""``dendrum evaluate``: how a saved model does on new rows, and whether those have drifted."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from dendrum.cli.dataset import check_times, find_label, read_events, read_slices
from dendrum.cli.files import check_outputs, check_suffix, checksum
from dendrum.cli.saved import SavedModel
from dendrum.cli.scores import (
    check_ids,
    drift_facts,
    scores,
    show_drift,
    show_scores,
    tell_cautions,
)
from dendrum.cli.terminal import notify, show, show_json
from dendrum.cli.wording import flag
from dendrum.evaluation.arguments import read_dataset
from dendrum.evaluation.cautions import find_cautions
from dendrum.evaluation.dataset import Dataset, Origin, in_one_zone
from dendrum.evaluation.drift import Drift
from dendrum.evaluation.new_rows import (
    evaluate_new_rows,
    find_drift,
    no_summary_error,
    training_rows_error,
)
from dendrum.evaluation.report.page import Report, render_drift, render_report
from dendrum.evaluation.words import count
from dendrum.schema.cell_formats import NO_LABEL, tidy
from dendrum.tables.options import find_column, quote
from dendrum.tables.streaming import Batch

# The flags that make sense only for rows with answers.
_OF_SCORES = ("target", "weights", "exposure", "by", "metric", "positive", "event")


def run(flags: Namespace) -> None:
    """Run the command."""
    check_outputs([flags.report], [flags.model_file, flags.data])
    check_suffix(flags.report, "an HTML report", ".html")
    check_ids(flags)
    saved = SavedModel(flags)
    if saved.record.task == "outliers":
        raise ValueError("An isolation forest has no answers to be scored against. Use `predict`.")
    roles = _find_roles(saved, flags)
    parts = [(batch.features, _read_roles(batch, saved, roles, flags)) for batch in saved.batches()]
    X, cells = (pd.concat(frames, ignore_index=True) for frames in zip(*parts, strict=True))
    if not len(X):
        raise ValueError("The file has no rows.")
    drift = find_drift(saved.model, X)
    if "target" in cells and cells["target"].notna().any():
        report = _tell_scores(saved, _read_answered(saved, X, cells, roles, flags), drift, flags)
    else:
        report = _tell_drift(saved, drift, roles.get("target"), flags)
    if report is not None:
        report.write(flags.report)
        if not flags.json:
            show()
            show(f"Wrote the report to {flags.report}")


def _tell_scores(
    saved: SavedModel, data: Dataset, drift: Drift | None, flags: Namespace
) -> Report | None:
    before, target = saved.notes.get("scores", {}), data.origin.roles["target"]
    if (own := saved.notes.get("checksum")) and own == checksum(flags.data):
        raise training_rows_error(data.truth, before)
    evaluation = evaluate_new_rows(saved.model, data, drift, before)
    if n_dropped := data.origin.dropped.get("no target", 0):
        notify(f"Dropped {count(n_dropped, 'row')} with no target.")
    if not flags.json:
        show(f"Predicted {quote(target)} for {count(data.n_rows, 'row')}.")
        show_scores(evaluation)
        if drift is not None:
            show_drift(drift)
    cautions = find_cautions(evaluation)
    told = tell_cautions(cautions)
    if flags.json:
        facts = {"task": data.truth.task, "target": target, **data.truth.facts()}
        facts |= {"rows": data.n_rows, "dropped_rows": n_dropped}
        show_json(facts | scores(evaluation) | drift_facts(drift) | told)
    return render_report(evaluation, flag, cautions) if flags.report else None


def _tell_drift(
    saved: SavedModel, drift: Drift | None, target: str | None, flags: Namespace
) -> Report | None:
    lack = "This model doesn't know its target's name"
    lack = lack if target is None else f"No row has a value of {quote(target)}"
    remedy = " If the file has the answers, name them with --target."
    if saved.record.task == "effects":
        lack, remedy = "No row's true effect is known", ""
    if idle := [name for name in _OF_SCORES if getattr(flags, name)]:
        raise ValueError(f"{lack}, and --{idle[0]} needs the answers.{remedy}")
    notify(f"{lack}, so there is no score.{remedy}")
    if drift is None:
        raise no_summary_error()
    if flags.json:
        show_json({"rows": drift.n_rows, "score": None} | drift_facts(drift))
    else:
        show(f"Checked {count(drift.n_rows, 'row')}.")
        show_drift(drift)
    return render_drift(saved.model, drift, Origin(flags.data.name), flag) if flags.report else None


def _find_roles(saved: SavedModel, flags: Namespace) -> dict[str, str]:
    """The columns that the flags name, or else those that played each part in training."""
    roles = {role: getattr(flags, role) or saved.layout.get(role) for role in ("target", "event")}
    if saved.record.task == "effects":
        # No row's true effect is known, so there are no answers to look for.
        roles["target"] = flags.target
    is_survival = saved.record.task == "survival"
    if is_survival and roles["target"] and not roles["event"]:
        raise ValueError("This model doesn't know its event's name. Pass --event COLUMN.")
    if (flags.event or flags.event_value) and not is_survival:
        raise ValueError("--event and --event-value are for a survival forest, and this is none.")
    if flags.event_value and saved.model.censored is not None:
        raise ValueError("This model knows which values are events, so leave out --event-value.")
    exposure = flags.exposure or saved.notes.get("roles", {}).get("exposure")
    roles |= {"weights": flags.weights, "exposure": exposure, "by": flags.by}
    return {role: name for role, name in roles.items() if name}


def _read_roles(
    batch: Batch, saved: SavedModel, roles: dict[str, str], flags: Namespace
) -> pd.DataFrame:
    """The cells of each column that plays a part. A batch that lacks the answers has none."""
    has_answers = flags.target or _has_column(batch, roles.get("target"))
    ids = {f"id {key}": batch.text(key).to_numpy(object) for key in flags.id}
    return pd.DataFrame(dict(_cells_by_role(batch, saved, roles)) | ids if has_answers else {})


def _has_column(batch: Batch, name: str | None) -> bool:
    with suppress(ValueError):
        return name is not None and find_column(batch.names, name) >= 0
    return False


def _cells_by_role(
    batch: Batch, saved: SavedModel, roles: dict[str, str]
) -> Iterator[tuple[str, Any]]:
    yield "line", batch.lines
    if saved.classes:
        yield "target", batch.labels(roles["target"], saved.classes).to_numpy(object)
    else:
        yield "target", batch.numbers(roles["target"])
    for role in roles.keys() & {"weights", "exposure"}:
        yield role, batch.numbers(roles[role])
    if "event" in roles:
        yield "event", batch.text(roles["event"]).map(tidy).to_numpy()
    # Related rows share their luck, which widens the intervals.
    if _has_column(batch, groups := saved.notes.get("roles", {}).get("groups")):
        yield "groups", batch.text(groups).fillna("").to_numpy(object)
    if "by" in roles:
        text = batch.text(roles["by"])
        feature = batch.features.get(text.name)
        is_typed = feature is not None and in_one_zone(feature).dtype.kind in "iufM"
        yield "by", (feature if is_typed else batch.labels(roles["by"], []).astype(object)).array


def _read_answered(
    saved: SavedModel, X: pd.DataFrame, cells: pd.DataFrame, roles: dict[str, str], flags: Namespace
) -> Dataset:
    """The rows that have an answer."""
    known = cells["target"].notna().to_numpy()
    X, cells = X[known], cells[known].infer_objects()
    lines, y = cells["line"].to_numpy(), cells["target"]
    for role in cells.columns.intersection(["weights", "exposure"]):
        if (invalid := ~(cells[role] >= 0)).any():
            line, name = lines[invalid.argmax()], quote(roles[role])
            raise ValueError(f"Every row needs {name} of 0 or more, but line {line} has none.")
    if "event" in cells:
        check_times(roles["target"], y.to_numpy(), lines, "line")
        if (lacking := cells["event"].isin(NO_LABEL)).any():
            line, event = lines[lacking.argmax()], quote(roles["event"])
            raise ValueError(f"Every row needs its event, but line {line} lacks {event}.")
        value = flags.event_value or saved.layout.get("event_value")
        y = cells[["event", "target"]].assign(event=read_events(cells["event"], value))
    others = {role: cells.get(role) for role in ("groups", "exposure")}
    others["sample_weight"] = cells.get("weights")
    positive = find_label(saved.classes, flags.positive or saved.notes.get("positive"))
    data = read_dataset(saved.model, X, y, pos_label=positive, **others)
    dropped = data.origin.dropped | ({} if known.all() else {"no target": int((~known).sum())})
    return replace(
        data,
        truth=data.truth.going_by(flags.metric or saved.notes.get("metric")),
        places=lines,
        origin=Origin(flags.data.name, "line", roles, dropped=dropped),
        by=read_slices(cells["by"].rename(roles["by"])) if "by" in cells else None,
        ids=cells[[f"id {key}" for key in flags.id]].set_axis(flags.id, axis=1),
    )
