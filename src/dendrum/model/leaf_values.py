"""Predicting with leaves that each hold a few entries of a long vector, such as a curve's steps."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dendrum._arrays import Floats
from dendrum.model.predict.traversal import predict
from dendrum.model.trees.forest import Forest


def average_leaves(trees: Forest, values: csr_array, matrix: Any, n_jobs: int | None) -> Floats:
    """For each row, the mean of ``values[leaf]`` over the leaves that it reaches."""
    n_columns = values.shape[1]
    if n_columns <= 2:
        # Prediction expects so few columns to be listed in every leaf.
        return predict(trees.predicting(values.toarray()), matrix, n_jobs)
    statistics = trees.statistics._replace(
        starts=values.indptr.astype(np.int64),
        columns=values.indices.astype(np.int32),
        values=values.data.astype(np.float64),
    )
    sparse = replace(trees, statistics=statistics, n_classes=(0,) * n_columns)
    return predict(sparse, matrix, n_jobs)
