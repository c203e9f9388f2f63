"""Adaline (Widrow and Hoff, 1960): descend the squared error of the net input."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if

from dendrum._jit import kernel
from dendrum._parameters import check_choice, check_integer, check_number
from dendrum.estimators.linear import stability
from dendrum.estimators.linear.base import LinearClassifier
from dendrum.estimators.linear.least_squares import solve
from dendrum.estimators.linear.lesson import Lesson, net_inputs, weighted_sums
from dendrum.estimators.linear.rows import Floats, Rows, add_row, as_rows, net_input
from dendrum.schema.notices import warn

# No constant output between 0 and 1 has a higher loss, so descent that ends above it has failed.
_WORST_LOSS = 0.5
# Without tol, the loss has settled once an epoch changes it by this share of its steepest fall.
_SETTLED = 1e-3


@kernel
def _learn_batches(
    rows: Rows, labels: Any, weights: Floats, units: Floats, eta: float, steps: Floats, out: Floats
) -> float:
    """Adaline's rule, for each batch of ``len(steps)`` rows. With one row, this is Widrow-Hoff.

    The updates are added to ``out``, which as a rule is ``units`` itself. Returns the sum of
    squared errors, each as it was before its update.
    """
    squares = 0.0
    for first in range(0, len(labels), len(steps)):
        size = min(len(steps), len(labels) - first)
        for row in range(first, first + size):
            for unit in range(len(units)):
                target = int(labels[row] == unit)
                error = target - net_input(rows, row, units[unit])
                squares += weights[row] * error * error
                steps[row - first, unit] = eta * weights[row] / size * error
        for row in range(first, first + size):
            for unit in range(len(units)):
                add_row(rows, row, out[unit], steps[row - first, unit])
    return squares


def _learn_large_batch(batch: Lesson, units: Floats, rate: float) -> float:
    """The same rule for one batch of many blocks. ``rate`` is eta over the size of the batch."""
    squares, descent = 0.0, np.zeros_like(units)
    for block in batch.blocks():
        X, labels, weights = block
        # Loops are twice as fast for one unit. Matrix products are for many, or for columns.
        if len(units) == 1 and (issparse(X) or X.flags.c_contiguous):
            step = np.empty((1, 1))
            squares += _learn_batches(as_rows(X), labels, weights, units, 1.0, step, descent)
        else:
            net = net_inputs(units, X)
            errors = np.subtract(block.targets(len(units)), net, out=net)
            weighted = errors if batch.weights is None else errors * weights
            squares += float(np.einsum("ur,ur->", weighted, errors))
            descent += weighted_sums(weighted, X)
    units += rate * descent
    return squares


def _descends(model: "Adaline") -> bool:
    if model.solver == "exact":
        raise AttributeError("solver='exact' needs all rows at once: use fit or solver='gradient'.")
    return True


class Adaline(LinearClassifier):
    """A linear classifier that fits its net input to targets of 0 and 1 by least squares.

    With ``error = target - (w·x + b)``, each batch of rows adds ``eta * mean(error * x)`` to w
    and ``eta * mean(error)`` to b. The class is 1 where the net input is at least 0.5. More than
    two classes get one unit each, trained against the rest.

    Parameters
    ----------
    eta : float or "auto", default="auto"
        The learning rate. ``"auto"`` picks one that is stable for the data and the batch size.
        Standardise the features, or any stable rate will be slow. A rate that is too high gets
        a warning with the limit, and descent stops before the weights overflow.
    epochs : int, default=50
        The most passes over the rows.
    solver : {"gradient", "exact"}, default="gradient"
        ``"exact"`` goes straight to the least-squares weights (the smallest, if many fit equally
        well). It has no rate, epochs or batches, and no `partial_fit`.
    batch_size : int, optional
        The rows behind each update: by default all of them, and 1 for the Widrow-Hoff rule.
        With all rows, sample weights act like repeated rows; otherwise they multiply the steps.
    tol : float, optional
        Stop once an epoch changes the loss by no more than this, and warn if none does.
    shuffle : bool, default=False
        Whether each epoch draws its batches in a new random order.
    random_state : int, Generator, RandomState or None, default=42
        Seeds the starting weights and the shuffling.
    record : bool, default=False
        Whether to keep each epoch's weights.

    Attributes
    ----------
    coef_ : ndarray of shape (units, features)
        The weights. Two classes need one unit.
    intercept_ : ndarray of shape (units,)
        ``b - 0.5``, which puts the boundary of `decision_function` at 0.
    classes_ : ndarray of shape (classes,)
    losses_ : ndarray of shape (n_iter_,)
        Each epoch's ``mean(error²) / 2`` over rows and units, with every error taken before the
        update it leads to. The exact solver has one entry: the least loss there is.
    eta_ : float or None
        The rate that was used. `partial_fit` lowers an automatic one if new rows need it.
    n_iter_ : int
        The epochs that were run.
    converged_ : bool
        Whether the last epoch changed the loss by no more than ``tol`` or, without ``tol``, by
        no more than a thousandth of its steepest fall.
    coef_history_, intercept_history_ : ndarray
        With ``record=True``, ``coef_`` and ``intercept_`` after each epoch.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.preprocessing import scale
    >>> from dendrum import Adaline
    >>> X, y = load_iris(return_X_y=True)
    >>> X, y = scale(X[:100, [0, 2]]), y[:100]
    >>> model = Adaline(eta=0.5, epochs=20).fit(X, y)
    >>> print(model.losses_[[0, -1]].round(4), model.score(X, y))
    [0.2502 0.0066] 1.0
    """

    _threshold = 0.5

    def __init__(
        self,
        eta: float | str = "auto",
        epochs: int = 50,
        *,
        solver: str = "gradient",
        batch_size: int | None = None,
        tol: float | None = None,
        shuffle: bool = False,
        random_state: Any = 42,
        record: bool = False,
    ) -> None:
        self.eta = eta
        self.epochs = epochs
        self.solver = solver
        self.batch_size = batch_size
        self.tol = tol
        self.shuffle = shuffle
        self.random_state = random_state
        self.record = record

    @available_if(_descends)
    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Run one epoch over these rows, going on from the weights so far.

        The first call needs ``classes``: every label that will ever come. Batches never span
        calls, and without ``batch_size`` a call is one batch. At a fixed rate, calls that hold
        whole batches give the weights that `fit` gives on the same rows in the same order.
        """
        return super().partial_fit(X, y, classes, sample_weight)

    def activation(self, z: ArrayLike) -> Any:
        """What Adaline learns from: the net input itself, where the Perceptron takes a step."""
        return np.asarray(z)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("solver", self.solver, ("gradient", "exact"))
        if isinstance(self.eta, str):
            check_choice("eta", self.eta, ("auto",))
        else:
            check_number("eta", self.eta, 0, inclusive=False)
        if self.batch_size is not None:
            check_integer("batch_size", self.batch_size, 1)
        if self.tol is not None:
            check_number("tol", self.tol, 0)

    def _start(self) -> None:
        self.losses_ = np.zeros(0)
        self.eta_: float | None = None

    def _learn(self, lesson: Lesson, *, partial: bool) -> None:
        if self.solver == "exact":
            self._record.units, self.converged_ = solve(lesson)
            self.n_iter_, unstable = 1, False
            self.losses_, history = (
                np.array([_loss(self._record.units, lesson)]),
                [self._record.units],
            )
        else:
            self.eta_ = eta = self._choose_rate(lesson)
            history, overflowed = self._descend(lesson, eta, 1 if partial else self.epochs)
            unstable = self._warn_if_unstable(lesson, eta, overflowed)
            self.converged_ = not unstable and self._has_settled()
        self._publish(self._record.units, history)
        expected = self.tol is not None or self.solver == "exact"
        if expected and not (self.converged_ or unstable or partial):
            warn(
                "Adaline's loss had not settled when it stopped. Standardise the features and, "
                "for gradient descent, raise epochs or tol.",
                ConvergenceWarning,
            )

    def _choose_rate(self, lesson: Lesson) -> float:
        if not isinstance(self.eta, str):
            return float(self.eta)
        # Rows seen earlier may come again, so the rate never rises.
        return min(stability.safe_rate(lesson, self.batch_size, self.shuffle), self.eta_ or np.inf)

    @np.errstate(over="ignore", invalid="ignore")
    def _descend(self, lesson: Lesson, eta: float, epochs: int) -> tuple[list[Floats], bool]:
        """Run the epochs. Returns their weights, if recording, and whether they overflowed."""
        losses, history = [], []
        for _ in range(epochs):
            before = self._record.units.copy()
            loss = self._run_epoch(self._next_epoch(lesson), eta)
            overflowed = not math.isfinite(loss + np.square(self._record.units).sum())
            if overflowed:
                self._record.units = before
                loss = np.fmin(_loss(before, lesson), np.finfo(np.float64).max)
            losses.append(loss)
            if self.record:
                history.append(self._record.units.copy())
            if overflowed or self._meets_tol(losses):
                break
        self.losses_ = np.append(self.losses_, losses)
        return history, overflowed

    def _run_epoch(self, lesson: Lesson, eta: float) -> float:
        units, size, squares = self._record.units, self.batch_size, 0.0
        if size is None:
            squares = _learn_large_batch(lesson, units, eta / lesson.total_weight)
        elif size > lesson.block_rows:
            for batch in lesson.parts(size):
                squares += _learn_large_batch(batch, units, eta / batch.n_rows)
        else:
            steps = np.empty((size, len(units)))
            for X, labels, weights in lesson.blocks(lesson.block_rows // int(size) * int(size)):
                squares += _learn_batches(as_rows(X), labels, weights, units, eta, steps, units)
        return squares / (2 * lesson.total_weight * len(units))

    def _meets_tol(self, losses: Any) -> bool:
        return self.tol is not None and len(losses) > 1 and abs(losses[-2] - losses[-1]) <= self.tol

    def _has_settled(self) -> bool:
        if self.tol is not None or len(self.losses_) < 2:
            return bool(self._meets_tol(self.losses_))
        falls = -np.diff(self.losses_)
        return bool(abs(falls[-1]) <= _SETTLED * falls.max())

    def _warn_if_unstable(self, lesson: Lesson, eta: float, overflowed: bool) -> bool:
        size = self.batch_size
        # For a single batch the limit is exact. For several it is the worst case, which a rate
        # may pass unharmed, so there the loss has to show the harm.
        single_batch = size is None or size >= lesson.n_rows > 1
        failed = overflowed or self.losses_[-1] > _WORST_LOSS
        if isinstance(self.eta, str) or not (single_batch or failed):
            return False
        limit = stability.broken_limit(lesson, size, eta)
        if limit is not None:
            stop = f" It stopped in epoch {self.n_iter_}, before the weights overflowed."
            warn(
                f"Adaline diverges at eta={eta:g}: on these rows, descent is stable for eta below "
                f"{limit:#.3g}.{stop if overflowed else ''} Scale the features with "
                "StandardScaler, lower eta, or use eta='auto'.",
                ConvergenceWarning,
            )
        return overflowed or limit is not None


def _loss(units: Floats, lesson: Lesson) -> float:
    # At a rate of zero the rule only measures.
    squares = _learn_large_batch(lesson, units.copy(), 0.0)
    return squares / (2 * lesson.total_weight * len(units))
