"""Hazards: of all the rows, in each leaf, and as the scores that the trees are grown on."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from dendrum._arrays import Floats, Ints, Longs
from dendrum._jit import kernel
from dendrum._threads import ordered_map
from dendrum.estimators.survival.outcomes import Outcomes
from dendrum.fitting.jobs import Job
from dendrum.model.curves import LeafCurves, LeafTails, StepFunction, incidence_steps
from dendrum.model.leaf_index import LeafIndex, index_leaves
from dendrum.model.trees.forest import Forest
from dendrum.schema.matrices import by_rows
from dendrum.schema.targets import relative_weights

# The (row, tree) pairs that one task sorts into leaves.
_BATCH_CELLS = 2**19
# How much a difference between early and late hazards counts, beside one in the overall hazard.
_CROSSING = 0.7
# A cause with fewer events than this is too noisy to get an equal say in the splits.
_FEW_EVENTS = 30


class LifeTable(NamedTuple):
    """The distinct ``times``, and each row's ``rank`` among them.

    ``events`` and ``hazards`` are times by causes. A hazard is the share of the rows still at risk
    that have the event then.
    """

    times: Floats
    rank: Longs
    events: Floats
    hazards: Floats

    def curves(self) -> list[StepFunction]:
        """The Kaplan-Meier curve, and then the cumulative incidence of each cause."""
        survival, steps = incidence_steps(self.hazards)
        end = self.times[-1] if survival[-1] else np.inf
        incidences = (StepFunction(self.times, rises.cumsum(), 0.0, end) for rises in steps.T)
        return [StepFunction(self.times, survival, 1.0, end), *incidences]


def tabulate(outcomes: Outcomes, weights: Floats | None, n_causes: int) -> LifeTable:
    """The life table of some rows."""
    times, rank = np.unique(outcomes.time, return_inverse=True)
    weights = relative_weights(weights, len(rank))
    by_cause = [np.bincount(rank, weights * (outcomes.cause == k + 1)) for k in range(n_causes)]
    events = np.column_stack(by_cause).astype(np.float64)
    at_risk = np.bincount(rank, weights)[::-1].cumsum()[::-1]
    hazards = np.divide(events, at_risk[:, None], out=np.zeros(events.shape), where=events > 0)
    return LifeTable(times, rank, events, hazards)


def log_rank_scores(outcomes: Outcomes, weights: Floats | None) -> Floats:
    """Two numbers for each row and cause, such that a regression tree on them is a survival tree.

    The first is the row's events (0 or 1) less those expected in its time, going by the
    Nelson-Aalen hazard of all the rows. Its sum on one side of a cut is the numerator of the
    log-rank statistic. That test can't see hazards that cross, since early and late differences
    cancel. So the second is the same, but with time weighted from negative to positive.
    """
    counts = np.bincount(outcomes.cause if weights is None else outcomes.cause[weights > 0])[1:]
    if not counts.any():
        raise ValueError(
            "y has no events: every row that has any weight is censored, so there is nothing to "
            "learn. The first column of y must be True where the event happened."
        )
    table, scores = tabulate(outcomes, weights, len(counts)), []
    # A score's variance is its cause's share of the rows, so a common one would drown the others.
    scales = np.sqrt((counts.max() + _FEW_EVENTS) / (counts + _FEW_EVENTS))
    for cause in np.flatnonzero(counts):
        events, hazards = table.events[:, cause], table.hazards[:, cause]
        # The share of the events that are over, rescaled to a mean of 0 and a variance of 1.
        so_far = events.cumsum()
        lateness = ((so_far - events / 2) / so_far[-1] - 0.5) * 12**0.5
        for emphasis in (np.ones(len(events)), _CROSSING * lateness):
            seen = (outcomes.cause == cause + 1) * emphasis[table.rank]
            scores.append(scales[cause] * (seen - (emphasis * hazards).cumsum()[table.rank]))
    return np.column_stack(scores)


def fill_leaves(trees: Forest, job: Job, outcomes: Outcomes, n_causes: int) -> LeafCurves:
    """The curves of each leaf, from the rows that its tree drew."""
    weights = job.data.weights
    rows = np.arange(len(outcomes.time)) if weights is None else np.flatnonzero(weights)
    rows = rows[outcomes.time[rows].argsort(kind="stable")]
    table = tabulate(outcomes.take(rows), None if weights is None else weights[rows], n_causes)
    matrix, causes = by_rows(job.data.matrix)[rows], outcomes.cause[rows]
    sampling = job.draw.sampling
    factors = 1.0 if job.weights is None else job.weights[rows] / job.weights.max()
    batch_size = max(_BATCH_CELLS // len(rows), 1)

    def fill(first: int) -> tuple[csr_array, Ints]:
        assert sampling is not None
        members = range(first, min(first + batch_size, trees.n_trees))
        batch = trees.select(members.start, members.stop)
        drawn = sampling.batch_counts(job.draw.seed, members)[:, rows] * factors
        index = index_leaves(batch, matrix, 1, drawn > 0)
        # The index lists the rows tree after tree.
        shares = drawn[np.arange(len(drawn)).repeat((drawn > 0).sum(axis=1)), index.rows]
        ranks, own_causes = table.rank[index.rows], causes[index.rows]
        _share_of_those_at_risk(index, ranks, shares)
        events = np.flatnonzero(own_causes)
        columns = ranks[events] * n_causes + own_causes[events] - 1
        shape = len(index.sizes), len(table.times) * n_causes
        hazards = csr_array((shares[events], columns, events.searchsorted(index.starts)), shape)
        hazards.sum_duplicates()
        return hazards, ranks[index.starts[1:] - 1].astype(np.int32)

    firsts = range(0, trees.n_trees, batch_size)
    parts, ends = zip(*ordered_map(fill, firsts, min(job.n_threads, len(firsts))), strict=True)
    hazards = vstack(parts, "csr")
    np.minimum(hazards.data, 1, out=hazards.data)
    return LeafCurves(table.times, hazards, LeafTails(np.concatenate(ends), table.hazards))


@kernel
def _share_of_those_at_risk(index: LeafIndex, ranks: Longs, weights: Floats) -> None:
    """Divide each weight by that of its leaf's rows that lasted as long. They ascend in time."""
    for leaf in range(len(index.starts) - 1):
        start, stop, at_risk = index.starts[leaf], index.starts[leaf + 1], 0.0
        for place in range(stop - 1, start - 1, -1):
            at_risk += weights[place]
            if place == start or ranks[place - 1] != ranks[place]:
                for tied in range(place, stop):
                    weights[tied] /= at_risk
                stop = place
