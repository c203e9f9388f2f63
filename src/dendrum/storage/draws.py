"""The stored form of an ensemble's draw and of its out-of-bag results."""

import numpy as np

from dendrum.engine.sampling import Sampling
from dendrum.model.draw import WEIGHTINGS, Draw, DrawRule
from dendrum.model.record import OobResults
from dendrum.storage.checks import Fields, NewerFileError, State, require
from dendrum.storage.decisions import describe_calibration, restore_calibration

_RULE = ("replace", "max_samples", "scheme", "class_weight", "weighting")
_SAMPLING: tuple[str, ...] = ("n_rows", "n_units", "replace", "sizes", "draws", "units", "chances")
_SAMPLING += ("weights", "thinning", "balanced_labels")


def describe_draw(draw: Draw, for_pickle: bool) -> State:
    """The entries "seed", "digest" and "draw", and in a pickle "sampling"."""
    rule = draw.rule and {name: getattr(draw.rule, name) for name in _RULE}
    state: State = {"seed": draw.seed, "digest": draw.digest, "draw": rule}
    if for_pickle and draw.sampling is not None:
        state["sampling"] = describe_sampling(draw.sampling)
    return state


def restore_draw(state: Fields) -> Draw:
    """The reverse of `describe_draw`. A rule's parameters are checked when it plans a draw."""
    digest = rule = sampling = None
    if state.has("digest"):
        fields = state.part("digest")
        digest = {name: fields.get(name, int) for name in ("X", "y", "sample_weight", "groups")}
    if state.has("draw"):
        fields = state.part("draw")
        rule = DrawRule(**{name: fields.get(name, object) for name in _RULE})
        if fields.get("weighting", str) not in WEIGHTINGS:
            raise NewerFileError(f"its rows were drawn in the unknown way {rule.weighting!r}")
    if state.pickled and state.has("sampling"):
        sampling = restore_sampling(state.get("sampling", dict))
    return Draw(state.integer("seed"), sampling, rule, digest)


def describe_sampling(sampling: Sampling) -> State:
    """The plan of a draw, which only a pickle holds."""
    return {name: getattr(sampling, name) for name in _SAMPLING}


def restore_sampling(entries: State) -> Sampling:
    """The reverse of `describe_sampling`."""
    return Sampling(**{name: entries[name] for name in _SAMPLING if name in entries})


def describe_oob(oob: OobResults | None, for_pickle: bool) -> State:
    """The entries "oob_score" and "calibration", and in a pickle "oob_predictions"."""
    if oob is None:
        return {}
    state: State = {"oob_score": oob.score}
    if oob.calibration is not None:
        state["calibration"] = describe_calibration(oob.calibration)
    return state | ({"oob_predictions": oob.predictions} if for_pickle else {})


def restore_oob(state: Fields, n_outputs: int, n_classes: int = 0) -> OobResults | None:
    """The reverse of `describe_oob`. ``n_classes`` are those of the first output."""
    calibration = None
    if state.has("calibration"):
        require(n_outputs == 1, "several outputs have a calibration")
        calibration = restore_calibration(state.part("calibration"), n_classes)
    elif not state.has("oob_score"):
        return None
    predictions = state.get("oob_predictions", np.ndarray | None) if state.pickled else None
    return OobResults(state.get("oob_score", object), predictions, calibration)
