"""How a classifier turns its trees' votes into probabilities, and those into labels."""

from typing import NamedTuple

import numpy as np

from dendrum._arrays import Floats, Longs
from dendrum.model.stored.fields import Fields, State, require


class Scaling(NamedTuple):
    """Temperature scaling with a bias for each class.

    The calibrated probabilities are ``softmax(slope * log(votes + offset) + biases)``. The offset
    gives a class without votes a small probability. With two classes, this is Platt scaling of
    the log odds, and it keeps the rows in the same order.
    """

    slope: float
    offset: float
    biases: Floats

    def apply(self, votes: Floats) -> Floats:
        """The calibrated probabilities, as rows by classes."""
        logits = self.slope * np.log(votes + self.offset) + self.biases
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


class Decision(NamedTuple):
    """What ``calibrate``, ``threshold`` and ``pos_label`` add. ``Decision()`` adds nothing.

    ``positive`` is the position of the positive class, if that was given or evident. With a
    ``threshold``, that class is chosen if its probability is at least the threshold.
    """

    scaling: Scaling | None = None
    threshold: float | None = None
    positive: int | None = None

    @property
    def threshold_class(self) -> int:
        """The class that the threshold is for. Before format 3, it was always the second."""
        return 1 if self.positive is None else self.positive

    @property
    def is_plain(self) -> bool:
        """Whether the votes are the probabilities, and the likeliest class is the label."""
        return self.scaling is None and self.threshold is None

    def probabilities(self, votes: Floats) -> Floats:
        """The probabilities for the trees' mean votes."""
        return votes if self.scaling is None else self.scaling.apply(votes)

    def choose(self, probabilities: Floats) -> Longs:
        """Each row's class, as a position in ``classes_``."""
        if self.threshold is None:
            return probabilities.argmax(axis=1)
        positive = self.threshold_class
        return np.where(probabilities[:, positive] >= self.threshold, positive, 1 - positive)

    def attributes(self) -> dict[str, float]:
        """The public attributes that follow from it."""
        return {} if self.threshold is None else {"threshold_": self.threshold}


PLAIN = Decision()


def describe_decision(decision: Decision) -> State:
    """The entries "scaling", "threshold" and "positive", each only if there is one."""
    state: State = {}
    if decision.scaling is not None:
        slope, offset, biases = decision.scaling
        state["scaling"] = {"slope": slope, "offset": offset, "biases": biases}
    if decision.threshold is not None:
        state["threshold"] = decision.threshold
    if decision.positive is not None:
        state["positive"] = decision.positive
    return state


def restore_decision(state: Fields, n_classes: tuple[int, ...]) -> Decision:
    """The reverse of `describe_decision`, for a model with these classes in each output."""
    scaling = threshold = positive = None
    if state.has("scaling"):
        require(len(n_classes) == 1 and n_classes[0], "only one output's classes can be calibrated")
        fields = state.part("scaling")
        slope, offset = fields.get("slope", float), fields.get("offset", float)
        require(0 < slope < 1e6 and 0 < offset < 1e6, "a calibration is out of range")
        scaling = Scaling(slope, offset, fields.finite("biases", n_classes[0]))
    if state.has("threshold"):
        threshold = state.get("threshold", float)
        require(n_classes == (2,) and 0 <= threshold <= 1, "a threshold doesn't suit the model")
    if state.has("positive"):
        positive = state.get("positive", int)
        require(n_classes == (2,) and positive in (0, 1), "the positive class isn't one of two")
    return Decision(scaling, threshold, positive)
