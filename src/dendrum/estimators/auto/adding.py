"""Learning the columns that AutoForest adds to a table: a ridge's predictions, and components."""

from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, sparse

from dendrum._arrays import Bools, Floats, Longs
from dendrum.estimators.auto.ridges import Ridges, Rows
from dendrum.estimators.auto.terms import learn_terms
from dendrum.model.kinds.auto.added_columns import N_FOLDS, AddedColumns
from dendrum.model.kinds.auto.additive import MOST_TERMS, RAMP, Terms
from dendrum.oob.blas import one_blas_thread
from dendrum.schema.matrices import Matrix, by_rows
from dendrum.schema.schema import Schema

# Coefficients are whole numbers up to this. With 20 bits in a term and 10 for the number of terms,
# every sum then fits the 53 bits of a float.
_LARGEST_COEFFICIENT = 2**22
_MOST_COMPONENTS = 30
# The ridge learns from a sample of a table that has more rows or cells than this.
_MOST_ROWS, _MOST_CELLS = 2**15, 2**23
# How freely the ridge may use a bend and an indicator, beside a line with a variance of 1.
_BEND_SCALE, _INDICATOR_SCALE = 0.7, 2.0
# Other columns can stand in for time if they explain all but this share of what it does.
_OWN_SHARE = 0.1
# The share of the loss that a trend must remove. Less is no sign that it differs from a season.
_LEAST_TREND = 0.02


class Features(NamedTuple):
    """A table, with each column's number of levels, monotonic sign, and whether it's a date."""

    matrix: Matrix
    n_levels: Longs
    signs: Longs
    is_date: Bools

    @classmethod
    def of(cls, matrix: Matrix, schema: Schema, signs: Longs | None = None) -> Self:
        """The features of a matrix that may have more columns than the schema: plain numbers."""
        is_date = np.array([column.kind == "datetime" for column in schema.features])
        known = schema.n_levels, np.zeros(0, np.int64) if signs is None else signs, is_date
        return cls(matrix, *(np.pad(each, (0, matrix.shape[1] - len(each))) for each in known))


class _Directions(NamedTuple):
    """Sums of terms for the ridge to weigh, and the column that each reads.

    Each is a number's straight line or a single term. All but the indicators ``rise`` with it.
    """

    sums: sparse.csc_array
    features: Longs
    rise: Bools
    is_line: Bools


