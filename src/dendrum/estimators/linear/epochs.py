"""What both learning rules do around their epochs: the start, the order of the rows, the record."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dendrum._arrays import Floats
from dendrum._parameters import ParameterError, check_flag, check_integer
from dendrum.estimators.linear.lesson import Lesson
from dendrum.fitting.spec import Seed
from dendrum.model.kinds.linear import FittedLinear
from dendrum.schema.schema import Schema


@dataclass(frozen=True)
class Schedule:
    """How often to go through the rows, and in which order. A ``partial`` fit goes through once."""

    epochs: int
    shuffle: bool
    record: bool
    partial: bool

    def __post_init__(self) -> None:
        check_integer("epochs", self.epochs, 1)
        check_flag("shuffle", self.shuffle)
        check_flag("record", self.record)

    @property
    def n_epochs(self) -> int:
        """The epochs of this call."""
        return 1 if self.partial else self.epochs

    def order(self, lesson: Lesson, past: FittedLinear, epoch: int) -> Lesson:
        """The rows as an epoch of this call visits them."""
        number = past.progress["n_iter"] + epoch + 1
        return lesson.shuffled(past.seed, number) if self.shuffle else lesson


def start_randomly(
    schema: Schema, classes: NDArray[Any], n_units: int, random_state: Seed
) -> FittedLinear:
    """A model that has learnt nothing yet, with the textbook's small random weights."""
    random = _generator(random_state)
    w = random.normal(0, 0.01, (n_units, len(schema.columns))) * schema.used
    b = random.normal(0, 0.01, n_units)
    seed = int(random.integers(2**63))
    return FittedLinear(schema, [classes], seed, np.column_stack([w, b]), progress={"n_iter": 0})


def publish(
    past: FittedLinear, kept: Floats, history: list[Floats], threshold: float, **news: Any
) -> FittedLinear:
    """A record in which the ``kept`` units predict, firing from a net input of ``threshold``.

    ``history`` has the units after each new epoch, if those were recorded. Arrays among the
    ``news`` are appended to the progress so far, and other values replace theirs.
    """

    def split(units: Floats) -> tuple[Floats, Floats]:
        return units[..., :-1].copy(), units[..., -1] - threshold

    if history:
        news["coef_history"], news["intercept_history"] = split(np.array(history))
    for name, value in news.items():
        if isinstance(value, np.ndarray) and name in past.progress:
            news[name] = np.concatenate([past.progress[name], value])
    coef, intercept = split(kept)
    return replace(past, coef=coef, intercept=intercept, progress=past.progress | news)


def _generator(random_state: Seed) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        expected = "None, an int of at least 0, a Generator or a RandomState"
        raise ParameterError("random_state", expected, random_state) from error
