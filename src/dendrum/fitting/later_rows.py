"""Testing a model of dated rows on later ones, where its out-of-bag rows would flatter it.

An out-of-bag row has the days before and after it in the bag, and next month's rows won't. So a
model that leans on a date is fitted again without its latest rows. If it does much worse on those,
its score and its intervals come from several such tests, each on the period after its own rows.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from dendrum._arrays import Bools, Floats, Ints, Longs
from dendrum.fitting.data import Data
from dendrum.model.calibration import OobResults
from dendrum.model.decision import Decision
from dendrum.oob.conformal import calibrate_intervals, calibrate_sets
from dendrum.oob.scoring import Scoring, score_predictions, scoring_name
from dendrum.schema.naming import name_words
from dendrum.schema.notices import Notice
from dendrum.schema.targets import relative_weights

_LATEST_SHARE, FEWEST_LATEST = 0.2, 20
_N_PERIODS = 5
# Other columns can stand in for a date, so even a small use of it may hide a large drift.
_LEAST_USE = 0.002
# The error must grow by one of these factors, and by the share beside it of a constant's error.
# The second pair is for models so good that a small fall leaves their intervals far too narrow.
_LARGE_RISES = ((1.25, 0.1), (1.75, 0.01))
# A false alarm costs the model a score that it had earned.
_STANDARD_ERRORS = 3
# Numbers under such a name are dates: 20240131, 2024.08 or seconds since 1970. A "year" is as often
# that of a birth or of a car's make, which says nothing about when the row was recorded.
_DATE_NAME = re.compile(r"(?i:(?<![a-z])date|time_?stamp|unix_?time)(?![a-z])|[a-z]Date(?![a-z])")
# Tomorrow's customers were not all born after today's.
_BIRTH_NAME = re.compile(r"birth|\b(born|dob|bday)\b")

_IS_WANTED = ContextVar("is_wanted", default=True)


class HeldOut(NamedTuple):
    """Predictions as rows by columns, NaN where there is none, and a regression's spreads."""

    values: Floats
    spreads: Floats


# Learns from the rows of a mask alone, and predicts at least all those outside it.
Refit = Callable[[Bools], HeldOut]


@contextmanager
def without_later_rows() -> Iterator[None]:
    """Skip the test in this thread's fits, for a caller that makes its own."""
    token = _IS_WANTED.set(False)
    try:
        yield
    finally:
        _IS_WANTED.reset(token)


def judge_on_later_rows(
    results: OobResults,
    data: Data,
    usual: Floats,
    importances: Callable[[], Floats],
    refit: Refit,
    scoring: Scoring,
    decision: Decision,
) -> OobResults:
    """The out-of-bag ``results``, with the score and the calibration of later rows if need be.

    ``usual`` are the out-of-bag predictions, and ``importances()`` says how much each column is
    used.
    """
    at = find_leading_date(data, importances) if _IS_WANTED.get() else None
    if at is None:
        return results
    times = data.matrix[:, at].astype(np.float64)
    if data.weights is not None:
        times[data.weights == 0] = np.nan
    if not _fails_on_latest(data, times, usual, refit):
        return results
    periods, later, far = _predict_periods(data, times, refit, _N_PERIODS, 0.5)
    if np.isnan(later.values).all():
        return results
    score = _score_periods(data, periods, later.values, scoring, decision)
    name = data.schema.display_names[at]
    Notice(
        "worse_on_later_rows",
        f"The model leans on the date {name!r}. It scores {results.score:.3g} when rows of all "
        f"dates are mixed, but {score:.3g} on rows that are later than those it learnt from.",
        "So oob_score_, intervals and sets go by later rows. If you will only predict within "
        "these dates, score oob_prediction_ or oob_decision_function_ yourself.",
        name,
        {"mixed_dates": results.score, "later_rows": score},
    ).warn()
    if results.calibration is None:
        return results._replace(score=score)
    # A model is often used for longer than one period, and its errors grow as it ages.
    values, spreads = map(np.concatenate, zip(later, far, strict=True))
    targets = np.tile(data.targets[:, 0], 2)
    weights = None if data.weights is None else np.tile(data.weights, 2)
    if data.classes:
        calibration = calibrate_sets(values, targets, weights)
    else:
        calibration = calibrate_intervals(values[:, 0], spreads, targets, weights, drifts=True)
    return results._replace(score=score, calibration=calibration)


def holds_dates(name: str, kind: str) -> bool:
    """Whether a feature may say when a row was recorded, by its kind or by its name."""
    if _BIRTH_NAME.search(name_words(name)):
        return False
    return kind == "datetime" or (kind == "numeric" and bool(_DATE_NAME.search(name)))


def find_leading_date(data: Data, importances: Callable[[], Floats]) -> int | None:
    """The position of the date that a model uses most, if it uses any."""
    columns = data.schema.columns
    dates = [at for at, column in enumerate(columns) if holds_dates(column.name or "", column.kind)]
    return (
        most_used(dates, importances()) if dates and isinstance(data.matrix, np.ndarray) else None
    )


