"""The check on the latest rows, for a model that leans on a date but was tested without --time."""

import re
from typing import NamedTuple

import numpy as np

from dendrum.evaluation.dataset import Dataset
from dendrum.evaluation.fitting import Study, TimeStudy
from dendrum.evaluation.folds import column_use, empty_outcome, fit_copy, read_fold
from dendrum.evaluation.outcome import Outcome
from dendrum.evaluation.periods import deal_periods, describe_time

_LATEST_SHARE = 0.2
_FEWEST_LATEST = 20
# Other columns can stand in for a date, so even a small use of it may hide a large drift.
_LEAST_USE = 0.002
# The check warns if the error grows by one of these factors, and by the share beside it of the
# baseline's error. The second pair is for models so good that a small fall triples their errors.
_LARGE_RISES = ((1.25, 0.1), (3.0, 0.03))
# The rise must be three standard errors, since a false alarm overturns the report's verdict.
_MARGINS = 1.5
# Numbers under such a name are dates: 20240131, 2024.08 or seconds since 1970. A "year" is as often
# that of a birth or of a car's make, which says nothing about when the row was recorded.
_DATE_NAME = re.compile(r"(?i:(?<![a-z])date|time_?stamp|unix_?time)(?![a-z])|[a-z]Date(?![a-z])")


class Drift(NamedTuple):
    """How the rows from ``start`` onwards fared with a model of the earlier rows alone."""

    column: str
    start: str
    outcome: Outcome


def find_drift(study: Study) -> Drift | None:
    """Refit without the latest rows by the date that matters most. None if they score as well."""
    dataset, name = study.dataset, _leading_date(study)
    if name is None:
        return None
    times = dataset.times_in(name)
    dated = ~np.isnan(times)
    latest = np.zeros(len(dataset), bool)
    latest[dated] = deal_periods(times[dated], 1, _LATEST_SHARE) == 0
    rows = np.intersect1d(np.flatnonzero(latest), study.scored)
    earlier = dataset.apart_from(rows, dated & ~latest)
    if min(len(rows), int(earlier.sum())) < _FEWEST_LATEST:
        return None
    held_out = empty_outcome(dataset, study.recipe)
    template = study.recipe.build(dataset.classify).set_params(**study.tuned)
    read_fold(fit_copy(template, dataset, earlier), dataset, rows).enter(held_out)
    later = held_out.take(rows)
    if not _is_much_worse(later, study.held_out.take(rows), study.outcome):
        return None
    return Drift(name, describe_time(dataset, name, times[rows].min()), later)


def holds_dates(dataset: Dataset, name: str) -> bool:
    """Whether a feature holds dates, or numbers whose name says that they stand for dates."""
    kind = dataset.table.features.get(name)
    return kind == "datetime" or (kind == "numeric" and bool(_DATE_NAME.search(name)))


def _leading_date(study: Study) -> str | None:
    if isinstance(study, TimeStudy):
        return None
    frame = study.dataset.X
    dates = [
        at
        for at, name in enumerate(frame.columns)
        if holds_dates(study.dataset, name) and frame[name].nunique() > 1
    ]
    if not dates:
        return None
    use = column_use(study.model)
    best = max(dates, key=lambda at: use[at])
    return frame.columns[best] if use[best] > _LEAST_USE * use.sum() else None


def _is_much_worse(later: Outcome, usual: Outcome, whole: Outcome) -> bool:
    """Compare two tests of the same rows, so that rows which are merely harder don't count."""
    after, before = later.mean(later.losses), usual.mean(usual.losses)
    scale = later.mean(later.baseline.losses) or whole.mean(whole.baseline.losses)
    is_large = any(
        after >= factor * before and after - before >= share * scale
        for factor, share in _LARGE_RISES
    )
    return is_large and after - before > _MARGINS * later.margin(later.losses - usual.losses)
