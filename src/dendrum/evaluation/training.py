"""Choosing a test of a model on its training rows that doesn't flatter it.

Rows are held out one by one unless the table says otherwise. It may be a table of counts, it may
hold copies of rows, the model may fail on its latest rows, or many rows may be of one patient.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dendrum._arrays import Longs
from dendrum.evaluation.dataset import Dataset, in_one_zone
from dendrum.evaluation.evaluation import Evaluation, NewGroups
from dendrum.evaluation.models import Model, encode, fit_copy, schema_of
from dendrum.evaluation.tasks.base import Predictions
from dendrum.evaluation.validation import Plan, Validation, blank, cross_validate, out_of_bag
from dendrum.fitting.later_rows import (
    FEWEST_LATEST,
    deal_periods,
    holds_dates,
    is_much_worse,
    latest_share,
    most_used,
)
from dendrum.fitting.ties import read_ties
from dendrum.model.holder import record_of
from dendrum.model.ties import find_copies
from dendrum.schema.calendar import open_zone
from dendrum.schema.naming import names_subjects

# The most cases that stand for a table of counts.
_MOST_CASES = 50_000
# Out-of-bag rows that hold less of the weight than this don't speak for the table.
_LEAST_TESTED = 0.5
_FEW_GROUPS, _MANY_GROUPS, _MOST_SUSPECTS = 10, 20, 2
_SAMPLE_ROWS = 3000


def evaluate_training(
    model: Model, data: Dataset, plan: Plan, by_folds: bool = False
) -> Evaluation:
    """Test a model on its training rows: out of bag if it can be, unless ``by_folds``."""
    if (own := data.truth.held_out_by(model)) is not None:
        return Evaluation(
            model, data, Validation("out-of-bag", data.take(own[0]), own[1]), plan.seed
        )
    data, holds_counts = _read_ties(model, data)
    if holds_counts:
        return Evaluation(model, data, _test_cases(model, data, plan), plan.seed)
    usual = _validate(model, data, plan, by_folds)
    found = Evaluation(model, data, usual, plan.seed)
    if data.times is None and (times := _find_failing_date(found, plan)) is not None:
        later = cross_validate(model, replace(data, times=times), plan)
        return replace(found, validation=later, mixed_dates=usual)
    if data.times is None and data.groups is None:
        return replace(found, new_groups=_test_new_groups(found, plan))
    return found


def _validate(model: Model, data: Dataset, plan: Plan, by_folds: bool) -> Validation:
    found = None if by_folds or data.times is not None else out_of_bag(model, data)
    least = _LEAST_TESTED * data.truth.weights.sum()
    if found is not None and found.predictions.weights.sum() >= least:
        return found
    return cross_validate(model, data, plan)


def _read_ties(model: Model, data: Dataset) -> tuple[Dataset, bool]:
    """The data with its copies to be tested together, and whether it is a table of counts.

    To hold out a row of such a table is to leave the model with the row's rivals alone.
    """
    if data.groups is not None or data.times is not None:
        return data, False
    truth, matrix = data.truth, encode(model, data.X)
    texts = [pd.factorize(np.array(one))[0] for one in schema_of(model).texts(data.X).values()]
    matrix = np.column_stack([matrix, *texts]) if texts else matrix
    ties = read_ties(matrix, truth.targets[:, None], data.weights, truth.task == "classification")
    if ties == "together":
        data = replace(data, truth=replace(truth, groups=find_copies(matrix, truth.weights > 0)))
    return data, ties == "counts"


def _test_cases(model: Model, data: Dataset, plan: Plan) -> Validation:
    """Deal the cases that the rows count into folds. Weights that aren't counts allow no test."""
    assert data.weights is not None
    counts: NDArray[Any] = data.weights
    if (counts % 1).any():
        return Validation("none", data, blank(data))
    if counts.sum() > _MOST_CASES:
        counts = np.random.default_rng(plan.seed).multinomial(_MOST_CASES, counts / counts.sum())
    cells = np.repeat(np.arange(len(data)), counts.astype(np.intp))
    cases = data.take(cells)
    truth = replace(cases.truth, weights=cases.truth.weights / data.weights[cells])
    return cross_validate(model, replace(cases, truth=truth, weights=None, cells=cells), plan)


