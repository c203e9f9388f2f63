"""Adaline's rule, and a fit by it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.exceptions import ConvergenceWarning

from dendrum._arrays import Floats
from dendrum._jit import kernel
from dendrum._parameters import check_choice, check_integer, check_number
from dendrum.estimators.linear import stability
from dendrum.estimators.linear.conjugate import Step, conjugate_steps
from dendrum.estimators.linear.epochs import Schedule, publish
from dendrum.estimators.linear.least_squares import solve
from dendrum.estimators.linear.lesson import Lesson, net_inputs, weighted_sums
from dendrum.estimators.linear.rows import Rows, add_row, as_rows, net_input
from dendrum.estimators.linear.standards import Standards, find_standards, measure_moments
from dendrum.model.kinds.linear import FittedLinear
from dendrum.schema.notices import warn

# The net input from which a unit fires: halfway between the targets.
THRESHOLD = 0.5
# No constant output between 0 and 1 has a higher loss, so descent that ends above it has failed.
_WORST_LOSS = 0.5
# Descent has converged once it could gain no more than this share of the best constant's loss.
_NEAR = 0.01
# The most epochs of the trial that tells. It ends once three get only this share of that gain.
_TRIAL_EPOCHS, _STALLED = 30, 1e-3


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


def _run_epoch(lesson: Lesson, units: Floats, eta: float, size: int | None) -> float:
    """Update the units with each batch of ``size`` rows, and return the loss."""
    squares = 0.0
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


def _loss(lesson: Lesson, units: Floats) -> float:
    # At a rate of zero the rule only measures.
    return _run_epoch(lesson, units.copy(), 0.0, None)


def _can_gain(lesson: Lesson, units: Floats, gain: float) -> bool:
    """Whether a faster descent lowers the loss by so much.

    A flat curve doesn't tell, since too low a rate gives one too.
    """
    if lesson.standards is None:
        standards = find_standards(measure_moments(lesson.blocks(), None))
        lesson, units = replace(lesson, standards=standards), standards.from_raw(units)
    losses: list[float] = []
    for step in islice(conjugate_steps(lesson, units), _TRIAL_EPOCHS):
        losses.append(step.loss)
        has_stalled = len(losses) > 3 and losses[-4] - losses[-1] < _STALLED * gain
        if has_stalled or not losses[0] - losses[-1] <= gain:
            return not has_stalled
    return False


class _Descent(NamedTuple):
    """Where some epochs ended, their losses and any recorded units, and the first one's rate."""

    units: Floats
    losses: list[float]
    history: list[Floats]
    eta: float | None
    overflowed: bool = False


