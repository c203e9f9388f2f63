"""Which columns a model relies on and how, found by altering one at a time in a sample of rows."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dendrum.evaluation.fitting import Study
from dendrum.evaluation.folds import column_use
from dendrum.evaluation.outcome import Floats, Outcome
from dendrum.evaluation.report.charts import (
    Axis,
    Chart,
    date_axis,
    number_axis,
    share_axis,
    snug_axis,
)
from dendrum.evaluation.report.errors import focus_class
from dendrum.schema.schema import Column

_SHUFFLED_ROWS = 4000
_MOST_SHUFFLES = 10
_MOST_CANDIDATES = 40
# The columns and rows that are enough to find the few columns that matter most.
_QUICK = 10, 2000
EFFECT_ROWS = 500
_MOST_EFFECTS = 6
_MOST_POINTS = 15
_MOST_LEVELS = 8
_MOST_LINES = 4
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


def importance(study: Study, random: np.random.Generator, *, quick: bool = False) -> Importance:
    """Shuffle each column, and see how much worse the held-out predictions get."""
    n_columns, n_rows = _QUICK if quick else (_MOST_CANDIDATES, _SHUFFLED_ROWS)
    sample = random.permutation(study.scored)[:n_rows]
    n_shuffles = min(n_rows // len(sample), _MOST_SHUFFLES)
    rows = np.tile(sample, n_shuffles)
    (schema, matrix), test, before = study.dataset.encoded, study.tester(rows), study.held_out
    altered, tiled, sampled = matrix[rows], before.take(rows), before.take(sample)
    unshuffled = _errors(tiled)
    found = []
    for position in _candidates(study.model, n_columns):
        kept = altered[:, position].copy()
        altered[:, position] = random.permutation(kept)
        after = replace(tiled, values=test(altered))
        altered[:, position] = kept
        rises = (_errors(after) - unshuffled).reshape(n_shuffles, -1).mean(axis=0)
        rise, name = sampled.mean(rises), schema.display_names[position]
        found.append(Reliance(position, name, rise, after.score, rise > sampled.margin(rises)))
    found.sort(key=lambda column: -column.share)
    total = sum(max(column.share, 0) for column in found) or 1.0
    shares = [column._replace(share=max(column.share, 0) / total) for column in found]
    return Importance(shares, len(sample), sampled.score)


def _candidates(model: Any, most: int) -> list[int]:
    """The columns worth the time: in a wide table, those that the model's insides favour."""
    if model.n_features_in_ <= most:
        return list(range(model.n_features_in_))
    return np.argsort(-column_use(model), kind="stable")[:most].tolist()


def _answers(outcome: Outcome) -> Floats:
    """Predictions that can be averaged. A linear model's scores become votes."""
    if outcome.kind != "scores":
        return outcome.values
    return (outcome.predicted[:, None] == np.arange(outcome.values.shape[1])).astype(np.float64)


def _errors(outcome: Outcome) -> Floats:
    """Squared errors. Those of probabilities show harm that accuracy is too coarse to see."""
    if not outcome.classify:
        return outcome.losses
    truth = outcome.targets[:, None] == np.arange(outcome.values.shape[1])
    return np.square(_answers(outcome) - truth).sum(axis=1)


def leading(found: Importance) -> list[Reliance]:
    """The columns to tell more about: those that clearly matter, or else the likeliest to."""
    clear = [column for column in found.columns if column.is_clear and column.share >= 0.005]
    return clear[:_MOST_EFFECTS] or found.columns[:2]


def effects(study: Study, columns: list[Reliance], random: np.random.Generator) -> list[Effect]:
    """Partial dependence: give every row the same value of a column, and average the answers."""
    rows = random.permutation(study.scored)[:EFFECT_ROWS]
    (schema, matrix), test = study.dataset.encoded, study.tester(rows)
    sample = study.held_out.take(rows)
    curves = []
    for position in (column.position for column in columns):
        grid = _grid(schema.columns[position], matrix[:, position])
        altered, means = matrix[rows], []
        for value in grid:
            altered[:, position] = value
            answers = _answers(replace(sample, values=test(altered)))
            means.append(np.average(answers, axis=0, weights=sample.weights))
        if len(grid) > 1:
            lines = _telling_lines(study.outcome, np.array(means))
            curves.append((schema.columns[position], grid, lines))
    if not curves:
        return []
    # One scale for all, so that a small effect looks small.
    heights = np.concatenate([line for *_, lines in curves for line in lines.values()])
    axis = (share_axis if sample.classify else number_axis)("", heights)
    return [_effect(*curve, axis, study.dataset.classes) for curve in curves]


def _grid(column: Column, values: np.ndarray) -> np.ndarray:
    """The values to try: the commonest levels, or numbers across all but the extremes; then NaN."""
    present = values[~np.isnan(values)].astype(np.float64)
    grid, sizes = np.unique(present, return_counts=True)
    if column.kind == "categorical":
        grid = np.sort(grid[np.argsort(-sizes, kind="stable")[:_MOST_LEVELS]])
    elif len(grid) > _MOST_POINTS:
        shares = np.linspace(0.02, 0.98, _MOST_POINTS)
        usual = np.unique(np.quantile(present, shares, method="nearest"))
        # A column that is nearly always 0 varies only in what is left.
        grid = usual if len(usual) > 4 else np.quantile(grid, shares - 0.02, method="nearest")
    return np.r_[grid, np.nan] if len(present) < 0.99 * len(values) else grid


def _telling_lines(outcome: Outcome, means: Floats) -> dict[int, Floats]:
    """The mean amount, or the chance of the focus class, or those of the classes that move most."""
    focus = focus_class(outcome)
    moving = np.sort(np.argsort(-np.ptp(means, axis=0), kind="stable")[:_MOST_LINES]).tolist()
    return {code: means[:, code] for code in (moving if focus is None else [focus])}


def _effect(
    column: Column, grid: np.ndarray, lines: dict[int, Floats], axis: Axis, classes: list[Any]
) -> Effect:
    # A class keeps its colour from chart to chart if there are enough to go round.
    colors = list(lines if 2 < len(classes) <= _N_COLORS else range(len(lines)))
    legend = dict(zip(colors, (classes[c] for c in lines), strict=True)) if classes[2:] else {}
    heights, plotted = np.array(list(lines.values())), ~np.isnan(grid)
    chart = None
    if column.kind == "categorical" or plotted.sum() < 2:
        plotted[:] = False
    else:
        x = grid[plotted]
        chart = Chart((date_axis if column.kind == "datetime" else snug_axis)(x), axis)
        for color, line in zip(colors, heights[:, plotted], strict=True):
            chart.draw("line dots" if len(x) < 6 else "line", x, line, color)
    names = [
        "(missing)" if np.isnan(x) else column.levels[int(x)] if column.levels else "(present)"
        for x in grid[~plotted]
    ]
    levels = list(zip(names, heights[:, ~plotted].T, strict=True))
    return Effect(str(column.name), legend, axis, chart, levels, len(column.levels))
