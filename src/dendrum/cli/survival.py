"""What ``fit --event``, ``predict`` and ``evaluate`` do with a survival forest."""

from argparse import Namespace
from typing import Any

import numpy as np

from dendrum._files import atomic_write
from dendrum._fitted import record_of
from dendrum.cli.files import checksum, reading_options
from dendrum.cli.saved import SavedModel, read_weights
from dendrum.cli.terminal import notify, show, show_json, show_table
from dendrum.cli.training import FLAGS, announce, decisions, read_roles, show_fact, show_written
from dendrum.estimators.survival.concordance import concordance
from dendrum.estimators.survival.outcomes import Outcomes
from dendrum.evaluation import survival
from dendrum.evaluation.dataset import read_dataset
from dendrum.evaluation.recipe import Recipe
from dendrum.evaluation.words import amount, count, percent
from dendrum.schema.cell_formats import NO_LABEL, tidy
from dendrum.storage import save
from dendrum.tables.options import quote

_NOT_FOR_SURVIVAL = ("task", "time", "metric", "tune", "folds", "scheduler", "workers")


def fit(flags: Namespace, recipe: Recipe) -> None:
    """Fit a survival forest, test it, and write it and its report."""
    idle = [FLAGS[name] for name in recipe.parameters if name not in survival.PARAMETERS]
    idle += [name for name in _NOT_FOR_SURVIVAL if getattr(flags, name)]
    idle += [f"model {recipe.name}"] * (recipe.name != "forest")
    if idle:
        hint = " The time until the event is the --target." * (idle[0] == "time")
        raise ValueError(f"--{idle[0].replace('_', '-')} can't go with --event.{hint}")
    roles = read_roles(flags)._replace(task="regression", event=flags.event)
    dataset = read_dataset(flags.data, reading_options(flags), roles)
    reason = f"the time until {quote(str(dataset.event_name))}"
    dataset.target = dataset.target._replace(task="survival", reason=reason)
    study = survival.run_survival_study(announce(dataset, flags), recipe, flags.event_value)
    if flags.output:
        event = {"event": dataset.event_name, "event_value": flags.event_value}
        habits = dataset.table.layout | event | {"times": study.times.tolist()}
        save(study.model, flags.output, notes={"habits": habits, "checksum": checksum(flags.data)})
    cautions, n_events = survival.find_survival_cautions(study), int(study.outcomes.event.sum())
    if not flags.json:
        show_fact("Events", f"{n_events:,} ({len(dataset) - n_events:,} censored)")
        show_fact("Model", study.description)
        _show_score("Out-of-bag Harrell's C", study.score, study.interval)
        _show_groups(study)
    for caution in cautions:
        notify(caution.text, caution.title)
    if flags.report:
        from dendrum.evaluation.report.survival import render_survival_report

        page = render_survival_report(study, cautions)
        with atomic_write(flags.report) as file:
            file.write(page.encode(errors="replace"))
    if not flags.json:
        show_written(flags)
        return
    show_json(
        decisions(dataset)
        | {"event": dataset.event_name, "events": n_events, "model": "survival"}
        | {"parameters": recipe.parameters, "seed": recipe.seed, "validation": "out-of-bag"}
        | _scores(study.score, study.interval)
        | {"warnings": [f"{caution.title}: {caution.text}" for caution in cautions]}
    )


def _scores(score: float, interval: tuple[float, float]) -> dict[str, Any]:
    return {"metric": "concordance", "score": score, "interval": interval, "baseline": 0.5}


def _show_score(title: str, score: float, interval: tuple[float, float]) -> None:
    show()
    low, high = interval
    show(f"{title}: {score:.3f} (95% interval {low:.3f} to {high:.3f}; chance is 0.5)")


def _show_groups(study: survival.SurvivalStudy) -> None:
    header = ["Still without the event", "Rows", *(f"At {amount(time)}" for time in study.times)]
    rows = [
        [group.title, f"{group.n_rows:,}", *(percent(share, 0) for share in group.observed)]
        for group in study.risk_groups
    ]
    show()
    show_table([header, *rows])


def choose_times(saved: SavedModel, wanted: list[float]) -> list[float]:
    """The times to predict survival at: those ``wanted``, or else those of the model's report."""
    record = record_of(saved.model)
    if wanted and record.hazards is None:
        raise ValueError("--times needs curves, but this model was fitted with low_memory=True.")
    if max(wanted, default=0) > record.times[-1]:
        notify(
            f"No training row was followed beyond {amount(record.times[-1], 6)}, so survival at "
            "later times is only that at the end."
        )
    return list(dict.fromkeys(wanted or saved.habits.get("times", [])))


def evaluate(saved: SavedModel, flags: Namespace, target: str) -> None:
    """Score a saved survival forest."""
    event = flags.event or saved.habits.get("event")
    value = flags.event_value or saved.habits.get("event_value")
    if event is None:
        raise ValueError("This model doesn't know its event's name. Pass --event COLUMN.")
    if flags.metric:
        raise ValueError("--metric doesn't apply to a survival forest, whose score is Harrell's C.")
    parts, n_dropped = [], 0
    for batch in saved.batches():
        times, cells = batch.numbers(target), batch.text(event).map(tidy)
        known = ~np.isnan(times)
        n_dropped += int(np.count_nonzero(~known))
        survival.check_times_column(target, times, batch.lines, "line")
        if (lacking := known & cells.isin(NO_LABEL).to_numpy()).any():
            line = batch.lines[lacking.argmax()]
            raise ValueError(f"Every row needs its event, but line {line} lacks {quote(event)}.")
        weights = read_weights(batch, flags.weights, known)
        if (kept := known & (weights > 0)).any():
            happened = survival.read_events(event, cells[kept], value)
            risk = saved.model.predict(batch.features[kept])
            parts.append((happened, times[kept], risk, weights[kept]))
    if not parts:
        raise ValueError(f"There is no row to score: none has a value of {quote(target)} to count.")
    happened, times, risk, weights = map(np.concatenate, zip(*parts, strict=True))
    sample = Outcomes(happened, times), risk, weights
    if np.isnan(score := concordance(*sample)):
        raise ValueError("Harrell's C needs an event that another row outlasts, and there is none.")
    interval = survival.concordance_interval(*sample)
    saved.notify_of_scoring(n_dropped)
    if flags.json:
        rows = {"rows": len(risk), "dropped_rows": n_dropped, "events": int(happened.sum())}
        show_json({"task": "survival", "target": target, **rows, **_scores(score, interval)})
        return
    show(f"Predicted the risk of {count(len(risk), 'row')}, {happened.sum():,} with the event.")
    _show_score("Harrell's C", score, interval)
