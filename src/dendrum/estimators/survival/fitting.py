"""The recipe of a survival forest: score the rows, grow regression trees, and fill their leaves."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dendrum.estimators.survival.concordance import concordance
from dendrum.estimators.survival.hazards import fill_leaves
from dendrum.estimators.survival.outcomes import Outcomes
from dendrum.fitting.data import Data
from dendrum.fitting.forest import finish_forest, grow_trees, prepare_forest
from dendrum.fitting.jobs import Job
from dendrum.fitting.spec import ForestSpec
from dendrum.model.calibration import OobResults
from dendrum.model.kinds.survival import FittedSurvival, Timeline
from dendrum.oob.sums import OutOfBag
from dendrum.schema.notices import warn


def fit_survival(
    spec: ForestSpec, data: Data, outcomes: Outcomes, causes: NDArray[Any]
) -> FittedSurvival:
    """Fit a survival forest. The targets of the ``data`` are the log-rank scores."""
    job = prepare_forest(spec, data)
    if job.draw.digest is None:
        raise ValueError(
            "With warm_start, a survival forest needs the same rows, weights, groups and "
            "sampling parameters in every fit, since all its curves come from them."
        )
    # It is the risks that are scored out of bag, and not what the trees were grown on.
    plain = replace(spec, oob_score=False)
    forest = finish_forest(plain, job, *grow_trees(plain, job))
    curves = fill_leaves(forest.trees, job, outcomes, len(causes))
    assert curves.tails is not None
    timeline = Timeline(curves.times, curves.tails.hazards.sum(axis=1) > 0)
    record = FittedSurvival(forest, causes, curves.risks(timeline.is_event), curves, timeline)
    oob = _score_out_of_bag(record, job, outcomes) if spec.oob_score else None
    summary = job.data._replace(targets=outcomes.time[:, None]).summarize(oob)
    return replace(record, forest=replace(forest, summary=summary), oob=oob)


def _score_out_of_bag(record: FittedSurvival, job: Job, outcomes: Outcomes) -> OobResults:
    weights = job.data.weights
    oob = OutOfBag(job.draw, outcomes.time[:, None], (0,), weights)
    oob.add_trees(record.voter, job.data.matrix, job.n_threads)
    oob.warn_if_incomplete()
    risk, rows = oob.predictions(), oob.scored()
    found = concordance(outcomes.take(rows), risk[rows], None if weights is None else weights[rows])
    if np.isnan(found):
        warn("oob_score_ is NaN: no out-of-bag row had an event that another such row outlasted.")
    return OobResults(found, risk)
