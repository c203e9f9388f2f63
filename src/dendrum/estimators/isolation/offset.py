"""The score below which a row is an outlier, when nobody says how many there are."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.stats import rankdata

from dendrum._arrays import Floats
from dendrum.model.kinds.isolation.paths import FittedIsolation
from dendrum.model.kinds.isolation.samples import Samples

# The drawn rows that are scored, and the most columns whose correlations are measured.
_SCORED_ROWS, _MEASURED_COLUMNS = 2048, 32
# The score that under 1% of normal or uniform rows fall below, by their number of dimensions.
# With few dimensions, even an ordinary row at the edge is soon cut off.
_CLEAN_SCORES = {1: -0.74, 2: -0.665, 3: -0.635, 5: -0.605, 10: -0.58}
# An outlier also lies this many interquartile ranges below the lower quartile of the scores.
_FENCE = 2
# Scores may differ so widely that none could pass the fence. This one always makes an outlier.
_GROSS = -0.75


def find_offset(
    record: FittedIsolation, matrix: Any, samples: Samples, n_jobs: int | None
) -> float:
    """A score that stands apart from those of the training rows, and of any clean table."""
    drawn = np.concatenate(list(samples.rows(range(-(-_SCORED_ROWS // samples.size)))))
    rows, places = np.unique(drawn, return_inverse=True)
    matrix = matrix[rows]
    low, high = np.quantile(record.scores(matrix, n_jobs)[places], [0.25, 0.75])
    varying = np.flatnonzero(record.ranges.lows < record.ranges.highs)
    sample = matrix[places[: samples.size]][:, varying[:_MEASURED_COLUMNS]]
    dimensions = _count_dimensions(sample.toarray() if issparse(sample) else sample)
    clean = np.interp(dimensions, list(_CLEAN_SCORES), list(_CLEAN_SCORES.values()))
    return float(np.clip(low - _FENCE * (high - low), _GROSS, clean))


def _count_dimensions(sample: Floats) -> float:
    """How many unrelated columns these are worth: two copies of a column count as one.

    That is the participation ratio of their correlations, which are of ranks to resist outliers.
    """
    ranks = rankdata(np.nan_to_num(sample), axis=0) - (len(sample) + 1) / 2
    lengths = np.linalg.norm(ranks, axis=0)
    ranks = ranks[:, lengths > 0] / lengths[lengths > 0]
    return ranks.shape[1] ** 2 / np.square(ranks.T @ ranks).sum() if ranks.size else 0.0
