"""Reasons not to take a score at face value.

The checks of the data are those that a fit in Python runs. The others need the score itself.
"""

import math
import shlex
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from dendrum.evaluation.dataset import Dataset
from dendrum.evaluation.drift import find_drift, holds_dates
from dendrum.evaluation.fitting import Study, TimeStudy
from dendrum.evaluation.outcome import METRIC_NAMES, Outcome
from dendrum.evaluation.words import count, listing, measure, named, percent
from dendrum.oob.decisions import is_tuned
from dendrum.schema.checks import Finding, check_features, check_repeats
from dendrum.schema.naming import names_subjects
from dendrum.tables.kinds import ROW_INDEX

DRIFT = "Worse on later rows"

_FEW_ROWS = 100
_ENOUGH_TO_SCORE = 30
_FEW_OF_A_CLASS = 10
_MANY_DUPLICATES = 0.02
# What duplicates may add to a score without changing the verdict.
_SLIGHT_GAIN = 0.02
# The commonest class has this many times the rows of the rarest.
_SKEW = 4
# Copying a neighbour makes up to twice the errors of the best rule, which would reach about 0.96.
_LEAK_SKILL = 0.92
_LEAK_SAMPLE = 3000


class Caution(NamedTuple):
    """A warning. A ``serious`` one may overturn the verdict."""

    title: str
    text: str
    serious: bool = False


def find_cautions(study: Study) -> list[Caution]:
    """Every caution that applies, with the serious ones first."""
    found = check_dataset(study.dataset)
    checks = (_leaks, _drift, _lag, _duplicates, _skew, _few_rows, _untested, _tuning)
    found += [caution for check in checks for caution in check(study)]
    return sorted(found, key=lambda caution: not caution.serious)


def check_dataset(dataset: Dataset) -> list[Caution]:
    """The cautions that need no fit."""
    return [
        Caution(finding.title, f"{finding.problem} {finding.flag_remedy or finding.remedy}")
        for finding in _findings(dataset)
    ]


def _findings(dataset: Dataset) -> Iterator[Finding]:
    has_groups, table = dataset.groups is not None, dataset.table
    yield from check_features(
        dataset.X, *dataset.encoded, typed_by_user=False, has_groups=has_groups
    )
    # An identifier ties rows together even when the model doesn't see it.
    for name, reason in table.ignored.items():
        if (
            reason in ("identifier", "dropped on request")
            and names_subjects(name)
            and not has_groups
        ):
            codes = table.frame[name].factorize()[0]
            yield from check_repeats(name, codes[codes >= 0])


def _leaks(study: Study) -> Iterator[Caution]:
    dataset = study.dataset
    rows = np.random.default_rng(study.recipe.seed).permutation(len(dataset))[:_LEAK_SAMPLE]
    # A row's copies and relatives would be its neighbours in every column.
    kin = _fingerprints(dataset.table.frame.iloc[rows], study)
    rows = rows[~pd.Index(kin if dataset.groups is None else dataset.groups[rows]).duplicated()]
    if len(rows) < _ENOUGH_TO_SCORE:
        return
    truth, (schema, matrix) = study.held_out.take(rows), dataset.encoded
    columns = zip(schema.display_names, matrix[rows].T, strict=True)
    leaks = [
        name
        for name, x in columns
        if not _orders_a_series(dataset, name) and _skill_alone(x, truth) >= _LEAK_SKILL
    ]
    related = (
        {one.column for one in _findings(dataset) if one.title == "Related rows"} if leaks else ()
    )
    for are_groups in (False, True):
        if names := [named(name) for name in leaks if (name in related) == are_groups]:
            subject = f"{listing(names)} {'alone predicts' if len(names) == 1 else 'each predict'}"
            advice = (
                "The model may only be recognising rows that belong together. Test it on new ones "
                "with --groups."
                if are_groups
                else "A column that is worked out from the answer, or known only afterwards, makes "
                "a model look far better than it will be in use. If that is so here, leave it out "
                "with --drop."
            )
            text = f"{subject} {named(dataset.target.name)} almost perfectly. {advice}"
            yield Caution("Possible leak", text, serious=True)


def _orders_a_series(dataset: Dataset, name: str) -> bool:
    """An amount that changes slowly follows its date closely. That is no leak, but may be drift."""
    return name == dataset.time_name or (not dataset.classify and holds_dates(dataset, name))


def _skill_alone(column: np.ndarray, truth: Outcome) -> float:
    """The skill of giving each row the target of the row that is nearest in one column."""
    order = np.argsort(column, kind="stable")
    values, targets = column[order].astype(np.float64), truth.targets[order]
    gaps = np.where(np.isnan(values[:-1]), 0, np.nan_to_num(np.diff(values), nan=np.inf))
    looks_back = np.r_[np.inf, gaps] <= np.r_[gaps, np.inf]
    looks_back[[0, -1]] = False, True
    guesses = np.where(looks_back, np.roll(targets, 1), np.roll(targets, -1))
    if truth.classify:
        loss, trivial = np.sum(guesses != targets), len(targets) - np.bincount(targets).max()
        # A handful of rare rows can line up by chance.
        return 1 - loss / trivial if trivial >= _FEW_OF_A_CLASS else 0
    return 1 - np.mean((guesses - targets) ** 2) / targets.var() if targets.var() else 0


