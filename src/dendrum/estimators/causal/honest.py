"""Honest trees: each chooses its splits on some rows, and fills its leaves from others.

With the residuals ``y`` of the outcome and ``w`` of the treatment, the effect that fits some rows
best is ``sum(w * y) / sum(w * w)``. That is also the mean of ``y / w`` with the weights ``w * w``,
so an ordinary regression tree on those makes the cuts that we want (Nie and Wager, 2021).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dendrum._arrays import Floats, Ints, Longs
from dendrum._jit import kernel
from dendrum._threads import ordered_map
from dendrum.engine.binning.codes import BinnedData
from dendrum.estimators.causal.centring import Centred
from dendrum.estimators.causal.halves import HELD_BACK, LEFT_OUT, LittleBags
from dendrum.estimators.causal.study import Study
from dendrum.fitting.forest import grow_trees, prepare_forest
from dendrum.fitting.spec import ForestSpec
from dendrum.model.kinds.causal.effects import divide_sums
from dendrum.model.leaf_index import index_leaves
from dendrum.model.predict.traversal import predict
from dendrum.model.trees.forest import Forest
from dendrum.schema.matrices import by_rows

# Where w * w is below this share of its mean, y / w would be too large to add up precisely.
_LIGHTEST = 0.01


class HonestForest(NamedTuple):
    """The filled ``trees``, their out-of-bag ``answers``, and each feature's share of the gains."""

    trees: Forest
    shared_by: int
    answers: Floats
    importances: Floats


def grow_honest_forest(
    study: Study, centred: Centred, spec: ForestSpec, binned: BinnedData
) -> HonestForest:
    """Grow and fill the trees. A tree answers with how far a leaf's effect is from its root's."""
    y, w, weights = centred.outcome, centred.treatment, study.weights
    squares = np.maximum(w * w, _LIGHTEST * np.average(w * w, weights=weights))
    relabelled = study.data._replace(targets=(w * y / squares)[:, None], weights=weights * squares)
    job = prepare_forest(spec, relabelled, binned)
    assert job.draw.sampling is not None
    n_trees = int(spec.n_estimators)
    bags = LittleBags.of(job.draw.sampling, n_trees)
    job = job._replace(draw=replace(job.draw, sampling=bags))
    trees, _ = grow_trees(spec, job)

    matrix = by_rows(relabelled.matrix)
    terms = np.column_stack([weights * w * y, weights * w * w])

    def fill(first: int) -> tuple[Floats, Floats, Longs, Floats]:
        stop = min(first + bags.shared_by, n_trees)
        bag, roles = trees.select(first, stop), bags.roles(job.draw.seed, range(first, stop))
        half, others = np.flatnonzero(roles[0] != LEFT_OUT), np.flatnonzero(roles[0] == LEFT_OUT)
        sums = index_leaves(bag, matrix[half], 1, roles[:, half] == HELD_BACK).totals(terms[half])
        # Without this, leaving a row out would move the average away from it, and so make every
        # out-of-bag answer look a little wrong.
        roots = divide_sums(np.add.reduceat(sums, bag.payload_starts[:-1]))
        sums[:, 0] -= roots.repeat(np.diff(bag.payload_starts)) * sums[:, 1]
        left_out_sums = predict(bag.predicting(sums), matrix[others], 1) * bag.n_trees
        return sums, _confirmed_gains(bag, sums), others, left_out_sums

    leaves, gains, oob_sums = [], np.zeros(trees.n_features), np.zeros((len(y), 2))
    firsts = range(0, n_trees, bags.shared_by)
    for sums, more, rows, part in ordered_map(fill, firsts, job.n_threads):
        leaves.append(sums)
        gains += more
        oob_sums[rows] += part
    gains = np.maximum(gains, 0)
    filled = trees.predicting(np.concatenate(leaves))
    return HonestForest(filled, bags.shared_by, divide_sums(oob_sums), gains / (gains.sum() or 1.0))


def _confirmed_gains(trees: Forest, held_back: Floats) -> Floats:
    """Each feature's gains, as far as the rows that were held back confirm them.

    A split's gain has the squared difference between its sides. Here one factor of that square
    comes from the rows that chose the split, and the other from the rest, so noise averages 0.
    """
    weights, payloads = trees.statistics.weight, trees.leaf_payloads()
    sums = np.column_stack([trees.values().toarray()[:, 0] * weights, weights, held_back])[payloads]
    lefts = trees.nodes["child"] + trees.node_starts[:-1].repeat(np.diff(trees.node_starts))
    gains = np.zeros(trees.n_features)
    _add_gains(trees.routing().feature, lefts, sums, gains)
    return gains


@kernel
def _add_gains(features: Ints, lefts: Longs, sums: Floats, gains: Floats) -> None:
    """Go up from the leaves. A node's ``sums`` are a total and a weight, for each kind of row."""
    for node in range(len(features) - 1, -1, -1):
        if features[node] < 0:
            continue
        left, right = sums[lefts[node]], sums[lefts[node] + 1]
        for column in range(4):
            sums[node, column] = left[column] + right[column]
        if left[3] > 0 and right[3] > 0:
            chosen = left[0] / left[1] - right[0] / right[1]
            confirmed = left[2] / left[3] - right[2] / right[3]
            gains[features[node]] += chosen * confirmed * left[3] * right[3] / sums[node, 3]
