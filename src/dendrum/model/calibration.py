"""What a model has learnt of its own errors from held-out rows, and the stored form of that."""

from typing import Any, NamedTuple

import numpy as np

from dendrum._arrays import Floats
from dendrum.model.stored.fields import Fields, PerRow, State, require, within


class Quantiles(NamedTuple):
    """Allowing conformal scores up to ``scores[i]`` covers the share ``coverages[i]`` of new rows.

    Both ascend, and have about 200 entries at most.
    """

    scores: Floats
    coverages: Floats


class Tails(NamedTuple):
    """How far targets lie below and above their predictions, for ``method="quantile"``.

    The rows are split into bands by their prediction. Band ``i`` has its median prediction in
    ``centres[i]``, and the quantiles of its signed errors in ``below[i]`` and ``above[i]``.
    ``low`` and ``high`` are the least and the greatest target. ``least`` is what no target
    can be below: 0 or minus infinity. Formats 1 and 2 don't have it.
    """

    centres: Floats
    below: list[Quantiles]
    above: list[Quantiles]
    low: float
    high: float
    least: float | None = None


class Lifts(NamedTuple):
    """What sets by class add to the probability of a class whose own rows often get no vote.

    Among rows without a vote, those that reach small leaves are nearer to other classes. So a
    class gains ``by_class`` times the trees' mean of ``leaf_rows / (leaf_rows + leaf's size)``.
    """

    by_class: Floats
    leaf_rows: float


class Calibration(NamedTuple):
    """What intervals and sets need. ``scores`` and ``coverages`` are the `Quantiles` of all rows.

    ``floor`` is added to every spread. A classifier also has quantiles ``by_class``, and a
    regression has ``tails``, unless it was saved in format 1.
    """

    scores: Floats
    coverages: Floats
    floor: float
    by_class: list[Quantiles] | None = None
    tails: Tails | None = None
    lifts: Lifts | None = None


class OobResults(NamedTuple):
    """What ``oob_score`` adds. A model file doesn't keep the ``predictions`` for each row."""

    score: float
    predictions: Floats | None = None
    calibration: Calibration | None = None

    def attributes(self, classify: bool) -> dict[str, Any]:
        """The results under scikit-learn's names."""
        name = "oob_decision_function_" if classify else "oob_prediction_"
        by_row = {} if self.predictions is None else {name: self.predictions}
        return {"oob_score_": self.score, **by_row}


def describe_oob(oob: OobResults | None) -> State:
    """The entries "oob_score", "calibration" and "oob_predictions"."""
    if oob is None:
        return {}
    state: State = {"oob_score": oob.score}
    if oob.calibration is not None:
        state["calibration"] = describe_calibration(oob.calibration)
    return state | {"oob_predictions": PerRow(oob.predictions)}


def restore_oob(state: Fields, n_outputs: int, n_classes: int = 0) -> OobResults | None:
    """The reverse of `describe_oob`. ``n_classes`` are those of the first output."""
    calibration = None
    if state.has("calibration"):
        require(n_outputs == 1, "several outputs have a calibration")
        calibration = restore_calibration(state.part("calibration"), n_classes)
    elif not state.has("oob_score"):
        return None
    predictions = state.per_row("oob_predictions")
    return OobResults(state.get("oob_score", object), predictions, calibration)


def describe_calibration(calibration: Calibration) -> State:
    """What intervals and sets need."""
    scores, coverages, floor, by_class, tails, lifts = calibration
    state: State = {"scores": scores, "coverages": coverages, "floor": floor}
    if by_class is not None:
        state["by_class"] = _describe_quantiles(by_class)
    if tails is not None:
        sides = {side: _describe_quantiles(getattr(tails, side)) for side in ("below", "above")}
        state["tails"] = {"centres": tails.centres, "low": tails.low, "high": tails.high, **sides}
        if tails.least is not None:
            state["tails"]["is_never_negative"] = tails.least == 0
    if lifts is not None:
        state["lifts"] = lifts._asdict()
    return state


def restore_calibration(fields: Fields, n_classes: int) -> Calibration:
    """The reverse of `describe_calibration`. A regression has 0 classes."""
    by_class = tails = lifts = None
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
        if part.has("is_never_negative"):
            tails = tails._replace(least=0.0 if part.get("is_never_negative", bool) else -np.inf)
    if fields.has("lifts"):
        part = fields.part("lifts")
        lifts = Lifts(part.finite("by_class", n_classes), part.get("leaf_rows", float))
        require(lifts.leaf_rows > 0, "the size of a leaf is out of range")
    return Calibration(*_restore_table(fields), fields.get("floor", float), by_class, tails, lifts)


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
