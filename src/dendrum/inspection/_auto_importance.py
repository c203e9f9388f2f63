"""How far AutoForest's out-of-bag score falls when each of the user's columns is shuffled."""

import numpy as np
from scipy import sparse

from dendrum._arrays import Floats, Longs
from dendrum.estimators.auto.held_out import oob_predictor
from dendrum.estimators.auto.record import FittedAuto
from dendrum.inspection._detours import Truth
from dendrum.model.trees.forest import LEAF
from dendrum.schema.matrices import Matrix

_N_SHUFFLES = 5
# Each shuffle is scored on a sample of rows. It is smaller in a wide table, since every column
# costs a prediction of the whole sample.
_LEAST_ROWS, _MOST_ROWS, _CELLS = 100, 2000, 2**17


def shuffled_falls(
    record: FittedAuto, matrix: Matrix, truth: Truth, seed: int, n_jobs: int | None
) -> Floats:
    """The falls as features by shuffles. The added columns are computed anew after each shuffle."""
    random, n_features = np.random.default_rng(seed), matrix.shape[1]
    usable = np.flatnonzero(truth.weights > 0)
    size = min(max(_CELLS // n_features, _LEAST_ROWS), _MOST_ROWS)
    rows = np.concatenate([random.permutation(usable)[:size] for _ in range(_N_SHUFFLES)])
    donors = np.roll(np.arange(len(rows)).reshape(_N_SHUFFLES, -1), -1, axis=1).ravel()
    predict, sample = oob_predictor(record, rows, n_jobs), matrix[rows]
    targets, weights, scale, classify = truth.take(rows)

    def losses(table: Matrix) -> Floats:
        values = predict(table)
        if classify:
            return -np.take_along_axis(values, targets.astype(np.intp), axis=1)[:, 0]
        return np.square(values / scale - targets)[:, 0]

    before, falls = losses(sample), np.zeros((n_features, _N_SHUFFLES))
    if np.isnan(before).any():
        return falls[:, :0]
    weights = (weights / weights.max()).reshape(_N_SHUFFLES, -1)
    for feature in _used_features(record, n_features):
        rises = losses(_shuffled(sample, feature, donors)) - before
        falls[feature] = np.average(rises.reshape(weights.shape), axis=1, weights=weights)
    return falls


def _used_features(record: FittedAuto, n_features: int) -> Longs:
    split = [member.trees.routing().feature for member in record.members]
    used = np.unique(np.concatenate([*split, record.added.terms.features]))
    return used[(used != LEAF) & (used < n_features)]


def _shuffled(table: Matrix, feature: int, donors: Longs) -> Matrix:
    if isinstance(table, np.ndarray):
        table = table.copy()
        table[:, feature] = table[donors, feature]
        return table
    column = table[:, [feature]][donors]
    return sparse.hstack([table[:, :feature], column, table[:, feature + 1 :]], "csr")
