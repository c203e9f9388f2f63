"""An evaluation as ``fit`` and ``evaluate`` tell it: in text, in JSON and as a page."""

from pathlib import Path
from typing import Any

from dendrum.cli.terminal import notify, show, show_table
from dendrum.cli.wording import flag, word
from dendrum.evaluation.evaluation import Evaluation
from dendrum.evaluation.tasks.base import Caution, Table
from dendrum.evaluation.validation import Validation


def scores(evaluation: Evaluation) -> dict[str, Any]:
    """The scores, for ``--json``."""
    if not evaluation.has_scores:
        return {"metric": evaluation.data.truth.metric.name, "score": None}
    validation, metric = evaluation.validation, evaluation.predictions.metric
    found = _scores(validation)
    if periods := validation.periods:
        assert validation.data.times is not None
        found["time"] = validation.data.times.name
        found["periods"] = [
            {"start": start, "end": end, "rows": len(own), "score": metric(own)}
            for start, end, own in periods
        ]
    if evaluation.mixed_dates is not None:
        found["mixed_dates"] = _scores(evaluation.mixed_dates)
    if (second := evaluation.new_groups) is not None:
        found["new_groups"] = {"column": second.column} | _scores(second.validation)
    if evaluation.slices is not None:
        rows = evaluation.slices.frame().to_dict("index")
        found["slices"] = [{"value": str(value)} | figures for value, figures in rows.items()]
    return found


def _scores(validation: Validation) -> dict[str, Any]:
    predictions = validation.predictions
    return {
        "metric": predictions.metric.name,
        "score": predictions.score,
        "interval": validation.interval,
        "baseline": predictions.baseline.score,
        "metrics": predictions.scores,
    }


def show_scores(evaluation: Evaluation) -> None:
    """Print the scores beside the baseline's, and whatever else the task has to say."""
    if not evaluation.has_scores:
        return
    validation, predictions = evaluation.validation, evaluation.predictions
    blocks: list[str | Table] = []
    if predictions.shows_scores:
        columns = {"Model": predictions}
        if (second := evaluation.new_groups) is not None:
            known, new = (f"{kind} {second.column}" for kind in ("Known", "New"))
            columns = {known: predictions, new: second.validation.predictions}
        columns["Baseline"] = predictions.baseline
        rows = [
            [one.title, *(one.show(each.scores[one.name]) for each in columns.values())]
            for one in predictions.metrics
        ]
        metric, whose = predictions.metric, f" for a known {second.column}" if second else ""
        low, high = map(metric.show, validation.interval)
        blocks += [[[validation.name.capitalize(), *columns], *rows]]
        blocks += [f"{metric.title}{whose} is between {low} and {high}, with 95% confidence."]
    blocks += predictions.remarks()
    if validation.periods:
        blocks.append(validation.period_table())
    if (slices := evaluation.slices) is not None:
        blocks += [slices.table(), "The brackets hold 95% confidence intervals.", *slices.gaps()]
    show_blocks(blocks)


def show_blocks(blocks: list[str | Table]) -> None:
    """Print sentences and tables, with an empty line around each table."""
    follows_sentence = False
    for block in blocks:
        if not (follows_sentence and isinstance(block, str)):
            show()
        follows_sentence = isinstance(block, str)
        if isinstance(block, str):
            show(block)
        else:
            show_table(block)


def tell_cautions(cautions: list[Caution]) -> dict[str, list[str]]:
    """Tell the cautions on the side, and return them for ``--json``."""
    for caution in cautions:
        notify(word(caution), caution.title)
    return {"warnings": [f"{caution.title}: {word(caution)}" for caution in cautions]}


def write_page(evaluation: Evaluation, cautions: list[Caution], path: Path) -> None:
    """Write the report."""
    # Importing what draws a page would delay every run that needs none.
    from dendrum.evaluation.report.page import render_report

    render_report(evaluation, flag, cautions).write(path)