def _find_failing_date(usual: Evaluation, plan: Plan) -> pd.Series | None:
    """The date that matters most, if a model of the earlier rows fails on the latest."""
    data, schema = usual.data, schema_of(usual.model)
    dates = [
        at
        for at, name in enumerate(schema.display_names)
        if holds_dates(name, schema.columns[at].kind) and data.X.iloc[:, at].nunique() > 1
    ]
    best = most_used(dates, record_of(usual.model).column_importances()) if dates else None
    if best is None:
        return None
    times = usual.matrix[:, best].astype(np.float64)
    dated = ~np.isnan(times) & (data.truth.weights > 0)
    latest = np.zeros(len(data), bool)
    latest[dated] = deal_periods(times[dated], 1, latest_share(int(dated.sum()))) == 0
    rows = np.intersect1d(np.flatnonzero(latest), usual.validation.rows)
    earlier = data.apart_from(rows, dated & ~latest)
    if min(len(rows), int(earlier.sum())) < FEWEST_LATEST:
        return None
    later = cross_validate(usual.model, data, plan._replace(verbose=False), [(earlier, rows)])
    if not _is_much_worse(later.predictions, usual.validation.held_out.take(rows)):
        return None
    column, name = schema.columns[best], schema.display_names[best]
    if column.kind != "datetime":
        return pd.Series(times, name=name)
    moments = pd.to_datetime(times, unit="s", utc=True).tz_convert(open_zone(column.zone))
    return pd.Series(moments, name=name)


def _is_much_worse(second: Predictions, first: Predictions) -> bool:
    errors = second.errors, first.errors, second.baseline.errors
    return is_much_worse(*errors, second.weights, second.groups)


def _test_new_groups(usual: Evaluation, plan: Plan) -> NewGroups | None:
    """Test again, holding out together the rows that seem to be of one patient or the like."""
    model, found = usual.model, None
    for _, (name, groups) in zip(range(_MOST_SUSPECTS), _suspects(usual), strict=False):
        data, by_folds = usual.data.grouped(groups), usual.validation.method == "folds"
        refitted = model if by_folds else fit_copy(model, data.X, data.fit_arguments())
        second = _validate(refitted, data, plan, by_folds)
        rows = np.intersect1d(second.rows, usual.validation.rows)
        if _is_much_worse(second.held_out.take(rows), usual.validation.held_out.take(rows)):
            return NewGroups(name, second, True)
        if names_subjects(name):
            found = found or NewGroups(name, second, False)
    return found


def _suspects(usual: Evaluation) -> Iterator[tuple[str, Longs]]:
    """The columns whose values repeat, and that are named like subjects or give the answer away."""
    data, schema = usual.data, schema_of(usual.model)
    columns = [(name, data.X.iloc[:, at]) for at, name in enumerate(schema.display_names)]
    columns += [] if data.unused is None else [(str(k), v) for k, v in data.unused.items()]
    for name, cells in sorted(columns, key=lambda column: not names_subjects(column[0])):
        first = in_one_zone(cells.iloc[:_SAMPLE_ROWS])
        if first.dtype.kind in "mMb" or (cells.dtype.kind == "f" and (first % 1 > 0).any()):
            continue
        is_named = names_subjects(name)
        if not is_named and not _MANY_GROUPS <= first.nunique() <= len(first) / 2:
            continue
        groups = cells.factorize()[0]
        # A row without a value is a group of its own.
        groups[groups < 0] = groups.max() + 1 + np.arange(np.count_nonzero(groups < 0))
        if _FEW_GROUPS <= groups.max() + 1 <= 0.9 * len(groups):
            sample = data.truth.take(np.arange(len(first)))
            if is_named or sample.is_given_away_by(groups[: len(first)].astype(np.float64)):
                yield name, groups
