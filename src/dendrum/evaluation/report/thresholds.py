"""What each threshold would flag and catch, for a model of two classes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dendrum.evaluation.outcome import Outcome
from dendrum.evaluation.report.errors import focus_class
from dendrum.evaluation.words import named, percent

_USUAL = (0.9, 0.7, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01)
# Thresholds far below a class's own share would flag nearly every row.
_LOWEST_OVER_SHARE = 0.25


class Cut(NamedTuple):
    """The rows whose chance of the focus class reaches ``chance``.

    They are the share ``flagged`` of all rows, and the share ``caught`` of that class. ``lift`` is
    their ``precision`` over the class's share. ``threshold`` is the same cut as the model takes
    it, which is a probability of the second class.
    """

    chance: float
    threshold: float
    flagged: float
    caught: float
    precision: float
    lift: float
    is_in_use: bool


def threshold_table(outcome: Outcome, in_use: float | None) -> list[Cut]:
    """The usual thresholds and the model's own, from the strictest. Empty unless they apply."""
    focus = focus_class(outcome)
    if focus is None or outcome.kind != "probabilities" or not outcome.class_weights.all():
        return []
    is_case = outcome.targets == focus
    share = outcome.mean(is_case)
    chances = [chance for chance in _USUAL if chance >= _LOWEST_OVER_SHARE * share]
    own = 0.5 if in_use is None else in_use
    thresholds = {round(chance if focus else 1 - chance, 2) for chance in chances} | {own}
    cuts: list[Cut] = []
    for threshold in sorted(thresholds, reverse=bool(focus)):
        # Without a threshold, an exact tie goes to the first class.
        reaches = np.greater if in_use is None and threshold == own else np.greater_equal
        is_flagged = reaches(outcome.values[:, 1], threshold) == focus
        flagged, hits = outcome.mean(is_flagged), outcome.mean(is_flagged & is_case)
        if threshold == own or (flagged and not (cuts and flagged == cuts[-1].flagged)):
            precision = hits / flagged if flagged else np.nan
            chance = threshold if focus else 1 - threshold
            shares = flagged, hits / share, precision, precision / share
            cuts.append(Cut(chance, threshold, *shares, threshold == own))
    return cuts


def describe_flags(outcome: Outcome, labels: Sequence[Any]) -> list[str]:
    """What a model's own threshold achieves, in sentences, if it has one."""
    focus = focus_class(outcome)
    if outcome.thresholds is None or focus is None:
        return []
    is_flagged, is_case = outcome.predicted == focus, outcome.targets == focus
    flagged, cases, hits = map(outcome.mean, (is_flagged, is_case, is_flagged & is_case))
    label = named(labels[focus])
    if not (flagged and cases):
        return [f"Its threshold flagged {percent(flagged, 0)} of the rows as {label}."]
    return [
        f"Its threshold flagged {percent(flagged, 0)} of the rows, and caught "
        f"{percent(hits / cases, 0)} of the {label} rows.",
        f"Of the flagged rows, {percent(hits / flagged, 0)} were {label}, against "
        f"{percent(cases, 0)} of all rows.",
    ]
