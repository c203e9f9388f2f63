"""Adaline (Widrow and Hoff, 1960): descend the squared error of the net input."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from dendrum.estimators.linear.base import LinearClassifier
from dendrum.estimators.linear.descent import THRESHOLD, AdalineSpec
from dendrum.estimators.linear.epochs import Schedule
from dendrum.fitting.spec import Seed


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
        The learning rate. ``"auto"`` works at any scale of the features: it descends on
        standardised columns, at a stable rate or, on a full batch, by conjugate gradients.
        A number follows the textbook. One that is too high gets a warning with the limit, and
        descent stops before the weights overflow.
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
        The rate of the first epoch. An automatic one is for the standardised columns, and
        `partial_fit` lowers it if new rows need that.
    n_iter_ : int
        The epochs that were run.
    converged_ : bool
        Whether descent met any ``tol``, and ended so near the least-squares fit of the latest rows
        that a faster descent raises R² by no more than 0.01.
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

    eta: float | str
    solver: str
    batch_size: int | None
    tol: float | None

    _threshold = THRESHOLD

    def __init__(
        self,
        eta: float | str = "auto",
        epochs: int = 50,
        *,
        solver: str = "gradient",
        batch_size: int | None = None,
        tol: float | None = None,
        shuffle: bool = False,
        random_state: Seed = 42,
        record: bool = False,
    ) -> None:
        self._keep(locals())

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

    def _spec(self, schedule: Schedule) -> AdalineSpec:
        return AdalineSpec(schedule, self.eta, self.solver, self.batch_size, self.tol)
