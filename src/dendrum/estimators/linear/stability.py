"""The learning rates at which Adaline's descent is stable.

An update multiplies the weights' distance from their best values by ``I - eta * H``, where H is
the batch's ``[X 1]ᵀ[X 1] / rows``. The distance can't grow while ``eta < 2 / λ``, with λ the
largest eigenvalue of H: the loss's steepest *curvature*. λ is at most the trace of H, which is
the mean squared length of the batch's rows.
"""

import math

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.utils.extmath import row_norms

from dendrum._arrays import Floats
from dendrum.estimators.linear.conjugate import times_curvature
from dendrum.estimators.linear.lesson import Lesson, weighted_sums
from dendrum.schema.matrices import dense

# Up to this width, forming H in one pass costs less than the passes that Lanczos needs.
_NARROW = 100


def safe_rate(lesson: Lesson, batch_size: int | None, shuffle: bool) -> float:
    """A rate that is at most half the limit."""
    if batch_size is None:
        return 1 / _curvature(lesson)
    mean_curvature = _curvature(lesson) * lesson.total_weight / lesson.n_rows
    lengths, smallest = _squared_lengths(lesson), _smallest_batch(lesson, batch_size)
    steepest = _worst_case(lengths, smallest, mean_curvature)
    if shuffle:
        # A random batch is much like the whole, but for the longest row it may hold.
        steepest = min(steepest, mean_curvature + lengths.max() / smallest)
    # Near the limit, weights follow the last few rows. An epoch of many steps can afford
    # shorter ones, which average over more rows.
    return float(1 / max(steepest, mean_curvature * math.sqrt(lesson.n_rows / batch_size)))


def broken_limit(lesson: Lesson, batch_size: int | None, eta: float) -> float | None:
    """The rate below which no batch can diverge, or None if ``eta`` is below it."""
    lengths = _squared_lengths(lesson)
    if batch_size is None:
        # The trace costs one pass, and often settles the matter.
        if eta * lengths.sum() / lesson.total_weight < 2:
            return None
        steepest = _curvature(lesson)
    else:
        mean_curvature = _curvature(lesson) * lesson.total_weight / lesson.n_rows
        steepest = _worst_case(lengths, _smallest_batch(lesson, batch_size), mean_curvature)
    return 2 / steepest if eta >= 2 / steepest else None


def _smallest_batch(lesson: Lesson, batch_size: int) -> int:
    return lesson.n_rows % int(batch_size) or int(batch_size)


def _worst_case(lengths: Floats, size: int, mean_curvature: float) -> float:
    """The most curvature a batch can have: that of the longest rows, or all there is."""
    longest = np.partition(lengths, -size)[-size:]
    return min(float(longest.mean()), mean_curvature * len(lengths) / size)


def _squared_lengths(lesson: Lesson) -> Floats:
    return np.concatenate(
        [weights * (row_norms(X, squared=True) + 1) for X, _, weights in lesson.blocks()]
    )


def _curvature(lesson: Lesson) -> float:
    """λ for all the rows, each counted by its share of the weight."""
    width, total = lesson.n_features + 1, lesson.total_weight
    if width <= _NARROW:
        return float(np.linalg.eigvalsh(_hessian(lesson) / total)[-1])

    def times_hessian(direction: Floats) -> Floats:
        return times_curvature(lesson, direction.reshape(1, width))[0]

    hessian = LinearOperator((width, width), times_hessian, dtype=np.float64)
    start = np.random.default_rng(0).normal(size=width)
    (largest,) = eigsh(hessian, k=1, v0=start, ncv=8, tol=1e-2, return_eigenvectors=False)
    # On rows of low rank ARPACK restarts at random, which would show in the last digits.
    return float(f"{largest:.6g}")


def _hessian(lesson: Lesson) -> Floats:
    """H times the total weight. Only its lower triangle is filled."""
    hessian = np.zeros((lesson.n_features + 1,) * 2)
    for X, _, weights in lesson.blocks():
        weighted = X.T if lesson.weights is None else X.T * weights
        products = weighted @ X
        hessian[:-1, :-1] += dense(products)
        hessian[-1] += weighted_sums(weights[None], X)[0]
    return hessian
