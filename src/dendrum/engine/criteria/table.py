"""The table of criteria, which is the only place that knows them by name."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from dendrum.engine.criteria import classes, estimates, means, medians
from dendrum.engine.criteria.estimates import Estimate
from dendrum.engine.criteria.objective import Objective

Task = Literal["classification", "regression"]


class Criterion(NamedTuple):
    """A way to choose splits, and a way to sum up the rows of a leaf.

    Attributes
    ----------
    task
        Whether the targets are classes or numbers.
    objective, estimate
        Each makes one thread's arrays, given the targets, which have a row for each output, and
        the number of values that a leaf predicts.
    aliases
        Other names that users may give for it.
    check_targets
        Raises a ValueError for targets that the criterion isn't defined for.
    adds_up
        Whether a branch's value is the weighted mean of its children's. If not, the branches'
        values are stored too.
    deviance_unit
        If the impurity is a Poisson deviance, its unit. If 0, the impurity is a variance. Gini
        impurity is the variance of the class indicators, and entropy is their deviance in bits.
    row_wise
        Whether the objective is the squared error of the targets or of the class indicators, so
        that the faster row-wise search can stand in for it.
    """

    task: Task
    objective: Callable[[NDArray[Any], int], Objective]
    estimate: Callable[[NDArray[Any], int], Estimate]
    aliases: tuple[str, ...] = ()
    check_targets: Callable[[NDArray[Any]], None] | None = None
    adds_up: bool = True
    deviance_unit: float = 0.0
    row_wise: bool = False


CRITERIA = {
    "gini": Criterion(
        "classification", classes.Gini.allocate, estimates.GiniShares.allocate, row_wise=True
    ),
    "entropy": Criterion(
        "classification",
        classes.Entropy.allocate,
        estimates.EntropyShares.allocate,
        aliases=("log_loss",),
        deviance_unit=1 / math.log(2),
    ),
    "squared_error": Criterion(
        "regression",
        means.SquaredError.allocate,
        estimates.Mean.allocate,
        aliases=("friedman_mse",),
        row_wise=True,
    ),
    "absolute_error": Criterion(
        "regression", medians.AbsoluteError.allocate, estimates.Median.allocate, adds_up=False
    ),
    "poisson": Criterion(
        "regression",
        means.Poisson.allocate,
        estimates.PoissonMean.allocate,
        check_targets=means.check_counts,
        deviance_unit=1.0,
    ),
}


def criterion_names(task: Task) -> dict[str, str]:
    """Every name that a user may give for a task, with its key in `CRITERIA`."""
    return {
        alias: name
        for name, criterion in CRITERIA.items()
        if criterion.task == task
        for alias in (name, *criterion.aliases)
    }
