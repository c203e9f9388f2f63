"""What a fit is asked to do. An estimator builds one of these from its parameters.

The fields have scikit-learn's names and meanings, so that an error names what the user wrote.
Those that depend on the table, such as a share of its rows, are checked when the fit meets it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dendrum._parameters import (
    ParameterError,
    check_choice,
    check_integer,
    is_auto,
    is_fraction,
    is_integer,
)
from dendrum.model.draw import DrawRule
from dendrum.model.kinds.trees import FittedTrees
from dendrum.oob.decisions import DecisionSpec
from dendrum.oob.scoring import Scoring

Seed = int | np.random.RandomState | np.random.Generator | None

MOST_ESTIMATORS = 2**31 - 1
BOOTSTRAP = DrawRule(replace=True)
LIKELIEST = DecisionSpec()


@dataclass(frozen=True)
class TableSpec:
    """How to read the arguments of ``fit``. With ``classify``, the targets are labels.

    ``monotonic_cst`` matters here because a date that it binds gets no ``calendar``.
    """

    classify: bool
    categorical_features: Any = "from_dtype"
    text_features: Any = None
    calendar: bool | str = False
    monotonic_cst: Sequence[int] | Mapping[Any, int] | None = None

    def __post_init__(self) -> None:
        if not (is_auto(self.calendar) or isinstance(self.calendar, bool | np.bool_)):
            raise ParameterError("calendar", "'auto', True or False", self.calendar)


@dataclass(frozen=True)
class TreeSpec:
    """How to grow each tree. ``search`` is "histogram", "exact" or "random".

    With ``evens_outputs``, the outputs of a regression have the same say in the splits whatever
    their scales.
    """

    criterion: str = "squared_error"
    search: str = "histogram"
    max_features: float | str | None = 1.0
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float | str = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    ccp_alpha: float = 0.0
    monotonic_cst: Sequence[int] | Mapping[Any, int] | None = None
    evens_outputs: bool = False


@dataclass(frozen=True)
class ForestSpec:
    """How to grow a forest, and what to learn from its out-of-bag rows.

    Attributes
    ----------
    draw
        Which rows each tree gets, and how weights act.
    decision
        A classifier's calibration and threshold.
    keeps_leaf_rows
        Whether the record lists the training rows in each leaf, as quantiles need.
    previous
        The record that a warm start adds trees to.
    tests_later_rows
        Whether the score and the intervals come from later rows, if it fails on its latest ones.
    """

    tree: TreeSpec
    n_estimators: int | str = 100
    draw: DrawRule = BOOTSTRAP
    hard_voting: bool = False
    oob_score: Scoring = False
    decision: DecisionSpec = LIKELIEST
    keeps_leaf_rows: bool = False
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: int = 0
    previous: FittedTrees | None = None
    tests_later_rows: bool = False

    def __post_init__(self) -> None:
        check_verbose(self.verbose)
        wanted = self.n_estimators
        if self.sizes_itself:
            return
        if not is_integer(wanted) or not 1 <= int(wanted) <= MOST_ESTIMATORS:
            raise ParameterError("n_estimators", "an int in [1, 2**31) or 'auto'", wanted)
        check_growth(int(wanted), self.n_kept)

    @property
    def sizes_itself(self) -> bool:
        """Whether trees are added until more would hardly help."""
        return is_auto(self.n_estimators)

    @property
    def n_kept(self) -> int:
        """The number of trees that the fit starts from."""
        return self.previous.trees.n_trees if self.previous else 0

    @property
    def needs_out_of_bag(self) -> bool:
        """Whether the fit makes out-of-bag predictions."""
        return bool(self.oob_score) or self.sizes_itself or self.decision.is_learnt


def check_verbose(verbose: Any) -> None:
    """Check ``verbose``, which is a flag or a level."""
    if not isinstance(verbose, np.bool_):
        check_integer("verbose", verbose, 0)


def check_search(split_search: Any) -> str:
    """Return a valid ``split_search``."""
    return check_choice("split_search", split_search, ("histogram", "exact"))


def check_growth(n_estimators: int, n_kept: int) -> None:
    """Refuse a warm start that asks for fewer members than there are."""
    if n_estimators < n_kept:
        raise ValueError(
            f"n_estimators={n_estimators} must be larger or equal to len(estimators_)={n_kept} "
            "when warm_start==True."
        )


def count_drawn_features(max_features: Any, n_features: int) -> int:
    """The features that each member of a bag or an isolation forest draws."""
    if is_integer(max_features) and 1 <= max_features <= n_features:
        return int(max_features)
    if is_fraction(max_features) and 0 < max_features <= 1:
        return max(int(max_features * n_features), 1)
    expected = f"an int from 1 to the {n_features} features of X, or a float in (0, 1]"
    raise ParameterError("max_features", expected, max_features)
