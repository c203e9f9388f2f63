"""``dendrum evaluate``: score a saved model on rows whose answers are known."""

from argparse import Namespace
from typing import Any

import numpy as np

from dendrum.cli.saved import SavedModel, read_weights
from dendrum.cli.scores import scores, show_scores
from dendrum.cli.terminal import notify, show, show_json
from dendrum.evaluation.metric import choose_metric
from dendrum.evaluation.outcome import Floats, Outcome
from dendrum.evaluation.words import count, listing
from dendrum.tables.options import find_column, quote
from dendrum.tables.streaming import Batch


def run(flags: Namespace) -> None:
    """Run the command."""
    saved = SavedModel(flags)
    if saved.finds_outliers:
        raise ValueError("An isolation forest has no answers to be scored against. Use `predict`.")
    target = flags.target or saved.habits.get("target")
    if target is None:
        raise ValueError("This model doesn't know its target's name. Pass --target COLUMN.")
    if saved.is_survival:
        from dendrum.cli.survival import evaluate

        evaluate(saved, flags, target)
        return
    if flags.event or flags.event_value:
        raise ValueError("--event and --event-value are for a survival forest, and this is none.")
    # The model's classes, and then any others that the file has.
    codes = {label: code for code, label in enumerate(saved.classes)}
    parts, n_dropped = [], 0
    for batch in saved.batches():
        targets = _read_targets(batch, target, codes)
        known = ~np.isnan(targets)
        n_dropped += int(np.count_nonzero(~known))
        weights = read_weights(batch, flags.weights, known)
        if (kept := known & (weights > 0)).any():
            parts.append((_predict(saved, batch.features[kept]), targets[kept], weights[kept]))
    if not parts:
        raise ValueError(f"There is no row to score: none has a value of {quote(target)} to count.")
    outcome = _join(parts, saved, list(codes)).decided_by(saved.model)
    metric = choose_metric(flags.metric, outcome.targets, list(codes))
    if not metric.suits(outcome):
        raise ValueError(f"--metric {metric.name} needs probabilities, and this model gives none.")

    saved.notify_of_scoring(n_dropped)
    if flags.json:
        task = "classification" if saved.classify else "regression"
        rows = {"rows": len(outcome.targets), "dropped_rows": n_dropped}
        show_json(
            {"task": task, "target": target, **rows, **scores(outcome, metric, outcome.interval)}
        )
    else:
        show(f"Predicted {quote(target)} for {count(len(outcome.targets), 'row')}.")
        show_scores(outcome, list(codes), "", metric, outcome.interval)


def _read_targets(batch: Batch, target: str, codes: dict[Any, int]) -> Floats:
    """Each row's value or the code of its class, with NaN for a gap. New classes get new codes."""
    try:
        find_column(batch.names, target)
    except ValueError as error:
        raise ValueError(f"The file needs the answers, or another --target. {error}") from None
    if not codes:
        return batch.numbers(target)
    labels = batch.labels(target, list(codes)).cat
    places = [codes.setdefault(label, len(codes)) for label in labels.categories]
    return np.array([*places, np.nan])[labels.codes]


def _predict(saved: SavedModel, X: Any) -> Floats:
    model = saved.model
    if not saved.classify:
        return model.predict(X)[:, None]
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)
    if hasattr(model, "decision_function"):
        values = model.decision_function(X)
        return np.column_stack([-values, values]) if values.ndim == 1 else values
    return (model.predict(X)[:, None] == model.classes_).astype(np.float64)


def _join(parts: list[Any], saved: SavedModel, labels: list[Any]) -> Outcome:
    values, targets, weights = map(np.concatenate, zip(*parts, strict=True))
    if not saved.classify:
        return Outcome("amounts", values, targets, weights)
    is_new = targets >= len(saved.classes)
    new = listing([quote(str(label)) for label in labels[len(saved.classes) :]])
    if is_new.all():
        known = listing([quote(str(label)) for label in saved.classes])
        raise ValueError(f"The file's labels are {new}, but the model's are {known}.")
    if is_new.any():
        rows = count(int(is_new.sum()), "such row")
        notify(f"The model never saw {new}, so it is wrong on {rows}.")
    kind: Any = "probabilities" if hasattr(saved.model, "predict_proba") else "scores"
    return Outcome(kind, values, targets.astype(np.intp), weights)
