"""Which columns a model relies on and how, found by altering one at a time in a sample of rows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Floats, Longs
from dendrum.evaluation.dataset import with_column
from dendrum.evaluation.evaluation import Evaluation
from dendrum.evaluation.models import schema_of
from dendrum.evaluation.report.charts import (
    Axis,
    Chart,
    date_axis,
    number_axis,
    share_axis,
    snug_axis,
)
from dendrum.model.holder import record_of
from dendrum.model.kinds.auto.blend import FittedAuto
from dendrum.schema.columns import Column
from dendrum.schema.kinds import is_named_as_id
from dendrum.schema.naming import names_subjects
from dendrum.schema.notices import collecting

_SHUFFLED_ROWS = 4000
_MOST_SHUFFLES = 10
_MOST_CANDIDATES = 40
EFFECT_ROWS = 500
_MOST_EFFECTS = 6
_MOST_POINTS = 15
# Enough for every hour, and every day of a month.
_MOST_STRETCHES = 31
_MOST_LEVELS = 8
_MOST_LINES = 4
_MOST_WORDS = 12
_N_COLORS = 7


class Reliance(NamedTuple):
    """A column's share of the harm that shuffling does, and the score with it shuffled."""

    position: int
    name: str
    share: float
    score: float
    is_clear: bool


class Importance(NamedTuple):
    """The columns that were tried, the most important first, and the sample's size and score."""

    columns: list[Reliance]
    n_used: int
    n_rows: int
    score: float


class Effect(NamedTuple):
    """The mean prediction by a column's value: a ``chart`` of numbers, and dots for ``levels``.

    "Missing" counts as a level. ``legend`` has each colour's class, if there are several.
    """

    name: str
    legend: dict[int, Any]
    axis: Axis
    chart: Chart | None
    levels: list[tuple[Any, Floats]]
    n_levels: int