@dataclass(frozen=True)
class AdalineSpec:
    """The parameters of an `Adaline` fit."""

    schedule: Schedule
    eta: float | str
    solver: str
    batch_size: int | None
    tol: float | None

    def __post_init__(self) -> None:
        check_choice("solver", self.solver, ("gradient", "exact"))
        if isinstance(self.eta, str):
            check_choice("eta", self.eta, ("auto",))
        else:
            check_number("eta", self.eta, 0, inclusive=False)
        if self.batch_size is not None:
            check_integer("batch_size", self.batch_size, 1)
        if self.tol is not None:
            check_number("tol", self.tol, 0)

    def learn(self, past: FittedLinear, lesson: Lesson) -> FittedLinear:
        """Go on from a record."""
        is_stable, is_automatic = True, isinstance(self.eta, str)
        if self.solver == "exact":
            units, converged = solve(lesson)
            run = _Descent(units, [_loss(lesson, units)], [units] * self.schedule.record, None)
        elif is_automatic:
            moments = measure_moments(lesson.blocks(), past.moments)
            past = replace(past, moments=moments)
            run, converged = self._descend_standardised(past, lesson, find_standards(moments))
        else:
            run = self._descend(lesson, self._steps(past, lesson, float(self.eta)), past.units)
            is_stable = not self._warn_if_unstable(past, lesson, run)
            converged = is_stable and self._has_converged(past, lesson, run)
        # Small batches never quite settle, and a given rate may be slow on purpose.
        is_fast = self.solver == "exact" or (is_automatic and self.batch_size is None)
        is_expected = is_fast or self.tol is not None
        if is_expected and is_stable and not (converged or self.schedule.partial):
            self._warn_if_short()
        return publish(
            replace(past, units=run.units),
            run.units,
            run.history,
            THRESHOLD,
            n_iter=past.progress["n_iter"] + len(run.losses),
            converged=converged,
            losses=np.array(run.losses),
            eta=run.eta,
        )

    def _descend_standardised(
        self, past: FittedLinear, lesson: Lesson, standards: Standards
    ) -> tuple[_Descent, bool]:
        """Descend at an automatic rate. Returns the run for raw rows, and whether it converged."""
        lesson = replace(lesson, standards=standards)
        # The random weights are small only for columns of a usual scale.
        units = standards.from_raw(past.units) if past.progress["n_iter"] else past.units
        if self.batch_size is None and not self.schedule.partial:
            steps = conjugate_steps(lesson, units)
        else:
            eta = stability.safe_rate(lesson, self.batch_size, self.schedule.shuffle)
            # Rows seen earlier may come again, so the rate never rises.
            eta = min(eta, past.progress.get("eta") or np.inf)
            steps = self._steps(replace(past, units=units), lesson, eta)
        run = self._descend(lesson, steps, units)
        history = list(map(standards.to_raw, run.history))
        raw = run._replace(units=standards.to_raw(run.units), history=history)
        return raw, self._has_converged(past, lesson, run)

    def _steps(self, past: FittedLinear, lesson: Lesson, eta: float) -> Iterator[Step]:
        """The textbook's epochs."""
        units = past.units
        for epoch in range(self.schedule.n_epochs):
            rows, units = self.schedule.order(lesson, past, epoch), units.copy()
            yield Step(_run_epoch(rows, units, eta, self.batch_size), units, eta)

    @np.errstate(over="ignore", invalid="ignore")
    def _descend(self, lesson: Lesson, steps: Iterator[Step], units: Floats) -> _Descent:
        """Take steps from these units, until the epochs end, ``tol`` is met or they overflow."""
        losses, history, rates, overflowed = [], [], [], False
        for loss, after, rate in islice(steps, self.schedule.n_epochs):
            overflowed = not math.isfinite(loss + np.square(after).sum())
            units = units if overflowed else after
            largest = np.finfo(np.float64).max
            losses.append(np.fmin(_loss(lesson, units), largest) if overflowed else loss)
            rates.append(rate)
            if self.schedule.record:
                history.append(units)
            if overflowed or self._meets_tol(losses):
                break
        return _Descent(units, losses, history, rates[0], overflowed)

    def _meets_tol(self, losses: list[float]) -> bool:
        return self.tol is not None and len(losses) > 1 and abs(losses[-2] - losses[-1]) <= self.tol

    def _has_converged(self, past: FittedLinear, lesson: Lesson, run: _Descent) -> bool:
        """Whether any ``tol`` is met, and the loss is near the least there is."""
        losses = [*past.progress.get("losses", [])[-1:], *run.losses]
        if self.tol is not None and not self._meets_tol(losses):
            return False
        shares = lesson.class_shares()
        slack = _NEAR * (np.mean(shares * (1 - shares)) or 1) / 2
        # That spares most calls of a stream the trial.
        if self.schedule.partial and not (len(losses) > 1 and abs(losses[0] - losses[1]) <= slack):
            return False
        return not _can_gain(lesson, run.units, slack)

    def _warn_if_short(self) -> None:
        remedy = "Raise epochs or tol." if self.tol is not None else "Raise epochs."
        if self.solver == "exact":
            remedy = "Scale the features."
        elif not isinstance(self.eta, str):
            remedy = "Use eta='auto', or scale the features and raise epochs."
        warn(f"Adaline stopped short of the least loss. {remedy}", ConvergenceWarning)

    def _warn_if_unstable(self, past: FittedLinear, lesson: Lesson, run: _Descent) -> bool:
        size, eta = self.batch_size, float(self.eta)
        # For a single batch the limit is exact. For several it is the worst case, which a rate
        # may pass unharmed, so there the loss has to show the harm.
        single_batch = size is None or size >= lesson.n_rows > 1
        if not (single_batch or run.overflowed or run.losses[-1] > _WORST_LOSS):
            return False
        limit = stability.broken_limit(lesson, size, eta)
        if limit is not None:
            epoch = past.progress["n_iter"] + len(run.losses)
            stop = f" It stopped in epoch {epoch}, before the weights overflowed."
            warn(
                f"Adaline diverges at eta={eta:g}: on these rows, descent is stable for eta below "
                f"{limit:#.3g}.{stop if run.overflowed else ''} Scale the features with "
                "StandardScaler, lower eta, or use eta='auto'.",
                ConvergenceWarning,
            )
        return run.overflowed or limit is not None
