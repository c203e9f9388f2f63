"""AutoForest's SHAP values, with those of its added columns shared out among the user's own.

An added column is a sum with one *part* from each of the user's columns. Each of those gets its
part times the model's slope along the added column, which is exact where the model is linear.
What remains of the added column's value is shared in proportion to the squares of the parts.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from dendrum._arrays import Floats
from dendrum.inspection._calibrated import explain_scaling
from dendrum.model.kinds.auto.added_columns import with_added
from dendrum.model.kinds.auto.blend import FittedAuto, Member
from dendrum.model.predict.traversal import predict
from dendrum.model.trees.forest import Forest
from dendrum.schema.matrices import Matrix

# Gives a forest's values for a matrix, as rows by features by columns, and its base.
Explainer = Callable[[Forest, Matrix, int | None], tuple[Floats, Floats]]

_BLOCK_CELLS = 2**22


def explain_auto(
    record: FittedAuto, matrix: Matrix, explain: Explainer, n_jobs: int | None
) -> tuple[Floats, Floats]:
    """Contributions as rows by the user's features by columns, and the base that they add to."""
    n_rows, added = matrix.shape[0], record.added
    values = np.zeros((n_rows, record.n_features, record.n_columns))
    width = max(values[0].size, len(added.terms.features) * added.n_columns // 4)
    size = max(_BLOCK_CELLS // width, 128)
    for start in range(0, n_rows, size):
        rows = slice(start, start + size)
        found, base = _explain_blend(record, matrix[rows], explain, n_jobs)
        np.add.at(values[rows].swapaxes(0, 1), record.owners, found.swapaxes(0, 1))
    if record.line is None:
        return explain_scaling(record.decision.scaling, values, base)
    return _rescale(record.finish, values, base)


def _explain_blend(
    record: FittedAuto, matrix: Matrix, explain: Explainer, n_jobs: int | None
) -> tuple[Floats, Floats]:
    n_features, added = matrix.shape[1], record.added.values(matrix)
    wide, bases = with_added(matrix, added), []
    values = np.zeros((*wide.shape, record.n_columns))
    for member in record.members:
        own, base = explain(member.trees, member.read(matrix, wide), n_jobs)
        values[:, : own.shape[1]] += _weigh(record, member, own, base)
        bases.append(base[None])
    base = record.blend(bases, np.zeros((1, added.shape[1])))[0]
    values, to_share = values[:, :n_features], values[:, n_features:]
    if added.size == 0:
        return values, base

    (features, usual_shares), parts = record.added.sources(), record.added.parts(matrix)
    squares = (parts**2).sum(axis=1)
    slopes = _slopes(record, matrix, added, np.sqrt(squares), n_jobs)
    remainders = to_share - slopes * added[:, :, None]
    if record.line is not None:
        slopes[:, 0] += record.line.slope
    # In a row with no part at all, such as an empty one, the coefficients decide.
    is_empty = squares[:, None] == 0
    shares = np.where(is_empty, usual_shares, parts**2 / np.where(is_empty, 1, squares[:, None]))
    values[:, features] += np.einsum("rfa,rac->rfc", parts, slopes)
    values[:, features] += np.einsum("rfa,rac->rfc", shares, remainders)
    return values, base


def _slopes(
    record: FittedAuto, matrix: Matrix, added: Floats, steps: Floats, n_jobs: int | None
) -> Floats:
    """How fast the forests' blend rises along each added column, over a step to either side."""
    slopes = np.zeros((*added.shape, record.n_columns))
    members = [one for one in record.members if one.trees.n_features > matrix.shape[1]]
    for column in range(added.shape[1]):
        for sign in (-1, 1):
            moved = added.copy()
            moved[:, column] += sign * steps[:, column]
            wide = with_added(matrix, moved)
            for member in members:
                found = record.contribution(member, predict(member.trees, wide, n_jobs))
                slopes[:, column] += sign * found
    return slopes / (2 * np.where(steps, steps, np.inf))[:, :, None]


def _weigh(record: FittedAuto, member: Member, values: Floats, base: Floats) -> Floats:
    """A member's contributions in the units of the blend."""
    if record.line is not None and record.line.is_log:
        return _rescale(partial(record.contribution, member), values, base)[0]
    return member.weight * values


def _rescale(
    function: Callable[[Floats], Floats], values: Floats, base: Floats
) -> tuple[Floats, Floats]:
    """Carry a regression's contributions through a rising function, so that they still add up."""
    rises = values.sum(axis=1)
    before, after = function(base), function(base + rises)
    is_bent = ((after != base + rises) | (before != base)) & (rises != 0)
    factors = np.where(is_bent, (after - before) / np.where(is_bent, rises, 1), 1)
    return values * factors[:, None], before
