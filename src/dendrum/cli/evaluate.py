"""``dendrum evaluate``: how a saved model does on new rows."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dendrum.cli.dataset import check_times, read_events
from dendrum.cli.files import checksum
from dendrum.cli.saved import SavedModel
from dendrum.cli.scores import scores, show_scores, tell_cautions
from dendrum.cli.terminal import notify, show, show_json
from dendrum.evaluation.arguments import read_dataset
from dendrum.evaluation.cautions import find_cautions
from dendrum.evaluation.dataset import Dataset, Origin
from dendrum.evaluation.evaluation import Evaluation
from dendrum.evaluation.validation import on_new_rows
from dendrum.evaluation.words import count
from dendrum.schema.cell_formats import NO_LABEL, tidy
from dendrum.tables.options import find_column, quote
from dendrum.tables.streaming import Batch


def run(flags: Namespace) -> None:
    """Run the command."""
    saved = SavedModel(flags)
    if saved.record.task == "outliers":
        raise ValueError("An isolation forest has no answers to be scored against. Use `predict`.")
    data = _read_answered(saved, flags, _find_roles(saved, flags))
    if (own := saved.notes.get("checksum")) and own == checksum(flags.data):
        raise ValueError(
            "The model was trained on this very file, so any score on it would be too high. "
            + saved.notes.get("held_out", "")
        )
    evaluation = Evaluation(saved.model, data, on_new_rows(saved.model, data))
    n_dropped, target = data.origin.dropped.get("no target", 0), data.origin.roles["target"]
    if n_dropped:
        notify(f"Dropped {count(n_dropped, 'row')} with no target.")
    if not flags.json:
        show(f"Predicted {quote(target)} for {count(data.n_rows, 'row')}.")
        show_scores(evaluation)
    told = tell_cautions(find_cautions(evaluation))
    if flags.json:
        rows = {"rows": data.n_rows, "dropped_rows": n_dropped}
        show_json(
            {"task": data.truth.task, "target": target, **data.truth.facts(), **rows}
            | scores(evaluation)
            | told
        )


def _find_roles(saved: SavedModel, flags: Namespace) -> dict[str, str]:
    """The columns that the flags name, or else those that played each part in training."""
    roles = {role: getattr(flags, role) or saved.habits.get(role) for role in ("target", "event")}
    if roles["target"] is None:
        raise ValueError("This model doesn't know its target's name. Pass --target COLUMN.")
    if saved.record.task == "survival" and roles["event"] is None:
        raise ValueError("This model doesn't know its event's name. Pass --event COLUMN.")
    if (flags.event or flags.event_value) and saved.record.task != "survival":
        raise ValueError("--event and --event-value are for a survival forest, and this is none.")
    return {role: name for role, name in (roles | {"weights": flags.weights}).items() if name}


def _read_answered(saved: SavedModel, flags: Namespace, roles: dict[str, str]) -> Dataset:
    """The rows that have an answer."""
    parts = [
        (batch.features, pd.DataFrame(dict(_read_roles(batch, saved, roles))))
        for batch in saved.batches()
    ]
    X, cells = (pd.concat(frames, ignore_index=True) for frames in zip(*parts, strict=True))
    known = cells["target"].notna().to_numpy()
    X, cells = X[known], cells[known].infer_objects()
    lines, y = cells["line"].to_numpy(), cells["target"]
    if "weights" in cells and (invalid := ~(cells["weights"] >= 0)).any():
        line = lines[invalid.argmax()]
        raise ValueError(f"Every row needs a weight of 0 or more, but line {line} has none.")
    if not (len(X) and np.any(cells.get("weights", 1))):
        target = quote(roles["target"])
        raise ValueError(f"There is no row to score: none has a value of {target} to count.")
    if "event" in cells:
        check_times(roles["target"], y.to_numpy(), lines, "line")
        if (lacking := cells["event"].isin(NO_LABEL)).any():
            line, event = lines[lacking.argmax()], quote(roles["event"])
            raise ValueError(f"Every row needs its event, but line {line} lacks {event}.")
        value = flags.event_value or saved.habits.get("event_value")
        y = np.column_stack([read_events(roles["event"], cells["event"], value), y])
    data = read_dataset(saved.model, X, y, sample_weight=cells.get("weights"))
    dropped = data.origin.dropped | ({} if known.all() else {"no target": int((~known).sum())})
    origin = Origin(flags.data.name, "line", roles, dropped=dropped)
    return replace(data, truth=data.truth.going_by(flags.metric), places=lines, origin=origin)


def _read_roles(
    batch: Batch, saved: SavedModel, roles: dict[str, str]
) -> Iterator[tuple[str, Any]]:
    try:
        find_column(batch.names, target := roles["target"])
    except ValueError as error:
        raise ValueError(f"The file needs the answers, or another --target. {error}") from None
    yield "line", batch.lines
    if saved.classes:
        yield "target", batch.labels(target, saved.classes).to_numpy(object)
    else:
        yield "target", batch.numbers(target)
    if "weights" in roles:
        yield "weights", batch.numbers(roles["weights"])
    if "event" in roles:
        yield "event", batch.text(roles["event"]).map(tidy).to_numpy()