def importance(evaluation: Evaluation, random: np.random.Generator) -> Importance:
    """Shuffle each column, and see how much worse the held-out predictions get."""
    validation, schema = evaluation.validation, schema_of(evaluation.model)
    sample = random.permutation(validation.rows)[:_SHUFFLED_ROWS]
    n_shuffles = min(_SHUFFLED_ROWS // len(sample), _MOST_SHUFFLES)
    rows = np.tile(sample, n_shuffles)
    X, test = validation.data.X.iloc[rows], validation.tester(rows)
    tiled, sampled = validation.held_out.take(rows), validation.held_out.take(sample)
    used = [at for at, column in enumerate(schema.columns) if column.kind != "ignored"]
    candidates, unshuffled, found = used, tiled.with_values(test(X)).errors, []
    if len(used) > _MOST_CANDIDATES:
        use = record_of(evaluation.model).column_importances()
        candidates = sorted(used, key=lambda at: -use[at])[:_MOST_CANDIDATES]
    for at in candidates:
        after = tiled.with_values(test(with_column(X, at, X.iloc[random.permutation(len(X)), at])))
        rises = (after.errors - unshuffled).reshape(n_shuffles, -1).mean(axis=0)
        rise, name = sampled.mean(rises), schema.display_names[at]
        found.append(Reliance(at, name, rise, after.score, rise > sampled.margin(rises)))
    found.sort(key=lambda column: -column.share)
    total = sum(max(column.share, 0) for column in found) or 1.0
    shares = [column._replace(share=max(column.share, 0) / total) for column in found]
    return Importance(shares, len(used), len(sample), sampled.score)


def top_words(evaluation: Evaluation) -> dict[str, dict[Any, dict[str, float]]]:
    """For each column of free text, the words that point to each class or direction."""
    record = record_of(evaluation.model)
    return record.top_words(_MOST_WORDS) if isinstance(record, FittedAuto) else {}


def leading(evaluation: Evaluation, found: Importance) -> list[Reliance]:
    """The columns whose values to show: those that clearly matter, or else the likeliest to.

    Free text and identifiers may tell who a row is about, so they are never among them.
    """
    columns, second = schema_of(evaluation.model).columns, evaluation.new_groups
    shown = [
        one
        for one in found.columns
        if columns[one.position].kind != "text"
        and not (names_subjects(one.name) or is_named_as_id(one.name))
        and not (second and one.name == second.column)
    ]
    clear = [column for column in shown if column.is_clear and column.share >= 0.005]
    return clear[:_MOST_EFFECTS] or shown[:2]


def effects(
    evaluation: Evaluation, columns: list[Reliance], random: np.random.Generator
) -> list[Effect]:
    """Partial dependence: give every row the same value of a column, and average the answers."""
    validation = evaluation.validation
    rows, X = random.permutation(validation.rows)[:EFFECT_ROWS], validation.data.X
    sample, own, test = validation.held_out.take(rows), X.iloc[rows], validation.tester(rows)
    curves = []
    for at, name, column, grid, donors in _sweeps(evaluation, columns):
        drawn = (np.resize(random.permutation(one), len(rows)) for one in donors)
        altered = (with_column(own, at, X.iloc[one, at]) for one in drawn)
        answers = (sample.with_values(test(one)).effect_values() for one in altered)
        means = np.array([np.average(one, axis=0, weights=sample.weights) for one in answers])
        if len(donors) > 1:
            lines = _telling_lines(means, evaluation.predictions.focus)
            curves.append((name, column, grid, lines))
    if not curves:
        return []
    # One scale for all, so that a small effect looks small.
    heights = np.concatenate([line for *_, lines in curves for line in lines.values()])
    axis = (share_axis if sample.has_shares else number_axis)("", heights)
    return [_effect(*curve, axis, sample.line_labels) for curve in curves]


def _sweeps(
    evaluation: Evaluation, columns: list[Reliance]
) -> Iterator[tuple[int, str, Column, Floats, list[Longs]]]:
    """For each chart: the column to alter, a title, what varies, its values, and rows with each."""
    schema, validation = schema_of(evaluation.model), evaluation.validation
    counted = np.flatnonzero(validation.held_out.weights)
    for at, name, *_ in columns:
        if len(features := np.flatnonzero(schema.owners == at)) == 1:
            donors = counted[_grid(schema.columns[at], evaluation.matrix[counted, at])]
            yield at, name, schema.columns[at], evaluation.matrix[donors, at], list(donors[:, None])
            continue
        # A few single dates would zigzag with their weekdays. So each part of the calendar gets a
        # chart, ahead of the date's own, and each point is an average over many dates.
        with collecting():
            matrix = np.asarray(schema.encode(validation.data.X))[counted]
        for feature in np.roll(features, -1):
            column, values = schema.features[feature], np.floor(matrix[:, feature])
            stretches = _stretches(values, with_gaps=feature == at)
            grid = np.array([values[rows].mean() for rows in stretches])
            yield at, column.name or name, column, grid, [counted[rows] for rows in stretches]


def _stretches(values: Floats, with_gaps: bool) -> list[Longs]:
    """The rows of each value, or of each range of values if there are many; then those of NaN."""
    ends = np.unique(present := values[~np.isnan(values)])
    if len(ends) > _MOST_STRETCHES:
        ends = np.quantile(present, np.linspace(0, 1, _MOST_POINTS + 1)[1:], method="lower")
    codes = np.searchsorted(ends, values)
    shown = np.unique(codes if with_gaps else codes[codes < len(ends)])
    return [np.flatnonzero(codes == code) for code in shown]


def _grid(column: Column, values: Floats) -> Longs:
    """A row for each value to try: the commonest levels, or all but extreme numbers; then NaN."""
    is_gap = np.isnan(values)
    distinct, first, sizes = np.unique(values[~is_gap], return_index=True, return_counts=True)
    chosen: NDArray[Any] = np.arange(len(distinct))
    if column.kind == "categorical":
        chosen = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_LEVELS])
    elif len(distinct) > _MOST_POINTS:
        shares = np.linspace(0.02, 0.98, _MOST_POINTS)
        usual = np.unique(np.searchsorted(sizes.cumsum(), shares * sizes.sum()))
        # A column that is nearly always 0 varies only in what is left.
        chosen = usual if len(usual) > 4 else np.quantile(chosen, shares - 0.02, method="nearest")
    rows = np.flatnonzero(~is_gap)[first[chosen]]
    return np.r_[rows, is_gap.argmax()] if is_gap.mean() > 0.01 else rows


def _telling_lines(means: Floats, focus: int | None) -> dict[int, Floats]:
    """The line of the class that matters, or else those that move most."""
    moving = np.sort(np.argsort(-np.ptp(means, axis=0), kind="stable")[:_MOST_LINES]).tolist()
    return {code: means[:, code] for code in (moving if focus is None else [focus])}


def _effect(
    name: str, column: Column, grid: Floats, lines: dict[int, Floats], axis: Axis, labels: Any
) -> Effect:
    # A class keeps its colour from chart to chart if there are enough to go round.
    colors = list(lines if len(lines) > 1 and len(labels) <= _N_COLORS else range(len(lines)))
    legend = dict(zip(colors, (labels[c] for c in lines), strict=True)) if colors[1:] else {}
    heights, plotted = np.array(list(lines.values())), ~np.isnan(grid)
    chart = None
    if column.kind == "categorical" or plotted.sum() < 2:
        plotted[:] = False
    else:
        x = grid[plotted].astype(np.float64)
        chart = Chart((date_axis if column.kind == "datetime" else snug_axis)(x), axis)
        for color, line in zip(colors, heights[:, plotted], strict=True):
            chart.draw("line dots" if len(x) < 6 else "line", x, line, color)
    names = [
        "(missing)" if np.isnan(x) else column.levels[int(x)] if column.levels else "(present)"
        for x in grid[~plotted]
    ]
    levels = list(zip(names, heights[:, ~plotted].T, strict=True))
    return Effect(name, legend, axis, chart, levels, len(column.levels))
