"""The Perceptron (Rosenblatt, 1958): change the weights only after a mistake."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import ConvergenceWarning

from dendrum._arrays import Floats
from dendrum._jit import kernel
from dendrum._parameters import check_choice, check_number
from dendrum.estimators.linear.base import LinearClassifier
from dendrum.estimators.linear.epochs import Schedule, publish
from dendrum.estimators.linear.lesson import Lesson, net_inputs
from dendrum.estimators.linear.rows import Rows, add_row, as_rows, net_input
from dendrum.fitting.spec import Seed
from dendrum.model.kinds.linear import FittedLinear, winners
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


def _run_epoch(lesson: Lesson, eta: float, units: Floats, lags: Floats, n_seen: int) -> int:
    """Update the units with each row, and return the number of updates."""
    updates = 0
    for X, labels, weights in lesson.blocks():
        updates += _learn_rows(as_rows(X), labels, float(eta) * weights, units, lags, n_seen)
        n_seen += len(labels)
    if not np.isfinite(units).all():
        raise ValueError(f"The weights overflow at eta={eta:g}. Lower it, or scale X.")
    return updates


@dataclass(frozen=True)
class PerceptronSpec:
    """The parameters of a `Perceptron` fit."""

    schedule: Schedule
    eta: float
    keep: str

    def __post_init__(self) -> None:
        check_number("eta", self.eta, 0, inclusive=False)
        check_choice("keep", self.keep, ("last", "average", "best"))

    def learn(self, past: FittedLinear, lesson: Lesson) -> FittedLinear:
        """Go on from a record."""
        units, lags, n_seen = past.units.copy(), np.zeros((0, 0)), 0
        if self.keep == "average":
            lags = past.lags.copy() if len(past.lags) else np.zeros_like(units)
            n_seen = past.n_seen if len(past.lags) else 0
        kept, fewest = units, np.inf
        if self.keep == "best" and len(past.coef):
            kept = np.column_stack([past.coef, past.intercept])
            fewest = _mistakes(lesson, kept)

        errors, history, n_run = np.zeros(self.schedule.n_epochs, np.int64), [], 0
        for epoch in range(len(errors)):
            # After an epoch with no mistake, the others only count towards the average.
            if epoch == 0 or errors[epoch - 1]:
                rows, n_run = self.schedule.order(lesson, past, epoch), n_run + 1
                errors[epoch] = _run_epoch(rows, self.eta, units, lags, n_seen)
                if self.keep == "best" and (mistakes := _mistakes(lesson, units)) <= fewest:
                    kept, fewest = units.copy(), mistakes
            n_seen += lesson.n_rows
            if self.keep == "average":
                kept = units - lags / n_seen
            if self.schedule.record:
                history.append(kept.copy())

        if errors[-1] and not self.schedule.partial:
            self._warn_of_mistakes()
            # Where the rows are sorted, every epoch may end with a bias for the last class.
            if self.keep == "best" and fewest > _mistakes_of_a_guess(lesson) * (1 + 1e-9):
                kept = _with_best_biases(lesson, kept)
        return publish(
            replace(past, units=units, lags=lags, n_seen=n_seen),
            kept,
            history and [*history[:-1], kept],
            threshold=0.0,
            n_iter=past.progress["n_iter"] + n_run,
            converged=bool(errors[-1] == 0),
            errors=errors,
        )

    def _warn_of_mistakes(self) -> None:
        advice = "Standardise the features, set shuffle=True or raise epochs"
        if self.keep == "last":
            advice += "; if the classes overlap, keep='average' or keep='best' will predict better"
        warn(
            f"The Perceptron still made mistakes in epoch {self.schedule.epochs}, its last: the "
            f"classes may not be linearly separable. {advice}.",
            ConvergenceWarning,
        )


def _mistakes(lesson: Lesson, units: Floats) -> float:
    """The summed weight of the rows that get the wrong class."""
    return sum(
        float(weights @ (winners(net_inputs(units, X).T) != labels))
        for X, labels, weights in lesson.blocks()
    )


def _mistakes_of_a_guess(lesson: Lesson) -> float:
    """The same for a guess of the commonest class."""
    totals = np.bincount(lesson.labels + 1, lesson.weights)
    return float(totals.sum() - totals.max())


def _with_best_biases(lesson: Lesson, units: Floats) -> Floats:
    """Move each unit's bias in turn to where it makes the fewest mistakes."""
    units, labels = units.copy(), lesson.labels[lesson.order]
    weights = np.concatenate([block.weights for block in lesson.blocks()])
    net = np.hstack([net_inputs(units, block.X) for block in lesson.blocks()])
    # With the commonest class first, one choice is to name it for every row.
    for unit in np.argsort(-lesson.class_shares()):
        rivals = np.where(np.arange(len(net))[:, None] == unit, -np.inf, net)
        bar, rival = (rivals.max(axis=0), rivals.argmax(axis=0)) if len(net) > 1 else (0, -1)
        needs, places = np.unique(bar - net[unit], return_inverse=True)
        gains = np.bincount(places, weights * (labels == unit) - weights * (labels == rival))
        beyond = 1 + 2 * np.abs(needs).max()
        shifts = np.r_[-beyond, (needs[:-1] + needs[1:]) / 2, beyond]
        shift = shifts[np.r_[0, gains.cumsum()].argmax()]
        net[unit] += shift
        units[unit, -1] += shift
    return units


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
    keep : {"best", "average", "last"}, default="best"
        Which weights predict, since the last never settle where no line separates the classes.
        The best are those that classified most training rows correctly at the end of an epoch
        (the pocket algorithm). If they lose to a guess of the commonest class, `fit` moves their
        biases to the best place. `partial_fit` judges the pocket on the rows of each call. The
        average is over every row of every epoch.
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

    eta: float
    keep: str

    def __init__(
        self,
        eta: float = 0.01,
        epochs: int = 50,
        *,
        keep: str = "best",
        shuffle: bool = False,
        random_state: Seed = 42,
        record: bool = False,
    ) -> None:
        self._keep(locals())

    def activation(self, z: ArrayLike) -> NDArray[np.int_]:
        """The output for a net input: 1 from 0 upwards, else 0."""
        return np.where(np.asarray(z) >= 0, 1, 0)

    def _spec(self, schedule: Schedule) -> PerceptronSpec:
        return PerceptronSpec(schedule, self.eta, self.keep)
