"""Permutation importance on each member's out-of-bag rows (Breiman, 2001), and its error.

More trees make an importance steadier, but can't undo the luck of the sample: a column of noise
that happens to fit these rows does so in every tree. So the rows are dealt into blocks, and the
error comes from how far the blocks disagree.
"""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from dendrum._arrays import Floats, Ints, Longs
from dendrum._threads import ordered_map, thread_count
from dendrum.model.trees.forest import Forest
from dendrum.oob.detours import N_BLOCKS, Losses, Truth, tree_losses, unpack_trees
from dendrum.oob.sums import OutOfBag
from dendrum.schema.matrices import Matrix, by_rows
from dendrum.schema.targets import relative_weights

# The trees of a small table are unpacked together, as many as have this many rows in all.
_BATCH_ROWS = 2**15
# A class is rare if the commonest outweighs it by more than this.
_MOST_IMBALANCE = 4
# A class of fewer rows gets only its share of an equal say, since it would add mostly noise.
_FEW_ROWS = 10


class Falls(NamedTuple):
    """How far the score falls, as features by members, and how well its mean is known.

    The mean, plus or minus ``margin``, is a 95% interval.
    """

    by_member: Floats
    std_error: Floats
    margin: Floats


def tree_falls(
    trees: Forest,
    oob: OutOfBag,
    matrix: Matrix,
    seed: int,
    n_jobs: int | None,
    owners: Longs | None = None,
) -> Falls:
    """Shuffle each feature for each tree. ``oob`` has the draw and the targets.

    With a schema's ``owners``, it is each of the user's columns that is shuffled.
    """
    owners = np.arange(matrix.shape[1]) if owners is None else owners
    truth, matrix = find_truth(oob), by_rows(matrix)

    def measure(batch: range) -> list[Losses | None]:
        unpacked = unpack_trees(trees, owners, batch, truth)
        losses = (partial(tree_losses, tree, matrix) for tree in unpacked)
        return list(map(partial(member_losses, oob, truth, seed), batch, losses))

    size = max(_BATCH_ROWS // matrix.shape[0], 1)
    batches = [range(trees.n_trees)[at : at + size] for at in range(0, trees.n_trees, size)]
    measured = ordered_map(measure, batches, min(thread_count(n_jobs), len(batches)))
    return gather_falls(chain.from_iterable(measured), owners.max() + 1)


def member_losses(
    oob: OutOfBag, truth: Truth, seed: int, index: int, losses: Callable[[Longs, Truth], Losses]
) -> Losses | None:
    """One member's ``losses`` on its out-of-bag rows in a random order, if it has two or more."""
    rows = np.flatnonzero(oob.draw.left_out(index) & (truth.weights > 0))
    if len(rows) < 2:
        return None
    np.random.default_rng([seed, index]).shuffle(rows)
    return losses(rows, truth)


def gather_falls(members: Iterable[Losses | None], n_features: int) -> Falls:
    """Turn the rises in each member's loss into falls of its score."""
    by_member, by_block, shares = [], np.zeros((N_BLOCKS, n_features)), np.zeros(N_BLOCKS)
    for features, rises, weights in filter(None, members):
        falls = np.zeros(n_features)
        falls[features] = rises.sum(axis=0) / weights.sum()
        by_member.append(falls)
        by_block[:, features] += rises / weights.sum()
        shares += weights / weights.sum()
    if not by_member:
        raise ValueError("No member left two rows out of its bag, so there is nothing to shuffle.")
    falls, n_members = np.array(by_member).T, len(by_member)
    degrees = max(int(np.count_nonzero(shares)) - 1, 1)
    deviations = (by_block - np.outer(shares, falls.mean(axis=1))) / n_members
    of_scored_rows = np.square(deviations).sum(axis=0) * (degrees + 1) / degrees
    # A row is scored by some members and teaches the others, and its luck counts in both roles.
    std_error = np.sqrt(2 * of_scored_rows + falls.var(axis=1) / max(n_members - 1, 1))
    return Falls(falls, std_error, stdtrit(degrees, 0.975) * std_error)


def find_truth(oob: OutOfBag) -> Truth:
    """The targets in such units that a rise in the mean loss is a fall in the score."""
    weights, blocks = _row_weights(oob), _deal_blocks(oob)
    if any(oob.n_classes):
        if has_rare_class(oob):
            weights = weights * np.mean([_balance(y, weights) for y in oob.targets.T], axis=0)
        columns = oob.targets + first_columns(oob.n_classes)
        return Truth(columns.astype(np.float64), weights, blocks, np.ones(1), True)
    targets, kept = oob.targets[weights > 0], weights[weights > 0]
    spans = np.ptp(targets, axis=0)
    deviations = (targets - np.average(targets, 0, kept)) / np.where(spans, spans, 1)
    scale = np.where(spans, spans * np.average(deviations**2, 0, kept) ** 0.5, np.inf)
    return Truth(oob.targets / scale, weights, blocks, scale, False)


def has_rare_class(oob: OutOfBag) -> bool:
    """Whether the classes must weigh alike in the score.

    Shuffling a useful feature often makes trees predict a rare class less often. The many other
    rows would gain more from that than the rare ones lose, and the feature would seem to do harm.
    """
    if not any(oob.n_classes):
        return False
    totals = (np.bincount(labels, _row_weights(oob)) for labels in oob.targets.T)
    return any(each.max() > _MOST_IMBALANCE * each[each > 0].min() for each in totals)


def first_columns(n_classes: tuple[int, ...]) -> Longs:
    """Where each output's classes start among the columns."""
    return np.cumsum([0, *n_classes[:-1]])


def _row_weights(oob: OutOfBag) -> Floats:
    return relative_weights(oob.weights, len(oob.targets))


def _balance(labels: Ints, weights: Floats) -> Floats:
    """For each row, the factor that gives its class an equal say."""
    totals, sizes = np.bincount(labels, weights), np.bincount(labels, weights > 0)
    says = np.minimum(sizes, _FEW_ROWS)
    return (says / np.where(totals > 0, totals, 1))[labels]


def _deal_blocks(oob: OutOfBag) -> Ints:
    """Each row's block. Rows that are drawn together, as a group's are, share one."""
    sampling = oob.draw.sampling
    assert sampling is not None
    places = np.random.default_rng(0).permutation(sampling.n_units)
    # The extra entry is for the rows of weight zero, which belong to no unit.
    blocks = np.append(places % N_BLOCKS, 0).astype(np.int32)
    return blocks[:-1] if sampling.units is None else blocks[sampling.units]
