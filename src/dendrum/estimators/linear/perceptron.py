"""The Perceptron (Rosenblatt, 1958): change the weights only after a mistake."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import ConvergenceWarning

from dendrum._jit import kernel
from dendrum._parameters import check_choice, check_number
from dendrum.estimators.linear.base import LinearClassifier
from dendrum.estimators.linear.lesson import Lesson, net_inputs
from dendrum.estimators.linear.rows import Floats, Rows, add_row, as_rows, net_input
from dendrum.model.kinds.linear import winners
from dendrum.schema.notices import warn


@kernel
def _learn_rows(
    rows: Rows, labels: Any, rates: Floats, units: Floats, lags: Floats, n_seen: int
) -> int:
    """The Perceptron rule, over a block of rows. Returns the number of updates."""
    updates = 0
    for unit in range(len(units)):
        weights = units[unit]
        for row in range(len(labels)):
            target = int(labels[row] == unit)
            output = int(net_input(rows, row, weights) >= 0)
            if output != target:
                step = rates[row] * (target - output)
                add_row(rows, row, weights, step)
                updates += 1
                # For keep="average". The rows seen before an update went without it, so the
                # mean weights over all rows seen are `units - lags / n_seen`.
                if len(lags):
                    add_row(rows, row, lags[unit], step * (n_seen + row))
    return updates


class Perceptron(LinearClassifier):
    """A linear classifier that learns from its mistakes, one row at a time.

    The output is 1 where ``w·x + b >= 0``, else 0. With ``step = eta * (target - output)``, each
    row adds ``step * x`` to w and ``step`` to b. A row's sample weight multiplies its step. More
    than two classes get one unit each, trained against the rest.

    Parameters
    ----------
    eta : float, default=0.01
        The learning rate.
    epochs : int, default=50
        The most passes over the rows. Work stops after a pass with no mistake.
    keep : {"last", "average", "best"}, default="last"
        Which weights predict. Where no line separates the classes the last ones never settle,
        and either of the others does better: their mean over every row of every epoch, or those
        that classified most training rows correctly at the end of an epoch (the pocket
        algorithm). `partial_fit` judges the pocket on the rows of each call.
    shuffle : bool, default=False
        Whether each epoch visits the rows in a new random order.
    random_state : int, Generator, RandomState or None, default=42
        Seeds the starting weights and the shuffling.
    record : bool, default=False
        Whether to keep each epoch's weights.

    Attributes
    ----------
    coef_ : ndarray of shape (units, features)
        The weights. Two classes need one unit.
    intercept_ : ndarray of shape (units,)
    classes_ : ndarray of shape (classes,)
    errors_ : ndarray of shape (epochs,)
        The number of updates in each epoch, over all units.
    n_iter_ : int
        The epochs that were run, up to the first without a mistake.
    converged_ : bool
        Whether the last epoch had no mistake. If not, `fit` warns.
    coef_history_, intercept_history_ : ndarray
        With ``record=True``, ``coef_`` and ``intercept_`` after each epoch.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dendrum import Perceptron
    >>> X, y = load_iris(return_X_y=True)
    >>> model = Perceptron(eta=0.1, epochs=10).fit(X[:100, [0, 2]], y[:100])
    >>> model.errors_.tolist()
    [2, 2, 3, 2, 1, 0, 0, 0, 0, 0]
    >>> model.predict([[5.0, 1.5], [6.0, 4.5]]).tolist()
    [0, 1]
    """

    def __init__(
        self,
        eta: float = 0.01,
        epochs: int = 50,
        *,
        keep: str = "last",
        shuffle: bool = False,
        random_state: Any = 42,
        record: bool = False,
    ) -> None:
        self.eta = eta
        self.epochs = epochs
        self.keep = keep
        self.shuffle = shuffle
        self.random_state = random_state
        self.record = record

    def activation(self, z: ArrayLike) -> NDArray[np.int_]:
        """The output for a net input: 1 from 0 upwards, else 0."""
        return np.where(np.asarray(z) >= 0, 1, 0)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("eta", self.eta, 0, inclusive=False)
        check_choice("keep", self.keep, ("last", "average", "best"))

    def _start(self) -> None:
        self.errors_ = np.zeros(0, dtype=np.int64)

    def _learn(self, lesson: Lesson, *, partial: bool) -> None:
        if self.keep != "average":
            self._record.lags, self._record.n_seen = np.zeros((0, 0)), 0
        elif len(self._record.lags):
            self._record.lags = self._record.lags.copy()
        else:
            self._record.lags, self._record.n_seen = np.zeros_like(self._record.units), 0

        errors = self._run(lesson, 1 if partial else self.epochs)
        self.errors_ = np.append(self.errors_, errors)
        self.converged_ = bool(errors[-1] == 0)
        if not (self.converged_ or partial):
            self._warn_of_mistakes()

    def _run(self, lesson: Lesson, epochs: int) -> NDArray[np.int64]:
        """Run the epochs and publish the weights to keep. Returns the updates in each epoch."""
        errors, history = np.zeros(epochs, dtype=np.int64), []
        kept, fewest = self._record.units, np.inf
        if self.keep == "best" and self.__sklearn_is_fitted__():
            kept = np.column_stack([self.coef_, self.intercept_])
            fewest = _mistakes(kept, lesson)

        for epoch in range(epochs):
            errors[epoch] = self._run_epoch(self._next_epoch(lesson))
            if (
                self.keep == "best"
                and (mistakes := _mistakes(self._record.units, lesson)) <= fewest
            ):
                kept, fewest = self._record.units.copy(), mistakes
            if self.record:
                history.append(self._averaged(kept))
            if errors[epoch] == 0:
                break

        # The epochs that are left would change no weight, but they count towards the average.
        idle = epochs - epoch - 1
        if self.record:
            history += [self._averaged(kept, (1 + more) * lesson.n_rows) for more in range(idle)]
        self._record.n_seen += idle * lesson.n_rows
        self._publish(self._averaged(kept), history)
        return errors

    def _run_epoch(self, lesson: Lesson) -> int:
        updates = 0
        for X, labels, weights in lesson.blocks():
            rates = float(self.eta) * weights
            updates += _learn_rows(
                as_rows(X),
                labels,
                rates,
                self._record.units,
                self._record.lags,
                self._record.n_seen,
            )
            self._record.n_seen += len(labels)
        if not np.isfinite(self._record.units).all():
            raise ValueError(f"The weights overflow at eta={self.eta:g}. Lower it, or scale X.")
        return updates

    def _averaged(self, units: Floats, idle_rows: int = 0) -> Floats:
        """A copy of the weights or, if averaging, their mean once ``idle_rows`` more are seen."""
        if self.keep != "average":
            return units.copy()
        return units - self._record.lags / (self._record.n_seen + idle_rows)

    def _warn_of_mistakes(self) -> None:
        advice = "Raise epochs or standardise the features"
        if self.keep == "last":
            advice += "; if the classes overlap, keep='average' or keep='best' will predict better"
        warn(
            f"The Perceptron still made mistakes in epoch {self.epochs}, its last: the classes "
            f"may not be linearly separable. {advice}.",
            ConvergenceWarning,
        )


def _mistakes(units: Floats, lesson: Lesson) -> float:
    """The summed weight of the rows that get the wrong class."""
    return sum(
        float(weights @ (winners(net_inputs(units, X).T) != labels))
        for X, labels, weights in lesson.blocks()
    )