def _drift(study: Study) -> Iterator[Caution]:
    if drift := find_drift(study):
        metric = study.metric
        usual, later = (
            measure(metric.name, metric.score(one)) for one in (study.outcome, drift.outcome)
        )
        yield Caution(
            DRIFT,
            f"The model leans on the date {named(drift.column)}. {metric.title} is {usual} when "
            f"rows of all dates are mixed, but {later} on the latest "
            f"{count(len(drift.outcome.targets), 'row')} (from {drift.start}) for a model that "
            "learnt only from earlier ones. If you will predict later rows, go by the second "
            f"score, and pass --time {shlex.quote(drift.column)} to test in that way throughout.",
            serious=True,
        )


def _lag(study: Study) -> Iterator[Caution]:
    """R² over several periods gives credit for a trend, even to a model that only trails it."""
    if not isinstance(study, TimeStudy) or study.dataset.classify or not study.outcome.score > 0:
        return
    scores = [period.outcome.score for period in study.periods]
    if 2 * (n_poor := sum(score < 0 for score in scores)) > len(scores):
        yield Caution(
            "Trailing a trend",
            f"R² is below 0 within {n_poor} of the {len(scores)} periods, so the overall "
            f"{measure('r2', study.outcome.score)} comes from the differences between them. Trees "
            "can't extrapolate a trend. Predicting the change since the last known value often "
            "works better.",
            serious=True,
        )


def _fingerprints(frame: pd.DataFrame, study: Study) -> np.ndarray:
    """A hash of each row, without the columns that only number the rows."""
    ignored = study.dataset.table.ignored
    numbering = [name for name, why in ignored.items() if why in (ROW_INDEX, "identifier")]
    return pd.util.hash_pandas_object(frame.drop(columns=numbering), index=False).to_numpy()


def _duplicates(study: Study) -> Iterator[Caution]:
    dataset, outcome = study.dataset, study.outcome
    prints = pd.Index(_fingerprints(dataset.table.frame, study))
    repeats = prints.duplicated()
    # With groups, the copies found are within a group, and so are tested together.
    if not repeats.any() or dataset.groups is not None:
        return
    found = (
        f"{count(int(repeats.sum()), 'row')} ({percent(repeats.mean())}) "
        f"{'is a duplicate' if repeats.sum() == 1 else 'are duplicates'} of an earlier row, "
        f"starting on {dataset.table.noun} {dataset.table.lines[repeats.argmax()]}."
    )
    lone = outcome.take(~prints.duplicated(keep=False)[study.scored])
    if repeats.mean() < _MANY_DUPLICATES:
        yield Caution("Duplicate rows", f"{found} That barely affects the score.")
    elif _has_few_patterns(dataset.X):
        yield Caution("Duplicate rows", f"{found} Columns with so few values are bound to repeat.")
    else:
        serious = True
        if len(lone.targets) >= _ENOUGH_TO_SCORE:
            serious = not outcome.score <= max(lone.interval[1], lone.score + _SLIGHT_GAIN)
            score = f"{METRIC_NAMES[lone.metric]} is {measure(lone.metric, lone.score)}"
            found += f" {score} on the rows that have no duplicate."
        advice = (
            "If they are copies and not separate cases, the model was tested on rows that it had "
            "met. Remove them, or name a column that ties them together with --groups."
        )
        yield Caution("Duplicate rows", f"{found} {advice}", serious)


def _has_few_patterns(X: pd.DataFrame) -> bool:
    """Whether there are more rows than ways to fill them, each column having few values."""
    sizes = X.nunique(dropna=False).tolist()
    return max(sizes) <= 20 and math.prod(sizes) <= len(X)


def _skew(study: Study) -> Iterator[Caution]:
    dataset, outcome = study.dataset, study.outcome
    if not dataset.classify:
        return
    sizes = np.bincount(dataset.targets)
    if sizes.max() >= _SKEW * sizes.min() and sizes.max() >= len(dataset) / 5:
        common, rare = (
            f"{named(dataset.classes[c])} has {count(sizes[c], 'row')} "
            f"({percent(sizes[c] / len(dataset))})"
            for c in (sizes.argmax(), sizes.argmin())
        )
        balanced = percent(outcome.metrics["balanced_accuracy"])
        yield Caution(
            "Skewed classes",
            f"{common}, while {rare}. Accuracy mostly reflects the common classes. With every "
            f"class counted equally, it is {balanced}.",
        )
    if rare_names := [named(dataset.classes[c]) for c in np.flatnonzero(sizes < _FEW_OF_A_CLASS)]:
        yield Caution(
            "Rare classes",
            f"There are fewer than {_FEW_OF_A_CLASS} rows of {listing(rare_names)}: too few to "
            "learn from or to judge by.",
        )


def _few_rows(study: Study) -> Iterator[Caution]:
    if (number := study.outcome.n_independent) < _FEW_ROWS:
        noun = "row" if study.dataset.groups is None else "group"
        yield Caution("Little data", f"With only {count(number, noun)}, every figure is rough.")


def _untested(study: Study) -> Iterator[Caution]:
    missed = len(study.dataset) - len(study.scored)
    if missed and not isinstance(study, TimeStudy):
        yield Caution(
            "Untested rows",
            f"Every tree learnt from {count(missed, 'row')}, which the score therefore leaves out. "
            "More --trees would test every row.",
        )


def _tuning(study: Study) -> Iterator[Caution]:
    if isinstance(study, TimeStudy):
        if study.tuned:
            yield Caution(
                "Tuned on mixed dates",
                "The settings were chosen by their out-of-bag score, which mixes rows of all "
                "dates. Other settings may suit later rows better.",
            )
    elif study.tuned or is_tuned(study.recipe.parameters.get("threshold")):
        chosen = "settings were" if study.tuned else "threshold was"
        yield Caution(
            "Tuned on this score",
            f"The {chosen} chosen as the best on these rows, so the score is a little hopeful.",
        )
