"""An evaluation as ``fit`` and ``evaluate`` tell it: in text, in JSON and as a page."""

from argparse import Namespace
from typing import Any

from dendrum.cli.terminal import notify, show, show_table
from dendrum.cli.wording import word
from dendrum.evaluation.drift import Drift
from dendrum.evaluation.evaluation import Evaluation
from dendrum.evaluation.tasks.base import Caution, Table
from dendrum.evaluation.validation import Validation


def check_ids(flags: Namespace) -> None:
    """Refuse --id where nothing would show it."""
    if flags.id and not flags.report:
        raise ValueError("--id names the worst rows in a report, so it needs --report FILE.html.")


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
    return found | ({"in_training": evaluation.before} if evaluation.before else {})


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
        blocks += [evaluation.score_table(), evaluation.describe_interval()]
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


def drift_facts(drift: Drift | None) -> dict[str, Any]:
    """The drift, for ``--json``."""
    return {"drift": drift and [change._asdict() for change in drift.changes]}


def show_drift(drift: Drift) -> None:
    """Print the columns that have shifted, and how the predictions have."""
    show_blocks([*drift.sentences(most=10), *filter(None, [drift.predictions])])
