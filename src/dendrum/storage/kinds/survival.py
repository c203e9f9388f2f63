"""Survival forests: a regression forest, and the steps of each leaf's curve."""

import numpy as np
from scipy.sparse import csr_array

from dendrum.estimators.survival.curves import leaf_risks
from dendrum.estimators.survival.record import FittedSurvival
from dendrum.storage.checks import Fields, State, require, within
from dendrum.storage.draws import describe_oob, restore_oob
from dendrum.storage.kinds.trees import describe_trees, restore_trees
from dendrum.storage.layout import Layout


def _describe(record: FittedSurvival, for_pickle: bool) -> State:
    state: State = {
        "forest": describe_trees(record.forest, for_pickle),
        "times": record.times,
        "is_event": record.is_event,
    }
    if (hazards := record.hazards) is None:
        state["risks"] = record.risks
    else:
        state["steps"] = {
            "lengths": np.diff(hazards.indptr).astype(np.int32),
            "ranks": hazards.indices.astype(np.int32),
            "hazards": hazards.data,
        }
    return state | describe_oob(record.oob, for_pickle)


def _restore(state: Fields) -> FittedSurvival:
    forest, times = restore_trees(state.part("forest")), state.finite("times", None)
    require(forest.draw and not forest.classes, "a survival forest has the wrong kind of trees")
    require(len(times) and times[0] >= 0 and (np.diff(times) > 0).all(), "the times don't ascend")
    is_event = state.array("is_event", np.bool_, len(times))
    n_leaves = len(forest.trees.statistics.rows)
    if state.has("steps"):
        hazards = _restore_steps(state.part("steps"), n_leaves, len(times))
        risks = leaf_risks(hazards, is_event)
    else:
        hazards, risks = None, state.finite("risks", n_leaves)
    return FittedSurvival(forest, times, is_event, risks, hazards, restore_oob(state, 1))


def _restore_steps(fields: Fields, n_leaves: int, n_times: int) -> csr_array:
    starts = np.r_[0, fields.indices("lengths", n_times + 1, n_leaves).cumsum(dtype=np.int64)]
    ranks = fields.indices("ranks", n_times, starts[-1])
    hazards = fields.finite("hazards", starts[-1])
    require(within(hazards, 0, 1), "a hazard is out of range")
    return csr_array((hazards, ranks, starts), shape=(n_leaves, n_times))


SURVIVAL = Layout("survival", FittedSurvival, _describe, _restore)
