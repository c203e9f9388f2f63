"""The report's opening lines: how good the model is, in words that need no statistics."""

from dataclasses import replace
from typing import NamedTuple

from dendrum.evaluation.cautions import Caution
from dendrum.evaluation.fitting import Study, TimeStudy
from dendrum.evaluation.report.columns import Importance
from dendrum.evaluation.report.errors import focus_class
from dendrum.evaluation.report.thresholds import describe_flags
from dendrum.evaluation.words import amount, listing, named, percent

# The share of the baseline's mistakes, or of its squared error, that each headline needs avoided.
_GRADES = (
    (0.9, "good", "The model predicts very well."),
    (0.6, "good", "The model predicts well."),
    (0.25, "good", "The model is clearly better than a simple guess."),
    (0.0, "fair", "The model is only a little better than a simple guess."),
)
_GOOD_RANKING = 0.75


class Verdict(NamedTuple):
    """A headline, its ``tone`` ("good", "fair" or "poor"), and the facts behind it."""

    tone: str
    headline: str
    sentences: list[str]


def judge(study: Study, importance: Importance, cautions: list[Caution]) -> Verdict:
    """Sum up a study."""
    sentences = _classes(study) if study.dataset.classify else _amounts(study)
    clear = [named(c.name) for c in importance.columns if c.is_clear and c.share >= 0.05]
    tone, headline = _grade(study)
    if tone != "poor" and clear:
        sentences.append(f"It relies most on {listing(clear[:3])}.")
    if tone != "poor" and any(caution.serious for caution in cautions):
        tone, headline = "fair", "This score may be too good to be true."
    return Verdict(tone, headline, sentences)


def _grade(study: Study) -> tuple[str, str]:
    # A threshold gives up accuracy on purpose, which makes the model no worse.
    outcome = replace(study.outcome, thresholds=None)
    ranks_well = outcome.metrics.get("roc_auc", 0) >= _GOOD_RANKING and outcome.n_independent >= 100
    if ranks_well and not outcome.skill >= _GRADES[-2][0]:
        return "fair", "The model spots the likelier cases, but gains little accuracy over a guess."
    if outcome.beats_baseline:
        if outcome.classify and outcome.score < 0.5:
            return "fair", "The model beats a simple guess, but is more often wrong than right."
        for least, tone, headline in _GRADES:
            if outcome.skill >= least:
                return tone, headline
    if outcome.skill > 0:
        return "poor", "The model is not clearly better than a simple guess."
    return "poor", "The model is no better than a simple guess."


def _test(study: Study) -> str:
    later = isinstance(study, TimeStudy)
    return (
        "On rows later than those it learnt from"
        if later
        else "On rows that it had not learnt from"
    )


def _classes(study: Study) -> list[str]:
    outcome, labels = study.outcome, study.dataset.classes
    # A threshold trades accuracy for something else, so accuracy is not what to judge it by.
    if flags := describe_flags(outcome, labels):
        return [f"{_test(study)}, {flags[0][0].lower()}{flags[0][1:]}", *flags[1:]]
    sentences = [
        f"{_test(study)}, it was right {percent(outcome.score)} of the time.",
        f"Always answering {named(labels[outcome.guess])} would be right "
        f"{percent(outcome.baseline.score)} of the time.",
    ]
    focus = focus_class(outcome)
    if focus is not None and outcome.class_weights[focus] > 0:
        found = outcome.take(outcome.targets == focus).score
        sentences.append(f"It found {percent(found, 0)} of the {named(labels[focus])} rows.")
    return sentences


def _amounts(study: Study) -> list[str]:
    outcome = study.outcome
    return [
        f"{_test(study)}, its predictions were off by {amount(outcome.metrics['mae'])} on average.",
        f"Always answering the mean, {amount(outcome.guess)}, would be off by "
        f"{amount(outcome.baseline.metrics['mae'])}.",
    ]
