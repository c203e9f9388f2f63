"""The table of criteria, which is the only place that knows them by name."""

from collections.abc import Callable
from functools import partial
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
    by_variance
        Whether the impurity is the variance of the targets or of the class indicators, which is
        what the row-wise search lowers.
    """

    task: Task
    objective: Callable[[NDArray[Any], int], Objective]
    estimate: Callable[[NDArray[Any], int], Estimate]
    aliases: tuple[str, ...] = ()
    check_targets: Callable[[NDArray[Any]], None] | None = None
    adds_up: bool = True
    by_variance: bool = False


CRITERIA = {
    "gini": Criterion(
        "classification", classes.Gini.allocate, estimates.ClassShares.allocate, by_variance=True
    ),
    "entropy": Criterion(
        "classification",
        classes.Entropy.allocate,
        partial(estimates.ClassShares.allocate, is_entropy=True),
        aliases=("log_loss",),
    ),
    "squared_error": Criterion(
        "regression",
        means.SquaredError.allocate,
        estimates.Mean.allocate,
        aliases=("friedman_mse",),
        by_variance=True,
    ),
    "absolute_error": Criterion(
        "regression", medians.AbsoluteError.allocate, estimates.Median.allocate, adds_up=False
    ),
    "poisson": Criterion(
        "regression",
        means.Poisson.allocate,
        estimates.PoissonMean.allocate,
        check_targets=means.check_counts,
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
