"""The weights at the bottom of Adaline's loss, found without descent."""

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import issparse
from scipy.sparse.linalg import LinearOperator, lsmr

from dendrum._arrays import Floats
from dendrum.estimators.linear.lesson import Lesson, net_inputs, weighted_sums
from dendrum.schema.matrices import dense

# Past this width, a sparse matrix's dense triangle takes too much memory and time.
_WIDE = 1000
# What LSMR returns when it has run out of iterations.
_GAVE_UP = 7


def solve(lesson: Lesson) -> tuple[Floats, bool]:
    """The least-squares units of the smallest norm, and whether they were reached."""
    if issparse(lesson.matrix) and lesson.n_features > _WIDE:
        return _iterate(lesson)
    width = lesson.n_features + 1
    triangle = _reduce(lesson)[:width]
    inputs, targets = triangle[:, :width], triangle[:, width:]
    cutoff = np.finfo(np.float64).eps * max(width, 10 * lesson.n_rows**0.5)
    units, _, rank, _ = np.linalg.lstsq(inputs, targets, rcond=cutoff)
    if rank < min(inputs.shape):
        # Beside a column in billions, one in billionths passes for rounding error. With all
        # columns on one scale, only those that really add nothing are left out.
        scales = np.abs(inputs).max(axis=0)
        scales[scales == 0] = 1
        scaled, _, true_rank, _ = np.linalg.lstsq(inputs / scales, targets, rcond=cutoff)
        if true_rank > rank:
            units = scaled / scales[:, None]
    return np.ascontiguousarray(units.T), True


def _reduce(lesson: Lesson) -> Floats:
    """The R of the QR factorisation of ``[X 1 targets]``, built up block by block.

    It poses the same least-squares problem in few rows. The normal equations would too, but
    they lose half the digits.
    """
    width = lesson.n_features + 1 + lesson.n_units
    triangle = np.empty((0, width))
    for block in lesson.blocks(max(2 * width, 2**16 // width)):
        stack = np.empty((len(triangle) + len(block.labels), width), order="F")
        stack[: len(triangle)] = triangle
        rows = stack[len(triangle) :]
        rows[:, : lesson.n_features] = dense(block.X)
        rows[:, lesson.n_features] = 1
        rows[:, -lesson.n_units :] = block.targets(lesson.n_units).T
        rows *= np.sqrt(block.weights)[:, None]
        # scipy.linalg.qr wakes its threads for every column, which crawls on a busy machine.
        factors, _, _ = lapack.dgeqrt(min(32, *stack.shape), stack, overwrite_a=True)
        triangle = np.triu(factors[:width])
    return triangle


def _iterate(lesson: Lesson) -> tuple[Floats, bool]:
    """Solve by LSMR, which needs only products and, started at zero, finds the smallest norm."""
    X, width = lesson.matrix, lesson.n_features + 1
    roots = np.ones(X.shape[0]) if lesson.weights is None else np.sqrt(lesson.weights)
    inputs = LinearOperator(
        (X.shape[0], width),
        matvec=lambda unit: roots * net_inputs(unit[None], X)[0],
        rmatvec=lambda errors: weighted_sums((roots * errors)[None], X)[0],
        dtype=np.float64,
    )
    limits = {"atol": 1e-13, "btol": 1e-13, "conlim": 0, "maxiter": 10 * width}
    runs = [
        lsmr(inputs, roots * (lesson.labels == unit), **limits)[:2]
        for unit in range(lesson.n_units)
    ]
    return np.array([unit for unit, _ in runs]), all(reason != _GAVE_UP for _, reason in runs)