def most_used(dates: list[int], importances: Floats) -> int | None:
    """The most important of some columns, unless even that is hardly used."""
    best = max(dates, key=lambda at: importances[at])
    return best if importances[best] > _LEAST_USE * importances.sum() else None


def latest_share(n_dated: int) -> float:
    """The share of the rows that the first test is made on: a fifth, or more of a small table."""
    return min(max(_LATEST_SHARE, FEWEST_LATEST / max(n_dated, 1)), 0.5)


def deal_periods(times: Floats, n_periods: int, share: float = 0.5) -> Longs:
    """Each row's fold: the latest ``share`` of the rows is cut into periods of like size.

    The earlier rows are never tested, and get -1. Rows of the same time stay together, so there may
    be fewer periods than asked.
    """
    distinct, sizes = np.unique(times, return_counts=True)
    if len(distinct) < 2:
        return np.full(len(times), -1)
    before = sizes.cumsum()[:-1]
    wanted = len(times) * np.linspace(1 - share, 1, min(n_periods, len(times)), endpoint=False)
    nearest = np.interp(wanted, before, np.arange(len(before))).round().astype(np.intp)
    return np.searchsorted(distinct[np.unique(nearest) + 1], times, side="right") - 1


def is_much_worse(
    after: Floats, before: Floats, baseline: Floats, weights: Floats, groups: Ints | Longs | None
) -> bool:
    """Compare the errors of two tests of the same rows, so that harder rows don't count.

    ``baseline`` has the errors of a constant prediction. A group counts as one piece of luck.
    """
    shares = weights / weights.sum()
    first, second, scale = ((errors * shares).sum() for errors in (before, after, baseline))
    shifts = (after - before - (second - first)) * shares
    shifts = shifts if groups is None else np.bincount(groups, shifts)
    is_large = any(
        second >= factor * first and second - first >= share * scale
        for factor, share in _LARGE_RISES
    )
    return is_large and bool(second - first > _STANDARD_ERRORS * np.sqrt(np.square(shifts).sum()))


def _fails_on_latest(data: Data, times: Floats, usual: Floats, refit: Refit) -> bool:
    share = latest_share(int(np.count_nonzero(~np.isnan(times))))
    later = _predict_periods(data, times, refit, 1, share)[1].values
    rows = np.flatnonzero(~np.isnan(later[:, 0] + usual[:, 0]))
    if len(rows) < FEWEST_LATEST:
        return False
    weights = relative_weights(data.weights, len(times))
    truth = data.targets
    if data.classes:
        truth = np.hstack([truth[:, [at]] == np.arange(k) for at, k in enumerate(data.n_classes)])
    # On a common scale, every output counts and no square overflows.
    spans = np.ones(1) if data.classes else np.ptp(truth[weights > 0], axis=0)
    # Beside the mean of all dates, a trend would make any error look small.
    among = slice(None) if data.classes else rows
    constant = np.average(truth[among], axis=0, weights=weights[among])
    after, before, baseline = (
        np.square((truth[rows] - guesses) / np.where(spans, spans, 1)).sum(axis=1)
        for guesses in (later[rows], usual[rows], constant)
    )
    groups = None if data.groups is None else data.groups[rows]
    return is_much_worse(after, before, baseline, weights[rows], groups)


def _score_periods(
    data: Data, periods: Longs, values: Floats, scoring: Scoring, decision: Decision
) -> float:
    """R² goes by each period's own mean, or it would give credit for only trailing a trend."""
    rows = ~np.isnan(values[:, 0])
    targets, values, periods = data.targets[rows], values[rows], periods[rows]
    weights = None if data.weights is None else data.weights[rows]
    if not data.classes and scoring_name(scoring, False) in ("R²", "r2", "r2_score"):
        for period in np.unique(periods):
            own = periods == period
            mean = np.average(targets[own], 0, None if weights is None else weights[own])
            targets[own], values[own] = targets[own] - mean, values[own] - mean
    return score_predictions(scoring, targets, values, data.classes, weights, decision)


def _predict_periods(
    data: Data, times: Floats, refit: Refit, n_periods: int, share: float
) -> tuple[Longs, HeldOut, HeldOut]:
    """Each row's period, and its predictions by that period's model and by the one before.

    A period's model learns from the rows before it, less those of the period's own groups.
    """
    dated = ~np.isnan(times)
    periods = np.full(len(times), n_periods + 1)
    periods[dated] = deal_periods(times[dated], n_periods, share)
    shape = len(times), sum(data.n_classes) or len(data.n_classes)
    near, far = (HeldOut(np.full(shape, np.nan), np.zeros(len(times))) for _ in range(2))
    for period in range(n_periods):
        own, earlier, following = periods == period, periods < period, periods == period + 1
        if data.groups is not None:
            earlier &= ~np.isin(data.groups, data.groups[own])
            following &= ~np.isin(data.groups, data.groups[earlier])
        if own.any() and np.count_nonzero(earlier) >= FEWEST_LATEST:
            values, spreads = refit(earlier)
            for found, rows in (near, own), (far, following):
                found.values[rows], found.spreads[rows] = values[rows], spreads[rows]
    return periods, near, far
