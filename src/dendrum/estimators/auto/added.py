"""Learning the columns that `dendrum.model.kinds.auto.added_columns` describes."""

from functools import cache

import numpy as np
from scipy import linalg, sparse

from dendrum._arrays import Floats, Ints, Longs
from dendrum.estimators.auto.terms import learn_terms
from dendrum.model.draw import Draw
from dendrum.model.kinds.auto.added_columns import N_FOLDS, AddedColumns
from dendrum.model.kinds.auto.additive import MOST_TERMS, RAMP, Terms
from dendrum.oob.blas import one_blas_thread
from dendrum.schema.matrices import Matrix

# Coefficients are whole numbers up to this. With 20 bits in a term and 10 for the number of terms,
# every sum then fits the 53 bits of a float.
LARGEST_COEFFICIENT = 2**22

_MOST_COMPONENTS = 30
# The ridge learns from a sample of a table that has more rows or cells than this.
_MOST_ROWS, _MOST_CELLS = 2**15, 2**23
_PENALTIES = 10.0 ** np.arange(-2, 5.5, 0.75)
# How freely the ridge may use a bend and an indicator, beside a line with a variance of 1.
_BEND_SCALE, _INDICATOR_SCALE = 0.7, 2.0


def deal_folds(draw: Draw) -> Ints:
    """Each training row's fold. A group stays whole."""
    sampling = draw.sampling
    assert sampling is not None
    # Unlike the newer generators, this one is sure to give the same numbers in every NumPy.
    order = np.random.RandomState(draw.seed % 2**32).permutation(sampling.n_units)
    folds = np.append(order % N_FOLDS, 0).astype(np.int32)
    return folds[:-1] if sampling.units is None else folds[sampling.units]


def learn_added_columns(
    matrix: Matrix, n_levels: Longs, targets: Floats, weights: Floats, folds: Ints
) -> AddedColumns:
    """Fit the ridge to each column of ``targets``, which are centred, and find the components."""
    rows = np.flatnonzero(weights)
    most_rows = min(_MOST_ROWS, _MOST_CELLS // min(matrix.shape[1], MOST_TERMS))
    if len(rows) > most_rows:
        rows = np.sort(np.random.RandomState(0).permutation(rows)[:most_rows])
    matrix = matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()
    terms, values = learn_terms(matrix[rows], n_levels)
    if len(terms.features) == 0:
        return AddedColumns(terms, np.empty((0, 0)), np.empty((N_FOLDS, 0, 0)), np.empty(0))
    roots = np.sqrt(weights[rows] / weights[rows].mean())[:, None]
    values *= roots
    with one_blas_thread():
        lines, others = _directions(terms, values)
        directions = sparse.hstack([lines, others], "csr")
        ridges = _fit_ridges(values @ directions, targets[rows] * roots, folds[rows])
        ridges = np.stack([directions @ ridge for ridge in ridges])
        components = lines @ _principal_axes(values @ lines)
    ridges, units = _whole_numbers(ridges)
    components = _whole_numbers(components[None])[0][0]
    return AddedColumns(terms, np.hstack([ridges[-1], components]), ridges[:-1].copy(), units)


def _directions(terms: Terms, values: Floats) -> tuple[sparse.csc_array, sparse.csc_array]:
    """Sums of terms for the ridge to weigh: each number's straight line, and the single terms."""
    n_terms, ramps = len(terms.features), np.flatnonzero(terms.kinds == RAMP)
    _, owners, counts = np.unique(terms.features[ramps], return_inverse=True, return_counts=True)
    widest = np.zeros(len(counts))
    np.maximum.at(widest, owners, terms.widths[ramps])
    slopes = terms.widths[ramps] / widest[owners]
    lines = sparse.csc_array((slopes, (ramps, owners)), shape=(n_terms, len(counts)))
    deviations = np.sqrt(np.mean((values @ lines) ** 2, axis=0))
    lines = lines @ sparse.diags_array(1 / np.maximum(deviations, 1e-6), shape=(len(counts),) * 2)
    scales = np.full(n_terms, _INDICATOR_SCALE)
    scales[ramps] = _BEND_SCALE * (counts[owners] > 1)
    return lines, sparse.diags_array(scales, format="csc")[:, np.flatnonzero(scales)]


def _fit_ridges(design: Floats, targets: Floats, folds: Ints) -> Floats:
    """The coefficients without each fold, and then with all, at the penalty that tests best."""
    if design.shape[1] > len(design):
        # The solution lies among the sums of the rows, which is the smaller space here.
        basis, triangle = linalg.qr(design.T, mode="economic", check_finite=False)
        return basis @ _fit_ridges(triangle.T, targets, folds)
    parts = [(design[folds == fold], targets[folds == fold]) for fold in range(N_FOLDS)]
    grams = np.stack([x.T @ x for x, _ in parts])
    moments = np.stack([x.T @ y for x, y in parts])
    gram, moment = grams.sum(axis=0), moments.sum(axis=0)

    def solve(gram: Floats, moment: Floats, penalty: float) -> Floats:
        penalized = gram + penalty * np.eye(len(gram))
        factor = linalg.cho_factor(penalized, overwrite_a=True, check_finite=False)
        return linalg.cho_solve(factor, moment, check_finite=False)

    @cache
    def test(step: int) -> tuple[float, list[Floats]]:
        pairs = zip(gram - grams, moment - moments, strict=True)
        fits = [solve(*pair, _PENALTIES[step]) for pair in pairs]
        errors = (np.square(x @ fit - y).sum() for (x, y), fit in zip(parts, fits, strict=True))
        return sum(errors), fits

    # The error falls and then rises with the penalty, so walking downhill finds the best.
    best = len(_PENALTIES) // 2 - 1
    for way in (-1, 1):
        while 0 <= best + way < len(_PENALTIES) and test(best + way)[0] < test(best)[0]:
            best += way
    return np.stack([*test(best)[1], solve(gram, moment, _PENALTIES[best])])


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
    units = np.ldexp(1 / LARGEST_COEFFICIENT, exponents)
    # Adding zero turns -0.0 into 0.0, which is how a file gives it back.
    return np.rint(coefficients / units) + 0.0, units
