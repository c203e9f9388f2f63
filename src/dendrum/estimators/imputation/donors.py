"""The known values that gaps are drawn from, for predictive mean matching (Little, 1988)."""

import numpy as np

from dendrum._arrays import Bools, Longs
from dendrum.estimators.imputation.errors import ColumnFit
from dendrum.fitting.jobs import Job
from dendrum.model.kinds.imputer.filling import ColumnForest, Donors

# More would hardly be nearer, and each is a real cell in the model.
_MOST_DONORS = 5000


def with_donors(fit: ColumnFit, job: Job, rows: Longs, random: np.random.Generator) -> ColumnFit:
    """Add the donors of a numeric column. ``rows`` are the job's, as rows of the table."""
    forest, matrix, values = fit.forest, job.data.matrix, job.data.targets[:, 0]
    oob = job.start_out_of_bag()
    oob.add_trees(forest.trees, matrix, job.n_threads)
    fitted = forest.predict(matrix, job.n_threads)
    held_out = np.where(oob.counts > 0, oob.predictions(), fitted)
    # Rows that the trees can't tell apart must tie, or a few of them would be everyone's nearest.
    _, alike = np.unique(fitted, return_inverse=True)
    predictions = (np.bincount(alike, held_out) / np.bincount(alike))[alike]
    shuffled, has_gaps = random.permutation(len(rows)), np.isnan(matrix).any(axis=1)

    def pool(may_give: Bools) -> Donors | None:
        chosen = shuffled[may_give[shuffled]][:_MOST_DONORS]
        chosen = chosen[np.lexsort((values[chosen], predictions[chosen]))]
        return Donors(predictions[chosen], values[chosen]) if len(chosen) else None

    def among(may_give: Bools) -> ColumnForest:
        whole, gappy = pool(may_give & ~has_gaps), pool(may_give & has_gaps)
        return forest._replace(donors=whole or gappy, gappy_donors=whole and gappy)

    halves = among(rows % 2 == 0), among(rows % 2 == 1)
    return fit._replace(forest=among(np.ones(len(rows), bool)), halves=halves)
