"""Permutation importance on each member's out-of-bag rows (Breiman, 2001)."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from dendrum._arrays import Bools, Floats, Longs
from dendrum._fitted import record_of
from dendrum._threads import ordered_map, thread_count
from dendrum.estimators.auto.estimators import AutoForest
from dendrum.estimators.auto.held_out import replay_auto
from dendrum.estimators.bagging.base import Bag
from dendrum.estimators.bagging.inputs import RawTable
from dendrum.estimators.bagging.members import each_member, member_method, predict_member
from dendrum.estimators.out_of_bag import replay
from dendrum.estimators.survival.forest import RandomSurvivalForest, as_regression
from dendrum.estimators.trees.forest import BaseForest
from dendrum.fitting.draws import draw_seed
from dendrum.inspection._auto_importance import shuffled_falls
from dendrum.inspection._detours import Truth, tree_losses, unpack_trees
from dendrum.inspection._models import fitted
from dendrum.inspection._narrow import by_rows
from dendrum.inspection._validation import first_columns
from dendrum.model.trees.forest import Forest
from dendrum.oob.sums import OutOfBag

# The trees of a small table are unpacked together, as many as have this many rows in all.
_BATCH_ROWS = 2**15
_TOO_FEW_ROWS = "No member left two rows out of its bag, so there is nothing to shuffle."


@dataclass(frozen=True, eq=False)
class Importance:
    """What `oob_importance` finds.

    Attributes
    ----------
    importances_mean, importances_std : ndarray of shape (n_features,)
        The mean and the standard deviation over the trees.
    importances : ndarray of shape (n_features, n_trees)
        How far each tree's score falls. Trees with under two out-of-bag rows are left out.
    feature_names : list of str
        The column names, or "x0", "x1" and so on.
    metric : str
        The score that falls, in words.
    """

    importances_mean: Floats
    importances_std: Floats
    importances: Floats
    feature_names: list[str]
    metric: str


def oob_importance(
    forest: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    random_state: Any = None,
) -> Importance:
    """How far a tree's score on its out-of-bag rows falls when each feature is shuffled.

    Unlike ``feature_importances_``, this gives noise nothing, however many values it has. The
    score is R², or the probability given to the true class. The latter is a fully grown tree's
    accuracy, and still moves where a rare class never wins a leaf.

    An AutoForest is scored as a whole, on five shuffles of up to 2,000 rows each, and its added
    columns are computed from the shuffled ones. Its ``importances`` have a column for each shuffle.

    Parameters
    ----------
    forest : forest, AutoForest, survival forest or bagging model
        Fitted, with or without ``oob_score``.
    X, y, sample_weight, groups
        What it was fitted with. Anything else is refused.
    random_state : int, RandomState or Generator, optional
        The source of the shuffles. By default they follow from the forest's own seed.

    Returns
    -------
    Importance

    Examples
    --------
    >>> import numpy as np
    >>> from dendrum import RandomForestClassifier
    >>> X = np.random.default_rng(0).random((2000, 2))
    >>> y = X[:, 0] > 0.5
    >>> forest = RandomForestClassifier(random_state=0).fit(X, y)
    >>> abs(oob_importance(forest, X, y).importances_mean).round(1).tolist()
    [0.5, 0.0]
    """
    model = fitted(forest, "oob_importance", BaseForest, AutoForest, RandomSurvivalForest, Bag)
    metric = "probability of the true class" if is_classifier(model) else "R²"
    if isinstance(model, RandomSurvivalForest):
        (model, y), metric = as_regression(model, y, sample_weight), "R² of the log-rank scores"
    measure = _falls_of_blend if isinstance(model, AutoForest) else _falls_of_members
    falls = measure(model, random_state, X, y, sample_weight, groups)
    names = list(getattr(model, "feature_names_in_", (f"x{i}" for i in range(len(falls)))))
    return Importance(falls.mean(axis=1), falls.std(axis=1), falls, names, metric)


def _falls_of_blend(model: AutoForest, random_state: Any, X: Any, *labels: Any) -> Floats:
    record, data = replay_auto(model, X, *labels)
    seed = record.draw.seed if random_state is None else draw_seed(random_state)
    truth = _truth(OutOfBag(record.draw, data.targets, data.n_classes, data.weights))
    falls = shuffled_falls(record, by_rows(data.matrix), truth, seed, model.n_jobs)
    if falls.size == 0:
        raise ValueError(_TOO_FEW_ROWS)
    return falls


def _falls_of_members(model: Any, random_state: Any, X: Any, *labels: Any) -> Floats:
    oob, _, table = replay(model, "oob_importance", X, *labels)
    seed = oob.draw.seed if random_state is None else draw_seed(random_state)
    if not isinstance(model, Bag):
        return tree_falls(record_of(model).voter, oob, table, seed, model.n_jobs)
    truth = _truth(oob)

    def measure(index: int) -> Floats | None:
        return _falls(oob, truth, seed, index, partial(_member_losses, model, index, table))

    return _by_member(each_member(model, measure, table))


def tree_falls(trees: Forest, oob: OutOfBag, matrix: Any, seed: int, n_jobs: int | None) -> Floats:
    """How far each tree's score falls, as features by trees. ``oob`` has the draw and targets."""
    truth, matrix = _truth(oob), by_rows(matrix)

    def measure(batch: range) -> list[Floats | None]:
        losses = (partial(tree_losses, tree, matrix) for tree in unpack_trees(trees, batch, truth))
        return list(map(partial(_falls, oob, truth, seed), batch, losses))

    size = max(_BATCH_ROWS // matrix.shape[0], 1)
    batches = [range(trees.n_trees)[at : at + size] for at in range(0, trees.n_trees, size)]
    n_threads = min(thread_count(n_jobs), len(batches))
    return _by_member(chain.from_iterable(ordered_map(measure, batches, n_threads)))


def _falls(
    oob: OutOfBag, truth: Truth, seed: int, index: int, losses: Callable[[Longs, Truth], Floats]
) -> Floats | None:
    """One member's falls, from its ``losses`` on its out-of-bag rows in a random order."""
    rows = np.flatnonzero(oob.draw.left_out(index) & (truth.weights > 0))
    if len(rows) < 2:
        return None
    np.random.default_rng([seed, index]).shuffle(rows)
    return losses(rows, truth) / (truth.weights[rows].sum() * len(oob.n_classes))


def _by_member(falls: Iterable[Floats | None]) -> Floats:
    if not (measured := [member for member in falls if member is not None]):
        raise ValueError(_TOO_FEW_ROWS)
    return np.array(measured).T


def _truth(oob: OutOfBag) -> Truth:
    """The targets in such units that a rise in the mean loss is a fall in the score."""
    weights = np.ones(len(oob.targets)) if oob.weights is None else oob.weights
    if any(oob.n_classes):
        columns = oob.targets + first_columns(oob.n_classes)
        return Truth(columns.astype(np.float64), weights, np.ones(1), True)
    targets, kept = oob.targets[weights > 0], weights[weights > 0]
    spans = np.ptp(targets, axis=0)
    deviations = (targets - np.average(targets, 0, kept)) / np.where(spans, spans, 1)
    scale = np.where(spans, spans * np.average(deviations**2, 0, kept) ** 0.5, np.inf)
    return Truth(oob.targets / scale, weights, scale, False)


def _member_losses(bag: Bag, index: int, table: RawTable, rows: Longs, truth: Truth) -> Floats:
    """`tree_losses` for a member of any kind, which has to predict again for each feature."""
    features, method = bag.estimators_features_[index], member_method(bag, "predict")
    own, donors = table.take(rows, features), table.take(np.roll(rows, -1), features)
    targets, weights, scale, classify = truth.take(rows)

    def loss(X: Any) -> Floats:
        values = predict_member(bag[index], method, X, getattr(bag, "n_classes_", 0), {})
        if classify:
            return -np.take_along_axis(values, targets.astype(np.intp), axis=1)
        return (values / scale - targets) ** 2

    before, losses = loss(own), np.zeros(table.shape[1])
    for feature in np.unique(features):
        losses[feature] = (weights @ (loss(_mix(own, donors, features == feature)) - before)).sum()
    return losses


def _mix(own: Any, donors: Any, swapped: Bools) -> Any:
    """A table of any kind, with some columns from another like it."""
    if isinstance(own, np.ndarray):
        return np.where(swapped, donors, own)
    if sparse.issparse(own):
        return sparse.hstack([own, donors], "csr")[
            :, np.arange(len(swapped)) + len(swapped) * swapped
        ]
    frame = nw.from_native(donors)
    columns = [frame.get_column(frame.columns[i]) for i in np.flatnonzero(swapped)]
    return nw.from_native(own).with_columns(columns).to_native()
