"""Permutation importance on each member's out-of-bag rows (Breiman, 2001)."""

from dataclasses import dataclass
from functools import partial, singledispatch
from typing import TYPE_CHECKING, Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from dendrum._arrays import Bools, Floats, Longs
from dendrum._display import MOST_ROWS, Display, Displayed
from dendrum.estimators.auto.estimators import AutoForest
from dendrum.estimators.auto.held_out import replay_auto
from dendrum.estimators.bagging.base import Bag
from dendrum.estimators.bagging.members import each_member, member_method
from dendrum.estimators.out_of_bag import replay, replay_survival
from dendrum.estimators.survival.forest import RandomSurvivalForest
from dendrum.estimators.trees.forest import BaseForest
from dendrum.fitting.draws import draw_seed
from dendrum.inspection._auto_importance import shuffled_losses
from dendrum.inspection._models import fitted
from dendrum.model.holder import record_of
from dendrum.model.kinds.bag.raw_table import RawTable
from dendrum.model.kinds.bag.voting import predict_member
from dendrum.oob.detours import Losses, Truth
from dendrum.oob.importance import (
    Falls,
    find_truth,
    gather_falls,
    has_rare_class,
    member_losses,
    tree_falls,
)
from dendrum.oob.sums import OutOfBag
from dendrum.schema.matrices import by_rows

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Importance(Displayed):
    """What `oob_importance` finds. It shows itself as a table of the top features.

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
    std_error, low, high : ndarray of shape (n_features,)
        The standard error of the mean, and a 95% interval around it. They allow for the luck of
        the training rows, as well as that of the trees.

    Examples
    --------
    >>> from dendrum import RandomForestRegressor
    >>> X = np.random.default_rng(0).random((200, 2))
    >>> found = oob_importance(RandomForestRegressor(random_state=0).fit(X, X[:, 1]), X, X[:, 1])
    >>> found.metric, (found.low > 0.1).tolist()
    ('R²', [False, True])
    """

    importances_mean: Floats
    importances_std: Floats
    importances: Floats
    feature_names: list[str]
    metric: str
    std_error: Floats
    low: Floats
    high: Floats

    def to_frame(self) -> "pd.DataFrame":
        """A pandas data frame with a row for each feature, the most important first.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from dendrum import RandomForestRegressor
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> frame = oob_importance(RandomForestRegressor(random_state=0).fit(X, y), X, y).to_frame()
        >>> sorted(frame.index[:2]), list(frame)
        (['bmi', 's5'], ['importance', 'std_error', 'low', 'high'])
        """
        import pandas as pd

        columns = {"importance": self.importances_mean, "std_error": self.std_error}
        frame = pd.DataFrame(columns | {"low": self.low, "high": self.high}, self.feature_names)
        return frame.sort_values("importance", ascending=False, kind="stable")

    def _display(self) -> Display:
        means, n_features = self.importances_mean, len(self.feature_names)
        rows = [
            [self.feature_names[at], *(f"{v[at]:z.4f}" for v in (means, self.low, self.high))]
            for at in np.argsort(-means, kind="stable")[:MOST_ROWS]
        ]
        note = "Low and high are the ends of a 95% interval."
        if len(rows) < n_features:
            note += f" to_frame() has all {n_features:,} features."
        header = ["feature", "importance", "low", "high"]
        return Display(f"Fall in {self.metric} when shuffled", header, rows, note)