def learn_added_columns(features: Features, rows: Rows) -> AddedColumns:
    """Fit a ridge to each column of the targets, and find the principal components.

    The ridge follows the monotonic constraints, and the components leave their columns out.
    """
    matrix = features.matrix
    chosen, rows = _sample(rows, min(_MOST_ROWS, _MOST_CELLS // min(matrix.shape[1], MOST_TERMS)))
    matrix = by_rows(matrix)[chosen]
    terms, values = learn_terms(matrix, features.n_levels)
    if len(terms.features) == 0:
        return AddedColumns(terms, np.empty((0, 0)), np.empty((N_FOLDS, 0, 0)), np.empty(0))
    weighted = values * np.sqrt(rows.weights / rows.weights.mean())[:, None]
    directions = _find_directions(terms, weighted)
    signs = features.signs[directions.features] * directions.rise
    is_time = _follow_time(matrix, features.is_date)[directions.features]
    with one_blas_thread():
        design, is_line = values @ directions.sums, directions.is_line
        used, ridges = _fit_without_needless_time(design, signs, is_time, is_line, rows)
        ridges = np.stack([directions.sums[:, used] @ ridge for ridge in ridges])
        lines = directions.sums[:, used[is_line[used] & (signs[used] == 0)]]
        components = lines @ _principal_axes(weighted @ lines)
    ridges, units = _whole_numbers(ridges)
    components = _whole_numbers(components[None])[0][0]
    return AddedColumns(terms, np.hstack([ridges[-1], components]), ridges[:-1].copy(), units)


def _sample(rows: Rows, size: int) -> tuple[Longs, Rows]:
    """At most this many rows. Rare events may fill half of them, and the others then weigh more."""
    chosen, weights = np.flatnonzero(rows.weights), rows.weights.copy()
    if len(chosen) > size:
        order = np.random.RandomState(0).permutation(chosen)
        has_event = rows.are_rates & (rows.targets[order, 0] > 0)
        events, others = order[has_event], order[~has_event]
        n_events = min(len(events), max(size // 2, size - len(others)))
        for part, n_kept in (events, n_events), (others, size - n_events):
            weights[part] *= len(part) / max(n_kept, 1)
        chosen = np.sort(np.r_[events[:n_events], others[: size - n_events]])
    return chosen, Rows(rows.targets[chosen], weights[chosen], rows.folds[chosen], rows.are_rates)


def _find_directions(terms: Terms, values: Floats) -> _Directions:
    n_terms, ramps = len(terms.features), np.flatnonzero(terms.kinds == RAMP)
    numbers, owners, counts = np.unique(
        terms.features[ramps], return_inverse=True, return_counts=True
    )
    widest = np.zeros(len(counts))
    np.maximum.at(widest, owners, terms.widths[ramps])
    slopes = terms.widths[ramps] / widest[owners]
    lines = sparse.csc_array((slopes, (ramps, owners)), shape=(n_terms, len(counts)))
    deviations = np.sqrt(np.mean((values @ lines) ** 2, axis=0))
    lines = lines @ sparse.diags_array(1 / np.maximum(deviations, 1e-6), shape=(len(counts),) * 2)
    scales = np.full(n_terms, _INDICATOR_SCALE)
    scales[ramps] = _BEND_SCALE * (counts[owners] > 1)
    singles = np.flatnonzero(scales)
    return _Directions(
        sparse.hstack([lines, sparse.diags_array(scales, format="csc")[:, singles]], "csc"),
        np.r_[numbers, terms.features[singles]],
        np.r_[np.ones(len(numbers), bool), terms.kinds[singles] == RAMP],
        np.arange(len(numbers) + len(singles)) < len(numbers),
    )


def _follow_time(matrix: Matrix, is_date: Bools) -> Bools:
    """Which columns only rise or only fall with the first date, or else down the rows."""
    if not isinstance(matrix, np.ndarray):
        return is_date
    if is_date.any():
        matrix = matrix[np.argsort(matrix[:, is_date.argmax()], kind="stable")]
    rises, falls = (matrix[1:] > matrix[:-1]).any(axis=0), (matrix[1:] < matrix[:-1]).any(axis=0)
    return is_date | (rises != falls)


def _fit_without_needless_time(
    design: Floats, signs: Longs, is_time: Bools, is_line: Bools, rows: Rows
) -> tuple[Longs, Floats]:
    """The columns of the design that the ridges use, and their coefficients.

    A ridge shares an effect among the columns that can explain it, as a date and its day of the
    year can both explain a season. But new rows lie beyond the last date, where its share is lost.
    So where other columns can stand in for time, it gets at most a straight line, for a trend.
    """

    def fit(used: Bools) -> Ridges:
        return rows.fit(design[:, used], signs[used])

    whole = rows.fit(design, signs)
    if is_time.any() and not is_time.all():
        used, trend = ~is_time, fit(~is_time | is_line)
        nothing = rows.fit(np.zeros((len(design), 1)), np.zeros(1, np.int64))
        if trend.loss - whole.loss < _OWN_SHARE * (nothing.loss - fit(is_time).loss):
            lean = fit(used)
            if trend.loss < (1 - _LEAST_TREND) * lean.loss:
                used, lean = used | is_line, trend
            return np.flatnonzero(used), lean.coefficients
    return np.arange(len(signs)), whole.coefficients


def _principal_axes(standardized: Floats) -> Floats:
    """The leading axes of the rows, as columns."""
    n_rows, width = standardized.shape
    if width < 2:
        return np.empty((width, 0))
    tall = n_rows >= width
    gram = standardized.T @ standardized if tall else standardized @ standardized.T
    leading = (max(len(gram) - _MOST_COMPONENTS, 0), len(gram) - 1)
    variances, axes = linalg.eigh(gram, subset_by_index=leading, check_finite=False)
    axes = axes[:, variances > 1e-9 * variances[-1]][:, ::-1]
    axes = axes if tall else standardized.T @ axes
    # An axis may come out with either sign.
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])


def _whole_numbers(coefficients: Floats) -> tuple[Floats, Floats]:
    """Scale and round each column of a stack of coefficients. Returns them, and their units."""
    _, exponents = np.frexp(np.abs(coefficients).max(axis=(0, 1)))
    units = np.ldexp(1 / _LARGEST_COEFFICIENT, exponents)
    # Adding zero turns -0.0 into 0.0, which is how a file gives it back.
    return np.rint(coefficients / units) + 0.0, units
