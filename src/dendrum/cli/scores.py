"""A model's scores beside the baseline's, as ``fit`` and ``evaluate`` print them."""

from collections.abc import Sequence
from typing import Any

from dendrum.cli.terminal import show, show_table
from dendrum.study.outcome import METRIC_NAMES, Outcome
from dendrum.study.words import amount, measure, named


def scores(outcome: Outcome) -> dict[str, Any]:
    """The scores, for ``--json``."""
    return {
        "metric": outcome.metric,
        "score": outcome.score,
        "interval": outcome.interval,
        "baseline": outcome.baseline.score,
        "metrics": outcome.metrics,
    }


def show_scores(outcome: Outcome, classes: Sequence[Any], heading: str) -> None:
    """Print a table of the scores, and what the baseline is."""
    rows = [
        [METRIC_NAMES[name], measure(name, value), measure(name, outcome.baseline.metrics[name])]
        for name, value in outcome.metrics.items()
    ]
    low, high = (measure(outcome.metric, end) for end in outcome.interval)
    guess = named(classes[outcome.guess]) if outcome.classify else amount(outcome.guess)
    show()
    show_table([[heading, "Model", "Baseline"], *rows])
    show()
    show(f"{METRIC_NAMES[outcome.metric]} is between {low} and {high}, with 95% confidence.")
    show(f"The baseline always answers {guess}.")
