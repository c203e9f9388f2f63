"""Each leaf's survival curve, kept as its few steps and not as a value for every time.

A leaf whose rows have the times 2, 3 (censored), 5 and 5 keeps two *hazards*: 1/4 at time 2, and
2/2 at time 5. Their running sum is the Nelson-Aalen estimate of the cumulative hazard, and the
running product of ``1 - hazard`` is the Kaplan-Meier estimate of survival.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from dendrum._arrays import Bools, Floats, Ints, Longs
from dendrum._jit import kernel
from dendrum._threads import ordered_map
from dendrum.estimators.survival.outcomes import Outcomes, tabulate
from dendrum.fitting.steps import Job
from dendrum.model.kinds.survival import StepFunction
from dendrum.model.leaf_index import find_records
from dendrum.model.trees.forest import Forest

# The (row, tree) pairs that one task sorts into leaves.
_BATCH_CELLS = 2**19


def kaplan_meier(outcomes: Outcomes, weights: Floats | None) -> StepFunction:
    """The survival curve of some rows."""
    table = tabulate(outcomes, weights)
    return StepFunction(table.times, np.cumprod(1 - table.hazard, dtype=np.float64), 1.0)


class _Rows(NamedTuple):
    """The training rows from the last time to the first, with events after ties without one."""

    order: Longs
    event: Bools
    rank: Longs


class _Steps(NamedTuple):
    """A list of hazards, each with its leaf and the rank of its time."""

    leaf: Ints
    rank: Ints
    hazard: Floats


def find_hazards(trees: Forest, job: Job, outcomes: Outcomes, times: Floats) -> csr_array:
    """The hazards among the rows that each tree drew, as a matrix of leaves by ``times``."""
    matrix = job.data.matrix.tocsr() if issparse(job.data.matrix) else job.data.matrix
    order = np.lexsort((outcomes.event, -outcomes.time))
    rows = _Rows(order, outcomes.event[order], np.searchsorted(times, outcomes.time[order]))
    weights = 1.0 if job.weights is None else job.weights / job.weights.max()
    batch_size = max(_BATCH_CELLS // len(order), 1)

    def tally(first: int) -> _Steps:
        batch = trees.select(first, min(first + batch_size, trees.n_trees))
        leaves = np.concatenate([block for _, block in find_records(batch, matrix, 1)])
        drawn = np.array([job.draw.counts(first + tree) for tree in range(batch.n_trees)]) * weights
        most, n_leaves = batch.n_trees * np.count_nonzero(rows.event), batch.n_records
        steps = _Steps(np.empty(most, np.int32), np.empty(most, np.int32), np.empty(most))
        sums, latest = np.zeros((2, n_leaves)), np.full(n_leaves, -1, np.int64)
        n_steps = _tally(rows, np.ascontiguousarray(leaves.T), drawn, sums, latest, steps)
        steps.leaf[:n_steps] += trees.record_starts[first]
        return _Steps._make(part[:n_steps].copy() for part in steps)

    firsts = range(0, trees.n_trees, batch_size)
    parts = ordered_map(tally, firsts, min(job.n_threads, len(firsts)))
    # Reversed, each leaf's steps are in order of time, so SciPy has nothing to sort.
    leaf, rank, hazard = (np.concatenate(part)[::-1] for part in zip(*parts, strict=True))
    return csr_array((hazard, (leaf, rank)), shape=(trees.n_records, len(times)))


@kernel
def _tally(
    rows: _Rows, leaves: Longs, drawn: Floats, sums: Floats, latest: Longs, steps: _Steps
) -> int:
    """Going back in time, a leaf's rows so far are those at risk. Return the number of steps."""
    at_risk, events, n_steps = sums[0], sums[1], 0
    for tree in range(len(leaves)):
        for i in range(len(rows.order)):
            leaf, weight = leaves[tree, rows.order[i]], drawn[tree, rows.order[i]]
            at_risk[leaf] += weight
            if not (rows.event[i] & (weight > 0)):
                continue
            if latest[leaf] < 0 or steps.rank[latest[leaf]] != rows.rank[i]:
                latest[leaf], events[leaf] = n_steps, 0.0
                steps.leaf[n_steps], steps.rank[n_steps] = leaf, rows.rank[i]
                n_steps += 1
            events[leaf] += weight
            steps.hazard[latest[leaf]] = events[leaf] / at_risk[leaf]
    return n_steps
