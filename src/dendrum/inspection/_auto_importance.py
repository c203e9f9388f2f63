"""How far AutoForest's out-of-bag score falls when each of the user's columns is shuffled."""

import numpy as np
from scipy import sparse

from dendrum._arrays import Longs
from dendrum.estimators.auto.held_out import oob_predictor
from dendrum.model.kinds.auto.blend import FittedAuto
from dendrum.model.trees.forest import LEAF
from dendrum.oob.detours import N_BLOCKS, Losses, Truth
from dendrum.schema.matrices import Matrix

_N_SHUFFLES = 5
# Each shuffle is scored on a sample of rows. It is smaller in a wide table, since every column
# costs a prediction of the whole sample.
_LEAST_ROWS, _MOST_ROWS, _CELLS = 100, 2000, 2**17


def shuffled_losses(
    record: FittedAuto, matrix: Matrix, truth: Truth, seed: int, n_jobs: int | None
) -> list[Losses]:
    """The losses of each shuffle. The added columns are computed anew after each.

    ``matrix`` holds the training rows, as `oob_predictor` takes them.
    """
    random, n_features = np.random.default_rng(seed), record.n_features
    usable = np.flatnonzero(truth.weights > 0)
    size = min(max(_CELLS // n_features, _LEAST_ROWS), _MOST_ROWS)
    rows = np.concatenate([random.permutation(usable)[:size] for _ in range(_N_SHUFFLES)])
    donors = np.roll(np.arange(len(rows)).reshape(_N_SHUFFLES, -1), -1, axis=1).ravel()
    predict, sample = oob_predictor(record, rows, n_jobs), matrix[rows]
    truth = truth.take(rows)
    before = truth.losses(predict(sample))
    if np.isnan(before).any():
        return []
    features, owners = _used_features(record), record.owners
    parts = [truth.take(part) for part in np.split(np.arange(len(rows)), _N_SHUFFLES)]
    rises = np.zeros((_N_SHUFFLES, N_BLOCKS, len(features)))
    for place, feature in enumerate(features):
        shuffled = _shuffled(sample, np.flatnonzero(owners == feature), donors)
        by_row = truth.losses(predict(shuffled)) - before
        rises[:, :, place] = list(map(Truth.by_block, parts, np.split(by_row, _N_SHUFFLES)))
    return [Losses(features, rises[at], part.block_weights()) for at, part in enumerate(parts)]


def _used_features(record: FittedAuto) -> Longs:
    split = [member.trees.routing().feature for member in record.members]
    used = np.unique(np.concatenate([*split, record.added.terms.features]))
    return np.unique(record.owners[used[(used != LEAF) & (used < len(record.owners))]])


def _shuffled(table: Matrix, columns: Longs, donors: Longs) -> Matrix:
    if isinstance(table, np.ndarray):
        table = table.copy()
        table[:, columns] = table[np.ix_(donors, columns)]
        return table
    (at,) = columns
    return sparse.hstack([table[:, :at], table[:, [at]][donors], table[:, at + 1 :]], "csr")
