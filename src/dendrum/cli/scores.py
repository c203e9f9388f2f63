"""A model's scores beside the baseline's, as ``fit`` and ``evaluate`` print them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dendrum.cli.terminal import show, show_table
from dendrum.evaluation.metric import Metric
from dendrum.evaluation.outcome import METRIC_NAMES, Outcome
from dendrum.evaluation.periods import Period
from dendrum.evaluation.report.thresholds import describe_flags
from dendrum.evaluation.words import amount, measure, named


def scores(outcome: Outcome, metric: Metric, interval: tuple[float, float]) -> dict[str, Any]:
    """The scores, for ``--json``. Only accuracy and R² have a confidence interval."""
    score = metric.score(outcome)
    return {
        "metric": metric.name,
        "score": score,
        "interval": interval if metric.name == outcome.metric else None,
        "baseline": metric.score(outcome.baseline),
        "metrics": outcome.metrics | {metric.name: score},
    }


def show_periods(periods: Sequence[Period], metric: Metric) -> None:
    """Print the score of each period that ``--time`` tested."""
    rows = [
        [
            start if start == end else f"{start} to {end}",
            f"{len(outcome.targets):,}",
            measure(metric.name, metric.score(outcome)),
        ]
        for start, end, outcome in periods
    ]
    show()
    show_table([["Period", "Rows", metric.title], *rows])


def show_scores(
    outcome: Outcome,
    classes: Sequence[Any],
    heading: str,
    metric: Metric,
    interval: tuple[float, float],
) -> None:
    """Print a table of the scores, and what the baseline is."""
    shown = [replace(metric, name=name) for name in outcome.metrics | {metric.name: None}]
    rows = [
        [one.title, *(measure(one.name, one.score(each)) for each in (outcome, outcome.baseline))]
        for one in shown
    ]
    low, high = (measure(outcome.metric, end) for end in interval)
    guess = named(classes[outcome.guess]) if outcome.classify else amount(outcome.guess)
    show()
    show_table([[heading, "Model", "Baseline"], *rows])
    show()
    show(f"{METRIC_NAMES[outcome.metric]} is between {low} and {high}, with 95% confidence.")
    show(f"The baseline always answers {guess}.")
    for sentence in describe_flags(outcome, classes):
        show(sentence)
