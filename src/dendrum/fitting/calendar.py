"""Choosing the parts of a table's dates that the target follows.

A part that means nothing is not harmless. It is one more column of noise, and where the target
drifts, the day of the year sends next January back to the level of the last. So each part must pass
a test: the target, less what other columns explain, is averaged by day or by hour, and that series
must follow the part's cycle more closely than noise and a wandering level would.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dct
from scipy.special import fdtrc

from dendrum._arrays import Floats, Longs
from dendrum.fitting.directions import read_directions
from dendrum.schema.calendar import DAY, HOUR, PARTS, Part
from dendrum.schema.schema import Schema
from dendrum.schema.targets import relative_weights

# The p-value that a part must reach. A few years say little of how far the level wanders, so the
# year's is too hopeful, and must be lower to give as few false alarms.
_LEVEL, _YEARS_LEVEL = 0.005, 0.0002
_MOST_ROWS, _LEAST_ROWS, _MOST_CELLS = 20_000, 2_000, 2**21
_MOST_CLASSES, _MOST_PARTNERS = 6, 6
_YEAR = 366


def offer_parts(schema: Schema, monotonic_cst: Any) -> Schema:
    """The schema with every part of each date, unless predictions may only rise or fall with it."""
    dates = [at for at, column in enumerate(schema.columns) if column.kind == "datetime"]
    bound = () if monotonic_cst is None else np.flatnonzero(read_directions(monotonic_cst, schema))
    parts = tuple(Part(at, name) for at in dates if at not in bound for name in PARTS)
    return replace(schema, calendar=parts)


def sample_rows(n_rows: int, schema: Schema) -> Longs:
    """The training rows that `choose_parts` goes by, in order."""
    size = min(max(_MOST_CELLS // len(schema.columns), _LEAST_ROWS), _MOST_ROWS, n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))


def choose_parts(
    schema: Schema, matrix: Floats, targets: NDArray[Any], weights: Floats | None, test: bool
) -> tuple[Part, ...]:
    """Those of the parts on offer that vary in some rows and, with ``test``, that matter."""
    weights = relative_weights(weights, len(matrix))
    matrix, targets, weights = (one[weights > 0] for one in (matrix, targets, weights))
    cells = dict(zip(schema.calendar, matrix.T[len(schema.columns) :], strict=True))
    varying = [part for part, one in cells.items() if len(np.unique(one[~np.isnan(one)])) > 1]
    if not (test and varying):
        return tuple(varying)
    unexplained, chosen = _unexplained(schema, matrix, _outputs(targets), weights), []
    for column, parts in groupby(varying, attrgetter("column")):
        dated = ~np.isnan(matrix[:, column])
        series = unexplained[dated]
        for part in parts:
            midnights = matrix[dated, column] - HOUR * cells[part._replace(name="hour")][dated]
            days, phases = np.round(midnights / DAY), cells[part][dated].astype(np.int64)
            if _follows_cycle(part.name, days, phases, series, weights[dated]):
                chosen.append(part)
                # A strong week would hide a weaker month, and a month would pass for a year.
                series = series - _means(phases, series, weights[dated])[phases]
    return tuple(chosen)


def _outputs(targets: NDArray[Any]) -> Floats:
    """The commonest classes as 0 and 1, or else the values, and their ranks for heavy tails."""
    outputs = []
    for target in targets.T[:_MOST_CLASSES]:
        _, codes, counts = np.unique(target, return_inverse=True, return_counts=True)
        if target.dtype.kind == "f":
            outputs += [target / (abs(target).max() or 1), (counts.cumsum() - counts / 2)[codes]]
        else:
            wanted = _MOST_CLASSES if len(counts) > 2 else 1
            outputs += [codes == code for code in np.argsort(-counts, kind="stable")[:wanted]]
    centred = np.array(outputs, np.float64).T - np.mean(outputs, axis=1)
    return centred / np.where(centred.any(axis=0), centred.std(axis=0), 1)


def _unexplained(schema: Schema, matrix: Floats, outputs: Floats, weights: Floats) -> Floats:
    """What the other columns, each by itself, leave of the outputs.

    Its products with the strongest columns follow, since a weekend may help one shop and harm
    another.
    """
    n_rows, strengths = len(matrix), []
    cuts = np.linspace(0, 1, np.clip(n_rows // 25, 2, 40), endpoint=False)[1:]
    for column, cells in zip(schema.columns, matrix.T, strict=False):
        if column.kind not in ("numeric", "categorical") or np.isnan(cells).all():
            continue
        if column.kind == "numeric" and len(np.unique(cells)) > len(cuts):
            edges = np.nanquantile(cells, cuts, method="lower")
            cells = np.where(np.isnan(cells), np.nan, np.searchsorted(edges, cells))
        bins = np.unique(cells, return_inverse=True)[1]
        if not 0 < bins.max() < n_rows / 2:
            continue
        rest = outputs - _means(bins, outputs, weights)[bins]
        before, after = (weights @ one**2 for one in (outputs, rest))
        chance = _f_test(before, after, bins.max(), n_rows - bins.max() - 1).min()
        strengths.append((chance, bins - bins.mean()))
        if chance < _LEVEL:
            outputs = rest
    partners = sorted(strengths, key=lambda pair: pair[0])[:_MOST_PARTNERS]
    return np.hstack([outputs, *(outputs * bins[:, None] for _, bins in partners)])


def _means(groups: Longs, values: Floats, weights: Floats) -> Floats:
    """The weighted mean of each column in each group."""
    totals = np.bincount(groups, weights)
    sums = np.array([np.bincount(groups, weights * column) for column in values.T])
    return (sums / np.where(totals > 0, totals, 1)).T


def _follows_cycle(name: str, days: Floats, phases: Longs, series: Floats, weights: Floats) -> bool:
    """Whether any column of the ``series`` repeats with a part, whose values are the ``phases``."""
    _, firsts, slots = np.unique(
        days * (_YEAR + 1) + phases, return_index=True, return_inverse=True
    )
    means, days, phases = _means(slots, series, weights), days[firsts], phases[firsts]
    times = days + phases / 24 if name == "hour" else days
    chances = [_chance_of_cycle(times, shapes, means) for shapes in _shapes(name, days, phases)]
    level = _YEARS_LEVEL if name == "day of year" else _LEVEL
    return bool(chances and np.min(chances) * np.size(chances) < level)


def _shapes(name: str, days: Floats, phases: Longs) -> Iterator[Floats]:
    """Sets of columns whose weighted sums are the forms that a cycle may take."""
    if name != "day of year":
        yield phases[:, None] == np.unique(phases)[1:]
        return
    # A wave shows within one year, and a busy week takes two.
    if np.ptp(days) > 0.9 * _YEAR:
        angles = 2 * np.pi * phases[:, None] / _YEAR * [1, 2]
        yield np.hstack([np.sin(angles), np.cos(angles)])
    if np.ptp(days) > 1.9 * _YEAR:
        yield (phases // 7)[:, None] == np.unique(phases // 7)[1:]


def _chance_of_cycle(times: Floats, shapes: Floats, series: Floats) -> Floats:
    """Each series' p-value for adding the ``shapes`` to a trend, a wandering level and noise.

    In the cosine transform, a random walk's terms are independent, and so are those of a smoother
    level whose slope is a random walk. That makes each fit one of weighted least squares. Both
    models take the kind and the size of wandering under which the series is likeliest.
    """
    n_times, n_shapes = shapes.shape
    if n_shapes == 0 or n_times < n_shapes + 4:
        return np.ones(series.shape[1])
    trend = (times - times.mean()) / (np.ptp(times) or 1)
    # The first term is the mean.
    terms = dct(np.column_stack([trend, shapes, series]), axis=0, norm="ortho")[1:]
    frequencies = np.sin(np.pi / 2 * np.arange(1, n_times) / n_times)
    knees = np.geomspace(frequencies[0] / 2, 4, 9)
    errors = []
    for variances in (1 + (knee / frequencies) ** power for knee in knees for power in (2, 4)):
        # With a geometric mean of 1, the least squared error has the greatest likelihood.
        scaled = terms * np.sqrt(np.exp(np.log(variances).mean()) / variances)[:, None]
        products = scaled.T @ scaled
        errors.append([_squared_errors(products, size, 1 + n_shapes) for size in (1, 1 + n_shapes)])
    without, with_cycle = np.min(errors, axis=0)
    return _f_test(without, with_cycle, n_shapes, n_times - n_shapes - 3)


def _squared_errors(products: Floats, n_inputs: int, first_series: int) -> Floats:
    """What the first inputs leave of each series, from the products of all the columns."""
    crossed = products[:n_inputs, first_series:]
    # The slight ridge allows for inputs that repeat each other.
    inputs = products[:n_inputs, :n_inputs] + 1e-12 * np.diag(products.diagonal()[:n_inputs] + 1)
    slopes = np.linalg.solve(inputs, crossed)
    totals = products.diagonal()[first_series:]
    return np.maximum(totals - (slopes * crossed).sum(axis=0), 1e-9 * totals)


def _f_test(before: Floats, after: Floats, n_added: int, n_spare: int) -> Floats:
    """The chance that so many useless inputs would lower a squared error so far."""
    # The outputs have a variance of 1, so anything below this is rounding error.
    gains = np.maximum(before - after, 0) / (after + 1e-12)
    return fdtrc(n_added, n_spare, gains * n_spare / n_added)
