"""The stored form of what a model learns from its out-of-bag rows in order to decide."""

import numpy as np

from dendrum.model.decision import Decision, Scaling
from dendrum.model.record import Calibration, Quantiles, Tails
from dendrum.storage.checks import Fields, State, require, within


def describe_decision(decision: Decision) -> State:
    """The entries "scaling" and "threshold", each only if there is one."""
    state: State = {}
    if decision.scaling is not None:
        slope, offset, biases = decision.scaling
        state["scaling"] = {"slope": slope, "offset": offset, "biases": biases}
    if decision.threshold is not None:
        state["threshold"] = decision.threshold
    return state


def restore_decision(state: Fields, n_classes: tuple[int, ...]) -> Decision:
    """The reverse of `describe_decision`, for a model with these classes in each output."""
    scaling = threshold = None
    if state.has("scaling"):
        require(len(n_classes) == 1 and n_classes[0], "only one output's classes can be calibrated")
        fields = state.part("scaling")
        slope, offset = fields.get("slope", float), fields.get("offset", float)
        require(0 < slope < 1e6 and 0 < offset < 1e6, "a calibration is out of range")
        scaling = Scaling(slope, offset, fields.finite("biases", n_classes[0]))
    if state.has("threshold"):
        threshold = state.get("threshold", float)
        require(n_classes == (2,) and 0 <= threshold <= 1, "a threshold doesn't suit the model")
    return Decision(scaling, threshold)


def describe_calibration(calibration: Calibration) -> State:
    """What intervals and sets need."""
    scores, coverages, floor, by_class, tails = calibration
    state: State = {"scores": scores, "coverages": coverages, "floor": floor}
    if by_class is not None:
        state["by_class"] = _describe_quantiles(by_class)
    if tails is not None:
        sides = {side: _describe_quantiles(getattr(tails, side)) for side in ("below", "above")}
        state["tails"] = {"centres": tails.centres, "low": tails.low, "high": tails.high, **sides}
    return state


def restore_calibration(fields: Fields, n_classes: int) -> Calibration:
    """The reverse of `describe_calibration`. A regression has 0 classes."""
    by_class = tails = None
    if fields.has("by_class"):
        by_class = _restore_quantiles(fields.part("by_class"), n_classes)
    if fields.has("tails"):
        part = fields.part("tails")
        centres = part.finite("centres", None)
        below, above = (
            _restore_quantiles(part.part(side), len(centres)) for side in ("below", "above")
        )
        tails = Tails(centres, below, above, part.get("low", float), part.get("high", float))
        require(tails.low <= tails.high, "the range of the targets is empty")
    return Calibration(*_restore_table(fields), fields.get("floor", float), by_class, tails)


def _describe_quantiles(groups: list[Quantiles]) -> State:
    """The quantiles of all the groups, end to end."""
    scores, coverages = map(np.concatenate, zip(*groups, strict=True))
    sizes = np.array([len(group.scores) for group in groups], np.int32)
    return {"sizes": sizes, "scores": scores, "coverages": coverages}


def _restore_quantiles(fields: Fields, n_groups: int) -> list[Quantiles]:
    scores, coverages = _restore_table(fields)
    ends = fields.indices("sizes", len(scores) + 1, n_groups).cumsum()
    require(n_groups and ends[-1] == len(scores), "the quantiles don't match their groups")
    return list(map(Quantiles, np.split(scores, ends[:-1]), np.split(coverages, ends[:-1])))


def _restore_table(fields: Fields) -> Quantiles:
    scores = fields.array("scores", np.float64, None)
    coverages = fields.finite("coverages", len(scores))
    require(within(coverages, 0, 1), "a coverage is out of range")
    return Quantiles(scores, coverages)