def oob_importance(
    forest: BaseEstimator,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    exposure: Any = None,
    random_state: Any = None,
) -> Importance:
    """How far a tree's score on its out-of-bag rows falls when each feature is shuffled.

    Unlike ``feature_importances_``, this gives noise nothing, however many values it has. The
    score is R², or the probability given to the true class. The latter is a fully grown tree's
    accuracy. If one class is over four times as common as another, the classes weigh alike in it.

    An AutoForest is scored as a whole, on five shuffles of up to 2,000 rows each, and its added
    columns are computed from the shuffled ones. Its ``importances`` have a column for each shuffle.

    Parameters
    ----------
    forest : forest, AutoForest, survival forest or bagging model
        Fitted, with or without ``oob_score``.
    X, y, sample_weight, groups, exposure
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
    seed = None if random_state is None else draw_seed(random_state)
    if exposure is not None and not isinstance(model, AutoForest):
        raise ValueError(f"A {type(model).__name__} is never fitted with an exposure.")
    training = _Training(X, y, sample_weight, groups, exposure)
    (falls, std_error, margin), metric = _measure(model, training, seed)
    names, means = list(record_of(model).schema.display_names), falls.mean(axis=1)
    interval = means - margin, means + margin
    return Importance(means, falls.std(axis=1), falls, names, metric, std_error, *interval)


class _Training(NamedTuple):
    """The arguments of a model's fit."""

    X: Any
    y: Any
    sample_weight: Any
    groups: Any
    exposure: Any

    @property
    def usual(self) -> tuple[Any, Any, Any, Any]:
        """Those that every ensemble takes."""
        return self.X, self.y, self.sample_weight, self.groups


@singledispatch
def _measure(forest: BaseForest, training: _Training, seed: int | None) -> tuple[Falls, str]:
    """The falls in a model's score, and that score in words. No ``seed`` means the model's own."""
    oob, _, matrix = replay(forest, "oob_importance", *training.usual)
    seed = oob.draw.seed if seed is None else seed
    record = record_of(forest)
    falls = tree_falls(record.voter, oob, matrix, seed, forest.n_jobs, record.schema.owners)
    return falls, _metric(oob)


@_measure.register
def _(model: RandomSurvivalForest, training: _Training, seed: int | None) -> tuple[Falls, str]:
    forest = record_of(model).forest
    data, oob = replay_survival(model, "oob_importance", *training.usual)
    seed = oob.draw.seed if seed is None else seed
    falls = tree_falls(forest.trees, oob, data.matrix, seed, model.n_jobs, forest.schema.owners)
    return falls, "R² of the log-rank scores"


@_measure.register
def _(model: AutoForest, training: _Training, seed: int | None) -> tuple[Falls, str]:
    record, data = replay_auto(record_of(model), *training)
    seed = record.draw.seed if seed is None else seed
    oob = OutOfBag(record.draw, data.targets, data.n_classes, data.weights)
    matrix = by_rows(record.encode(training.X, np.arange(len(data.targets))))
    losses = shuffled_losses(record, matrix, find_truth(oob), seed, model.n_jobs)
    return gather_falls(losses, record.n_features), _metric(oob)


@_measure.register
def _(bag: Bag, training: _Training, seed: int | None) -> tuple[Falls, str]:
    oob, _, table = replay(bag, "oob_importance", *training.usual)
    truth, own_seed = find_truth(oob), oob.draw.seed if seed is None else seed

    def measure(index: int) -> Losses | None:
        return member_losses(oob, truth, own_seed, index, partial(_bag_losses, bag, index, table))

    return gather_falls(each_member(bag, measure, table), table.shape[1]), _metric(oob)


def _metric(oob: OutOfBag) -> str:
    if not any(oob.n_classes):
        return "R²"
    return f"{'balanced ' if has_rare_class(oob) else ''}probability of the true class"


def _bag_losses(bag: Bag, index: int, table: RawTable, rows: Longs, truth: Truth) -> Losses:
    """`tree_losses` for a member of any kind, which has to predict again for each feature."""
    features, method = bag.estimators_features_[index], member_method(bag, "predict")
    own, donors = table.take(rows, features), table.take(np.roll(rows, -1), features)
    truth, used = truth.take(rows), np.unique(features)
    n_classes = sum(map(len, record_of(bag).classes))

    def losses(X: Any) -> Floats:
        return truth.losses(predict_member(bag[index], method, X, n_classes, {}))

    before = losses(own)
    rises = [truth.by_block(losses(_mix(own, donors, features == one)) - before) for one in used]
    return Losses(used, np.transpose(rises), truth.block_weights())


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
